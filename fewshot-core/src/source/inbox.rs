use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use xxhash_rust::xxh3::Xxh3;

use super::Arrival;
use super::live::MOST_WAITING;
use super::seen::Seen;
use crate::augment::is_image_file;
use crate::data::{natural_key, sort_paths, walk};
use crate::{Dataset, Error, Folder, Image, Result};

const PAUSE: Duration = Duration::from_millis(50);
/// How long after its last write an unreadable file is taken to be still on its way.
const WRITING_TIME: Duration = Duration::from_millis(500);
/// How often a bookmark that cannot be written is tried again, and reported.
const BOOKMARK_RETRY: Duration = Duration::from_secs(600);

/// The images in a folder at any depth, and then those that are added or rewritten, for ever.
///
/// No frame comes twice: not when its file moves to another subfolder, or vanishes and returns, or is a stack that
/// grows. Files that appear together come in natural order, timed by when they are read. A file that stays
/// half-written is reported, and is read again if it grows. The folder is polled, so it may be a network share.
pub struct Inbox {
    /// None if only the frames that were there at first are played.
    followed: Option<PathBuf>,
    live: bool,
    pub(super) least_side: usize,
    start: Instant,
    seen: Seen,
    bookmark_failed: Option<Instant>,
    queue: VecDeque<PathBuf>,
    reading: Reading,
    /// Warnings and counts of dropped frames, which go before the next frame.
    notes: VecDeque<Arrival>,
}

crate::augment::debug_as_name!(Inbox);

/// The file that is being read.
#[derive(Default)]
struct Reading {
    images: Folder,
    left: Range<usize>,
    /// Already decoded, to tell which stack this is.
    first: Option<Result<Image>>,
    /// The file as it was opened, and the fingerprint that stays the same if it is a stack that grows.
    identity: Option<(Version, u64)>,
}

/// A file as it is between two writes.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    /// Of its name, length and time, but not of its folder.
    fingerprint: u64,
    modified: SystemTime,
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let nanoseconds = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        Some(Self { fingerprint: fingerprint(path, (metadata.len(), nanoseconds)), modified })
    }
}

/// The standard library's hash may change between releases, which would void a bookmark.
fn fingerprint(path: &Path, details: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.write(path.file_name().unwrap_or_default().as_encoded_bytes());
    details.hash(&mut hasher);
    hasher.finish()
}

impl Inbox {
    /// Follows a folder as it fills. Fails if the folder cannot be listed.
    pub fn follow(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        folder.read_dir().map_err(Error::io(folder))?;
        Ok(Self { followed: Some(folder.into()), ..Self::starting_with(Folder::default()) })
    }

    /// Plays only what is there now: the images in a folder, or the frames of one file. Fails if the path cannot be
    /// read.
    pub fn once(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::starting_with(Folder::unlabelled([&path])?))
    }

    /// Lets JPEGs be decoded at a smaller size. Give it the classifier's [`least_side`](crate::Classifier::least_side).
    pub fn least_side(self, least_side: usize) -> Self {
        Self { least_side, ..self }
    }

    /// Whether to go straight to the newest four frames whenever more are waiting, and to drop the others unread.
    pub fn live(self, live: bool) -> Self {
        Self { live, ..self }
    }

    /// Keeps in a file which frames have been given, so that after a restart only those that have come since follow.
    /// If that file cannot be read or written, there is a warning and the frames go on.
    pub fn bookmark(mut self, file: impl Into<PathBuf>) -> Self {
        self.notes.extend(self.seen.resume(file.into()).err().map(Arrival::Warning));
        self
    }

    fn starting_with(images: Folder) -> Self {
        Self {
            followed: None,
            live: false,
            least_side: usize::MAX,
            start: Instant::now(),
            seen: Seen::default(),
            bookmark_failed: None,
            queue: VecDeque::new(),
            reading: Reading { left: 0..images.len(), images, ..Reading::default() },
            notes: VecDeque::new(),
        }
    }

    /// Queues the image files that are new.
    fn scan(&mut self, folder: &Path) {
        let (mut files, mut new) = (0, Vec::new());
        // A folder that has gone may come back, and the silence until then tells the stream that it is lost.
        let _ = walk(folder, |path| {
            files += 1;
            let version = Version::of(&path).filter(|version| self.seen.frames(version.fingerprint).is_none());
            new.extend(version.filter(|_| !is_temporary(&path)).map(|version| (path, version)));
        });
        self.seen.forget_oldest(files);
        let (mut images, mut passed_over): (Vec<_>, Vec<_>) =
            new.into_iter().partition(|(path, _)| is_image_file(path));
        let late = images.len().saturating_sub(MOST_WAITING);
        if self.live && late > 0 {
            images.sort_by_cached_key(|(path, version)| (version.modified, natural_key(&path.to_string_lossy())));
            passed_over.extend(images.drain(..late));
            self.notes.push_back(Arrival::Dropped(late as u64));
        }
        passed_over.iter().for_each(|(_, version)| self.seen.insert(version.fingerprint, 0));
        let mut paths: Vec<PathBuf> = images.into_iter().map(|(path, _)| path).collect();
        sort_paths(&mut paths);
        self.queue = paths.into();
    }

    /// Finds which of a file's frames are new; none if it has gone or is being written this instant.
    fn open(&mut self, path: &Path) -> Option<Reading> {
        let version = Version::of(path)?;
        let images = Folder::unlabelled([path]).ok()?;
        let (first, length) = (images.reduced_image(0, self.least_side), images.len());
        if length == 1 && Version::of(path) != Some(version) {
            return None;
        }
        let stack = fingerprint(path, first.as_ref().ok());
        let given = if length > 1 { self.seen.frames(stack).unwrap_or(0) } else { 0 };
        let from = if self.live { given.max(length.saturating_sub(MOST_WAITING)) } else { given };
        if from > given {
            self.seen.insert(stack, from);
            self.notes.push_back(Arrival::Dropped((from - given) as u64));
        }
        if from >= length {
            self.seen.insert(version.fingerprint, length);
        }
        Some(Reading {
            images,
            left: from..length,
            first: (from == 0).then_some(first),
            identity: Some((version, stack)),
        })
    }

    fn next_frame(&mut self) -> Option<Arrival> {
        let Reading { images, left, first, identity } = &mut self.reading;
        let index = left.next()?;
        let image = first.take().unwrap_or_else(|| images.reduced_image(index, self.least_side));
        if let Some((version, stack)) = *identity {
            // A stack that is being written may end with half a page, and a pointer to one that is not there yet.
            let may_be_finished = left.len() <= 1 && version.modified.elapsed().is_ok_and(|age| age < WRITING_TIME);
            if image.is_err() && (may_be_finished || !images.path(0).exists()) {
                self.reading = Reading::default();
                return None;
            }
            if image.is_ok() {
                self.seen.insert(stack, index + 1);
            }
            if index + 1 == images.len() {
                self.seen.insert(version.fingerprint, images.len());
            }
        }
        Some(Arrival::Frame { image, seconds: self.start.elapsed().as_secs_f64(), id: Some(images.id(index)) })
    }

    /// The next arrival from the files that are known to be new.
    fn next_queued(&mut self) -> Option<Arrival> {
        loop {
            if let Some(arrival) = self.notes.pop_front().or_else(|| self.next_frame()) {
                return Some(arrival);
            }
            let path = self.queue.pop_front()?;
            self.reading = self.open(&path).unwrap_or_default();
        }
    }

    fn poll(&mut self, folder: &Path) -> Arrival {
        let began = Instant::now();
        self.scan(folder);
        let listing = began.elapsed();
        self.next_queued().unwrap_or_else(|| {
            // A crowded folder is slow to list, and waiting longer keeps that from taking a whole core.
            std::thread::sleep(PAUSE.max(2 * listing));
            Arrival::Silence { seconds: self.start.elapsed().as_secs_f64() }
        })
    }
}

impl Iterator for Inbox {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        let arrival = self.next_queued().or_else(|| self.followed.clone().map(|folder| self.poll(&folder)))?;
        if self.bookmark_failed.is_none_or(|failed| failed.elapsed() > BOOKMARK_RETRY) {
            let failure = self.seen.save().err();
            self.bookmark_failed = failure.is_some().then(Instant::now);
            self.notes.extend(failure.map(Arrival::Warning));
        }
        Some(Ok(arrival))
    }
}

/// Whether a file will be renamed when it is whole, so that reading it now would give its frame twice.
fn is_temporary(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["tmp", "temp", "part", "partial", "filepart"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
