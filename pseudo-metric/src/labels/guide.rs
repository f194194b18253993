//! A first guess at each image's class, from the candidates' answers and the features.
//!
//! It only says in which directions the classes differ. The mixture that is fitted in those directions has the last word.
//!
//! Averaged predictions are biased towards some classes, and removing that bias takes the true share of each class,
//! which nobody knows. So several guesses at the shares are followed to a labelling each, and the best fit is kept.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use super::discriminant::SharedGaussians;
use super::matching::{name_by_known, swaps_classes};
use super::neighbours::Neighbours;
use crate::metric::adjusted_mutual_information;
use crate::stats::{argmax, best_first, mean, row_argmax, shares_by_group, sizes, softmax};
use crate::{Candidate, Result};

/// More steps let the Gaussians drift to whatever varies most, when a class is not one lump.
const REFINEMENTS: usize = 5;
const BALANCING_STEPS: usize = 20;
/// Each of the most predicted classes is tried as a plant's healthy state: this many times as common as the others.
const DOMINANCE: f64 = 20.0;
const DOMINANT_CLASSES_TRIED: usize = 3;
/// The misfit of equal shares counts this much, since they are the guess that does least harm when it is wrong.
const EQUAL_SHARES_DISCOUNT: f64 = 0.9;
/// What each known label that a labelling gets wrong adds to its misfit.
const KNOWN_LABEL_MISFIT: f64 = 0.05;

/// What is known about a sample of the target images.
pub(super) struct Guide<'a> {
    pub gaussians: &'a SharedGaussians,
    pub neighbours: &'a Neighbours,
    pub candidates: &'a [Candidate],
    /// Rows of the sample and their true classes.
    pub known: &'a [(usize, usize)],
    pub classes: usize,
}

impl Guide<'_> {
    /// A class for each image. `blind` has the clusters of a mixture that ignored the candidates.
    pub(super) fn labels(&self, blind: &[usize]) -> Result<Vec<usize>> {
        let prediction = self.mean_of_leaders(&self.likeness_to(blind)?);
        let guesses = guesses_at_shares(&prediction);
        let tried: Vec<_> = guesses.par_iter().map(|shares| self.follow(&prediction, shares)).collect::<Result<_>>()?;
        let best = argmax(tried.iter().enumerate().map(|(guess, labels)| -self.misfit(labels, guess == 0)));

        // Once more, now with the candidates that agree best with those labels, and without absent classes.
        let prediction = self.mean_of_leaders(&recall_sums(self.candidates, &tried[best]));
        let shares = &guesses[best] * self.presence(&tried[best], &prediction);
        self.follow(&prediction, if shares.sum() > 0.0 { &shares } else { &guesses[best] })
    }

    /// How well each candidate's answers follow the clusters. One that names the classes unlike the rest comes last.
    fn likeness_to(&self, clusters: &[usize]) -> Result<Vec<f64>> {
        let consensus = balanced(&mean_prediction(self.candidates.iter()), &Array1::ones(self.classes));
        let consensus = row_argmax(consensus.view());
        let likeness = |candidate: &Candidate| {
            let is_swapped = swaps_classes(&consensus, candidate.answers(), self.classes);
            Ok(adjusted_mutual_information(clusters, candidate.answers())? - f64::from(is_swapped))
        };
        self.candidates.par_iter().map(likeness).collect()
    }

    fn mean_of_leaders(&self, scores: &[f64]) -> Array2<f64> {
        mean_prediction(leaders(scores).into_iter().map(|leader| &self.candidates[leader]))
    }

    /// How badly labels follow the features, the leading candidates and the known labels.
    fn misfit(&self, labels: &[usize], has_equal_shares: bool) -> f64 {
        let overlap = 1.0 - self.neighbours.separation(labels, self.classes);
        // A class with no images counts as missed, or losing a hard class would pass for agreement.
        let dissent = 1.0 - mean_over_leaders(&recall_sums(self.candidates, labels)) / self.classes as f64;
        let named = name_by_known(labels, self.known, self.classes);
        let mistakes = self.known.iter().filter(|&&(row, class)| named[row] != class).count();
        let discount = if has_equal_shares { EQUAL_SHARES_DISCOUNT } else { 1.0 };
        (overlap + dissent) * discount + KNOWN_LABEL_MISFIT * mistakes as f64
    }

    /// For each class 1, or 0 if most of its images are given other classes and lie among other classes too.
    fn presence(&self, labels: &[usize], prediction: &Array2<f64>) -> Array1<f64> {
        let recalls = shares_by_group(labels, &row_argmax(prediction.view()), (self.classes, self.classes));
        let is_present = |class| recalls[[class, class]] >= 0.5 || self.neighbours.class_purity(labels, class) >= 0.5;
        (0..self.classes).map(|class| f64::from(is_present(class))).collect()
    }

    /// Balances a prediction to these shares, and refines it by a few steps of expectation-maximisation.
    fn follow(&self, prediction: &Array2<f64>, shares: &Array1<f64>) -> Result<Vec<usize>> {
        let start = balanced(prediction, shares);
        // Half of each image's prior is its own prediction and half the class's share, so the features can overrule it.
        let log_prior = (&start + start.sum_axis(Axis(0)) / start.nrows() as f64).ln();
        let mut memberships = self.neighbours.smooth(start.view());
        for _ in 0..REFINEMENTS {
            let posterior = softmax(self.gaussians.log_likelihoods(memberships.view())? + &log_prior);
            memberships = self.neighbours.smooth(posterior.view());
        }
        Ok(row_argmax(memberships.view()))
    }
}

/// Equal shares first, then those predicted, and then each much-predicted class dominating.
fn guesses_at_shares(prediction: &Array2<f64>) -> Vec<Array1<f64>> {
    let (predicted, classes) = (prediction.sum_axis(Axis(0)), prediction.ncols());
    let dominating = |class| (0..classes).map(|other| if other == class { DOMINANCE } else { 1.0 }).collect();
    let common = best_first(&predicted.to_vec()).into_iter().take(DOMINANT_CLASSES_TRIED);
    [Array1::ones(classes), predicted].into_iter().chain(common.map(dominating)).collect()
}

/// The positions of the best third of the scores.
fn leaders(scores: &[f64]) -> Vec<usize> {
    best_first(scores).into_iter().take(scores.len().div_ceil(3)).collect()
}

pub(super) fn mean_over_leaders(scores: &[f64]) -> f64 {
    mean(leaders(scores).into_iter().map(|leader| scores[leader]))
}

/// For each candidate, the sum of its recalls of the classes of these labels.
pub(super) fn recall_sums(candidates: &[Candidate], labels: &[usize]) -> Vec<f64> {
    let sizes = sizes(labels, candidates[0].classes());
    let sum = |candidate: &Candidate| {
        let right = candidate.answers().iter().zip(labels).filter(|(answer, label)| answer == label);
        right.map(|(_, &label)| 1.0 / sizes[label] as f64).sum()
    };
    candidates.iter().map(sum).collect()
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
