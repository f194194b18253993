use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use super::{Arrival, Live};
use crate::{Error, Image, Result};

/// ffmpeg picks the format that loses least, so 16-bit counts stay as they are. `showinfo` logs each frame's time.
const FILTERS: &str = "format=gray|gray16be|rgb24|rgb48be,settb=1/1000000,showinfo=checksum=0";
/// Between two frames, so that a camera that sends only rubbish does not fill the memory.
const MOST_COMPLAINTS: u64 = 8;

/// The settings of a [`Video`].
#[derive(Clone, Debug)]
pub struct VideoParams {
    input: OsString,
    options: Vec<OsString>,
    real_time: bool,
}

impl VideoParams {
    /// Options for ffmpeg's input, such as `["-f", "avfoundation"]` or `["-input_format", "gray16le"]`.
    pub fn options(self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { options: options.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether to play a file at its own speed and drop late frames, as if it were a camera.
    pub fn real_time(self, real_time: bool) -> Self {
        Self { real_time, ..self }
    }

    /// Starts ffmpeg. An input that it cannot open is the error of the first item.
    pub fn open(self) -> Result<Video> {
        let path = Path::new(&self.input);
        let name = path.display().to_string();
        // Without its protocol, ffmpeg takes the colon in `12:30.mp4` for the end of one.
        let input = OsString::from_iter([OsStr::new(if path.is_file() { "file:" } else { "" }), &self.input]);
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-nostats", "-loglevel", "level+info"]).env("AV_LOG_FORCE_NOCOLOR", "1");
        command.args(self.real_time.then_some("-re")).args(&self.options);
        command.arg("-i").arg(input);
        command.args(["-map", "0:v:0", "-vf", FILTERS, "-fps_mode", "passthrough", "-enc_time_base", "1/1000000"]);
        command.args(["-c:v", "pam", "-f", "image2pipe", "-flush_packets", "1", "pipe:1"]);
        let mut ffmpeg = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(|cause| {
            let reason = format!("ffmpeg, which must be on the PATH in version 5.1 or later, did not start: {cause}");
            Error::Video { input: name.clone(), reason }
        })?;
        let output = Output {
            name: name.clone(),
            pictures: BufReader::new(ffmpeg.stdout.take().expect("it is piped")),
            log: read_log(ffmpeg.stderr.take().expect("it is piped")),
            seconds: 0.0,
        };
        let camera = !path.is_file();
        let frames = if camera || self.real_time { Frames::Live(Live::new(output)) } else { Frames::All(output) };
        Ok(Video { name, ffmpeg, frames, camera, started: false, ended: false })
    }
}

/// The frames of a video file or a camera, decoded by the `ffmpeg` program at their own bit depth.
///
/// A file gives every frame, with its own times. Anything else (a device, a URL, a pipe) is [`Live`].
pub struct Video {
    name: String,
    ffmpeg: Child,
    frames: Frames,
    camera: bool,
    started: bool,
    ended: bool,
}

enum Frames {
    All(Output),
    Live(Live),
}

impl Video {
    /// Opens any input of ffmpeg's, such as `run.mkv`, `/dev/video0` or an `rtsp://` address.
    pub fn open(input: impl AsRef<OsStr>) -> Result<Self> {
        Self::params(input).open()
    }

    /// The default settings, to change and then [`open`](VideoParams::open).
    pub fn params(input: impl AsRef<OsStr>) -> VideoParams {
        VideoParams { input: input.as_ref().into(), options: Vec::new(), real_time: false }
    }
}

impl Iterator for Video {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let item = match &mut self.frames {
            Frames::All(output) => output.next(),
            Frames::Live(live) => live.next(),
        };
        if let Some(item) = item {
            self.started |= matches!(item, Ok(Arrival::Frame { .. }));
            self.ended = item.is_err();
            return Some(item);
        }
        if let Frames::Live(live) = &self.frames
            && std::mem::take(&mut self.camera)
            && self.started
        {
            return Some(Ok(Arrival::Gone { seconds: live.seconds() }));
        }
        self.ended = true;
        let reason = match self.ffmpeg.wait() {
            Ok(status) if status.success() && self.started => return None,
            Ok(status) if self.started => format!("ffmpeg ended with {status}"),
            Ok(_) => "ffmpeg could read no frame from it".into(),
            Err(cause) => cause.to_string(),
        };
        Some(Err(Error::Video { input: self.name.clone(), reason }))
    }
}

impl Drop for Video {
    fn drop(&mut self) {
        // Either fails only if ffmpeg has already gone.
        let _ = (self.ffmpeg.kill(), self.ffmpeg.wait());
    }
}

enum Logged {
    /// A frame is about to be written, with its time in microseconds if it has one.
    Frame(Option<i64>),
    Complaint(String),
}

/// Follows the log on its own thread, since ffmpeg would block if nobody read it.
fn read_log(log: ChildStderr) -> Receiver<Logged> {
    let (sender, receiver) = channel();
    let mut complaints = 0;
    let parse = move |line: Vec<u8>| {
        let line = String::from_utf8_lossy(&line);
        if let Some((_, complaint)) = line.split_once("[error] ").or_else(|| line.split_once("[fatal] ")) {
            complaints += 1;
            return (complaints <= MOST_COMPLAINTS).then(|| Logged::Complaint(complaint.trim().into()));
        }
        let (_, time) = line.split_once(" pts_time:").filter(|_| line.contains(" fmt:"))?.0.rsplit_once(" pts:")?;
        complaints = 0;
        Some(Logged::Frame(time.trim().parse().ok()))
    };
    let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || lines.filter_map(parse).try_for_each(|logged| sender.send(logged)));
    receiver
}

/// ffmpeg's pictures, joined with its log.
struct Output {
    name: String,
    pictures: BufReader<ChildStdout>,
    log: Receiver<Logged>,
    seconds: f64,
}

impl Iterator for Output {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        let error = |reason| Error::Video { input: self.name.clone(), reason };
        // Waiting on the pictures first keeps them flowing even if the log is not as expected.
        let more = self.pictures.fill_buf().is_ok_and(|bytes| !bytes.is_empty());
        match self.log.recv_timeout(std::time::Duration::from_secs(5)) {
            Ok(Logged::Complaint(reason)) => return Some(Ok(Arrival::Warning(error(reason)))),
            Ok(Logged::Frame(Some(microseconds))) => self.seconds = microseconds as f64 / 1e6,
            _ => {}
        }
        more.then(|| match read_pam(&mut self.pictures) {
            Ok(file) => {
                Ok(Arrival::Frame { image: Image::decode(&file).map_err(Error::from), seconds: self.seconds, id: None })
            }
            Err(cause) => Err(error(cause.to_string())),
        })
    }
}

/// The bytes of the next of a run of PAM files, which its header gives the length of.
fn read_pam(pipe: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut header = String::new();
    while !header.ends_with("ENDHDR\n") && pipe.read_line(&mut header)? > 0 {}
    let field = |name| header.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0_u64);
    let length = field("WIDTH") * field("HEIGHT") * field("DEPTH") * if field("MAXVAL") > 255 { 2 } else { 1 };
    let mut file = header.into_bytes();
    file.reserve(length as usize);
    pipe.take(length).read_to_end(&mut file)?;
    Ok(file)
}
