//! Pooling with any window, stride and padding.

use std::iter::repeat_n;

use rayon::prelude::*;

use super::buffer::{self, Scratch, by_pieces};
use super::geometry::Geometry;
use super::vectorised;

pub(crate) fn max(g: &Geometry, input: &[f32]) -> Vec<f32> {
    by_lines(g, input, max_of_line)
}

/// Row `y` of an image's output.
pub(super) fn max_of_line(g: &Geometry, image: &[f32], y: usize, output: &mut [f32]) {
    fold(g, image, y, output, |best, value| {
        // A NaN must come through, and by its bits it does so without a masked store.
        let larger = if value > best { value } else { best };
        f32::from_bits(larger.to_bits() | u32::from(value.is_nan()).wrapping_neg())
    });
}

/// Padding counts as zeros, as in PyTorch.
pub(crate) fn mean(g: &Geometry, input: &[f32]) -> Vec<f32> {
    let share = 1.0 / (g.kernel[0] * g.kernel[1]) as f32;
    by_lines(g, input, |g, image, y, output| {
        fold(g, image, y, output, |sum, value| sum + value);
        output.iter_mut().for_each(|sum| *sum *= share);
    })
}

fn by_lines(g: &Geometry, input: &[f32], fill: impl Fn(&Geometry, &[f32], usize, &mut [f32]) + Sync) -> Vec<f32> {
    by_pieces(repeat_n(g.output[1] * g.in_channels, g.batch * g.output[0]), |line, output| {
        fill(g, &input[line / g.output[0] * g.image_len()..], line % g.output[0], output);
    })
}

/// Folds the rows under the windows first, in one long loop, and then the columns.
fn fold(g: &Geometry, image: &[f32], y: usize, output: &mut [f32], step: impl Fn(f32, f32) -> f32) {
    let (channels, row_len) = (g.in_channels, g.input[1] * g.in_channels);
    let mut columns = Scratch::new(row_len);
    vectorised(
        #[inline(always)]
        move || {
            fold_rows(&mut columns, &image[g.covered(0, y).start * row_len..g.covered(0, y).end * row_len], &step);
            for (x, output) in output.chunks_exact_mut(channels).enumerate() {
                fold_rows(output, &columns[g.covered(1, x).start * channels..g.covered(1, x).end * channels], &step);
            }
        },
    );
}

/// Folds one or more rows as long as `result`.
#[inline(always)]
fn fold_rows(result: &mut [f32], rows: &[f32], step: &impl Fn(f32, f32) -> f32) {
    let (first, mut rest) = rows.split_at(result.len());
    match rest.split_off(..result.len()) {
        Some(second) => result.iter_mut().zip(first).zip(second).for_each(|((result, &a), &b)| *result = step(a, b)),
        None => result.copy_from_slice(first),
    }
    while let Some(row) = rest.split_off(..result.len()) {
        result.iter_mut().zip(row).for_each(|(result, &value)| *result = step(*result, value));
    }
}

/// Hands each gradient to the first of its window's largest inputs.
pub(crate) fn max_gradient(g: &Geometry, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (channels, image_pixels) = (g.in_channels, g.output[0] * g.output[1]);
    let (output, mut result) = (max(g, input), buffer::zeros(input.len()));
    result.par_chunks_mut(g.image_len()).zip(input.par_chunks(g.image_len())).enumerate().for_each(
        |(image, (result, input))| {
            let mut pending = vec![0.0; channels];
            vectorised(
                #[inline(always)]
                || {
                    for pixel in 0..image_pixels {
                        let start = (image * image_pixels + pixel) * channels;
                        pending.copy_from_slice(&gradient[start..][..channels]);
                        for offset in window(g, pixel / g.output[1], pixel % g.output[1]) {
                            let pairs = input[offset..].iter().zip(&output[start..]);
                            for ((sum, pending), (&value, &best)) in
                                result[offset..].iter_mut().zip(&mut pending).zip(pairs)
                            {
                                *sum += claim(pending, value, best);
                            }
                        }
                    }
                },
            );
        },
    );
    result
}

/// Takes a window's gradient if `value` is the one that the window picked, leaving none for an equal value.
#[inline(always)]
pub(super) fn claim(pending: &mut f32, value: f32, picked: f32) -> f32 {
    // Arithmetic, because a choice would compile to masked stores, which are very slow on AMD processors.
    let claimed = *pending * f32::from(value == picked);
    *pending -= claimed;
    claimed
}

/// Where in its image each pixel under a window starts.
#[inline(always)]
fn window(g: &Geometry, y: usize, x: usize) -> impl Iterator<Item = usize> {
    let (columns, width, channels) = (g.covered(1, x), g.input[1], g.in_channels);
    g.covered(0, y).flat_map(move |row| columns.clone().map(move |column| (row * width + column) * channels))
}
