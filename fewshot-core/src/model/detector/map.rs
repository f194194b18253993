//! Where in a frame the unusual patches lie.

use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayView2};

use super::SAME_FAULT;
use crate::augment::{Intake, Pixels, Region, Resize};
use crate::stats::argmax;
use crate::{Image, Result, Transform};

/// How unusual each patch of a frame is.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultMap {
    distances: Array2<f32>,
    area: Region,
    /// The novelty of a usual frame, and the threshold.
    scale: (f32, f32),
    /// The raw values that are drawn black and white.
    range: Option<RangeInclusive<f32>>,
}

impl FaultMap {
    /// What the name of a saved map ends in. Data sets pass over such files, so a map is never learnt as a frame.
    pub const SUFFIX: &str = ".fault-map.png";

    pub(super) fn new(distances: Array2<f32>, scale: (f32, f32), intake: &Intake, frame: &Image) -> Result<Self> {
        Ok(Self { distances, area: intake.region_in(frame)?, scale, range: intake.range() })
    }

    /// Each patch's distance from the nearest normal one, as rows × columns, in the units of novelty.
    pub fn distances(&self) -> ArrayView2<'_, f32> {
        self.distances.view()
    }

    /// The part of the frame that the patches cover evenly: all of it, unless the intake has a region.
    pub fn area(&self) -> Region {
        self.area
    }

    /// The pixels of the patches from a first row and column to a last.
    pub(crate) fn pixels_of(&self, first: (usize, usize), last: (usize, usize)) -> Region {
        let ([left, top, width, height], (rows, columns)) = (self.area.bounds(), self.distances.dim());
        let span = |first: usize, last: usize, pixels: usize, patches: usize| {
            let start = first * pixels / patches;
            (start, ((last + 1) * pixels).div_ceil(patches) - start)
        };
        let ((x, width), (y, height)) = (span(first.1, last.1, width, columns), span(first.0, last.0, height, rows));
        Region::new(left + x, top + y, width, height)
    }

    /// The box around the worst patch, and around those nearly as bad that are joined to it.
    pub(super) fn worst_place(&self) -> Region {
        let (worst, columns) = (argmax(&self.distances), self.distances.ncols());
        let worst = (worst / columns, worst % columns);
        // In a frame of even noise, every patch is nearly as bad as the worst.
        let least = (SAME_FAULT * self.distances[worst]).max(self.scale.0);
        let mut is_open = self.distances.mapv(|distance| distance > least);
        let (mut pending, mut first, mut last) = (vec![worst], worst, worst);
        while let Some((row, column)) = pending.pop() {
            (first, last) = ((first.0.min(row), first.1.min(column)), (last.0.max(row), last.1.max(column)));
            for (down, across) in ndarray::indices((3, 3)) {
                let next = ((row + down).wrapping_sub(1), (column + across).wrapping_sub(1));
                pending.extend(is_open.get_mut(next).is_some_and(std::mem::take).then_some(next));
            }
        }
        self.pixels_of(first, last)
    }

    /// The frame that this map is of, at its own size and in grey. It glows red at the threshold and yellow well past it,
    /// and a frame above the threshold has its box drawn in. Fails if the frame is smaller than the map's area.
    pub fn draw(&self, frame: &Image) -> Result<Image> {
        self.area.apply(frame, 0)?;
        let levelled = self.range.clone().into_iter().fold(Intake::default(), Intake::window).apply(frame, 0)?;
        let (usual, threshold) = self.scale;
        let heat = self.distances.mapv(|distance| (distance - usual) / (2.0 * (threshold - usual)));
        let mut pixels = glowing(&levelled, heat.view(), self.area)?;
        if self.distances.iter().any(|&distance| distance > threshold) {
            let [left, top, width, height] = self.worst_place().bounds();
            let line = frame.width().max(frame.height()).div_ceil(400);
            for (y, x) in ndarray::indices((height, width)) {
                if x.min(y).min(width - 1 - x).min(height - 1 - y) < line {
                    pixels[3 * ((top + y) * frame.width() + left + x)..][..3].copy_from_slice(&[0, 255, 255]);
                }
            }
        }
        Ok(Image::new(frame.width(), frame.height(), 3, Pixels::U8(pixels))?)
    }
}

/// The RGB bytes of an image in grey, glowing from red to yellow where `heat`, a grid over `area`, goes from 0 to 1.
pub(crate) fn glowing(image: &Image, heat: ArrayView2<f32>, area: Region) -> Result<Vec<u8>> {
    let [left, top, width, height] = area.bounds();
    let heat = heat.mapv(|heat| heat.clamp(0.0, 1.0));
    let heat = Image::new(heat.ncols(), heat.nrows(), 1, Pixels::F32(heat.iter().copied().collect()))?;
    let heat = Resize::new(width, height).bicubic().apply(&heat, 0)?.unit_samples();
    let glow = |(n, pixel): (usize, &[f32])| {
        let (x, y) = ((n % image.width()).wrapping_sub(left), (n / image.width()).wrapping_sub(top));
        let heat = if x < width && y < height { heat[y * width + x].clamp(0.0, 1.0) } else { 0.0 };
        let grey = 0.8 * pixel.iter().sum::<f32>() / pixel.len() as f32;
        [1.0, 0.9 * heat * heat, 0.0].map(|colour| (255.0 * (grey + 0.7 * heat * (colour - grey))).round() as u8)
    };
    Ok(image.unit_samples().chunks(image.channels()).enumerate().flat_map(glow).collect())
}
