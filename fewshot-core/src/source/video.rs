use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::address::Address;
use super::ffmpeg::Ffmpeg;
use super::live::{MOST_WAITING, MOST_WAITING_IN_BURSTS, PATIENCE};
use super::{Arrival, Live};
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The time-out grows to this for a camera that may only be slow.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);
/// An address that gives no frame in so many attempts, or in so long, is taken to be wrong.
const FIRST_ATTEMPTS: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(30);

/// The settings of a [`Video`].
#[derive(Clone, Debug)]
pub struct VideoParams {
    pub(super) address: Address,
    options: Vec<OsString>,
    real_time: bool,
    timeout: Duration,
    give_up_after: Option<Duration>,
    poll_every: Duration,
}

impl VideoParams {
    /// Options for ffmpeg's input, such as `["-f", "avfoundation"]` or `["-input_format", "gray16le"]`.
    pub fn options(self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { options: options.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether to play a file at its own speed and drop late frames, as if it were a camera.
    pub(crate) fn real_time(self, real_time: bool) -> Self {
        Self { real_time, ..self }
    }

    /// The silence after which a camera is opened again; 10 s by default. It grows for a camera that proves slower.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The time without a frame after which a camera is an error. By default one that has worked is tried for ever,
    /// and one that never has is tried five times, for at most 30 s.
    pub fn give_up_after(self, time: Duration) -> Self {
        Self { give_up_after: Some(time), ..self }
    }

    /// How often an address that serves single pictures is asked for one; every second by default.
    pub fn poll_every(self, poll_every: Duration) -> Self {
        Self { poll_every, ..self }
    }

    /// Whether the options tell ffmpeg the format, as they must for bare frames, whose first bytes may be anything.
    pub(super) fn names_a_format(&self) -> bool {
        self.options.iter().any(|option| option == "-f")
    }

    /// Starts ffmpeg. An input that it cannot open gives warnings, and then an error.
    pub fn open(mut self) -> Result<Video> {
        if self.timeout.is_zero() {
            return Err(Error::Setting { name: "timeout", reason: "it is not above 0".into() });
        }
        let kind = Kind::of(&self.address);
        if self.real_time {
            self.options.insert(0, "-re".into());
        }
        let (start, room) = (Instant::now(), Arc::new(AtomicUsize::new(MOST_WAITING)));
        Ok(Video {
            run: Some(Run::start(&self, kind, start, &room)?),
            room,
            kind,
            start,
            last_frame: None,
            timeout: self.timeout,
            failures: 0,
            pause: (start, Duration::ZERO),
            farewells: VecDeque::new(),
            ended: false,
            params: self,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    /// An address or a device, which can be opened again.
    Camera,
    /// A pipe, or any other input of ffmpeg's.
    Other,
}

impl Kind {
    fn is_live(self, params: &VideoParams) -> bool {
        self != Self::File || params.real_time
    }

    fn of(address: &Address) -> Self {
        let path = address.path();
        // A camera's device may be missing until it is plugged in.
        let is_device = path.starts_with("/dev") && !path.starts_with("/dev/stdin") && !path.starts_with("/dev/fd");
        match () {
            () if path.is_file() => Self::File,
            () if address.is_url() || is_device => Self::Camera,
            () => Self::Other,
        }
    }
}

/// One opening of the input.
struct Run {
    ffmpeg: Ffmpeg,
    arrivals: Box<dyn Iterator<Item = Result<Arrival>> + Send>,
    frames: u64,
    began: Instant,
}

impl Run {
    fn start(params: &VideoParams, kind: Kind, start: Instant, room: &Arc<AtomicUsize>) -> Result<Self> {
        let (ffmpeg, output) = Ffmpeg::start(&params.address, &params.options, "")?;
        let arrivals: Box<dyn Iterator<Item = _> + Send> = if kind.is_live(params) {
            Box::new(Live::since(start, room.clone(), output))
        } else {
            Box::new(read_ahead(output))
        };
        Ok(Self { ffmpeg, arrivals, frames: 0, began: Instant::now() })
    }
}

/// Reads on a thread of its own, so that ffmpeg decodes the next frames while the model works. The thread ends with ffmpeg.
fn read_ahead<T: Send + 'static>(items: impl Iterator<Item = T> + Send + 'static) -> impl Iterator<Item = T> + Send {
    let (sender, receiver) = std::sync::mpsc::sync_channel(MOST_WAITING);
    std::thread::spawn(move || items.into_iter().try_for_each(|item| sender.send(item)));
    receiver.into_iter()
}

/// The frames of a video file or a camera, decoded by the `ffmpeg` program at their own bit depth.
///
/// A file gives every frame, with its own times, and ends with an error if it is cut short. Anything else is [`Live`].
/// A camera that hangs up or falls silent yields [`Arrival::Gone`], and is opened again after longer and longer pauses.
/// An address that serves single pictures is polled.
pub struct Video {
    params: VideoParams,
    kind: Kind,
    start: Instant,
    /// How many live frames may wait.
    room: Arc<AtomicUsize>,
    /// None during a pause, and at the end.
    run: Option<Run>,
    last_frame: Option<Instant>,
    timeout: Duration,
    /// The runs in a row that have given no frame.
    failures: u32,
    /// When the pause before the next run began, and its length.
    pause: (Instant, Duration),
    /// What is still to be said of the run that has ended.
    farewells: VecDeque<Result<Arrival>>,
    ended: bool,
}

crate::augment::debug_as_name!(Video);

impl Video {
    /// Opens any input of ffmpeg's, such as `run.mkv`, `/dev/video0` or an `rtsp://` address. Fails if ffmpeg cannot be
    /// started or cannot open it.
    pub fn open(input: impl AsRef<OsStr>) -> Result<Self> {
        Self::params(input).open()
    }

    /// The default settings, to change and then [`open`](VideoParams::open).
    pub fn params(input: impl AsRef<OsStr>) -> VideoParams {
        VideoParams {
            address: Address::new(input.as_ref()),
            options: Vec::new(),
            real_time: false,
            timeout: Duration::from_secs(10),
            give_up_after: None,
            poll_every: Duration::from_secs(1),
        }
    }

    pub(super) fn read_in_bursts(&self, in_bursts: bool) {
        self.room.store(if in_bursts { MOST_WAITING_IN_BURSTS } else { MOST_WAITING }, Ordering::Relaxed);
    }

    /// How long ago the frame with this time came. A file's frames are never late.
    pub(super) fn lateness(&self, seconds: f64) -> f64 {
        if self.kind.is_live(&self.params) { self.start.elapsed().as_secs_f64() - seconds } else { 0.0 }
    }

    /// The run's next item; none if the run has ended instead.
    fn listen(&mut self, mut run: Run) -> Option<Arrival> {
        let arrival = match run.arrivals.next().transpose() {
            Ok(Some(arrival)) => arrival,
            Ok(None) => return self.close(run, None),
            Err(error) => return self.close(run, Some(error)),
        };
        let last_frame = self.last_frame.filter(|_| run.frames > 0);
        match arrival {
            Arrival::Frame { .. } | Arrival::Dropped(_) => {
                if let Some(gap) = last_frame.map(|last| last.elapsed()) {
                    self.timeout = self.params.timeout.max(3 * gap).max(self.timeout / 10 * 9);
                }
                (run.frames, self.last_frame) = (run.frames + 1, Some(Instant::now()));
            }
            Arrival::Silence { .. } if self.kind == Kind::Camera => {
                // The first frame takes longer: it waits for the connection and for a key frame.
                let silence = last_frame.map_or(run.began.elapsed() / 2, |last| last.elapsed());
                if silence > self.timeout || self.is_hopeless() {
                    self.timeout = self.timeout.max(self.timeout.saturating_mul(2).min(LONGEST_TIMEOUT));
                    return self.close(run, Some(self.error("it has fallen silent")));
                }
            }
            _ => {}
        }
        self.run = Some(run);
        Some(arrival)
    }

    /// Ends a run, and decides what follows it.
    fn close(&mut self, run: Run, error: Option<Error>) -> Option<Arrival> {
        let (status, facts) = run.ffmpeg.finish(error.is_some());
        let error = error.or_else(|| match status.filter(|status| !status.success()) {
            _ if run.frames == 0 => Some(self.error("ffmpeg could read no frame from it")),
            Some(status) => Some(self.error(format!("ffmpeg ended with {status}"))),
            None => facts.is_cut_short().then(|| self.error("it is cut short, or damaged at its end")),
        });
        let is_stream = run.frames > 1;
        if is_stream && self.kind != Kind::File || run.frames == 1 && self.kind == Kind::Other {
            self.farewells.push_back(Ok(Arrival::Gone { seconds: self.start.elapsed().as_secs_f64() }));
        }
        // Opening a recording again would replay it.
        if self.kind != Kind::Camera || is_stream && facts.is_recording() {
            self.farewells.extend(error.map(Err));
            self.ended = true;
        } else if run.frames == 1 && error.is_none() {
            (self.pause, self.failures, self.timeout) = ((run.began, self.params.poll_every), 0, self.params.timeout);
        } else {
            self.farewells.extend(error.map(|error| Ok(Arrival::Warning(error))));
            self.failures = if run.frames > 0 { 0 } else { self.failures.saturating_add(1) };
            self.pause = (Instant::now(), LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.failures.min(16))));
        }
        None
    }

    fn is_hopeless(&self) -> bool {
        match (self.params.give_up_after, self.last_frame) {
            (Some(limit), last_frame) => last_frame.unwrap_or(self.start).elapsed() > limit,
            (None, None) => self.failures >= FIRST_ATTEMPTS || self.start.elapsed() > FIRST_WAIT,
            (None, Some(_)) => false,
        }
    }

    /// Waits a little of the pause, or starts the next run.
    fn reopen(&mut self) -> Result<Arrival> {
        if self.is_hopeless() {
            let silence = self.last_frame.unwrap_or(self.start).elapsed().as_secs();
            return Err(self.error(format!("gave up after {silence} s without a frame")));
        }
        match self.pause.1.checked_sub(self.pause.0.elapsed()) {
            Some(rest) => std::thread::sleep(rest.min(PATIENCE)),
            None => self.run = Some(Run::start(&self.params, self.kind, self.start, &self.room)?),
        }
        Ok(Arrival::Silence { seconds: self.start.elapsed().as_secs_f64() })
    }

    fn error(&self, reason: impl Into<String>) -> Error {
        Error::Video { input: self.params.address.to_string(), reason: reason.into() }
    }
}

impl Iterator for Video {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(arrival) = self.run.take().and_then(|run| self.listen(run)) {
            return Some(Ok(arrival));
        }
        self.farewells.pop_front().or_else(|| (!self.ended).then(|| self.reopen().inspect_err(|_| self.ended = true)))
    }
}
