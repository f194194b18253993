//! faer on ndarray's matrices. Work is split in fixed blocks, so results do not depend on the thread count.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use fewshot_core::ndarray::{Array2, ArrayView2, NdFloat};
use rayon::prelude::*;

const BLOCK: usize = 128;

/// The dot product of each row of `left` with each row of `right`. Only `left` is split among threads.
pub(crate) fn dots<T: NdFloat + ComplexField>(left: ArrayView2<T>, right: ArrayView2<T>) -> Array2<T> {
    let (left, right) = (left.as_standard_layout(), right.as_standard_layout());
    let mut product = Array2::zeros((left.nrows(), right.nrows()));
    let (left, right) = (matrix(left.view()), matrix(right.view()));
    let blocks = product.as_slice_mut().expect("standard layout").par_chunks_mut(BLOCK * right.nrows().max(1));
    blocks.enumerate().for_each(|(block, values)| {
        let rows = values.len() / right.nrows();
        let values = MatMut::from_row_major_slice_mut(values, rows, right.nrows());
        matmul(values, Accum::Replace, left.subrows(block * BLOCK, rows), right.transpose(), T::one(), Par::Seq);
    });
    product
}

/// Solves `system · x = b` for each row `b` of `sides`; none unless `system` is positive definite.
pub(crate) fn solve(system: Array2<f64>, sides: ArrayView2<f64>) -> Option<Array2<f64>> {
    let (size, mut solutions) = (system.nrows(), sides.as_standard_layout().into_owned());
    let mut system = system.into_raw_vec_and_offset().0;
    let mut system = MatMut::from_column_major_slice_mut(&mut system, size, size);
    let mut scratch = MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    factor::cholesky_in_place(system.as_mut(), Default::default(), Par::Seq, stack, Default::default()).ok()?;
    let columns = MatMut::from_column_major_slice_mut(solutions.as_slice_mut()?, size, sides.nrows());
    solve::solve_in_place(system.as_ref(), columns, Par::Seq, stack);
    Some(solutions)
}

fn matrix<T>(array: ArrayView2<'_, T>) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(array.to_slice().expect("standard layout"), array.nrows(), array.ncols())
}
