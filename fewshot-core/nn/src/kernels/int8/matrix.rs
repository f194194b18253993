//! Weights as bytes, in the order that the product reads them.

use rayon::prelude::*;

use super::ROUNDER;
use crate::kernels::buffer::Aligned;
use crate::kernels::geometry::Geometry;
use crate::kernels::vectorised;

/// The bytes that one lane of a dot product multiplies and sums.
pub(super) const QUAD: usize = 4;
/// The outputs whose weights lie together. A quad for each of them fills a cache line.
pub(super) const STRIP: usize = 16;
/// The most that a weight, or a pair of neighbours, reaches before rounding, which may add a step to each.
///
/// Processors without a dot product of bytes sum each pair's products in 16 bits, which hold 255 × 128.
const MOST: f32 = 125.9;

/// A kernel as `[strip][row of the kernel][quad of that row][output in the strip][byte]`. Zeros fill a row's last quad.
pub(super) struct Matrix {
    pub quads: Aligned,
    /// What a step stands for, in each output.
    pub scales: Vec<f32>,
    /// The sum of each output's bytes.
    pub sums: Vec<i32>,
}

impl Matrix {
    /// Rounds a kernel, passing each tap's error on to the next, whose pixel is much the same. Also gives what is left,
    /// as `[input][output]`.
    pub fn round(g: &Geometry, weights: &[f32]) -> (Self, Vec<f32>) {
        let (outputs, strip_len) = (g.out_channels, g.kernel[0] * g.run().div_ceil(QUAD) * STRIP);
        let scales = scales(g, weights);
        let (mut quads, mut sums) = (Aligned::zeros(outputs / STRIP * strip_len), vec![0; outputs]);
        let strips = quads.par_chunks_mut(strip_len).zip(sums.as_chunks_mut().0).zip(scales.as_chunks().0);
        let errors: Vec<_> = strips
            .enumerate()
            .map(|(strip, ((quads, sums), scales))| {
                round_strip(g, &weights[strip * STRIP..], scales, bytemuck::cast_slice_mut(quads), sums)
            })
            .collect();
        let lost = Vec::from_iter((0..g.in_channels).flat_map(|input| errors.iter().map(move |strip| strip[input])));
        (Self { quads, scales, sums }, lost.into_flattened())
    }
}

fn scales(g: &Geometry, weights: &[f32]) -> Vec<f32> {
    let (outputs, mut largest) = (g.out_channels, vec![0f32; g.out_channels]);
    vectorised(
        #[inline(always)]
        || {
            for pair in weights.chunks(g.run() * outputs).flat_map(|run| run.chunks(2 * outputs)) {
                let (first, last) = (&pair[..outputs], &pair[pair.len() - outputs..]);
                for ((largest, a), b) in largest.iter_mut().zip(first).zip(last) {
                    *largest = largest.max(a.abs()).max(b.abs()).max((a + b).abs());
                }
            }
        },
    );
    largest.into_iter().map(|largest| (largest / MOST).max(f32::MIN_POSITIVE)).collect()
}

/// Rounds the first outputs of `weights` into zeroed `lines`, and gives each input's error.
fn round_strip(
    g: &Geometry,
    weights: &[f32],
    scales: &[f32; STRIP],
    lines: &mut [[u32; STRIP]],
    sums: &mut [i32; STRIP],
) -> Vec<[f32; STRIP]> {
    let mut errors = vec![[0f32; STRIP]; g.in_channels];
    vectorised(
        #[inline(always)]
        || {
            let mut rows = weights.chunks(g.out_channels).filter_map(<[f32]>::first_chunk::<STRIP>);
            for lines in lines.chunks_mut(g.run().div_ceil(QUAD)) {
                for ((place, input), row) in (0..g.run()).zip((0..g.in_channels).cycle()).zip(&mut rows) {
                    let (row, error, line) = (*row, errors[input], lines[place / QUAD]);
                    let wanted: [f32; STRIP] = std::array::from_fn(|n| row[n] + error[n]);
                    let bytes: [i32; STRIP] =
                        std::array::from_fn(|n| i32::from((wanted[n] / scales[n] + ROUNDER).to_bits() as i8));
                    errors[input] = std::array::from_fn(|n| wanted[n] - bytes[n] as f32 * scales[n]);
                    *sums = std::array::from_fn(|n| sums[n] + bytes[n]);
                    lines[place / QUAD] =
                        std::array::from_fn(|n| line[n] | (u32::from(bytes[n] as u8) << (8 * (place % QUAD))).to_le());
                }
            }
        },
    );
    errors
}
