//! A trained model: preprocessing, an embedder and a head, with the support set that they were fitted on.

mod any;
mod change;
mod detector;
mod edit;
mod error;
mod file;
mod fit;
mod gauge;
mod history;
mod recipe;

use std::sync::Arc;

pub use any::AnyModel;
pub(crate) use detector::glowing;
pub use detector::{Detector, FaultMap, Finding};
pub use error::ModelError;
pub(crate) use error::check;
pub use fit::ModelParams;
pub use gauge::{Gauge, GaugeAccuracy, Measurement};
pub use history::{Epoch, History};
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;
use recipe::Recipe;

use crate::augment::{Intake, Lookback};
use crate::data::BATCH;
use crate::novelty::{Appearance, Evidence, Judge, Novelty, Verdicts};
use crate::validate::{Calibration, Gallery, Validation};
use crate::{
    Classifier, CrossValidation, Embedder, Example, Head, Image, Prediction, Registry, Result, SceneChange, Support,
};

/// Adds the loaders for this crate's heads, and for every transform in [`augment`](crate::augment).
pub fn register(registry: &mut Registry) {
    crate::augment::register(registry);
    crate::head::register(registry);
}

/// A classifier that can be saved, explained and taught new classes, and that says when it does not know.
///
/// A frame passes through the [`Intake`], any corrections for a new camera, the [`Embedder`] and the [`Head`].
/// Confidence and novelty are fitted on training images that were held out in whole groups.
/// A model never changes: each change gives a new one, which shares the embedder with the old.
///
/// ```
/// use std::sync::Arc;
/// use fewshot_core::augment::Pixels;
/// use fewshot_core::ndarray::Array2;
/// use fewshot_core::{Classifier, Embedder, Image, Memory, Model, Prototypes, Result};
///
/// struct Brightness;
///
/// impl Embedder for Brightness {
///     fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
///         Ok(Array2::from_shape_fn((images.len(), 1), |(i, _)| images[i].unit_samples()[0]))
///     }
/// }
///
/// let grey = |level| Image::new(1, 1, 1, Pixels::U8(vec![level])).unwrap();
/// let frames = [(20, "off"), (24, "off"), (30, "off"), (200, "on"), (204, "on"), (210, "on")];
/// let train = Memory::new(frames.map(|(level, class)| (grey(level), class)));
/// let model = Model::params(Arc::new(Brightness), Prototypes::euclidean()).fit(&train)?;
///
/// let answers = model.classify(&[grey(206), grey(120)])?;
/// assert_eq!((answers[0].class.as_str(), answers[0].unknown), ("on", false));
/// assert!(answers[1].unknown);
/// # Ok::<(), fewshot_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    recipe: Recipe,
    support: Arc<Support>,
    pub(crate) gallery: Arc<Gallery>,
    validation: Option<Arc<Validation>>,
    judge: Judge,
    calibration: Calibration,
    novelty: Novelty,
}

impl Model {
    /// The default share of known frames that may be called unknown.
    pub const FALSE_ALARM_RATE: f32 = 0.04;

    /// The labelled features that the head was fitted on.
    pub fn support(&self) -> &Support {
        &self.support
    }

    /// The training images, in the order of [`support`](Self::support).
    pub fn examples(&self) -> &[Example] {
        self.gallery.examples()
    }

    /// Whether the training images share most of their picture, as those of a fixed camera on one rig do.
    pub fn is_fixed_scene(&self) -> bool {
        self.gallery.is_fixed_scene()
    }

    /// The region, mask, intensity window and time window that each frame passes first.
    pub fn intake(&self) -> &Intake {
        &self.recipe.intake
    }

    /// What turns [prepared](Self::prepare) images into features.
    pub fn embedder(&self) -> &Arc<dyn Embedder> {
        &self.recipe.embedder
    }

    /// The fitted decision rule.
    pub fn head(&self) -> &Arc<dyn Head> {
        &self.judge.head
    }

    /// The training curves; empty when no network was trained.
    pub fn history(&self) -> &History {
        &self.recipe.history
    }

    /// The learner's one-line account of the model.
    pub fn description(&self) -> &str {
        &self.recipe.description
    }

    /// How the head does on images that it was not fitted on.
    pub fn cross_validation(&self) -> &CrossValidation {
        &self.calibration.cross_validation
    }

    /// The share of known frames that may be called unknown.
    pub fn false_alarm_rate(&self) -> f32 {
        self.recipe.false_alarm_rate
    }

    /// The novelty above which a frame is unknown. Novelty is near 1 for a typical known frame, and beyond that
    /// counts standard deviations.
    pub fn novelty_threshold(&self) -> f32 {
        self.novelty.threshold(self.recipe.false_alarm_rate)
    }

    /// The frame as the embedder gets it: after the intake and any corrections. Fails if the frame's bit depth or shape
    /// does not suit the intake.
    pub fn prepare(&self, image: &Image) -> Result<Image> {
        self.recipe.prepare(image)
    }

    /// The predictions and the features of frames, from one pass of the embedder. Fails if a frame does not suit the
    /// intake, or the embedder or head fails.
    pub fn classify_with_features(&self, frames: &[Image]) -> Result<(Vec<Prediction>, Array2<f32>)> {
        let mut predictions = Vec::with_capacity(frames.len());
        let mut all = Array2::zeros((frames.len(), self.support.dimensions()));
        for (batch, mut rows) in frames.chunks(BATCH).zip(all.axis_chunks_iter_mut(Axis(0), BATCH)) {
            let (prepared, appearances) = self.recipe.observe(batch)?;
            rows.assign(&self.features(&prepared)?);
            predictions.extend(self.answer(rows.view(), &appearances)?.0);
        }
        Ok((predictions, all))
    }

    /// Whether frames with these answers come from conditions that the model knows. A drift can leave each frame just
    /// under the novelty threshold, so this asks that most be no stranger than the held-out images were.
    pub fn is_familiar(&self, answers: &[Prediction]) -> bool {
        let usual = self.novelty.held_out_quantile(Self::FALSE_ALARM_RATE);
        2 * answers.iter().filter(|answer| answer.novelty > Some(usual)).count() < answers.len()
    }

    /// The predictions for frames of these features and appearances, and the conditions that each is nearest to.
    fn answer(&self, features: ArrayView2<f32>, appearances: &[Appearance]) -> Result<(Vec<Prediction>, Vec<usize>)> {
        let (threshold, limits) = (self.novelty_threshold(), self.novelty.limits());
        let Verdicts { scores, evidence, conditions } = self.judge.verdicts(&self.support, features)?;
        let predict = |((scores, evidence), appearance): ((_, &Evidence), _)| {
            let novelty = self.novelty.of(evidence, self.recipe.false_alarm_rate);
            let is_plausible = limits.allow(appearance) && !evidence.is_doubtful;
            let novelty = if is_plausible { novelty } else { novelty.max(2.0 * threshold) };
            let prediction = Prediction::new(self.classes(), self.calibration.probabilities(scores))?;
            Ok(Prediction { novelty: Some(novelty), unknown: novelty > threshold, ..prediction })
        };
        Ok((scores.outer_iter().zip(&evidence).zip(appearances).map(predict).collect::<Result<_>>()?, conditions))
    }

    /// The features of prepared images, checked against the support set's.
    pub(crate) fn features(&self, prepared: &[Image]) -> Result<Array2<f32>> {
        self.recipe.embed(prepared, Some(self.support.dimensions()))
    }
}

impl Embedder for Model {
    /// The features of frames as the camera gives them.
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let mut features = Array2::zeros((images.len(), self.support.dimensions()));
        for (batch, mut rows) in images.chunks(BATCH).zip(features.axis_chunks_iter_mut(Axis(0), BATCH)) {
            let prepared: Vec<Image> = batch.par_iter().map(|image| self.prepare(image)).collect::<Result<_>>()?;
            rows.assign(&self.features(&prepared)?);
        }
        Ok(features)
    }
}

impl Classifier for Model {
    fn classes(&self) -> &[String] {
        self.support.classes()
    }

    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        Ok(self.classify_with_features(images)?.0)
    }

    fn least_side(&self) -> usize {
        self.intake().least_side()
    }

    fn scene_change(&self, frame: &Image) -> Result<Option<SceneChange>> {
        if self.novelty.is_of_another_camera() {
            return Ok(None);
        }
        self.gallery.scene_change(&self.prepare(frame)?)
    }

    fn lookback(&self) -> Option<Lookback> {
        Lookback::for_intake(self.intake())
    }

    fn match_depth(&self, frame: Image) -> Image {
        self.intake().match_depth(frame)
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Model")
            .field("description", &self.description())
            .field("classes", &self.classes())
            .field("images", &self.examples().len())
            .finish_non_exhaustive()
    }
}
