//! Videos and stills as a data set: class folders, or a table of files, times and labels.

mod choose;
mod file;
mod params;
mod playback;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use file::{Reading, VideoFile};
pub use file::{count_frames, is_video_file};
pub use params::RecordingsParams;
pub use playback::Playback;
use rayon::prelude::*;

use crate::error::item;
use crate::{Dataset, Error, Folder, Image, Moment, Result, Suggestion};

/// A set of up to so many frames is one to learn from, which is read many times. It is kept once decoded, up to a limit.
const MOST_KEPT_FRAMES: usize = 500;
const MOST_KEPT_BYTES: usize = 512 << 20;

/// Evenly chosen frames of videos, and any stills beside them, read on demand.
///
/// Each video, or each span of one in a table, is a [group](Dataset::group). Each frame carries its past half second, so
/// that a model may [look across frames](crate::augment::TimeWindow). Videos are read by the `ffmpeg` program.
///
/// ```no_run
/// use fewshot_core::Recordings;
///
/// let by_folder = Recordings::open("runs")?;
/// let by_log = Recordings::params().column("fuel").quantity(true).open("runs/log.csv")?;
/// # Ok::<(), fewshot_core::Error>(())
/// ```
pub struct Recordings {
    classes: Vec<String>,
    column: Option<String>,
    entries: Vec<Entry>,
    stills: Folder,
    videos: Vec<VideoFile>,
    skipped: Vec<String>,
    reading: Reading,
    kept: Mutex<Kept>,
}

crate::augment::debug_as_name!(Recordings);

#[derive(Clone, Copy)]
struct Entry {
    place: Place,
    label: Option<usize>,
    value: Option<f64>,
    group: Option<usize>,
}

#[derive(Clone, Copy)]
enum Place {
    Still(usize),
    Frame { video: usize, frame: usize },
}

/// Decoded frames by their video and number, all read for one least side.
#[derive(Default)]
struct Kept {
    least_side: usize,
    frames: HashMap<(usize, usize), Image>,
    bytes: usize,
}

impl Recordings {
    /// Opens a folder that has a subfolder of videos or images for each class, or a label table, to learn from. Fails as
    /// [`RecordingsParams::open`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::params().open(path)
    }

    /// The default settings, to change and then [`open`](RecordingsParams::open).
    pub fn params() -> RecordingsParams {
        RecordingsParams::default()
    }

    /// The stills and the video files among some paths, and in folders at any depth. Fails if there are none, or a folder
    /// cannot be listed.
    pub fn files(paths: &[PathBuf]) -> Result<(Folder, Vec<PathBuf>)> {
        let named = videos_among(paths);
        let stills = Folder::scan(&Vec::from_iter(paths.iter().filter(|path| !named.contains(path)).cloned()))?;
        let videos = [named, videos_among(stills.skipped())].concat();
        if stills.is_empty() && videos.is_empty() {
            Err(Error::NoImages { paths: paths.into() })
        } else {
            Ok((stills, videos))
        }
    }

    /// The set with one value of a quantity for all of its images.
    pub fn with_value(mut self, value: f64) -> Self {
        self.entries.iter_mut().for_each(|entry| entry.value = Some(value));
        self
    }

    /// What was left out: files that are neither images nor videos, or lie outside any class, and rows without a label.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// The file that holds the image at an index; the empty path if there is no such image.
    pub fn path(&self, index: usize) -> &Path {
        match self.entries.get(index).map(|entry| entry.place) {
            Some(Place::Still(still)) => self.stills.path(still),
            Some(Place::Frame { video, .. }) => &self.videos[video].path,
            None => Path::new(""),
        }
    }

    /// Saves a suggested frame under `folder`, in its group's subfolder, and gives the file's path.
    ///
    /// It is a short clip if the set has a time window, and otherwise a lossless still at the frame's own depth. Fails if
    /// the frame cannot be read, or the file cannot be written.
    pub fn save(&self, suggestion: &Suggestion, folder: &Path) -> Result<PathBuf> {
        let (index, folder) = (suggestion.index, folder.join(suggestion.folder()));
        let (bytes, extension) = match item("image", &self.entries, index)?.place {
            Place::Frame { video, frame } if self.reading.window.is_some() => {
                crate::source::clip(&self.videos[video].window_at(frame, &self.reading)?)?
            }
            _ => self.image(index)?.to_file()?,
        };
        std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        // The index keeps apart the frames of sources that share a name.
        let source = self.path(index).file_stem().unwrap_or_default().display();
        let time = self.moment(index).map(|moment| format!("-at-{:.2}s", moment.seconds)).unwrap_or_default();
        let path = folder.join(format!("{index:05}-{source}{time}.{extension}"));
        crate::atomic::write_atomically(&path, |file| file.write_all(&bytes)).map(|()| path)
    }

    fn kept(&self, least_side: usize) -> MutexGuard<'_, Kept> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.least_side != least_side {
            *kept = Kept { least_side, ..Kept::default() };
        }
        kept
    }

    /// The frames among these indices, by their video and number. Each video is read once, and in order.
    fn frames(&self, indices: &[usize], least_side: usize) -> HashMap<(usize, usize), Result<Image, String>> {
        let least_side = least_side.min(self.reading.least_side);
        let (mut found, mut wanted) = (HashMap::new(), BTreeMap::<usize, BTreeSet<usize>>::new());
        for place in indices.iter().filter_map(|&index| Some(self.entries.get(index)?.place)) {
            let Place::Frame { video, frame } = place else { continue };
            if let Some(image) = self.kept(least_side).frames.get(&(video, frame)) {
                found.insert((video, frame), Ok(image.clone()));
            } else {
                wanted.entry(video).or_default().insert(frame);
            }
        }
        let reading = Reading { least_side, ..self.reading.clone() };
        let read = |(video, frames): (usize, BTreeSet<usize>)| {
            let images = self.videos[video].read(&Vec::from_iter(frames.iter().copied()), &reading);
            frames.into_iter().map(move |frame| (video, frame)).zip(images)
        };
        for (place, image) in wanted.into_par_iter().flat_map_iter(read).collect::<Vec<_>>() {
            let mut kept = self.kept(least_side);
            let has_room = self.entries.len() <= MOST_KEPT_FRAMES && kept.bytes < MOST_KEPT_BYTES;
            if let (Ok(image), true) = (&image, has_room) {
                kept.bytes += image.bytes();
                kept.frames.insert(place, image.clone());
            }
            found.insert(place, image);
        }
        found
    }

    fn named(&self, index: usize, still: fn(&Folder, usize) -> String, video: fn(&VideoFile) -> String) -> String {
        match self.entries.get(index).map(|entry| entry.place) {
            Some(Place::Still(index)) => still(&self.stills, index),
            Some(Place::Frame { video: index, frame }) => {
                format!("{}@{:.3}s", video(&self.videos[index]), self.videos[index].times[frame])
            }
            None => String::new(),
        }
    }
}

fn videos_among(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter(|path| is_video_file(path) && !path.is_dir()).cloned().collect()
}

impl Dataset for Recordings {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.reduced_image(index, usize::MAX)
    }

    fn reduced_image(&self, index: usize, least_side: usize) -> Result<Image> {
        self.reduced_images(&[index], least_side).remove(0)
    }

    fn reduced_images(&self, indices: &[usize], least_side: usize) -> Vec<Result<Image>> {
        let frames = self.frames(indices, least_side);
        let image = |&index: &usize| match item("image", &self.entries, index)?.place {
            Place::Still(still) => self.stills.reduced_image(still, least_side),
            Place::Frame { video, frame } => {
                frames[&(video, frame)].clone().map_err(|reason| Error::Video { input: self.id(index), reason })
            }
        };
        indices.par_iter().map(image).collect()
    }

    /// As a [`Folder`]'s, followed for a frame of a video by its time, as in `run.mkv@12.500s`.
    fn id(&self, index: usize) -> String {
        self.named(index, Folder::id, |video| video.path.display().to_string())
    }

    fn short_id(&self, index: usize) -> String {
        self.named(index, Folder::short_id, |video| video.name.clone())
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.entries.get(index)?.label
    }

    fn value(&self, index: usize) -> Option<f64> {
        self.entries.get(index)?.value
    }

    fn quantity(&self) -> Option<&str> {
        self.column.as_deref()
    }

    fn group(&self, index: usize) -> Option<usize> {
        self.entries.get(index)?.group
    }

    fn moment(&self, index: usize) -> Option<Moment> {
        let Place::Frame { video, frame } = self.entries.get(index)?.place else { return None };
        let video = &self.videos[video];
        Some(Moment { recording: video.path.display().to_string(), frame: frame as u64, seconds: video.times[frame] })
    }
}
