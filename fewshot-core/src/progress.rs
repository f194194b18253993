use std::ops::ControlFlow;
use std::sync::Arc;

use crate::{Error, Result};

/// How far a piece of long work has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// What is being done, such as `training`.
    pub stage: &'a str,
    /// The units of this stage that are finished.
    pub done: usize,
    /// The most units that this stage can take.
    pub total: usize,
}

type Callback = dyn Fn(Step) -> ControlFlow<()> + Send + Sync;

/// A callback that follows long work and can cancel it. The default does neither.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Callback>>);

impl Progress {
    /// Calls `callback` at each step. When it breaks, the work ends with [`Error::Cancelled`].
    pub fn new(callback: impl Fn(Step) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    /// Tells the callback of a step. Fails if the callback cancels.
    pub fn report(&self, stage: &str, done: usize, total: usize) -> Result<()> {
        match &self.0 {
            Some(callback) if callback(Step { stage, done, total }).is_break() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
