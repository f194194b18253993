use fewshot_core::internal::for_each_batch;
use fewshot_core::{Dataset, Image, Progress};
use ndarray::Array2;
use rayon::prelude::*;

use crate::stats::{argmax, sample};
use crate::{Result, check};

const FITTED_IMAGES: usize = 64;
const FITTED_PIXELS_PER_IMAGE: usize = 4096;
/// Anything smaller is taken for noise.
const SMALLEST_BLOB: usize = 4;

/// Counts and sizes the blobs in images, such as bubbles or hot spots, for
/// [`extra_columns`](crate::RankerParams::extra_columns).
///
/// A blob is four or more pixels beyond a threshold that touch by side or corner. One threshold serves all images, so
/// an empty frame has no blobs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blobs {
    /// The grey level, where 0 is black and 1 is white, that divides blobs from background.
    pub threshold: f32,
    /// Whether blobs are the brighter side.
    pub bright: bool,
}

impl Blobs {
    /// Takes Otsu's threshold over a sample of the images, and calls the rarer side blobs. Fails if there are no
    /// images, or one cannot be read.
    pub fn fit(images: &dyn Dataset) -> Result<Self> {
        let mut levels = Vec::new();
        for index in sample(images.len(), FITTED_IMAGES, 0) {
            let grey = grey(&images.image(index)?);
            let pixels = sample(grey.len(), FITTED_PIXELS_PER_IMAGE, index as u64);
            levels.extend(pixels.into_iter().map(|pixel| f64::from(grey[pixel])).filter(|level| level.is_finite()));
        }
        check::at_least("the images to find blobs in", "pixels", levels.len(), 2)?;
        levels.sort_unstable_by(f64::total_cmp);
        let (count, total, mut sum) = (levels.len() as f64, levels.iter().sum::<f64>(), 0.0);
        let between_variances = levels.windows(2).zip(1..).map(|(pair, dark)| {
            sum += pair[0];
            let dark = f64::from(dark);
            if pair[0] < pair[1] {
                dark * (count - dark) * ((total - sum) / (count - dark) - sum / dark).powi(2)
            } else {
                0.0
            }
        });
        let last_dark = argmax(between_variances);
        let threshold = levels[last_dark].midpoint(levels[last_dark + 1]) as f32;
        Ok(Self { threshold, bright: 2 * last_dark + 2 >= levels.len() })
    }

    /// The number of blobs in an image, their mean area, and their total area. Areas are shares of the image.
    pub fn measure(&self, image: &Image) -> [f32; 3] {
        let is_blob = |level: f32| if self.bright { level > self.threshold } else { level < self.threshold };
        let mut unvisited: Vec<bool> = grey(image).into_iter().map(is_blob).collect();
        let areas = (0..unvisited.len()).map(|start| flood(&mut unvisited, image.width(), start));
        let (count, area) =
            areas.filter(|&area| area >= SMALLEST_BLOB).fold((0, 0), |sum, area| (sum.0 + 1, sum.1 + area));
        let share = area as f32 / unvisited.len() as f32;
        [count as f32, share / count.max(1) as f32, share]
    }

    /// A row of [`measure`](Self::measure) for each image. Fails if an image cannot be read.
    pub fn columns(&self, images: &dyn Dataset, progress: &Progress) -> Result<Array2<f32>> {
        let mut rows = Vec::with_capacity(images.len());
        for_each_batch(images, usize::MAX, "measuring blobs", progress, |_, images| {
            rows.par_extend(images.par_iter().map(|image| self.measure(image)));
            Ok(())
        })?;
        Ok(rows.into())
    }
}

/// The mean of each pixel's channels.
pub(crate) fn grey(image: &Image) -> Vec<f32> {
    image.unit_samples().chunks(image.channels()).map(|pixel| pixel.iter().sum::<f32>() / pixel.len() as f32).collect()
}

/// Clears the blob that holds `start`, if any does, and gives its area.
fn flood(unvisited: &mut [bool], width: usize, start: usize) -> usize {
    if !std::mem::take(&mut unvisited[start]) {
        return 0;
    }
    let around = |centre: usize, length: usize| centre.saturating_sub(1)..length.min(centre + 2);
    let (mut pending, mut area) = (vec![start], 0);
    while let Some(pixel) = pending.pop() {
        area += 1;
        let rows = around(pixel / width, unvisited.len() / width);
        let near = rows.flat_map(|y| around(pixel % width, width).map(move |x| y * width + x));
        pending.extend(near.filter(|&other| std::mem::take(&mut unvisited[other])));
    }
    area
}
