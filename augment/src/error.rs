use std::path::PathBuf;

use crate::{Depth, Image, PartError, Region};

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
    /// A file could not be read as an image.
    #[error("{}: {cause}", path.display())]
    File {
        path: PathBuf,
        #[source]
        cause: Box<Error>,
    },
    /// The bytes could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The content is in none of the known formats.
    #[error("not a PNG, JPEG, TIFF, BMP, PNM, WebP or GIF image, nor a FLIR recording")]
    UnknownFormat,
    /// The content is cut short, damaged, or a variant of its format that cannot be read.
    #[error("unreadable {format} image: {reason}")]
    Unreadable { format: &'static str, reason: String },
    /// The file holds sensor counts in a layout that is not known. Its rendered picture is not taken in their place.
    #[error("the sensor counts in {format} cannot be read: export them as a 16-bit or float TIFF")]
    UnreadCounts { format: &'static str },
    /// The file is a run of pictures that cannot be read one by one. The first is not taken for the whole.
    #[error("it is {format} with several pictures: open it as a video, or save them one to a file")]
    SeveralPictures { format: &'static str },
    /// An image is over [`Image::MAX_PIXELS`] or [`Image::MAX_BYTES`].
    #[error(
        "a {width}×{height} image is too large: the limits are {} million pixels and {} MiB of samples",
        Image::MAX_PIXELS / 1_000_000,
        Image::MAX_BYTES >> 20
    )]
    TooLarge { width: usize, height: usize },
    /// A frame's samples are not of the kind that the [`Intake`](crate::Intake) was fitted on.
    #[error("the frame is {found}, but the training frames are {expected}: save all frames at one bit depth")]
    Depth { found: Depth, expected: Depth },
    /// A crop or region of interest reaches past the image.
    #[error("the region {region} does not fit in a {width}×{height} image")]
    Outside { region: Region, width: usize, height: usize },
    /// A setting is outside its range, or does not suit the image.
    #[error("invalid {name}: {reason}")]
    Setting { name: &'static str, reason: String },
    /// A part could not be saved or restored.
    #[error(transparent)]
    Part(#[from] PartError),
    /// An error from an implementation outside this crate.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// Refuses the setting `name` unless `valid`.
pub(crate) fn require(valid: bool, name: &'static str, reason: impl FnOnce() -> String) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::Setting { name, reason: reason() }) }
}
