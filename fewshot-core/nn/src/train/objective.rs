use std::sync::Arc;

use candle_core::Tensor;
use fewshot_core::{Dataset, Head};

use crate::{Result, Weight};

/// What a learner adds to [`Training`](crate::Training): its batches, its loss and its head.
///
/// The `Debug` form should hold its settings: it tells one run's checkpoint from another's.
pub trait Objective: std::fmt::Debug + Sync {
    /// What draws batches from one data set.
    type Sampler: Sync;

    /// Checks that a data set can give batches.
    fn sampler(&self, data: &dyn Dataset) -> Result<Self::Sampler>;

    /// Scores the batch of this seed. `embed` gives the features of the images at some indices, and is called once.
    fn score(&self, sampler: &Self::Sampler, seed: u64, embed: &dyn Fn(&[usize]) -> Result<Tensor>) -> Result<Score>;

    /// The head for the features as they are now, yet to be fitted.
    fn head(&self) -> Result<Arc<dyn Head>>;

    /// Whether features are scaled to length 1.
    fn unit_length(&self) -> bool;

    /// Its own weights, besides the encoder's.
    fn weights(&self) -> Vec<Weight> {
        Vec::new()
    }
}

/// How well one batch went.
#[derive(Debug)]
pub struct Score {
    /// The scalar that training lowers.
    pub loss: Tensor,
    /// The share of the batch's decisions that were right.
    pub accuracy: f32,
}
