use std::path::PathBuf;

/// Why a model could not be fitted, changed, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum ModelError {
    /// The file is not a model, or has changed since it was saved.
    #[error("{} is damaged or is not a model file: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    /// The file comes from a later release.
    #[error("{} has model format {found}, but this release reads up to {supported}: upgrade it", path.display())]
    NewerFormat { path: PathBuf, found: u64, supported: u64 },
    /// The header is past the stated limit.
    #[error("{} has a header of {bytes} bytes, but the limit is {limit}", path.display())]
    HeaderTooLarge { path: PathBuf, bytes: u64, limit: u64 },
    /// The model has no class of this name.
    #[error("the model has no class `{class}`; it has {known:?}")]
    UnknownClass { class: String, known: Vec<String> },
    /// An image to add lies at a level that the model clips.
    #[error("{:.0}% of {id} is outside the model's intensity window: train again with it included", share * 100.0)]
    OutsideWindow { id: String, share: f32 },
    /// An image to add is already a training image of another class.
    #[error("{id} is already in class `{class}`, as {known_as}: move that image, or leave this one out")]
    InAnotherClass { id: String, known_as: String, class: String },
    /// An image to add is already a training image with another value.
    #[error("{id} is already in the model with the value {value}: remove that image, or leave this one out")]
    WithAnotherValue { id: String, value: f64 },
    /// An image to add is a still, and the model looks across frames.
    #[error("{id} is a lone frame, but the model sees {window}: add a recording")]
    LacksPast { id: String, window: crate::augment::TimeWindow },
    /// A file holds a model for another job.
    #[error("the model {found}, but this needs one that {needed}")]
    OtherKind { found: &'static str, needed: &'static str },
    /// The model has no image of this id.
    #[error("the model has no image `{id}`")]
    UnknownImage { id: String },
    /// An id fits several of the model's images.
    #[error("`{id}` could be {first} or {second}: give the whole id")]
    AmbiguousImage { id: String, first: String, second: String },
    /// An array has the wrong size.
    #[error("{what} have shape {found:?}, but {expected:?} is needed")]
    Shape { what: &'static str, found: Vec<usize>, expected: Vec<usize> },
    /// An embedder or head gave NaN or infinity.
    #[error("{0} are not all finite")]
    NotFinite(&'static str),
    /// A head was asked for scores before it was fitted.
    #[error("the head has not been fitted: call `refit` first")]
    NotFitted,
}

/// Checks an array that came from code outside this crate.
pub(crate) fn check<D: ndarray::Dimension>(
    what: &'static str,
    array: ndarray::ArrayView<f32, D>,
    expected: &[usize],
) -> Result<(), ModelError> {
    if array.shape() != expected {
        return Err(ModelError::Shape { what, found: array.shape().to_vec(), expected: expected.to_vec() });
    }
    if array.fold(true, |finite, value| finite & value.is_finite()) { Ok(()) } else { Err(ModelError::NotFinite(what)) }
}
