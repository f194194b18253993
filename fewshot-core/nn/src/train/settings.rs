use std::path::PathBuf;
use std::sync::Arc;

use fewshot_core::augment::{Intake, Pipeline, RandomCrop, RandomScale, Resize};
use fewshot_core::{Progress, Transform};

use super::Validation;
use crate::{Error, Result};

/// How the learning rate changes over a run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// It does not.
    Constant,
    /// It falls to zero along half a cosine, so the last weights are good ones even without validation.
    Cosine,
    /// It halves every so many steps.
    Halving(usize),
}

/// The settings of the training loop that both learners share.
///
/// | | [`default`](Self::default) | [`paper`](Self::paper) |
/// |---|---|---|
/// | Images | The whole frame at 84 px | The centre square at 109 px, cropped to 84 |
/// | Augmentation | A zoom of up to 1.15; no flip, since left and right may be the classes | A zoom of 1.1 to 1.5, and a flip |
/// | Steps | 60 epochs of 10 | 200 epochs of 4 |
/// | Adam's rate | 1e-3, [`Schedule::Cosine`] | 1e-5, constant |
/// | Validation | [`Validation::Classify`]; stops after 25 epochs without gain | [`Validation::Draw`] |
#[derive(Clone, Debug)]
#[must_use]
pub struct Training {
    pub(super) plan: Plan,
    pub(super) transforms: Option<[Arc<dyn Transform>; 2]>,
    pub(super) intake: Intake,
    pub(super) checkpoint: Option<PathBuf>,
    pub(super) progress: Progress,
}

/// The settings that a resumed run must share with its checkpoint.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub size: usize,
    pub paper_images: bool,
    pub epochs: usize,
    pub steps: usize,
    pub learning_rate: f64,
    pub schedule: Schedule,
    pub validation: Validation,
    pub patience: usize,
    pub seed: u64,
}

impl Default for Training {
    fn default() -> Self {
        Self::from_plan(Plan {
            size: 84,
            paper_images: false,
            epochs: 60,
            steps: 10,
            learning_rate: 1e-3,
            schedule: Schedule::Cosine,
            validation: Validation::Classify,
            patience: 25,
            seed: 0,
        })
    }
}

impl Training {
    /// The largest [`size`](Self::size). A batch of that size already takes many gigabytes.
    pub const MAX_SIZE: usize = 1024;

    /// The flame paper's settings.
    pub fn paper() -> Self {
        Self::from_plan(Plan {
            size: 84,
            paper_images: true,
            epochs: 200,
            steps: 4,
            learning_rate: 1e-5,
            schedule: Schedule::Constant,
            validation: Validation::Draw,
            patience: usize::MAX,
            seed: 0,
        })
    }

    /// The default, shortened and slowed for a pretrained encoder: 10 epochs at a rate of 1e-4.
    pub fn fine_tuning() -> Self {
        Self::default().epochs(10).learning_rate(1e-4)
    }

    fn from_plan(plan: Plan) -> Self {
        Self { plan, transforms: None, intake: Intake::default(), checkpoint: None, progress: Progress::default() }
    }

    /// The side of the network's input in pixels.
    pub fn size(mut self, size: usize) -> Self {
        self.plan.size = size;
        self
    }

    /// Your own transforms, in place of those that [`size`](Self::size) implies. Both must give images of one size.
    ///
    /// `training` gets a new seed for each use of an image. `inference` is saved with the model.
    pub fn transforms(mut self, training: impl Transform + 'static, inference: impl Transform + 'static) -> Self {
        self.transforms = Some([Arc::new(training), Arc::new(inference)]);
        self
    }

    /// A region, mask or intensity window. A window that is not set is fitted on the training images.
    pub fn intake(mut self, intake: Intake) -> Self {
        self.intake = intake;
        self
    }

    /// The most epochs to run. With 0 the encoder stays as it is.
    pub fn epochs(mut self, epochs: usize) -> Self {
        self.plan.epochs = epochs;
        self
    }

    /// The batches in an epoch.
    pub fn steps(mut self, steps: usize) -> Self {
        self.plan.steps = steps;
        self
    }

    /// Adam's rate at the start.
    pub fn learning_rate(mut self, rate: f64) -> Self {
        self.plan.learning_rate = rate;
        self
    }

    /// How that rate changes.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.plan.schedule = schedule;
        self
    }

    /// How a validation set is scored. The weights of the most accurate epoch are kept; the lower loss breaks a tie.
    pub fn validation(mut self, validation: Validation) -> Self {
        self.plan.validation = validation;
        self
    }

    /// Stops once this many epochs in a row have not bettered the validation score.
    pub fn patience(mut self, epochs: usize) -> Self {
        self.plan.patience = epochs;
        self
    }

    /// Decides the batches, the augmentation and a learner's own first weights.
    pub fn seed(mut self, seed: u64) -> Self {
        self.plan.seed = seed;
        self
    }

    /// Saves the run to this file every half minute, when it is cancelled and at its end, and resumes from it if it
    /// exists. A resumed run ends with the same model as an unbroken one.
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.checkpoint = Some(path.into());
        self
    }

    /// Follows the run, and can cancel it.
    pub fn progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// The intake, which reduces frames to the most that our own transforms read.
    pub(super) fn reducing_intake(&self) -> Intake {
        let least_side = self.plan.size + self.plan.size / 2;
        if self.transforms.is_some() { self.intake.clone() } else { self.intake.clone().reduce_to(least_side) }
    }

    /// The transforms for training and for inference, once the settings are found sound.
    pub(super) fn check(&self) -> Result<[Arc<dyn Transform>; 2]> {
        let Plan { size, steps, learning_rate, schedule, patience, .. } = self.plan;
        if !(1..=Self::MAX_SIZE).contains(&size) {
            return Err(Error::setting("size", format!("{size} is not from 1 to {}", Self::MAX_SIZE)));
        }
        if !(learning_rate > 0.0 && learning_rate.is_finite()) {
            return Err(Error::setting("learning rate", format!("{learning_rate} is not a positive number")));
        }
        for (name, zero) in
            [("steps", steps == 0), ("patience", patience == 0), ("schedule", schedule == Schedule::Halving(0))]
        {
            if zero {
                return Err(Error::setting(name, "it must be at least 1"));
            }
        }
        Ok(match &self.transforms {
            Some(transforms) => transforms.clone(),
            None if self.plan.paper_images => {
                [Arc::new(Pipeline::paper_training(size)), Arc::new(Pipeline::paper_test(size))]
            }
            None => {
                let larger = size + size / 2;
                let zoom = Pipeline::new().then(Resize::new(larger, larger)).then(RandomScale::new(size, 1.0..=1.15));
                [Arc::new(zoom.then(RandomCrop::new(size, size))), Arc::new(Resize::new(size, size))]
            }
        })
    }
}

impl Plan {
    pub fn total_steps(&self) -> usize {
        self.epochs.saturating_mul(self.steps)
    }

    pub fn rate_at(&self, step: usize) -> f64 {
        self.learning_rate
            * match self.schedule {
                Schedule::Constant => 1.0,
                Schedule::Cosine => 0.5 + 0.5 * (std::f64::consts::PI * step as f64 / self.total_steps() as f64).cos(),
                Schedule::Halving(period) => 0.5f64.powf((step / period) as f64),
            }
    }
}
