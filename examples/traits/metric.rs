//! Your own [`Metric`], by which candidates are ranked without labels.

use std::sync::Arc;

use pseudo_metric::ndarray::Array2;
use pseudo_metric::{Candidate, Direction, Evidence, Metric, PseudoLabels, Ranker, Result};

/// The share of the worst class that is missed, for a plant where no state may go unseen.
pub(crate) struct WorstMissRate;

impl Metric for WorstMissRate {
    fn name(&self) -> &str {
        "worst-miss-rate"
    }

    fn direction(&self) -> Direction {
        Direction::LowerIsBetter
    }

    fn score(&self, evidence: &Evidence) -> Result<f64> {
        let confusion = evidence.labels()?.confusion(evidence.candidate())?;
        let present = confusion.per_class().into_iter().zip(confusion.class_sizes()).filter(|(_, size)| **size > 0);
        Ok(present.map(|(scores, _)| 1.0 - scores.recall).fold(0.0, f64::max))
    }
}

pub(crate) fn main() -> Result<()> {
    let labels = PseudoLabels::new((0..200).map(|n| n / 100).collect(), 2)?;
    let output = |from| Array2::from_shape_fn((200, 1), |(n, _)| if n >= from { 0.9 } else { 0.1 });

    let mut ranker = Ranker::params().metric(Arc::new(WorstMissRate)).with_labels(labels)?;
    ranker.add(Candidate::new("early", output(150))?)?;
    ranker.add(Candidate::new("late", output(95))?)?;
    println!("{}", ranker.rank()?.summary());
    Ok(())
}
