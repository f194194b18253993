//! Rivals that look only at a candidate's probabilities.

use ndarray::{ArrayView2, Axis};

use super::label_free_metric;
use crate::linalg::{mean_row, nuclear_norm, select_rows};
use crate::stats::{deviation, entropy, mean, shuffled};
use crate::{Candidate, Result};

/// The entropy of the mean prediction minus the mean entropy, in nats.
#[derive(Clone, Copy, Debug)]
pub struct InfoMax;

impl InfoMax {
    /// A candidate's score.
    pub fn of(&self, candidate: &Candidate) -> f64 {
        information(candidate.probabilities())
    }
}

label_free_metric!(InfoMax, HigherIsBetter, |self, evidence| "infomax", Ok(self.of(evidence.candidate())));

fn information(probabilities: ArrayView2<f32>) -> f64 {
    let entropies = probabilities.rows().into_iter().map(|row| entropy(row.iter().map(|&p| f64::from(p))));
    entropy(mean_row(probabilities)) - mean(entropies)
}

/// Batch nuclear-norm maximisation: the nuclear norm of the probabilities over the number of images.
#[derive(Clone, Copy, Debug)]
pub struct Bnm;

impl Bnm {
    /// A candidate's score. Fails if the decomposition does.
    pub fn of(&self, candidate: &Candidate) -> Result<f64> {
        let probabilities = candidate.probabilities().mapv(f64::from);
        Ok(nuclear_norm(probabilities.view())? / probabilities.nrows() as f64)
    }
}

label_free_metric!(Bnm, HigherIsBetter, |self, evidence| "bnm", self.of(evidence.candidate()));

/// The exponential of the mean KL divergence of each prediction from the mean one, averaged over splits.
///
/// It is the published Inception score only for Inception's own probabilities. A ranking has the source classifier's.
#[derive(Clone, Copy, Debug)]
pub struct InceptionScore {
    /// The number of splits: 10 by default. As in torchmetrics, each but the last has `ceil(images / splits)` images.
    pub splits: usize,
    /// The seed that shuffles the images first (0 by default), or none to keep their order.
    pub shuffle: Option<u64>,
}

impl Default for InceptionScore {
    fn default() -> Self {
        Self { splits: 10, shuffle: Some(0) }
    }
}

impl InceptionScore {
    /// The mean and the population standard deviation over the splits.
    pub fn of(&self, candidate: &Candidate) -> (f64, f64) {
        let images = candidate.answers().len();
        let order = self.shuffle.map_or_else(|| (0..images).collect(), |seed| shuffled(images, seed));
        let probabilities = select_rows(candidate.probabilities(), &order);
        let splits = probabilities.axis_chunks_iter(Axis(0), images.div_ceil(self.splits.max(1)));
        let scores: Vec<f64> = splits.map(|split| information(split).exp()).collect();
        (mean(scores.iter().copied()), deviation(&scores))
    }
}

label_free_metric!(InceptionScore, HigherIsBetter, |self, evidence| "is", Ok(self.of(evidence.candidate()).0));
