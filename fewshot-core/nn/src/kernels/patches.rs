//! Any convolution as a matrix product, with one row for the patch under each output pixel.

use rayon::prelude::*;

use super::buffer::{self, Scratch};
use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{Matrix, Packed, add_transposed_product, matrix, multiply, pack};
use super::{sum_over, vectorised};

/// Patches in one product: a multiple of the kernels' six rows that stays in the cache.
const ROWS: usize = 132;

pub(super) fn convolve(g: &Geometry, input: &[f32], weights: &Packed, finish: Option<&Finish>, output: &mut [f32]) {
    // Equal pieces, an even number of them, so that a small layer still loads two cores alike.
    let pixels = g.output_pixels();
    let pieces = if pixels <= ROWS / 2 { 1 } else { pixels.div_ceil(ROWS).next_multiple_of(2) };
    let rows = pixels.div_ceil(pieces).next_multiple_of(6);
    output.par_chunks_mut(rows * g.out_channels).enumerate().for_each(|(piece, output)| {
        with_patches(g, input, piece * rows, output.len() / g.out_channels, |patches| {
            multiply(output, patches, weights)
        });
        if let Some(finish) = finish {
            finish.apply(piece * rows * g.out_channels, output);
        }
    });
}

pub(super) fn weight_gradient(g: &Geometry, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (pixels, outputs, rows) = (g.output_pixels(), g.out_channels, 256);
    sum_over(pixels.div_ceil(rows), g.patch_len() * outputs, |piece, sum| {
        let (first, count) = (piece * rows, rows.min(pixels - piece * rows));
        let gradient = matrix(&gradient[first * outputs..], count, outputs, outputs);
        with_patches(g, input, first, count, |patches| add_transposed_product(sum, patches, gradient));
    })
}

pub(super) fn input_gradient(g: &Geometry, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (patch, outputs, image_pixels) = (g.patch_len(), g.out_channels, g.output[0] * g.output[1]);
    let weights = pack(matrix(weights, patch, outputs, outputs).transposed());
    let mut result = buffer::zeros(g.batch * g.image_len());
    // Patches overlap, so an image belongs to one thread.
    let images = (ROWS / image_pixels).max(1);
    let groups =
        result.par_chunks_mut(images * g.image_len()).zip(gradient.par_chunks(images * image_pixels * outputs));
    groups.for_each(|(result, gradient)| {
        for (piece, gradient) in gradient.chunks(ROWS * outputs).enumerate() {
            let count = gradient.len() / outputs;
            let mut patches = Scratch::new(count * patch);
            multiply(&mut patches, matrix(gradient, count, outputs, outputs), &weights);
            let patches = &*patches;
            for_each_run(
                g,
                piece * ROWS,
                count,
                #[inline(always)]
                |in_image, in_patches, len| {
                    for (sum, term) in result[in_image..][..len].iter_mut().zip(&patches[in_patches..][..len]) {
                        *sum += term;
                    }
                },
            );
        }
    });
    result
}

/// Gives `work` the patches of `count` output pixels from `first` on.
fn with_patches(g: &Geometry, input: &[f32], first: usize, count: usize, work: impl FnOnce(Matrix<f32>)) {
    let patch = g.patch_len();
    if g.kernel == [1, 1] && g.stride == 1 {
        return work(matrix(&input[first * patch..], count, patch, patch));
    }
    let mut scratch = Scratch::new(count * patch);
    let patches = &mut *scratch;
    if g.padding != [0, 0] {
        patches.fill(0.0);
    }
    for_each_run(
        g,
        first,
        count,
        #[inline(always)]
        |in_image, in_patches, len| copy(&mut patches[in_patches..][..len], &input[in_image..][..len]),
    );
    work(matrix(patches, count, patch, patch));
}

/// The first layer's runs are so short that a call to `memcpy` would cost as much as their share of the product.
#[inline(always)]
fn copy(to: &mut [f32], from: &[f32]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [f32], from: &[f32]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..][..N].copy_from_slice(&from[tail..][..N]);
    }
    match from.len() {
        2..4 => both_ends::<2>(to, from),
        4..8 => both_ends::<4>(to, from),
        8..16 => both_ends::<8>(to, from),
        16..32 => both_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// Calls `visit(offset in the images, offset in the patches, length)` for each row of each patch, less its padding.
#[inline(always)]
fn for_each_run(g: &Geometry, first: usize, count: usize, mut visit: impl FnMut(usize, usize, usize)) {
    let g = *g;
    let (channels, patch) = (g.in_channels, g.patch_len());
    vectorised(
        #[inline(always)]
        || {
            for line in first / g.output[1]..(first + count).div_ceil(g.output[1]) {
                let (image, (rows, above)) = (line / g.output[0], g.covered(0, line % g.output[0]));
                let start = line * g.output[1];
                for pixel in start.max(first)..(start + g.output[1]).min(first + count) {
                    let (columns, before) = g.covered(1, pixel - start);
                    let mut in_image = ((image * g.input[0] + rows.start) * g.input[1] + columns.start) * channels;
                    let mut in_patches = (pixel - first) * patch + (above * g.kernel[1] + before) * channels;
                    for _ in rows.clone() {
                        visit(in_image, in_patches, columns.len() * channels);
                        in_image += g.input[1] * channels;
                        in_patches += g.kernel[1] * channels;
                    }
                }
            }
        },
    );
}
