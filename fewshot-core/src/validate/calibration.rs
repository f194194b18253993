//! Confidence, and an estimate of accuracy, from the scores of held-out images.

use std::collections::BTreeSet;

use ndarray::{ArrayView1, ArrayView2};
use serde::{Deserialize, Serialize};

use super::{Gallery, HeldOut, Trial};
use crate::novelty::Judge;
use crate::stats::{argmax, counts, softmax};

/// An image is a suspect when another class is this many times as probable as its own.
const SUSPECT_ODDS: f32 = 10.0;

/// How a model's head does on images that it was not fitted on: a validation set, or else held-out training images.
///
/// When a learner chose its settings on the same training images, the figures are a little optimistic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The mean recall over the classes that could be held out. None when each class has one image, when a
    /// network was trained on the images and there is no validation set, and when there are
    /// [`unseen_classes`](Self::unseen_classes) or [`guesses`](Self::guesses).
    pub balanced_accuracy: Option<f32>,
    /// Its 95% Wilson interval, counting each group once.
    pub interval: Option<(f32, f32)>,
    /// The number of images that were held out.
    pub images: usize,
    /// The number of groups that those images form.
    pub groups: usize,
    /// The classes with one image, one clip, or near copies of one image. Their figures flatter the model.
    pub single_group_classes: Vec<String>,
    /// The classes that the estimate leaves out, since the validation set lacks them or none could be held out.
    #[serde(default)]
    pub untested_classes: Vec<String>,
    /// The classes that have not been seen under the conditions that were [added](crate::Model::add) last.
    #[serde(default)]
    pub unseen_classes: Vec<String>,
    /// Whether those conditions are so unlike the old ones that their frames stay unknown, but for the added ones.
    #[serde(default)]
    pub drift_is_too_great: bool,
    /// The number of images whose classes were guessed.
    #[serde(default)]
    pub guesses: usize,
    /// The images that look mislabelled, most suspect first.
    pub suspects: Vec<Suspect>,
}

impl CrossValidation {
    /// What a reader must know before trusting the estimate, as sentences.
    pub fn warnings(&self) -> Vec<String> {
        let lists = [
            (
                &self.single_group_classes,
                "These classes have one image, one clip or only near copies, which flatters them",
            ),
            (
                &self.untested_classes,
                "No validation or held-out image shows these classes, so the estimate leaves them out",
            ),
            (
                &self.unseen_classes,
                "The frames added last show new conditions. There is no estimate of accuracy until these classes have been \
                 added under those too",
            ),
        ];
        let named = lists.into_iter().filter(|(classes, _)| !classes.is_empty());
        let too_great = "The change is too great for one class to carry the model across, so such frames stay unknown: \
                         add a second class under these conditions, or adapt.";
        let named = named.map(|(classes, warning)| format!("{warning}: {}.", classes.join(", ")));
        let guessed = format!(
            "The classes of {} images were guessed, so there is no estimate of accuracy: evaluate on labelled frames.",
            self.guesses
        );
        named
            .chain(self.drift_is_too_great.then(|| too_great.into()))
            .chain((self.guesses > 0).then_some(guessed))
            .collect()
    }
}

/// An image that the training images place firmly in another class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suspect {
    /// What the data set called the image.
    pub id: String,
    /// The class that it was given.
    pub class: String,
    /// The class that it looks like.
    pub looks_like: String,
    /// The probability of `looks_like`.
    pub confidence: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// What scores are multiplied by before the softmax: one over the temperature.
    scale: f64,
    pub(crate) cross_validation: CrossValidation,
}

impl Calibration {
    pub(crate) fn new(held_out: &HeldOut, gallery: &Gallery, judge: &Judge) -> Self {
        let (classes, folds) = (gallery.classes(), gallery.folds());
        let labels: Vec<usize> = held_out.trials.iter().map(|trial| trial.label).collect();
        let scale = calibrate(held_out.scores.view(), &labels).0;

        let (mut hits, mut suspects) = (Vec::new(), Vec::new());
        let mut groups = vec![BTreeSet::new(); classes.len()];
        for (scores, &Trial { ref id, label, group }) in held_out.scores.outer_iter().zip(&held_out.trials) {
            groups[label].insert(group);
            let probabilities = softmax(scores, scale);
            let best = argmax(scores);
            let confidence = probabilities[best] as f32;
            if best == label {
                hits.push(label);
            } else if confidence > 0.5 && confidence > SUSPECT_ODDS * probabilities[label] as f32 {
                let (class, looks_like) = (classes[label].clone(), classes[best].clone());
                suspects.push(Suspect { id: id.clone(), class, looks_like, confidence });
            }
        }
        suspects.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));

        let (hits, counts) = (counts(&hits, classes.len()), counts(&labels, classes.len()));
        let scored: Vec<usize> = (0..classes.len()).filter(|&class| counts[class] > 0).collect();
        let mean = |of: &dyn Fn(usize) -> f32| scored.iter().map(|&class| of(class)).sum::<f32>() / scored.len() as f32;
        let conditions = gallery.conditions(0..gallery.examples().len());
        let unseen = conditions.unseen(conditions.latest());
        let untested = Vec::from_iter((0..classes.len()).filter(|&class| counts[class] == 0 && !scored.is_empty()));
        let names = |labels: &[usize]| labels.iter().map(|&class| classes[class].clone()).collect();
        let guesses = gallery.examples().iter().filter(|example| example.is_guess).count();
        let balanced_accuracy = (!scored.is_empty() && unseen.is_empty() && guesses == 0)
            .then(|| mean(&|class| hits[class] as f32 / counts[class] as f32));
        // A mean of recalls is as uncertain as one recall over this many trials.
        let trials = scored.len() as f32 / mean(&|class| 1.0 / groups[class].len() as f32);
        let cross_validation = CrossValidation {
            balanced_accuracy,
            interval: balanced_accuracy.map(|accuracy| wilson(accuracy, trials)),
            images: labels.len(),
            groups: groups.iter().flatten().collect::<BTreeSet<_>>().len(),
            single_group_classes: names(&folds.single_group_classes),
            untested_classes: names(&untested),
            unseen_classes: names(&unseen),
            drift_is_too_great: judge.has_collapsed(conditions.latest()),
            guesses,
            suspects,
        };
        Self { scale, cross_validation }
    }

    pub(crate) fn probabilities(&self, scores: ArrayView1<f32>) -> Vec<f32> {
        softmax(scores, self.scale).into_iter().map(|probability| probability as f32).collect()
    }
}

/// Temperature scaling: the factor on held-out scores that gives the least log loss, and that loss.
///
/// Each class counts equally. One image's worth of doubt is spread over the classes, so the factor stays finite
/// when no image is wrong. With no scores, or none that differ, the factor is 1.
pub fn calibrate(scores: ArrayView2<f32>, labels: &[usize]) -> (f64, f64) {
    let counts = counts(labels, scores.ncols());
    let present = counts.iter().filter(|&&count| count > 0).count();
    let doubt = 1.0 / (labels.len() + 2) as f64;
    let total = |term: &dyn Fn(ArrayView1<f32>, f64) -> f64| {
        let weighted =
            scores.outer_iter().zip(labels).filter(|(row, label)| **label < row.len()).map(|(row, &label)| {
                let mean = row.iter().map(|&score| f64::from(score)).sum::<f64>() / row.len() as f64;
                term(row, (1.0 - doubt) * f64::from(row[label]) + doubt * mean) / (counts[label] * present) as f64
            });
        weighted.sum::<f64>()
    };
    let spread = total(&|row, _| f64::from(highest(row)) - f64::from(row.fold(f32::MAX, |a, &b| a.min(b))));
    let mut scale = 1.0;
    if spread > 0.0 {
        // The loss is convex in the factor, so bisect on the sign of its slope.
        let (mut low, mut high) = (1e-2 / spread, 1e4 / spread);
        for _ in 0..16 {
            scale = (low * high).sqrt();
            let expected = |row: ArrayView1<f32>| {
                softmax(row, scale).iter().zip(row).map(|(p, &score)| p * f64::from(score)).sum::<f64>()
            };
            *(if total(&|row, target| expected(row) - target) > 0.0 { &mut high } else { &mut low }) = scale;
        }
    }
    let loss = |row: ArrayView1<f32>, target: f64| {
        scale * (f64::from(highest(row)) - target) - softmax(row, scale).into_iter().fold(0.0, f64::max).ln()
    };
    (scale, total(&loss))
}

fn highest(scores: ArrayView1<f32>) -> f32 {
    scores.fold(f32::MIN, |a, &b| a.max(b))
}

fn wilson(share: f32, trials: f32) -> (f32, f32) {
    let pull = 1.96f32.powi(2) / trials;
    let half = (pull * (share * (1.0 - share) + pull / 4.0)).sqrt();
    let [low, high] = [-half, half].map(|half| ((share + pull / 2.0 + half) / (1.0 + pull)).clamp(0.0, 1.0));
    (low.min(share), high.max(share))
}
