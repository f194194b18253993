//! Frames in a camera's buffer.

mod bayer;
mod samples;
mod yuv;

use std::borrow::Cow;

pub use bayer::Mosaic;
pub use samples::Samples;
pub use yuv::Yuv;

use crate::error::require;
use crate::image::check_size;
use crate::{Depth, Image, Pixels, Result, vectorised};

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
        let (bytes, size) = (frame.without_padding()?, [width, height]);
        let (pixels, depth) = match format {
            RawFormat::Yuyv => (Yuv::BT601.read_yuyv(&bytes, size), Depth::Bits(8)),
            RawFormat::Nv12 => (Yuv::BT601.read_nv12(&bytes, size), Depth::Bits(8)),
            RawFormat::Bgr8 => (from_bgr::<3>(&bytes), Depth::Bits(8)),
            RawFormat::Bgra8 => (from_bgr::<4>(&bytes), Depth::Bits(8)),
            RawFormat::Bayer(mosaic, samples) => {
                let (samples, depth) = samples.unpack(bytes)?;
                (bayer::from_bayer(&samples, width, height, mosaic)?, depth)
            }
            _ => format.samples().0.unpack(bytes)?,
        };
        Ok(Self::new(width, height, pixels.len() / (width * height), pixels)?.with_depth(depth))
    }
}

fn from_bgr<const BYTES: usize>(bytes: &[u8]) -> Pixels {
    let mut rgb = vec![[0; 3]; bytes.len() / BYTES];
    let pixels = rgb.iter_mut().zip(bytes.as_chunks::<BYTES>().0);
    vectorised(
        #[inline(always)]
        || pixels.for_each(|(rgb, bgr)| *rgb = [bgr[2], bgr[1], bgr[0]]),
    );
    Pixels::U8(rgb.into_flattened())
}

impl<'a> RawFrame<'a> {
    fn without_padding(self) -> Result<Cow<'a, [u8]>> {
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
        let rows = || Vec::from_iter(bytes.chunks(stride).map(|padded| &padded[..row]));
        Ok(if stride == row { bytes.into() } else { rows().concat().into() })
    }
}
