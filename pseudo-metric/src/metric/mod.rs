//! What candidates are scored by: the paper's pseudo-supervised metrics, and their rivals.
//!
//! | Metric | Compares | Better |
//! |---|---|---|
//! | [`Pseudo`] | answers with pseudo labels | higher |
//! | [`Ami`] | answers with clusters that ignore the candidates | higher |
//! | [`InfoMax`], [`Bnm`], [`InceptionScore`] | nothing: they reward confident and varied answers | higher |
//! | [`Fid`], [`Kid`], [`Mmd`] | features of translated images with those of source images | lower |
//!
//! The rivals also work by themselves:
//!
//! ```
//! use pseudo_metric::metric::Fid;
//! use pseudo_metric::ndarray::array;
//!
//! let source = array![[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]];
//! let moved = &source + 3.0;
//! assert!((Fid::new(source.view())?.distance(moved.view())? - 18.0).abs() < 1e-9);
//! # Ok::<(), pseudo_metric::Error>(())
//! ```

mod ami;
mod confidence;
mod fid;
mod kernel;
mod pseudo;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use ami::{Ami, adjusted_mutual_information};
pub use confidence::{Bnm, InceptionScore, InfoMax};
pub use fid::{Fid, FidStatistics};
pub use kernel::{Kid, Mmd};
use ndarray::{Array2, ArrayView2};
pub use pseudo::Pseudo;
use serde::Serialize;

use crate::stats::shares_by_group;
use crate::{Candidate, Error, PseudoLabels, Result, check};

/// A rule that scores a candidate.
pub trait Metric: Send + Sync {
    /// What results call it, such as `balanced-accuracy`.
    fn name(&self) -> &str;

    /// Which way is better.
    fn direction(&self) -> Direction;

    /// The score. It is also asked for on subsets of the images, to find its interval.
    fn score(&self, evidence: &Evidence) -> Result<f64>;

    /// The values that a score can take, which bound its interval.
    fn range(&self) -> RangeInclusive<f64> {
        f64::NEG_INFINITY..=f64::INFINITY
    }

    /// Whether it reads the pseudo labels.
    ///
    /// If not, it is computed as a candidate is added, which is the only time when a [`Ranker`](crate::Ranker) has
    /// that candidate's features.
    fn uses_labels(&self) -> bool {
        true
    }

    /// What a candidate gains if a cluster (row) is matched to a class (column). By default, the recall.
    fn matching_gain(&self, candidate: &Candidate, clusters: &[usize], count: usize) -> Array2<f64> {
        recall_gain(candidate, clusters, count)
    }
}

fn recall_gain(candidate: &Candidate, clusters: &[usize], count: usize) -> Array2<f64> {
    shares_by_group(clusters, candidate.answers(), (count, candidate.classes()))
}

/// Which way a metric is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// As for an accuracy.
    HigherIsBetter,
    /// As for a distance.
    LowerIsBetter,
}

impl Direction {
    /// The score with the sign that makes higher better.
    pub(crate) fn oriented(self, score: f64) -> f64 {
        if self == Self::HigherIsBetter { score } else { -score }
    }
}

/// What a [`Metric`] may look at.
#[derive(Clone, Copy, Debug)]
pub struct Evidence<'a> {
    candidate: &'a Candidate,
    labels: Option<&'a PseudoLabels>,
}

impl<'a> Evidence<'a> {
    /// The candidate being scored.
    pub fn candidate(&self) -> &'a Candidate {
        self.candidate
    }

    /// The pseudo labels of the candidate's rows, or an error for a metric that said it does not use them.
    pub fn labels(&self) -> Result<&'a PseudoLabels> {
        self.labels.ok_or_else(|| check::bad_setting("metric", "it reads pseudo labels, but `uses_labels` is false"))
    }

    pub(crate) fn score(
        metric: &dyn Metric,
        candidate: &'a Candidate,
        labels: Option<&'a PseudoLabels>,
    ) -> Result<f64> {
        match metric.score(&Self { candidate, labels })? {
            score if score.is_finite() => Ok(score),
            score => Err(Error::BadScore { candidate: candidate.name().into(), metric: metric.name().into(), score }),
        }
    }

    /// The candidate's features, which must be as wide as the source's.
    fn features(&self, width: usize) -> Result<ArrayView2<'a, f32>> {
        let features = self.candidate.features()?;
        check::count(format_args!("features of {}", self.candidate), "columns", features.ncols(), width)?;
        Ok(features)
    }
}

/// Every built-in metric: those that need no source, and FID, KID and both MMDs if its features are given. Fails if the
/// source's features have under two rows, or are not finite.
pub fn all(source_features: Option<ArrayView2<f32>>) -> Result<Vec<Arc<dyn Metric>>> {
    use Pseudo::{Accuracy, Auc, BalancedAccuracy, F1, Precision, Recall};
    let mut all: Vec<Arc<dyn Metric>> = Vec::new();
    all.extend([BalancedAccuracy, Auc, Accuracy, Precision, Recall, F1].map(|metric| Arc::new(metric) as _));
    all.extend([
        Arc::new(Ami) as _,
        Arc::new(InfoMax) as _,
        Arc::new(Bnm) as _,
        Arc::new(InceptionScore::default()) as _,
    ]);
    if let Some(source) = source_features {
        all.extend([Arc::new(Fid::new(source)?) as _, Arc::new(Kid::new(source)?) as _]);
        all.extend([Mmd::linear(source)?, Mmd::gaussian(source)?].map(|metric| Arc::new(metric) as _));
    }
    Ok(all)
}

/// Implements [`Metric`] for a rival that has no use for labels.
macro_rules! label_free_metric {
    ($type:ty, $direction:ident, |$this:ident, $evidence:ident| $name:expr, $score:expr) => {
        impl $crate::Metric for $type {
            fn name(&$this) -> &str {
                $name
            }

            fn direction(&self) -> $crate::Direction {
                $crate::Direction::$direction
            }

            fn score(&$this, $evidence: &$crate::Evidence) -> $crate::Result<f64> {
                $score
            }

            fn uses_labels(&self) -> bool {
                false
            }
        }
    };
}
use label_free_metric;
