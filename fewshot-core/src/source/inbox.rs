use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Arrival;
use crate::augment::is_image_file;
use crate::data::{sort_paths, walk};
use crate::{Dataset, Error, Folder, Result};

const PAUSE: Duration = Duration::from_millis(50);
/// How long after its last write an unreadable file is taken to be still on its way.
const WRITING_TIME: Duration = Duration::from_millis(500);

/// The images in a folder at any depth, and then those that are added or rewritten, for ever.
///
/// Files that appear together come in natural order, timed by when they are read, and none is dropped. A file that
/// stays half-written is reported, and is read again if it grows. The folder is polled, so it may be a network share.
/// Memory holds one number for each file that is still in the folder.
pub struct Inbox {
    root: PathBuf,
    follow: bool,
    least_side: usize,
    start: Instant,
    hasher: RandomState,
    /// The fingerprints of the files that have been dealt with.
    done: HashSet<u64>,
    queue: std::vec::IntoIter<PathBuf>,
    /// The file being read, and the pages that are left of it.
    file: (Folder, Range<usize>),
}

impl Inbox {
    /// Follows a folder as it fills.
    pub fn follow(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        folder.read_dir().map_err(Error::io(folder))?;
        Ok(Self { follow: true, ..Self::starting_with(Folder::default(), folder) })
    }

    /// Plays only what is there now: the images in a folder, or the pages of one file.
    pub fn once(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::starting_with(Folder::unlabelled([&path])?, path.as_ref()))
    }

    /// Lets JPEGs be decoded at a smaller size. Give it the classifier's [`least_side`](crate::Classifier::least_side).
    pub fn least_side(self, least_side: usize) -> Self {
        Self { least_side, ..self }
    }

    fn starting_with(images: Folder, root: &Path) -> Self {
        let (pages, queue) = (0..images.len(), Vec::new().into_iter());
        let (start, hasher, done) = (Instant::now(), RandomState::new(), HashSet::new());
        Self {
            root: root.into(),
            follow: false,
            least_side: usize::MAX,
            start,
            hasher,
            done,
            queue,
            file: (images, pages),
        }
    }

    /// Changes whenever the file is written to; none if it has gone.
    fn fingerprint(&self, path: &Path) -> Option<u64> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(self.hasher.hash_one((path, metadata.len(), metadata.modified().ok())))
    }

    /// Queues the files that are new, and forgets those that have gone.
    fn scan(&mut self) {
        let (mut present, mut new) = (HashSet::with_capacity(self.done.len()), Vec::new());
        let walked = walk(&self.root, |path| match self.fingerprint(&path) {
            Some(print) if self.done.contains(&print) => drop(present.insert(print)),
            Some(_) if !is_temporary(&path) => new.push(path),
            _ => {}
        });
        // A folder that has gone may come back, and the silence until then tells the stream that it is lost.
        if walked.is_ok() {
            self.done = present;
        }
        sort_paths(&mut new);
        self.queue = new.into_iter();
    }

    fn next_page(&mut self) -> Option<Arrival> {
        let (images, pages) = &mut self.file;
        let page = pages.next()?;
        let seconds = self.start.elapsed().as_secs_f64();
        Some(Arrival::Frame { image: images.reduced_image(page, self.least_side), seconds, id: Some(images.id(page)) })
    }

    /// A file's first frame, unless it is no image or may yet be finished.
    fn open(&mut self, path: &Path) -> Option<Arrival> {
        let before = self.fingerprint(path)?;
        let age = path.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        let images = if is_image_file(path) { Folder::unlabelled([path]).ok()? } else { Folder::default() };
        let pages = 0..images.len();
        self.file = (images, pages);
        let first = self.next_page();
        let unfinished = !matches!(first, Some(Arrival::Frame { image: Ok(_), .. }));
        if unfinished && age.is_some_and(|age| age < WRITING_TIME) {
            self.file = Default::default();
            return None;
        }
        self.done.insert(before);
        self.done.extend(self.fingerprint(path).filter(|_| !unfinished));
        first
    }
}

impl Iterator for Inbox {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        let page = self.next_page();
        if page.is_some() || !self.follow {
            return page.map(Ok);
        }
        let began = Instant::now();
        if self.queue.len() == 0 {
            self.scan();
        }
        let listing = began.elapsed();
        while let Some(path) = self.queue.next() {
            if let Some(frame) = self.open(&path) {
                return Some(Ok(frame));
            }
        }
        // A crowded folder is slow to list, and waiting longer keeps that from taking a whole core.
        std::thread::sleep(PAUSE.max(2 * listing));
        Some(Ok(Arrival::Silence { seconds: self.start.elapsed().as_secs_f64() }))
    }
}

/// Whether a file will be renamed when it is whole, so that reading it now would give its frame twice.
fn is_temporary(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["tmp", "temp", "part", "partial", "filepart"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
