//! An image as bytes, with its padding around it.

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use super::ROUNDER;
use super::matrix::QUAD;
use crate::kernels::buffer::Scratch;
use crate::kernels::geometry::Geometry;
use crate::kernels::{accumulate, vectorised};

/// About the values that one thread surveys or rounds at a time.
const PIECE: usize = 1 << 14;
/// A loop over a multiple of so many values is all vector code.
const WHOLE_VECTORS: usize = 64;

pub(super) struct Bytes {
    pub geometry: Geometry,
    /// It goes on for a quad beyond the image, into which the last row of a patch may reach.
    quads: Scratch,
    /// One for the image, or one for each pixel.
    ranges: Vec<Range>,
}

impl Bytes {
    /// Also gives the mean of each channel.
    ///
    /// In a pointwise layer each pixel has a range of its own, which a transformer's few huge tokens call for.
    pub fn round(g: &Geometry, image: &[f32]) -> (Self, Vec<f32>) {
        let mut quads = Scratch::new(g.padded_len().div_ceil(QUAD) + 1);
        let bytes = &mut bytemuck::cast_slice_mut(&mut quads)[..g.padded_len()];
        let round = if g.is_pointwise() { round_pixels } else { round_image };
        let (ranges, means) = round(g, image, bytes);
        (Self { geometry: *g, quads, ranges }, means)
    }

    pub fn values(&self) -> &[u8] {
        bytemuck::cast_slice(&self.quads)
    }

    /// The range of the bytes under an output pixel.
    #[inline(always)]
    pub fn range(&self, pixel: usize) -> Range {
        self.ranges[pixel.min(self.ranges.len() - 1)]
    }
}

fn round_pixels(g: &Geometry, image: &[f32], bytes: &mut [u8]) -> (Vec<Range>, Vec<f32>) {
    let (channels, piece) = (g.in_channels, piece_len(g));
    let mut ranges = vec![Range::default(); image.len() / channels];
    let pieces = image.par_chunks(piece).zip(bytes.par_chunks_mut(piece)).zip(ranges.par_chunks_mut(piece / channels));
    let sums = pieces.map(|((values, bytes), ranges)| {
        // In a loop of their own, the ranges' divisions overlap.
        ranges.iter_mut().zip(values.chunks(channels)).for_each(|(range, pixel)| {
            *range = Range::new(MinMax::new(pixel).dispatch());
        });
        vectorised(
            #[inline(always)]
            || {
                for ((pixel, bytes), range) in values.chunks(channels).zip(bytes.chunks_mut(channels)).zip(ranges) {
                    range.round(pixel, bytes);
                }
            },
        );
        channel_sums(values, channels)
    });
    let means = means(g, sums.collect());
    (ranges, means)
}

fn round_image(g: &Geometry, image: &[f32], bytes: &mut [u8]) -> (Vec<Range>, Vec<f32>) {
    let survey = |piece| (channel_sums(piece, g.in_channels), MinMax::new(piece).dispatch());
    let (sums, extremes): (Vec<_>, Vec<_>) = image.par_chunks(piece_len(g)).map(survey).unzip();
    let range = Range::new(extremes.into_iter().fold((0.0, 0.0), |a: (f32, f32), b| (a.0.min(b.0), a.1.max(b.1))));
    let (row_len, margin) = (g.input[1] * g.in_channels, g.padding[1] * g.in_channels);
    let rows = bytes.par_chunks_mut(g.padded_row_len()).enumerate().with_min_len(PIECE.div_ceil(row_len));
    rows.for_each(|(y, bytes)| {
        bytes.fill(range.zero);
        if let Some(row) = y.checked_sub(g.padding[0]).and_then(|y| image.chunks(row_len).nth(y)) {
            vectorised(
                #[inline(always)]
                || range.round(row, &mut bytes[margin..]),
            );
        }
    });
    (vec![range], means(g, sums))
}

/// Whole pixels, and enough of them that merging the pieces' sums costs little.
fn piece_len(g: &Geometry) -> usize {
    PIECE.div_ceil(g.in_channels).max(16) * g.in_channels
}

fn channel_sums(values: &[f32], channels: usize) -> Vec<f32> {
    // Few channels fill no vector, so several pixels count as one.
    let width = (1..).map(|pixels| pixels * channels).find(|width| width % WHOLE_VECTORS == 0).unwrap_or(channels);
    let (mut wide, mut sums) = (vec![0.0; width], vec![0.0; channels]);
    vectorised(
        #[inline(always)]
        || {
            for terms in values.chunks(width) {
                wide.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        },
    );
    wide.chunks(channels).for_each(|terms| accumulate(&mut sums, terms));
    sums
}

fn means(g: &Geometry, sums: Vec<Vec<f32>>) -> Vec<f32> {
    let (mut means, share) = (vec![0.0; g.in_channels], 1.0 / (g.input[0] * g.input[1]) as f32);
    sums.iter().for_each(|sums| accumulate(&mut means, sums));
    means.iter_mut().for_each(|sum| *sum *= share);
    means
}

/// A byte stands for `(byte − zero) · step`.
#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    pub step: f32,
    pub zero: u8,
}

impl Range {
    #[inline(always)]
    fn new((low, high): (f32, f32)) -> Self {
        // One step is kept for rounding the zero.
        let step = ((high.max(0.0) - low.min(0.0)) / 254.0).max(f32::MIN_POSITIVE);
        Self { step, zero: (-low.min(0.0) / step).ceil() as u8 }
    }

    #[inline(always)]
    fn round(self, values: &[f32], bytes: &mut [u8]) {
        let (gain, offset) = (self.step.recip(), f32::from(self.zero) + ROUNDER);
        bytes.iter_mut().zip(values).for_each(|(byte, value)| *byte = (value * gain + offset).to_bits() as u8);
    }
}
