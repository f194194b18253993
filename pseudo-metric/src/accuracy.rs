//! A candidate's true accuracy, from a few true labels and many pseudo labels.
//!
//! The pseudo labels only sort the images into two groups: those on which the candidate agrees with them, and the rest.
//! The known labels give the share of right answers in each group. So wrong pseudo labels widen the interval, but cannot
//! move it, as in stratified prediction-powered inference.

use std::fmt;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Distribution};
use serde::Serialize;

use crate::stats::{mean, sizes};

const DRAWS: usize = 2000;
/// Each group gets half of a wrong answer for the lower end of the interval, and half of a right one for the upper end.
/// Clopper and Pearson's interval for one group adds a whole one.
const CAUTION: f64 = 0.5;
/// The beta distribution needs both counts above zero.
const LEAST_COUNT: f64 = 0.01;

/// What known labels say of a candidate's true balanced accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The estimate.
    pub estimate: f64,
    /// Its 95% interval, which allows for errors in the pseudo labels.
    pub interval: [f64; 2],
    /// The number of known labels behind it.
    pub labels: usize,
}

impl fmt::Display for Accuracy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { estimate, interval: [low, high], labels } = self;
        write!(formatter, "{estimate:.2} (95% interval {low:.2} to {high:.2}, from {labels} labels)")
    }
}

/// The true classes of some images, with the pseudo labels as they were before those amended them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Known {
    pub pairs: Vec<(usize, usize)>,
    pub unamended: Vec<usize>,
}

impl Known {
    /// The accuracy of these answers. The amended `labels` give the size of each class.
    pub(crate) fn accuracy(&self, answers: &[usize], labels: &[usize], classes: usize) -> Accuracy {
        let sizes = sizes(labels, classes);
        let weight = |row: usize| 1.0 / sizes[labels[row]] as f64;
        let total: f64 = (0..labels.len()).map(weight).sum();
        let (mut rng, mut ends) = (ChaCha8Rng::seed_from_u64(0), [vec![0.0; DRAWS], vec![0.0; DRAWS]]);
        for agrees in [true, false] {
            let is_member = |row: &usize| (answers[*row] == self.unamended[*row]) == agrees;
            let share = (0..labels.len()).filter(is_member).map(weight).sum::<f64>() / total;
            let (mut right, mut wrong, mut squares) = (0.0, 0.0, f64::MIN_POSITIVE);
            for &(row, class) in self.pairs.iter().filter(|(row, _)| is_member(row)) {
                *if answers[row] == class { &mut right } else { &mut wrong } += weight(row);
                squares += weight(row).powi(2);
            }
            // Labels of unequal weight are worth fewer than their number (Kish's effective sample size).
            let [right, wrong] = [right, wrong].map(|sum| sum * (right + wrong) / squares + LEAST_COUNT);
            for (draws, (right, wrong)) in ends.iter_mut().zip([(right, wrong + CAUTION), (right + CAUTION, wrong)]) {
                let rate = Beta::new(right, wrong).expect("both counts are above zero");
                draws.iter_mut().for_each(|draw| *draw += share * rate.sample(&mut rng));
            }
        }
        ends.iter_mut().for_each(|draws| draws.sort_by(f64::total_cmp));
        let interval = [ends[0][DRAWS / 40], ends[1][DRAWS - 1 - DRAWS / 40]];
        // Rounding must not keep a candidate that is always right, or always wrong, out of its interval.
        let interval = interval.map(|end| (end * 1e4).round() / 1e4);
        Accuracy { estimate: mean(ends.concat()), interval, labels: self.pairs.len() }
    }
}
