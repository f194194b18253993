use image::metadata::Orientation;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::{PhotometricInterpretation as Photometric, Tag};

use super::pages::Page;
use super::retag::Retagged;
use super::stored::{Colour, Stored};
use super::{Decoded, Source};
use crate::image::check_size;
use crate::pixels::{Sample, with_samples};
use crate::{Image, Pixels, Yuv};

pub(super) fn read(source: &mut dyn Source, page: Page) -> Decoded<Stored> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (Image::MAX_BYTES, Image::MAX_BYTES);
    let decoder = Decoder::new(Retagged::new(source, Some(page.directory))?)?.with_limits(limits);
    PageReader { decoder, shift: page.shift }.read()
}

struct PageReader<'a> {
    decoder: Decoder<Retagged<&'a mut dyn Source>>,
    shift: u64,
}

impl PageReader<'_> {
    fn read(mut self) -> Decoded<Stored> {
        let (width, height) = self.decoder.dimensions().map(|(width, height)| (width as usize, height as usize))?;
        let bits = self.first_of(Tag::BitsPerSample)?.unwrap_or(1);
        let stride = self.first_of(Tag::SamplesPerPixel)?.unwrap_or(1);
        let photometric = Photometric::from_u16(self.decoder.get_tag_unsigned(Tag::PhotometricInterpretation)?);
        let colour = match (photometric, stride) {
            (Some(Photometric::BlackIsZero | Photometric::WhiteIsZero), 3) => Colour::Rgb,
            (Some(Photometric::RGB), 3..) => Colour::Rgb,
            (Some(Photometric::YCbCr), 3) if bits == 8 => Colour::Rgb,
            (Some(Photometric::BlackIsZero), 1 | 2) => Colour::Grey,
            (Some(Photometric::WhiteIsZero), 1 | 2) => Colour::WhiteIsZero,
            (Some(Photometric::RGBPalette), 1) => Colour::Palette,
            (Some(Photometric::CMYK), 4..) => Colour::Cmyk,
            _ => return Err(format!("{stride} samples a pixel in this colour space are not grey, RGB or CMYK").into()),
        };
        let unsigned = self.first_of(Tag::SampleFormat)?.unwrap_or(1) == 1;
        if !(matches!(bits, 8 | 16 | 32 | 64) || unsigned && bits < 16) {
            return Err(format!("samples of {bits} bits cannot be read").into());
        }
        let sample_size = if unsigned { bits.div_ceil(8) } else { bits.div_ceil(8).max(size_of::<f32>()) };
        let pixel_size = if colour == Colour::Palette { size_of::<[u16; 3]>() } else { stride * sample_size };
        check_size(width, height, pixel_size)?;
        let tile_width = self.first_of(Tag::TileWidth)?.unwrap_or(1);
        let tile_height = self.first_of(Tag::TileLength)?.unwrap_or(1).max(1);
        check_size(tile_width, tile_height, pixel_size)?;

        // Samples that do not fill bytes are fetched as a row of single bits.
        let packed = !bits.is_multiple_of(8);
        let mut tags = Vec::new();
        if photometric != Some(Photometric::YCbCr) {
            tags.push((Tag::PhotometricInterpretation, Photometric::BlackIsZero.to_u16().into()));
        }
        if packed {
            let [width, tile_width] = [width, tile_width].map(|pixels| pixels * bits);
            tags.extend([(Tag::BitsPerSample, 1), (Tag::ImageWidth, width), (Tag::TileWidth, tile_width)]);
        }
        let planar = self.first_of(Tag::PlanarConfiguration)? == Some(2) && stride > 1;
        // The `tiff` crate panics on planes whose last tiles overhang, so those rows are read too and then dropped.
        let rows = if planar { height.next_multiple_of(tile_height) } else { height };
        tags.push((Tag::ImageLength, rows));
        let mut samples = self.samples(tags)?;
        if let (true, Pixels::U8(bytes)) = (packed, &samples) {
            let row = if planar { width } else { width * stride };
            samples = if bits < 8 { unpack::<u8>(bytes, row, bits) } else { unpack::<u16>(bytes, row, bits) };
        }
        if samples.len() != width * rows * stride {
            return Err("its strips or tiles do not cover it".into());
        }
        if planar {
            samples = with_samples!(&samples, planes => interleave(planes, stride, width * height));
        }
        if let (Some(Photometric::YCbCr), Pixels::U8(samples)) = (photometric, &mut samples) {
            samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = Yuv::JPEG.to_rgb(*pixel));
        }
        if colour == Colour::Palette {
            samples = look_up(&samples, &self.decoder.get_tag_u16_vec(Tag::ColorMap)?)?;
        }

        let has_alpha = bits == 8 && matches!(self.first_of(Tag::ExtraSamples)?, Some(1 | 2));
        let mut stored = Stored::new(width, height, colour, samples, has_alpha);
        if packed && colour != Colour::Palette {
            stored.full_scale = ((1 << bits) - 1) as f32;
        }
        let orientation = self.decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
        stored.orientation = orientation.and_then(Orientation::from_exif).unwrap_or(stored.orientation);
        if colour != Colour::Palette {
            let declared = self.decoder.get_tag_ascii_string(Tag::GdalNodata).ok();
            stored.no_data = declared.and_then(|text| text.trim().parse::<f64>().ok()).map(|value| value as f32);
        }
        Ok(stored)
    }

    fn first_of(&mut self, tag: Tag) -> Decoded<Option<usize>> {
        let values = self.decoder.find_tag_unsigned_vec::<u32>(tag)?;
        Ok(values.and_then(|values| values.first().map(|&value| value as usize)))
    }

    /// Decompresses the page as if it had these tags.
    fn samples(&mut self, tags: Vec<(Tag, usize)>) -> Decoded<Pixels> {
        tags.into_iter().for_each(|(tag, value)| self.decoder.inner().set(tag, value));
        self.decoder.seek_to_image(0)?;
        let mut samples = DecodingResult::U8(Vec::new());
        self.decoder.inner().shift = self.shift;
        self.decoder.read_image_to_buffer(&mut samples)?;
        self.decoder.inner().shift = 0;
        fn floats<T>(samples: Vec<T>, convert: impl Fn(T) -> f32) -> Pixels {
            Pixels::F32(samples.into_iter().map(convert).collect())
        }
        Ok(match samples {
            DecodingResult::U8(samples) => Pixels::U8(samples),
            DecodingResult::U16(samples) => Pixels::U16(samples),
            DecodingResult::F32(samples) => Pixels::F32(samples),
            DecodingResult::I8(samples) => floats(samples, f32::from),
            DecodingResult::I16(samples) => floats(samples, f32::from),
            DecodingResult::F16(samples) => floats(samples, f32::from),
            DecodingResult::U32(samples) => floats(samples, |sample| sample as f32),
            DecodingResult::I32(samples) => floats(samples, |sample| sample as f32),
            DecodingResult::U64(samples) => floats(samples, |sample| sample as f32),
            DecodingResult::I64(samples) => floats(samples, |sample| sample as f32),
            DecodingResult::F64(samples) => floats(samples, |sample| sample as f32),
        })
    }
}

/// Reads rows of `row` samples of under 16 bits, high bits first. Each row starts on a byte.
fn unpack<S: Sample>(bytes: &[u8], row: usize, bits: usize) -> Pixels {
    let sample = |line: &[u8], start: usize| {
        let byte = |offset| line.get(start / 8 + offset).copied().unwrap_or(0);
        S::nearest((u32::from_be_bytes([byte(0), byte(1), byte(2), 0]) << (start % 8) >> (32 - bits)) as f32)
    };
    let lines = bytes.chunks_exact((row * bits).div_ceil(8));
    let mut samples = Vec::with_capacity(lines.len() * row);
    lines.for_each(|line| samples.extend((0..row).map(|x| sample(line, x * bits))));
    S::pixels(samples)
}

fn interleave<S: Sample>(planes: &[S], count: usize, pixels: usize) -> Pixels {
    let plane = planes.len() / count;
    S::pixels((0..pixels * count).map(|index| planes[index % count * plane + index / count]).collect())
}

/// A palette holds all its reds, then its greens, then its blues.
fn look_up(indices: &Pixels, palette: &[u16]) -> Decoded<Pixels> {
    let entries = palette.len() / 3;
    let mut colours = Vec::with_capacity(indices.len());
    with_samples!(indices, indices => {
        for index in indices.iter().map(|&index| index as usize) {
            if index >= entries {
                return Err(format!("its palette of {entries} colours has no colour {index}").into());
            }
            colours.push([0, 1, 2].map(|channel| palette[channel * entries + index]));
        }
    });
    Ok(Pixels::U16(colours.into_flattened()))
}
