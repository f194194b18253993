//! Hands a training step's large buffers on to the next step.
//!
//! An allocator returns them to the system, which then takes a quarter of the next step to zero them again.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The allocator keeps smaller buffers by itself.
const SMALLEST: usize = 1 << 20;

/// None while nothing trains, when buffers are simply freed.
static WAITING: Mutex<Option<Vec<Vec<f32>>>> = Mutex::new(None);

fn waiting() -> MutexGuard<'static, Option<Vec<Vec<f32>>>> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees what is waiting when it is dropped.
pub(crate) struct Recycling;

impl Recycling {
    /// Frees what the forward pass had no use for, and keeps what the backward pass is about to give up.
    pub fn before_backward(&self) {
        *waiting() = Some(Vec::new());
    }
}

impl Drop for Recycling {
    fn drop(&mut self) {
        *waiting() = None;
    }
}

pub(crate) fn recycle(buffer: Vec<f32>) {
    if buffer.len() >= SMALLEST
        && let Some(waiting) = waiting().as_mut()
    {
        waiting.push(buffer);
    }
}

/// A buffer of `len` values, which are its last user's.
pub(super) fn take(len: usize) -> Option<Vec<f32>> {
    let mut waiting = (len >= SMALLEST).then(waiting)?;
    let waiting = waiting.as_mut()?;
    Some(waiting.swap_remove(waiting.iter().position(|buffer| buffer.len() == len)?))
}
