//! Holds out training images in whole groups, and learns from them how far a head can be trusted.

mod calibration;
mod copies;
mod folds;
mod gallery;
mod held_out;
mod levels;

pub(crate) use calibration::Calibration;
pub use calibration::{CrossValidation, Suspect, calibrate};
pub(crate) use copies::{Signatures, copy_correlation};
pub use gallery::{Example, Gallery};
pub(crate) use gallery::{THUMBNAIL_SIDE, read_examples};
pub(crate) use held_out::{HeldOut, Trial, Validation};
pub use levels::Levels;
use ndarray::{Array2, Array3, Axis};

use crate::head::scores_checked;
use crate::{Head, Result, Support};

/// The positions of the images to fit on, and of those to hold out.
pub type Split = (Vec<usize>, Vec<usize>);

/// The one cross-validation loop. For each split, `work` gets the support set to fit on, and the held-out features as
/// views × images × dimensions.
fn for_each_fold(
    support: &Support,
    splits: &[Split],
    mut work: impl FnMut(&Split, Support, Array3<f32>) -> Result<()>,
) -> Result<()> {
    let mut splits = splits.iter().filter(|(_, held_out)| !held_out.is_empty());
    splits.try_for_each(|split| work(split, support.select(&split.0)?, support.features_of(&split.1)?))
}

/// The scores of the first `views` of each held-out image, from a head that did not learn it, and each row's image.
///
/// Fails if a split leaves a class with no image to fit on, or if the head fails.
pub fn held_out_scores(
    head: &dyn Head,
    support: &Support,
    splits: &[Split],
    views: usize,
) -> Result<(Array2<f32>, Vec<usize>)> {
    let classes = support.classes().len();
    let (mut scores, mut images) = (Array2::zeros((0, classes)), Vec::new());
    for_each_fold(support, splits, |(_, held_out), kept, features| {
        let head = head.refit(&kept)?;
        for view in features.outer_iter().take(views) {
            scores.append(Axis(0), scores_checked(&*head, view, classes)?.view()).expect("one column a class");
            images.extend(held_out);
        }
        Ok(())
    })?;
    Ok((scores, images))
}
