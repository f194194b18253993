//! Plain measures of a frame, which an embedder may be blind to since it may normalise them away.

use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use crate::Image;
use crate::augment::{Intake, Pixels};

/// The cells a side over which contrast is measured, and the samples a side in each. Averaging removes sensor noise.
const CELLS: usize = 16;
const SAMPLES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Appearance {
    level: f32,
    contrast: f32,
    /// The mean step from a pixel to its right-hand neighbour.
    roughness: f32,
    /// The share of pixels outside the intake's window.
    pub(crate) outside: f32,
    /// How far a cell's channels typically lie apart; 0 for grey.
    #[serde(default)]
    colour: f32,
    /// See [`Intake::beyond_window`]. Model format 1 did not record it.
    #[serde(default)]
    overshoot: Option<f32>,
    /// See [`Intake::lacks_past`].
    #[serde(skip)]
    pub(crate) lacks_past: bool,
}

impl Appearance {
    /// `prepared` is what the intake and any corrections made of `frame`.
    pub(crate) fn new(frame: &Image, intake: &Intake, prepared: &Image) -> Self {
        let (width, height, channels) = (prepared.width(), prepared.height(), prepared.channels());
        let sample = |index: usize| match prepared.pixels() {
            Pixels::U8(samples) => f32::from(samples[index]) / 255.0,
            Pixels::U16(samples) => f32::from(samples[index]) / 65535.0,
            Pixels::F32(samples) if samples[index] > 0.0 => samples[index].min(1.0),
            Pixels::F32(_) => 0.0,
        };
        let side = CELLS * SAMPLES;
        let mut cells = Array2::<f32>::zeros((CELLS * CELLS, channels));
        let mut steps = 0.0;
        for (y, x) in ndarray::indices((side, side)) {
            let pixel = (2 * y + 1) * height / (2 * side) * width + (2 * x + 1) * width / (2 * side);
            for channel in 0..channels {
                cells[[y / SAMPLES * CELLS + x / SAMPLES, channel]] += sample(pixel * channels + channel);
            }
            let beside = pixel + usize::from(pixel % width + 1 < width);
            steps += (sample(beside * channels) - sample(pixel * channels)).abs();
        }
        cells /= (SAMPLES * SAMPLES) as f32;
        let (levels, outside) = (cells.sum_axis(Axis(1)) / channels as f32, intake.outside_window(frame));
        Self {
            level: levels.sum() / levels.len() as f32,
            contrast: levels.std(0.0),
            roughness: steps / (side * side) as f32,
            outside,
            colour: cells.std_axis(Axis(1), 0.0).sum() / levels.len() as f32,
            overshoot: Some(if outside > 0.0 { intake.beyond_window(frame) } else { 0.0 }),
            lacks_past: intake.lacks_past(frame),
        }
    }

    /// Whether two frames agree in the measures that every model format records.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let measures =
            |appearance: &Self| [appearance.level, appearance.contrast, appearance.roughness, appearance.outside];
        measures(self).into_iter().zip(measures(other)).all(|(a, b)| (a - b).abs() < 1e-6)
    }
}

/// The extremes of the known frames' appearances.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    levels: (f32, f32),
    least_contrast: f32,
    most_roughness: f32,
    most_outside: f32,
    #[serde(default)]
    least_colour: f32,
    /// None when it is not known.
    #[serde(default)]
    most_overshoot: Option<f32>,
}

impl Limits {
    /// Takes at least one appearance.
    pub(crate) fn new<'a>(appearances: impl Iterator<Item = &'a Appearance>) -> Self {
        let alone = |appearance: &Appearance| Self {
            levels: (appearance.level, appearance.level),
            least_contrast: appearance.contrast,
            most_roughness: appearance.roughness,
            most_outside: appearance.outside,
            least_colour: appearance.colour,
            most_overshoot: appearance.overshoot.or((appearance.outside == 0.0).then_some(0.0)),
        };
        appearances.map(alone).reduce(Self::union).expect("a model has images")
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            levels: (self.levels.0.min(other.levels.0), self.levels.1.max(other.levels.1)),
            least_contrast: self.least_contrast.min(other.least_contrast),
            most_roughness: self.most_roughness.max(other.most_roughness),
            most_outside: self.most_outside.max(other.most_outside),
            least_colour: self.least_colour.min(other.least_colour),
            most_overshoot: self.most_overshoot.zip(other.most_overshoot).map(|(a, b)| a.max(b)),
        }
    }

    /// Whether the level, contrast, colour and clipping are near those of known frames, and any past that is needed is there.
    pub(crate) fn allow(&self, appearance: &Appearance) -> bool {
        let (darkest, brightest) = self.levels;
        let margin = 0.1 + 0.25 * (brightest - darkest);
        (darkest - margin..=brightest + margin).contains(&appearance.level)
            && !appearance.lacks_past
            && appearance.contrast + 1e-4 >= self.least_contrast / 3.0
            && appearance.colour + 1e-3 >= self.least_colour / 5.0
            && appearance.roughness <= 0.06 + 2.0 * self.most_roughness
            && appearance.outside <= 0.05 + 2.0 * self.most_outside.min(0.45)
            && appearance.overshoot.zip(self.most_overshoot).is_none_or(|(found, most)| found <= 0.5 + 2.0 * most)
    }

    /// Whether most of the frame is lost outside the window, where known frames are not.
    pub(crate) fn clips(&self, appearance: &Appearance) -> bool {
        appearance.outside > self.most_outside.max(0.5)
    }
}
