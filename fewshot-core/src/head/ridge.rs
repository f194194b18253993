//! Kernel ridge regression onto one-hot labels.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Head, Support, saved_matrix};
use crate::linalg::{product, solve};
use crate::model::check;
use crate::stats::spread_over_classes;
use crate::{Error, ModelError, Part, Result, augment};

/// Up to this many rows the fit is exact. Past it, about this many landmarks span the solution.
const LANDMARKS: usize = 1280;
/// The gap between the targets, which makes the scores fair logits even when nothing can calibrate them.
const MARGIN: f64 = 5.0;

/// A [`Head`] that is fitted in closed form, with every class weighing the same.
///
/// Features are centred and scaled to a mean squared length of 1, so the settings suit any embedder. Time and memory
/// grow linearly: a large support set is fitted on the span of about 1,280 of its rows.
///
/// ```
/// use fewshot_core::ndarray::array;
/// use fewshot_core::{Head, Ridge, Support};
///
/// let features = array![[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]];
/// let support = Support::new(vec!["same".into(), "differ".into()], features, vec![0, 0, 1, 1])?;
/// let scores = Ridge::gaussian(0.1, 1.0).refit(&support)?.scores(array![[0.1, 0.9]].view())?;
/// assert!(scores[[0, 1]] > scores[[0, 0]]);
/// # Ok::<(), fewshot_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ridge {
    config: Config,
    centre: Array1<f32>,
    /// Centred and scaled rows; empty for the linear kernel, whose weights apply to the features themselves.
    landmarks: Array2<f32>,
    /// The squared length of each landmark.
    lengths: Array1<f32>,
    /// One row a class.
    weights: Array2<f32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Config {
    penalty: f32,
    gamma: Option<f32>,
    scale: f32,
}

impl Ridge {
    pub(crate) const KIND: &str = "ridge";

    /// The linear kernel. `penalty` is at least 0.001, and 0.05 suits most features.
    pub fn linear(penalty: f32) -> Self {
        Self::unfitted(Config { penalty, gamma: None, scale: 1.0 })
    }

    /// The kernel exp(−`gamma`·|a − b|²). 0.1 and 0.5 suit most features.
    pub fn gaussian(penalty: f32, gamma: f32) -> Self {
        Self::unfitted(Config { penalty, gamma: Some(gamma), scale: 1.0 })
    }

    fn unfitted(config: Config) -> Self {
        let (centre, lengths, landmarks, weights) = Default::default();
        Self { config, centre, landmarks, lengths, weights }
    }

    /// Fits a score to each row of `targets`, whose weighted means are 0. The rows' `shares` sum to the number of images,
    /// so that adding views does not weaken the penalty. `landmarks` chooses about so many rows, where there are more.
    pub(super) fn fit(
        &self,
        rows: ArrayView2<f32>,
        targets: &Array2<f64>,
        shares: &Array1<f64>,
        landmarks: impl Fn(usize) -> Vec<usize>,
    ) -> Result<Self> {
        let Config { penalty, gamma, .. } = self.config;
        let invalid = |reason| Error::Setting { name: "ridge", reason };
        if !(1e-3..=f32::MAX).contains(&penalty) || gamma.is_some_and(|gamma| !(gamma > 0.0 && gamma.is_finite())) {
            return Err(invalid(format!("the penalty ({penalty}) must be at least 0.001, and gamma above 0")));
        }
        let (mut head, images) = (Self::unfitted(self.config), shares.sum().round());
        head.centre = Array1::zeros(rows.ncols());
        rows.outer_iter().zip(shares).for_each(|(row, share)| head.centre.scaled_add((share / images) as f32, &row));
        let square =
            |(row, share): (ArrayView1<f32>, &f64)| f64::from((&row - &head.centre).pow2().sum()) * share / images;
        let variance: f64 = rows.outer_iter().zip(shares).map(square).sum();
        head.config.scale = variance.max(1e-30).sqrt().recip() as f32;

        let is_exact = rows.nrows() <= LANDMARKS;
        let chosen = if is_exact { (0..rows.nrows()).collect() } else { landmarks(LANDMARKS) };
        head.landmarks = head.standardise(rows.select(Axis(0), &chosen).view());
        head.lengths = squared_lengths(head.landmarks.view());

        let weights = if is_exact {
            let mut system = head.kernel(head.landmarks.view()).mapv(f64::from);
            system.diag_mut().zip_mut_with(shares, |value, share| *value += f64::from(penalty) / share);
            solve(system.view(), targets.t())
        } else {
            head.solve_sparse(rows, targets, shares)
        };
        let weights =
            weights.map_err(|_| invalid(format!("a penalty of {penalty} is too small for these features")))?;
        head.weights = weights.t().as_standard_layout().mapv(|weight| weight as f32);
        if gamma.is_none() {
            head.weights = product(head.weights.view(), head.landmarks.view());
            (head.landmarks, head.lengths) = (Array2::zeros((0, rows.ncols())), Array1::zeros(0));
        }
        Ok(head)
    }

    fn standardise(&self, features: ArrayView2<f32>) -> Array2<f32> {
        (&features - &self.centre) * self.config.scale
    }

    /// Landmarks × standardised rows.
    fn kernel(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        let mut kernel = product(self.landmarks.view(), rows.t());
        if let Some(gamma) = self.config.gamma {
            let lengths = squared_lengths(rows);
            for ((landmark, row), value) in kernel.indexed_iter_mut() {
                *value = (-gamma * (self.lengths[landmark] + lengths[row] - 2.0 * *value).max(0.0)).exp();
            }
        }
        kernel
    }

    /// The weights on the landmarks, when those are only some of the rows: the normal equations, summed in batches.
    fn solve_sparse(&self, rows: ArrayView2<f32>, targets: &Array2<f64>, shares: &Array1<f64>) -> Result<Array2<f64>> {
        let mut system = self.kernel(self.landmarks.view()).mapv(f64::from);
        // Repeated landmarks would make it singular.
        system.diag_mut().mapv_inplace(|value| value * (1.0 + 1e-3) + 1e-3);
        system *= f64::from(self.config.penalty);
        let mut sides = Array2::zeros((targets.nrows(), self.landmarks.nrows()));
        for (start, batch) in (0..).step_by(LANDMARKS).zip(rows.axis_chunks_iter(Axis(0), LANDMARKS)) {
            let range = start..start + batch.nrows();
            let roots = shares.slice(s![range.clone()]).sqrt();
            let kernel = self.kernel(self.standardise(batch).view()).mapv(f64::from) * &roots;
            system += &product(kernel.view(), kernel.t());
            sides += &product((&targets.slice(s![.., range]) * &roots).view(), kernel.t());
        }
        solve(system.view(), sides.t())
    }

    pub(crate) fn from_part(part: &Part) -> augment::Result<Self> {
        let config: Config = part.config()?;
        let centre = Array1::from(part.tensor("centre")?.data.clone());
        let (landmarks, weights) = (saved_matrix(part, "landmarks")?, saved_matrix(part, "weights")?);
        let inputs = if config.gamma.is_some() { landmarks.nrows() } else { centre.len() };
        if landmarks.ncols() != centre.len() || weights.ncols() != inputs {
            return Err(part.damaged("its centre, landmarks and weights do not fit together"));
        }
        Ok(Self { config, centre, lengths: squared_lengths(landmarks.view()), landmarks, weights })
    }
}

impl fmt::Display for Ridge {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if self.config.gamma.is_some() { "Gaussian ridge" } else { "linear ridge" })
    }
}

impl Head for Ridge {
    fn refit(&self, support: &Support) -> Result<Arc<dyn Head>> {
        let (counts, labels) = (support.counts(), support.row_labels().collect::<Vec<_>>());
        let images = support.labels().len() as f64;
        let share = |&label: &usize| images / (counts.len() * counts[label] * support.views()) as f64;
        let target =
            |(class, row): (usize, usize)| MARGIN * (f64::from(labels[row] == class) - 1.0 / counts.len() as f64);
        let targets = Array2::from_shape_fn((counts.len(), labels.len()), target);
        let landmarks =
            |most: usize| spread_over_classes(support.row_labels(), counts.len(), (most / counts.len()).max(2));
        Ok(Arc::new(self.fit(support.rows(), &targets, &labels.iter().map(share).collect(), landmarks)?))
    }

    fn scores(&self, features: ArrayView2<f32>) -> Result<Array2<f32>> {
        if self.weights.is_empty() {
            return Err(ModelError::NotFitted.into());
        }
        check("the features", features, &[features.nrows(), self.centre.len()])?;
        let rows = self.standardise(features);
        let inputs = if self.config.gamma.is_some() { self.kernel(rows.view()).reversed_axes() } else { rows };
        Ok(product(inputs.view(), self.weights.t()))
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new(Self::KIND, &self.config)?
            .with_tensor("centre", self.centre.shape(), self.centre.to_vec())
            .with_tensor("landmarks", self.landmarks.shape(), self.landmarks.iter().copied().collect())
            .with_tensor("weights", self.weights.shape(), self.weights.iter().copied().collect()))
    }
}

fn squared_lengths(rows: ArrayView2<f32>) -> Array1<f32> {
    rows.outer_iter().map(|row| row.dot(&row)).collect()
}
