//! Image files. Each format's reader gives the samples as [`Stored`], which turns them into the picture as displayed.

mod animation;
mod common;
mod dji;
mod flir;
mod format;
mod jpeg;
mod pages;
mod retag;
mod stored;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::{Path, PathBuf};

use format::Format;
use image::ImageFormat;
use stored::Stored;
pub use stored::Summary;

use crate::error::require;
use crate::{Error, Image, Result};

impl Image {
    /// Reads an image file as it would be displayed, or the first page of one that has several.
    ///
    /// The content decides the format. A radiometric FLIR or DJI JPEG gives its sensor counts. Fails if the file cannot
    /// be read, or the content is damaged, too large or in no known format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_reduced(path, usize::MAX)
    }

    /// As [`open`](Self::open), but a JPEG is decoded at a half, a quarter or an eighth of its size if its shorter side
    /// then still has `least_side` pixels. That takes as little as half of the time. Fails if the file cannot be read,
    /// or the content is damaged, too large or in no known format.
    pub fn open_reduced(path: impl AsRef<Path>, least_side: usize) -> Result<Self> {
        in_file(path.as_ref(), |file| read_first(file, least_side)?.into_image())
    }

    /// Decodes the bytes of an image file, as [`open`](Self::open) does. Fails if the content is damaged, too large or
    /// in no known format.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::decode_reduced(bytes, usize::MAX)
    }

    /// Decodes the bytes of an image file, as [`open_reduced`](Self::open_reduced) does. Fails if the content is
    /// damaged, too large or in no known format.
    pub fn decode_reduced(bytes: &[u8], least_side: usize) -> Result<Self> {
        read_first(&mut Cursor::new(bytes), least_side)?.into_image()
    }
}

impl Summary {
    /// Reads an image file, or the first page of one that has several. Fails if the file cannot be read, or the content
    /// is damaged, too large or in no known format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), |file| Ok(read_first(file, usize::MAX)?.summary()))
    }
}

/// The frames of one file, read on demand: the pages of a TIFF, the frames of a FLIR recording or an animation, or the
/// one image of any other file.
///
/// Thumbnail pages are left out. A damaged frame gives an error when it is read, and the others are not affected.
#[derive(Clone, Debug)]
pub struct Frames {
    path: PathBuf,
    places: Vec<Place>,
}

/// Where a frame is in its file.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// The file has no other.
    Only,
    Tiff(pages::Page),
    /// At this byte of a FLIR recording.
    Flir(u64),
    /// At this index of an animation.
    Animation(ImageFormat, usize),
}

impl Frames {
    /// Finds the frames of a file. Only an animation is decoded for that. Fails if the file cannot be read, or the
    /// content is damaged, too large or in no known format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { path: path.as_ref().into(), places: in_file(path.as_ref(), places)? })
    }

    /// The number of frames: at least one.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Reads the frame at an index below [`len`](Self::len). Fails if the index is past the last frame, or the frame is
    /// damaged.
    pub fn get(&self, index: usize) -> Result<Image> {
        in_file(&self.path, |file| {
            require(index < self.len(), "frame", || format!("there is no frame {index} among {}", self.len()))?;
            read(file, self.places[index])?.into_image()
        })
    }

    /// Reads each frame in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Image>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Whether a file is meant as an image: by its extension in any case, or else by its first bytes.
///
/// An image of a format that cannot be read counts, so that it is reported and not passed over.
pub fn is_image_file(path: impl AsRef<Path>) -> bool {
    const EXTENSIONS: &str =
        "png jpg jpeg jpe jfif tif tiff bmp pbm pgm ppm pnm pam webp gif heic heif avif jxl jp2 exr seq csq fff";
    let extension = path.as_ref().extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
        || format::refuse_unread_counts(path.as_ref()).is_err()
        || in_file(path.as_ref(), starts_as_image).unwrap_or(false)
}

fn starts_as_image(source: &mut dyn Source) -> Result<bool> {
    // These signatures are two letters, with which a note may start too.
    Ok(match Format::of(source)? {
        Format::Common(ImageFormat::Bmp) => image::codecs::bmp::BmpDecoder::new(source).is_ok(),
        Format::Common(ImageFormat::Pnm) => image::codecs::pnm::PnmDecoder::new(source).is_ok(),
        _ => true,
    })
}

/// A file or bytes, behind `dyn` so that the decoders are compiled once, and not again in each crate that calls them.
trait Source: BufRead + Seek {}

impl<T: BufRead + Seek> Source for T {}

fn places(source: &mut dyn Source) -> Result<Vec<Place>> {
    let format = Format::of(source)?;
    let places: Decoded<Vec<Place>> = match format {
        Format::Jpeg => Ok(Vec::new()),
        Format::Tiff => pages::all(source).map(|pages| pages.into_iter().map(Place::Tiff).collect()),
        Format::Flir => flir::frame_starts(source).map(|starts| starts.into_iter().map(Place::Flir).collect()),
        Format::Common(format) => animation::count(source, format)
            .map(|count| (0..count).map(|index| Place::Animation(format, index)).collect()),
    };
    places.map(|places| if places.is_empty() { vec![Place::Only] } else { places }).map_err(blame(format))
}

fn read_first(source: &mut dyn Source, least_side: usize) -> Result<Stored> {
    let format = Format::of(source)?;
    match format {
        Format::Jpeg => jpeg::read(source, least_side),
        Format::Tiff => pages::first(source).and_then(|page| tiff::read(source, page)),
        Format::Flir => flir::read_frame(source, 0),
        Format::Common(format) => common::read(source, format),
    }
    .map_err(blame(format))
}

fn read(source: &mut dyn Source, place: Place) -> Result<Stored> {
    let format = Format::of(source)?;
    match place {
        Place::Only => return read_first(source, usize::MAX),
        Place::Tiff(page) => tiff::read(source, page),
        Place::Flir(start) => flir::read_frame(source, start),
        Place::Animation(format, index) => animation::read(source, format, index),
    }
    .map_err(blame(format))
}

/// The result of a format's reader, whose error may be ours, a library's or a plain message.
type Decoded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn blame(format: Format) -> impl Fn(Box<dyn std::error::Error + Send + Sync>) -> Error {
    move |error| match error.downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::Unreadable { format: format.name(), reason: error.to_string().trim().into() },
    }
}

fn in_file<T>(path: &Path, work: impl FnOnce(&mut dyn Source) -> Result<T>) -> Result<T> {
    let done = format::refuse_unread_counts(path).and_then(|()| work(&mut BufReader::new(File::open(path)?)));
    done.map_err(|cause| Error::File { path: path.into(), cause: Box::new(cause) })
}
