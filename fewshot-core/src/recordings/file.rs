//! One video file, read at chosen frames.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::augment::{Intake, Lookback, TimeWindow};
use crate::source::{Arrival, Video, decode_part, packet_times};
use crate::stats::median;
use crate::{Error, Image, Result};

/// Across a longer stretch with no wanted frame, it is quicker to start ffmpeg again than to decode it all.
const LONGEST_SKIP_SECONDS: f64 = 10.0;
/// A decoder is kept waiting only if starting again would cost it more than this much of the file.
const LEAST_PAUSED_SECONDS: f64 = 30.0;

/// Whether a file is meant as a video, by its extension in any case.
pub fn is_video_file(path: impl AsRef<Path>) -> bool {
    const EXTENSIONS: &str = "mp4 m4v mov mkv webm avi wmv asf flv mpg mpeg ts mts m2ts ogv 3gp mxf nut y4m mjpeg mjpg h264 264 h265 265 hevc";
    let extension = path.as_ref().extension().unwrap_or_default();
    EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

/// The number of frames in a video file. Fails if ffmpeg cannot read it.
pub fn count_frames(path: impl AsRef<Path>) -> Result<usize> {
    Ok(VideoFile::open(path.as_ref(), String::new())?.times.len())
}

/// What is done to each frame as it is read.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub(super) window: Option<TimeWindow>,
    pub(super) least_side: usize,
    /// The intake whose bit depth the frames are brought to.
    pub(super) intake: Intake,
}

pub(super) struct VideoFile {
    pub(super) path: PathBuf,
    /// The path, less whatever says where the set lies.
    pub(super) name: String,
    /// The time of each frame, ascending. There is at least one.
    pub(super) times: Vec<f64>,
    /// The usual time between two frames.
    step: f64,
    can_seek: bool,
    /// In a long file that cannot be sought in, where the last read ended, so that one pass decodes it once.
    paused: Mutex<Option<Player>>,
}

/// A file that is being decoded from its start.
struct Player {
    video: Video,
    lookback: Option<Lookback>,
    least_side: usize,
    next: usize,
}

impl VideoFile {
    /// Lists the frames, without decoding them if the container records their times.
    pub(super) fn open(path: &Path, name: String) -> Result<Self> {
        let listed = packet_times(path)?;
        let can_seek = listed.is_some();
        let time = |arrival| match arrival {
            Ok(Arrival::Frame { seconds, .. }) => Some(Ok(seconds)),
            other => other.err().map(Err),
        };
        let times: Vec<f64> = listed.map_or_else(|| Video::open(path)?.filter_map(time).collect(), Ok)?;
        if !times.is_sorted() {
            let reason = "its times run backwards: cut it in two there".into();
            return Err(Error::Video { input: path.display().to_string(), reason });
        }
        let step = f64::from(median(times.windows(2).map(|pair| (pair[1] - pair[0]) as f32).collect())).max(0.0);
        Ok(Self { path: path.into(), name, times, step, can_seek, paused: Mutex::default() })
    }

    /// The time at which the last frame ends.
    pub(super) fn end(&self) -> f64 {
        self.times[self.times.len() - 1] + self.step.max(1e-3)
    }

    /// The first frame at or after a time; past the last if there is none.
    pub(super) fn frame_at(&self, seconds: f64) -> usize {
        self.times.partition_point(|&time| time < seconds - 1e-4)
    }

    /// The frame nearest to a time, and the last of those that share it.
    fn frame_near(&self, seconds: f64) -> usize {
        let after = self.frame_at(seconds).min(self.times.len() - 1);
        let [before, after] = [after.saturating_sub(1), after].map(|frame| self.times[frame]);
        let nearest = if seconds - before < after - seconds { before } else { after };
        self.times.partition_point(|&time| time <= nearest) - 1
    }

    /// These frames, which ascend, each with its past; or why one could not be read.
    pub(super) fn read(&self, frames: &[usize], reading: &Reading) -> Vec<Result<Image, String>> {
        let is_near = |&a: &usize, &b: &usize| !self.can_seek || self.times[b] - self.times[a] < LONGEST_SKIP_SECONDS;
        let read = |run: &[usize]| {
            let mut images = Vec::new();
            let outcome = self.decode(run, reading, |image, _| images.push(Ok(image)));
            let reason = outcome.err().map(|error| match error {
                Error::Video { reason, .. } => reason,
                error => error.to_string(),
            });
            images.resize(run.len(), Err(reason.unwrap_or_default()));
            images
        };
        frames.par_chunk_by(is_near).flat_map_iter(read).collect()
    }

    /// The frames of the time window that ends at a frame.
    pub(super) fn window_at(&self, frame: usize, reading: &Reading) -> Result<Vec<(Image, f64)>> {
        let mut found = Vec::new();
        self.decode(&[frame], reading, |_, lookback| {
            found.extend(lookback.into_iter().flat_map(Lookback::frames).map(|(frame, time)| (frame.clone(), time)));
        })?;
        Ok(found)
    }

    /// Hands `found` each of the frames in turn.
    fn decode(
        &self,
        frames: &[usize],
        reading: &Reading,
        mut found: impl FnMut(Image, Option<&Lookback>),
    ) -> Result<()> {
        if !self.can_seek {
            return self.play(frames, reading, found);
        }
        let lead_in = reading.window.map_or(0.0, TimeWindow::lead_in);
        let first_for = |frame: usize| self.frame_at(self.times[frame] - lead_in).min(frame);
        let (first, margin) = (self.times[first_for(frames[0])], self.step / 4.0 + 1e-5);
        let stretches = Vec::from_iter(frames.iter().map(|&frame| (self.times[first_for(frame)], self.times[frame])));
        // A transport stream is entered at the next key frame, so a start that proves too late is moved back.
        let mut earlier = 0.0;
        'seek: loop {
            let start = self.frame_at(first - earlier);
            let offset = if start == 0 { 0.0 } else { self.times[start] };
            // An accurate seek has ffmpeg convert the colours of every frame, and not only of those that are selected.
            let options = ["-noaccurate_seek".into(), "-ss".into(), format!("{offset:.6}").into()];
            let options = if start == 0 { &[][..] } else { &options };
            let stretches = stretches.iter().map(|(from, to)| (from - offset - margin, to - offset + margin));
            let mut lookback = reading.window.map(|window| Lookback::new(window, reading.least_side));
            let (mut wanted, mut has_begun, mut complaint) = (frames, start == 0, None);
            for arrival in decode_part(&self.path, options, stretches)? {
                let (image, seconds) = match arrival? {
                    Arrival::Frame { image, seconds, .. } => (reading.intake.match_depth(image?), seconds + offset),
                    other => {
                        complaint = other.into_error().or(complaint);
                        continue;
                    }
                };
                if !has_begun && seconds > first + margin {
                    break;
                }
                has_begun = true;
                // The list's own time, so that the window holds the same frames wherever reading began.
                let frame = self.frame_near(seconds);
                let image = with_past(image, self.times[frame], frame >= wanted[0], lookback.as_mut())?;
                while wanted.first().is_some_and(|&next| next <= frame) {
                    if self.times[frame] - self.times[wanted[0]] > 2.0 * self.step + margin {
                        break 'seek Err(self.missing(complaint));
                    }
                    found(image.clone().reduced(reading.least_side)?, lookback.as_ref());
                    wanted = &wanted[1..];
                }
                if wanted.is_empty() {
                    break 'seek Ok(());
                }
            }
            if has_begun {
                break Err(self.missing(complaint));
            }
            earlier = 4.0 * earlier + LONGEST_SKIP_SECONDS;
        }
    }

    /// As [`decode`](Self::decode), by counting frames from the start or from where the last read ended.
    fn play(&self, frames: &[usize], reading: &Reading, mut found: impl FnMut(Image, Option<&Lookback>)) -> Result<()> {
        let (paused, least_side) = (|| self.paused.lock().unwrap_or_else(PoisonError::into_inner), reading.least_side);
        let resumed = paused().take().filter(|player| player.next <= frames[0] && player.least_side == least_side);
        let lookback = reading.window.map(|window| Lookback::new(window, least_side));
        let start = || Video::open(&self.path).map(|video| Player { video, lookback, least_side, next: 0 });
        let (mut player, mut complaint) = (resumed.map_or_else(start, Ok)?, None);
        let last = frames[frames.len() - 1];
        while player.next <= last {
            let image = match player.video.next().ok_or_else(|| self.missing(complaint.take()))?? {
                Arrival::Frame { image, .. } => reading.intake.match_depth(image?),
                other => {
                    complaint = other.into_error().or(complaint);
                    continue;
                }
            };
            let is_wanted = frames.binary_search(&player.next).is_ok();
            let image = with_past(image, self.times[player.next], is_wanted, player.lookback.as_mut())?;
            if is_wanted {
                found(image.reduced(least_side)?, player.lookback.as_ref());
            }
            player.next += 1;
        }
        let is_midway = self.times[last] > LEAST_PAUSED_SECONDS && self.end() - self.times[last] > 1.0;
        *paused() = is_midway.then_some(player);
        Ok(())
    }

    fn missing(&self, complaint: Option<Error>) -> Error {
        let reason = "the frame cannot be decoded: the file is damaged or cut short there".into();
        complaint.unwrap_or(Error::Video { input: self.path.display().to_string(), reason })
    }
}

/// Shows a frame to any lookback, which gives it its past only if it is wanted.
fn with_past(image: Image, seconds: f64, is_wanted: bool, lookback: Option<&mut Lookback>) -> Result<Image> {
    Ok(match lookback {
        Some(lookback) if is_wanted => lookback.follow(image, seconds)?,
        Some(lookback) => lookback.push(image.clone(), seconds).map(|()| image)?,
        None => image,
    })
}
