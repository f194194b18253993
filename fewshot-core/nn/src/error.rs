use std::path::PathBuf;

use crate::Architecture;

/// The result of building, training or running a network.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a network could not be built, trained or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// Pretrained weights are not to be had. Random ones are never used in their place.
    #[error(
        "no weights for {architecture}: {reason}. Get {url}, save it as `{architecture}.safetensors` in a folder, and name that folder as the weights"
    )]
    MissingWeights { architecture: Architecture, reason: String, url: String },
    /// A file of weights is damaged, or belongs to another network.
    #[error("{} does not hold the weights of {architecture}: {reason}", path.display())]
    BadWeights { architecture: Architecture, path: PathBuf, reason: String },
    /// The loss is no longer a number.
    #[error(
        "the loss became {loss} in step {step} of epoch {epoch}, at a learning rate of {learning_rate:.1e}: lower the rate"
    )]
    Diverged { loss: f32, epoch: usize, step: usize, learning_rate: f64 },
    /// A checkpoint is damaged, or comes from other settings or images.
    #[error("cannot resume from {}: {reason}. Delete it to start afresh", path.display())]
    Checkpoint { path: PathBuf, reason: String },
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
    /// Something was wrong with the data, the settings or a model.
    #[error(transparent)]
    Core(#[from] fewshot_core::Error),
}

impl Error {
    /// The error for a setting that is outside its range.
    pub fn setting(name: &'static str, reason: impl ToString) -> Self {
        fewshot_core::Error::Setting { name, reason: reason.to_string() }.into()
    }
}

impl From<fewshot_core::augment::Error> for Error {
    fn from(error: fewshot_core::augment::Error) -> Self {
        Self::Core(error.into())
    }
}

impl From<Error> for fewshot_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => error,
            error => Self::Other(error.into()),
        }
    }
}
