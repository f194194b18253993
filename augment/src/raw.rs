use crate::error::require;
use crate::{Image, Pixels, Result};

/// How a camera's buffer holds one pixel.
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
}

impl RawFormat {
    /// The size of one pixel.
    pub(crate) fn bytes_per_pixel(self) -> usize {
        match self {
            Self::Grey8 => 1,
            Self::Grey16 => 2,
            Self::Rgb8 | Self::Bgr8 => 3,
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
        let RawFrame { bytes, width, height, format, stride } = frame;
        let row = width.saturating_mul(format.bytes_per_pixel());
        let stride = stride.unwrap_or(row);
        let padded = stride.saturating_mul(height);
        let fits = row > 0 && height > 0 && stride >= row && (padded - (stride - row)..=padded).contains(&bytes.len());
        require(fits, "raw frame", || {
            format!("{} bytes are not {width}×{height} {format:?} pixels in rows of {stride} bytes", bytes.len())
        })?;
        let mut packed = bytes.chunks(stride).map(|padded| &padded[..row]).collect::<Vec<_>>().concat();
        if format == RawFormat::Bgr8 {
            packed.as_chunks_mut::<3>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
        }
        let (channels, pixels) = match format {
            RawFormat::Grey8 => (1, Pixels::U8(packed)),
            RawFormat::Grey16 => {
                (1, Pixels::U16(packed.as_chunks().0.iter().map(|&b| u16::from_le_bytes(b)).collect()))
            }
            RawFormat::Rgb8 | RawFormat::Bgr8 => (3, Pixels::U8(packed)),
        };
        Self::new(width, height, channels, pixels)
    }
}
