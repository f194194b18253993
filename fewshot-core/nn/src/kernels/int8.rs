//! Convolution in 8-bit integers, for inference.
//!
//! Weights get a scale for each output. Inputs get theirs from their own range as they arrive, so nothing needs
//! calibrating, an unusual frame is never clipped, and no image depends on the others in its batch.

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::{MaxNum, MinMax};

use super::buffer::Scratch;
use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{PackedBytes, bytes_saturate, multiply_bytes, pack_bytes};
use super::{accumulate, patches, vectorised};

/// Bytes move through [`patches`] four at a time, in the place of one float.
const BYTES: usize = size_of::<f32>();
/// The values that one thread surveys or rounds at a time.
const PIECE: usize = 1 << 15;
/// Adding this leaves a number from −2²² to 2²² rounded in the low bits. Unlike a cast, it compiles to vector code.
const ROUNDER: f32 = (3 << 22) as f32;

/// First layers do not suit. All others that are not pointwise follow a ReLU, so a byte of 0 is their padding.
pub(super) fn suits(g: &Geometry) -> bool {
    g.in_channels.is_multiple_of(BYTES)
}

pub(crate) struct Weights {
    rounded: Rounded,
    /// What rounding took from each input channel's share in each output, summed over the kernel.
    lost: Rounded,
}

impl Weights {
    pub fn new(g: &Geometry, weights: &[f32]) -> Self {
        let (rounded, lost) = Rounded::new(weights, g.in_channels, g.out_channels);
        Self { rounded, lost: Rounded::new(&lost, g.in_channels, g.out_channels).0 }
    }

    pub fn convolve(&self, g: &Geometry, input: &[f32], finish: Option<&Finish>) -> Vec<f32> {
        let (outputs, image_pixels) = (g.out_channels, g.output[0] * g.output[1]);
        let (means, highest): (Vec<_>, Vec<_>) =
            input.par_chunks(g.image_len()).map(|image| means_and_highest(image, g.in_channels)).unzip();
        // Most of a channel is its mean, so most of the weights' error is known, and can be given back.
        let (mut offsets, none) = (vec![0.0; g.batch * outputs], vec![0.0; outputs]);
        self.lost.multiply_floats(&means.concat(), |_| &none, &mut offsets);
        let offsets_from = |first: usize| {
            let offsets = &offsets;
            move |row: usize| &offsets[(first + row) / image_pixels * outputs..]
        };
        if g.is_pointwise() {
            // Each pixel has a range of its own, which a transformer's few huge tokens call for.
            return patches::convolve(g, input, finish, |first, pixels, output| {
                self.rounded.multiply_floats(pixels, offsets_from(first), output);
            });
        }
        let ranges: Vec<_> = highest.into_iter().map(|highest| Range::new((0.0, highest))).collect();
        let mut bytes = Scratch::new(input.len() / BYTES);
        let images = bytemuck::cast_slice_mut(&mut bytes).par_chunks_mut(g.image_len());
        images.zip(input.par_chunks(g.image_len())).zip(&ranges).for_each(|((bytes, image), range)| {
            image
                .par_chunks(PIECE)
                .zip(bytes.par_chunks_mut(PIECE))
                .for_each(|(piece, bytes)| range.quantise(piece, bytes));
        });
        let packed = Geometry { in_channels: g.in_channels / BYTES, ..*g };
        patches::convolve(&packed, &bytes, finish, |first, patches, output| {
            let pixels = first..first + output.len() / outputs;
            let ranges: Vec<_> = pixels.map(|pixel| ranges[pixel / image_pixels]).collect();
            self.rounded.multiply(bytemuck::cast_slice(patches), &ranges, offsets_from(first), output);
        })
    }
}

/// The mean of each of an image's channels, and its highest value.
fn means_and_highest(image: &[f32], channels: usize) -> (Vec<f32>, f32) {
    let of_piece = |piece: &[f32]| {
        let mut sums = vec![0.0; channels];
        piece.chunks(channels).for_each(|pixel| accumulate(&mut sums, pixel));
        (sums, MaxNum::new(piece).dispatch())
    };
    let (mut sums, mut highest) = (vec![0.0; channels], 0f32);
    for piece in image.par_chunks(PIECE.next_multiple_of(channels)).map(of_piece).collect::<Vec<_>>() {
        accumulate(&mut sums, &piece.0);
        highest = highest.max(piece.1);
    }
    (sums.into_iter().map(|sum| sum / (image.len() / channels) as f32).collect(), highest)
}

/// A matrix of bytes with a scale for each column.
struct Rounded {
    bytes: PackedBytes,
    scales: Vec<f32>,
}

impl Rounded {
    /// Rounds a kernel, passing each tap's error on to the next, whose pixel is much the same. Also gives what is left.
    fn new(weights: &[f32], inputs: usize, outputs: usize) -> (Self, Vec<f32>) {
        // Half a step is kept for the error that is passed on.
        let most = if bytes_saturate() { 62.5 } else { 126.5 };
        let mut scales = vec![f32::MIN_POSITIVE; outputs];
        for row in weights.chunks(outputs) {
            scales.iter_mut().zip(row).for_each(|(scale, weight)| *scale = scale.max(weight.abs() / most));
        }
        let (mut bytes, mut errors) = (Vec::with_capacity(weights.len()), vec![0.0; inputs * outputs]);
        for tap in weights.chunks(errors.len()) {
            for (row, errors) in tap.chunks(outputs).zip(errors.chunks_mut(outputs)) {
                bytes.extend(row.iter().zip(errors).zip(&scales).map(|((weight, error), scale)| {
                    let byte = ((weight + *error) / scale + ROUNDER).to_bits() as i8;
                    *error += weight - f32::from(byte) * scale;
                    byte
                }));
            }
        }
        (Self { bytes: pack_bytes(&bytes, outputs), scales }, errors)
    }

    /// As [`multiply`](Self::multiply), after rounding each row within its own range.
    fn multiply_floats<'a>(&self, rows: &[f32], offsets: impl Fn(usize) -> &'a [f32], output: &mut [f32]) {
        let (len, mut bytes) = (self.bytes.rows(), Scratch::new(rows.len() / BYTES));
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut bytes);
        let quantise = |(row, bytes)| {
            let range = Range::new(MinMax::new(row).dispatch());
            range.quantise(row, bytes);
            range
        };
        let ranges: Vec<_> = rows.chunks(len).zip(bytes.chunks_mut(len)).map(quantise).collect();
        self.multiply(bytes, &ranges, offsets, output);
    }

    /// Multiplies rows of bytes, each with its range, by the matrix, and adds each row's offsets.
    fn multiply<'a>(&self, rows: &[u8], ranges: &[Range], offsets: impl Fn(usize) -> &'a [f32], output: &mut [f32]) {
        let zeros: Vec<u8> = ranges.iter().map(|range| range.zero).collect();
        multiply_bytes(bytemuck::cast_slice_mut(output), rows, &zeros, &self.bytes);
        vectorised(
            #[inline(always)]
            || {
                for (index, row) in output.chunks_exact_mut(self.scales.len()).enumerate() {
                    let step = ranges[index].step;
                    for ((value, scale), offset) in row.iter_mut().zip(&self.scales).zip(offsets(index)) {
                        *value = value.to_bits() as i32 as f32 * step * scale + offset;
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
