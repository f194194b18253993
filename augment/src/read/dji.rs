//! The sensor counts in a radiometric DJI JPEG: 16 bits each, little-endian, cut into APP3 segments with no header.

use super::stored::{Colour, Stored};
use crate::{Error, Pixels, Result};

/// Less than this in APP3 is some other note: the smallest thermal sensors have 80×60 pixels.
const LEAST_BYTES: usize = 80 * 60 * 2;

/// The counts, if the segments of a picture of this shape hold any.
pub(super) fn sensor_counts<'a>(
    segments: impl Iterator<Item = &'a [u8]>,
    exif: Option<&[u8]>,
    [width, height, _]: [usize; 3],
) -> Result<Option<Stored>> {
    let bytes = segments.collect::<Vec<_>>().concat();
    let from_dji = || exif.is_some_and(|exif| memchr::memmem::find(exif, b"DJI").is_some());
    if bytes.len() != 2 * width * height && (bytes.len() < LEAST_BYTES || !from_dji()) {
        return Ok(None);
    }
    // Nothing states the sensor's size. The picture has its proportions, but may be enlarged.
    let scale = (bytes.len() as f64 / (2 * width * height) as f64).sqrt();
    let [width, height] = [width, height].map(|side| (side as f64 * scale).round() as usize);
    if bytes.len() != 2 * width * height {
        return Err(Error::UnreadCounts { format: "this kind of radiometric DJI JPEG" });
    }
    let counts = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    Ok(Some(Stored::new(width, height, Colour::Grey, Pixels::U16(counts), false)))
}
