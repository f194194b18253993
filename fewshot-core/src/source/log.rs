//! Reads ffmpeg's log, which alone tells each frame's layout and time, and whether the input was whole.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::Sender;

use super::address::Address;
use super::picture::Layout;

/// Between two frames, so that a camera that sends only rubbish does not fill the memory.
const MOST_COMPLAINTS: u64 = 8;
/// A decoder may hold so many frames, which then come out after its complaint about the input's last bytes.
const FRAMES_IN_FLIGHT: u64 = 20;
/// What ffmpeg's readers of Matroska and MP4 say of a file that stops short. It exits with 0 all the same.
pub(super) const CUT_SHORT: [&str; 2] = ["File ended prematurely", "partial file"];
/// What its writer says of a time that stands still or goes back. It writes the frame all the same.
const HARMLESS: &str = "non monotonically increasing dts to muxer";

pub(super) enum Logged {
    /// A frame is about to be written.
    Frame {
        layout: Option<Layout>,
        seconds: Option<f64>,
    },
    Complaint(String),
}

/// What a whole log says of the input.
#[derive(Default)]
pub(super) struct Facts {
    stated_seconds: Option<f64>,
    latest_seconds: f64,
    frames: u64,
    /// The frames before the latest complaint.
    complained_at: u64,
    cut_short: bool,
}

impl Facts {
    /// Whether the input has a length, which a camera's stream has not.
    pub(super) fn is_recording(&self) -> bool {
        self.stated_seconds.is_some_and(|stated| stated > 0.0 && self.latest_seconds <= stated + 1.0)
    }

    /// Complaints before the first frame do not count: a recording may well start between two key frames.
    pub(super) fn is_cut_short(&self) -> bool {
        self.cut_short || self.complained_at > 0 && self.frames - self.complained_at <= FRAMES_IN_FLIGHT
    }
}

/// Reads the log to its end, and passes on the frames and complaints as they come.
pub(super) fn follow(log: impl Read, address: &Address, listener: &Sender<Logged>) -> Facts {
    let (mut facts, mut complaints) = (Facts::default(), 0);
    // The first frame, while its layout waits for the line about its colours.
    let mut first = None;
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let field = |name| line.split_once(name)?.1.split_whitespace().next();
        // ffmpeg would block if nobody read on, so a listener that has gone is no reason to stop.
        if line.contains("showinfo") && line.contains(" pts_time:") && line.contains(" fmt:") {
            let seconds =
                field(" pts:").and_then(|time| time.parse::<f64>().ok()).map(|microseconds| microseconds / 1e6);
            let layout = field(" fmt:").zip(field(" s:")).and_then(|(name, size)| Layout::parse(name, size));
            (facts.frames, facts.latest_seconds, complaints) = (facts.frames + 1, seconds.unwrap_or(0.0), 0);
            match layout.filter(|layout| facts.frames == 1 && layout.needs_colours()) {
                Some(layout) => first = Some((layout, seconds)),
                None => drop(listener.send(Logged::Frame { layout, seconds })),
            }
        } else if let Some(range) = field("color_range:")
            && let Some((layout, seconds)) = first.take()
        {
            let layout = Some(layout.with_colours(range, field("color_space:").unwrap_or_default()));
            let _ = listener.send(Logged::Frame { layout, seconds });
        }
        let complaint = line.split_once("[error] ").or_else(|| line.split_once("[fatal] "));
        if let Some((_, complaint)) = complaint.filter(|_| !line.contains(HARMLESS)) {
            (facts.complained_at, complaints) = (facts.frames, complaints + 1);
            facts.cut_short |= CUT_SHORT.iter().any(|words| complaint.contains(words));
            if complaints <= MOST_COMPLAINTS {
                let _ = listener.send(Logged::Complaint(address.hide_in(complaint.trim())));
            }
        } else if line.contains("corrupt input packet") {
            facts.complained_at = facts.frames;
        } else if let Some(time) = field("[info]   Duration: ") {
            let mut parts = time.trim_end_matches(',').split(':');
            facts.stated_seconds = parts.try_fold(0.0, |sum, part| Some(60.0 * sum + part.parse::<f64>().ok()?));
        }
    }
    facts
}
