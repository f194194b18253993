//! Any convolution as a matrix product, with one row for the patch under each output pixel.
//!
//! A *run* is one row of the kernel within a patch: numbers that also lie side by side in the image.

use std::iter::repeat_n;

use rayon::prelude::*;

use super::buffer::{self, Scratch, by_pieces, chunks};
use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{Packed, add_transposed_product, matrix, multiply, pack};
use super::{pool, sum_over, transpose, vectorised};

/// Patches in one product: a multiple of the kernels' six rows that stays in the cache.
const ROWS: usize = 132;

/// Runs move in whole groups of this many numbers, since a first layer's are too short for anything cleverer.
const GROUP: usize = 8;

/// With pooling in `finish`, the whole map never leaves the cache.
pub(super) fn convolve(g: &Geometry, input: &[f32], weights: &Packed, finish: Option<&Finish>) -> Vec<f32> {
    let (pixels, patches) = (g.output_pixels(), Patches::new(g, input));
    let fill = |first: usize, output: &mut [f32]| {
        let count = output.len() / g.out_channels;
        patches.with(first, count, |patches| {
            multiply(output, matrix(patches, count, g.patch_len(), g.patch_len()), weights)
        });
        finish.inspect(|finish| finish.apply(first * g.out_channels, output));
    };
    if finish.is_some_and(|finish| finish.pool) {
        let (halving, [height, width]) = (g.halving(), g.output);
        return by_pieces(repeat_n(width / 2 * g.out_channels, height / 2 * g.batch), |line, output| {
            let mut pair = Scratch::new(2 * width * g.out_channels);
            fill((line / (height / 2) * height + line % (height / 2) * 2) * width, &mut pair);
            pool::max_of_line(&halving, &pair, 0, output);
        });
    }
    // Equal pieces, an even number of them, so that a small layer still loads two cores alike.
    let pieces = if pixels <= ROWS / 2 { 1 } else { pixels.div_ceil(ROWS).next_multiple_of(2) };
    let rows = pixels.div_ceil(pieces).next_multiple_of(6);
    by_pieces(chunks(pixels * g.out_channels, rows * g.out_channels), |piece, output| fill(piece * rows, output))
}

pub(super) fn weight_gradient(g: &Geometry, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (pixels, outputs, rows, patches) = (g.output_pixels(), g.out_channels, 256, Patches::new(g, input));
    // The transposed factor is slow to pack, so it should be the narrower one.
    let swapped = outputs < g.patch_len();
    let sum = sum_over(pixels.div_ceil(rows), g.patch_len() * outputs, |piece, sum| {
        let (first, count) = (piece * rows, rows.min(pixels - piece * rows));
        let gradient = matrix(&gradient[first * outputs..], count, outputs, outputs);
        patches.with(first, count, |patches| match matrix(patches, count, g.patch_len(), g.patch_len()) {
            patches if swapped => add_transposed_product(sum, gradient, patches),
            patches => add_transposed_product(sum, patches, gradient),
        });
    });
    if swapped { transpose(&[&sum], g.patch_len()) } else { sum }
}

pub(super) fn input_gradient(g: &Geometry, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (frame, outputs, image_pixels) = (Frame(*g), g.out_channels, g.output[0] * g.output[1]);
    // Weights of zero fill each run up to whole groups, so that adding them changes nothing.
    let (run, patch) = (frame.grouped_run(), frame.grouped_run() * g.kernel[0]);
    let mut filled = vec![0.0; patch * outputs];
    for (to, from) in filled.chunks_mut(run * outputs).zip(weights.chunks(frame.0.run() * outputs)) {
        to[..from.len()].copy_from_slice(from);
    }
    let weights = pack(matrix(&transpose(&[&filled], outputs), outputs, patch, patch));

    // Patches overlap, so an image belongs to one thread.
    let (mut result, images) = (buffer::zeros(g.batch * g.image_len()), (ROWS / image_pixels).max(1));
    let gradients = gradient.par_chunks(images * image_pixels * outputs);
    result.par_chunks_mut(images * g.image_len()).zip(gradients).for_each(|(result, gradient)| {
        let mut sums = Scratch::new(images * g.padded_len() + GROUP);
        sums.fill(0.0);
        for (piece, gradient) in gradient.chunks(ROWS * outputs).enumerate() {
            let count = gradient.len() / outputs;
            let mut patches = Scratch::new(count * patch);
            multiply(&mut patches, matrix(gradient, count, outputs, outputs), &weights);
            let (sums, patches) = (&mut *sums, &*patches);
            frame.for_each_run(
                piece * ROWS,
                count,
                run,
                #[inline(always)]
                move |in_frames, in_patches, len| {
                    let (sums, terms) = (&mut sums[in_frames..in_frames + len], &patches[in_patches..in_patches + len]);
                    for (sums, terms) in sums.as_chunks_mut::<GROUP>().0.iter_mut().zip(terms.as_chunks::<GROUP>().0) {
                        *sums = std::array::from_fn(|lane| sums[lane] + terms[lane]);
                    }
                },
            );
        }
        for (line, row) in result.chunks_mut(g.input[1] * g.in_channels).enumerate() {
            row.copy_from_slice(&sums[frame.start_of(line)..][..row.len()]);
        }
    });
    result
}

/// The layout of an input image with its padding around it.
#[derive(Clone, Copy)]
struct Frame(Geometry);

impl Frame {
    fn grouped_run(&self) -> usize {
        self.0.run().next_multiple_of(GROUP)
    }

    /// Where a row of pixels starts, counting rows through the batch.
    fn start_of(&self, line: usize) -> usize {
        let Geometry { input: [height, _], padding, in_channels, .. } = self.0;
        line / height * self.0.padded_len()
            + (line % height + padding[0]) * self.0.padded_row_len()
            + padding[1] * in_channels
    }

    /// Calls `visit(offset in the frames, offset in the patches, grouped length)` for each run of the patches of `count`
    /// output pixels from `first` on, in order. A patch's runs start `run_stride` apart.
    #[inline(always)]
    fn for_each_run(self, first: usize, count: usize, run_stride: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let mut walk = {
            #[inline(always)]
            move |len: usize| {
                let (Self(g), row_len, mut in_patches) = (self, self.0.padded_row_len(), 0);
                for line in first / g.output[1]..(first + count).div_ceil(g.output[1]) {
                    let top = line / g.output[0] * self.0.padded_len() + line % g.output[0] * g.stride * row_len;
                    let start = line * g.output[1];
                    for x in first.saturating_sub(start)..g.output[1].min(first + count - start) {
                        for row in 0..g.kernel[0] {
                            visit(top + row * row_len + x * g.stride * g.in_channels, in_patches, len);
                            in_patches += run_stride;
                        }
                    }
                }
            }
        };
        // A first layer's runs are so short that a loop over them would cost more than their numbers.
        vectorised(
            #[inline(always)]
            move || match self.grouped_run() / GROUP {
                1 => walk(GROUP),
                2 => walk(2 * GROUP),
                3 => walk(3 * GROUP),
                groups => walk(groups * GROUP),
            },
        );
    }
}

/// The patches of a batch, made a few at a time.
enum Patches<'a> {
    /// Of a 1×1 kernel at stride 1, which are the pixels.
    Pixels {
        input: &'a [f32],
        channels: usize,
    },
    Framed(Frame, Scratch),
}

impl<'a> Patches<'a> {
    fn new(g: &Geometry, input: &'a [f32]) -> Self {
        if g.is_pointwise() {
            return Self::Pixels { input, channels: g.in_channels };
        }
        let frame = Frame(*g);
        let mut frames = Scratch::new(g.batch * g.padded_len() + GROUP);
        frames.par_chunks_mut(g.padded_len()).zip(input.par_chunks(g.image_len())).for_each(|(framed, image)| {
            let mut done = 0;
            for (line, row) in image.chunks(g.input[1] * g.in_channels).enumerate() {
                let start = frame.start_of(line);
                framed[done..start].fill(0.0);
                done = start + row.len();
                framed[start..done].copy_from_slice(row);
            }
            framed[done..].fill(0.0);
        });
        Self::Framed(frame, frames)
    }

    /// Gives `work` the patches of `count` output pixels from `first` on.
    fn with(&self, first: usize, count: usize, work: impl FnOnce(&[f32])) {
        match self {
            &Self::Pixels { input, channels } => work(&input[first * channels..][..count * channels]),
            Self::Framed(frame, frames) => {
                let patch = frame.0.patch_len();
                let mut scratch = Scratch::new(count * patch + GROUP);
                let (patches, frames) = (&mut *scratch, &**frames);
                // What a run's last group copies too much, the next run overwrites.
                frame.for_each_run(
                    first,
                    count,
                    frame.0.run(),
                    #[inline(always)]
                    move |from, to, len| patches[to..to + len].copy_from_slice(&frames[from..from + len]),
                );
                work(&scratch[..count * patch]);
            }
        }
    }
}
