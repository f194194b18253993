use std::path::{Path, PathBuf};

use crate::ModelError;
use crate::augment::{self, PartError};

/// The result of anything in the few-shot crates that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the file, class and numbers concerned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A file or folder could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        path: PathBuf,
        #[source]
        cause: std::io::Error,
    },
    /// A labelled folder has no subfolder with an image in it.
    #[error("{} has no classes: put each class's images in a subfolder named after it", path.display())]
    NoClassFolders { path: PathBuf },
    /// There is no image in these places.
    #[error("no images found in {paths:?}")]
    NoImages { paths: Vec<PathBuf> },
    /// There is nothing to tell apart.
    #[error("learning needs at least 2 classes, but there are {}: {found:?}; a `Detector` needs only one", found.len())]
    TooFewClasses { found: Vec<String> },
    /// A detector learns from one class.
    #[error(
        "a detector learns from normal images alone, but there are the classes {found:?}: add the others to it as faults"
    )]
    SeveralClasses { found: Vec<String> },
    /// A class has fewer images than the method needs.
    #[error("class `{class}` has {found} images, but {purpose} needs {needed}")]
    ClassTooSmall { class: String, found: usize, needed: usize, purpose: String },
    /// A class cannot be on both sides of a split.
    #[error("class `{class}` ({images} images) cannot be split: it needs two images from different clips or blocks")]
    CannotSplit { class: String, images: usize },
    /// Something of which each image needs one came in another number.
    #[error("{found} {what} for {images} images")]
    Count { what: &'static str, found: usize, images: usize },
    /// An image has no label where one is needed.
    #[error("{id} has no label")]
    Unlabelled { id: String },
    /// An image has no number where a quantity is learnt or tested.
    #[error("{id} has no value: a quantity needs a finite number for each image")]
    NoValue { id: String },
    /// There is no change in the quantity to learn from.
    #[error("learning a quantity needs at least 2 different values, but all {images} images have the same")]
    OneValue { images: usize },
    /// A test set and a classifier have no class in common.
    #[error("none of the classes {found:?} is among the model's: {known:?}")]
    NoSharedClass { found: Vec<String>, known: Vec<String> },
    /// An image was read, but could not be used.
    #[error("{id}: {cause}")]
    Frame {
        id: String,
        #[source]
        cause: Box<Error>,
    },
    /// A video file or camera could not be read.
    #[error("{input}: {reason}")]
    Video { input: String, reason: String },
    /// A file is not a table that can be read, or one of its rows is at fault.
    #[error("{}: {reason}", path.display())]
    Table { path: PathBuf, reason: String },
    /// The command that is run on each event failed, or could not keep up.
    #[error("the command `{program}` {reason}")]
    Hook { program: String, reason: String },
    /// Something that needs images has none.
    #[error("{what} has no images")]
    Empty { what: &'static str },
    /// An index or a label is past the last.
    #[error("there is no {what} {index}: they are numbered from 0, and there are {count}")]
    Index { what: &'static str, index: usize, count: usize },
    /// A classifier gave something other than a probability for each class.
    #[error("{found:?} is not one probability from 0 to 1 for each of {classes} classes")]
    Probabilities { found: Vec<f32>, classes: usize },
    /// A matrix could not be factorised.
    #[error("a matrix decomposition failed: {reason}")]
    Decomposition { reason: String },
    /// A setting is outside its range.
    #[error("invalid {name}: {reason}")]
    Setting { name: &'static str, reason: String },
    /// The [`Progress`](crate::Progress) callback asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// An image could not be read or transformed.
    #[error(transparent)]
    Image(augment::Error),
    /// A transform, embedder or head could not be saved or restored.
    #[error(transparent)]
    Part(#[from] PartError),
    /// A model could not be fitted, changed, saved or loaded.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// An error from an implementation outside this crate, which `downcast_ref` gives back.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl From<augment::Error> for Error {
    fn from(error: augment::Error) -> Self {
        match error {
            augment::Error::Part(error) => Self::Part(error),
            augment::Error::Other(error) => error.downcast().map_or_else(Self::Other, |own| *own),
            error => Self::Image(error),
        }
    }
}

/// The item at an index, or the error for an index past the last.
pub(crate) fn item<'a, T>(what: &'static str, items: &'a [T], index: usize) -> Result<&'a T> {
    items.get(index).ok_or(Error::Index { what, index, count: items.len() })
}

impl Error {
    /// Names the file in an I/O error: `.map_err(Error::io(path))`.
    pub fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    /// The `E` that [`Other`](Self::Other) holds, if it holds one; or else this error, through `wrap`.
    #[doc(hidden)]
    pub fn recover<E: std::error::Error + 'static>(self, wrap: impl Fn(Self) -> E) -> E {
        match self {
            Self::Other(error) => error.downcast().map_or_else(|error| wrap(Self::Other(error)), |own| *own),
            error => wrap(error),
        }
    }

    /// Names the image that this error is about.
    pub(crate) fn about(self, id: String) -> Self {
        Self::Frame { id, cause: Box::new(self) }
    }
}
