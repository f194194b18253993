//! 3×3 convolution with up to 4.6× fewer multiplications, by Winograd's minimal filtering.
//!
//! The output is cut into tiles of side `M`, each computed from `N × N` inputs, `N = M + 2`. Once transformed, each of
//! the `N²` positions is a matrix product of its own: tiles × input channels by input × output channels. A *band* is a
//! row of tiles in one image, and a *block* is as many bands as are transformed and multiplied together.

mod matrices;
mod sandwich;

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::{self, LINE, Scratch, by_pieces, chunks};
use super::finish::Finish;
use super::geometry::Geometry;
use super::matmul::{Matrix, Packed, add_transposed_product, matrix, multiply, pack};
use super::{sum_over, transpose};
use matrices::{powers, transposed};
use sandwich::{LANES, sandwich};

/// The side of an output tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile(usize);

impl Tile {
    pub const ALL: [Self; 4] = [Self(2), Self(3), Self(4), Self(5)];

    pub fn side(self) -> usize {
        self.0
    }

    pub fn positions(self) -> usize {
        (self.0 + 2).pow(2)
    }
}

macro_rules! with_tile {
    ($tile:expr, $geometry:expr, $($call:tt)*) => {
        match $tile.0 {
            2 => Tiling::<2, 4>::new($geometry).$($call)*,
            3 => Tiling::<3, 5>::new($geometry).$($call)*,
            4 => Tiling::<4, 6>::new($geometry).$($call)*,
            _ => Tiling::<5, 7>::new($geometry).$($call)*,
        }
    };
}

pub(super) fn suits(g: &Geometry) -> bool {
    g.kernel == [3, 3] && g.stride == 1 && g.in_channels.is_multiple_of(LANES) && g.out_channels.is_multiple_of(LANES)
}

/// One matrix of transformed weights for each position.
pub(super) fn prepare(tile: Tile, g: &Geometry, weights: &[f32]) -> Vec<Packed> {
    with_tile!(tile, g, prepare(weights))
}

pub(super) fn convolve(
    tile: Tile,
    g: &Geometry,
    input: &[f32],
    weights: &[Packed],
    finish: Option<&Finish>,
) -> Vec<f32> {
    with_tile!(tile, g, convolve(input, weights, finish))
}

pub(super) fn weight_gradient(tile: Tile, g: &Geometry, input: &[f32], gradient: &[f32]) -> Vec<f32> {
    with_tile!(tile, g, weight_gradient(input, gradient))
}

/// The convolution that carries gradients back: the kernel turned by 180°, inputs and outputs swapped.
pub(super) fn reversed(g: &Geometry, weights: &[f32]) -> (Geometry, Vec<f32>) {
    let (inputs, outputs) = (g.in_channels, g.out_channels);
    let turned = transpose(&weights.chunks(inputs * outputs).rev().collect::<Vec<_>>(), outputs);
    let padding = g.padding.map(|padding| 2 - padding);
    (Geometry { input: g.output, output: g.input, in_channels: outputs, out_channels: inputs, padding, ..*g }, turned)
}

/// Transformed tiles or weights: a row for each, holding the channels of one position after another.
struct Transformed {
    values: Scratch,
    rows: usize,
    channels: usize,
    row_len: usize,
}

impl Transformed {
    fn new(rows: usize, positions: usize, channels: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        // The extra line keeps rows from competing for the same sets of the cache.
        let row_len = positions * channels + LINE;
        let mut values = Scratch::new(rows * row_len);
        let least = (1 << 15) / row_len + 1;
        values.par_chunks_mut(row_len).enumerate().with_min_len(least).for_each(|(index, row)| fill(index, row));
        Self { values, rows, channels, row_len }
    }

    fn at(&self, position: usize) -> Matrix<'_, f32> {
        matrix(&self.values[position * self.channels..], self.rows, self.channels, self.row_len)
    }
}

struct Tiling<const M: usize, const N: usize> {
    g: Geometry,
    /// Bands in an image.
    down: usize,
    /// Tiles in a band.
    across: usize,
    /// What a tile reads outside the image.
    zeros: Vec<f32>,
}

impl<const M: usize, const N: usize> Tiling<M, N> {
    fn new(g: &Geometry) -> Self {
        let zeros = vec![0.0; g.in_channels.max(g.out_channels)];
        Self { g: *g, down: g.output[0].div_ceil(M), across: g.output[1].div_ceil(M), zeros }
    }

    /// Equal blocks of about `tiles` tiles.
    fn bands_per_block(&self, tiles: usize) -> usize {
        let bands = self.g.batch * self.down;
        bands.div_ceil(bands.div_ceil(tiles.div_ceil(self.across)))
    }

    /// Transforms the `C × C` pixels of each tile in some bands, taken from images of a `shape` and `padding`.
    fn transform<const C: usize>(
        &self,
        matrix: impl Fn() -> [[f32; C]; N] + Sync + Copy,
        bands: Range<usize>,
        images: &[f32],
        [_, height, width, channels]: [usize; 4],
        padding: [usize; 2],
    ) -> Transformed {
        Transformed::new(bands.len() * self.across, N * N, channels, |tile, target| {
            let band = bands.start + tile / self.across;
            let image = &images[band / self.down * height * width * channels..];
            let top = (band % self.down * M).wrapping_sub(padding[0]);
            let left = (tile % self.across * M).wrapping_sub(padding[1]);
            let pixel = |row: usize, column: usize| match (top.wrapping_add(row), left.wrapping_add(column)) {
                (y, x) if y < height && x < width => &image[(y * width + x) * channels..],
                _ => &self.zeros[..],
            };
            sandwich(matrix, channels, pixel, target, |row, column| Some((row * N + column) * channels));
        })
    }

    fn transform_input(&self, bands: Range<usize>, input: &[f32]) -> Transformed {
        self.transform(|| const { matrices::input::<N>() }, bands, input, self.g.input_shape(), self.g.padding)
    }

    fn prepare(&self, weights: &[f32]) -> Vec<Packed> {
        let (inputs, outputs) = (self.g.in_channels, self.g.out_channels);
        let transformed = Transformed::new(inputs, N * N, outputs, |input, target| {
            let tap = |row, column| &weights[((row * 3 + column) * inputs + input) * outputs..];
            let place = |row, column| Some((row * N + column) * outputs);
            sandwich(|| const { powers::<N, 3>(true) }, outputs, tap, target, place);
        });
        let halves = [0..N * N / 2, N * N / 2..N * N].into_par_iter().flat_map_iter(|positions| {
            buffer::make_room(positions.len() * inputs * outputs);
            positions.map(|position| pack(transformed.at(position)))
        });
        halves.collect()
    }

    fn convolve(&self, input: &[f32], weights: &[Packed], finish: Option<&Finish>) -> Vec<f32> {
        let [_, height, width, channels] = self.g.output_shape();
        let (row_len, image_len) = (width * channels, height * width * channels);
        let band_lens = Vec::from_iter(chunks(image_len, M * row_len)).repeat(self.g.batch);
        // A block should stay in the cache, but must be large enough to be worth reading all the weights for.
        let per_block = self.bands_per_block((self.g.in_channels.min(channels) / 2).clamp(24, 192));
        by_pieces(band_lens.chunks(per_block).map(|lens| lens.iter().sum()), |block, mut output| {
            let first = block * per_block;
            let lens = band_lens[first..].iter().take(per_block);
            let mut bands: Vec<_> = lens.filter_map(|&len| output.split_off_mut(..len)).collect();
            let tiles = self.transform_input(first..first + bands.len(), input);
            let (product_len, stride) = (tiles.rows * channels, tiles.rows * channels + LINE);
            let mut products = Scratch::new(N * N * stride);
            products.par_chunks_mut(stride).enumerate().with_min_len(4).for_each(|(position, product)| {
                multiply(&mut product[..product_len], tiles.at(position), &weights[position]);
            });
            let products = &*products;
            bands.par_iter_mut().enumerate().for_each(|(index, band)| {
                let rows = band.len() / row_len;
                for tile in 0..self.across {
                    let products = &products[(index * self.across + tile) * channels..];
                    let product = |row, column| &products[(row * N + column) * stride..];
                    let place = |y, column| {
                        let x = tile * M + column;
                        (y < rows && x < width).then_some(y * row_len + x * channels)
                    };
                    sandwich(|| const { transposed(powers::<N, M>(false)) }, channels, product, band, place);
                }
                if let Some(finish) = finish {
                    let (image, top) = ((first + index) / self.down, (first + index) % self.down * M);
                    finish.apply(image * image_len + top * row_len, band);
                }
            });
        })
    }

    /// The same three steps, each by its adjoint.
    fn weight_gradient(&self, input: &[f32], gradient: &[f32]) -> Vec<f32> {
        let (bands, per_block) = (self.g.batch * self.down, self.bands_per_block(192));
        let weights = self.g.in_channels * self.g.out_channels;
        let stride = weights + LINE;
        let sums = sum_over(bands.div_ceil(per_block), N * N * stride, |block, sums| {
            let bands = block * per_block..bands.min((block + 1) * per_block);
            let tiles = self.transform_input(bands.clone(), input);
            let spread = || const { powers::<N, M>(false) };
            let gradient = self.transform(spread, bands, gradient, self.g.output_shape(), [0, 0]);
            sums.par_chunks_mut(stride).enumerate().for_each(|(position, sum)| {
                add_transposed_product(&mut sum[..weights], tiles.at(position), gradient.at(position));
            });
        });
        let mut result = buffer::zeros(9 * weights);
        let sum = |row, column| &sums[(row * N + column) * stride..];
        let place = |row, column| Some((row * 3 + column) * weights);
        sandwich(|| const { transposed(powers::<N, 3>(true)) }, weights, sum, &mut result, place);
        result
    }
}
