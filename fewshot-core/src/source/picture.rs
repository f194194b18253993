//! The pixel formats that ffmpeg hands over. They have every depth, so it never rescales a count or clamps a float.

use std::borrow::Cow;

use crate::augment::{self, Mosaic, RawFormat, RawFrame, Samples, Yuv};
use crate::{Image, Result};

/// Of these, ffmpeg picks the one that loses least. It counts alpha as a loss, so each depth comes with alpha too.
///
/// Most video is 8-bit YUV, which we convert ourselves: ffmpeg takes longer to do that exactly than to decode it.
pub(super) const FORMATS: &str = "gray|ya8|gray9le|gray10le|gray12le|gray14le|gray16le|ya16le|grayf32le|grayf32be|\
    yuv420p|yuv422p|yuv444p|yuvj420p|yuvj422p|yuvj444p|rgb24|rgba|gbrp9le|gbrp10le|gbrap10le|gbrp12le|gbrap12le|gbrp14le|rgb48le|rgba64le|\
    gbrpf32le|gbrpf32be|gbrapf32le|gbrapf32be|\
    bayer_rggb8|bayer_rggb16le|bayer_rggb16be|bayer_bggr8|bayer_bggr16le|bayer_bggr16be|\
    bayer_grbg8|bayer_grbg16le|bayer_grbg16be|bayer_gbrg8|bayer_gbrg16le|bayer_gbrg16be";

/// How the bytes of one of ffmpeg's frames make a picture.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    size: [usize; 2],
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// With whether its colour is halved across and down.
    Yuv(Yuv, [bool; 2]),
    Direct(Direct),
}

impl Layout {
    /// From the name of one of the [`FORMATS`], and a size such as `640x480`.
    pub(super) fn parse(name: &str, size: &str) -> Option<Self> {
        let (width, height) = size.split_once('x')?;
        let kind = match name.starts_with("yuv") {
            true => {
                let standard = Yuv { full_range: name.starts_with("yuvj"), ..Yuv::BT601 };
                Kind::Yuv(standard, [!name.ends_with("444p"), name.ends_with("420p")])
            }
            false => Kind::Direct(Direct::parse(name)?),
        };
        Some(Self { size: [width.parse().ok()?, height.parse().ok()?], kind })
    }

    /// Whether the picture depends on the frame's [colours](Self::with_colours).
    pub(super) fn needs_colours(&self) -> bool {
        matches!(self.kind, Kind::Yuv(..))
    }

    /// With the range and the colour space that ffmpeg names. Any other space counts as BT.601, as it does for ffmpeg.
    pub(super) fn with_colours(mut self, range: &str, space: &str) -> Self {
        if let Kind::Yuv(standard, _) = &mut self.kind {
            standard.full_range |= range == "pc";
            standard.shares = match space {
                "bt709" => [0.2126, 0.0722],
                "fcc" => [0.30, 0.11],
                "smpte240m" => [0.212, 0.087],
                "bt2020nc" | "bt2020c" => [0.2627, 0.0593],
                _ => Yuv::BT601.shares,
            };
        }
        self
    }

    /// The bytes of a frame, unless it is too large.
    pub(super) fn length(&self) -> Result<usize> {
        let [width, height] = self.size;
        let pixel = if let Kind::Direct(direct) = self.kind { direct.channels * direct.sample_bytes } else { 3 };
        match (width.saturating_mul(height).saturating_mul(pixel), self.kind) {
            (length, _) if length > Image::MAX_BYTES => Err(augment::Error::TooLarge { width, height }.into()),
            (_, Kind::Yuv(_, halved)) => {
                Ok(width * height + 2 * Yuv::colour_size(self.size, halved).iter().product::<usize>())
            }
            (length, Kind::Direct(_)) => Ok(length),
        }
    }

    pub(super) fn image(&self, bytes: &[u8]) -> Result<Image> {
        match self.kind {
            Kind::Yuv(standard, halved) => Ok(standard.planes_to_image(bytes, self.size, halved)?),
            Kind::Direct(direct) => direct.image(bytes.into(), self.size),
        }
    }
}

/// A format whose samples are grey, or red, green and blue.
#[derive(Clone, Copy)]
struct Direct {
    format: RawFormat,
    sample_bytes: usize,
    /// With any alpha, which comes last.
    channels: usize,
    /// Whether all the green comes first, then the blue and the red.
    planar: bool,
    big_endian: bool,
}

impl Direct {
    fn parse(name: &str) -> Option<Self> {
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
        let (planar, big_endian) = (name.starts_with("gbr"), name.ends_with("be"));
        Some(Self { format, sample_bytes: bits.div_ceil(8).into(), channels, planar, big_endian })
    }

    fn image(&self, mut bytes: Cow<[u8]>, [width, height]: [usize; 2]) -> Result<Image> {
        let size = self.sample_bytes;
        if self.big_endian {
            bytes.to_mut().chunks_mut(size).for_each(<[u8]>::reverse);
        }
        if self.planar {
            let plane = width * height * size;
            let mut rgb = vec![0; 3 * plane];
            for (channel, plane) in [1, 2, 0].into_iter().zip(bytes.chunks(plane)) {
                let pixels = rgb.chunks_mut(3 * size).zip(plane.chunks(size));
                pixels.for_each(|(pixel, sample)| pixel[channel * size..][..size].copy_from_slice(sample));
            }
            bytes = rgb.into();
        } else if self.channels.is_multiple_of(2) {
            let pixel = self.channels * size;
            bytes = bytes.chunks(pixel).flat_map(|samples| &samples[..pixel - size]).copied().collect();
        }
        Ok(Image::from_raw(RawFrame::new(&bytes, width, height, self.format))?)
    }
}
