//! Shows the `tiff` crate one page of a file, with other values for a few tags than the file holds.
//!
//! That crate decompresses strips and tiles of any kind, but refuses palettes, 9 to 15 bits and a missing colour
//! space, and inverts white-is-zero. Told that a page is plain grey, it hands over the stored samples.

use std::io::{self, Read, Seek, SeekFrom};

use tiff::tags::{PhotometricInterpretation, Tag, Type};

/// A TIFF file whose header points past its end, to an edited copy of one page's directory.
pub(super) struct Retagged<R> {
    source: R,
    position: u64,
    big_endian: bool,
    /// The bytes of an offset: 8 in BigTIFF, otherwise 4.
    word: usize,
    /// The bytes of a directory's count of entries.
    count_size: usize,
    header: Vec<u8>,
    directory: Vec<u8>,
    directory_offset: u64,
    /// The offset of the page's own directory.
    pub(super) page: u64,
    /// Added to each place that the decoder seeks, so that it reads the samples of a frame that has no directory.
    pub(super) shift: u64,
}

impl<R: Read + Seek> Retagged<R> {
    /// Shows the page at this offset, or else the first.
    pub(super) fn new(mut source: R, page: Option<u64>) -> io::Result<Self> {
        let mut header = take(&mut source, 4)?;
        let big_endian = header[0] == b'M';
        let (word, count_size, directory_offset) =
            if header.contains(&b'+') { (8, 8, 1 << 40) } else { (4, 2, u32::MAX.into()) };
        let number = |bytes: Vec<u8>| {
            let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
            if big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
        };
        header.extend(take(&mut source, word - 4)?);
        let page = page.unwrap_or(number(take(&mut source, word)?));
        source.seek(SeekFrom::Start(page))?;
        let count = number(take(&mut source, count_size)?).min(u16::MAX.into()) as usize;
        let entries = take(&mut source, count * (4 + 2 * word))?;
        let next_page = take(&mut source, word)?;
        source.rewind()?;

        let directory = [vec![0; count_size], next_page].concat();
        let (position, shift) = (0, 0);
        let mut file =
            Self { source, position, big_endian, word, count_size, header, directory, directory_offset, page, shift };
        file.header.extend(file.encode(directory_offset, word));
        // What Pillow and tifffile take a missing tag to mean.
        file.set(Tag::PhotometricInterpretation, PhotometricInterpretation::WhiteIsZero.to_u16().into());
        file.append(entries);
        Ok(file)
    }

    /// Gives a tag one value.
    pub(super) fn set(&mut self, tag: Tag, value: usize) {
        let (tag, kind) = (tag.to_u16().into(), Type::LONG.to_u16().into());
        let fields = [(tag, 2), (kind, 2), (1, self.word), (value as u64, 4), (0, self.word - 4)];
        self.append(fields.map(|(value, size)| self.encode(value, size)).concat());
    }

    /// Of entries for the same tag, the decoder takes the last.
    fn append(&mut self, entries: Vec<u8>) {
        let end = self.directory.len() - self.word;
        self.directory.splice(end..end, entries);
        let count = (self.directory.len() - self.count_size - self.word) / (4 + 2 * self.word);
        self.directory.splice(..self.count_size, self.encode(count as u64, self.count_size));
    }

    fn encode(&self, value: u64, size: usize) -> Vec<u8> {
        if self.big_endian { value.to_be_bytes()[8 - size..].to_vec() } else { value.to_le_bytes()[..size].to_vec() }
    }
}

fn take(source: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    source.read_exact(&mut bytes).map(|()| bytes)
}

impl<R: Read> Read for Retagged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        fn from(bytes: &[u8], start: u64) -> &[u8] {
            bytes.get(start as usize..).unwrap_or_default()
        }
        let length = match self.position.checked_sub(self.directory_offset) {
            Some(start) => from(&self.directory, start).read(buffer)?,
            None => self.source.read(buffer)?,
        };
        buffer.iter_mut().zip(from(&self.header, self.position)).for_each(|(byte, edited)| *byte = *edited);
        self.position += length as u64;
        Ok(length)
    }
}

impl<R: Seek> Seek for Retagged<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(by) => self.position.saturating_add_signed(by),
            SeekFrom::End(_) => self.source.seek(to)?,
        };
        self.source.seek(SeekFrom::Start(self.position.saturating_add(self.shift)))?;
        Ok(self.position)
    }
}
