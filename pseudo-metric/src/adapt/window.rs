//! The intensity window for a camera of another depth or range.

use fewshot_core::augment::{Intake, Resize};
use fewshot_core::{Dataset, Image, Model, Subset, Transform, fit_intake};
use ndarray::aview1;

use super::frames::first;
use crate::Result;
use crate::stats::{mean, sample};

/// The frames that are enough to tell whether a window fits.
const SAMPLED_FRAMES: usize = 32;
/// With a larger share of samples outside the model's window, the new camera gets a window of its own.
const MOST_CLIPPED: f64 = 0.25;
/// A gain within this share of the old camera's is taken to be the same.
const SAME_GAIN: f64 = 0.15;
/// The most labelled frames whose levels are matched.
const MOST_MATCHED: usize = 96;

/// A window that spans the frames, if they are of another depth or lie outside the model's own.
pub(super) fn spanning(model: &Model, frames: &dyn Dataset) -> Result<Option<Intake>> {
    let intake = model.intake();
    let some = Subset::new(frames, sample(frames.len(), SAMPLED_FRAMES, 0))?;
    let clipped = mean(first(&some, SAMPLED_FRAMES)?.iter().map(|frame| intake.outside_window(frame).into()));
    Ok((clipped > MOST_CLIPPED).then(|| fit_intake(&intake.without_window(), frames)).transpose()?)
}

/// Likewise, but placed so that frames of known classes get the level and contrast of those classes' training images.
/// A window that merely spans the frames would stretch a few states over the range of all.
pub(super) fn matching(model: &Model, frames: &dyn Dataset, labels: &[usize]) -> Result<Option<Intake>> {
    let Some(spanning) = spanning(model, frames)? else { return Ok(None) };
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    for frame in sample(frames.len(), MOST_MATCHED, 0) {
        let of_class = model.examples().iter().filter(|example| example.label == labels[frame]).take(MOST_MATCHED);
        let thumbnails: Vec<&Image> = of_class.map(|example| &example.thumbnail).collect();
        // At the thumbnails' size, since averaging pixels lowers the contrast.
        let small = Resize::new(thumbnails[0].width(), thumbnails[0].height());
        found.push(moments(&small.apply(&spanning.apply(&frames.image(frame)?, 0)?, 0)?));
        expected.push(average(&Vec::from_iter(thumbnails.into_iter().map(moments))));
    }
    let ([level, contrast], [usual_level, usual_contrast]) = (average(&found), average(&expected));
    let span = spanning.range().expect("it was fitted");
    let (low, width) = (f64::from(*span.start()), f64::from(span.end() - span.start()));
    let matched = if contrast > 0.0 && usual_contrast > 0.0 { width * contrast / usual_contrast } else { width };
    // A few frames give the gain only roughly, and sensors of one kind differ mostly in their offset.
    let old = model.intake().range().map(|old| f64::from(old.end() - old.start()));
    let new_width = old.filter(|old| (matched / old - 1.0).abs() < SAME_GAIN).unwrap_or(matched);
    let new_low = low + level * width - usual_level * new_width;
    Ok(Some(spanning.window(new_low as f32..=(new_low + new_width) as f32)))
}

/// An image's mean level and contrast.
fn moments(image: &Image) -> [f64; 2] {
    let samples = aview1(&image.unit_samples()).mapv(f64::from);
    [mean(samples.iter().copied()), samples.std(0.0)]
}

fn average(pairs: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|which| mean(pairs.iter().map(|pair| pair[which])))
}
