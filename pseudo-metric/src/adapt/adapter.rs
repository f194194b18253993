use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::augment::{Intake, Pipeline};
use fewshot_core::{
    Classifier, Dataset, Embedder, Memory, Model, Progress, Subset, Transform, classify_all, fit_intake,
};

use super::Adaptation;
use super::check::Kept;
use super::frames::{BATCH, Through, first, shuffled};
use super::refit::Refit;
use super::subject::AfterIntake;
use crate::stats::mean;
use crate::{Error, Result, check};

/// The most frames that are used: so many a class, with a floor.
const MOST_FRAMES: (usize, usize) = (20, 1000);
/// One frame in this many is kept from the head until the novelty threshold has been fitted on it.
const NOVELTY_EVERY: usize = 5;
/// With a larger share of samples outside the model's window, the new camera gets a window of its own.
const MOST_CLIPPED: f64 = 0.25;

/// Scores one named checkpoint of a translator in training, and breaks when training should stop.
pub type Offer<'a> = dyn FnMut(String, Arc<dyn Transform>) -> fewshot_core::Result<ControlFlow<()>> + 'a;

type Trainer<'a> = dyn Fn(&dyn Dataset, &dyn Dataset, &mut Offer) -> fewshot_core::Result<()> + Send + Sync + 'a;

/// Adapts a classifier to a new camera from unlabelled frames. See the [module's guide](super).
#[derive(Clone, Default)]
#[must_use]
pub struct Adapter<'a> {
    pub(super) source: Option<&'a dyn Dataset>,
    pub(super) candidates: Vec<(String, Arc<dyn Transform>)>,
    pub(super) trainer: Option<Arc<Trainer<'a>>>,
    pub(super) seed: u64,
    pub(super) progress: Progress,
}

impl<'a> Adapter<'a> {
    /// Images from the camera that the classifier was trained on, which need no labels.
    ///
    /// They allow amplitude matching. Without them a [`Model`] matches histograms and colours to the thumbnails that
    /// it keeps, and another classifier does without.
    pub fn source(self, images: &'a dyn Dataset) -> Self {
        Self { source: Some(images), ..self }
    }

    /// Adds a translator of your own. If there are any, the choice is among them, and no corrections are searched.
    ///
    /// For a [`Model`] it gets frames after the intake, from 0 to 1. It is always applied with seed 0.
    pub fn candidate(mut self, name: impl Into<String>, translator: Arc<dyn Transform>) -> Self {
        self.candidates.push((name.into(), translator));
        self
    }

    /// Trains a translator, such as a GAN, whose checkpoints become [candidates](Self::candidate).
    ///
    /// `train` gets the [source](Self::source) images, which it needs, and the target's. It offers each checkpoint as
    /// it is made, and is told to stop when ten in a row have not beaten the best.
    pub fn trainer(
        self,
        train: impl Fn(&dyn Dataset, &dyn Dataset, &mut Offer) -> fewshot_core::Result<()> + Send + Sync + 'a,
    ) -> Self {
        Self { trainer: Some(Arc::new(train)), ..self }
    }

    /// The seed of every random choice: 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Follows the work, and can cancel it.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// The model for the new camera, with its correction, head and novelty threshold, and an account of each step.
    pub fn adapt(&self, model: &Model, target: &dyn Dataset) -> Result<(Model, Adaptation)> {
        let chosen = self.frames(target, model)?;
        let frames = Through(&chosen, &Pipeline::new());
        let intake = intake_for(model, &frames)?;
        let source = self.source.map(|source| Through(source, model.intake()));
        let thumbnails = Memory::unlabelled(model.examples().iter().map(|example| example.thumbnail.clone()));
        let source = source.as_ref().map_or(&thumbnails as &dyn Dataset, |source| source);
        let (mut adaptation, seen) = self.choose(&AfterIntake::new(model), source, &Through(&frames, &intake))?;
        adaptation.new_window = intake != *model.intake();
        let mut model = model.with_intake(intake);
        if let Some(transform) = &adaptation.transform {
            model = model.with_correction(transform.clone());
        }

        let (mut novelty_rows, mut taught_last): (Vec<usize>, _) = ((0..frames.len()).collect(), Vec::new());
        if let Some(seen) = seen {
            let (decision, trusted) = Refit::run(&model, seen, self.seed, &self.progress)?;
            (adaptation.refit, adaptation.pseudo_labelled) = (Some(decision), trusted.len());
            if !trusted.is_empty() {
                let taught_first: Vec<_>;
                (taught_last, taught_first) = trusted.into_iter().partition(|(row, _)| row % NOVELTY_EVERY == 0);
                novelty_rows.retain(|row| row % NOVELTY_EVERY == 0);
                model = model.add_labelled(&frames, &taught_first, &self.progress)?;
            }
        }
        if adaptation.new_window {
            self.check_window(&model, &frames)?;
        }
        // Familiar frames may show one class alone, and a threshold fitted on them would make the others unknown.
        if adaptation.correction.kept != Some(Kept::Familiar) {
            model = model.refit_novelty(&Subset::new(&frames, novelty_rows)?, &self.progress)?;
            model = model.add_labelled(&frames, &taught_last, &self.progress)?;
            model = model.with_description(format!("{}; adapted to a new camera", model.description()));
            adaptation.new_novelty_threshold = true;
        }
        Ok((model, adaptation))
    }

    /// The correction alone, for any classifier. The embedder gives the features that frames are clustered by.
    pub fn correct(
        &self,
        classifier: &dyn Classifier,
        embedder: &dyn Embedder,
        target: &dyn Dataset,
    ) -> Result<Adaptation> {
        let none = Memory::unlabelled([]);
        Ok(self.choose(&(classifier, embedder), self.source.unwrap_or(&none), &self.frames(target, classifier)?)?.0)
    }

    /// A window fitted on frames of some states stretches them over the range of all, and the level may be the class.
    fn check_window(&self, model: &Model, frames: &dyn Dataset) -> Result<()> {
        let answers = classify_all(model, frames, &self.progress)?;
        match model.classes().iter().find(|&class| answers.iter().all(|answer| answer.class != *class)) {
            Some(class) => Err(Error::WindowLacksClass { class: class.clone() }),
            None => Ok(()),
        }
    }

    /// Checks the inputs, and chooses the target's frames.
    fn frames<'b>(&self, target: &'b dyn Dataset, classifier: &dyn Classifier) -> Result<Subset<'b>> {
        if self.source.is_some() || self.trainer.is_some() {
            check::at_least("the source", "images", self.source.map_or(0, Dataset::len), 1)?;
        }
        check::at_least("the target", "images", target.len(), 1)?;
        shuffled(target, for_classes(MOST_FRAMES, classifier), self.seed, &self.progress)
    }
}

pub(super) fn for_classes((each, floor): (usize, usize), classifier: &dyn Classifier) -> usize {
    floor.max(each * classifier.classes().len())
}

/// The model's intake, with a new window if the frames are of another depth or lie outside its own.
fn intake_for(model: &Model, frames: &dyn Dataset) -> Result<Intake> {
    let intake = model.intake();
    let clipped = mean(first(frames, BATCH)?.iter().map(|frame| intake.outside_window(frame).into()));
    Ok(if clipped > MOST_CLIPPED { fit_intake(intake, frames)? } else { intake.clone() })
}
