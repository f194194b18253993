//! Finds the target's translations among what CycleGAN, pix2pix and CUT write.
//!
//! They call the two cameras A and B, save the inputs of both as `real_A` and `real_B`, and name every file after
//! camera A's image. So names cannot say which camera is the target, but the `real` images can.

use fewshot_core::augment::{Depth, Intake, Resize};
use fewshot_core::internal::for_each_batch;
use fewshot_core::{Dataset, Progress, Subset, Transform, fit_intake};
use ndarray::{Array1, Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::names;
use crate::blobs::grey;
use crate::linalg::product;
use crate::stats::{argmax, mean, select};
use crate::{Error, Result};

/// The side of the thumbnails by which an input is recognised, whatever size the translator gave it.
const SIDE: usize = 24;
/// The most that resizing and saving change a thumbnail, as a root mean square on levels from 0 to 1.
const MOST_DIFFERENCE: f64 = 0.02;

/// For each target image, the position of its translation among a candidate's `images`.
pub(super) fn translations(
    what: &str,
    (targets, target_ids): (&dyn Dataset, &[String]),
    (images, ids): (&dyn Dataset, &[String]),
) -> Result<Vec<usize>> {
    let [real_a, fake_b, real_b, fake_a] = ["real_A", "fake_B", "real_B", "fake_A"].map(|role| with_role(ids, role));
    let owned = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| ids[row].clone()));
    let by_name = |rows: &[usize]| Ok(select(rows, &names::join(what, target_ids, &owned(rows))?));
    if real_a.is_empty() || real_b.is_empty() {
        // With one direction at most, its inputs need only be left out.
        let outputs = if fake_a.is_empty() && !fake_b.is_empty() { fake_b } else { Vec::from_iter(0..ids.len()) };
        return by_name(&outputs);
    }
    let targets = thumbnails(targets)?;
    let search =
        |reals: &[usize]| Ok::<_, Error>(nearest(targets.view(), thumbnails(&Subset::new(images, reals.to_vec())?)?));
    let (in_a, in_b) = (search(&real_a)?, search(&real_b)?);
    // The closer half, so that an output which lacks some images is still recognised, and then reported as short.
    let [from_a, from_b] = [&in_a, &in_b].map(|found| closer_half(found));
    let refuse = |reason: &str| Err(Error::Direction { what: what.into(), reason: reason.into() });
    if 2.0 * from_a < from_b {
        return by_name(&fake_b);
    } else if 2.0 * from_b >= from_a {
        return refuse(
            "neither its `real_A` nor its `real_B` images are clearly the target's; keep only the translations",
        );
    } else if fake_a.is_empty() {
        return refuse(
            "the target's images are its `real_B`, and it has no `fake_A`; run the translator the other way",
        );
    }
    let is_missing = |found: &(usize, f64)| found.1 > MOST_DIFFERENCE.min(4.0 * from_b + 1.0 / 255.0);
    if let Some(image) = in_b.iter().position(is_missing) {
        let (missing, images) = (in_b.iter().filter(|found| is_missing(found)).count(), in_b.len());
        return Err(Error::MissingImage { what: what.into(), image: target_ids[image].clone(), missing, images });
    }
    let inputs = Vec::from_iter(real_b.iter().map(|&row| ids[row].replace("real_B", "fake_A")));
    let outputs = select(&fake_a, &names::join(what, &inputs, &owned(&fake_a))?);
    Ok(in_b.iter().map(|&(input, _)| outputs[input]).collect())
}

/// The images that have this role as their name's suffix (CycleGAN, pix2pix) or as their folder (CUT).
fn with_role(ids: &[String], role: &str) -> Vec<usize> {
    let has_role = |id: &str| {
        let stem = id.rsplit_once('.').map_or(id, |(stem, _)| stem);
        stem.ends_with(&format!("_{role}")) || stem.split(['/', '\\']).rev().skip(1).any(|folder| folder == role)
    };
    (0..ids.len()).filter(|&row| has_role(&ids[row])).collect()
}

/// A row of grey levels for each image.
fn thumbnails(images: &dyn Dataset) -> Result<Array2<f64>> {
    let intake = match images.image(0)?.depth() {
        Depth::Bits(8) => Intake::default(),
        _ => fit_intake(&Intake::default(), images)?,
    };
    let mut rows = Array2::zeros((0, SIDE * SIDE));
    for_each_batch(images, usize::MAX, "matching", &Progress::default(), |_, images| {
        let shrink = |image| Resize::new(SIDE, SIDE).apply(&intake.apply(image, 0)?, 0);
        for small in images.par_iter().map(shrink).collect::<Result<Vec<_>, _>>()? {
            rows.push_row(Array1::from(grey(&small)).mapv(f64::from).view()).expect("every thumbnail has one size");
        }
        Ok(())
    })?;
    Ok(rows)
}

/// For each target, the nearest of the `others` and the root mean square of their difference.
fn nearest(targets: ArrayView2<f64>, others: Array2<f64>) -> Vec<(usize, f64)> {
    let half_squares = others.map_axis(Axis(1), |other| other.dot(&other) / 2.0);
    let mut found = Vec::new();
    for batch in targets.axis_chunks_iter(Axis(0), 256) {
        for (target, closeness) in batch.outer_iter().zip((product(batch, others.t()) - &half_squares).outer_iter()) {
            let other = argmax(closeness.iter().copied());
            found.push((other, mean((&target - &others.row(other)).pow2()).sqrt()));
        }
    }
    found
}

/// The mean distance of the closer half of the targets.
fn closer_half(found: &[(usize, f64)]) -> f64 {
    let mut distances = Vec::from_iter(found.iter().map(|&(_, distance)| distance));
    distances.sort_by(f64::total_cmp);
    mean(distances[..distances.len().div_ceil(2)].iter().copied())
}
