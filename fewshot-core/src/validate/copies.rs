//! Finds near copies by correlating small band-passed pictures, which ignores gain, level, noise and small shifts.

use ndarray::{Array2, ArrayView2, Axis, s};

use crate::augment::Resize;
use crate::distance::{self, dot};
use crate::{Image, Transform};

const SIDE: usize = 32;
const MAX_SHIFT: usize = 3;
const CORE: usize = SIDE - 2 * MAX_SHIFT;
/// How many of the closest unshifted pictures are tried at every shift.
pub(crate) const CANDIDATES: usize = 16;

/// Band-passed grey pictures, one a row.
#[derive(Clone, Debug)]
pub(crate) struct Signatures {
    whole: Array2<f32>,
    /// The middle of each, centred and of unit length.
    cores: Array2<f32>,
}

impl Signatures {
    pub(crate) fn new<'a>(thumbnails: impl ExactSizeIterator<Item = &'a Image>) -> Self {
        let mut whole = Array2::zeros((thumbnails.len(), SIDE * SIDE));
        let mut cores = Array2::zeros((thumbnails.len(), CORE * CORE));
        for (index, thumbnail) in thumbnails.enumerate() {
            let signature = band_pass(thumbnail);
            let signature = signature.as_slice().expect("standard layout");
            whole.row_mut(index).assign(&ndarray::aview1(signature));
            let (mut core, length) = window(signature, MAX_SHIFT, MAX_SHIFT);
            let mean = core.iter().sum::<f32>() / core.len() as f32;
            core.iter_mut().for_each(|value| *value = (*value - mean) / length);
            cores.row_mut(index).assign(&ndarray::aview1(&core));
        }
        Self { whole, cores }
    }

    /// For the picture at `index`, the likeliest copies among `others`, each with its correlation at the best shift.
    pub(crate) fn matches(&self, index: usize, others: &Self) -> Vec<(usize, f32)> {
        let unshifted =
            others.cores.outer_iter().map(|core| -dot(row(&self.cores, index), core.to_slice().expect("a row")));
        let mut matches: Vec<_> = distance::smallest(unshifted, CANDIDATES).into_iter().map(|i| (i, -1.0f32)).collect();
        for (top, left) in ndarray::indices((2 * MAX_SHIFT + 1, 2 * MAX_SHIFT + 1)) {
            let (window, length) = window(row(&self.whole, index), top, left);
            for (other, best) in &mut matches {
                *best = best.max(dot(&window, row(&others.cores, *other)) / length);
            }
        }
        matches
    }
}

/// The mean correlation between two of these pictures: near 0 for unrelated ones, and near 1 for a fixed scene.
pub(crate) fn usual_likeness(thumbnails: Vec<&Image>) -> f32 {
    let cores = Signatures::new(thumbnails.into_iter()).cores;
    let (sum, count) = (cores.sum_axis(Axis(0)), cores.nrows() as f32);
    ((sum.dot(&sum) - cores.pow2().sum()) / (count * (count - 1.0)).max(1.0)).clamp(0.0, 1.0)
}

/// The correlation above which two pictures differ by under a share of what usually varies between them. Any two
/// frames of a fixed camera correlate highly, so a fixed bound would take them all for copies.
pub(crate) fn copy_correlation(share: f32, usual_likeness: f32) -> f32 {
    1.0 - share * (1.0 - usual_likeness)
}

fn row(rows: &Array2<f32>, index: usize) -> &[f32] {
    rows.row(index).to_slice().expect("standard layout")
}

/// A core-sized window, and its length once centred. A flat window gets a length that makes its correlations 0.
fn window(signature: &[f32], top: usize, left: usize) -> ([f32; CORE * CORE], f32) {
    let mut window = [0.0; CORE * CORE];
    for (y, line) in window.chunks_exact_mut(CORE).enumerate() {
        line.copy_from_slice(&signature[(top + y) * SIDE + left..][..CORE]);
    }
    let sum = dot(&window, &[1.0; CORE * CORE]);
    (window, (dot(&window, &window) - sum * sum / window.len() as f32).max(1e-6).sqrt())
}

fn band_pass(thumbnail: &Image) -> Array2<f32> {
    let samples = Resize::new(SIDE, SIDE).apply(thumbnail, 0).expect("a thumbnail can be resized").unit_samples();
    let grey = samples.chunks(thumbnail.channels()).map(|pixel| pixel.iter().sum::<f32>() / pixel.len() as f32);
    let grey = Array2::from_shape_vec((SIDE, SIDE), grey.collect()).expect("one value a pixel");
    let smooth = box_blur(grey.view(), 1);
    &smooth - &box_blur(smooth.view(), 7)
}

/// Repeats the edge, so that an even picture stays even.
fn box_blur(picture: ArrayView2<f32>, radius: usize) -> Array2<f32> {
    let down = |picture: ArrayView2<f32>| {
        let mut sums = Array2::zeros((SIDE, SIDE));
        for (y, mut line) in sums.axis_iter_mut(Axis(1)).enumerate() {
            (y..=y + 2 * radius).for_each(|y| line += &picture.slice(s![y.saturating_sub(radius).min(SIDE - 1), ..]));
        }
        sums / (2 * radius + 1) as f32
    };
    // Each pass transposes, so two blur both ways.
    down(down(picture).view())
}
