//! Convolution and its two gradients, by whichever algorithm suits the layer.
//!
//! Weights are `[rows, columns, inputs, outputs]`.

use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{Packed, matrix, pack};
use super::winograd::{self, Tile};
use super::{int8, patches, pool};

/// What it costs, in multiply-adds, to bring one prepared weight to the processor.
const READING_COST: usize = 12;

/// How a convolution is turned into matrix products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    Patches,
    Winograd(Tile),
}

impl Algorithm {
    /// The quickest for weights that are prepared once and then only read.
    fn for_inference(geometry: &Geometry) -> Self {
        // Each choice keeps its own copy of the weights, so there is one for single frames and one for batches.
        let batch = if geometry.batch < 4 { 1 } else { 8 };
        Self::cheapest(&Geometry { batch, ..*geometry }, &Tile::ALL, READING_COST)
    }

    /// The quickest for weights that are prepared anew each time.
    pub fn for_training(geometry: &Geometry) -> Self {
        // The largest tile rounds too coarsely for gradients.
        Self::cheapest(geometry, &Tile::ALL[..3], 60)
    }

    fn cheapest(geometry: &Geometry, tiles: &[Tile], weight_cost: usize) -> Self {
        let tiles = if winograd::suits(geometry) { tiles } else { &[] };
        let all = tiles.iter().map(|&tile| Self::Winograd(tile)).chain([Self::Patches]);
        all.min_by_key(|algorithm| algorithm.cost(geometry, weight_cost)).unwrap_or(Self::Patches)
    }

    /// In multiply-adds of floats; `weight_cost` is that of each prepared weight.
    fn cost(self, g: &Geometry, weight_cost: usize) -> usize {
        const TRANSFORM_COST: usize = 20;
        let Geometry { batch, output, in_channels, out_channels, .. } = *g;
        let (weights, patch_weights) = (in_channels * out_channels, g.patch_len() * out_channels);
        match self {
            Self::Patches => patch_weights * (g.output_pixels() + weight_cost),
            Self::Winograd(tile) => {
                let tiles = batch * output[0].div_ceil(tile.side()) * output[1].div_ceil(tile.side());
                let per_tile = weights + TRANSFORM_COST * (in_channels + out_channels);
                tile.positions() * (tiles * per_tile + weight_cost * weights)
            }
        }
    }
}

/// Weights laid out for one algorithm.
pub(crate) enum Filter {
    Patches(Packed),
    Winograd(Tile, Vec<Packed>),
}

impl Filter {
    pub fn new(algorithm: Algorithm, geometry: &Geometry, weights: &[f32]) -> Self {
        let outputs = geometry.out_channels;
        match algorithm {
            Algorithm::Patches => Self::Patches(pack(matrix(weights, geometry.patch_len(), outputs, outputs))),
            Algorithm::Winograd(tile) => Self::Winograd(tile, winograd::prepare(tile, geometry, weights)),
        }
    }

    pub fn convolve(&self, g: &Geometry, input: &[f32], finish: Option<&Finish>) -> Vec<f32> {
        match self {
            Self::Patches(weights) => patches::convolve(g, input, weights, finish),
            Self::Winograd(tile, weights) => pooled(g, winograd::convolve(*tile, g, input, weights, finish), finish),
        }
    }
}

/// The numbers that a network multiplies in inference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Precision {
    Floats,
    /// `has_means` says that much of each channel is its mean, as after a ReLU. A transformer's are centred.
    Bytes {
        has_means: bool,
    },
}

/// How a layer is computed in inference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Floats(Algorithm),
    Bytes { has_means: bool },
}

impl Arithmetic {
    /// Whether a layer is rounded depends on neither the batch nor the processor, or an answer would.
    pub fn new(geometry: &Geometry, precision: Precision) -> Self {
        match precision {
            Precision::Bytes { has_means } if int8::suits(geometry) => Self::Bytes { has_means },
            _ => Self::Floats(Algorithm::for_inference(geometry)),
        }
    }
}

/// Weights laid out for one arithmetic.
pub(crate) enum FrozenFilter {
    Floats(Filter),
    Bytes(int8::Weights),
}

impl FrozenFilter {
    pub fn new(arithmetic: Arithmetic, geometry: &Geometry, weights: &[f32]) -> Self {
        match arithmetic {
            Arithmetic::Floats(algorithm) => Self::Floats(Filter::new(algorithm, geometry, weights)),
            Arithmetic::Bytes { has_means } => Self::Bytes(int8::Weights::new(geometry, weights, has_means)),
        }
    }

    pub fn convolve(&self, g: &Geometry, input: &[f32], finish: &Finish) -> Vec<f32> {
        match self {
            Self::Floats(filter) => filter.convolve(g, input, Some(finish)),
            Self::Bytes(weights) => pooled(g, weights.convolve(g, input, finish), Some(finish)),
        }
    }
}

fn pooled(g: &Geometry, output: Vec<f32>, finish: Option<&Finish>) -> Vec<f32> {
    if finish.is_some_and(|finish| finish.pool) { pool::max(&g.halving(), &output) } else { output }
}

/// The gradient of the input, which is also the transposed convolution of `gradient`.
pub(crate) fn input_gradient(algorithm: Algorithm, geometry: &Geometry, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
    match algorithm {
        Algorithm::Patches => patches::input_gradient(geometry, weights, gradient),
        Algorithm::Winograd(_) => {
            let (geometry, weights) = winograd::reversed(geometry, weights);
            Filter::new(algorithm, &geometry, &weights).convolve(&geometry, gradient, None)
        }
    }
}

pub(crate) fn weight_gradient(algorithm: Algorithm, geometry: &Geometry, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    match algorithm {
        Algorithm::Patches => patches::weight_gradient(geometry, input, gradient),
        Algorithm::Winograd(tile) => winograd::weight_gradient(tile, geometry, input, gradient),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::finish::Activation;
    use crate::testing::{assert_close, noise, seeded};

    /// The output and both gradients, one multiplication at a time.
    fn naive(g: &Geometry, input: &[f32], weights: &[f32], gradient: &[f32]) -> [Vec<f32>; 3] {
        let [mut output, mut of_input, mut of_weights] = [gradient, input, weights].map(|like| vec![0.0; like.len()]);
        for pixel in 0..g.output_pixels() {
            let (image, y, x) =
                (pixel / g.output[1] / g.output[0], pixel / g.output[1] % g.output[0], pixel % g.output[1]);
            for tap in 0..g.kernel[0] * g.kernel[1] {
                let row = (y * g.stride + tap / g.kernel[1]).wrapping_sub(g.padding[0]);
                let column = (x * g.stride + tap % g.kernel[1]).wrapping_sub(g.padding[1]);
                if row >= g.input[0] || column >= g.input[1] {
                    continue;
                }
                for (from, to) in (0..g.in_channels).flat_map(|from| (0..g.out_channels).map(move |to| (from, to))) {
                    let i = ((image * g.input[0] + row) * g.input[1] + column) * g.in_channels + from;
                    let (w, o) = ((tap * g.in_channels + from) * g.out_channels + to, pixel * g.out_channels + to);
                    output[o] += input[i] * weights[w];
                    of_input[i] += gradient[o] * weights[w];
                    of_weights[w] += gradient[o] * input[i];
                }
            }
        }
        [output, of_input, of_weights]
    }

    /// The geometry with sizes that fit, and an input, weights and a gradient for it.
    fn case(mut g: Geometry) -> (Geometry, [Vec<f32>; 3]) {
        g.input = [0, 1].map(|axis| g.input[axis].max(g.kernel[axis]));
        g.output = [0, 1].map(|axis| (g.input[axis] + 2 * g.padding[axis] - g.kernel[axis]) / g.stride + 1);
        (g, [noise(&g.input_shape(), 1), noise(&[g.patch_len(), g.out_channels], 2), noise(&g.output_shape(), 3)])
    }

    fn check(algorithm: Algorithm, g: Geometry) {
        let (g, [input, weights, gradient]) = case(g);
        let [output, of_input, of_weights] = naive(&g, &input, &weights, &gradient);
        assert_close(&Filter::new(algorithm, &g, &weights).convolve(&g, &input, None), &output, 2e-5);
        assert_close(&input_gradient(algorithm, &g, &weights, &gradient), &of_input, 2e-5);
        assert_close(&weight_gradient(algorithm, &g, &input, &gradient), &of_weights, 2e-5);
    }

    proptest! {
        #![proptest_config(seeded(48))]

        #[test]
        fn patches_match_the_naive_kernel(
            batch in 1..4usize, input in [1..24usize, 1..24], kernel in [1..8usize, 1..8], padding in [0..4usize, 0..4],
            stride in 1..4usize, in_channels in 1..12usize, out_channels in 1..20usize,
        ) {
            let padding = [0, 1].map(|axis| padding[axis].min(kernel[axis] - 1));
            let output = [0, 0];
            check(Algorithm::Patches, Geometry { batch, input, output, kernel, padding, stride, in_channels, out_channels });
        }

        #[test]
        fn int8_stays_near_the_naive_kernel_whatever_else_is_in_the_batch(
            input in [3..24usize, 3..24], kernel in [1..4usize, 1..4], stride in 1..3usize, in_channels in 1..160usize,
            strips in 1..7usize, has_means: bool,
        ) {
            let (padding, out_channels) = (kernel.map(|side| side / 2), 16 * strips);
            let (g, [mut input, weights, gradient]) =
                case(Geometry { batch: 2, input, output: [0, 0], kernel, padding, stride, in_channels, out_channels });
            input[..g.image_len()].iter_mut().for_each(|value| *value = 1000.0 * value.max(0.0));
            let (scale, shift) = (vec![1.0; out_channels], vec![0.0; out_channels]);
            let finish = Finish { scale: &scale, shift: &shift, residual: None, activation: Activation::NONE, pool: false };
            let found = FrozenFilter::new(Arithmetic::Bytes { has_means }, &g, &weights).convolve(&g, &input, &finish);
            let [expected, ..] = naive(&g, &input, &weights, &gradient);
            for (found, expected) in found.chunks(found.len() / 2).zip(expected.chunks(found.len() / 2)) {
                assert_close(found, expected, 0.02);
            }
        }

        #[test]
        fn every_winograd_tile_matches_the_naive_kernel(
            tile in 0..4usize, batch in 1..6usize, input in [1..34usize, 1..34], padding in [0..3usize, 0..3],
            channels in [1..3usize, 1..4],
        ) {
            let ([in_channels, out_channels], output, kernel) = (channels.map(|count| 16 * count), [0, 0], [3, 3]);
            let geometry = Geometry { batch, input, output, kernel, padding, stride: 1, in_channels, out_channels };
            check(Algorithm::Winograd(Tile::ALL[tile]), geometry);
        }
    }
}
