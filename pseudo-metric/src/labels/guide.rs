//! Finds where the classes lie among the features, starting from what the candidates say.
//!
//! Averaged predictions are biased towards some classes, and removing that bias takes the true share of each class,
//! which nobody knows. So several guesses at the shares are followed to a labelling each, and the features and the
//! candidates judge them together.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use super::discriminant::SharedGaussians;
use super::neighbours::Neighbours;
use crate::stats::{argmax, mean, one_hot, row_argmax, sizes, softmax};
use crate::{Candidate, Result};

/// More steps let the Gaussians drift to whatever varies most, when a class is not one lump.
const REFINEMENTS: usize = 5;
const BALANCING_STEPS: usize = 20;
/// How many times more common, or rarer, than the others a class is tried as.
const IMBALANCE: f64 = 20.0;
/// The weight of the leading candidates' score in a labelling's merit, beside its separation. It is the lesser witness,
/// because candidates that share a mistake agree with it.
const AGREEMENT_WEIGHT: f64 = 0.5;
/// The merit that it takes to give up equal shares, which are the guess that fails most gently.
const CLEAR_GAIN: f64 = 0.1;
/// The gain that it takes to make a smaller change.
const SMALL_GAIN: f64 = 0.02;

/// What is known about a sample of the target images.
pub(super) struct Guide<'a> {
    pub gaussians: &'a SharedGaussians,
    pub neighbours: &'a Neighbours,
    pub candidates: &'a [Candidate],
    /// Rows of the sample and their true classes.
    pub known: &'a [(usize, usize)],
    pub classes: usize,
}

struct Labelling {
    labels: Vec<usize>,
    shares: Array1<f64>,
    leaders: Vec<usize>,
    separation: f64,
    merit: f64,
}

impl Guide<'_> {
    /// A class for each image. `blind` is a labelling that owes the candidates only its class names.
    pub(super) fn labels(&self, blind: &[usize]) -> Result<Vec<usize>> {
        let first = self.best_shares(&mean_prediction(self.candidates.iter()))?;
        let prediction = mean_prediction(first.leaders.iter().map(|&leader| &self.candidates[leader]));
        let guided = self.without_phantoms(self.follow(&prediction, first.shares)?, &prediction)?;
        let blind = one_hot(blind, self.classes);
        let blind = self.follow(&blind, blind.sum_axis(Axis(0)))?;
        Ok(if blind.merit > guided.merit + SMALL_GAIN { blind.labels } else { guided.labels })
    }

    /// Tries equal shares against those predicted, those sharpened, one class alone, and each class dominating.
    fn best_shares(&self, prediction: &Array2<f64>) -> Result<Labelling> {
        let predicted = prediction.sum_axis(Axis(0));
        let only = |class| Array1::from_shape_fn(self.classes, |other| f64::from(other == class));
        let mut guesses = vec![Array1::ones(self.classes), only(argmax(predicted.iter().copied())), predicted.pow2()];
        guesses.extend((0..self.classes).map(|class| only(class) * (IMBALANCE - 1.0) + 1.0).chain([predicted]));
        let mut tried =
            guesses.into_par_iter().map(|shares| self.follow(prediction, shares)).collect::<Result<Vec<_>>>()?;
        tried[0].merit += CLEAR_GAIN;
        Ok(tried.swap_remove(argmax(tried.iter().map(|labelling| labelling.merit))))
    }

    /// Shrinks or removes each class that the leading candidates do not see, if the features do not bear it out either.
    fn without_phantoms(&self, mut best: Labelling, prediction: &Array2<f64>) -> Result<Labelling> {
        let answers = row_argmax(prediction.view());
        for class in 0..self.classes {
            let members: Vec<usize> = (0..answers.len()).filter(|&image| best.labels[image] == class).collect();
            let recall = mean(members.iter().map(|&image| f64::from(answers[image] == class)));
            let mut others = best.shares.clone();
            others[class] = 0.0;
            if members.is_empty() || recall >= 0.5 || others.sum() == 0.0 {
                continue;
            }
            let mut rare = best.shares.clone();
            rare[class] /= IMBALANCE;
            let purity = mean(members.iter().map(|&image| self.neighbours.purity(&best.labels, image)));
            let (absent, rare) = rayon::join(|| self.follow(prediction, others), || self.follow(prediction, rare));
            let (absent, rare) = (absent?, rare?);
            let groundless = purity.max(recall) < 1.0 / 3.0;
            let smaller = if groundless || absent.separation >= rare.separation { absent } else { rare };
            if groundless || smaller.separation > best.separation + SMALL_GAIN {
                best = smaller;
            }
        }
        Ok(best)
    }

    /// Balances a prediction to these shares, and refines it by a few steps of expectation-maximisation.
    fn follow(&self, prediction: &Array2<f64>, shares: Array1<f64>) -> Result<Labelling> {
        let start = self.pinned(balanced(prediction, &shares));
        // Half of each image's prior is its own prediction and half the class's share, so the features can overrule it.
        let log_prior = (&start + start.sum_axis(Axis(0)) / start.nrows() as f64).ln();
        let mut memberships = self.pinned(self.neighbours.smooth(start.view()));
        for _ in 0..REFINEMENTS {
            let posterior = softmax(self.gaussians.log_likelihoods(memberships.view())? + &log_prior);
            memberships = self.pinned(self.neighbours.smooth(posterior.view()));
        }
        let labels = row_argmax(memberships.view());
        let separation = self.neighbours.separation(&labels, self.classes);
        let (leaders, agreement) = leaders(self.candidates, &labels);
        Ok(Labelling { labels, shares, leaders, separation, merit: separation + AGREEMENT_WEIGHT * agreement })
    }

    fn pinned(&self, mut memberships: Array2<f64>) -> Array2<f64> {
        for &(row, class) in self.known {
            memberships.row_mut(row).fill(0.0);
            memberships[[row, class]] = 1.0;
        }
        memberships
    }
}

/// The third of the candidates that agree best with these labels, and their mean balanced accuracy.
pub(super) fn leaders(candidates: &[Candidate], labels: &[usize]) -> (Vec<usize>, f64) {
    let sizes = sizes(labels, candidates[0].classes());
    let present = sizes.iter().filter(|&&size| size > 0).count();
    let score = |candidate: &Candidate| {
        let right = candidate.answers().iter().zip(labels).filter(|(answer, label)| answer == label);
        right.map(|(_, &label)| 1.0 / (sizes[label] * present) as f64).sum()
    };
    let scores: Vec<f64> = candidates.iter().map(score).collect();
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    order.truncate(scores.len().div_ceil(3));
    let agreement = mean(order.iter().map(|&leader| scores[leader]));
    (order, agreement)
}

/// The mean of one or more candidates' probabilities.
pub(super) fn mean_prediction<'a>(candidates: impl ExactSizeIterator<Item = &'a Candidate>) -> Array2<f64> {
    let count = candidates.len() as f64;
    candidates.map(|candidate| candidate.probabilities().mapv(f64::from)).reduce(|a, b| a + b).unwrap_or_default()
        / count
}

/// Rescales the classes until each has its share of the whole (Sinkhorn's iteration).
fn balanced(prediction: &Array2<f64>, shares: &Array1<f64>) -> Array2<f64> {
    // A class that no candidate ever names must still be able to grow.
    let prediction = prediction + 1e-30;
    let row_scales = |class_scales: &Array1<f64>| prediction.dot(class_scales).recip();
    let mut class_scales = shares.clone();
    for _ in 0..BALANCING_STEPS {
        class_scales = shares / prediction.t().dot(&row_scales(&class_scales));
        class_scales /= class_scales.sum();
    }
    &prediction * &class_scales * row_scales(&class_scales).insert_axis(Axis(1))
}
