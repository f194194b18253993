//! What a folder has already given, in memory and in a file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::atomic::write_atomically;
use crate::{Error, Result};

const LEAST_CAPACITY: usize = 10_000;

/// A count of frames for each fingerprint.
///
/// A fingerprint outlives its file, since a share that looks empty may come back. Those that have been missing longest
/// are forgotten once there are three for each file that the folder has ever held at once.
#[derive(Default)]
pub(super) struct Seen {
    entries: HashMap<u64, Entry>,
    clock: u64,
    capacity: usize,
    /// A run of fingerprints and counts, as little-endian `u64`s. Of two for one fingerprint, the later holds.
    bookmark: Option<PathBuf>,
    unsaved: Vec<u8>,
    /// Whether the bookmark can be appended to, and need not be written anew.
    appendable: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    frames: u64,
    noticed: u64,
}

impl Seen {
    /// Takes up what a bookmark holds, and keeps it up to date from now on.
    pub(super) fn resume(&mut self, bookmark: PathBuf) -> Result<()> {
        let bytes = match fs::read(&bookmark) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::io(&bookmark))?,
        };
        for &[fingerprint, frames] in bytes.as_chunks().0.as_chunks().0 {
            self.insert(u64::from_le_bytes(fingerprint), u64::from_le_bytes(frames) as usize);
        }
        (self.capacity, self.bookmark) = (self.entries.len(), Some(bookmark));
        Ok(())
    }

    /// The count for a fingerprint, which is then not soon forgotten.
    pub(super) fn frames(&mut self, fingerprint: u64) -> Option<usize> {
        let entry = self.entries.get_mut(&fingerprint)?;
        self.clock += 1;
        entry.noticed = self.clock;
        Some(entry.frames as usize)
    }

    pub(super) fn insert(&mut self, fingerprint: u64, frames: usize) {
        self.clock += 1;
        self.entries.insert(fingerprint, Entry { frames: frames as u64, noticed: self.clock });
        if self.appendable {
            self.unsaved.extend(record(fingerprint, frames as u64));
        }
    }

    /// Makes room, straight after a listing of so many files.
    pub(super) fn forget_oldest(&mut self, files: usize) {
        self.capacity = self.capacity.max(3 * files).max(LEAST_CAPACITY);
        if self.entries.len() > self.capacity {
            self.entries =
                self.oldest_first().split_off(self.entries.len() - self.capacity / 4 * 3).into_iter().collect();
            self.appendable = false;
        }
    }

    /// Brings the bookmark up to date. After an error, the next call writes it anew.
    pub(super) fn save(&mut self) -> Result<()> {
        let (Some(path), unsaved) = (&self.bookmark, std::mem::take(&mut self.unsaved)) else { return Ok(()) };
        let saved = match self.appendable {
            true if unsaved.is_empty() => Ok(()),
            true => File::options()
                .append(true)
                .open(path)
                .and_then(|mut file| file.write_all(&unsaved))
                .map_err(Error::io(path)),
            false => path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::io(path)).and_then(|()| {
                let mut records = self.oldest_first().into_iter().map(|(print, entry)| record(print, entry.frames));
                write_atomically(path, |file| records.try_for_each(|record| file.write_all(&record)))
            }),
        };
        self.appendable = saved.is_ok();
        saved
    }

    fn oldest_first(&self) -> Vec<(u64, Entry)> {
        let mut entries: Vec<_> = self.entries.iter().map(|(&fingerprint, &entry)| (fingerprint, entry)).collect();
        entries.sort_unstable_by_key(|(_, entry)| entry.noticed);
        entries
    }
}

fn record(fingerprint: u64, frames: u64) -> [u8; 16] {
    (u128::from(frames) << 64 | u128::from(fingerprint)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_and_the_bookmark_stay_bounded_and_keep_the_files_that_are_there() {
        let folder = tempfile::tempdir().unwrap();
        let (mut seen, mut later, bookmark) = (Seen::default(), Seen::default(), folder.path().join("state/bookmark"));
        seen.resume(bookmark.clone()).unwrap();
        seen.insert(0, 7);
        for batch in 1..100 {
            (0..1000).for_each(|file| seen.insert(1000 * batch + file, 1));
            assert_eq!(seen.frames(0), Some(7));
            seen.forget_oldest(1001);
            seen.save().unwrap();
            assert!(seen.entries.len() <= LEAST_CAPACITY && bookmark.metadata().unwrap().len() <= 16 * 10_000);
        }
        later.resume(bookmark).unwrap();
        assert_eq!([0, 1000, 99_999].map(|fingerprint| later.frames(fingerprint)), [Some(7), None, Some(1)]);
    }
}
