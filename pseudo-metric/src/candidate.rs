use std::fmt;

use fewshot_core::{Classifier, Dataset, Progress, classify_all};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use crate::stats::{argmax, softmax};
use crate::{Error, Result, check};

/// How far from 1 a row may sum. Half precision and spreadsheets' two decimals stay within it.
const SUM_TOLERANCE: f32 = 0.05;

/// One way of translating the target images, known by what the source classifier makes of the result.
#[derive(Clone, Debug)]
pub struct Candidate {
    name: String,
    probabilities: Array2<f32>,
    answers: Vec<usize>,
    features: Option<Array2<f32>>,
}

impl Candidate {
    /// The name of the candidate that leaves the images as they are. It is picked when the ranking cannot tell.
    pub const UNTRANSLATED: &str = "untranslated";

    /// A candidate from probabilities: a row for each target image and a column for each class.
    ///
    /// A single column is a sigmoid's output: the probability of class 1, against class 0. A row that is not
    /// probabilities is an error.
    pub fn new(name: impl Into<String>, probabilities: Array2<f32>) -> Result<Self> {
        let name = checked(name.into(), probabilities.view())?;
        if let Some((row, fault)) = first_fault(probabilities.view()) {
            return Err(Error::NotProbabilities { candidate: name, row: row + 1, fault });
        }
        let probabilities = two_columns_at_least(probabilities, |p| 1.0 - p);
        let answers = probabilities.rows().into_iter().map(argmax).collect();
        Ok(Self { name, probabilities, answers, features: None })
    }

    /// A candidate from logits, through a softmax or, for a single column, a sigmoid. Fails if a value is not finite,
    /// or the rows are probabilities already.
    pub fn from_logits(name: impl Into<String>, logits: Array2<f32>) -> Result<Self> {
        let name = checked(name.into(), logits.view())?;
        if first_fault(logits.view()).is_none() {
            return Err(Error::NotLogits { candidate: name });
        }
        let logits = two_columns_at_least(logits, |_| 0.0);
        Self::new(name, softmax(logits.mapv(f64::from)).mapv(|p| p as f32))
    }

    /// A candidate from what a classifier makes of its translated images, which are read a few at a time. Fails if an
    /// image cannot be read or classified.
    pub fn classify(
        name: impl Into<String>,
        classifier: &dyn Classifier,
        images: &dyn Dataset,
        progress: &Progress,
    ) -> Result<Self> {
        let mut probabilities = Array2::zeros((images.len(), classifier.classes().len()));
        check::at_least("the classifier", "classes", probabilities.ncols(), 2)?;
        for (index, prediction) in classify_all(classifier, images, progress)?.iter().enumerate() {
            check::count(
                "the classifier's answer",
                "probabilities",
                prediction.probabilities.len(),
                probabilities.ncols(),
            )?;
            probabilities.row_mut(index).assign(&ArrayView1::from(&prediction.probabilities));
        }
        Self::new(name, probabilities)
    }

    /// Adds the features of the translated images, which FID, KID and MMD compare with the source's. Fails if they are
    /// not finite, or not one row an image.
    pub fn with_features(self, features: Array2<f32>) -> Result<Self> {
        let what = format!("features of {self}");
        check::count(&what, "rows", features.nrows(), self.answers.len())?;
        check::features(what, features.view())?;
        Ok(Self { features: Some(features), ..self })
    }

    /// What the ranking calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A row for each image and a column for each class, of which there are two or more.
    pub fn probabilities(&self) -> ArrayView2<'_, f32> {
        self.probabilities.view()
    }

    /// The most probable class of each image; the first of them in a tie.
    pub fn answers(&self) -> &[usize] {
        &self.answers
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.probabilities.ncols()
    }

    /// The features of the translated images, or an error if none were given.
    pub fn features(&self) -> Result<ArrayView2<'_, f32>> {
        self.features.as_ref().map(Array2::view).ok_or_else(|| Error::NoFeatures { candidate: self.name.clone() })
    }

    pub(crate) fn without_features(self) -> Self {
        Self { features: None, ..self }
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            name: self.name.clone(),
            probabilities: crate::linalg::select_rows(self.probabilities.view(), rows),
            answers: crate::stats::select(&self.answers, rows),
            features: self.features.as_ref().map(|features| crate::linalg::select_rows(features.view(), rows)),
        }
    }

    pub(crate) fn check_shape(&self, images: usize, classes: usize) -> Result<()> {
        check::count(self, "rows", self.answers.len(), images)?;
        check::count(self, "classes", self.classes(), classes)
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "candidate `{}`", self.name)
    }
}

fn checked(name: String, values: ArrayView2<f32>) -> Result<String> {
    let what = format!("candidate `{name}`");
    check::at_least(&what, "rows", values.nrows(), 1)?;
    check::at_least(&what, "columns", values.ncols(), 1)?;
    check::finite(what, values)?;
    Ok(name)
}

/// The first row that is not probabilities, and why.
fn first_fault(values: ArrayView2<f32>) -> Option<(usize, String)> {
    let fault = |row: ArrayView1<f32>| match row.iter().find(|p| !(0.0..=1.0 + 1e-6).contains(*p)) {
        Some(value) => Some(format!("holds {value}")),
        None => (row.len() > 1 && (row.sum() - 1.0).abs() > SUM_TOLERANCE).then(|| format!("sums to {}", row.sum())),
    };
    values.axis_iter(Axis(0)).enumerate().find_map(|(number, row)| Some((number, fault(row)?)))
}

fn two_columns_at_least(values: Array2<f32>, first: impl Fn(f32) -> f32) -> Array2<f32> {
    if values.ncols() > 1 {
        return values;
    }
    let value = |(row, column)| if column == 0 { first(values[[row, 0]]) } else { values[[row, 0]] };
    Array2::from_shape_fn((values.nrows(), 2), value)
}
