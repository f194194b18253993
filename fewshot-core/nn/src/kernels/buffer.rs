//! Memory for results and for working space.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use rayon::prelude::*;

use super::recycling::{self, recycle};

/// Floats in a cache line.
pub(super) const LINE: usize = 16;

/// Makes glibc's allocator keep up to 62 MiB of freed memory, which speeds up networks. Call it once, at the start.
///
/// glibc gives freed memory back to the system, to be faulted in again for the next layer, until it has once seen a
/// large block freed. So this frees one that was never touched. It affects the whole program, and no other allocator.
pub fn keep_freed_memory() {
    drop(black_box(Vec::<u8>::with_capacity(31 << 20)));
}

/// A zeroed buffer for a result.
pub(crate) fn zeros(len: usize) -> Vec<f32> {
    let mut buffer = vec![0.0; len];
    advise(&mut buffer);
    buffer
}

/// An empty buffer with room for `capacity` values.
pub(super) fn reserve<T>(capacity: usize) -> Vec<T> {
    let mut buffer = Vec::with_capacity(capacity);
    advise(buffer.spare_capacity_mut());
    buffer
}

/// Readies memory for buffers that this thread is about to take, and that are each too small for huge pages. The
/// allocator cuts them from the block that is freed here.
pub(super) fn make_room(len: usize) {
    black_box(reserve::<f32>(len));
}

/// A result in pieces of these lengths, filled in parallel by `fill(index, piece)`.
///
/// Each piece is zeroed just before, by the same thread. Zeroing all first would leave it in another core's cache.
pub(super) fn by_pieces(
    lengths: impl Iterator<Item = usize> + Clone,
    fill: impl Fn(usize, &mut [f32]) + Sync,
) -> Vec<f32> {
    let len = lengths.clone().sum();
    let mut buffer = recycling::take(len).unwrap_or_else(|| reserve(len));
    buffer.clear();
    let mut rest = buffer.spare_capacity_mut();
    let pieces: Vec<_> = lengths.map(|len| rest.split_off_mut(..len).expect("reserved above")).collect();
    let len = pieces.iter().map(|piece| piece.len()).sum();
    pieces.into_par_iter().enumerate().for_each(|(index, piece)| {
        piece.fill(MaybeUninit::new(0.0));
        // SAFETY: the line above initialised it.
        fill(index, unsafe { piece.assume_init_mut() });
    });
    // SAFETY: the pieces cover the first `len` values, and each has been initialised.
    unsafe { buffer.set_len(len) };
    buffer
}

/// A copy of many values, made by every core.
pub(crate) fn copy(values: &[f32]) -> Vec<f32> {
    const PIECE: usize = 1 << 17;
    by_pieces(chunks(values.len(), PIECE), |index, piece| {
        piece.copy_from_slice(&values[index * PIECE..][..piece.len()])
    })
}

/// Matrices of so many `rows` as one, with each one's columns after those of the last.
pub(crate) fn side_by_side(matrices: &[&[f32]], rows: usize) -> Vec<f32> {
    const ROWS: usize = 16;
    let width = matrices.iter().map(|matrix| matrix.len() / rows).sum::<usize>();
    by_pieces(chunks(rows * width, ROWS * width), |piece, joined| {
        let mut left = 0;
        for matrix in matrices {
            let columns = matrix.len() / rows;
            for (joined, row) in joined.chunks_mut(width).zip(matrix.chunks(columns).skip(piece * ROWS)) {
                joined[left..][..columns].copy_from_slice(row);
            }
            left += columns;
        }
    })
}

/// The lengths into which [`slice::chunks`] would cut `len` values.
pub(super) fn chunks(len: usize, chunk: usize) -> impl Iterator<Item = usize> + Clone {
    (0..len).step_by(chunk).map(move |start| chunk.min(len - start))
}

/// Faulting a buffer in 4 KiB at a time takes longer than the convolution that fills it.
fn advise<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    let skip = start.align_offset(HUGE_PAGE);
    if bytes >= 2 * HUGE_PAGE && skip < HUGE_PAGE {
        // SAFETY: the range lies inside `buffer`, and this advice never changes its contents. A refusal is harmless.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.add(skip).cast(), (bytes - skip) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
}

/// Larger buffers serve to prepare weights, and would lie idle in a program that only classifies.
const LARGEST_SPARE: usize = 1 << 22;

// One for each thread: writing to what lies in another core's cache is slow.
thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

/// Working space that starts on a cache line, holds whatever its last user left, and is kept for the next one.
pub(super) struct Scratch(Aligned);

impl Scratch {
    pub fn new(len: usize) -> Self {
        let needed = len + LINE;
        // The latest that fits is the likeliest to be in the cache. Where none fits, one makes way for a larger.
        let reused = SPARE.with_borrow_mut(|spare| match spare.iter().rposition(|buffer| buffer.len() >= needed) {
            Some(index) => Some(spare.remove(index)),
            None => spare.pop().and(None),
        });
        Self(Aligned::within(reused.or_else(|| recycling::take(needed)).unwrap_or_else(|| zeros(needed)), len))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        match std::mem::take(&mut self.0.buffer) {
            buffer if buffer.len() <= LARGEST_SPARE => SPARE.with_borrow_mut(|spare| spare.push(buffer)),
            buffer => recycle(buffer),
        }
    }
}

impl Deref for Scratch {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}

/// Values that start on a cache line.
pub(super) struct Aligned {
    buffer: Vec<f32>,
    start: usize,
    len: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        Self::within(zeros(len + LINE), len)
    }

    fn within(buffer: Vec<f32>, len: usize) -> Self {
        let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        Self { buffer, start, len }
    }
}

impl Deref for Aligned {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..][..self.len]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.len]
    }
}
