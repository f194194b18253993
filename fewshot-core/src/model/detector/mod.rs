//! A model that learns from normal frames alone, and finds where a frame differs from them.

mod edit;
mod file;
mod fit;
mod map;
mod scores;

use std::sync::Arc;

pub use map::FaultMap;
pub(crate) use map::glowing;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rayon::prelude::*;
use scores::Scores;
use serde::{Deserialize, Serialize};

use super::fit::checked_rate;
use super::{Recipe, check};
use crate::augment::{Intake, Lookback, Region};
use crate::data::answer_one;
use crate::novelty::{Appearance, Bank, Limits};
use crate::stats::{argmax, softmax};
use crate::validate::Gallery;
use crate::{Classifier, Detail, Example, Image, Prediction, Result, SceneChange};

/// In a fixed scene, a patch's place counts by this much beside features of unit length. A tenth of the frame then costs
/// little, and a third of it as much as a fault does.
const PLACE_WEIGHT: f32 = 2.0;
/// The numbers that end each patch's row, and say where it lies.
const PLACE: usize = 2;
/// Patches are taken to show the same fault as the worst one if they reach this share of its distance.
const SAME_FAULT: f32 = 0.7;
/// A frame shows a named fault if that fault's patches, were they normal, would cut its score to this share.
const NEARER: f32 = 0.8;

/// Learns from normal frames alone, calls a frame unknown if any small part of it is unusual, and says where.
///
/// It keeps a bounded bank of the normal frames' [patches](crate::Embedder::patches). A frame's novelty is the distance of
/// its four most unusual patches from the bank. As a [`Classifier`], its first class is the normal one, and the others are
/// the faults that [`add`](Self::add) has named.
#[derive(Clone)]
pub struct Detector {
    pub(super) recipe: Recipe,
    gallery: Arc<Gallery>,
    place_weight: f32,
    /// Its owners are positions among the examples.
    bank: Arc<Bank>,
    samples: Arc<Vec<Sample>>,
    /// The samples of faults without their places, owned by their labels.
    faults: Arc<Bank>,
    scores: Scores,
    limits: Limits,
}

crate::augment::debug_as_name!(Detector);

/// The most unusual patches of one image. Those of a fault show the fault. Those of a normal image let its score follow a
/// growing bank, although the image is gone.
#[derive(Clone, Serialize, Deserialize)]
struct Sample {
    image: usize,
    /// Whether they are those of a disturbed copy.
    is_copy: bool,
    /// Each patch's distance from a bank that lacks the image's own fold.
    distances: Vec<f32>,
    /// Saved as a tensor.
    #[serde(skip)]
    patches: Array2<f32>,
}

/// A [`Detector`]'s answer for one frame.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The normal class or a named fault. Any other unusual frame is `unknown`.
    pub prediction: Prediction,
    /// The most unusual place, in the frame's own pixels. A normal frame has one too.
    pub region: Region,
    /// How unusual each part of the frame is.
    pub map: FaultMap,
}

impl Sample {
    fn score(&self) -> f32 {
        Bank::score(&self.distances.clone().into())
    }
}

impl Finding {
    /// Whether the frame is anything but normal.
    pub fn is_alarm(&self) -> bool {
        self.prediction.unknown || self.prediction.label > 0
    }
}

impl Detector {
    /// The learner's one-line account of the model.
    pub fn description(&self) -> &str {
        &self.recipe.description
    }

    /// The region, mask, intensity window and time window that each frame passes first.
    pub fn intake(&self) -> &Intake {
        &self.recipe.intake
    }

    /// The images that it has learnt, normal and faulty.
    pub fn examples(&self) -> &[Example] {
        self.gallery.examples()
    }

    /// The number of normal patches that it keeps, which is at most 4,096.
    pub fn patches(&self) -> usize {
        self.bank.size()
    }

    /// The novelty above which a frame is unknown.
    pub fn threshold(&self) -> f32 {
        self.scores.threshold(self.recipe.false_alarm_rate)
    }

    /// The share of normal frames that may be called unknown.
    pub fn false_alarm_rate(&self) -> f32 {
        self.recipe.false_alarm_rate
    }

    /// The detector with another such share. Fails if it is not between 0 and 1.
    pub fn with_false_alarm_rate(&self, rate: f32) -> Result<Self> {
        let mut detector = self.clone();
        detector.recipe.false_alarm_rate = checked_rate(rate)?;
        Ok(detector)
    }

    /// Why the false-alarm rate may not hold, as sentences.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.scores.are_held_out() {
            warnings.push(
                "With one normal image, or only copies of it, nothing shows how normal frames vary: expect false alarms \
                 until more are added."
                    .into(),
            );
        } else if self.gallery.folds().single_group_classes.contains(&0) {
            warnings.push(
                "The normal frames are one clip or near copies, so others may raise more false alarms: add some."
                    .into(),
            );
        }
        let plain = self.samples.iter().filter(|sample| !sample.is_copy && self.examples()[sample.image].label == 0);
        let oddest = plain.max_by(|a, b| a.score().total_cmp(&b.score())).filter(|_| self.scores.has_outlier());
        warnings.extend(oddest.map(|sample| {
            let id = &self.examples()[sample.image].id;
            format!("{id} is far more unusual than the other normal images, and raises the threshold: remove it if it is faulty.")
        }));
        warnings
    }

    /// One finding a frame. Fails if a frame does not suit the intake, or the embedder fails.
    pub fn inspect(&self, frames: &[Image]) -> Result<Vec<Finding>> {
        Ok(self.inspect_with_features(frames)?.0)
    }

    /// Also gives the mean of each frame's most unusual patches.
    pub(crate) fn inspect_with_features(&self, frames: &[Image]) -> Result<(Vec<Finding>, Array2<f32>)> {
        let (findings, worst): (_, Vec<_>) =
            frames.par_iter().map(|frame| self.inspect_one(frame)).collect::<Result<_>>()?;
        Ok((findings, summaries(worst.iter())))
    }

    /// The same mean for each sample.
    pub(crate) fn rows(&self) -> Array2<f32> {
        summaries(self.samples.iter().map(|sample| &sample.patches))
    }

    fn inspect_one(&self, frame: &Image) -> Result<(Finding, Array2<f32>)> {
        let prepared = self.recipe.prepare(frame)?;
        let (patches, grid) = self.patches_of(&prepared)?;
        let distances = self.bank.distances(patches.view(), |_| true);
        let positions = Bank::worst(&distances, Bank::WORST);
        let worst = patches.select(Axis(0), &positions);
        let is_plausible = self.limits.allow(&Appearance::new(frame, self.intake(), &prepared));
        let prediction = self.judge(worst.view(), &distances.select(Axis(0), &positions), is_plausible);
        let distances = distances.into_shape_with_order(grid).expect("one for each patch");
        let map = FaultMap::new(distances, (self.scores.usual(), self.threshold()), self.intake(), frame)?;
        Ok((Finding { prediction, region: map.worst_place(), map }, worst))
    }

    /// A row for each patch of a prepared frame, which ends in its place; and the rows and columns of their grid.
    fn patches_of(&self, prepared: &Image) -> Result<(Array2<f32>, (usize, usize))> {
        let grid = self.recipe.embedder.patches(prepared)?;
        let (rows, columns, width) = grid.dim();
        let expected = self.bank.width().map_or(width.max(1), |known| known.saturating_sub(PLACE));
        check("the embedder's patches", grid.view(), &[rows.max(1), columns.max(1), expected])?;
        let mut patches = Array2::zeros((rows * columns, width + PLACE));
        for (n, (mut patch, features)) in patches.outer_iter_mut().zip(grid.rows()).enumerate() {
            patch.slice_mut(s![..width]).assign(&features);
            patch[width] = self.place_weight * ((n / columns) as f32 + 0.5) / rows as f32;
            patch[width + 1] = self.place_weight * ((n % columns) as f32 + 0.5) / columns as f32;
        }
        Ok((patches, (rows, columns)))
    }

    fn judge(&self, worst: ArrayView2<f32>, distances: &Array1<f32>, is_plausible: bool) -> Prediction {
        let (classes, threshold, score) = (self.classes(), self.threshold(), Bank::score(distances));
        let margin = (threshold - self.scores.usual()).max(f32::MIN_POSITIVE);
        let to_fault = |label| {
            let mut nearest = self.faults.distances(without_place(worst), |owner| owner == label);
            nearest.zip_mut_with(distances, |nearest, &normal| *nearest = nearest.min(normal));
            Bank::score(&nearest)
        };
        let to_faults = Array1::from_iter((1..classes.len()).map(to_fault));
        let nearest = to_faults.fold(f32::MAX, |a, &b| a.min(b));
        // A frame under the threshold needs more than a passing likeness to a fault.
        let likeness = NEARER * score - nearest - if score > threshold { 0.0 } else { margin };
        let novelty = if is_plausible { score } else { score.max(2.0 * threshold) };
        let (is_unusual, is_named) = (novelty > threshold, likeness > 0.0 && is_plausible);

        let (mut probabilities, mut label) = (vec![1.0], 0);
        if !to_faults.is_empty() {
            // One margin past the threshold makes a fault about twenty times as likely as none.
            let scale = 3.0 / f64::from(margin);
            let sides = softmax(ndarray::aview1(&[0.0, (novelty - threshold).max(likeness)]), scale);
            let kinds = softmax((-&to_faults).view(), scale) * sides[1];
            label = if is_unusual || is_named { 1 + argmax(&kinds) } else { 0 };
            probabilities = [sides[0]].into_iter().chain(kinds).map(|share| share as f32).collect();
        }
        let (class, confidence) = (classes[label].clone(), probabilities[label]);
        Prediction { class, label, confidence, probabilities, novelty: Some(novelty), unknown: is_unusual && !is_named }
    }
}

/// A fault is the same fault anywhere.
fn without_place(patches: ArrayView2<f32>) -> ArrayView2<f32> {
    let width = patches.ncols().saturating_sub(PLACE);
    patches.slice_move(s![.., ..width])
}

/// A row for each set of patches, which have the worst first.
fn summaries<'a>(sets: impl Iterator<Item = &'a Array2<f32>>) -> Array2<f32> {
    let worst = Vec::from_iter(sets.map(|set| without_place(set.slice(s![..Bank::WORST, ..]))));
    ndarray::stack(Axis(0), &worst).ok().and_then(|all| all.mean_axis(Axis(1))).unwrap_or_default()
}

impl Classifier for Detector {
    fn classes(&self) -> &[String] {
        self.gallery.classes()
    }

    fn classify(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        Ok(self.inspect(images)?.into_iter().map(|finding| finding.prediction).collect())
    }

    fn examine(&self, frame: &Image) -> Result<(Prediction, Detail)> {
        let Finding { prediction, region, map } = answer_one(|frame| self.inspect(frame), frame)?;
        Ok((prediction, Detail { region: Some(region.bounds()), map: Some(map), ..Detail::default() }))
    }

    fn lookback(&self) -> Option<Lookback> {
        Lookback::for_intake(self.intake())
    }

    fn scene_change(&self, frame: &Image) -> Result<Option<SceneChange>> {
        self.gallery.scene_change(&self.recipe.prepare(frame)?)
    }

    fn match_depth(&self, frame: Image) -> Image {
        self.intake().match_depth(frame)
    }
}
