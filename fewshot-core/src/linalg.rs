//! Products and linear systems, on ndarray's own matrix product.
//!
//! Work is split at fixed places, never by the size of the thread pool, so no result depends on that.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, NdFloat, s};
use rayon::prelude::*;

use crate::{Error, Result};

/// The rows of a product that one task computes.
const BAND: usize = 256;

/// `a · b`, in standard layout.
pub(crate) fn product<T: NdFloat>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    let mut result = Array2::zeros((a.nrows(), b.ncols()));
    let bands = Vec::from_iter(a.axis_chunks_iter(Axis(0), BAND).zip(result.axis_chunks_iter_mut(Axis(0), BAND)));
    bands.into_par_iter().for_each(|(rows, mut band)| general_mat_mul(T::one(), &rows, &b, T::zero(), &mut band));
    result
}

/// These rows, in standard layout, which ndarray's own `select` is several times slower to give.
pub fn select_rows<T: NdFloat>(array: ArrayView2<T>, rows: &[usize]) -> Array2<T> {
    let mut selected = Array2::zeros((rows.len(), array.ncols()));
    selected.rows_mut().into_iter().zip(rows).for_each(|(mut to, &from)| to.assign(&array.row(from)));
    selected
}

/// `a⁻¹ · b` for a positive definite `a`, of which only the lower triangle counts.
pub fn solve(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let [mut factor, mut solution] = [a.view(), b.view()].map(|matrix| matrix.as_standard_layout().into_owned());
    cholesky(factor.view_mut())?;
    divide(factor.view(), solution.view_mut());
    // With its rows and columns in reverse, the transposed factor is a lower triangle too.
    divide(factor.t().slice(s![..;-1, ..;-1]), solution.slice_mut(s![..;-1, ..]));
    Ok(solution)
}

/// Replaces the lower triangle of `a` by `l`, where `l · lᵀ = a`. Halving it leaves nearly all the work to products.
fn cholesky(mut a: ArrayViewMut2<f64>) -> Result<()> {
    if a.nrows() <= 1 {
        a.mapv_inplace(f64::sqrt);
        let failed = || Error::Decomposition { reason: "the matrix is not positive definite".into() };
        return if a.iter().all(|root| root.is_normal()) { Ok(()) } else { Err(failed()) };
    }
    let half = a.nrows() / 2;
    let (mut first, mut below, mut last) =
        a.multi_slice_mut((s![..half, ..half], s![half.., ..half], s![half.., half..]));
    cholesky(first.view_mut())?;
    divide(first.view(), below.view_mut().reversed_axes());
    general_mat_mul(-1.0, &below, &below.t(), 1.0, &mut last);
    cholesky(last)
}

/// Replaces `b` by `l⁻¹ · b`, where `l` is the lower triangle of `lower`.
fn divide(lower: ArrayView2<f64>, mut b: ArrayViewMut2<f64>) {
    if lower.nrows() <= 1 {
        return lower.for_each(|&pivot| b /= pivot);
    }
    let half = lower.nrows() / 2;
    let (mut top, mut bottom) = b.split_at(Axis(0), half);
    divide(lower.slice(s![..half, ..half]), top.view_mut());
    general_mat_mul(-1.0, &lower.slice(s![half.., ..half]), &top, 1.0, &mut bottom);
    divide(lower.slice(s![half.., half..]), bottom);
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_solution_gives_back_the_right_hand_side() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for side in [1, 2, 3, 17, 64, 301] {
            let [root, b] =
                [side, 3].map(|columns| Array2::from_shape_simple_fn((side, columns), || rng.random::<f64>()));
            let a = root.dot(&root.t()) + Array2::<f64>::eye(side) * 0.1;
            let solution = solve(a.view(), b.view()).unwrap();
            assert!((product(a.view(), solution.view()) - &b).iter().all(|error| error.abs() < 1e-8), "{side}");
            assert!(solve((-a).view(), b.view()).is_err());
        }
    }
}
