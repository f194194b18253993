use std::ops::RangeInclusive;

use ndarray::Array2;

use super::{Direction, Evidence, Metric, recall_gain};
use crate::stats::{mean, ranks, sizes};
use crate::{Candidate, Result};

/// A supervised metric with pseudo labels in place of true ones. Each equals scikit-learn's on the same labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pseudo {
    /// The mean recall of the classes that have images.
    BalancedAccuracy,
    /// The area under the ROC curve of each class that has images against the rest, averaged; 0.5 for a lone class.
    Auc,
    /// The share of images answered rightly.
    Accuracy,
    /// The mean precision of the classes that occur as a label or an answer.
    Precision,
    /// The mean recall of those classes.
    Recall,
    /// The mean F1 of those classes.
    F1,
}

impl Metric for Pseudo {
    fn name(&self) -> &str {
        match self {
            Self::BalancedAccuracy => "balanced-accuracy",
            Self::Auc => "auc",
            Self::Accuracy => "accuracy",
            Self::Precision => "precision",
            Self::Recall => "recall",
            Self::F1 => "f1",
        }
    }

    fn direction(&self) -> Direction {
        Direction::HigherIsBetter
    }

    fn range(&self) -> RangeInclusive<f64> {
        0.0..=1.0
    }

    fn score(&self, evidence: &Evidence) -> Result<f64> {
        let (candidate, labels) = (evidence.candidate(), evidence.labels()?);
        let confusion = || labels.confusion(candidate);
        Ok(match self {
            Self::BalancedAccuracy => confusion()?.balanced_accuracy(),
            Self::Auc => macro_auc(candidate, labels.labels()),
            Self::Accuracy => confusion()?.accuracy(),
            Self::Precision => confusion()?.macro_average().precision,
            Self::Recall => confusion()?.macro_average().recall,
            Self::F1 => confusion()?.macro_average().f1,
        })
    }

    fn matching_gain(&self, candidate: &Candidate, clusters: &[usize], count: usize) -> Array2<f64> {
        if *self == Self::Auc { areas(candidate, clusters, count) } else { recall_gain(candidate, clusters, count) }
    }
}

fn macro_auc(candidate: &Candidate, labels: &[usize]) -> f64 {
    let (areas, sizes) = (areas(candidate, labels, candidate.classes()), sizes(labels, candidate.classes()));
    // Two classes have one curve, and a sigmoid's first column has lost its small differences to rounding.
    if let [_, _] = sizes[..] {
        return areas[[1, 1]];
    }
    mean((0..sizes.len()).filter(|&class| sizes[class] > 0).map(|class| areas[[class, class]]))
}

/// The AUC with which each class's probability (column) finds each group (row), from rank sums.
fn areas(candidate: &Candidate, groups: &[usize], count: usize) -> Array2<f64> {
    let mut areas = Array2::zeros((count, candidate.classes()));
    for (class, probabilities) in candidate.probabilities().columns().into_iter().enumerate() {
        let ranks = ranks(probabilities.iter().map(|&p| f64::from(p)));
        groups.iter().zip(ranks).for_each(|(&group, rank)| areas[[group, class]] += rank);
    }
    for (mut row, size) in areas.rows_mut().into_iter().zip(sizes(groups, count)) {
        let (inside, pairs) = (size as f64, (size * (groups.len() - size)) as f64);
        row.mapv_inplace(|sum: f64| if pairs > 0.0 { (sum - inside * (inside + 1.0) / 2.0) / pairs } else { 0.5 });
    }
    areas
}
