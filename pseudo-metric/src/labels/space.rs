//! The few dimensions in which images are clustered.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::linalg::{leading_eigenpairs, lower_gram, mean_row, normalise_rows, product, select_rows};
use crate::{Result, check};

/// Directions followed beyond those wanted, which makes the wanted ones converge quickly.
const SPARE_DIRECTIONS: usize = 16;
const POWER_ITERATIONS: usize = 3;

/// Every row's coordinates on the leading principal axes of the `sample` rows, scaled to a mean variance of 1.
///
/// The axes come from randomised subspace iteration (Halko, Martinsson and Tropp), which never forms a covariance.
pub(super) fn principal_components(
    features: ArrayView2<f32>,
    sample: &[usize],
    dimensions: usize,
    normalise: bool,
    seed: u64,
) -> Result<Array2<f64>> {
    let examples = select_rows(features, sample);
    check::varied("target features", examples.view())?;
    // Dividing by the largest value keeps squares within single precision.
    let largest = examples.fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let centre = mean_row(examples.view()).mapv(|mean| mean as f32 / largest);
    let prepare = |rows: Array2<f32>| {
        let mut rows = rows / largest - &centre;
        if normalise {
            normalise_rows(&mut rows);
        }
        rows
    };
    let axes = principal_axes(prepare(examples).view(), dimensions, seed)?;
    let batches: Vec<_> = features.axis_chunks_iter(Axis(0), 512).collect();
    let projected: Vec<_> =
        batches.par_iter().map(|rows| product(prepare(rows.to_owned()).view(), axes.view())).collect();
    let mut points = Array2::zeros((features.nrows(), axes.ncols()));
    for (mut to, from) in points.axis_chunks_iter_mut(Axis(0), 512).zip(projected) {
        to.zip_mut_with(&from, |to, &from| *to = f64::from(from));
    }
    points -= &(points.sum_axis(Axis(0)) / features.nrows() as f64);
    let spread = crate::stats::mean(points.iter().map(|value| value * value)).sqrt();
    Ok(points / spread)
}

fn principal_axes(rows: ArrayView2<f32>, dimensions: usize, seed: u64) -> Result<Array2<f32>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let width = (dimensions + SPARE_DIRECTIONS).min(rows.ncols());
    let mut basis = Array2::from_shape_simple_fn((rows.ncols(), width), || rng.random_range(-1.0..1.0));
    for _ in 0..POWER_ITERATIONS {
        let turned = product(rows.t(), product(rows, basis.view()).view()).mapv(f64::from);
        let (squares, directions) = leading_eigenpairs(lower_gram(turned.t()).view())?;
        basis = product(turned.view(), (directions / squares.sqrt()).view()).mapv(|value| value as f32);
    }
    let (_, directions) = leading_eigenpairs(lower_gram(product(rows, basis.view()).mapv(f64::from).t()).view())?;
    check::at_least("target features", "directions that vary", directions.ncols(), 1)?;
    Ok(product(basis.view(), leading(directions.view(), dimensions).mapv(|value| value as f32).view()))
}

/// Puts side measurements before the components, each with the spread of the first component, whatever its unit.
pub(super) fn with_columns(points: Array2<f64>, columns: ArrayView2<f32>) -> Array2<f64> {
    let mut columns = columns.mapv(f64::from) - mean_row(columns);
    let wanted = points.column(0).std(0.0);
    for mut column in columns.columns_mut() {
        let spread = column.std(0.0);
        column *= if spread > 0.0 { wanted / spread } else { 0.0 };
    }
    concatenate![Axis(1), columns, points].as_standard_layout().into_owned()
}

/// The first columns, or all if there are fewer.
pub(super) fn leading(points: ArrayView2<'_, f64>, columns: usize) -> ArrayView2<'_, f64> {
    points.slice_move(s![.., ..columns.min(points.ncols())])
}
