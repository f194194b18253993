//! How much a score would vary over other draws of the images, for any metric.
//!
//! It is found from random subsets (the delete-d jackknife), whose cost does not grow with the number of images. All
//! candidates meet the same subsets, so the difference between two has an interval too.

use fewshot_core::mix_seed;

use crate::stats::{deviation, sample};

/// The subsets on which every candidate is scored again.
pub(crate) struct Replicates {
    pub subsets: Vec<Vec<usize>>,
    /// From the deviation over the subsets to half the width of a 95% interval on all images.
    scale: f64,
}

impl Replicates {
    /// Subsets of four or more images. A `costly` metric gets fewer and smaller ones.
    pub(crate) fn new(images: usize, costly: bool, seed: u64) -> Self {
        // The last figure is Student's t at 97.5% for that many subsets.
        let (count, most, quantile) = if costly { (12, 1000, 2.201) } else { (40, 4000, 2.023) };
        let size = (images / 2).min(most);
        let subsets = (0..count).map(|number| sample(images, size, mix_seed(seed, 100 + number))).collect();
        let variance_ratio = size as f64 / (images - size) as f64 * count as f64 / (count - 1) as f64;
        Self { subsets, scale: quantile * variance_ratio.sqrt() }
    }

    /// Half the width of the 95% interval of something that took these values on the subsets.
    pub(crate) fn margin(&self, values: &[f64]) -> f64 {
        self.scale * deviation(values)
    }
}
