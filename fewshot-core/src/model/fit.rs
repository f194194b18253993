use std::sync::Arc;

use ndarray::{Array3, s};
use rayon::prelude::*;

use super::calibration::Calibration;
use super::error::check;
use super::held_out::{HeldOut, Validation};
use super::judge::Judge;
use super::support::{check_classes, embed_checked};
use super::{BATCH, Gallery, Head, History, Model, ModelError, Recipe, Support};
use crate::augment::{self, Intake};
use crate::novelty::{Limits, Novelty};
use crate::{Dataset, Embedder, Error, Image, Progress, Result, Transform, labels, mix_seed, read_reduced};

/// Fits an intake's intensity window on every image of a set, holding only a few in memory.
pub fn fit_intake(intake: &Intake, data: &dyn Dataset) -> Result<Intake> {
    // The intake takes frames in order, so an error of its own is about the last one taken.
    let mut last = 0;
    let batch =
        |start| match read_reduced(data, &Vec::from_iter(start..data.len().min(start + BATCH)), intake.least_side()) {
            Ok(images) => images.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
    let frames = (0..data.len()).step_by(BATCH).flat_map(batch).enumerate().map(|(index, frame)| {
        last = index;
        frame
    });
    intake.fit(frames).map_err(|cause| match cause {
        Error::Image(augment::Error::Depth { .. } | augment::Error::Setting { name: "frame size", .. }) => {
            ModelError::Image { id: data.id(last), cause: cause.into() }.into()
        }
        _ => cause,
    })
}

/// The settings for fitting a [`Model`], from [`Model::params`].
#[derive(Clone)]
#[must_use]
pub struct ModelParams {
    embedder: Arc<dyn Embedder>,
    head: Arc<dyn Head>,
    intake: Option<Intake>,
    views: Vec<Arc<dyn Transform>>,
    false_alarm_rate: f32,
    description: String,
    history: History,
    progress: Progress,
}

impl Model {
    /// Starts a model from any embedder and any head.
    pub fn params(embedder: Arc<dyn Embedder>, head: impl Head + 'static) -> ModelParams {
        ModelParams {
            embedder,
            head: Arc::new(head),
            intake: None,
            views: Vec::new(),
            false_alarm_rate: Self::FALSE_ALARM_RATE,
            description: String::new(),
            history: History::default(),
            progress: Progress::default(),
        }
    }

    /// Fits the head, then confidence and novelty on held-out images.
    pub(super) fn assemble(
        recipe: Recipe,
        head: &dyn Head,
        gallery: Gallery,
        features: Array3<f32>,
        validation: Option<Validation>,
        progress: &Progress,
    ) -> Result<Self> {
        let support = Support::with_views(gallery.classes().to_vec(), features, gallery.labels())?;
        let judge = Judge::fit(head, &support, &gallery.conditions(0..gallery.examples().len()))?;
        let held_out = match &validation {
            Some(validation) => HeldOut::validated(&judge, &support, validation)?,
            // A network that was trained on these images knows them, whichever the head leaves out.
            None if !recipe.history.epochs.is_empty() => HeldOut::none(&support),
            None => HeldOut::by_folds(head, &support, &gallery, progress)?,
        };
        let calibration = Calibration::new(&held_out, &gallery, &judge);
        let rounding = 1e-4 * support.features().fold(1e-6f32, |largest, value| largest.max(value.abs()));
        let limits = Limits::new(gallery.examples().iter().map(|example| &example.look));
        let novelty = Novelty::fit(&held_out.into_frames(&support), support.classes().len(), rounding, limits);
        let (support, gallery, validation) = (Arc::new(support), Arc::new(gallery), validation.map(Arc::new));
        Ok(Self { recipe, support, gallery, validation, judge, calibration, novelty })
    }
}

impl ModelParams {
    /// An intake that [`fit_intake`] has fitted. By default, [`Intake::default`] is fitted on the training images.
    pub fn intake(mut self, fitted: Intake) -> Self {
        self.intake = Some(fitted);
        self
    }

    /// Transforms that each add one copy of every support image, such as a flip or a small shift. The head learns the
    /// copies, and novelty allows for them. They are saved with the model.
    pub fn views(mut self, views: Vec<Arc<dyn Transform>>) -> Self {
        self.views = views;
        self
    }

    /// The share of known frames that may be called unknown; [`Model::FALSE_ALARM_RATE`] by default.
    pub fn false_alarm_rate(mut self, rate: f32) -> Self {
        self.false_alarm_rate = rate;
        self
    }

    /// A one-line account of the model, for people.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = description.into();
        self
    }

    /// The embedder's training curves. With any epochs, the embedder is taken to know the training images: they are
    /// not held out, confidence is the head's own, and novelty is lenient, until [`Model::validate`] is called.
    pub fn history(mut self, history: History) -> Self {
        self.history = history;
        self
    }

    /// Follows the fit, and can cancel it.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Embeds a labelled set and fits the head, confidence and novelty on it.
    pub fn fit(self, data: &dyn Dataset) -> Result<Model> {
        check_classes(data.classes(), &labels(data)?)?;
        let intake = self.intake.clone().map_or_else(|| fit_intake(&Intake::default(), data), Ok)?;
        let recipe = self.recipe(intake)?;
        let gallery = Gallery::read(data, &recipe.intake, &self.progress)?;
        let features = recipe.embed_views(data, &(0..data.len()).collect::<Vec<_>>(), None, &self.progress)?;
        Model::assemble(recipe, &*self.head, gallery, features, None, &self.progress)
    }

    /// As [`fit`](Self::fit), for a learner that has the features already, as views × images × dimensions.
    ///
    /// They must be what the embedder gives after the intake: for the images, then for each of the views.
    pub fn fit_features(self, gallery: Gallery, features: Array3<f32>) -> Result<Model> {
        let expected = [self.views.len() + 1, gallery.examples().len(), features.dim().2];
        check("the support features", features.view(), &expected)?;
        let recipe = self.recipe(self.intake.clone().unwrap_or_default())?;
        Model::assemble(recipe, &*self.head, gallery, features, None, &self.progress)
    }

    fn recipe(&self, intake: Intake) -> Result<Recipe> {
        Ok(Recipe {
            intake,
            corrections: Vec::new(),
            views: self.views.clone(),
            embedder: self.embedder.clone(),
            false_alarm_rate: checked_rate(self.false_alarm_rate)?,
            description: self.description.clone(),
            history: self.history.clone(),
        })
    }
}

pub(super) fn checked_rate(rate: f32) -> Result<f32> {
    if rate > 0.0 && rate < 1.0 {
        return Ok(rate);
    }
    Err(Error::Setting { name: "false-alarm rate", reason: format!("{rate} is not above 0 and below 1") })
}

impl Recipe {
    /// The features of these images, as views × images × dimensions.
    pub(super) fn embed_views(
        &self,
        data: &dyn Dataset,
        indices: &[usize],
        mut dimensions: Option<usize>,
        progress: &Progress,
    ) -> Result<Array3<f32>> {
        let mut features = Array3::zeros((0, 0, 0));
        for (start, batch) in (0..).step_by(BATCH).zip(indices.chunks(BATCH)) {
            let images = read_reduced(data, batch, self.intake.least_side())?;
            let prepared: Vec<Image> =
                images.into_par_iter().map(|image| self.prepare(&image)).collect::<Result<_>>()?;
            let plain = embed_checked(&*self.embedder, &prepared, dimensions)?;
            if start == 0 {
                dimensions = Some(plain.ncols());
                features = Array3::zeros((self.views.len() + 1, indices.len(), plain.ncols()));
            }
            let rows = start..start + batch.len();
            features.slice_mut(s![0, rows.clone(), ..]).assign(&plain);
            for (view, transform) in (1..).zip(&self.views) {
                let copy = |(image, &index): (&Image, &usize)| {
                    Ok(transform.apply(image, mix_seed(view as u64, index as u64))?)
                };
                let copies: Vec<Image> = prepared.par_iter().zip(batch).map(copy).collect::<Result<_>>()?;
                let embedded = embed_checked(&*self.embedder, &copies, dimensions)?;
                features.slice_mut(s![view, rows.clone(), ..]).assign(&embedded);
            }
            progress.report("embedding", rows.end, indices.len())?;
        }
        Ok(features)
    }
}
