//! One run of the `ffmpeg` program.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Arrival;
use super::address::Address;
use super::log::{self, Facts, Logged};
use super::picture::{FORMATS, Layout};
use crate::{Error, Result};

/// Left to itself, ffmpeg studies a live input for 5 s, and holds a frame back for each thread that decodes.
const WITHOUT_DELAY: [&str; 6] = ["-analyzeduration", "1", "-fpsprobesize", "0", "-thread_type", "slice"];
/// What colour ffmpeg does convert is converted as exactly as an image decoder does it.
const CONVERSION: &str = "sws_flags=bilinear+accurate_rnd+full_chroma_int";
/// What ffmpeg itself takes for the time between frames that have none.
const USUAL_STEP: f64 = 1.0 / 25.0;

/// Without its protocol, ffmpeg takes the colon in `12:30.mp4` for the end of one.
pub(super) fn as_input(path: &Path) -> OsString {
    OsString::from_iter([OsStr::new(if path.is_file() { "file:" } else { "" }), path.as_os_str()])
}

pub(super) fn not_started(input: String, cause: &std::io::Error) -> Error {
    let reason = format!("ffmpeg, which must be on the PATH in version 5.1 or later, did not start: {cause}");
    Error::Video { input, reason }
}

/// The process, which ends when this is dropped.
pub(super) struct Ffmpeg {
    process: Child,
    log: Option<JoinHandle<Facts>>,
}

impl Ffmpeg {
    /// `select` is empty, or a filter and a comma.
    pub(super) fn start(address: &Address, options: &[OsString], select: &str) -> Result<(Self, Output)> {
        let is_file = address.path().is_file();
        let input = as_input(address.path());
        // `showinfo` logs each frame's layout and time.
        let filters = format!("{CONVERSION};{select}format={FORMATS},settb=1/1000000,showinfo=checksum=0");
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-nostats"]).args(WITHOUT_DELAY.iter().filter(|_| !is_file)).args(options);
        command.args(["-loglevel", "repeat+level+info"]).env("AV_LOG_FORCE_NOCOLOR", "1").arg("-i").arg(input);
        command.args(["-map", "0:v:0", "-vf", &filters, "-fps_mode", "passthrough", "-enc_time_base", "1/1000000"]);
        command.args(["-c:v", "rawvideo", "-threads", "1", "-f", "rawvideo", "-flush_packets", "1", "pipe:1"]);
        let process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut process = process.map_err(|cause| not_started(address.to_string(), &cause))?;
        let (pictures, text) = process.stdout.take().zip(process.stderr.take()).expect("both are piped");
        // With room for a whole frame, ffmpeg and the reader take turns far less often. A refusal costs only that.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&pictures, 1 << 20);
        let (sender, log) = channel();
        let output = Output {
            name: address.to_string(),
            pictures: BufReader::new(pictures),
            log,
            layout: None,
            bytes: Vec::new(),
            seconds: 0.0,
        };
        let address = address.clone();
        Ok((Self { process, log: Some(std::thread::spawn(move || log::follow(text, &address, &sender))) }, output))
    }

    /// Waits for the process, whose output has ended, or else ends it.
    pub(super) fn finish(mut self, by_force: bool) -> (Option<ExitStatus>, Facts) {
        if by_force {
            let _ = self.process.kill();
        }
        (self.process.wait().ok(), self.log.take().and_then(|log| log.join().ok()).unwrap_or_default())
    }
}

impl Drop for Ffmpeg {
    fn drop(&mut self) {
        // Either fails only if ffmpeg has already gone.
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// ffmpeg's pictures, joined with its log.
pub(super) struct Output {
    name: String,
    pictures: BufReader<ChildStdout>,
    log: Receiver<Logged>,
    /// That of the first frame, to which ffmpeg converts all the others.
    layout: Option<Layout>,
    /// Those of the latest frame.
    bytes: Vec<u8>,
    seconds: f64,
}

impl Output {
    fn error(&self, reason: impl ToString) -> Error {
        Error::Video { input: self.name.clone(), reason: reason.to_string() }
    }

    fn read_frame(&mut self) -> Result<Arrival> {
        let layout = self.layout.ok_or_else(|| self.error("ffmpeg's log does not describe its frames"))?;
        self.bytes.resize(layout.length()?, 0);
        self.pictures.read_exact(&mut self.bytes).map_err(|_| self.error("ffmpeg ended in the middle of a frame"))?;
        Ok(Arrival::Frame { image: layout.image(&self.bytes), seconds: self.seconds, id: None })
    }
}

impl Iterator for Output {
    type Item = Result<Arrival>;

    fn next(&mut self) -> Option<Self::Item> {
        // Waiting on the pictures first keeps them flowing even if the log is not as expected.
        let more = self.pictures.fill_buf().is_ok_and(|bytes| !bytes.is_empty());
        match self.log.recv_timeout(Duration::from_secs(5)) {
            Ok(Logged::Complaint(reason)) => return Some(Ok(Arrival::Warning(self.error(reason)))),
            Ok(Logged::Frame { layout, seconds }) => {
                (self.layout, self.seconds) = (self.layout.or(layout), seconds.unwrap_or(self.seconds + USUAL_STEP));
            }
            Err(_) => {}
        }
        more.then(|| self.read_frame())
    }
}
