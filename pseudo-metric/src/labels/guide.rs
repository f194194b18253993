//! Finds where the classes lie among the features, starting from what the candidates say.
//!
//! Averaged predictions are biased towards some classes, and removing that bias takes the true share of each class,
//! which nobody knows. So several guesses at the shares are followed to a labelling each, and the features and the
//! candidates judge them together.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use super::discriminant::SharedGaussians;
use super::match_clusters;
use super::neighbours::Neighbours;
use crate::stats::{argmax, mean, one_hot, row_argmax, select, shares_by_group, sizes, softmax};
use crate::{Candidate, Result};

/// More steps let the Gaussians drift to whatever varies most, when a class is not one lump.
const REFINEMENTS: usize = 5;
const BALANCING_STEPS: usize = 20;
/// How many times more common, or rarer, than the others a class is tried as.
const IMBALANCE: f64 = 20.0;
const DOMINANT_CLASSES_TRIED: usize = 5;
/// What must be left of a labelling's misfit for it to be given up. Equal shares are the guess that fails most gently.
const CLEARLY_LESS: f64 = 0.8;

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
    /// How far the labels are from following the features, from 0 to about 1.
    overlap: f64,
    /// How far the leading candidates are from the labels, likewise.
    dissent: f64,
}

impl Guide<'_> {
    /// A class for each image. `blind` is a labelling that owes the candidates only its class names.
    pub(super) fn labels(&self, blind: &[usize]) -> Result<Vec<usize>> {
        let first = self.best_shares(&mean_prediction(self.candidates.iter()))?;
        let prediction = mean_prediction(first.leaders.iter().map(|&leader| &self.candidates[leader]));
        let guided = self.without_phantoms(self.follow(&prediction, first.shares)?, &prediction)?;
        let blind = self.refine(blind)?.labels;
        // Halves of one class merge under either name, so the clusters are matched again.
        let votes = shares_by_group(&blind, &row_argmax(prediction.view()), (self.classes, self.classes));
        let blind = self.refine(&select(&match_clusters(votes.view()), &blind))?;
        // Here the candidates count half, since those that share a mistake side with the labels that they shaped.
        let misfit = |labelling: &Labelling| labelling.overlap + labelling.dissent / 2.0;
        Ok(if misfit(&blind) < misfit(&guided) * CLEARLY_LESS { blind.labels } else { guided.labels })
    }

    /// Tries equal shares against those predicted, those sharpened, and each much-predicted class dominating.
    fn best_shares(&self, prediction: &Array2<f64>) -> Result<Labelling> {
        let predicted = prediction.sum_axis(Axis(0));
        let mut common: Vec<usize> = (0..self.classes).collect();
        common.sort_by(|&a, &b| predicted[b].total_cmp(&predicted[a]));
        let dominating =
            |&class: &usize| (0..self.classes).map(|other| if other == class { IMBALANCE } else { 1.0 }).collect();
        let mut guesses = vec![Array1::ones(self.classes), predicted.pow2(), predicted];
        guesses.extend(common.iter().take(DOMINANT_CLASSES_TRIED).map(dominating));
        let mut tried =
            guesses.into_par_iter().map(|shares| self.follow(prediction, shares)).collect::<Result<Vec<_>>>()?;
        let mut misfits: Vec<f64> = tried.iter().map(|labelling| labelling.overlap + labelling.dissent).collect();
        misfits[0] *= CLEARLY_LESS;
        Ok(tried.swap_remove(argmax(misfits.into_iter().map(|misfit| -misfit))))
    }

    /// Shrinks or removes each class that the leading candidates or the features do not see, if the rest then fit clearly better.
    fn without_phantoms(&self, mut best: Labelling, prediction: &Array2<f64>) -> Result<Labelling> {
        let recalls = shares_by_group(&best.labels, &row_argmax(prediction.view()), (self.classes, self.classes));
        let is_unseen = |class: &usize| recalls[[*class, *class]] < 0.5;
        let is_scattered = |class: &usize| self.neighbours.class_purity(&best.labels, *class) < 0.5;
        let doubtful = (0..self.classes).filter(|class| is_unseen(class) || is_scattered(class));
        // Several missing classes hide each other's effect, so they are also tried together.
        let together = Some((0..self.classes).filter(is_unseen).collect()).filter(|all: &Vec<usize>| all.len() > 1);
        let trials: Vec<Vec<usize>> = doubtful.map(|class| vec![class]).chain(together).collect();
        let shrunk = |from: &Labelling, classes: &[usize], factor: f64| {
            let mut shares = from.shares.clone();
            classes.iter().for_each(|&class| shares[class] *= factor);
            self.follow(prediction, shares)
        };
        for classes in &trials {
            if (0..self.classes).all(|class| classes.contains(&class) || best.shares[class] == 0.0) {
                continue;
            }
            let (absent, rare) =
                rayon::join(|| shrunk(&best, classes, 0.0), || shrunk(&best, classes, 1.0 / IMBALANCE));
            let (absent, rare) = (absent?, rare?);
            let smaller = if absent.overlap <= rare.overlap { absent } else { rare };
            // Merging any class mends its border. Merging a phantom mends a good part of all its links.
            let share = mean(best.labels.iter().map(|label| f64::from(classes.contains(label))));
            let mends = smaller.overlap < best.overlap - (1.0 - CLEARLY_LESS) * best.overlap.max(share);
            // A phantom that took over a whole class leaves no trace in the links, but that class's recall comes back.
            let regained = (best.overlap + best.dissent - smaller.overlap - smaller.dissent) * self.classes as f64;
            if mends || regained > 0.5 {
                best = smaller;
            }
        }
        Ok(best)
    }

    fn refine(&self, labels: &[usize]) -> Result<Labelling> {
        let memberships = one_hot(labels, self.classes);
        self.follow(&memberships, memberships.sum_axis(Axis(0)))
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
        let overlap = 1.0 - self.neighbours.separation(&labels, self.classes);
        let (leaders, recalls) = leaders(self.candidates, &labels);
        // A class with no images counts as missed, or losing a hard class would pass for agreement.
        Ok(Labelling { labels, shares, leaders, overlap, dissent: 1.0 - recalls / self.classes as f64 })
    }

    fn pinned(&self, mut memberships: Array2<f64>) -> Array2<f64> {
        for &(row, class) in self.known {
            memberships.row_mut(row).fill(0.0);
            memberships[[row, class]] = 1.0;
        }
        memberships
    }
}

/// The third of the candidates that agree best with these labels, best first, and their mean sum of recalls.
pub(super) fn leaders(candidates: &[Candidate], labels: &[usize]) -> (Vec<usize>, f64) {
    let sizes = sizes(labels, candidates[0].classes());
    let score = |candidate: &Candidate| {
        let right = candidate.answers().iter().zip(labels).filter(|(answer, label)| answer == label);
        right.map(|(_, &label)| 1.0 / sizes[label] as f64).sum()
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
