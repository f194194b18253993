//! CPU kernels over plain slices, channels last. Nothing here knows of candle.
//!
//! Work is cut into pieces by the problem's size alone, and sums run over the pieces in order, so no result depends
//! on the number of threads.

pub(crate) mod attention;
pub(crate) mod buffer;
pub(crate) mod conv;
pub(crate) mod finish;
pub(crate) mod geometry;
mod int8;
mod matmul;
pub(crate) mod norm;
mod patches;
pub(crate) mod pool;
pub(crate) mod recycling;
mod winograd;

use rayon::prelude::*;
use rten_simd::{Isa, SimdOp};

/// Compiles `work` for each instruction set and runs the widest that this processor has. Only what is inlined into
/// `work` gains, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    struct Work<F>(F);
    impl<T, F: FnOnce() -> T> SimdOp for Work<F> {
        type Output = T;
        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> T {
            (self.0)()
        }
    }
    Work(work).dispatch()
}

/// `sums += terms`
pub(crate) fn accumulate(sums: &mut [f32], terms: &[f32]) {
    vectorised(
        #[inline(always)]
        || sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term),
    );
}

/// The transposes of equally large matrices with this many `columns`, one after another.
fn transpose(matrices: &[&[f32]], columns: usize) -> Vec<f32> {
    let (len, rows) = (matrices[0].len(), matrices[0].len() / columns);
    let mut result = buffer::zeros(matrices.len() * len);
    result.par_chunks_mut(len).zip(matrices).for_each(|(result, matrix)| {
        // A strip of columns at a time, so that each cache line is read once.
        result.par_chunks_mut(buffer::LINE * rows).enumerate().with_min_len(4).for_each(|(strip, result)| {
            let width = result.len() / rows;
            for (row, values) in matrix.chunks(columns).enumerate() {
                for (column, &value) in values[strip * buffer::LINE..][..width].iter().enumerate() {
                    result[column * rows + row] = value;
                }
            }
        });
    });
    result
}

/// The sum over `pieces` of what `add(piece, sum)` adds to a sum of `len` numbers.
fn sum_over(pieces: usize, len: usize, add: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
    // Separate sums can grow in parallel, but large ones cost more to merge than that gains.
    let lanes = ((1 << 19) / len).clamp(1, 4).min(pieces);
    let sums: Vec<_> = (0..lanes)
        .into_par_iter()
        .map(|lane| {
            let mut sum = buffer::zeros(len);
            (lane..pieces).step_by(lanes).for_each(|piece| add(piece, &mut sum));
            sum
        })
        .collect();
    let merge = |mut total: Vec<f32>, sum: Vec<f32>| {
        accumulate(&mut total, &sum);
        total
    };
    sums.into_iter().reduce(merge).unwrap_or_else(|| vec![0.0; len])
}
