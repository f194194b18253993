/// The result of reading or transforming an image.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an image could not be read or transformed, or a part not saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// The samples do not make an image of the stated size.
    #[error("{samples} samples do not make a {width}×{height} image of {channels} channels (1 or 3)")]
    Shape { width: usize, height: usize, channels: usize, samples: usize },
    /// A part does not implement `to_part`.
    #[error("{0} cannot be saved: implement its `to_part`")]
    NotSaveable(&'static str),
    /// The registry has no loader for a saved part.
    #[error("unknown kind of part `{0}`: add its loader to the registry")]
    UnknownKind(String),
    /// A part's config or tensors are not what its kind needs.
    #[error("the part `{kind}` is damaged: {reason}")]
    DamagedPart { kind: String, reason: String },
    /// An error from an implementation outside this crate.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}
