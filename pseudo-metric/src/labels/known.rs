//! What a few true labels say about the other images, and which images are best to label.
//!
//! Pseudo labels go wrong in patches: a whole cluster, or one side of it. So their error is modelled as a Bayesian
//! linear function of each image's pseudo label, blind cluster and features, plus a part that is the image's own.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate};

use super::space::leading;
use crate::linalg::{product, select_rows, solve};
use crate::stats::{argmax, mean, one_hot, row_argmax, sizes};
use crate::{Candidate, Result};

const DIMENSIONS: usize = 32;
/// The share of the error's variance that is an image's own, and says nothing about other images.
const OWN_VARIANCE: f64 = 1.0 / 3.0;

/// A model of the errors in some pseudo labels.
pub(super) struct LabelErrors<'a> {
    labels: &'a [usize],
    classes: usize,
    /// A row for each image. Two rows' product is the covariance of their images' errors.
    traits: Array2<f64>,
}

impl<'a> LabelErrors<'a> {
    pub(super) fn new(labels: &'a [usize], blind: &[usize], points: ArrayView2<f64>, classes: usize) -> Self {
        let points = leading(points, DIMENSIONS);
        // The features count as much as the two labellings together.
        let scale = (2.0 / mean(points.outer_iter().map(|point| point.dot(&point)))).sqrt();
        let traits = concatenate![Axis(1), one_hot(labels, classes), one_hot(blind, classes), &points * scale];
        Self { labels, classes, traits: traits.as_standard_layout().into_owned() * ((1.0 - OWN_VARIANCE) / 4.0).sqrt() }
    }

    /// The most probable class of each image, given these (row, class) pairs.
    pub(super) fn amended(&self, known: &[(usize, usize)]) -> Result<Vec<usize>> {
        let (rows, truth): (Vec<usize>, Vec<usize>) = known.iter().copied().unzip();
        let (pseudo, traits) = (one_hot(self.labels, self.classes), select_rows(self.traits.view(), &rows));
        let errors = one_hot(&truth, self.classes) - select_rows(pseudo.view(), &rows);
        let weights = product(self.covariance(&rows)?.view(), product(traits.t(), errors.view()).view()) / OWN_VARIANCE;
        let mut labels = row_argmax((pseudo + product(self.traits.view(), weights.view())).view());
        known.iter().for_each(|&(row, class)| labels[row] = class);
        Ok(labels)
    }

    /// At most `count` further rows to label. Each in turn is the one that most reduces the variance of the candidates'
    /// mean balanced accuracy, and of their differences from it.
    pub(super) fn most_telling(&self, candidates: &[Candidate], known: &[usize], count: usize) -> Result<Vec<usize>> {
        let (images, width) = self.traits.dim();
        // Sums over the scores, from which any image's covariances with them follow without holding them all.
        let (mut shared, mut crossed) = (Array2::zeros((width, width)), Array2::zeros((images, width)));
        let mut own = Array1::zeros(images);
        for effects in self.effects(candidates) {
            let through_traits = product(self.traits.t(), effects.view());
            shared += &product(through_traits.view(), through_traits.t());
            crossed += &(product(effects.view(), through_traits.t()) * 2.0 * OWN_VARIANCE);
            own += &(effects.pow2().sum_axis(Axis(1)) * OWN_VARIANCE.powi(2));
        }
        let mut reach = product(self.traits.view(), self.covariance(known)?.view());
        let (mut is_open, mut chosen) = (vec![true; images], Vec::new());
        known.iter().for_each(|&row| is_open[row] = false);
        while chosen.len() < count && is_open.contains(&true) {
            let variances = (&reach * &self.traits).sum_axis(Axis(1)) + OWN_VARIANCE;
            let gains =
                (((product(reach.view(), shared.view()) + &crossed) * &reach).sum_axis(Axis(1)) + &own) / &variances;
            let row = argmax(gains.iter().zip(&is_open).map(|(&gain, &open)| if open { gain } else { f64::MIN }));
            let explained = reach.dot(&self.traits.row(row)) / variances[row];
            reach = &reach - explained.insert_axis(Axis(1)) * reach.row(row);
            is_open[row] = false;
            chosen.push(row);
        }
        Ok(chosen)
    }

    /// For the mean score and each candidate's difference from it: how each image's being of each class would change it.
    fn effects(&self, candidates: &[Candidate]) -> impl Iterator<Item = Array2<f64>> {
        // A class without pseudo labels may still have images, so each counts as a little larger than it looks.
        let floor = 0.1 * self.labels.len() as f64 / self.classes as f64;
        let weights =
            Array1::from_iter(sizes(self.labels, self.classes).iter().map(|&size| 1.0 / (size as f64 + floor)));
        let effects = candidates.iter().map(move |candidate| {
            let effects = one_hot(candidate.answers(), self.classes) * &weights;
            &effects - (effects.sum_axis(Axis(1)) / self.classes as f64).insert_axis(Axis(1))
        });
        let mean = effects.clone().reduce(|a, b| a + b).unwrap_or_default() / candidates.len() as f64;
        std::iter::once(mean.clone()).chain(effects.map(move |effects| effects - &mean))
    }

    /// The covariance of the linear function's weights, once these rows are labelled.
    fn covariance(&self, rows: &[usize]) -> Result<Array2<f64>> {
        let (traits, identity) = (select_rows(self.traits.view(), rows), Array2::eye(self.traits.ncols()));
        Ok(solve((product(traits.t(), traits.view()) / OWN_VARIANCE + &identity).view(), identity.view())?)
    }
}
