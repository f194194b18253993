//! The sensor counts in a radiometric FLIR JPEG: a file of FLIR's own format (FFF), cut into APP1 segments.

use std::io::Cursor;

use image::ImageFormat;

use super::stored::{Colour, Stored};
use super::{Decoded, common};
use crate::Pixels;

const RAW_DATA: usize = 1;
const ENTRY_BYTES: usize = 32;
const RAW_HEADER_BYTES: usize = 32;
const DAMAGED: &str = "its FLIR sensor data is cut short or damaged";

/// Bytes in a known order.
#[derive(Clone, Copy)]
struct Fields<'a> {
    bytes: &'a [u8],
    big_endian: bool,
}

impl Fields<'_> {
    fn number(self, at: usize, length: usize) -> Decoded<usize> {
        let bytes = self.bytes.get(at..).and_then(|rest| rest.get(..length)).ok_or(DAMAGED)?.iter();
        let push = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
        Ok(if self.big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    }
}

/// The counts, if the segments (each after its `FLIR\0`) hold any.
pub(super) fn sensor_counts<'a>(segments: impl Iterator<Item = &'a [u8]>) -> Decoded<Option<Stored>> {
    // A segment starts with a version, its index and the last index.
    let file = segments.filter_map(|segment| segment.get(3..)).collect::<Vec<_>>().concat();
    if !file.starts_with(b"FFF\0") {
        return Ok(None);
    }
    // Nothing states the byte order but a version number, which is from 100 to 199.
    let big_endian = (100..200).contains(&Fields { bytes: &file, big_endian: true }.number(20, 4)?);
    let header = Fields { bytes: &file, big_endian };
    let directory = file.get(header.number(24, 4)?..).ok_or(DAMAGED)?;
    for bytes in directory.chunks(ENTRY_BYTES).take(header.number(28, 4)?) {
        let entry = Fields { bytes, big_endian };
        if entry.number(0, 2)? == RAW_DATA {
            let (start, length) = (entry.number(12, 4)?, entry.number(16, 4)?);
            return raw_data(file.get(start..).and_then(|rest| rest.get(..length)).ok_or(DAMAGED)?).map(Some);
        }
    }
    Ok(None)
}

fn raw_data(record: &[u8]) -> Decoded<Stored> {
    let (header, data) = record.split_at_checked(RAW_HEADER_BYTES).ok_or(DAMAGED)?;
    // A record has a byte order of its own, in which its first field is 2.
    let big_endian = header.starts_with(&[0, 2]);
    let header = Fields { bytes: header, big_endian };
    let (width, height) = (header.number(2, 2)?, header.number(4, 2)?);
    let counts = if data.starts_with(b"\x89PNG") {
        let png = common::read(&mut Cursor::new(data), ImageFormat::Png)?;
        let Pixels::U16(counts) = png.samples else { return Err(DAMAGED.into()) };
        // Most cameras put little-endian counts in the PNG, against its standard. The right order is the smoother.
        let swapped: Vec<u16> = counts.iter().map(|count| count.swap_bytes()).collect();
        if roughness(&swapped) <= roughness(&counts) { swapped } else { counts }
    } else {
        let count = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        data.as_chunks().0.iter().copied().map(count).take(width * height).collect()
    };
    if counts.len() != width * height {
        return Err(DAMAGED.into());
    }
    Ok(Stored::new(width, height, Colour::Grey, Pixels::U16(counts), false))
}

fn roughness(counts: &[u16]) -> u64 {
    counts.windows(2).map(|pair| u64::from(pair[0].abs_diff(pair[1]))).sum()
}
