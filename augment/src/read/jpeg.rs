use std::io::Read;

use image::metadata::Orientation;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::stored::{Colour, Stored};
use super::{Decoded, Source, dji, flir};
use crate::image::check_size;
use crate::view::halvings;
use crate::{Error, Image, Pixels, Yuv};

const APP1: u8 = 0xE1;
const APP2: u8 = 0xE2;
const APP3: u8 = 0xE3;
const APP14: u8 = 0xEE;

pub(super) fn read(source: &mut dyn Source, least_side: usize) -> Decoded<Stored> {
    let mut bytes = Vec::new();
    source.take(Image::MAX_BYTES as u64).read_to_end(&mut bytes)?;
    let tagged = |marker: u8, tag: &'static [u8]| {
        segments(&bytes).filter(move |segment| segment.0 == marker).filter_map(move |(_, body)| body.strip_prefix(tag))
    };
    let orientation = tagged(APP1, b"Exif\0\0").find_map(Orientation::from_exif_chunk);
    // The picture is decoded even when the counts replace it, since only that shows the file to be whole.
    let picture = picture(&bytes, tagged(APP14, b"Adobe").next().is_some(), least_side)?;
    if tagged(APP2, b"").any(|body| body.get(4..).is_some_and(|rest| rest.starts_with(b"IJPEG\0"))) {
        return Err(Error::UnreadCounts { format: "InfiRay's radiometric JPEG" }.into());
    }
    let mut counts = flir::sensor_counts(tagged(APP1, b"FLIR\0"))?;
    if let (None, Some(shape)) = (&counts, shape(&bytes)) {
        counts = dji::sensor_counts(tagged(APP3, b""), tagged(APP1, b"Exif\0\0").next(), shape)?;
    }
    if counts.is_none() && has_another_frame(&bytes) {
        return Err(Error::SeveralPictures { format: "Motion JPEG or MPO" }.into());
    }
    let stored = counts.unwrap_or(picture);
    Ok(Stored { orientation: orientation.unwrap_or(Orientation::NoTransforms), ..stored })
}

/// The marker and body of each segment before the first scan.
fn segments(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    const START_OF_SCAN: u8 = 0xDA;
    let mut rest = bytes.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
        let (&[marker, high, low], tail) = rest[fill..].split_first_chunk()?;
        let body;
        (body, rest) = tail.split_at_checked(usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?)?;
        (fill > 0 && marker != START_OF_SCAN).then_some((marker, body))
    })
}

/// The full width and height and the channels, from the header of the frame.
fn shape(bytes: &[u8]) -> Option<[usize; 3]> {
    let (_, header) = segments(bytes).find(|(marker, _)| matches!(marker, 0xC0..=0xC3))?;
    let &[_bits, height_high, height_low, width_high, width_low, channels] = header.first_chunk()?;
    Some([[width_high, width_low], [height_high, height_low], [0, channels]].map(|n| u16::from_be_bytes(n).into()))
}

/// Whether a picture of the same shape follows the first. One of another shape is a preview or a map of depth or gain.
fn has_another_frame(bytes: &[u8]) -> bool {
    // The headers may hold a thumbnail, but the scans after them cannot hold the marker that starts a picture.
    let scans = &bytes[segments(bytes).map(|(_, body)| body.len() + 4).sum()..];
    let next = memchr::memmem::find(scans, &[0xFF, 0xD8, 0xFF]);
    next.and_then(|start| shape(&scans[start..])).is_some_and(|next| Some(next) == shape(bytes))
}

fn picture(bytes: &[u8], from_adobe: bool, least_side: usize) -> Decoded<Stored> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers()?;
    let ((width, height), space) = decoder.dimensions().zip(decoder.input_colorspace()).ok_or("it has no frame")?;
    check_size(width, height, space.num_components())?;
    // Every block of 8×8 pixels takes at least a bit, so a damaged size is found before memory is taken for it.
    if width * height / 64 > bytes.len() * 8 {
        return Err(format!("{} bytes cannot hold {width}×{height} pixels", bytes.len()).into());
    }
    let (colour, output) = match space {
        ColorSpace::Luma => (Colour::Grey, space),
        ColorSpace::CMYK | ColorSpace::YCCK => (Colour::Cmyk, space),
        _ => (Colour::Rgb, ColorSpace::RGB),
    };
    let scales = [None, Some(JpegScale::Half), Some(JpegScale::Quarter), Some(JpegScale::Eighth)];
    // A lossless JPEG has no smaller sizes.
    let scale = scales[halvings(width, height, least_side).min(3) as usize];
    let scale = scale.filter(|&scale| decoder.scaled_dimensions(scale).is_some());
    // Only the scans are read strictly: cameras leave stray bytes between headers, which harm no pixel.
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(output).jpeg_set_scale(scale));
    let (width, height) = decoder.output_dimensions().ok_or("it has no frame")?;
    let mut samples = decoder.decode().map_err(|error| format!("it is cut short or damaged ({error})"))?;
    if space == ColorSpace::YCCK {
        for [luma, blue, red, black] in samples.as_chunks_mut().0 {
            [*luma, *blue, *red] = Yuv::JPEG.to_rgb([*luma, *blue, *red]);
            *black = !*black;
        }
    } else if space == ColorSpace::CMYK && from_adobe {
        // Adobe's files hold the opposite of the ink.
        samples.iter_mut().for_each(|sample| *sample = !*sample);
    }
    Ok(Stored::new(width, height, colour, Pixels::U8(samples), false))
}
