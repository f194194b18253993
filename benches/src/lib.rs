//! The work that the benchmarks time, all of it through the public API.

mod inference;
mod inputs;
mod sizes;
mod training;

use std::hint::black_box;
use std::time::{Duration, Instant};

pub use inputs::{network, noise};

/// Runs some work a number of times, after a run to warm up, and gives the time of each.
pub type Timer = Box<dyn FnMut(usize) -> Vec<Duration>>;

/// A row of the table.
pub struct Work {
    /// As `speed.py` names the same work, before any semicolon. The first word is its group.
    pub name: String,
    /// Times are reported for each of this many items.
    pub items: usize,
    /// Sets the work up.
    pub prepare: Box<dyn Fn() -> Timer>,
}

fewshot_core::augment::debug_as_name!(Work);

impl Work {
    fn new<T, Run>(name: impl Into<String>, items: usize, prepare: impl Fn() -> Run + 'static) -> Self
    where
        Run: FnMut() -> T + 'static,
    {
        let prepare = move || -> Timer {
            let mut run = prepare();
            run();
            let mut once = move || {
                let start = Instant::now();
                black_box(run());
                start.elapsed()
            };
            Box::new(move |runs| (0..runs).map(|_| once()).collect())
        };
        Self { name: name.into(), items, prepare: Box::new(prepare) }
    }
}

/// The rows that have a peer.
pub fn compared() -> Vec<Work> {
    training::rows().into_iter().chain(inference::rows()).collect()
}

/// Each public operation at a small and a large size, and at sizes that nothing was tuned on.
pub fn sizes() -> Vec<Work> {
    sizes::rows()
}
