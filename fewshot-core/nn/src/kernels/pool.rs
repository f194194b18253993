//! Pooling with any window, stride and padding.

use rayon::prelude::*;

use super::geometry::Geometry;
use super::{buffer, vectorised};

pub(crate) fn max(g: &Geometry, input: &[f32]) -> Vec<f32> {
    fold(g, input, f32::NEG_INFINITY, |best, value| {
        // A NaN must come through, and by its bits it does so without a masked store.
        let larger = if value > best { value } else { best };
        f32::from_bits(larger.to_bits() | u32::from(value.is_nan()).wrapping_neg())
    })
}

/// Padding counts as zeros, as in PyTorch.
pub(crate) fn mean(g: &Geometry, input: &[f32]) -> Vec<f32> {
    let share = 1.0 / (g.kernel[0] * g.kernel[1]) as f32;
    fold(g, input, 0.0, move |sum, value| sum + share * value)
}

fn fold(g: &Geometry, input: &[f32], start: f32, step: impl Fn(f32, f32) -> f32 + Sync + Copy) -> Vec<f32> {
    let channels = g.in_channels;
    let mut output = buffer::zeros(g.output_pixels() * channels);
    output.par_chunks_mut(g.output[1] * channels).enumerate().with_min_len(4).for_each(|(line, output)| {
        let image = &input[line / g.output[0] * g.image_len()..];
        vectorised(
            #[inline(always)]
            || {
                output.fill(start);
                for (x, output) in output.chunks_exact_mut(channels).enumerate() {
                    for offset in window(g, line % g.output[0], x) {
                        for (result, &value) in output.iter_mut().zip(&image[offset..][..channels]) {
                            *result = step(*result, value);
                        }
                    }
                }
            },
        );
    });
    output
}

/// Hands each gradient to the first of its window's largest inputs.
pub(crate) fn max_gradient(g: &Geometry, input: &[f32], output: &[f32], gradient: &[f32]) -> Vec<f32> {
    let (channels, image_pixels) = (g.in_channels, g.output[0] * g.output[1]);
    let mut result = buffer::zeros(input.len());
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
