//! The product of an image's bytes and a kernel's, finished while it is still in the registers.
//!
//! rten-gemm has a product of bytes too. But it wants the patches copied out and packed, which in 8 bits takes as long as
//! multiplying them. This one reads them where they lie.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;
use rten_simd::ops::{BitOps, NumOps, ToFloat};
use rten_simd::{Isa, Simd, SimdUnaryOp};

use super::dot::Instruction;
use super::input::Bytes;
use super::matrix::{Matrix, QUAD, STRIP};
use crate::kernels::finish::{Activation, Finish};

/// The output pixels whose sums are in the registers together.
const TILE: usize = 5;
/// The most pixels of a task: enough to be worth bringing its weights into the cache.
const TASK_PIXELS: usize = 13 * TILE;
/// The most strips of outputs in a task.
const TASK_STRIPS: usize = 4;
/// The multiply-adds that are worth handing to another thread.
const LEAST_WORK: usize = 1 << 21;
/// Bringing a weight into the cache takes about as long as using it for so many pixels.
const READING_PIXELS: usize = 16;

/// The output of one image, to be computed.
pub(super) struct Product<'a> {
    input: &'a Bytes,
    matrix: &'a Matrix,
    finish: &'a Finish<'a>,
    /// The weights' scales times those of `finish`.
    scales: Vec<f32>,
}

/// Some outputs of some pixels. No two tasks share a value.
pub(super) struct Task<'a> {
    product: &'a Product<'a>,
    pixels: Range<usize>,
    strips: Range<usize>,
    output: &'a Output,
}

/// The start of the product's output.
struct Output(*mut f32);

// SAFETY: each task touches only its own values.
unsafe impl Sync for Output {}

impl<'a> Product<'a> {
    pub fn new(input: &'a Bytes, matrix: &'a Matrix, finish: &'a Finish<'a>) -> Self {
        Self { input, matrix, finish, scales: matrix.scales.iter().zip(finish.scale).map(|(a, b)| a * b).collect() }
    }

    pub fn write<'b>(&self, output: &'b mut [MaybeUninit<f32>]) -> &'b [f32] {
        self.write_with(Instruction::best(), output)
    }

    pub fn write_with<'b>(&self, instruction: Instruction, output: &'b mut [MaybeUninit<f32>]) -> &'b [f32] {
        let g = &self.input.geometry;
        let (pixels, strips) = (g.output_pixels(), g.out_channels / STRIP);
        // All that the tasks' pointers rely on.
        assert!(g.batch == 1 && strips * STRIP == g.out_channels && output.len() == pixels * g.out_channels);
        assert_eq!(self.matrix.quads.len(), g.kernel[0] * g.run().div_ceil(QUAD) * g.out_channels);
        assert_eq!([self.scales.len(), self.finish.shift.len(), self.matrix.sums.len()], [g.out_channels; 3]);
        assert!(self.finish.residual.is_none_or(|residual| residual.len() == output.len()));
        assert!(g.patch_start([g.output[0] - 1, g.output[1] - 1]) + g.patch_span() + QUAD <= self.input.values().len());

        // Equal tasks, an even number of them, so that a small layer still loads two cores alike.
        let (tiles, across) = (pixels.div_ceil(TILE), strips.div_ceil(TASK_STRIPS));
        let down = pixels.div_ceil(TASK_PIXELS).next_multiple_of(1 + across % 2).min(tiles);
        let least = LEAST_WORK.div_ceil((pixels / down + READING_PIXELS) * g.patch_len() * g.out_channels / across);
        let start = Output(output.as_mut_ptr().cast());
        (0..down * across).into_par_iter().with_min_len(least).for_each(|task| {
            let (tiles, strips) = (share(tiles, task / across, down), share(strips, task % across, across));
            let pixels = tiles.start * TILE..pixels.min(tiles.end * TILE);
            instruction.run(&Task { product: self, pixels, strips, output: &start });
        });
        // SAFETY: the tasks cover every output of every pixel.
        unsafe { output.assume_init_ref() }
    }
}

/// One of so many nearly equal `parts` of `0..len`.
fn share(len: usize, part: usize, parts: usize) -> Range<usize> {
    len * part / parts..len * (part + 1) / parts
}

impl Task<'_> {
    /// `dot(sums, bytes, weights)` adds to each lane the products of its four weights and its four bytes less `bias`.
    #[inline(always)]
    pub fn run<I: Isa>(&self, isa: I, bias: i32, dot: impl Fn(I::I32, I::I32, I::I32) -> I::I32 + Copy) {
        let (lanes, first) = (isa.i32().len(), self.strips.start);
        // As many vectors of outputs as leave room in the registers.
        match (lanes, self.strips.len()) {
            (STRIP, 4) => self.columns::<I, 4>(isa, first, bias, dot),
            (STRIP, 3) => self.columns::<I, 3>(isa, first, bias, dot),
            (STRIP, 2) => self.columns::<I, 2>(isa, first, bias, dot),
            (STRIP, _) => self.columns::<I, 1>(isa, first, bias, dot),
            _ => {
                for strip in self.strips.clone() {
                    match lanes {
                        8 => self.columns::<I, 2>(isa, strip, bias, dot),
                        _ => self.columns::<I, 4>(isa, strip, bias, dot),
                    }
                }
            }
        }
        if self.product.finish.activation == Activation::Gelu {
            let (floats, outputs) = (isa.f32(), self.product.input.geometry.out_channels);
            for pixel in self.pixels.clone() {
                for channel in (first * STRIP..self.strips.end * STRIP).step_by(lanes) {
                    // SAFETY: these are the task's own values, which were written above.
                    unsafe {
                        let place = self.output.0.add(pixel * outputs + channel);
                        floats.store_ptr(rten_vecmath::Gelu {}.eval(isa, floats.load_ptr(place)), place);
                    }
                }
            }
        }
    }

    /// `VECTORS` vectors of outputs from a strip on, for all the task's pixels.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the arrays stand for registers")]
    fn columns<I: Isa, const VECTORS: usize>(
        &self,
        isa: I,
        strip: usize,
        bias: i32,
        dot: impl Fn(I::I32, I::I32, I::I32) -> I::I32,
    ) {
        let (Product { input, matrix, finish, scales }, integers, floats) = (self.product, isa.i32(), isa.f32());
        let (g, lanes, slope) = (input.geometry, integers.len(), floats.splat(finish.activation.slope()));
        assert!(strip * STRIP + VECTORS * lanes <= self.strips.end * STRIP);
        let (quads, row_len, last) = (g.run().div_ceil(QUAD), g.padded_row_len(), self.pixels.end - 1);
        let channels: [usize; VECTORS] = std::array::from_fn(|vector| strip * STRIP + vector * lanes);
        let weights = channels.map(|channel| channel / STRIP * g.kernel[0] * quads * STRIP + channel % STRIP);
        let weights = weights.map(|start| matrix.quads[start..].as_ptr().cast::<i32>());
        let (bytes, output, residual) = (input.values().as_ptr(), self.output.0, finish.residual.map(<[f32]>::as_ptr));
        let (totals, scales, shifts) = (matrix.sums.as_ptr(), scales.as_ptr(), finish.shift.as_ptr());
        let mut position = [self.pixels.start / g.output[1], self.pixels.start % g.output[1]];

        for first in self.pixels.clone().step_by(TILE) {
            // SAFETY: `write_with` checked that the input holds the last pixel's patch and a quad more, that the matrix
            // has every quad of every strip, and that all else has a value for each output or each of the image's. The
            // channels and pixels are the task's own.
            unsafe {
                let (mut patches, mut sums) = ([bytes; TILE], [[integers.zero(); VECTORS]; TILE]);
                for row in 0..TILE {
                    patches[row] = bytes.add(g.patch_start(position));
                    // The last pixel is repeated to fill its tile.
                    if first + row < last {
                        position = g.after(position);
                    }
                    let offset = integers.splat(bias - i32::from(input.range(last.min(first + row)).zero));
                    for vector in 0..VECTORS {
                        sums[row][vector] = integers.mul(offset, integers.load_ptr(totals.add(channels[vector])));
                    }
                }
                for line in 0..g.kernel[0] {
                    for quad in 0..quads {
                        let mut loaded = [integers.zero(); VECTORS];
                        for vector in 0..VECTORS {
                            loaded[vector] = integers.load_ptr(weights[vector].add((line * quads + quad) * STRIP));
                        }
                        for row in 0..TILE {
                            let place = patches[row].add(line * row_len + quad * QUAD);
                            let four = integers.splat(place.cast::<i32>().read_unaligned());
                            for vector in 0..VECTORS {
                                sums[row][vector] = dot(sums[row][vector], four, loaded[vector]);
                            }
                        }
                    }
                }
                for row in 0..TILE {
                    let pixel = last.min(first + row);
                    let step = floats.splat(input.range(pixel).step);
                    for vector in 0..VECTORS {
                        let (channel, sum) = (channels[vector], integers.to_float(sums[row][vector]).same_cast());
                        let (scale, shift) =
                            (floats.load_ptr(scales.add(channel)), floats.load_ptr(shifts.add(channel)));
                        let mut value = floats.mul_add(floats.mul(sum, step), scale, shift);
                        if let Some(residual) = residual {
                            value = floats.add(value, floats.load_ptr(residual.add(pixel * g.out_channels + channel)));
                        }
                        let value = floats.select(floats.mul(value, slope), value, floats.lt(value, floats.zero()));
                        floats.store_ptr(value, output.add(pixel * g.out_channels + channel));
                    }
                }
            }
        }
    }
}
