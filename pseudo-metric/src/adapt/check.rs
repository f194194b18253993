//! Whether a change is better on frames that had no part in choosing it.

use std::fmt;
use std::sync::Arc;

use fewshot_core::Prediction;
use ndarray::Array2;
use serde::Serialize;

use crate::metric::{Ami, Pseudo};
use crate::stats::mean;
use crate::{Candidate, Doubt, Metric, PseudoLabels, Ranker, Result};

/// Why a step of adapting changed nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", content = "detail", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Objection {
    /// There are fewer distinct frames than this, which it takes to search on some and check on others.
    TooFewFrames(usize),
    /// The classifier already knows frames like these.
    Familiar,
    /// The fixed parts of the view are as in training, so it is the process that has changed. Without labels, a drift
    /// cannot be told from another state.
    SameCamera,
    /// The frames' classes were given, so nothing had to be guessed.
    Labelled,
    /// The labelled frames show one class, and are so unlike its training images that any state might look like them.
    DriftTooGreat,
    /// The change does no better on the frames whose classes were given.
    NoGainOnKnown,
    /// The pseudo labels are not to be trusted.
    Doubt(Doubt),
    /// The change is no better on the held-out frames.
    NoGain,
    /// The change agrees less with clusters that ignore the candidates.
    BlindLabelsDisagree,
    /// The change makes the frames stranger to the classifier, as splitting one class into several does.
    LessFamiliar,
    /// The classifier's answers and the pseudo labels differ too much for either to teach the head.
    LabelsUnsure,
    /// Too few frames show this class. A head fitted without it would learn that the camera never shows it.
    ClassMissing(String),
    /// The frames that were taken for this class do not differ from the others as its training images do.
    ClassUnlike(String),
    /// The scene is a fixed one, and the correction does not bring back the view of the training images.
    ViewNotRestored,
}

impl fmt::Display for Objection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooFewFrames(needed) => write!(formatter, "it takes at least {needed} distinct frames"),
            Self::Familiar => formatter.write_str("the classifier already knows frames like these"),
            Self::SameCamera => formatter.write_str(
                "the camera seems unchanged, and without labels a drift of the process cannot be told from a fault",
            ),
            Self::Labelled => formatter.write_str("the frames' classes were given"),
            Self::DriftTooGreat => {
                formatter.write_str("the change is too great for one class to carry the model across")
            }
            Self::NoGainOnKnown => formatter.write_str("it does no better on the labelled frames"),
            Self::Doubt(doubt) => doubt.fmt(formatter),
            Self::NoGain => formatter.write_str("nothing is credibly better on the held-out frames"),
            Self::BlindLabelsDisagree => formatter.write_str("clusters that ignore the candidates do not bear it out"),
            Self::LessFamiliar => formatter.write_str("the best candidate makes the frames stranger to the classifier"),
            Self::LabelsUnsure => formatter.write_str("the answers and the pseudo labels differ too much"),
            Self::ClassMissing(class) => write!(formatter, "too few frames show the class `{class}`"),
            Self::ClassUnlike(class) => {
                write!(formatter, "the frames that were taken for `{class}` do not look like it")
            }
            Self::ViewNotRestored => formatter.write_str("the best candidate does not bring back the old view"),
        }
    }
}

/// A score before and after a change, on the same held-out frames.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The score without the change.
    pub before: f64,
    /// The score with it.
    pub after: f64,
    /// Whether the 95% interval of the difference leaves out zero.
    pub is_clear: bool,
}

impl Change {
    fn measure(metric: Arc<dyn Metric>, labels: &PseudoLabels, [before, after]: [&Candidate; 2]) -> Result<Self> {
        let mut ranker = Ranker::params().metric(metric).with_labels(labels.clone())?;
        for (name, candidate) in [("before", before), ("after", after)] {
            ranker.add(Candidate::new(name, candidate.probabilities().to_owned())?)?;
        }
        let ranking = ranker.rank()?;
        let score = |name| ranking.get(name).expect("it was added").score;
        Ok(Self { before: score("before"), after: score("after"), is_clear: !ranking.ranking[1].ties_with_best })
    }

    pub(super) fn is_clear_gain(self) -> bool {
        self.is_clear && self.after > self.before
    }

    pub(super) fn is_clear_loss(self) -> bool {
        self.is_clear && self.after < self.before
    }
}

/// The evidence on one change, from frames that had no part in choosing it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The number of those frames.
    pub frames: usize,
    /// Balanced agreement with the pseudo labels. It compares the two, and is not an accuracy.
    pub pseudo_score: Change,
    /// Adjusted mutual information with clusters that ignore the candidates.
    pub blind_agreement: Change,
}

impl Check {
    pub(super) fn new(labels: &PseudoLabels, before: &Candidate, after: &Candidate) -> Result<Self> {
        Ok(Self {
            frames: labels.labels().len(),
            pseudo_score: Change::measure(Arc::new(Pseudo::BalancedAccuracy), labels, [before, after])?,
            blind_agreement: Change::measure(Arc::new(Ami), labels, [before, after])?,
        })
    }
}

/// Whether a change leaves the classifier less confident and, where it has a novelty, the frames more novel too.
pub(super) fn is_stranger(before: &[Prediction], after: &[Prediction]) -> bool {
    let rise = |of: fn(&Prediction) -> f32| mean(before.iter().zip(after).map(|(old, new)| (of(new) - of(old)).into()));
    rise(|answer| answer.confidence) < 0.0 && rise(|answer| answer.novelty.unwrap_or(0.0)) >= 0.0
}

pub(super) fn candidate(name: &str, predictions: &[Prediction]) -> Result<Candidate> {
    let classes = predictions.first().map_or(0, |first| first.probabilities.len());
    let probabilities: Vec<f32> = predictions.iter().flat_map(|each| each.probabilities.iter().copied()).collect();
    crate::check::count("the classifier's answers", "probabilities", probabilities.len(), predictions.len() * classes)?;
    Candidate::new(name, Array2::from_shape_vec((predictions.len(), classes), probabilities).expect("counted above"))
}
