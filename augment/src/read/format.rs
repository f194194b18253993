//! Tells which format a file has.

use std::path::Path;

use image::ImageFormat;

use super::{Source, flir};
use crate::{Error, Result};

/// A format that can be read, by the reader that it needs.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Jpeg,
    Tiff,
    Flir,
    Common(ImageFormat),
}

impl Format {
    pub(super) fn of(source: &mut dyn Source) -> Result<Self> {
        use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
        let start = source.fill_buf()?;
        Ok(match image::guess_format(start) {
            Ok(Jpeg) => Self::Jpeg,
            Ok(Tiff) => Self::Tiff,
            Ok(format @ (Png | Bmp | Pnm | WebP | Gif)) => Self::Common(format),
            // The `image` crate does not know BigTIFF's signature.
            _ if start.starts_with(b"II+\0") || start.starts_with(b"MM\0+") => Self::Tiff,
            _ if start.starts_with(flir::SIGNATURE) => Self::Flir,
            _ => return Err(Error::UnknownFormat),
        })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Jpeg => "JPEG",
            Self::Tiff => "TIFF",
            Self::Flir => "FLIR SEQ or CSQ",
            Self::Common(ImageFormat::Png) => "PNG",
            Self::Common(ImageFormat::Bmp) => "BMP",
            Self::Common(ImageFormat::Pnm) => "PNM",
            Self::Common(ImageFormat::WebP) => "WebP",
            Self::Common(_) => "GIF",
        }
    }
}

/// These go by their extensions, because some start as an ordinary picture or video does.
pub(super) fn refuse_unread_counts(path: &Path) -> Result<()> {
    let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("bmt") => "Testo's BMT format",
        Some("is2" | "is3") => "Fluke's IS2 and IS3 formats",
        Some("irb") => "InfraTec's IRB format",
        Some("irg") => "the IRG format",
        Some("ravi") => "Optris's RAVI format",
        Some("ats" | "ptw" | "sfmov") => "FLIR's ATS, PTW and SFMOV formats",
        Some("dng" | "cr2" | "cr3" | "nef" | "arw") => "a camera's raw format (DNG, CR2, CR3, NEF or ARW)",
        _ => return Ok(()),
    };
    Err(Error::UnreadCounts { format })
}
