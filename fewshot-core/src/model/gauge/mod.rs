//! A model that reads a quantity from a frame.

mod file;
mod fit;
mod limits;

use std::sync::Arc;

use ndarray::{Array2, Array3, ArrayView2, Axis, concatenate};
use serde::{Deserialize, Serialize};

use super::fit::checked_rate;
use super::{ModelError, Recipe};
use crate::augment::Intake;
use crate::data::{BATCH, values};
use crate::head::{Regression, select};
use crate::novelty::{Evidence, Novelty};
use crate::stats::evenly;
use crate::validate::Gallery;
use crate::{Dataset, Error, Example, Image, Progress, Result, distance};

/// The training rows that novelty is measured to: few enough that a frame's cost does not grow with the set.
const REPRESENTATIVES: usize = 1024;
/// A reading may lie outside the learnt values by this share of their range, if its frame is much like a training image.
const MOST_BEYOND: f64 = 0.1;

/// Reads a quantity from a frame, such as a flow or a fill level, with an interval, and says when it does not know.
///
/// It has a [`Model`](crate::Model)'s intake, embedder and novelty, and a [`Ridge`](crate::Ridge) onto the number. As a
/// [`Classifier`](crate::Classifier), it tells which side of its [limits](Self::with_limits) a reading lies on.
///
/// ```
/// use std::sync::Arc;
/// use fewshot_core::augment::Pixels;
/// use fewshot_core::ndarray::Array2;
/// use fewshot_core::{Embedder, Gauge, Image, Memory, Result, Ridge};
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
/// let train = Memory::measured([(50, 5.1), (80, 7.9), (110, 11.0), (140, 14.1)].map(|(level, flow)| (grey(level), flow)));
/// let gauge = Gauge::params(Arc::new(Brightness), Ridge::linear(0.01)).fit(&train)?;
///
/// let readings = gauge.measure(&[grey(95), grey(250)])?;
/// assert!((readings[0].value - 9.5).abs() < 0.1 && !readings[0].unknown);
/// assert!(readings[1].unknown);
/// # Ok::<(), fewshot_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Gauge {
    pub(super) recipe: Recipe,
    quantity: String,
    pub(crate) gallery: Arc<Gallery>,
    values: Vec<f64>,
    /// Views × images × dimensions, in standard layout.
    features: Arc<Array3<f32>>,
    head: Arc<Regression>,
    accuracy: GaugeAccuracy,
    novelty: Novelty,
    /// The distance within which a frame is much like a training image.
    near: f32,
    /// Those of [`with_limits`](Self::with_limits), which are not saved.
    limits: (f64, f64),
}

crate::augment::debug_as_name!(Gauge);

/// A [`Gauge`]'s answer for one frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The quantity.
    pub value: f64,
    /// Holds the truth for about 90% of frames, on clips and at levels that were not learnt.
    pub interval: (f64, f64),
    /// How unlike the training images the frame is; higher is stranger.
    pub novelty: f32,
    /// Whether the frame is too strange, or the value too far outside those learnt, to be trusted.
    pub unknown: bool,
}

/// How a [`Gauge`] does on clips and levels that it was not fitted on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GaugeAccuracy {
    /// The share of the values' variance that the readings explain.
    pub r2: f64,
    /// In the quantity's own units.
    pub mean_absolute_error: f64,
    /// How far an interval reaches on each side of its reading.
    pub half_width: f64,
    /// The number of clips or levels that were held out in turn.
    pub groups: usize,
}

impl Gauge {
    /// The name of the quantity, as the data set gave it.
    pub fn quantity(&self) -> &str {
        &self.quantity
    }

    /// The learner's one-line account of the model.
    pub fn description(&self) -> &str {
        &self.recipe.description
    }

    /// The region, mask, intensity window and time window that each frame passes first.
    pub fn intake(&self) -> &Intake {
        &self.recipe.intake
    }

    /// The training images.
    pub fn examples(&self) -> &[Example] {
        self.gallery.examples()
    }

    /// The value of each of [`examples`](Self::examples).
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The least and the greatest of those.
    pub fn range(&self) -> (f64, f64) {
        self.values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)))
    }

    /// The figures from held-out training images.
    pub fn cross_validation(&self) -> GaugeAccuracy {
        self.accuracy
    }

    /// The share of known frames that may be called unknown.
    pub fn false_alarm_rate(&self) -> f32 {
        self.recipe.false_alarm_rate
    }

    /// The gauge with another such share. Fails if it is not between 0 and 1.
    pub fn with_false_alarm_rate(&self, rate: f32) -> Result<Self> {
        let mut gauge = self.clone();
        gauge.recipe.false_alarm_rate = checked_rate(rate)?;
        Ok(gauge)
    }

    /// One measurement a frame. Fails if a frame does not suit the intake, or the embedder fails.
    pub fn measure(&self, frames: &[Image]) -> Result<Vec<Measurement>> {
        let batches = frames.chunks(BATCH).map(|batch| Ok(self.measure_with_features(batch)?.0));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(crate) fn measure_with_features(&self, frames: &[Image]) -> Result<(Vec<Measurement>, Array2<f32>)> {
        let (prepared, appearances) = self.recipe.observe(frames)?;
        let features = self.recipe.embed(&prepared, Some(self.features.dim().2))?;
        let (rate, (low, high)) = (self.recipe.false_alarm_rate, self.range());
        let (threshold, margin) = (self.novelty.threshold(rate), MOST_BEYOND * (high - low));
        let found = self.head.predict(features.view())?.into_iter().zip(evidence(features.view(), &self.features));
        let measure = |((value, evidence), appearance): ((f64, Evidence), _)| {
            let novelty = self.novelty.of(&evidence, rate);
            // Features change in new ways outside what was learnt, so that a reading stalls at the end of the range.
            let margin = if evidence.to_any <= self.near { margin } else { 0.0 };
            let is_plausible =
                self.novelty.limits().allow(appearance) && (low - margin..=high + margin).contains(&value);
            let novelty = if is_plausible { novelty } else { novelty.max(2.0 * threshold) };
            let interval = (value - self.accuracy.half_width, value + self.accuracy.half_width);
            Measurement { value, interval, novelty, unknown: novelty > threshold }
        };
        Ok((found.zip(&appearances).map(measure).collect(), features))
    }

    /// The gauge with more images, each of which has a [value](Dataset::value). Those that it has already are left out.
    ///
    /// The ridge, the interval and novelty are fitted again. Fails if there are no images, or one has no value, cannot be
    /// read, lies outside the window, lacks the past that the gauge looks at, or is already there with another value.
    pub fn add(&self, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if images.is_empty() {
            return Err(Error::Empty { what: "the set to add" });
        }
        let (new_values, all) = (values(images)?, Vec::from_iter((0..images.len()).map(|index| (index, 0))));
        let read = self.recipe.read_more(images, &all, self.novelty.limits(), progress)?;
        let values = [&self.values[..], &new_values].concat();
        let fresh = super::edit::without_repeats(self.examples(), &read, |old, new| {
            let conflict =
                ModelError::WithAnotherValue { id: read[new - self.values.len()].id.clone(), value: values[old] };
            if values[old] == values[new] { Ok(()) } else { Err(conflict.into()) }
        })?;
        if fresh.is_empty() {
            return Ok(self.clone());
        }
        let features = self.recipe.embed_views(images, &fresh, Some(self.features.dim().2), progress)?;
        let examples = super::edit::joined(self.examples(), fresh.iter().map(|&n| read[n].clone()));
        let values = self.values.iter().copied().chain(fresh.iter().map(|&n| new_values[n])).collect();
        self.refit(examples, values, concatenate![Axis(1), *self.features, features])
    }

    /// The gauge without one image: see [`Model::remove_image`](crate::Model::remove_image). Fails if the id fits no
    /// image or several, or only one value would remain.
    pub fn remove_image(&self, id: &str) -> Result<Self> {
        let removed = super::edit::position_of(self.examples(), id)?;
        let kept = Vec::from_iter((0..self.values.len()).filter(|&image| image != removed));
        let (examples, values) = kept.iter().map(|&image| (self.examples()[image].clone(), self.values[image])).unzip();
        self.refit(examples, values, select(self.features.view(), &kept))
    }

    pub(crate) fn rows(&self) -> ArrayView2<'_, f32> {
        rows(&self.features)
    }

    fn refit(&self, examples: Vec<Example>, values: Vec<f64>, features: Array3<f32>) -> Result<Self> {
        let (recipe, quantity) = (self.recipe.clone(), self.quantity.clone());
        Self::assemble(recipe, &self.head.ridge, quantity, Gallery::without_classes(examples), values, features)
    }
}

fn rows(features: &Array3<f32>) -> ArrayView2<'_, f32> {
    let (views, images, dimensions) = features.dim();
    features.view().into_shape_with_order((views * images, dimensions)).expect("standard layout")
}

/// How far each frame lies from the nearest of the known ones.
fn evidence(frames: ArrayView2<f32>, known: &Array3<f32>) -> impl Iterator<Item = Evidence> + use<> {
    let distances = distance::nearest(frames, rows(known), &evenly(0..rows(known).nrows(), REPRESENTATIVES));
    distances.into_iter().map(Evidence::of_distance)
}
