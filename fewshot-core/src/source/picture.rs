//! The pixel formats that ffmpeg hands over. They have every depth, so it never rescales a count or clamps a float.

use crate::augment::{self, Mosaic, RawFormat, RawFrame, Samples};
use crate::{Image, Result};

/// Of these, ffmpeg picks the one that loses least. It counts alpha as a loss, so each depth comes with alpha too.
pub(super) const FORMATS: &str = "gray|ya8|gray9le|gray10le|gray12le|gray14le|gray16le|ya16le|grayf32le|grayf32be|\
    rgb24|rgba|gbrp9le|gbrp10le|gbrap10le|gbrp12le|gbrap12le|gbrp14le|rgb48le|rgba64le|\
    gbrpf32le|gbrpf32be|gbrapf32le|gbrapf32be|\
    bayer_rggb8|bayer_rggb16le|bayer_rggb16be|bayer_bggr8|bayer_bggr16le|bayer_bggr16be|\
    bayer_grbg8|bayer_grbg16le|bayer_grbg16be|bayer_gbrg8|bayer_gbrg16le|bayer_gbrg16be";

/// How the bytes of one of ffmpeg's frames make a picture.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    width: usize,
    height: usize,
    format: RawFormat,
    sample_bytes: usize,
    /// With any alpha, which comes last.
    channels: usize,
    /// Whether all the green comes first, then the blue and the red.
    planar: bool,
    big_endian: bool,
}

impl Layout {
    /// From the name of one of the [`FORMATS`], and a size such as `640x480`.
    pub(super) fn parse(name: &str, size: &str) -> Option<Self> {
        let family = name.split(char::is_numeric).next()?;
        let bits = match name[family.len()..].trim_end_matches(char::is_alphabetic) {
            "" | "24" => 8_u8,
            "48" | "64" => 16,
            bits => bits.parse().ok()?,
        };
        let samples = if bits == 32 { Samples::Float } else { Samples::Unpacked(bits) };
        let (format, channels) = match family {
            "gray" | "grayf" => (RawFormat::Grey(samples), 1),
            "ya" => (RawFormat::Grey(samples), 2),
            "rgb" | "gbrp" | "gbrpf" => (RawFormat::Rgb(samples), 3),
            "rgba" | "gbrap" | "gbrapf" => (RawFormat::Rgb(samples), 4),
            "bayer_rggb" => (RawFormat::Bayer(Mosaic::Rggb, samples), 1),
            "bayer_bggr" => (RawFormat::Bayer(Mosaic::Bggr, samples), 1),
            "bayer_grbg" => (RawFormat::Bayer(Mosaic::Grbg, samples), 1),
            "bayer_gbrg" => (RawFormat::Bayer(Mosaic::Gbrg, samples), 1),
            _ => return None,
        };
        let (width, height) = size.split_once('x')?;
        let (width, height) = (width.parse().ok()?, height.parse().ok()?);
        let (planar, big_endian) = (name.starts_with("gbr"), name.ends_with("be"));
        Some(Self { width, height, format, sample_bytes: bits.div_ceil(8).into(), channels, planar, big_endian })
    }

    /// The bytes of a frame, unless it is too large.
    pub(super) fn length(&self) -> Result<usize> {
        let Self { width, height, .. } = *self;
        let length = width.saturating_mul(height).saturating_mul(self.channels * self.sample_bytes);
        if length > Image::MAX_BYTES { Err(augment::Error::TooLarge { width, height }.into()) } else { Ok(length) }
    }

    pub(super) fn image(&self, mut bytes: Vec<u8>) -> Result<Image> {
        let size = self.sample_bytes;
        if self.big_endian {
            bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        }
        if self.planar {
            let plane = self.width * self.height * size;
            let mut rgb = vec![0; 3 * plane];
            for (channel, plane) in [1, 2, 0].into_iter().zip(bytes.chunks(plane)) {
                let pixels = rgb.chunks_mut(3 * size).zip(plane.chunks(size));
                pixels.for_each(|(pixel, sample)| pixel[channel * size..][..size].copy_from_slice(sample));
            }
            bytes = rgb;
        } else if self.channels.is_multiple_of(2) {
            let pixel = self.channels * size;
            bytes = bytes.chunks(pixel).flat_map(|samples| &samples[..pixel - size]).copied().collect();
        }
        Ok(Image::from_raw(RawFrame::new(&bytes, self.width, self.height, self.format))?)
    }
}
