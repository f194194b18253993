//! faer's products and decompositions, on ndarray's arrays.
//!
//! Work is split at fixed places, never by the size of the thread pool, so no result depends on that.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt_pivoting;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, ColMut, MatMut, MatRef, Par};
pub use fewshot_core::linalg::{select_rows, solve};
use fewshot_core::{Error, Result};
use ndarray::{Array1, Array2, ArrayView2, Axis, CowArray, Ix2, NdFloat, s};
use rayon::prelude::*;

/// The rows of a product that one task computes.
const BAND: usize = 256;

/// `f32` or `f64`.
pub trait Real: NdFloat + faer::traits::RealField + From<f32> + Into<f64> {}
impl Real for f32 {}
impl Real for f64 {}

/// An array whose memory faer can read, copied only if it has gaps or runs backwards.
struct Dense<'a, T>(CowArray<'a, T, Ix2>);

impl<'a, T: Real> Dense<'a, T> {
    fn new(array: ArrayView2<'a, T>) -> Self {
        let readable = array.is_standard_layout() || array.t().is_standard_layout();
        Self(if readable { array.into() } else { array.as_standard_layout().into_owned().into() })
    }

    fn matrix(&self) -> MatRef<'_, T> {
        let (rows, columns) = self.0.dim();
        match self.0.as_slice() {
            Some(values) => MatRef::from_row_major_slice(values, rows, columns),
            None => MatRef::from_column_major_slice(self.0.as_slice_memory_order().unwrap_or_default(), rows, columns),
        }
    }
}

fn matrix_mut<T>(array: &mut Array2<T>) -> MatMut<'_, T> {
    let (rows, columns) = array.dim();
    MatMut::from_row_major_slice_mut(array.as_slice_mut().expect("made in standard layout"), rows, columns)
}

/// A new array, which `fill` writes band by band in parallel, given each band's first row.
fn in_bands<T: Real>(shape: (usize, usize), fill: impl Fn(usize, MatMut<T>) + Sync) -> Array2<T> {
    let mut result = Array2::zeros(shape);
    if shape.0 <= BAND {
        fill(0, matrix_mut(&mut result));
        return result;
    }
    let bands: Vec<_> = matrix_mut(&mut result).par_row_chunks_mut(BAND).enumerate().collect();
    // Last first, since in a triangle those take longest.
    bands.into_iter().rev().par_bridge().for_each(|(number, band)| fill(number * BAND, band));
    result
}

/// `a · b`.
pub fn product<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    let shape = (a.nrows(), b.ncols());
    let (a, b) = (Dense::new(a), Dense::new(b));
    in_bands(shape, |first, band| {
        let rows = a.matrix().subrows(first, band.nrows());
        matmul(band, Accum::Replace, rows, b.matrix(), T::one(), Par::Seq);
    })
}

/// The lower triangle of `a · aᵀ`, for half the work of the whole. The rest is zero.
pub fn lower_gram<T: Real>(a: ArrayView2<T>) -> Array2<T> {
    // faer reads one operand in place, and runs at half speed if it must stride along the rows.
    let a: CowArray<T, Ix2> = if a.is_standard_layout() { a.into() } else { by_rows(a, |_, value| value).into() };
    lower_product(a.view(), a.view())
}

/// The lower triangle of `a · bᵀ`, for matrices of one shape.
fn lower_product<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    use BlockStructure::{Rectangular, TriangularLower};
    let shape = (a.nrows(), a.nrows());
    let (a, b) = (Dense::new(a), Dense::new(b));
    in_bands(shape, |first, band| {
        let (above, rows) = (b.matrix().subrows(0, first), a.matrix().subrows(first, band.nrows()));
        let (left, right) = band.split_at_col_mut(first);
        matmul(left, Accum::Replace, rows, above.transpose(), T::one(), Par::Seq);
        let (corner, columns) =
            (right.subcols_mut(0, rows.nrows()), b.matrix().subrows(first, rows.nrows()).transpose());
        let (replace, one) = (Accum::Replace, T::one());
        triangular::matmul(corner, TriangularLower, replace, rows, Rectangular, columns, Rectangular, one, Par::Seq);
    })
}

/// Each value through `convert`, which is also told its row, in standard layout. It works in tiles that stay in the cache.
pub fn by_rows<S: Real, T: Real>(array: ArrayView2<S>, convert: impl Fn(usize, S) -> T + Sync) -> Array2<T> {
    const TILE: usize = 8;
    let source = Dense::new(array);
    in_bands(array.dim(), |first, mut band| {
        let (source, width) = (source.matrix().subrows(first, band.nrows()), band.ncols());
        for start in (0..width).step_by(TILE) {
            for row in 0..band.nrows() {
                (start..width.min(start + TILE))
                    .for_each(|at| band[(row, at)] = convert(first + row, source[(row, at)]));
            }
        }
    })
}

/// The mean row, summed in double precision.
pub fn mean_row(rows: ArrayView2<f32>) -> Array1<f64> {
    let mut sum = Array1::zeros(rows.ncols());
    rows.rows().into_iter().for_each(|row| sum.zip_mut_with(&row, |sum, &value| *sum += f64::from(value)));
    sum / rows.nrows().max(1) as f64
}

/// Scales each row that is not zero to length 1.
pub fn normalise_rows<T: Real>(rows: &mut Array2<T>) {
    for mut row in rows.rows_mut() {
        let length = row.dot(&row).sqrt();
        if length > T::zero() {
            row /= length;
        }
    }
}

/// The eigenvalues, in rising order, of the symmetric matrix with this lower triangle.
fn eigenvalues(lower: ArrayView2<f64>, vectors: Option<MatMut<f64>>) -> Result<Vec<f64>> {
    let mut values = vec![0.0; lower.nrows()];
    let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    // Always two parts, for the same sums on any machine. More would only wait for memory.
    let parts = if values.len() > 2 * BAND { Par::rayon(2) } else { Par::Seq };
    let mut memory = MemBuffer::new(self_adjoint_evd_scratch::<f64>(values.len(), wanted, parts, <_>::default()));
    let (diagonal, stack) = (ColMut::from_slice_mut(&mut values).as_diagonal_mut(), MemStack::new(&mut memory));
    self_adjoint_evd(Dense::new(lower).matrix(), diagonal, vectors, parts, stack, <_>::default()).map_err(failed)?;
    Ok(values)
}

/// The eigenvalues of a Gram matrix that stand clear of round-off, largest first, and a column for each one's vector.
pub fn leading_eigenpairs(lower: ArrayView2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let mut vectors = Array2::zeros(lower.raw_dim());
    let values = eigenvalues(lower, Some(matrix_mut(&mut vectors)))?;
    let floor = values.last().map_or(0.0, |largest| largest.max(0.0) * 1e-12);
    let kept: Vec<usize> = (0..values.len()).rev().filter(|&index| values[index] > floor).collect();
    Ok((kept.iter().map(|&index| values[index]).collect(), vectors.select(Axis(1), &kept)))
}

/// The sum of the singular values.
pub fn nuclear_norm(a: ArrayView2<f64>) -> Result<f64> {
    trace_of_root(lower_gram(if a.nrows() <= a.ncols() { a } else { a.reversed_axes() }).view())
}

/// The nuclear norm of `a · bᵀ`, where `b` may have very many rows.
pub fn nuclear_norm_of_product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<f64> {
    if b.nrows() <= b.ncols() {
        return nuclear_norm(product(a, b.t()).view());
    }
    let lower = lower_gram(b.t());
    let mut gram = by_rows(lower.t(), |_, value| value) + &lower;
    gram.diag_mut().assign(&lower.diag());
    trace_of_root(lower_product(product(a, gram.t()).view(), a).view())
}

fn trace_of_root(lower: ArrayView2<f64>) -> Result<f64> {
    let values = eigenvalues(lower, None)?;
    // The root would magnify round-off in what should be zeros.
    let floor = values.last().map_or(0.0, |largest| largest.max(0.0) * 4.0 * f64::EPSILON);
    Ok(values.into_iter().filter(|&value| value > floor).map(f64::sqrt).sum())
}

/// The fewest rows `r` for which `rᵀ · r` equals `rowsᵀ · rows`: a Cholesky factor, pivoted as that may be singular.
pub fn fewest_rows(rows: ArrayView2<f64>) -> Result<Array2<f64>> {
    use llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
    let width = rows.ncols();
    let gram = lower_gram(rows.t());
    if gram.diag().sum() == 0.0 {
        return Ok(rows.slice(s![..0, ..]).to_owned());
    }
    let mut transposed = by_rows(gram.t(), |_, value| value);
    let factor = matrix_mut(&mut transposed).transpose_mut();
    let (mut order, mut place) = (vec![0_usize; width], vec![0; width]);
    let mut memory = MemBuffer::new(cholesky_in_place_scratch::<usize, f64>(width, Par::Seq, <_>::default()));
    let stack = MemStack::new(&mut memory);
    let outcome = cholesky_in_place(factor, &mut order, &mut place, Par::Seq, stack, <_>::default());
    let rank = outcome.map_err(failed)?.0.rank;
    transposed.slice_collapse(s![..rank, ..]);
    for mut row in transposed.rows_mut() {
        let pivoted = row.to_vec();
        row.iter_mut().zip(&place).for_each(|(value, &place)| *value = pivoted[place]);
    }
    Ok(transposed)
}

fn failed(error: impl std::fmt::Debug) -> Error {
    Error::Decomposition { reason: format!("{error:?}") }
}
