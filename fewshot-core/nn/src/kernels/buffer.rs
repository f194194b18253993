//! Memory for results and for working space.

use std::hint::black_box;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, Once, PoisonError};

/// Floats in a cache line.
pub(super) const LINE: usize = 16;

/// A zeroed buffer for a result.
pub(crate) fn zeros(len: usize) -> Vec<f32> {
    // glibc gives freed memory back to the system, to be faulted in again for the next layer, until it has once seen a
    // large block freed. From then on it keeps up to twice that much. The block is never touched.
    static KEEP_FREED_MEMORY: Once = Once::new();
    KEEP_FREED_MEMORY.call_once(|| drop(black_box(Vec::<u8>::with_capacity(31 << 20))));
    let mut buffer = vec![0.0; len];
    ask_for_huge_pages(&mut buffer);
    buffer
}

/// Faulting a large buffer in 4 KiB at a time takes longer than the convolution that fills it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages(buffer: &mut [f32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    let skip = start.align_offset(HUGE_PAGE);
    if bytes >= 2 * HUGE_PAGE && skip < HUGE_PAGE {
        let whole_pages = (bytes - skip) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies inside `buffer`, and this advice never changes its contents. A refusal is harmless.
        unsafe { libc::madvise(start.add(skip).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: &mut [f32]) {}

/// Larger buffers serve to prepare weights, and would lie idle in a program that only classifies.
const LARGEST_SPARE: usize = 1 << 22;

static SPARE: Mutex<Vec<Vec<f32>>> = Mutex::new(Vec::new());

/// Working space that starts on a cache line, holds whatever its last user left, and is kept for the next one.
pub(super) struct Scratch {
    buffer: Vec<f32>,
    start: usize,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let needed = len + LINE;
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        // The latest that fits is the likeliest to be in the cache. Where none fits, one makes way for a larger.
        let reused = match spare.iter().rposition(|buffer| buffer.len() >= needed) {
            Some(index) => Some(spare.remove(index)),
            None => spare.pop().and(None),
        };
        drop(spare);
        let buffer = reused.unwrap_or_else(|| zeros(needed));
        let start = buffer.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        Self { buffer, start, len }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.buffer.len() <= LARGEST_SPARE {
            SPARE.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.buffer));
        }
    }
}

impl Deref for Scratch {
    type Target = [f32];
    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.len]
    }
}
