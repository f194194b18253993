//! Why a model answers as it does.

use ndarray::{Array2, ArrayView1, Axis, s};
use rayon::prelude::*;

use crate::augment::Pixels;
use crate::data::thumbnail;
use crate::head::scores_checked;
use crate::stats::{argmax, median};
use crate::validate::{Signatures, THUMBNAIL_SIDE, copy_correlation};
use crate::{Classifier, Embedder, Example, Image, Model, Result, distance};

/// Lower than for holding out, because here a false match misleads the reader.
const COPY_DIFFERENCE: f32 = 0.02;
/// The heat map's cells a side. Each occlusion covers two by two of them.
const CELLS: usize = 7;

/// A training image that is near a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Neighbour<'a> {
    /// The training image's position in [`Model::examples`] and in the support set.
    pub index: usize,
    /// The training image.
    pub example: &'a Example,
    /// The Euclidean distance between the frame's features and those of the image's nearest view.
    pub distance: f32,
}

/// The training image that a frame repeats.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrainingCopy<'a> {
    /// The training image's position in [`Model::examples`] and in the support set.
    pub index: usize,
    /// The training image.
    pub example: &'a Example,
    /// Whether the thumbnails are identical, and not just alike but for noise, gain or a small shift.
    pub exact: bool,
}

impl Model {
    /// Up to `count` training images whose features are nearest the frame's, nearest first. Fails if a frame does not
    /// suit the intake, or the embedder or head fails.
    pub fn nearest(&self, frame: &Image, count: usize) -> Result<Vec<Neighbour<'_>>> {
        let squared = distance::squared(self.embed(std::slice::from_ref(frame))?.view(), self.support().rows());
        let by_view = squared.into_shape_with_order((self.support().views(), self.examples().len())).expect("one row");
        let squared = by_view.fold_axis(Axis(0), f32::MAX, |a, &b| a.min(b));
        let neighbour = |index| Neighbour { index, example: &self.examples()[index], distance: squared[index].sqrt() };
        Ok(distance::smallest(squared.iter().copied(), count).into_iter().map(neighbour).collect())
    }

    /// For each frame, the training image that it is a copy or near copy of. The embedder is not run. Fails if a frame
    /// does not suit the intake.
    pub fn training_copies(&self, frames: &[Image]) -> Result<Vec<Option<TrainingCopy<'_>>>> {
        let examples = self.examples();
        let (known, least) = (self.gallery.signatures(), copy_correlation(COPY_DIFFERENCE, self.gallery.likeness()));
        let copy = |frame: &Image| {
            let thumbnail = thumbnail(&self.prepare(frame)?, THUMBNAIL_SIDE)?;
            if let Some(index) = examples.iter().position(|example| example.thumbnail == thumbnail) {
                return Ok(Some(TrainingCopy { index, example: &examples[index], exact: true }));
            }
            let matches = Signatures::new([&thumbnail].into_iter()).matches(0, known);
            let best = matches.into_iter().filter(|found| found.1 >= least).max_by(|a, b| a.1.total_cmp(&b.1));
            Ok(best.map(|(index, _)| TrainingCopy { index, example: &examples[index], exact: false }))
        };
        frames.par_iter().map(copy).collect()
    }

    /// Where the evidence for the predicted class lies: 7 × 7 cells from 0 to 1 over the [prepared](Self::prepare) frame.
    ///
    /// A cell is hot when hiding it shrinks that class's lead. This takes 37 passes of the embedder. Fails if a frame
    /// does not suit the intake, or the embedder or head fails.
    pub fn heat_map(&self, frame: &Image) -> Result<Array2<f32>> {
        let prepared = self.prepare(frame)?;
        let score = |images: &[Image]| scores_checked(self.head(), self.features(images)?.view(), self.classes().len());
        let scores = score(std::slice::from_ref(&prepared))?;
        let class = argmax(&scores);
        let lead = |scores: ArrayView1<f32>| scores[class] - scores.sum() / scores.len() as f32;

        let median = median(prepared.unit_samples());
        let (mut heat, mut covers) = (Array2::<f32>::zeros((CELLS, CELLS)), Array2::<f32>::zeros((CELLS, CELLS)));
        for top in 0..CELLS - 1 {
            let hidden: Vec<Image> = (0..CELLS - 1)
                .into_par_iter()
                .map(|left| occlude(&prepared, median, top, left))
                .collect::<Result<_>>()?;
            for (left, after) in score(&hidden)?.outer_iter().enumerate() {
                let cells = s![top..top + 2, left..left + 2];
                heat.slice_mut(cells).mapv_inplace(|heat| heat + (lead(scores.row(0)) - lead(after)).max(0.0));
                covers.slice_mut(cells).mapv_inplace(|covers| covers + 1.0);
            }
        }
        heat /= &covers;
        let hottest = heat.fold(f32::MIN_POSITIVE, |a, &b| a.max(b));
        Ok(heat / hottest)
    }
}

/// Fades two by two cells into the frame's median, softly, because a sharp patch would add edges of its own.
fn occlude(image: &Image, median: f32, top: usize, left: usize) -> Result<Image> {
    let (width, height, channels) = (image.width(), image.height(), image.channels());
    let cover = |pixel: usize, side: usize, cell: usize| {
        let from_middle = ((pixel as f32 + 0.5) / side as f32 * CELLS as f32 - (cell + 1) as f32).abs();
        (2.5 - 2.0 * from_middle).clamp(0.0, 1.0)
    };
    let mut samples = image.unit_samples();
    for (y, row) in samples.chunks_mut(width * channels).enumerate() {
        for (x, pixel) in row.chunks_mut(channels).enumerate() {
            let cover = cover(y, height, top) * cover(x, width, left);
            pixel.iter_mut().for_each(|sample| *sample += cover * (median - *sample));
        }
    }
    Ok(Image::new(width, height, channels, Pixels::F32(samples))?)
}
