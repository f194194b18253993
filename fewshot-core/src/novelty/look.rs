//! Whether a frame is like the training images: in its features, and in its plain level and contrast.

use std::collections::HashSet;

use ndarray::{Array1, ArrayView2, aview1, s};
use serde::{Deserialize, Serialize};

use super::calibration::highest;
use super::held_out::HeldOut;
use super::{Gallery, Support, distance};
use crate::Image;
use crate::augment::Pixels;

/// The cells a side over which contrast is measured, and the samples a side in each. Averaging removes sensor noise.
const CELLS: usize = 16;
const SAMPLES: usize = 4;

/// What an embedder may be blind to, since it may normalise it away.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Look {
    level: f32,
    contrast: f32,
    /// The mean step from a pixel to its right-hand neighbour.
    roughness: f32,
    /// The share of pixels outside the intake's window.
    pub(super) outside: f32,
}

impl Look {
    pub(super) fn new(prepared: &Image, outside: f32) -> Self {
        let (width, height, channels) = (prepared.width(), prepared.height(), prepared.channels());
        let sample = |index: usize| match prepared.pixels() {
            Pixels::U8(samples) => f32::from(samples[index]) / 255.0,
            Pixels::U16(samples) => f32::from(samples[index]) / 65535.0,
            Pixels::F32(samples) => {
                if samples[index] > 0.0 {
                    samples[index].min(1.0)
                } else {
                    0.0
                }
            }
        };
        let side = CELLS * SAMPLES;
        let mut cells = Array1::<f32>::zeros(CELLS * CELLS);
        let mut steps = 0.0;
        for (y, x) in ndarray::indices((side, side)) {
            let pixel = (2 * y + 1) * height / (2 * side) * width + (2 * x + 1) * width / (2 * side);
            cells[y / SAMPLES * CELLS + x / SAMPLES] +=
                (pixel * channels..(pixel + 1) * channels).map(sample).sum::<f32>();
            let beside = pixel + usize::from(pixel % width + 1 < width);
            steps += (sample(beside * channels) - sample(pixel * channels)).abs();
        }
        cells /= (SAMPLES * SAMPLES * channels) as f32;
        Self {
            level: cells.sum() / cells.len() as f32,
            contrast: cells.std(0.0),
            roughness: steps / (side * side) as f32,
            outside,
        }
    }
}

/// What frames of known states are like.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Known {
    /// Their novelties, in ascending order.
    novelties: Vec<f32>,
    /// How many of them are independent.
    groups: usize,
    levels: (f32, f32),
    least_contrast: f32,
    most_roughness: f32,
    most_outside: f32,
}

impl Known {
    fn new(mut novelties: Vec<f32>, groups: usize, looks: &[Look]) -> Self {
        novelties.sort_by(f32::total_cmp);
        let least = |of: fn(&Look) -> f32| looks.iter().map(of).fold(f32::MAX, f32::min);
        Self {
            novelties,
            groups,
            levels: (least(|look| look.level), -least(|look| -look.level)),
            least_contrast: least(|look| look.contrast),
            most_roughness: -least(|look| -look.roughness),
            most_outside: -least(|look| -look.outside),
        }
    }
}

/// The median and standard deviation of a measure over held-out images.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Typical {
    median: f32,
    spread: f32,
}

impl Typical {
    fn new(values: &[f32]) -> Self {
        let median = distance::smallest(values.iter().copied(), values.len() / 2 + 1).pop().map_or(0.0, |i| values[i]);
        let spread = if values.is_empty() { 0.0 } else { aview1(values).mapv(f64::from).std(0.0) as f32 };
        Self { median, spread }
    }

    fn excess(self, value: f32) -> f32 {
        (value - self.median) / self.spread
    }
}

/// How far a frame is from the support set, or how weak its best score is: whichever is less usual.
///
/// The score catches a new state that lies between known ones, and the distance one that lies beyond them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Novelty {
    distance: Typical,
    /// None when held-out images all score alike.
    best_score: Option<Typical>,
    training: Known,
    /// Frames from the camera that the model was adapted to.
    pub(super) camera: Option<Known>,
}

impl Novelty {
    pub(super) fn new(support: &Support, gallery: &Gallery, held_out: &HeldOut) -> Self {
        let best_scores: Vec<f32> = held_out.scores.outer_iter().map(highest).collect();
        let (distances, groups) = if held_out.trials.is_empty() {
            // With nothing held out, all that is known is how far apart the classes are.
            (distances_between_classes(support), support.classes().len())
        } else {
            (held_out.distances.clone(), held_out.trials.iter().map(|trial| trial.group).collect::<HashSet<_>>().len())
        };
        // Identical training images give no scale; the floors keep rounding from reading as novelty.
        let rounding = 1e-4 * support.features().fold(1e-6f32, |largest, value| largest.max(value.abs()));
        let mut distance = Typical::new(&distances);
        distance.spread = distance.spread.max(0.05 * distance.median).max(rounding);
        let best_score =
            Some(Typical::new(&best_scores)).filter(|best| best.spread > rounding.max(1e-4 * best.median.abs()));

        let looks: Vec<Look> = gallery.examples().iter().map(|example| example.look).collect();
        let mut novelty = Self { distance, best_score, training: Known::new(Vec::new(), 0, &looks), camera: None };
        let best_scores = best_scores.into_iter().chain(std::iter::repeat(0.0));
        let novelties =
            distances.into_iter().zip(best_scores).map(|(nearest, best)| novelty.of(nearest, best)).collect();
        novelty.training = Known::new(novelties, groups, &looks);
        novelty
    }

    pub(super) fn move_to_camera(&mut self, novelties: Vec<f32>, looks: &[Look]) {
        let frames = novelties.len();
        self.camera = Some(Known::new(novelties, frames, looks));
    }

    pub(super) fn measure(&self, support: &Support, features: ArrayView2<f32>, scores: ArrayView2<f32>) -> Vec<f32> {
        let distances = distance::nearest(features, support.rows(), &support.representatives());
        distances
            .into_iter()
            .zip(scores.outer_iter())
            .map(|(nearest, scores)| self.of(nearest, highest(scores)))
            .collect()
    }

    fn of(&self, nearest: f32, best_score: f32) -> f32 {
        let weakness = self.best_score.map_or(f32::MIN, |typical| -typical.excess(best_score));
        let excess = self.distance.excess(nearest).max(weakness).min(f32::MAX);
        // Softplus keeps the order and makes the result positive.
        excess.max(0.0) + (-excess.abs()).exp().ln_1p()
    }

    /// The conformal quantile: a further known frame exceeds it with at most this probability, given enough groups.
    pub(super) fn threshold(&self, false_alarm_rate: f32) -> f32 {
        let Known { novelties, groups, .. } = self.camera.as_ref().unwrap_or(&self.training);
        let places = *groups as f32 + 1.0;
        let rank =
            ((places * (1.0 - false_alarm_rate)).ceil() * novelties.len() as f32 / (places - 1.0)).ceil() as usize;
        let quantile = novelties.get(rank.saturating_sub(1)).copied().unwrap_or_else(|| {
            // Too few groups to see so rare an event: extend the upper half as an exponential tail.
            let (median, last) = (novelties.get(novelties.len() / 2).unwrap_or(&1.0), novelties.last().unwrap_or(&1.0));
            last + (last - median) * -(places * false_alarm_rate).ln() / (places / 2.0).ln().max(1.0)
        });
        // A frame that ties with it, but for rounding, is known.
        quantile + 1e-2
    }

    /// Whether the level, contrast and clipping are near those of known frames.
    pub(super) fn is_plausible(&self, look: &Look) -> bool {
        let (darkest, brightest) = (-self.most(|known| -known.levels.0), self.most(|known| known.levels.1));
        let margin = 0.1 + 0.25 * (brightest - darkest);
        (darkest - margin..=brightest + margin).contains(&look.level)
            && look.contrast + 1e-4 >= -self.most(|known| -known.least_contrast) / 3.0
            && look.roughness <= 0.06 + 2.0 * self.most(|known| known.most_roughness)
            && look.outside <= 0.05 + 2.0 * self.most(|known| known.most_outside).min(0.45)
    }

    /// Whether most of the frame is lost outside the window, where known frames are not.
    pub(super) fn is_clipped(&self, look: &Look) -> bool {
        look.outside > self.most(|known| known.most_outside).max(0.5)
    }

    fn most(&self, of: fn(&Known) -> f32) -> f32 {
        self.camera.iter().map(of).fold(of(&self.training), f32::max)
    }
}

/// For each class, the distance from its first image to the nearest image of another.
fn distances_between_classes(support: &Support) -> Vec<f32> {
    let (labels, rows) = (support.labels(), support.representatives());
    let of_class = |class| {
        let first = labels.iter().position(|&label| label == class).expect("no class is empty");
        let others: Vec<usize> = rows.iter().copied().filter(|row| labels[row % labels.len()] != class).collect();
        distance::nearest(support.features().slice(s![first..=first, ..]), support.rows(), &others)
    };
    (0..support.classes().len()).flat_map(of_class).collect()
}
