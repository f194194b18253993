//! Image files. Each format's reader gives the samples as [`Stored`], which turns them into the picture as displayed.

mod common;
mod flir;
mod jpeg;
mod retag;
mod stored;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::{Path, PathBuf};

use image::ImageFormat;
use stored::Stored;
pub use stored::Summary;

use crate::error::require;
use crate::{Error, Image, Result};

impl Image {
    /// Reads an image file as it would be displayed, or the first page of one that has several.
    ///
    /// The content decides the format. A radiometric FLIR JPEG gives its sensor counts.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_reduced(path, usize::MAX)
    }

    /// As [`open`](Self::open), but a JPEG is decoded at a half, a quarter or an eighth of its size if its shorter side
    /// then still has `least_side` pixels. That takes as little as half of the time.
    pub fn open_reduced(path: impl AsRef<Path>, least_side: usize) -> Result<Self> {
        in_file(path.as_ref(), |file| read(file, None, least_side)?.into_image())
    }

    /// Decodes the bytes of an image file, as [`open`](Self::open) does.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::decode_reduced(bytes, usize::MAX)
    }

    /// Decodes the bytes of an image file, as [`open_reduced`](Self::open_reduced) does.
    pub fn decode_reduced(bytes: &[u8], least_side: usize) -> Result<Self> {
        read(&mut Cursor::new(bytes), None, least_side)?.into_image()
    }
}

impl Summary {
    /// Reads an image file, or the first page of one that has several.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), |file| Ok(read(file, None, usize::MAX)?.summary()))
    }
}

/// The frames of one image file, read on demand: every page of a TIFF, or the one image of another format.
///
/// Thumbnail pages are left out. A damaged page gives an error when it is read, and the others are not affected.
#[derive(Clone, Debug)]
pub struct Frames {
    path: PathBuf,
    /// Where the pages after the first are in the file.
    later_pages: Vec<u64>,
}

impl Frames {
    /// Finds the frames of a file without decoding them.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let later_pages = in_file(path.as_ref(), |file| match format_of(file)? {
            (ImageFormat::Tiff, name) => tiff::later_pages(file).map_err(blame(name)),
            _ => Ok(Vec::new()),
        })?;
        Ok(Self { path: path.as_ref().into(), later_pages })
    }

    /// The number of frames: at least one.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        1 + self.later_pages.len()
    }

    /// Reads the frame at an index below [`len`](Self::len).
    pub fn get(&self, index: usize) -> Result<Image> {
        in_file(&self.path, |file| {
            require(index < self.len(), "frame", || format!("there is no frame {index} among {}", self.len()))?;
            read(file, index.checked_sub(1).map(|later| self.later_pages[later]), usize::MAX)?.into_image()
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
        "png jpg jpeg jpe jfif tif tiff bmp pbm pgm ppm pnm pam webp gif heic heif avif jxl jp2 exr";
    let extension = path.as_ref().extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
        || in_file(path.as_ref(), starts_as_image).unwrap_or(false)
}

fn starts_as_image(source: &mut dyn Source) -> Result<bool> {
    // These signatures are two letters, with which a note may start too.
    Ok(match format_of(source)?.0 {
        ImageFormat::Bmp => image::codecs::bmp::BmpDecoder::new(source).is_ok(),
        ImageFormat::Pnm => image::codecs::pnm::PnmDecoder::new(source).is_ok(),
        _ => true,
    })
}

/// A file or bytes, behind `dyn` so that the decoders are compiled once, and not again in each crate that calls them.
trait Source: BufRead + Seek {}

impl<T: BufRead + Seek> Source for T {}

fn format_of(source: &mut dyn Source) -> Result<(ImageFormat, &'static str)> {
    let start = source.fill_buf()?;
    // The `image` crate does not know BigTIFF's signature.
    let big_tiff = start.starts_with(b"II+\0") || start.starts_with(b"MM\0+");
    let format = if big_tiff { ImageFormat::Tiff } else { image::guess_format(start).or(Err(Error::UnknownFormat))? };
    let name = match format {
        ImageFormat::Jpeg => "JPEG",
        ImageFormat::Tiff => "TIFF",
        ImageFormat::Png => "PNG",
        ImageFormat::Bmp => "BMP",
        ImageFormat::Pnm => "PNM",
        ImageFormat::WebP => "WebP",
        ImageFormat::Gif => "GIF",
        _ => return Err(Error::UnknownFormat),
    };
    Ok((format, name))
}

fn read(source: &mut dyn Source, tiff_page: Option<u64>, least_side: usize) -> Result<Stored> {
    let (format, name) = format_of(source)?;
    match format {
        ImageFormat::Jpeg => jpeg::read(source, least_side),
        ImageFormat::Tiff => tiff::read(source, tiff_page),
        _ => common::read(source, format),
    }
    .map_err(blame(name))
}

/// The result of a format's reader, whose error may be ours, a library's or a plain message.
type Decoded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn blame(format: &'static str) -> impl Fn(Box<dyn std::error::Error + Send + Sync>) -> Error {
    move |error| match error.downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::Unreadable { format, reason: error.to_string().trim().into() },
    }
}

fn in_file<T>(path: &Path, work: impl FnOnce(&mut dyn Source) -> Result<T>) -> Result<T> {
    let done = File::open(path).map_err(Error::from).and_then(|file| work(&mut BufReader::new(file)));
    done.map_err(|cause| Error::File { path: path.into(), cause: Box::new(cause) })
}
