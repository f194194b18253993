//! New models from old, with another setting or calibration.

use std::sync::Arc;

use super::Model;
use super::fit::checked_rate;
use crate::augment::Intake;
use crate::data::labels_among;
use crate::stats::evenly;
use crate::validate::{Gallery, Trial, Validation, read_examples};
use crate::{Classifier, Dataset, Error, Example, Progress, Result, Subset, Transform};

/// The most images of a validation set that are used.
const MOST_FRAMES: usize = 1000;

impl Model {
    /// The model with its confidence, novelty and estimate of accuracy taken from a validation set, now and after any
    /// later change. Classes are matched by name, and the set may lack some. The head is not fitted on it. Fails if the
    /// set is empty, has a class that the model lacks, or has an image that cannot be used.
    pub fn validate(&self, validation: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if validation.is_empty() {
            return Err(Error::Empty { what: "the validation set" });
        }
        let images = Subset::new(validation, evenly(0..validation.len(), MOST_FRAMES))?;
        let labelled: Vec<_> = labels_among(&images, self.classes())?.into_iter().enumerate().collect();
        let examples = read_examples(&images, &labelled, self.intake(), |image| self.prepare(image), progress)?;
        let set = Gallery::new(self.classes().to_vec(), examples);
        let trial = |(Example { id, label, .. }, &group): (&Example, _)| Trial { id: id.clone(), label: *label, group };
        let trials = set.examples().iter().zip(&set.folds().group).map(trial).collect();
        let all = Vec::from_iter(0..images.len());
        let features = self.recipe.embed_views(&images, &all, Some(self.support.dimensions()), progress)?;
        let validated = Self { validation: Some(Arc::new(Validation { trials, features })), ..self.clone() };
        validated.rebuild((*self.gallery).clone(), self.support.all().to_owned(), progress)
    }

    /// The model with another share of known frames that may be called unknown. Fails if the rate is not between 0 and
    /// 1.
    pub fn with_false_alarm_rate(&self, rate: f32) -> Result<Self> {
        let mut model = self.clone();
        model.recipe.false_alarm_rate = checked_rate(rate)?;
        Ok(model)
    }

    /// The model with another one-line account of itself.
    pub fn with_description(&self, description: impl Into<String>) -> Self {
        let mut model = self.clone();
        model.recipe.description = description.into();
        model
    }

    /// The model with another fitted intake, for a camera of another depth or range. Nothing is fitted again.
    pub fn with_intake(&self, fitted: Intake) -> Self {
        let mut model = self.clone();
        model.recipe.intake = fitted;
        model
    }

    /// The model with a correction straight after the intake, ahead of any earlier ones. Nothing is fitted again.
    pub fn with_correction(&self, correction: Arc<dyn Transform>) -> Self {
        let mut model = self.clone();
        model.recipe.corrections.insert(0, correction);
        model
    }
}
