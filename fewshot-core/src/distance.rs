//! Distances between rows. Each is summed in a fixed order, so it is the same in any batch and on any thread.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

const LANES: usize = 32;
/// Few enough rows to stay in the cache while every query passes over them.
const BLOCK: usize = 16;

/// Squared Euclidean distances, queries × rows.
pub(crate) fn squared(queries: ArrayView2<f32>, rows: ArrayView2<f32>) -> Array2<f32> {
    pairwise(queries, rows, 0..rows.nrows(), squared_distance)
}

/// The Euclidean distance from each query to the nearest of the chosen rows.
pub(crate) fn nearest(queries: ArrayView2<f32>, rows: ArrayView2<f32>, chosen: &[usize]) -> Vec<f32> {
    let squared = pairwise(queries, rows, chosen.iter().copied(), squared_distance);
    squared.outer_iter().map(|squared| squared.fold(f32::MAX, |a, &b| a.min(b)).sqrt()).collect()
}

/// Σ weights·|a − b|, queries × rows.
pub(crate) fn weighted_l1(queries: ArrayView2<f32>, rows: ArrayView2<f32>, weights: &[f32]) -> Array2<f32> {
    pairwise(queries, rows, 0..rows.nrows(), |a, b| sum(a, b, weights, |a, b, weight| weight * (a - b).abs()))
}

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, a, |a, b, _| (a - b) * (a - b))
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, a, |a, b, _| a * b)
}

/// Adds each feature, with a random sign, to one of so many sums, which keeps the rows' distances roughly.
pub(crate) fn sketch(rows: ArrayView2<f32>, width: usize) -> Array2<f32> {
    let signs =
        Vec::from_iter((0..rows.ncols()).map(|n| if crate::mix_seed(0, n as u64) & 1 == 0 { 1.0 } else { -1.0 }));
    let (rows, mut sums) = (rows.as_standard_layout(), Array2::zeros((rows.nrows(), width)));
    for (row, mut sums) in rows.outer_iter().zip(sums.outer_iter_mut()) {
        for (values, signs) in row.as_slice().expect("standard layout").chunks(width).zip(signs.chunks(width)) {
            sums.iter_mut().zip(values).zip(signs).for_each(|((sum, value), sign)| *sum += sign * value);
        }
    }
    sums
}

/// The positions of the `count` smallest values, smallest first. The earlier of two equals comes first.
pub(crate) fn smallest(values: impl IntoIterator<Item = f32>, count: usize) -> Vec<usize> {
    let mut ranked: Vec<(usize, f32)> = values.into_iter().enumerate().collect();
    let order = |a: &(usize, f32), b: &(usize, f32)| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0));
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, order);
        ranked.truncate(count);
    }
    ranked.sort_unstable_by(order);
    ranked.into_iter().map(|(position, _)| position).collect()
}

fn pairwise(
    queries: ArrayView2<f32>,
    rows: ArrayView2<f32>,
    chosen: impl Iterator<Item = usize>,
    measure: impl Fn(&[f32], &[f32]) -> f32 + Sync,
) -> Array2<f32> {
    let (queries, rows) = (queries.as_standard_layout(), rows.as_standard_layout());
    let rows: Vec<&[f32]> = chosen.map(|row| rows.row(row).to_slice().expect("standard layout")).collect();
    let mut distances = Array2::zeros((queries.nrows(), rows.len()));
    let blocks: Vec<_> = distances.axis_chunks_iter_mut(Axis(1), BLOCK).zip(rows.chunks(BLOCK)).collect();
    blocks.into_par_iter().for_each(|(mut distances, rows)| {
        for ((query, row), distance) in distances.indexed_iter_mut() {
            *distance = measure(queries.row(query).to_slice().expect("standard layout"), rows[row]);
        }
    });
    distances
}

/// Σ term(a, b, c), in separate lanes so that the compiler may use the processor's widest vectors.
fn sum(a: &[f32], b: &[f32], c: &[f32], term: impl Fn(f32, f32, f32) -> f32) -> f32 {
    crate::augment::vectorised(
        #[inline(always)]
        || {
            let [(a, a_rest), (b, b_rest), (c, c_rest)] = [a, b, c].map(<[f32]>::as_chunks::<LANES>);
            let mut lanes = [0.0; LANES];
            for ((a, b), c) in a.iter().zip(b).zip(c) {
                for lane in 0..LANES {
                    lanes[lane] += term(a[lane], b[lane], c[lane]);
                }
            }
            let rest = a_rest.iter().zip(b_rest).zip(c_rest).map(|((&a, &b), &c)| term(a, b, c));
            lanes.into_iter().chain(rest).sum()
        },
    )
}
