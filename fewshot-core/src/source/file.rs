//! What ffmpeg does with a whole file: list its frames, decode some of them, or write a short one.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::Arrival;
use super::address::Address;
use super::ffmpeg::{Ffmpeg, as_input, not_started};
use super::log::CUT_SHORT;
use crate::augment::Pixels;
use crate::{Error, Image, Result};

/// The bit of a packet's flags that marks one which an edit list hides.
const HIDDEN: u32 = 4;

/// The times of a video file's frames, ascending; none if its container does not record them all.
pub(crate) fn packet_times(path: &Path) -> Result<Option<Vec<f64>>> {
    path.metadata().map_err(Error::io(path))?;
    let mut command = quiet_ffmpeg();
    command.arg("-i").arg(as_input(path)).args(["-map", "0:v:0", "-c", "copy", "-f", "framecrc", "pipe:1"]);
    let listing = finished(path.display(), command.stdin(Stdio::null()).output())?;
    let (mut tick, mut times) = (None, Vec::new());
    // Each line is a packet's stream, decoding time, time, duration, size and checksum, and then any flags.
    for line in String::from_utf8_lossy(&listing).lines() {
        if let Some((above, below)) = line.strip_prefix("#tb 0: ").and_then(|fraction| fraction.split_once('/')) {
            tick = above.parse::<f64>().ok().zip(below.parse::<f64>().ok()).map(|(above, below)| above / below);
        } else if !line.starts_with('#') {
            let fields: Vec<&str> = line.split(',').map(str::trim).collect();
            let flags = fields.iter().find_map(|field| u32::from_str_radix(field.strip_prefix("F=0x")?, 16).ok());
            let ticks = fields.get(2).and_then(|ticks| ticks.parse::<i64>().ok()).filter(|&ticks| ticks != i64::MIN);
            let Some((ticks, tick)) = ticks.zip(tick) else { return Ok(None) };
            times.extend((flags.unwrap_or(0) & HIDDEN == 0).then_some(ticks as f64 * tick));
        }
    }
    times.sort_by(f64::total_cmp);
    // Where recordings were joined, two frames may share a time. If many do, the container holds no real times.
    let repeats = times.windows(2).filter(|pair| pair[0] == pair[1]).count();
    Ok((20 * repeats < times.len()).then_some(times))
}

/// The frames of a file that lie in any of these stretches of time. ffmpeg ends when the iterator is dropped.
pub(crate) fn decode_part(
    path: &Path,
    options: &[OsString],
    stretches: impl Iterator<Item = (f64, f64)>,
) -> Result<impl Iterator<Item = Result<Arrival>>> {
    let terms = Vec::from_iter(stretches.map(|(from, to)| format!("between(t,{from:.6},{to:.6})")));
    let select = format!("select='{}',", terms.join("+"));
    let (process, output) = Ffmpeg::start(&Address::new(path.as_os_str()), options, &select)?;
    Ok(output.inspect(move |_| _ = &process))
}

/// Frames with their times as the bytes of a lossless video, and its extension.
pub(crate) fn clip(frames: &[(Image, f64)]) -> Result<(Vec<u8>, &'static str)> {
    let [Some((first, start)), Some((_, end))] = [frames.first(), frames.last()] else {
        return Err(Error::Empty { what: "the clip" });
    };
    let rate = if end > start { (frames.len() - 1) as f64 / (end - start) } else { 1.0 };
    // Counts of 9 to 15 bits go unscaled into 16, as a model's intake takes them back.
    let (formats, codec) = match first.pixels() {
        Pixels::U8(_) => (["gray", "rgb24"], "ffv1"),
        Pixels::U16(_) => (["gray16le", "rgb48le"], "ffv1"),
        Pixels::F32(_) => (["grayf32le", "gbrpf32le"], "exr"),
    };
    let mut command = quiet_ffmpeg();
    command.args(["-f", "rawvideo", "-pix_fmt", formats[first.channels() / 3], "-framerate", &format!("{rate:.3}")]);
    command.args(["-s", &format!("{}x{}", first.width(), first.height()), "-i", "pipe:0"]);
    command.args(["-c:v", codec, "-f", "matroska", "pipe:1"]);
    let run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let run = run.and_then(|mut process| {
        let mut input = process.stdin.take().expect("it is piped");
        std::thread::scope(|scope| {
            // If writing fails, ffmpeg has ended, and says why.
            scope.spawn(move || frames.iter().try_for_each(|(frame, _)| input.write_all(&raw_bytes(frame))));
            process.wait_with_output()
        })
    });
    Ok((finished("the clip", run)?, "mkv"))
}

/// ffmpeg takes floats only as whole planes: green, blue and red.
fn raw_bytes(frame: &Image) -> Vec<u8> {
    match frame.pixels() {
        Pixels::U8(samples) => samples.clone(),
        Pixels::U16(samples) => bytemuck::cast_slice(samples).to_vec(),
        Pixels::F32(samples) => {
            let planes: &[usize] = if frame.channels() == 1 { &[0] } else { &[1, 2, 0] };
            let planar = planes.iter().flat_map(|&channel| samples[channel..].iter().step_by(planes.len()));
            planar.flat_map(|sample| sample.to_le_bytes()).collect()
        }
    }
}

fn quiet_ffmpeg() -> Command {
    let mut command = Command::new("ffmpeg");
    command.args(["-nostdin", "-loglevel", "error"]);
    command
}

/// What ffmpeg wrote, if it ended well.
fn finished(input: impl ToString, run: std::io::Result<Output>) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } = run.map_err(|cause| not_started(input.to_string(), &cause))?;
    let log = String::from_utf8_lossy(&stderr);
    let reason = match CUT_SHORT.iter().any(|words| log.contains(words)) {
        true => "it is cut short".into(),
        false if status.success() => return Ok(stdout),
        false => format!("ffmpeg cannot use it: {}", log.lines().next().unwrap_or_default()),
    };
    Err(Error::Video { input: input.to_string(), reason })
}
