use std::path::PathBuf;

use fewshot_core::Progress;
use fewshot_nn::{Device, Error, Result};

use crate::generator::Shape;

/// The settings of a translator's training.
///
/// A batch has four images from each domain. The networks work in grey if every image is grey.
#[derive(Clone, Debug)]
#[must_use]
pub struct FixedPointGan {
    pub(crate) plan: Plan,
    pub(crate) steps: usize,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) device: Device,
    pub(crate) progress: Progress,
}

/// The settings that a resumed run must share with its checkpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub shape: Shape,
    pub critic_steps: usize,
    pub learning_rate: f64,
    pub interval: usize,
    pub seed: u64,
}

impl FixedPointGan {
    /// The pseudo-supervised metrics paper's settings, which need a GPU: 300,000 steps at 256 px.
    pub fn paper() -> Self {
        let shape = Shape { size: 256, channels: 3, width: 64, residual_blocks: 6, critic_layers: 6, reframes: false };
        let plan = Plan { shape, critic_steps: 5, learning_rate: 1e-4, interval: 10_000, seed: 0 };
        Self { plan, steps: 300_000, folder: None, device: Device::Cpu, progress: Progress::default() }
    }

    /// Settings for two CPU cores: 15,000 steps of narrow networks at 32 px, with a learned zoom and shift.
    pub fn small() -> Self {
        let shape = Shape { size: 32, channels: 3, width: 16, residual_blocks: 3, critic_layers: 3, reframes: true };
        let plan = Plan { shape, critic_steps: 2, learning_rate: 4e-4, interval: 500, seed: 0 };
        Self { plan, steps: 15_000, ..Self::paper() }
    }

    /// The side that whole frames are resized to: a multiple of 64 for the paper's critic, and of 8 for the small one.
    pub fn size(mut self, size: usize) -> Self {
        self.plan.shape.size = size;
        self
    }

    /// The critic's steps in all. A finished run can be resumed with more.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// The steps from one checkpoint to the next. The last step gives one too.
    pub fn interval(mut self, steps: usize) -> Self {
        self.plan.interval = steps;
        self
    }

    /// Decides the first weights and the batches.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// Keeps each checkpoint in this folder, with a sheet of samples, and resumes the run that the folder holds.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Where the networks run.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Follows the run, and can cancel it.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }
}

impl Shape {
    const MAX_SIZE: usize = 1024;

    pub(crate) fn check(&self) -> Result<()> {
        let multiple = 1 << self.critic_layers.clamp(2, 10);
        if !self.size.is_multiple_of(multiple) || !(1..=Self::MAX_SIZE).contains(&self.size) {
            return Err(Error::setting(
                "size",
                format!("{} is not a multiple of {multiple} up to {}", self.size, Self::MAX_SIZE),
            ));
        }
        if !matches!(self.channels, 1 | 3) || self.width > Self::MAX_SIZE {
            return Err(Error::setting("shape", format!("{self:?}")));
        }
        Ok(())
    }
}
