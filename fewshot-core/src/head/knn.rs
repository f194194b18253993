use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2};
use serde::{Deserialize, Serialize};

use super::{Head, Support, check_fitted, saved_matrix};
use crate::model::check;
use crate::{Error, Part, Result, augment, distance, stats};

/// A vote among the `k` most similar support images. The best-ranked tied neighbour decides a tie.
///
/// So that every class can win, `k` is held below twice the size of the smallest class.
#[derive(Clone, Debug)]
pub struct Knn {
    config: Config,
    /// Empty for the Euclidean distance.
    weights: Vec<f32>,
    rows: Array2<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Config {
    k: usize,
    bias: f32,
    labels: Vec<usize>,
}

impl Knn {
    pub(crate) const KIND: &str = "knn";

    /// A vote among the `k` nearest by Euclidean distance.
    pub fn new(k: usize) -> Self {
        Self { config: Config { k, bias: 0.0, labels: Vec::new() }, weights: Vec::new(), rows: Array2::zeros((0, 0)) }
    }

    /// Ranks neighbours by the learned similarity `bias + Σ weights·|a − b|`, highest first.
    pub fn weighted_l1(mut self, weights: Vec<f32>, bias: f32) -> Self {
        (self.weights, self.config.bias) = (weights, bias);
        self
    }

    fn similarities(&self, features: ArrayView2<f32>) -> Array2<f32> {
        if self.weights.is_empty() {
            -distance::squared(features, self.rows.view())
        } else {
            distance::weighted_l1(features, self.rows.view(), &self.weights) + self.config.bias
        }
    }

    pub(crate) fn from_part(part: &Part) -> augment::Result<Self> {
        let (config, rows): (Config, _) = (part.config()?, saved_matrix(part, "rows")?);
        let weights = part.tensor("weights")?.data.clone();
        let labels_fit = config.labels.len() == rows.nrows() && config.labels.iter().all(|&label| label < rows.nrows());
        if !labels_fit || ![0, rows.ncols()].contains(&weights.len()) {
            return Err(part.damaged("its labels or weights do not fit its rows"));
        }
        Ok(Self { config, weights, rows })
    }
}

impl Head for Knn {
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>> {
        if self.config.k == 0 {
            return Err(Error::Setting { name: "k", reason: "a vote needs at least 1 neighbour".into() });
        }
        if !self.weights.is_empty() {
            check("the similarity's weights", ArrayView1::from(&self.weights), &[support.dimensions()])?;
        }
        let config = Config { labels: support.row_labels().collect(), ..self.config };
        Ok(Arc::new(Self { config, weights: self.weights.clone(), rows: support.rows().to_owned() }))
    }

    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>> {
        check_fitted(&self.rows, features)?;
        let labels = &self.config.labels;
        let counts = stats::counts(labels, labels.iter().max().map_or(0, |last| last + 1));
        let k = counts.iter().map(|&count| (2 * count).saturating_sub(1)).fold(self.config.k, usize::min);
        let mut scores = Array2::zeros((features.nrows(), counts.len()));
        for (similarities, mut scores) in self.similarities(features).outer_iter().zip(scores.outer_iter_mut()) {
            for (rank, row) in distance::smallest(similarities.iter().map(|s| -s), k).into_iter().enumerate() {
                let score = &mut scores[labels[row]];
                // A class's best rank adds less than a vote, so it only breaks ties.
                *score += if *score == 0.0 { 1.0 + 0.5 / (rank + 1) as f32 } else { 1.0 };
            }
        }
        Ok(scores)
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new(Self::KIND, &self.config)?
            .with_tensor("rows", self.rows.shape(), self.rows.iter().copied().collect())
            .with_tensor("weights", &[self.weights.len()], self.weights.clone()))
    }
}
