//! Gathers files and their labels into [`Recordings`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::choose::{Density, Stretch, choose};
use super::table::{LabelRow, LabelTable};
use super::{Entry, Place, Reading, Recordings, VideoFile, is_video_file, videos_among};
use crate::augment::{Blend, Intake, Lookback, Pixels, TimeWindow};
use crate::data::{escaped, sort_classes};
use crate::table::unreadable;
use crate::{Dataset, Error, Folder, Image, Result};

/// A log that is kept in whole seconds may end this far past its file.
const END_TOLERANCE_SECONDS: f64 = 0.5;

/// The settings for opening [`Recordings`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RecordingsParams {
    column: Option<String>,
    is_quantity: bool,
    density: Density,
    reading: Reading,
}

impl Default for RecordingsParams {
    fn default() -> Self {
        let window = Some(TimeWindow { seconds: TimeWindow::SECONDS, blend: Blend::Motion });
        let reading = Reading { window, least_side: usize::MAX, intake: Intake::default() };
        Self { column: None, is_quantity: false, density: Density::default(), reading }
    }
}

/// A class's name, or a value, or neither.
type Label = (Option<String>, Option<f64>);

/// Files with their labels, before any frame is chosen.
#[derive(Default)]
struct Gathered {
    stills: Folder,
    still_labels: Vec<Label>,
    videos: Vec<VideoFile>,
    spans: Vec<Span>,
    skipped: Vec<String>,
    column: Option<String>,
}

struct Span {
    video: usize,
    start: f64,
    end: f64,
    label: Label,
}

impl RecordingsParams {
    /// The heading of a table's labels; its last column by default.
    pub fn column(self, heading: impl Into<String>) -> Self {
        Self { column: Some(heading.into()), ..self }
    }

    /// Whether a table's labels are the [values](Dataset::value) of a quantity, and not classes.
    pub fn quantity(self, is_quantity: bool) -> Self {
        Self { is_quantity, ..self }
    }

    /// The frames to take from each class's videos, or from all if there are no classes. By default it is 12 to 40, or
    /// two a span if that is more.
    pub fn frames(self, per_class: usize) -> Self {
        Self { density: Density::PerClass(per_class.max(1)), ..self }
    }

    /// Takes one to six frames from every second, as for testing a model or searching a recording.
    pub fn throughout(self) -> Self {
        Self { density: Density::Survey, ..self }
    }

    /// The time before each frame that a learner may look at; half a second by default. With 0, frames are stills.
    pub fn window(mut self, seconds: f64) -> Self {
        self.reading.window = (seconds != 0.0).then_some(TimeWindow { seconds, blend: Blend::Motion });
        self
    }

    /// Reads frames as a model with this intake needs them: with its time window, and at its bit depth.
    pub fn suiting(self, intake: &Intake) -> Self {
        let reading = Reading { window: intake.time_window(), least_side: intake.least_side(), intake: intake.clone() };
        Self { reading, ..self }
    }

    /// Opens a folder that has a subfolder for each class, or a label table.
    ///
    /// The table is a CSV file with the column `file`, relative to the table; optionally `start` and `end`, in seconds or
    /// as `h:mm:ss`; and the labels. Fails if there are no images, a video cannot be read, or a row is at fault, as when
    /// its span lies outside its file or overlaps one with another label.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Recordings> {
        let path = path.as_ref();
        if !path.is_dir() && path.exists() {
            let table = LabelTable::read(path, self.column.as_deref(), self.is_quantity)?;
            return self.finish(Gathered::from_table(path, table, self.is_quantity)?);
        }
        let stills = Folder::scan_classes(path)?;
        if self.is_quantity || self.column.is_some() {
            return Err(unreadable(path, "it is a folder, but a column of labels or values needs a table"));
        }
        let class_of = |file: &Path| {
            let mut parts = file.strip_prefix(path).ok()?.iter();
            parts.next().filter(|_| parts.next().is_some()).map(escaped)
        };
        let gathered = Gathered::beside(stills.clone(), videos_among(stills.skipped()), |file| {
            Some((path.into(), Some(class_of(file)?)))
        })?;
        if gathered.stills.is_empty() && gathered.videos.is_empty() {
            return Err(Error::NoClassFolders { path: path.into() });
        }
        self.finish(gathered)
    }

    /// Gathers videos and images, and those in folders at any depth, with no labels. Fails if there are none, or a video
    /// cannot be read.
    pub fn unlabelled(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Recordings> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let (stills, videos) = Recordings::files(&paths)?;
        let root = |file: &Path| paths.iter().find(|given| file.starts_with(given))?.parent().map(PathBuf::from);
        let gathered = Gathered::beside(stills, videos, |file| Some((root(file).unwrap_or_default(), None)))?;
        self.finish(gathered)
    }

    fn finish(&self, gathered: Gathered) -> Result<Recordings> {
        let Gathered { stills, still_labels, videos, spans, skipped, column } = gathered;
        if let Some(window) = self.reading.window {
            // A length out of range is reported now, and not with each frame.
            Lookback::new(window, 0).push(Image::new(1, 1, 1, Pixels::U8(vec![0]))?, 0.0)?;
        }
        let labels = Vec::from_iter(still_labels.iter().chain(spans.iter().map(|span| &span.label)));
        let (classes, positions) = sort_classes(&Vec::from_iter(labels.iter().filter_map(|label| label.0.clone())));
        let entry = |place, source: usize, group| Entry {
            place,
            label: positions.get(source).copied(),
            value: labels[source].1,
            group,
        };
        let mut entries = Vec::from_iter((0..stills.len()).map(|n| entry(Place::Still(n), n, stills.group(n))));

        let lead = self.reading.window.map_or(0.0, |window| 0.9 * window.seconds);
        let stretch = |(n, span): (usize, &Span)| {
            let video = &videos[span.video];
            let end = video.frame_at(span.end).max(video.frame_at(span.start) + 1).min(video.times.len());
            // A frame's past must show the same state, so the start of a span is passed over where it is long enough.
            let frames = video.frame_at(span.start.max(video.times[0]) + lead).min(end - 1)..end;
            Stretch { frames, seconds: span.end - span.start, class: positions.get(stills.len() + n).copied() }
        };
        let chosen = choose(&Vec::from_iter(spans.iter().enumerate().map(stretch)), self.density);
        for ((source, span), frames) in (stills.len()..).zip(&spans).zip(chosen) {
            let place = |frame| entry(Place::Frame { video: span.video, frame }, source, Some(source));
            entries.extend(frames.into_iter().map(place));
        }
        let (reading, kept) = (self.reading.clone(), Default::default());
        Ok(Recordings { classes, column, entries, stills, videos, skipped, reading, kept })
    }
}

impl Gathered {
    /// The stills of a folder, with some videos. `place` gives the folder that a video's name
    /// starts in, and its class; or none, to leave it out.
    fn beside(
        stills: Folder,
        videos: Vec<PathBuf>,
        place: impl Fn(&Path) -> Option<(PathBuf, Option<String>)>,
    ) -> Result<Self> {
        let named = |file: PathBuf| {
            let (root, class) = place(&file)?;
            let name = Vec::from_iter(file.strip_prefix(root).unwrap_or(&file).iter().map(escaped)).join("/");
            Some((file, name, class))
        };
        let placed = Vec::from_iter(videos.into_iter().filter_map(named));
        // A class folder that holds only videos is not empty.
        let used = HashSet::<&Path>::from_iter(placed.iter().flat_map(|(file, ..)| file.ancestors()));
        let skipped = stills.skipped().iter().filter(|path| !used.contains(path.as_path()));
        let skipped = skipped.map(|path| path.display().to_string()).collect();
        let videos = open_all(placed.iter().map(|(file, name, _)| (file.as_path(), name.clone())).collect());
        let videos: Vec<VideoFile> = videos.into_iter().collect::<Result<_>>()?;
        let whole = |(video, (.., class)): (usize, (_, _, _))| Span {
            video,
            start: 0.0,
            end: videos[video].end(),
            label: (class, None),
        };
        let spans = placed.into_iter().enumerate().map(whole).collect();
        let class = |still| (stills.label(still).map(|label| stills.classes()[label].clone()), None);
        let still_labels = (0..stills.len()).map(class).collect();
        Ok(Self { stills, still_labels, videos, spans, skipped, column: None })
    }

    fn from_table(path: &Path, table: LabelTable, is_quantity: bool) -> Result<Self> {
        let fault = |row: &LabelRow, reason: String| unreadable(path, format!("line {}: {reason}", row.line));
        let label = |row: &LabelRow| ((!is_quantity).then(|| row.label.clone()), row.value);
        // The rows of each file, however its path is spelt, in the order of the first.
        let (mut first_rows, mut files) = (HashMap::new(), BTreeMap::<usize, Vec<&LabelRow>>::new());
        for (n, row) in table.rows.iter().enumerate() {
            let file = row.path.canonicalize().map_err(Error::io(&row.path))?;
            files.entry(*first_rows.entry(file).or_insert(n)).or_default().push(row);
        }
        let (videos, stills): (Vec<_>, Vec<_>) = files.into_values().partition(|rows| is_video_file(&rows[0].path));

        let mut this = Self::default();
        for rows in stills {
            if let Some(timed) = rows.iter().find(|row| row.start.is_some_and(|start| start > 0.0) || row.end.is_some())
            {
                return Err(fault(timed, format!("{} is not a video, so it has no span of time", timed.name)));
            }
            if let Some(other) = rows.iter().find(|row| label(row) != label(rows[0])) {
                return Err(fault(other, format!("{} has another label on line {}", other.name, rows[0].line)));
            }
            this.stills.add_listed(&rows[0].path, path.parent().unwrap_or(path));
            this.still_labels.resize(this.stills.len(), label(rows[0]));
        }
        let opened = open_all(videos.iter().map(|rows| (rows[0].path.as_path(), rows[0].name.clone())).collect());
        for (mut rows, video) in videos.into_iter().zip(opened) {
            let video = video.map_err(|error| fault(rows[0], error.to_string()))?;
            rows.sort_by(|a, b| a.start.unwrap_or(0.0).total_cmp(&b.start.unwrap_or(0.0)));
            let (length, mut reaching) = (video.end(), None::<&LabelRow>);
            for row in rows {
                let (start, end) = (row.start.unwrap_or(0.0), row.end.unwrap_or(length));
                if start >= length || end > length + END_TOLERANCE_SECONDS {
                    let reason = format!("{start} to {end} s lies outside {}, which lasts {length:.2} s", row.name);
                    return Err(fault(row, reason));
                } else if end <= start {
                    return Err(fault(row, format!("its end, {end} s, is not after its start, {start} s")));
                }
                match reaching.zip(this.spans.last_mut()).filter(|(_, last)| start < last.end) {
                    Some((earlier, last)) if last.label != label(row) => {
                        return Err(fault(row, format!("it overlaps line {}, which has another label", earlier.line)));
                    }
                    // Spans that share frames must be held out together.
                    Some((_, last)) if end <= last.end => continue,
                    Some((_, last)) => last.end = end,
                    None => this.spans.push(Span { video: this.videos.len(), start, end, label: label(row) }),
                }
                reaching = Some(row);
            }
            this.videos.push(video);
        }
        this.skipped = table.unlabelled.iter().map(|line| format!("line {line} of {}", path.display())).collect();
        Ok(Self { column: is_quantity.then_some(table.column), ..this })
    }
}

fn open_all(files: Vec<(&Path, String)>) -> Vec<Result<VideoFile>> {
    files.into_par_iter().map(|(path, name)| VideoFile::open(path, name)).collect()
}
