use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Event, EventKind, Origin};
use crate::atomic::write_atomically;
use crate::data::list_folder;
use crate::{Error, Result};

/// Ends the name of each folder that is made here. No other is ever removed.
const EVENT_SUFFIX: &str = "-event";
const SAMPLE_SUFFIX: &str = "-sample";

/// The name and the bytes of each file of a folder.
pub(super) type Files = Vec<(String, Vec<u8>)>;

/// Keeps the frames behind events, and samples of unknown frames, within a size limit.
///
/// Each gets a folder, `<class or kind of event>/<time>-<number>-event` or `unknown/<time>-<number>-sample`. Its frames
/// have the depth of the training frames, so it can be [added](crate::Model::add) as it is. The oldest are removed
/// first. Samples have a quarter of the room, so that they never push out an event.
pub struct Evidence {
    root: PathBuf,
    events: Shelf,
    samples: Shelf,
    made: u64,
}

crate::augment::debug_as_name!(Evidence);

/// Folders that share a limit.
struct Shelf {
    suffix: &'static str,
    limit: u64,
    /// The path and the bytes of each, by its name and so by its time.
    folders: BTreeMap<String, (PathBuf, u64)>,
    bytes: u64,
}

impl Evidence {
    /// Makes the folder if need be. What earlier runs have left in it counts towards the limit. Fails if the folder
    /// cannot be made, or the limit is too small.
    pub fn open(folder: impl Into<PathBuf>, limit_bytes: u64) -> Result<Self> {
        let root = folder.into();
        fs::create_dir_all(&root).map_err(Error::io(&root))?;
        let shelf = |suffix, limit| Shelf { suffix, limit, folders: BTreeMap::new(), bytes: 0 };
        let (mut events, mut samples) =
            (shelf(EVENT_SUFFIX, limit_bytes / 4 * 3), shelf(SAMPLE_SUFFIX, limit_bytes / 4));
        for group in list_folder(&root)?.iter().filter(|group| group.is_dir()) {
            for folder in list_folder(group)?.into_iter().filter(|folder| folder.is_dir()) {
                [&mut events, &mut samples].into_iter().try_for_each(|shelf| shelf.adopt(&folder))?;
            }
        }
        Ok(Self { root, events, samples, made: 0 })
    }

    pub(super) fn lies_within(&self, folder: &Path) -> bool {
        self.root.canonicalize().is_ok_and(|root| folder.canonicalize().is_ok_and(|folder| root.starts_with(folder)))
    }

    /// Saves an event and the files of its frames, and gives their folder.
    pub(super) fn save_event(&mut self, event: &Event, mut files: Files) -> Result<PathBuf> {
        let class = event.class.clone().filter(|_| event.kind == EventKind::Change);
        let folder = self.new_folder(&class.unwrap_or(event.kind.to_string()), &event.origin, EVENT_SUFFIX);
        files.push(("event.json".into(), serde_json::to_vec(event).map_err(|error| Error::Other(error.into()))?));
        self.events.store(&folder, files).map(|()| folder)
    }

    pub(super) fn save_sample(&mut self, origin: &Origin, files: Files) -> Result<()> {
        let folder = self.new_folder("unknown", origin, SAMPLE_SUFFIX);
        self.samples.store(&folder, files)
    }

    fn new_folder(&mut self, group: &str, origin: &Origin, suffix: &str) -> PathBuf {
        // A class may have any name, but its folder must stay inside this one and must not be hidden.
        let group = group.replace(['/', '\\', ':', '\0'], "_");
        let group = if group.starts_with('.') { format!("_{group}") } else { group };
        self.made += 1;
        self.root.join(group).join(format!("{}-{:06}{suffix}", origin.timestamp().replace(':', "."), self.made))
    }
}

impl Shelf {
    /// Counts a folder if its name shows that it was made for this shelf.
    fn adopt(&mut self, folder: &Path) -> Result<()> {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let time = name.strip_suffix(self.suffix).and_then(|name| Some(name.rsplit_once('-')?.0.replacen('.', ":", 2)));
        if time.is_some_and(|time| humantime::parse_rfc3339(&time).is_ok()) {
            let bytes =
                list_folder(folder)?.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
            self.count(folder, bytes);
        }
        Ok(())
    }

    fn count(&mut self, folder: &Path, bytes: u64) {
        let name = format!("{} {}", folder.file_name().unwrap_or_default().display(), folder.display());
        self.folders.insert(name, (folder.into(), bytes));
        self.bytes += bytes;
    }

    fn store(&mut self, folder: &Path, files: Files) -> Result<()> {
        let bytes = files.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        if bytes > self.limit {
            let reason = format!("{} would take {bytes} bytes, and there is room for {}", folder.display(), self.limit);
            return Err(Error::Setting { name: "limit on evidence", reason });
        }
        while self.bytes + bytes > self.limit
            && let Some((_, (oldest, freed))) = self.folders.pop_first()
        {
            self.bytes -= freed;
            // Its owner may have moved it to the training images.
            let removed = fs::remove_dir_all(&oldest);
            removed
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
                .map_err(Error::io(&oldest))?;
        }
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        self.count(folder, bytes);
        files
            .into_iter()
            .try_for_each(|(name, bytes)| write_atomically(folder.join(name), |file| file.write_all(&bytes)))
    }
}
