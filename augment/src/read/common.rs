//! PNG, BMP, PNM, WebP and GIF, through the `image` crate.

use image::codecs::pnm::{PnmDecoder, PnmSubtype};
use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageReader};

use super::stored::{Colour, Stored};
use super::{Decoded, Source};
use crate::image::check_size;
use crate::pixels::{Sample, with_samples};
use crate::{Error, Pixels};

pub(super) fn read(source: &mut dyn Source, format: ImageFormat) -> Decoded<Stored> {
    if format == ImageFormat::Pnm {
        let decoder = PnmDecoder::new(&mut *source)?;
        let (full_scale, subtype) = (decoder.header().maximal_sample(), decoder.subtype());
        let mut stored = unstretched(decode(decoder)?, full_scale as f32);
        if matches!(source.fill_buf()?, [b'P', b'1'..=b'7', ..]) {
            return Err(Error::SeveralPictures { format: "PNM" }.into());
        }
        if let (PnmSubtype::Bitmap(_), Pixels::U8(bits)) = (subtype, &mut stored.samples) {
            bits.iter_mut().for_each(|bit| *bit ^= 1);
            stored.colour = Colour::WhiteIsZero;
        }
        return Ok(stored);
    }
    // A PNG's header has its bit depth and colour type at a fixed place, and the decoder does not report them.
    let grey_bits = match source.fill_buf()?.get(24..26) {
        Some(&[bits @ (1 | 2 | 4), 0]) if format == ImageFormat::Png => Some(bits),
        _ => None,
    };
    let stored = decode(ImageReader::with_format(source, format).into_decoder()?)?;
    Ok(match grey_bits {
        Some(bits) => unstretched(stored, f32::from((1u8 << bits) - 1)),
        None => stored,
    })
}

fn decode(mut decoder: impl ImageDecoder) -> Decoded<Stored> {
    let (width, height) = (decoder.dimensions().0 as usize, decoder.dimensions().1 as usize);
    let layout = decoder.color_type();
    check_size(width, height, layout.bytes_per_pixel().into())?;
    // Viewers show a picture whose EXIF block is damaged as it is stored.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let count = width * height * usize::from(layout.channel_count());
    let mut samples = match layout.bytes_per_pixel() / layout.channel_count() {
        1 => Pixels::U8(vec![0; count]),
        2 => Pixels::U16(vec![0; count]),
        _ => Pixels::F32(vec![0.0; count]),
    };
    decoder.read_image(with_samples!(&mut samples, samples => bytemuck::cast_slice_mut(samples)))?;
    let colour = if layout.has_color() { Colour::Rgb } else { Colour::Grey };
    Ok(Stored { orientation, ..Stored::new(width, height, colour, samples, layout.has_alpha()) })
}

/// Undoes the decoder's stretching of `full_scale` to the whole of the sample type, which would alter sensor counts.
fn unstretched(mut stored: Stored, full_scale: f32) -> Stored {
    if full_scale < stored.full_scale {
        with_samples!(&mut stored.samples, samples => {
            samples.iter_mut().for_each(|sample| *sample = Sample::nearest(sample.unit() * full_scale));
        });
    }
    Stored { full_scale, ..stored }
}
