//! Your own [`Clusterer`], which makes the pseudo labels that candidates are ranked against.

use std::sync::Arc;

use pseudo_metric::ndarray::{Array2, ArrayView2};
use pseudo_metric::{Candidate, Clusterer, Ranker, Result};

/// Cuts the first axis into clusters of equal size.
pub(crate) struct Slices;

impl Clusterer for Slices {
    fn cluster(&self, examples: ArrayView2<f64>, points: ArrayView2<f64>, count: usize, _: u64) -> Result<Vec<usize>> {
        let mut sorted = examples.column(0).to_vec();
        sorted.sort_by(f64::total_cmp);
        let cuts: Vec<f64> = (1..count).map(|n| sorted[n * sorted.len() / count]).collect();
        Ok(points.column(0).iter().map(|value| cuts.partition_point(|cut| cut <= value)).collect())
    }
}

pub(crate) fn main() -> Result<()> {
    // 200 images of two classes in turn, and classifiers that are wrong on the first few.
    let features = Array2::from_shape_fn((200, 2), |(n, axis)| (n % 2 * 9) as f32 + ((n * (axis + 2)) as f32).sin());
    let output = |wrong| Array2::from_shape_fn((200, 1), |(n, _)| if (n % 2 == 1) != (n < wrong) { 0.9 } else { 0.1 });

    let mut ranker = Ranker::params().clusterer(Arc::new(Slices)).fit(features.view())?;
    ranker.add(Candidate::new("early", output(60))?)?;
    ranker.add(Candidate::new("late", output(10))?)?;
    println!("{}", ranker.rank()?.summary());
    Ok(())
}
