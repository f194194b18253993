use std::path::PathBuf;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the candidate or file and the place. Rows, columns and lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// An array holds NaN or an infinity.
    #[error("{what}: row {row}, column {column} is {value}")]
    NotFinite { what: String, row: usize, column: usize, value: f32 },
    /// Two things that must line up do not.
    #[error("{what}: found {found} {unit}, but expected {expected}")]
    Mismatch { what: String, unit: &'static str, found: usize, expected: usize },
    /// There is too little to work on.
    #[error("{what}: found {found} {unit}, but at least {needed} are needed")]
    TooFew { what: String, unit: &'static str, found: usize, needed: usize },
    /// Every image has the same features.
    #[error("{what}: all {rows} rows are the same, so nothing tells the images apart")]
    ConstantFeatures { what: String, rows: usize },
    /// A row given as probabilities is something else.
    #[error("candidate `{candidate}`: row {row} {fault}, so these are not probabilities; if they are logits, say so")]
    NotProbabilities { candidate: String, row: usize, fault: String },
    /// Rows given as logits are probabilities.
    #[error("candidate `{candidate}`: every row is from 0 to 1 and sums to 1, so these are probabilities, not logits")]
    NotLogits { candidate: String },
    /// Two candidates have one name.
    #[error("there are two candidates named `{candidate}`")]
    DuplicateCandidate { candidate: String },
    /// There is nothing to rank.
    #[error("there are no candidates in {place}")]
    NoCandidates { place: String },
    /// A metric compares features, and a candidate came without them.
    #[error("candidate `{candidate}` has no features of its translated images, which the metric needs")]
    NoFeatures { candidate: String },
    /// A metric gave NaN or an infinity.
    #[error("candidate `{candidate}`: its {metric} is {score}")]
    BadScore { candidate: String, metric: String, score: f64 },
    /// A target image has no counterpart.
    #[error("{what} has nothing for `{image}` ({missing} of {images} images are missing)")]
    MissingImage { what: String, image: String, missing: usize, images: usize },
    /// A name does not lead to exactly one image.
    #[error("{what}: `{first}` and `{second}` could both be `{image}`; rename or remove one")]
    AmbiguousImage { what: String, image: String, first: String, second: String },
    /// A translator's output holds both cameras' images, and not clearly the target's translations.
    #[error("{what}: {reason}")]
    Direction { what: String, reason: String },
    /// Numbered class folders could stand for the columns of the predictions in either of two orders.
    #[error(
        "{}: the predictions do not name their columns, which may be in the order 0, 1, 2… or in torchvision's order \
         0, 1, 10, 11…; name the classes in the order of the columns",
        path.display()
    )]
    ClassOrder { path: PathBuf },
    /// A label or a column names no class.
    #[error("{what}: `{class}` is not one of the classes {classes:?}{}", naming_hint(classes))]
    UnknownClass { what: String, class: String, classes: Vec<String> },
    /// A file is not a table that can be read.
    #[error("{}: {reason}", path.display())]
    Table { path: PathBuf, reason: String },
    /// The clusterer failed, or gave something other than a cluster for each image.
    #[error("clustering failed: {reason}")]
    Clustering { reason: String },
    /// Adapting found no model that it could vouch for. The account says why, and has a report.
    #[cfg(feature = "adapt")]
    #[error("{}", .0.headline())]
    NotAdapted(Box<crate::adapt::Adaptation>),
    /// A file, image, model or setting was at fault, or the work was cancelled.
    #[error(transparent)]
    Core(fewshot_core::Error),
}

fn naming_hint(classes: &[String]) -> &'static str {
    if classes == crate::check::numbered(classes.len()) { "; to use names, give the classes' names" } else { "" }
}

/// An error of this crate that has passed through one of the core's traits gets its own type back.
impl From<fewshot_core::Error> for Error {
    fn from(error: fewshot_core::Error) -> Self {
        match error {
            fewshot_core::Error::Table { path, reason } => Self::Table { path, reason },
            error => error.recover(Self::Core),
        }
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
