//! Statistics of a network's feature maps.

use fewshot_core::augment::vectorised;
use fewshot_core::ndarray::{Array1, Array2, Array3, ArrayView3, Axis, s};
use serde::{Deserialize, Serialize};

const GRID: usize = 3;

/// What is kept of each channel of a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pooling {
    /// The mean over the frame.
    Mean,
    /// The standard deviation over the frame, which a small defect raises far more than the mean.
    Spread,
    /// The means in a 3 × 3 grid.
    Grid,
    /// The grid with mirrored cells averaged: corners, top and bottom, sides, and middle.
    FoldedGrid,
}

impl Pooling {
    /// Pools a map of rows × columns × channels.
    pub(super) fn apply(self, map: ArrayView3<f32>) -> Array1<f32> {
        match self {
            Self::Mean => mean(map),
            Self::Spread => {
                let squares = channel_sums(map, mean(map).to_vec(), |deviation| deviation * deviation);
                (squares / area(map)).sqrt()
            }
            Self::Grid => cell_means(map, (GRID, GRID)).into_flat(),
            Self::FoldedGrid => {
                let grid = cell_means(map, (GRID, GRID));
                let grid = &grid.slice(s![..2, .., ..]) + &grid.slice(s![1..;-1, .., ..]);
                (&grid.slice(s![.., ..2, ..]) + &grid.slice(s![.., 1..;-1, ..])).into_flat() / 4.0
            }
        }
    }
}

fn area(map: ArrayView3<f32>) -> f32 {
    (map.dim().0 * map.dim().1) as f32
}

fn mean(map: ArrayView3<f32>) -> Array1<f32> {
    channel_sums(map, vec![0.0; map.dim().2], |value| value) / area(map)
}

/// For each channel, the sum of `term(value − the channel's centre)`.
fn channel_sums(map: ArrayView3<f32>, centres: Vec<f32>, term: impl Fn(f32) -> f32) -> Array1<f32> {
    // A whole row at a time, since one pixel is too short for a quick loop.
    let (mut columns, centres) = (Array2::<f32>::zeros((map.dim().1, map.dim().2)), centres.repeat(map.dim().1));
    for row in map.outer_iter() {
        let (row, sums) = (row.as_standard_layout(), columns.as_slice_mut().expect("made above"));
        let terms = sums.iter_mut().zip(row.as_slice().expect("in standard layout")).zip(&centres);
        vectorised(
            #[inline(always)]
            || terms.for_each(|((sum, value), centre)| *sum += term(value - centre)),
        );
    }
    columns.sum_axis(Axis(0))
}

/// The means in a grid of so many rows and columns. Cells overlap where they do not divide a side, so that the grid stays
/// symmetric.
pub(super) fn cell_means(map: ArrayView3<f32>, (down, across): (usize, usize)) -> Array3<f32> {
    let (rows, columns, channels) = map.dim();
    if (rows, columns) == (down, across) {
        return map.to_owned();
    }
    let span = |cell: usize, cells: usize, side: usize| cell * side / cells..((cell + 1) * side).div_ceil(cells);
    let mut grid = Array3::zeros((down, across, channels));
    for (cell, mut means) in grid.rows_mut().into_iter().enumerate() {
        means.assign(&mean(map.slice(s![span(cell / across, down, rows), span(cell % across, across, columns), ..])));
    }
    grid
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poolings_of_a_ramp() {
        let map = Array3::from_shape_fn((3, 4, 2), |(row, column, channel)| (channel * (row * row + column)) as f32);
        let second_channel = |pooling: Pooling| pooling.apply(map.view()).slice(s![1..;2]).to_vec();
        assert!((second_channel(Pooling::Mean)[0] - 19.0 / 6.0).abs() < 1e-6);
        assert!((second_channel(Pooling::Spread)[0].powi(2) - (26.0 / 9.0 + 1.25)).abs() < 1e-5);
        assert_eq!(second_channel(Pooling::Grid), [0.5, 1.5, 2.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5]);
        assert_eq!(second_channel(Pooling::FoldedGrid), [3.5, 3.5, 2.5, 2.5]);
    }
}
