//! Opens any source from its path or address.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Arrival, Inbox, Video, VideoParams};
use crate::{Error, Image, Result, augment};

/// A frame that nothing holds up is taken within so long.
const PROMPT_SECONDS: f64 = 0.01;

/// The settings of a [`Source`].
#[derive(Clone, Debug)]
pub struct SourceParams {
    video: VideoParams,
    once: bool,
    live: bool,
    bookmark: Option<PathBuf>,
}

impl SourceParams {
    /// Whether a folder ends after the images that it holds now.
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }

    /// Whether a folder or a video file drops late frames, as a camera does.
    pub fn live(self, live: bool) -> Self {
        Self { live, video: self.video.real_time(live), ..self }
    }

    /// The file in which a folder that is followed keeps its place: see [`Inbox::bookmark`].
    pub fn bookmark(self, file: impl Into<PathBuf>) -> Self {
        Self { bookmark: Some(file.into()), ..self }
    }

    /// Changes the settings that apply if the source is a video or a camera.
    pub fn video(self, change: impl FnOnce(VideoParams) -> VideoParams) -> Self {
        Self { video: change(self.video), ..self }
    }

    /// Finds out what the source is, and opens it. Fails if the path cannot be read, or ffmpeg is needed and cannot
    /// open it.
    pub fn open(self) -> Result<Source> {
        let (path, name) = (self.video.address.path(), self.video.address.to_string());
        let is_file = path.is_file();
        let reader = if path.is_dir() && !self.once {
            let inbox = Inbox::follow(path)?.live(self.live);
            Reader::Images(self.bookmark.into_iter().fold(inbox, Inbox::bookmark))
        } else if path.is_dir() || is_file && !self.video.names_a_format() && holds_images(path) {
            Reader::Images(Inbox::once(path)?)
        } else {
            Reader::Video(self.video.open()?)
        };
        Ok(Source { name, reader, is_file, failed_last: false })
    }
}

/// Whether a file is for our own readers. Of such a file, ffmpeg would give only the first page or the rendered picture.
fn holds_images(file: &Path) -> bool {
    use augment::Error::{File, SeveralPictures, UnknownFormat};
    // ffmpeg knows the times of a GIF's frames.
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif")) {
        return false;
    }
    !matches!(Image::open(file), Err(File { cause, .. }) if matches!(*cause, UnknownFormat | SeveralPictures { .. }))
}

/// A video file, a camera, a folder, a stack or a FLIR recording, whichever its path or address names.
pub struct Source {
    name: String,
    reader: Reader,
    is_file: bool,
    /// Whether the latest frame could not be read.
    failed_last: bool,
}

crate::augment::debug_as_name!(Source);

enum Reader {
    Images(Inbox),
    Video(Video),
}

impl Source {
    /// Opens a path or an address with the default settings. Fails if the path cannot be read, or ffmpeg is needed and
    /// cannot open it.
    pub fn open(input: impl AsRef<OsStr>) -> Result<Self> {
        Self::params(input).open()
    }

    /// The default settings, to change and then [`open`](SourceParams::open).
    pub fn params(input: impl AsRef<OsStr>) -> SourceParams {
        SourceParams { video: Video::params(input), once: false, live: false, bookmark: None }
    }

    /// The path, or the address without its credentials.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a video or a camera, for [`StreamParams::video`](crate::stream::StreamParams::video).
    pub fn is_video(&self) -> bool {
        matches!(self.reader, Reader::Video(_))
    }

    /// Whether a live frame with this time has had to wait, for [`Stream::set_behind`](crate::stream::Stream::set_behind).
    pub fn is_behind(&self, seconds: f64) -> bool {
        matches!(&self.reader, Reader::Video(video) if video.lateness(seconds) > PROMPT_SECONDS)
    }

    /// Lets 16 live frames wait from now on, in place of 4. That suits a model with a time window, which answers only
    /// some frames and hurries through the rest.
    pub fn read_in_bursts(&mut self, in_bursts: bool) {
        if let Reader::Video(video) = &self.reader {
            video.read_in_bursts(in_bursts);
        }
    }

    /// Lets JPEG files be decoded at a smaller size from now on: see [`Inbox::least_side`].
    pub fn reduce_to(&mut self, least_side: usize) {
        if let Reader::Images(inbox) = &mut self.reader {
            inbox.least_side = least_side;
        }
    }
}

impl Iterator for Source {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = match &mut self.reader {
            Reader::Images(inbox) => inbox.next(),
            Reader::Video(video) => return video.next(),
        };
        let failed = matches!(item, Some(Ok(Arrival::Frame { image: Err(_), .. })));
        let is_cut_short = std::mem::replace(&mut self.failed_last, failed) && self.is_file;
        let error = || Error::Video { input: self.name.clone(), reason: "it cannot be read to its end".into() };
        item.or_else(|| is_cut_short.then(|| Err(error())))
    }
}
