//! Shows the `tiff` crate other values for a few tags than the file holds.
//!
//! That crate decompresses strips and tiles of any kind, but refuses palettes and 9 to 15 bits and inverts
//! white-is-zero. Told that a page is plain grey, it hands over the stored samples.

use std::io::{self, Read, Seek, SeekFrom};

use tiff::tags::{Tag, Type};

pub(super) struct Retagged<R> {
    source: R,
    position: u64,
    big_endian: bool,
    /// The bytes of an offset: 8 in BigTIFF, otherwise 4.
    word: usize,
    /// Bytes to show at positions in the file.
    patches: Vec<(u64, Vec<u8>)>,
}

impl<R: Read + Seek> Retagged<R> {
    /// The file as if it began with the page at this offset, which saves walking to that page.
    pub(super) fn new(mut source: R, first_page: Option<u64>) -> io::Result<Self> {
        let mut signature = [0; 4];
        source.read_exact(&mut signature)?;
        source.rewind()?;
        let (big_endian, word) = (signature[0] == b'M', if signature.contains(&b'+') { 8 } else { 4 });
        let mut file = Self { source, position: 0, big_endian, word, patches: Vec::new() };
        file.patches.extend(first_page.map(|offset| (word as u64, file.encode(offset, word))));
        Ok(file)
    }

    /// Gives one new value to each of `tags` that the directory at `start` has.
    pub(super) fn retag(&mut self, start: u64, mut tags: Vec<(Tag, usize)>) -> io::Result<()> {
        self.seek(SeekFrom::Start(start))?;
        let mut count = vec![0; if self.word == 8 { 8 } else { 2 }];
        self.read_exact(&mut count)?;
        if !self.big_endian {
            count.reverse();
        }
        let mut entry = vec![0; 4 + 2 * self.word];
        let mut found = Vec::new();
        for _ in 0..count.iter().fold(0, |count, &byte| count << 8 | u64::from(byte)) {
            found.push((self.position, self.read_exact(&mut entry).map(|()| [entry[0], entry[1]])?));
        }
        // Of a tag that is repeated, the decoder takes the last.
        for (position, code) in found.into_iter().rev() {
            if let Some(index) = tags.iter().position(|(tag, _)| self.encode(tag.to_u16().into(), 2) == code) {
                let fields = [(Type::LONG.to_u16().into(), 2), (1, self.word), (tags.swap_remove(index).1 as u64, 4)];
                self.patches.push((position + 2, fields.map(|(value, size)| self.encode(value, size)).concat()));
            }
        }
        Ok(())
    }

    fn encode(&self, value: u64, size: usize) -> Vec<u8> {
        if self.big_endian { value.to_be_bytes()[8 - size..].to_vec() } else { value.to_le_bytes()[..size].to_vec() }
    }
}

impl<R: Read> Read for Retagged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let (start, end) = (self.position, self.position + length as u64);
        for (at, patch) in &self.patches {
            for position in start.max(*at)..end.min(at + patch.len() as u64) {
                buffer[(position - start) as usize] = patch[(position - at) as usize];
            }
        }
        self.position = end;
        Ok(length)
    }
}

impl<R: Seek> Seek for Retagged<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.source.seek(to)?;
        Ok(self.position)
    }
}
