use ndarray::{Array2, ArrayView2};
use serde::Serialize;

use crate::data::one_each;
use crate::{Error, Result};

/// How often each true class was given each answer. Its figures equal scikit-learn's, with 0 for 0 / 0.
///
/// ```
/// let confusion = fewshot_core::Confusion::new(2, &[0, 0, 0, 1], &[0, 0, 0, 0])?;
/// assert_eq!((confusion.accuracy(), confusion.balanced_accuracy()), (0.75, 0.5));
/// # Ok::<(), fewshot_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confusion {
    counts: Array2<usize>,
    truths: Vec<usize>,
    answers: Vec<usize>,
    total: usize,
}

/// The figures of one class against the rest, or their mean over the classes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// The share of this answer that was right.
    pub precision: f64,
    /// The share of the class that was found.
    pub recall: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
    /// The share of all images rightly put in or out of the class (Eq. 7 of the flame paper). With more than two
    /// classes it reads higher than [`Confusion::accuracy`].
    pub one_vs_rest_accuracy: f64,
}

impl Confusion {
    /// Counts pairs of labels, each below `classes`. Fails if the lists differ in length, or a label is not below
    /// `classes`.
    pub fn new(classes: usize, truth: &[usize], predicted: &[usize]) -> Result<Self> {
        one_each("predictions", predicted.len(), truth.len())?;
        let (mut truths, mut answers) = (vec![0; classes], vec![0; classes]);
        let mut counts = Array2::zeros((classes, classes));
        for (row, (&truth, &answer)) in truth.iter().zip(predicted).enumerate() {
            *counts.get_mut((truth, answer)).ok_or_else(|| Error::Setting {
                name: "label",
                reason: format!("row {row} has label {}, but there are {classes} classes", truth.max(answer)),
            })? += 1;
            truths[truth] += 1;
            answers[answer] += 1;
        }
        Ok(Self { counts, truths, answers, total: truth.len() })
    }

    /// The counts, with a row for each true class and a column for each answer.
    pub fn counts(&self) -> ArrayView2<'_, usize> {
        self.counts.view()
    }

    /// The number of images in each true class.
    pub fn class_sizes(&self) -> &[usize] {
        &self.truths
    }

    /// The share of all answers that were right.
    pub fn accuracy(&self) -> f64 {
        ratio(self.counts.diag().sum(), self.total)
    }

    /// The mean recall of the classes that have images, so that a rare class counts as much as a common one.
    pub fn balanced_accuracy(&self) -> f64 {
        let present = self.per_class().into_iter().zip(&self.truths).filter(|(_, size)| **size > 0);
        mean(present.map(|(scores, _)| scores.recall))
    }

    /// The figures of each class.
    pub fn per_class(&self) -> Vec<Scores> {
        let scores = |((&right, &truths), &answers)| Scores {
            precision: ratio(right, answers),
            recall: ratio(right, truths),
            f1: ratio(2 * right, truths + answers),
            one_vs_rest_accuracy: ratio(self.total + 2 * right - truths - answers, self.total),
        };
        self.counts.diag().iter().zip(&self.truths).zip(&self.answers).map(scores).collect()
    }

    /// The mean of each figure over the classes that occur as a truth or as an answer.
    pub fn macro_average(&self) -> Scores {
        let per_class = self.per_class();
        let occurring = (0..per_class.len()).filter(|&class| self.truths[class] + self.answers[class] > 0);
        let average = |figure: fn(&Scores) -> f64| mean(occurring.clone().map(|class| figure(&per_class[class])));
        Scores {
            precision: average(|scores| scores.precision),
            recall: average(|scores| scores.recall),
            f1: average(|scores| scores.f1),
            one_vs_rest_accuracy: average(|scores| scores.one_vs_rest_accuracy),
        }
    }
}

pub(super) fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub(super) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0_usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}
