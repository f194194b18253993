use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::{Head, Support, check_fitted, saved_matrix};
use crate::{Part, Result, augment, distance};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Euclidean,
    Squared,
    SimpleShot,
}

/// Scores each class by minus the distance to the mean of its features.
#[derive(Clone, Debug)]
pub struct Prototypes {
    rule: Rule,
    means: Array2<f32>,
    centre: Array1<f32>,
}

impl Prototypes {
    pub(crate) const KIND: &str = "prototypes";

    /// The Euclidean distance, as in the flame paper.
    pub fn euclidean() -> Self {
        Self::unfitted(Rule::Euclidean)
    }

    /// The squared Euclidean distance, as in Snell et al.
    pub fn squared() -> Self {
        Self::unfitted(Rule::Squared)
    }

    /// SimpleShot: features are first centred on the support set's mean and scaled to unit length.
    pub fn simple_shot() -> Self {
        Self::unfitted(Rule::SimpleShot)
    }

    fn unfitted(rule: Rule) -> Self {
        Self { rule, means: Array2::zeros((0, 0)), centre: Array1::zeros(0) }
    }

    fn project(&self, features: ArrayView2<f32>) -> Array2<f32> {
        if self.rule != Rule::SimpleShot {
            return features.to_owned();
        }
        let mut centred = &features - &self.centre;
        for mut row in centred.outer_iter_mut() {
            row /= row.dot(&row).sqrt().max(f32::MIN_POSITIVE);
        }
        centred
    }

    pub(crate) fn from_part(part: &Part) -> augment::Result<Self> {
        let (means, centre) = (saved_matrix(part, "means")?, Array1::from(part.tensor("centre")?.data.clone()));
        if centre.len() != means.ncols() {
            return Err(part.damaged("its centre and means differ in length"));
        }
        Ok(Self { rule: part.config()?, means, centre })
    }
}

impl Head for Prototypes {
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>> {
        let (rows, counts) = (support.rows(), support.counts());
        let centre = rows.sum_axis(Axis(0)) / rows.nrows() as f32;
        let mut head = Self { rule: self.rule, means: Array2::zeros((counts.len(), rows.ncols())), centre };
        for (row, label) in head.project(rows).outer_iter().zip(support.row_labels()) {
            head.means.row_mut(label).scaled_add(1.0 / (counts[label] * support.views()) as f32, &row);
        }
        Ok(Arc::new(head))
    }

    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>> {
        check_fitted(&self.means, features)?;
        let squared = distance::squared(self.project(features).view(), self.means.view());
        Ok(squared.mapv_into(|squared| if self.rule == Rule::Squared { -squared } else { -squared.sqrt() }))
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new(Self::KIND, &self.rule)?
            .with_tensor("means", self.means.shape(), self.means.iter().copied().collect())
            .with_tensor("centre", self.centre.shape(), self.centre.to_vec()))
    }
}
