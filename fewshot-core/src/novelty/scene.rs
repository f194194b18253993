//! What has happened to the camera, judged by the parts of the picture that never changed in training.

use std::fmt;

use ndarray::{Array2, Array3, Array4, ArrayView3, Axis, Zip, s};
use serde::Serialize;

use crate::augment::Resize;
use crate::{Image, Transform};

/// A cell may lie this far outside its range in training, as a level and as a share of its own level.
const TOLERANCE: (f32, f32) = (0.03, 0.12);
/// The shares of the picture in stray patches that back up a move, and that make a soiled lens.
const STRAY_IF_MOVED: f32 = 0.002;
const STRAY_IF_SOILED: f32 = 0.004;
/// The share of the mismatch of a true move that a shift must undo: with stray patches to back it up, and alone.
const UNDONE_IF_MOVED: (f32, f32) = (0.25, 0.7);
/// The fewest cells that count as a move: about 3% of the longer side.
const LEAST_MOVE: usize = 2;

/// Why a camera's frames no longer look like its training images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SceneChange {
    /// The camera or the rig has been knocked.
    Moved,
    /// Patches of the background differ: the lens is dirty, or something is in the way.
    Soiled,
    /// Fine detail has gone: the lens is fogged or out of focus.
    Blurred,
    /// Most of the picture is brighter or darker than it ever was.
    Light,
    /// The picture has turned grey, as a camera's does in night mode.
    ColourLost,
}

impl fmt::Display for SceneChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Moved => "the view has moved: check the camera's mount",
            Self::Soiled => {
                "patches of the background have changed: check the lens for dirt, and the view for anything new"
            }
            Self::Blurred => "the picture is blurred: check the focus, and the lens for fog",
            Self::Light => "the light has changed: check the lamps and the exposure",
            Self::ColourLost => "the picture has lost its colour: check for night mode",
        })
    }
}

/// The thumbnails of frames from one set of conditions, summed up cell by cell as rows × columns × three channels.
#[derive(Clone, Debug)]
pub(crate) struct Scene {
    mean: Array3<f32>,
    /// One over how much each cell varies, so that the steady parts decide where the view lies.
    weights: Array3<f32>,
    /// The range that each cell and its neighbours kept to, with the tolerance.
    lowest: Array3<f32>,
    highest: Array3<f32>,
    /// The cells that the process itself changes.
    process: Array2<bool>,
    least_level: f32,
    least_saturation: f32,
    least_sharpness: f32,
}

impl Scene {
    /// Takes at least one thumbnail.
    pub(crate) fn new(thumbnails: &[&Image]) -> Self {
        let (rows, columns) = (thumbnails[0].height(), thumbnails[0].width());
        let mut all = Array4::zeros((thumbnails.len(), rows, columns, 3));
        for (mut slot, thumbnail) in all.outer_iter_mut().zip(thumbnails) {
            slot.assign(&cells(thumbnail, rows, columns));
        }
        let (mean, deviation) = (all.sum_axis(Axis(0)) / thumbnails.len() as f32, all.std_axis(Axis(0), 0.0));
        let varies = &deviation - &mean * 0.05;
        let extreme = |pick: fn(f32, f32) -> f32| {
            let own = all.fold_axis(Axis(0), f32::NAN, |&a, &b| pick(a, b));
            Array3::from_shape_fn(own.dim(), |(y, x, channel)| {
                around(y, x, (rows, columns)).map(|(y, x)| own[[y, x, channel]]).fold(f32::NAN, pick)
            })
        };
        let least = |of: fn(ArrayView3<f32>) -> f32| all.outer_iter().map(of).fold(f32::MAX, f32::min);
        Self {
            weights: (deviation + &mean * 0.05 + 0.01).recip(),
            lowest: extreme(f32::min) * (1.0 - TOLERANCE.1) - TOLERANCE.0,
            highest: extreme(f32::max) * (1.0 + TOLERANCE.1) + TOLERANCE.0,
            process: varies.map_axis(Axis(2), |channels| channels.iter().any(|&varies| varies > 0.02)),
            least_level: least(level),
            least_saturation: least(saturation),
            least_sharpness: least(sharpness),
            mean,
        }
    }

    /// Whether a good part of the picture stays the same from frame to frame, as with a fixed camera.
    fn has_background(&self) -> bool {
        share(&self.process) < 0.75
    }

    /// What has changed in a frame, if anything has, and how badly the frame matches.
    pub(crate) fn compare(&self, thumbnail: &Image) -> (Option<SceneChange>, f32) {
        let (rows, columns) = self.process.dim();
        let frame = cells(thumbnail, rows, columns);
        let outside = Zip::from(frame.rows()).and(self.lowest.rows()).and(self.highest.rows());
        let outside =
            outside.map_collect(|cell, lowest, highest| (0..3).any(|c| !(lowest[c]..=highest[c]).contains(&cell[c])));
        let stray = if self.has_background() { self.stray_share(&outside) } else { 0.0 };
        // A flame that has gone out leaves no colour or detail either, and that is not the camera's fault.
        let is_lit = level(frame.view()) > self.least_level / 8.0;

        let change = if is_lit && self.least_saturation > 0.03 && saturation(frame.view()) < self.least_saturation / 5.0
        {
            Some(SceneChange::ColourLost)
        } else if self.has_background() && self.has_moved(frame.view(), stray, share(&outside)) {
            Some(SceneChange::Moved)
        } else if share(&outside) > 0.5 {
            Some(SceneChange::Light)
        } else if is_lit && sharpness(frame.view()) < self.least_sharpness / 2.0 {
            Some(SceneChange::Blurred)
        } else {
            (stray > STRAY_IF_SOILED).then_some(SceneChange::Soiled)
        };
        (change, self.mismatch(frame.view()))
    }

    /// The share of cells that are `outside` their range and not joined to the process, which may simply have grown.
    fn stray_share(&self, outside: &Array2<bool>) -> f32 {
        let mut stray = outside & &!&self.process;
        let mut pending: Vec<_> = self.process.indexed_iter().filter(|cell| *cell.1).map(|cell| cell.0).collect();
        while let Some((y, x)) = pending.pop() {
            let size = stray.dim();
            pending.extend(around(y, x, size).filter(|&cell| std::mem::take(&mut stray[cell])));
        }
        share(&stray)
    }

    fn has_moved(&self, frame: ArrayView3<f32>, stray: f32, outside: f32) -> bool {
        let (rows, columns) = self.process.dim();
        // The wide search is costly, and a large move always puts cells outside their range.
        let part = if outside > STRAY_IF_MOVED { 4 } else { 10 };
        let reach = (rows / part, columns / part);
        let view = |padded: &Array3<f32>, (top, left): (usize, usize)| {
            self.mismatch(padded.slice(s![top..top + rows, left..left + columns, ..]))
        };
        let padded = pad(frame, reach);
        let unmoved = (reach, view(&padded, reach));
        let tries = ndarray::indices((2 * reach.0 + 1, 2 * reach.1 + 1)).into_iter().map(|at| (at, view(&padded, at)));
        let (best, least) = tries.fold(unmoved, |best, tried| if tried.1 < best.1 { tried } else { best });
        if best.0.abs_diff(reach.0).max(best.1.abs_diff(reach.1)) < LEAST_MOVE {
            return false;
        }
        let of_a_true_move = view(&pad(self.mean.view(), reach), best);
        let needed = if stray > STRAY_IF_MOVED { UNDONE_IF_MOVED.0 } else { UNDONE_IF_MOVED.1 };
        unmoved.1 - least > needed * of_a_true_move.max(0.05)
    }

    /// The mean squared difference from the mean frame in deviations, capped so that no small patch decides.
    fn mismatch(&self, frame: ArrayView3<f32>) -> f32 {
        let mut sums = vec![0.0; self.mean.len() / self.mean.dim().0];
        for ((frame, mean), weights) in frame.outer_iter().zip(self.mean.outer_iter()).zip(self.weights.outer_iter()) {
            let [frame, mean, weights] =
                [frame.to_slice(), mean.to_slice(), weights.to_slice()].map(|row| row.expect("rows are whole"));
            for (((sum, level), mean), weight) in sums.iter_mut().zip(frame).zip(mean).zip(weights) {
                *sum += ((level - mean) * weight).powi(2).min(9.0);
            }
        }
        sums.iter().sum::<f32>() / self.mean.len() as f32
    }
}

fn cells(thumbnail: &Image, rows: usize, columns: usize) -> Array3<f32> {
    let resized = Resize::new(columns, rows).apply(thumbnail, 0).expect("a thumbnail can be resized");
    let (samples, channels) = (resized.unit_samples(), thumbnail.channels());
    Array3::from_shape_fn((rows, columns, 3), |(y, x, channel)| {
        samples[(y * columns + x) * channels + channel % channels]
    })
}

/// The frame with its edges repeated for so many rows and columns on each side.
fn pad(frame: ArrayView3<f32>, (down, across): (usize, usize)) -> Array3<f32> {
    let (rows, columns, _) = frame.dim();
    Array3::from_shape_fn((rows + 2 * down, columns + 2 * across, 3), |(y, x, channel)| {
        frame[[y.saturating_sub(down).min(rows - 1), x.saturating_sub(across).min(columns - 1), channel]]
    })
}

/// A cell and its neighbours.
fn around(y: usize, x: usize, (rows, columns): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    let near = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
    near(y, rows).flat_map(move |y| near(x, columns).map(move |x| (y, x)))
}

fn share(cells: &Array2<bool>) -> f32 {
    cells.iter().filter(|&&cell| cell).count() as f32 / cells.len() as f32
}

fn level(frame: ArrayView3<f32>) -> f32 {
    frame.sum() / frame.len() as f32
}

/// How far the channels lie apart, relative to the level.
fn saturation(frame: ArrayView3<f32>) -> f32 {
    frame.std_axis(Axis(2), 0.0).sum() * 3.0 / frame.sum().max(1e-6)
}

/// Bends in the level relative to its slopes, which blur lowers whatever the contrast.
fn sharpness(frame: ArrayView3<f32>) -> f32 {
    let grey = frame.sum_axis(Axis(2));
    let (mut bends, mut slopes) = (0.0, 1e-9);
    for line in grey.rows().into_iter().chain(grey.columns()) {
        for three in line.windows(3) {
            bends += (three[0] - 2.0 * three[1] + three[2]).powi(2);
            slopes += (three[1] - three[0]).powi(2);
        }
    }
    bends / slopes
}
