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

use crate::{Error, Image, Result};

impl Image {
    /// Reads an image file as it would be displayed, or the first page of one that has several.
    ///
    /// The content decides the format. A radiometric FLIR JPEG gives its sensor counts.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), |path| Reader::open(path)?.read()?.into_image())
    }

    /// Decodes the bytes of an image file, as [`open`](Self::open) does.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Reader::new(Cursor::new(bytes))?.read()?.into_image()
    }
}

impl Summary {
    /// Reads an image file, or the first page of one that has several.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        in_file(path.as_ref(), |path| Ok(Reader::open(path)?.read()?.summary()))
    }
}

/// The frames of one image file, read one at a time: every page of a TIFF, or the one image of another format.
///
/// Thumbnail pages are left out. A page that cannot be decoded gives an error and the rest go on. `nth`, `skip` and
/// `count` do not decode the pages that they pass.
pub struct Frames {
    path: PathBuf,
    reader: Option<Reader<BufReader<File>>>,
    started: bool,
}

impl Frames {
    /// Opens a file and finds its format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { path: path.into(), reader: Some(in_file(path, Reader::open)?), started: false })
    }

    /// Moves to the next frame, if there is one. After an error there is none.
    fn advance(&mut self) -> Option<Result<&mut Reader<BufReader<File>>>> {
        let mut reader = self.reader.take()?;
        let first = !std::mem::replace(&mut self.started, true);
        let moved = match &mut reader {
            Reader::Tiff(pages) if !first => in_file(&self.path, |_| pages.advance()),
            _ => Ok(first),
        };
        moved.map(|moved| moved.then(|| self.reader.insert(reader))).transpose()
    }
}

impl Iterator for Frames {
    type Item = Result<Image>;

    fn next(&mut self) -> Option<Self::Item> {
        let stored = self.advance()?.map(Reader::read);
        Some(stored.and_then(|stored| in_file(&self.path, |_| stored?.into_image())))
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        (0..skipped).try_for_each(|_| self.advance().map(drop))?;
        self.next()
    }

    fn count(mut self) -> usize {
        std::iter::from_fn(|| self.advance().map(drop)).count()
    }
}

enum Reader<R: BufRead + Seek> {
    Jpeg(R),
    Tiff(Box<tiff::Pages<R>>),
    Common(R, ImageFormat, &'static str),
}

impl Reader<BufReader<File>> {
    fn open(path: &Path) -> Result<Self> {
        Self::new(BufReader::new(File::open(path)?))
    }
}

impl<R: BufRead + Seek> Reader<R> {
    fn new(mut source: R) -> Result<Self> {
        let start = source.fill_buf()?;
        // The `image` crate does not know BigTIFF's signature.
        let big_tiff = start.starts_with(b"II+\0") || start.starts_with(b"MM\0+");
        Ok(match if big_tiff { Ok(ImageFormat::Tiff) } else { image::guess_format(start) } {
            Ok(ImageFormat::Jpeg) => Self::Jpeg(source),
            Ok(ImageFormat::Tiff) => Self::Tiff(Box::new(tiff::Pages::new(source)?)),
            Ok(format @ ImageFormat::Png) => Self::Common(source, format, "PNG"),
            Ok(format @ ImageFormat::Bmp) => Self::Common(source, format, "BMP"),
            Ok(format @ ImageFormat::Pnm) => Self::Common(source, format, "PNM"),
            Ok(format @ ImageFormat::WebP) => Self::Common(source, format, "WebP"),
            Ok(format @ ImageFormat::Gif) => Self::Common(source, format, "GIF"),
            _ => return Err(Error::UnknownFormat),
        })
    }

    fn read(&mut self) -> Result<Stored> {
        match self {
            Self::Jpeg(source) => jpeg::read(source).map_err(blame("JPEG")),
            Self::Tiff(pages) => pages.read().map_err(blame("TIFF")),
            Self::Common(source, format, name) => common::read(source, *format).map_err(blame(name)),
        }
    }
}

/// The result of a format's reader, whose error may be ours, a library's or a plain message.
type Decoded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn blame(format: &'static str) -> impl Fn(Box<dyn std::error::Error + Send + Sync>) -> Error {
    move |error| match error.downcast() {
        Ok(ours) => *ours,
        Err(error) => Error::Unreadable { format, reason: error.to_string().trim().into() },
    }
}

fn in_file<T>(path: &Path, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    work(path).map_err(|cause| Error::File { path: path.into(), cause: Box::new(cause) })
}
