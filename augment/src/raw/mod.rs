//! Frames in a camera's buffer.

mod bayer;
mod samples;
mod yuv;

pub use bayer::Mosaic;
pub use samples::Samples;
pub use yuv::Yuv;

use crate::error::require;
use crate::image::check_size;
use crate::{Image, Pixels, Result};

/// How a camera's buffer holds its pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RawFormat {
    /// One byte.
    Grey8,
    /// Two bytes, little-endian.
    Grey16,
    /// Red, green and blue bytes.
    Rgb8,
    /// Blue, green and red bytes, as OpenCV holds them.
    Bgr8,
    /// The same and a fourth byte, which is ignored.
    Bgra8,
    /// Y, U, Y and V bytes for each two pixels, by BT.601 with luma from 16 to 235.
    Yuyv,
    /// Rows of Y bytes, and then half as many rows of U and V in turn, by the same standard.
    Nv12,
    /// One sample of any depth.
    Grey(Samples),
    /// Red, green and blue samples of any depth.
    Rgb(Samples),
    /// One sample behind a colour filter. The image is RGB, at the samples' depth.
    Bayer(Mosaic, Samples),
}

impl RawFormat {
    /// The kind of sample, and how many a row has for each pixel.
    fn samples(self) -> (Samples, usize) {
        let bytes = Samples::Unpacked(8);
        match self {
            Self::Grey8 | Self::Nv12 => (bytes, 1),
            Self::Yuyv => (bytes, 2),
            Self::Rgb8 | Self::Bgr8 => (bytes, 3),
            Self::Bgra8 => (bytes, 4),
            Self::Grey16 => (Samples::Unpacked(16), 1),
            Self::Grey(samples) | Self::Bayer(_, samples) => (samples, 1),
            Self::Rgb(samples) => (samples, 3),
        }
    }
}

/// A frame as a camera driver hands it over, for [`Image::from_raw`].
#[derive(Clone, Copy, Debug)]
pub struct RawFrame<'a> {
    bytes: &'a [u8],
    width: usize,
    height: usize,
    format: RawFormat,
    stride: Option<usize>,
}

impl<'a> RawFrame<'a> {
    /// A frame whose rows follow each other with no gap.
    pub fn new(bytes: &'a [u8], width: usize, height: usize, format: RawFormat) -> Self {
        Self { bytes, width, height, format, stride: None }
    }

    /// Sets the bytes from the start of one row to the start of the next. The last row needs no padding.
    pub fn stride(self, bytes: usize) -> Self {
        Self { stride: Some(bytes), ..self }
    }
}

impl Image {
    /// Copies a frame out of a camera's buffer. A buffer of the wrong length is an error, not a sheared picture.
    pub fn from_raw(frame: RawFrame) -> Result<Self> {
        let RawFrame { width, height, format, .. } = frame;
        let (samples, per_pixel) = format.samples();
        let (pixels, depth) = samples.unpack(frame.without_padding()?)?;
        let pixels = match (format, &pixels) {
            (RawFormat::Bayer(mosaic, _), _) => bayer::from_bayer(&pixels, width, height, mosaic)?,
            (RawFormat::Yuyv, Pixels::U8(bytes)) => Yuv::BT601.read_yuyv(bytes, [width, height]),
            (RawFormat::Nv12, Pixels::U8(bytes)) => Yuv::BT601.read_nv12(bytes, [width, height]),
            (RawFormat::Bgr8 | RawFormat::Bgra8, Pixels::U8(bytes)) => {
                let rgb = bytes.chunks_exact(per_pixel).map(|pixel| [pixel[2], pixel[1], pixel[0]]);
                Pixels::U8(rgb.collect::<Vec<_>>().into_flattened())
            }
            _ => pixels,
        };
        Ok(Self::new(width, height, pixels.len() / (width * height), pixels)?.with_depth(depth))
    }
}

impl RawFrame<'_> {
    fn without_padding(self) -> Result<Vec<u8>> {
        let Self { bytes, width, height, format, stride } = self;
        check_size(width.max(1), height.max(1), 1)?;
        let (samples, per_pixel) = format.samples();
        let (group, group_bytes) = samples.group()?;
        let (across, down, rows) = match format {
            RawFormat::Nv12 => (2, 2, height + height / 2),
            RawFormat::Yuyv => (2, 1, height),
            _ => (group, 1, height),
        };
        require(width.is_multiple_of(across) && height.is_multiple_of(down), "raw frame", || {
            format!("{format:?} comes in blocks of {across}×{down} pixels, which do not fill {width}×{height}")
        })?;
        let row = width * per_pixel / group * group_bytes;
        let stride = stride.unwrap_or(row);
        let padded = stride.saturating_mul(rows);
        let fits = row > 0 && height > 0 && stride >= row && (padded - (stride - row)..=padded).contains(&bytes.len());
        require(fits, "raw frame", || {
            format!("{} bytes are not {width}×{height} {format:?} pixels in rows of {stride} bytes", bytes.len())
        })?;
        Ok(bytes.chunks(stride).map(|padded| &padded[..row]).collect::<Vec<_>>().concat())
    }
}
