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
    /// The images of one batch differ in size.
    #[error("the images of a batch differ in size: resize them")]
    MixedSizes,
    /// A network has no layer of this name.
    #[error("{architecture} has no layer `{layer}`, only {}", known.join(", "))]
    UnknownLayer { architecture: Architecture, layer: String, known: Vec<String> },
    /// An operation without a gradient lies between a trainable weight and the loss.
    #[error("no gradient reaches `{weight}`")]
    NoGradient { weight: String },
    /// A module's output does not change as its gradient says.
    #[error(
        "the network's output changes {factor:.1} times as fast as its gradient says. If it uses candle's `max_pool2d`, \
         use `ops::max_pool2d` in its place"
    )]
    WrongGradient { factor: f32 },
    /// A tensor operation failed.
    #[error(transparent)]
    Tensor(#[from] candle_core::Error),
    /// Something was wrong with the data, the settings or a model.
    #[error(transparent)]
    Core(fewshot_core::Error),
}

impl Error {
    /// The error for a setting that is outside its range.
    pub fn setting(name: &'static str, reason: impl ToString) -> Self {
        fewshot_core::Error::Setting { name, reason: reason.to_string() }.into()
    }
}

/// An error of this crate that has passed through one of the core's traits gets its own type back.
impl From<fewshot_core::Error> for Error {
    fn from(error: fewshot_core::Error) -> Self {
        error.recover(Self::Core)
    }
}

impl From<fewshot_core::augment::Error> for Error {
    fn from(error: fewshot_core::augment::Error) -> Self {
        fewshot_core::Error::from(error).into()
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
