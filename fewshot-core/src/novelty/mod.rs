//! Whether a frame, a patch of it, or the scene that a stream shows, is like the training images.

mod appearance;
mod bank;
mod conditions;
mod format1;
mod judge;
mod per_class;
mod scene;
mod untaught;

pub(crate) use appearance::{Appearance, Limits};
pub use bank::Bank;
pub(crate) use conditions::{Conditions, TRAINING};
pub(crate) use judge::{Judge, Verdicts};
pub(crate) use per_class::{HeldOutFrame, smooth_quantile};
pub(crate) use scene::Scene;
pub use scene::SceneChange;
use serde::{Deserialize, Serialize};

/// What a frame's novelty is computed from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    /// The class that the head answered, and its score if that can be compared with held-out ones.
    pub(crate) class: usize,
    pub(crate) score: Option<f32>,
    /// Whether the answer cannot be trusted, whatever the rest says.
    pub(crate) is_doubtful: bool,
    /// The distance to the nearest support image of that class, and of any class.
    pub(crate) to_class: f32,
    pub(crate) to_any: f32,
}

impl Evidence {
    /// For a model whose only evidence is the distance to the nearest of its images.
    pub(crate) fn of_distance(distance: f32) -> Self {
        Self { class: 0, score: None, is_doubtful: false, to_class: distance, to_any: distance }
    }
}

/// A distance between features like these that may be due to rounding alone.
pub(crate) fn rounding<D: ndarray::Dimension>(features: ndarray::ArrayView<f32, D>) -> f32 {
    1e-4 * features.fold(1e-6f32, |largest, value| largest.max(value.abs()))
}

/// A measure of how strange a frame is, with its values for known frames.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Novelty {
    PerClass(per_class::PerClass),
    /// Kept so that an old file gives the answers that it gave. Any change to the model replaces it.
    Format1(format1::Format1),
}

impl Novelty {
    pub(crate) fn fit(frames: &[HeldOutFrame], classes: usize, rounding: f32, limits: Limits) -> Self {
        Self::PerClass(per_class::PerClass::fit(frames, classes, rounding, limits))
    }

    /// Near 1 for a typical known frame, and beyond that a count of standard deviations.
    pub(crate) fn of(&self, evidence: &Evidence, false_alarm_rate: f32) -> f32 {
        match self {
            Self::PerClass(novelty) => novelty.of(evidence, false_alarm_rate),
            Self::Format1(novelty) => novelty.of(evidence),
        }
    }

    /// The novelty that this share of further known frames exceeds.
    pub(crate) fn threshold(&self, false_alarm_rate: f32) -> f32 {
        let threshold = match self {
            Self::PerClass(novelty) => novelty.threshold(false_alarm_rate),
            Self::Format1(novelty) => novelty.threshold(false_alarm_rate),
        };
        // A frame that ties with it, but for rounding, is known.
        threshold + 1e-2
    }

    /// The novelty that this share of the held-out frames exceeded, with no margin for their being few.
    pub(crate) fn held_out_quantile(&self, share: f32) -> f32 {
        let quantile = match self {
            Self::PerClass(novelty) => novelty.quantile(share),
            Self::Format1(novelty) => exceeded_by(&novelty.known().novelties, share),
        };
        quantile + 1e-2
    }

    pub(crate) fn limits(&self) -> Limits {
        match self {
            Self::PerClass(novelty) => novelty.limits,
            Self::Format1(novelty) => novelty.limits(),
        }
    }

    /// Whether it was fitted on a new camera's frames, of which the model kept none.
    pub(crate) fn is_of_another_camera(&self) -> bool {
        matches!(self, Self::Format1(novelty) if novelty.camera.is_some())
    }
}

/// The median and standard deviation of a measure over held-out images.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Typical {
    median: f32,
    spread: f32,
}

impl Typical {
    fn excess(self, value: f32) -> f32 {
        ((value - self.median) / self.spread).min(f32::MAX)
    }
}

/// Keeps the order of its inputs, and makes them positive.
fn softplus(excess: f32) -> f32 {
    let excess = excess.min(f32::MAX);
    excess.max(0.0) + (-excess.abs()).exp().ln_1p()
}

/// The value that a share of some ascending novelties exceed.
fn exceeded_by(ascending: &[f32], share: f32) -> f32 {
    let above = (share * ascending.len() as f32) as usize;
    ascending.iter().rev().nth(above).or(ascending.first()).copied().unwrap_or(1.0)
}
