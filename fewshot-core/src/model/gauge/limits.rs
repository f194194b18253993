//! A gauge as a classifier, so that a stream raises events when its readings cross a limit.

use std::sync::LazyLock;

use super::{Gauge, Measurement};
use crate::augment::Lookback;
use crate::data::answer_one;
use crate::{Classifier, Detail, Error, Image, Prediction, Result, SceneChange};

pub(super) const NONE: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
static CLASSES: LazyLock<[String; 3]> = LazyLock::new(|| ["low", "normal", "high"].map(String::from));

impl Gauge {
    /// The gauge with the values under which its class is `low`, and over which it is `high`. Between them, and without
    /// limits, it is `normal`. Limits are not saved. Fails if `low` is not below `high`.
    pub fn with_limits(&self, low: Option<f64>, high: Option<f64>) -> Result<Self> {
        match (low.unwrap_or(NONE.0), high.unwrap_or(NONE.1)) {
            (low, high) if low < high => Ok(Self { limits: (low, high), ..self.clone() }),
            (low, high) => Err(Error::Setting { name: "limits", reason: format!("{low} is not below {high}") }),
        }
    }

    fn prediction(&self, &Measurement { value, novelty, unknown, .. }: &Measurement) -> Prediction {
        // A logistic error that leaves 5% beyond each end of the interval.
        let scale = (self.accuracy.half_width / 19_f64.ln()).max(f64::MIN_POSITIVE);
        let [under_low, under_high] =
            <[f64; 2]>::from(self.limits).map(|limit| 1.0 / (1.0 + ((value - limit) / scale).exp()));
        let probabilities = [under_low, under_high - under_low, 1.0 - under_high].map(|share| share as f32);
        let label = usize::from(value >= self.limits.0) + usize::from(value > self.limits.1);
        let (class, confidence) = (CLASSES[label].clone(), probabilities[label]);
        Prediction { class, label, confidence, probabilities: probabilities.into(), novelty: Some(novelty), unknown }
    }
}

impl Classifier for Gauge {
    fn classes(&self) -> &[String] {
        &*CLASSES
    }

    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        Ok(self.measure(images)?.iter().map(|measurement| self.prediction(measurement)).collect())
    }

    fn examine(&self, frame: &Image) -> Result<(Prediction, Detail)> {
        let found = answer_one(|frame| self.measure(frame), frame)?;
        Ok((
            self.prediction(&found),
            Detail { value: Some(found.value), interval: Some(found.interval), ..Detail::default() },
        ))
    }

    fn lookback(&self) -> Option<Lookback> {
        Lookback::for_intake(self.intake())
    }

    fn least_side(&self) -> usize {
        self.intake().least_side()
    }

    fn scene_change(&self, frame: &Image) -> Result<Option<SceneChange>> {
        self.gallery.scene_change(&self.recipe.prepare(frame)?)
    }

    fn match_depth(&self, frame: Image) -> Image {
        self.intake().match_depth(frame)
    }
}
