//! The sensor counts in FLIR's own format, FFF: a header, a directory and records.
//!
//! A radiometric JPEG holds one such file, cut into APP1 segments. A SEQ or CSQ recording is one for each frame.

use std::io::{Cursor, Read, SeekFrom};
use std::ops::Range;

use image::ImageFormat;

use super::stored::{Colour, Stored};
use super::{Decoded, Source, common};
use crate::image::check_size;
use crate::{Image, Pixels};

pub(super) const SIGNATURE: &[u8] = b"FFF\0";
const MOST_PADDING: u64 = 4096;
const UNUSED: usize = 0;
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

/// Where the parts of one FFF file are, in bytes from the start of its source.
struct Directory {
    counts: Option<Range<u64>>,
    end: u64,
}

impl Directory {
    fn read(source: &mut dyn Source, start: u64) -> Decoded<Self> {
        let bytes = &bytes_in(source, start..start + 32)?;
        if !bytes.starts_with(SIGNATURE) {
            return Err(DAMAGED.into());
        }
        // Nothing states the byte order but a version number, which is from 100 to 199.
        let big_endian = (100..200).contains(&Fields { bytes, big_endian: true }.number(20, 4)?);
        let header = Fields { bytes, big_endian };
        let first_entry = start + header.number(24, 4)? as u64;
        let entries = first_entry..first_entry + header.number(28, 4)? as u64 * ENTRY_BYTES as u64;
        let mut directory = Self { counts: None, end: entries.end.max(start + 32) };
        for bytes in bytes_in(source, entries)?.chunks(ENTRY_BYTES) {
            let entry = Fields { bytes, big_endian };
            let (kind, record) = (entry.number(0, 2)?, start + entry.number(12, 4)? as u64);
            let record = record..record + entry.number(16, 4)? as u64;
            if kind != UNUSED {
                directory.end = directory.end.max(record.end);
            }
            if kind == RAW_DATA {
                directory.counts.get_or_insert(record);
            }
        }
        Ok(directory)
    }
}

/// As many of these bytes as there are: cameras leave the padding off a recording's last record.
fn bytes_in(source: &mut dyn Source, range: Range<u64>) -> Decoded<Vec<u8>> {
    let mut bytes = Vec::new();
    source.seek(SeekFrom::Start(range.start))?;
    source.take((range.end - range.start).min(Image::MAX_BYTES as u64)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The counts, if a JPEG's segments (each after its `FLIR\0`) hold any.
pub(super) fn sensor_counts<'a>(segments: impl Iterator<Item = &'a [u8]>) -> Decoded<Option<Stored>> {
    // A segment starts with a version, its index and the last index.
    let file = segments.filter_map(|segment| segment.get(3..)).collect::<Vec<_>>().concat();
    if !file.starts_with(SIGNATURE) {
        return Ok(None);
    }
    let source = &mut Cursor::new(file);
    Directory::read(source, 0)?.counts.map(|record| raw_data(&bytes_in(source, record)?)).transpose()
}

/// Where each frame of a recording starts. One that is damaged ends the list, so that reading it reports it.
pub(super) fn frame_starts(source: &mut dyn Source) -> Decoded<Vec<u64>> {
    let (length, mut start, mut starts) = (source.seek(SeekFrom::End(0))?, 0, Vec::new());
    while start < length {
        starts.push(start);
        let Ok(directory) = Directory::read(source, start) else { break };
        let padding = bytes_in(source, directory.end..directory.end + MOST_PADDING)?;
        start = directory.end + padding.iter().take_while(|&&byte| byte == 0).count() as u64;
    }
    Ok(starts)
}

pub(super) fn read_frame(source: &mut dyn Source, start: u64) -> Decoded<Stored> {
    let record = Directory::read(source, start)?.counts.ok_or(DAMAGED)?;
    raw_data(&bytes_in(source, record)?)
}

fn raw_data(record: &[u8]) -> Decoded<Stored> {
    let (header, data) = record.split_at_checked(RAW_HEADER_BYTES).ok_or(DAMAGED)?;
    // A record has a byte order of its own, in which its first field is 2.
    let big_endian = header.starts_with(&[0, 2]);
    let header = Fields { bytes: header, big_endian };
    let (width, height) = (header.number(2, 2)?, header.number(4, 2)?);
    check_size(width, height, size_of::<u16>())?;
    let counts = if data.starts_with(b"\xFF\xD8\xFF\xF7") {
        jpegls::decode(data, width as u32, height as u32).map_err(|error| format!("{DAMAGED} ({error})"))?.0
    } else if data.starts_with(b"\x89PNG") {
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
