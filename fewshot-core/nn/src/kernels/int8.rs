//! Convolution in 8-bit integers, for inference.
//!
//! Weights get a scale for each output. Inputs get theirs from their own range as they arrive, so nothing needs
//! calibrating, an unusual frame is never clipped, and no image depends on the others in its batch.

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::MinMax;

use super::buffer::Scratch;
use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{PackedBytes, bytes_saturate, multiply_bytes, pack_bytes};
use super::{patches, vectorised};

/// Bytes move through [`patches`] four at a time, in the place of one float.
const BYTES: usize = size_of::<f32>();
/// Adding this leaves a number from −2²² to 2²² rounded in the low bits. Unlike a cast, it compiles to vector code.
const ROUNDER: f32 = (3 << 22) as f32;

/// First layers do not suit. All others that are not pointwise follow a ReLU, so a byte of 0 is their padding.
pub(super) fn suits(g: &Geometry) -> bool {
    g.in_channels.is_multiple_of(BYTES)
}

pub(crate) struct Weights {
    bytes: PackedBytes,
    scales: Vec<f32>,
}

impl Weights {
    pub fn new(g: &Geometry, weights: &[f32]) -> Self {
        let most = if bytes_saturate() { 63.0 } else { 127.0 };
        let mut scales = vec![f32::MIN_POSITIVE; g.out_channels];
        for row in weights.chunks(g.out_channels) {
            scales.iter_mut().zip(row).for_each(|(scale, weight)| *scale = scale.max(weight.abs() / most));
        }
        let mut bytes = Vec::with_capacity(weights.len());
        for row in weights.chunks(g.out_channels) {
            bytes.extend(row.iter().zip(&scales).map(|(weight, scale)| (weight / scale + ROUNDER).to_bits() as i8));
        }
        Self { bytes: pack_bytes(&bytes, g.out_channels), scales }
    }

    pub fn convolve(&self, g: &Geometry, input: &[f32], finish: Option<&Finish>) -> Vec<f32> {
        if g.is_pointwise() {
            // Each pixel has a range of its own, which a transformer's few huge tokens call for.
            return patches::convolve(g, input, finish, |_, pixels, output| {
                let mut bytes = Scratch::new(pixels.len() / BYTES);
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut bytes);
                let quantise = |(pixel, bytes)| {
                    let range = Range::new(MinMax::new(pixel).dispatch());
                    range.quantise(pixel, bytes);
                    range
                };
                let ranges: Vec<_> =
                    pixels.chunks(g.in_channels).zip(bytes.chunks_mut(g.in_channels)).map(quantise).collect();
                self.multiply(bytes, &ranges, output);
            });
        }
        const PIECE: usize = 1 << 15;
        let mut bytes = Scratch::new(input.len() / BYTES);
        let images = input.par_chunks(g.image_len()).zip(bytes.par_chunks_mut(g.image_len() / BYTES));
        let quantise = |(image, bytes): (&[f32], &mut [f32])| {
            let highest = image.par_chunks(PIECE).map(|piece| MinMax::new(piece).dispatch().1).reduce(|| 0.0, f32::max);
            let (range, pieces) = (Range::new((0.0, highest)), bytemuck::cast_slice_mut(bytes).par_chunks_mut(PIECE));
            image.par_chunks(PIECE).zip(pieces).for_each(|(piece, bytes)| range.quantise(piece, bytes));
            range
        };
        let ranges: Vec<_> = images.map(quantise).collect();
        let packed = Geometry { in_channels: g.in_channels / BYTES, ..*g };
        patches::convolve(&packed, &bytes, finish, |first, patches, output| {
            let pixels = first..first + output.len() / g.out_channels;
            let ranges: Vec<_> = pixels.map(|pixel| ranges[pixel / (g.output[0] * g.output[1])]).collect();
            self.multiply(bytemuck::cast_slice(patches), &ranges, output);
        })
    }

    /// Multiplies rows of bytes, each with its range, by the weights.
    fn multiply(&self, rows: &[u8], ranges: &[Range], output: &mut [f32]) {
        let zeros: Vec<u8> = ranges.iter().map(|range| range.zero).collect();
        multiply_bytes(bytemuck::cast_slice_mut(output), rows, &zeros, &self.bytes);
        vectorised(
            #[inline(always)]
            || {
                for (row, &Range { step, .. }) in output.chunks_exact_mut(self.scales.len()).zip(ranges) {
                    for (value, scale) in row.iter_mut().zip(&self.scales) {
                        *value = value.to_bits() as i32 as f32 * step * scale;
                    }
                }
            },
        );
    }
}

/// A byte stands for `(byte − zero) · step`.
#[derive(Clone, Copy)]
struct Range {
    step: f32,
    zero: u8,
}

impl Range {
    fn new((low, high): (f32, f32)) -> Self {
        // One step is kept for rounding the zero.
        let step = ((high.max(0.0) - low.min(0.0)) / 254.0).max(f32::MIN_POSITIVE);
        Self { step, zero: (-low.min(0.0) / step).ceil() as u8 }
    }

    fn quantise(self, values: &[f32], bytes: &mut [u8]) {
        let (gain, offset) = (self.step.recip(), f32::from(self.zero) + ROUNDER);
        vectorised(
            #[inline(always)]
            move || {
                bytes.iter_mut().zip(values).for_each(|(byte, value)| *byte = (value * gain + offset).to_bits() as u8)
            },
        );
    }
}
