//! Shows the `tiff` crate other values for a few tags than the file holds.
//!
//! That crate decompresses strips and tiles of any kind, but refuses palettes and 9 to 15 bits and inverts
//! white-is-zero. Told that a page is plain grey, it hands over the stored samples.

use std::io::{self, Read, Seek, SeekFrom};

use tiff::tags::{Tag, Type};

pub(super) struct Retagged<R> {
    source: R,
    position: u64,
    /// Bytes to show at positions in the file.
    patches: Vec<(u64, Vec<u8>)>,
}

impl<R: Read + Seek> Retagged<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, position: 0, patches: Vec::new() }
    }

    /// Gives those of `tags` that the directory at `start` has one new value each, and forgets earlier changes.
    pub(super) fn retag(&mut self, start: u64, tags: &[(Tag, u32)]) -> io::Result<()> {
        self.patches.clear();
        self.rewind()?;
        let mut signature = [0; 4];
        self.read_exact(&mut signature)?;
        let big_endian = signature[0] == b'M';
        // The sizes of the count of entries, and of an entry's count and value.
        let (count_size, word) = if signature.contains(&b'+') { (8, 8) } else { (2, 4) };
        let encode = |value: u32, size: usize| match big_endian {
            true => u64::from(value).to_be_bytes()[8 - size..].to_vec(),
            false => u64::from(value).to_le_bytes()[..size].to_vec(),
        };

        self.seek(SeekFrom::Start(start))?;
        let mut count = vec![0; count_size];
        self.read_exact(&mut count)?;
        if !big_endian {
            count.reverse();
        }
        let mut entry = vec![0; 4 + 2 * word];
        for _ in 0..count.iter().fold(0u64, |count, &byte| count << 8 | u64::from(byte)) {
            let position = self.position;
            self.read_exact(&mut entry)?;
            if let Some(&(_, value)) = tags.iter().find(|(tag, _)| entry[..2] == encode(tag.to_u16().into(), 2)) {
                let patch = [encode(Type::LONG.to_u16().into(), 2), encode(1, word), encode(value, 4)].concat();
                self.patches.push((position + 2, patch));
            }
            if self.patches.len() > tags.len() {
                return Err(io::Error::other("a page repeats its tags"));
            }
        }
        Ok(())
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
