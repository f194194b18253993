use std::sync::Arc;

use ndarray::Array3;

use super::{History, Model, Recipe, check};
use crate::augment::Intake;
use crate::head::check_classes;
use crate::novelty::{Judge, Novelty, rounding};
use crate::validate::{Calibration, Gallery, HeldOut, Validation};
use crate::{Dataset, Embedder, Error, Head, Progress, Result, Support, Transform, fit_intake, labels};

/// The settings for fitting a [`Model`], from [`Model::params`]. With a `Ridge` for `H` they fit a [`Gauge`](super::Gauge),
/// and with `()` a [`Detector`](super::Detector).
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelParams<H = Arc<dyn Head>> {
    pub(super) recipe: Recipe,
    pub(super) head: H,
    /// Whether the recipe's intake is fitted already.
    has_intake: bool,
    pub(super) progress: Progress,
}

impl Model {
    /// Starts a model from any embedder and any head.
    pub fn params(embedder: Arc<dyn Embedder>, head: impl Head + 'static) -> ModelParams {
        ModelParams::new(embedder, Arc::new(head))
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
            None if recipe.embedder_knows_images => HeldOut::none(&support),
            None => HeldOut::by_folds(head, &support, &gallery, progress)?,
        };
        let calibration = Calibration::new(&held_out, &gallery, &judge);
        let rounding = rounding(support.features());
        let limits = gallery.limits();
        let novelty = Novelty::fit(&held_out.into_frames(&support), support.classes().len(), rounding, limits);
        let (support, gallery, validation) = (Arc::new(support), Arc::new(gallery), validation.map(Arc::new));
        Ok(Self { recipe, support, gallery, validation, judge, calibration, novelty })
    }
}

impl<H> ModelParams<H> {
    pub(super) fn new(embedder: Arc<dyn Embedder>, head: H) -> Self {
        Self { recipe: Recipe::new(embedder), head, has_intake: false, progress: Progress::default() }
    }

    /// An intake that [`fit_intake`] has fitted. By default, [`Intake::default`] is fitted on the training images.
    pub fn intake(mut self, fitted: Intake) -> Self {
        (self.recipe.intake, self.has_intake) = (fitted, true);
        self
    }

    /// Transforms that each add one copy of every support image, such as a flip or a small shift. The head learns the
    /// copies, and novelty allows for them. They are saved with the model.
    pub fn views(mut self, views: Vec<Arc<dyn Transform>>) -> Self {
        self.recipe.views = views;
        self
    }

    /// The share of known frames that may be called unknown; [`Model::FALSE_ALARM_RATE`] by default.
    pub fn false_alarm_rate(mut self, rate: f32) -> Self {
        self.recipe.false_alarm_rate = rate;
        self
    }

    /// A one-line account of the model, for people.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.recipe.description = description.into();
        self
    }

    /// Follows the fit, and can cancel it.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    pub(super) fn fit_intake(&mut self, data: &dyn Dataset) -> Result<()> {
        checked_rate(self.recipe.false_alarm_rate)?;
        if !self.has_intake {
            self.recipe.intake = fit_intake(&self.recipe.intake, data)?;
        }
        Ok(())
    }

    pub(super) fn check_features(&self, gallery: &Gallery, features: &Array3<f32>) -> Result<()> {
        let expected = [self.recipe.views.len() + 1, gallery.examples().len(), features.dim().2];
        check("the support features", features.view(), &expected)?;
        checked_rate(self.recipe.false_alarm_rate).map(drop)
    }
}

impl ModelParams {
    /// The embedder's training curves, for the report.
    pub fn history(mut self, history: History) -> Self {
        self.recipe.history = history;
        self
    }

    /// Says that the embedder was trained on these images, so that none can be held out. Confidence is then the head's
    /// own, and novelty is lenient, until [`Model::validate`] is called.
    pub fn embedder_knows_images(mut self, knows: bool) -> Self {
        self.recipe.embedder_knows_images = knows;
        self
    }

    /// Embeds a labelled set and fits the head, confidence and novelty on it. Fails if there are under two classes, a
    /// class is empty, an image cannot be used, or the embedder or head fails.
    pub fn fit(mut self, data: &dyn Dataset) -> Result<Model> {
        check_classes(data.classes(), &labels(data)?)?;
        self.fit_intake(data)?;
        let gallery = Gallery::read(data, &self.recipe.intake, &self.progress)?;
        let features = self.recipe.embed_views(data, &Vec::from_iter(0..data.len()), None, &self.progress)?;
        self.fit_features(gallery, features)
    }

    /// As [`fit`](Self::fit), for a learner that has the features already, as views × images × dimensions.
    ///
    /// They must be what the embedder gives after the intake: for the images, then for each of the views. Fails if the
    /// features have another shape, or the head fails.
    #[doc(hidden)]
    pub fn fit_features(self, gallery: Gallery, features: Array3<f32>) -> Result<Model> {
        self.check_features(&gallery, &features)?;
        Model::assemble(self.recipe, &*self.head, gallery, features, None, &self.progress)
    }
}

pub(super) fn checked_rate(rate: f32) -> Result<f32> {
    if rate > 0.0 && rate < 1.0 {
        return Ok(rate);
    }
    Err(Error::Setting { name: "false-alarm rate", reason: format!("{rate} is not above 0 and below 1") })
}
