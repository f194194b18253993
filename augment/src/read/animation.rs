//! The frames of an animated GIF, PNG or WebP. Each is drawn over the last, so reading one decodes all before it.

use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder, ImageFormat};

use super::stored::{Colour, Stored};
use super::{Decoded, Source};
use crate::Pixels;
use crate::image::check_size;

/// The number of frames, with the first that is damaged; 0 for a still picture.
pub(super) fn count(source: &mut dyn Source, format: ImageFormat) -> Decoded<usize> {
    let mut count = 0;
    for frame in frames(source, format)?.into_iter().flatten() {
        count += 1;
        if frame.is_err() {
            // It counts even as the first, which in a 16-bit PNG would otherwise pass for the whole file.
            return Ok(count.max(2));
        }
    }
    Ok(if count > 1 { count } else { 0 })
}

pub(super) fn read(source: &mut dyn Source, format: ImageFormat, index: usize) -> Decoded<Stored> {
    let frame = frames(source, format)?.and_then(|mut frames| frames.nth(index));
    let frame = frame.ok_or("its animation is cut short")??.into_buffer();
    let (width, height) = (frame.width() as usize, frame.height() as usize);
    Ok(Stored::new(width, height, Colour::Rgb, Pixels::U8(frame.into_raw()), true))
}

fn frames(source: &mut dyn Source, format: ImageFormat) -> Decoded<Option<image::Frames<'_>>> {
    fn checked<D: ImageDecoder>(decoder: D) -> Decoded<D> {
        check_size(decoder.dimensions().0 as usize, decoder.dimensions().1 as usize, 4)?;
        Ok(decoder)
    }
    Ok(match format {
        ImageFormat::Gif => Some(checked(GifDecoder::new(source)?)?.into_frames()),
        ImageFormat::Png => match PngDecoder::new(source)? {
            decoder if decoder.is_apng()? => Some(checked(decoder)?.apng()?.into_frames()),
            _ => None,
        },
        ImageFormat::WebP => match WebPDecoder::new(source)? {
            decoder if decoder.has_animation() => Some(checked(decoder)?.into_frames()),
            _ => None,
        },
        _ => None,
    })
}
