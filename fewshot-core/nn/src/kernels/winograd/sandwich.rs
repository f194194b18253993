//! `M · X · Mᵀ` for a constant matrix `M` and a grid `X` of channel vectors: every Winograd transform is one.
#![allow(unsafe_code)]

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

/// Channel counts must be a multiple of the widest vector.
pub(super) const LANES: usize = 16;

/// Transforms the `C × C` grid of `source(row, column)` into an `R × R` grid, whose cell goes to the offset
/// `place(row, column)` of `target`, or nowhere.
///
/// `matrix` is a closure so that its values are part of the type, and the compiler drops the zeros.
#[inline(always)]
pub(super) fn sandwich<'a, const R: usize, const C: usize>(
    matrix: impl Fn() -> [[f32; C]; R],
    channels: usize,
    source: impl Fn(usize, usize) -> &'a [f32],
    target: &mut [f32],
    place: impl Fn(usize, usize) -> Option<usize>,
) {
    assert!(channels.is_multiple_of(LANES));
    let (mut sources, mut targets) = ([[std::ptr::null(); C]; C], [[std::ptr::null_mut(); R]; R]);
    for (row, sources) in sources.iter_mut().enumerate() {
        for (column, pointer) in sources.iter_mut().enumerate() {
            *pointer = source(row, column)[..channels].as_ptr();
        }
    }
    let last = target.len().checked_sub(channels).expect("the target holds a cell");
    let base = target.as_mut_ptr();
    for (row, targets) in targets.iter_mut().enumerate() {
        for (column, pointer) in targets.iter_mut().enumerate() {
            if let Some(offset) = place(row, column) {
                assert!(offset <= last);
                *pointer = base.wrapping_add(offset);
            }
        }
    }
    Sandwich { matrix, channels, sources: &sources, targets: &targets }.dispatch();
}

/// Each pointer is good for `channels` floats, but for the null targets.
struct Sandwich<'a, M, const R: usize, const C: usize> {
    matrix: M,
    channels: usize,
    sources: &'a [[*const f32; C]; C],
    targets: &'a [[*mut f32; R]; R],
}

impl<M: Fn() -> [[f32; C]; R], const R: usize, const C: usize> SimdOp for Sandwich<'_, M, R, C> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices show the transposition")]
    fn eval<I: Isa>(self, isa: I) {
        let ops = isa.f32();
        assert!(LANES.is_multiple_of(ops.len()));
        for channel in (0..self.channels).step_by(ops.len()) {
            let mut half = [[ops.zero(); C]; R];
            for column in 0..C {
                let mut cells = [ops.zero(); C];
                for row in 0..C {
                    // SAFETY: `sandwich` checked that each source has `channels` floats, a whole number of vectors.
                    cells[row] = unsafe { ops.load_ptr(self.sources[row][column].add(channel)) };
                }
                let cells = product(isa, (self.matrix)(), cells);
                for row in 0..R {
                    half[row][column] = cells[row];
                }
            }
            for row in 0..R {
                let cells = product(isa, (self.matrix)(), half[row]);
                for column in 0..R {
                    let target = self.targets[row][column];
                    if !target.is_null() {
                        // SAFETY: `sandwich` checked the same of each target, in a slice that it borrows mutably.
                        unsafe { ops.store_ptr(cells[column], target.add(channel)) };
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn product<I: Isa, const R: usize, const C: usize>(isa: I, matrix: [[f32; C]; R], cells: [I::F32; C]) -> [I::F32; R] {
    let ops = isa.f32();
    let mut result = [ops.zero(); R];
    // Written out, since the zeros drop out only once the loops are unrolled, and the compiler gives up on long ones.
    macro_rules! for_each_below {
        ($limit:ident, $index:ident, $body:block) => { for_each_below!($limit, $index, $body, 0 1 2 3 4 5 6) };
        ($limit:ident, $index:ident, $body:block, $($value:literal)*) => { $(
            let $index: usize = $value;
            if $index < $limit $body
        )* };
    }
    for_each_below!(R, row, {
        let mut sum = None;
        for_each_below!(C, column, {
            let (factor, cell) = (matrix[row % R][column % C], cells[column % C]);
            if factor != 0.0 {
                sum = Some(match sum {
                    Some(sum) => ops.mul_add(ops.splat(factor), cell, sum),
                    None => ops.mul(ops.splat(factor), cell),
                });
            }
        });
        result[row % R] = sum.unwrap_or(ops.zero());
    });
    result
}
