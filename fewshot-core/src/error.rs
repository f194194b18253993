use std::path::PathBuf;

use crate::ModelError;

/// The result of anything in the few-shot crates that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the file, class and numbers concerned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A file or folder could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    /// There is nothing to tell apart.
    #[error("learning needs at least 2 classes, but there are {}: {found:?}", found.len())]
    TooFewClasses { found: Vec<String> },
    /// A class has fewer images than the method needs.
    #[error("class `{class}` has {found} images, but {purpose} needs {needed}")]
    ClassTooSmall { class: String, found: usize, needed: usize, purpose: String },
    /// An image has no label where one is needed.
    #[error("{id} has no label")]
    Unlabelled { id: String },
    /// A setting is outside its range.
    #[error("invalid {name}: {reason}")]
    Setting { name: &'static str, reason: String },
    /// The [`Progress`](crate::Progress) callback asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// An image could not be read or transformed, or a part not restored.
    #[error(transparent)]
    Image(#[from] fewshot_augment::Error),
    /// A model could not be fitted, changed, saved or loaded.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// An error from an implementation outside this crate.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}
