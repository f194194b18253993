use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::{Detail, SceneChange};

/// What an [`Event`] reports. It prints as it does in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The process has settled in a known state: its first, another than before, or one that it flickered with.
    Change,
    /// Frames have been unlike every known state for a while.
    Unknown,
    /// Frames keep going back and forth between two states.
    Flicker,
    /// The view no longer looks like the training images', for the event's [`cause`](Event::cause).
    Scene,
    /// It does again.
    SceneRestored,
    /// The picture has stopped changing, down to its noise.
    Frozen,
    /// Usable frames have stopped coming.
    Lost,
    /// A frozen picture moves again, or a lost source is back.
    Resumed,
    /// Nothing has happened, but the watch is alive.
    Heartbeat,
}

impl fmt::Display for EventKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// When and where something was seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The wall clock's time when it was noticed. JSON has it in UTC, by RFC 3339.
    #[serde(serialize_with = "as_text")]
    pub time: SystemTime,
    /// The stream's [source](super::StreamParams::source).
    pub source: Option<String>,
    /// The [region](super::Watch::regions) of that source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The file of the latest frame, if it has one.
    pub file: Option<String>,
}

impl Origin {
    /// The time as JSON has it, such as `2027-01-02T18:20:00.123Z`.
    pub fn timestamp(&self) -> String {
        timestamp(self.time)
    }
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

fn as_text<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&timestamp(*time))
}

/// Something that the operator of a process would want to be told once.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(rename = "event")]
    pub kind: EventKind,
    /// The frame that raised the event, counted from 0 with dropped and failed frames included.
    pub frame: u64,
    /// The time of that frame.
    pub seconds: f64,
    /// The steady class from here on; none while the state is unknown. In a flicker, the more frequent of the two.
    pub class: Option<String>,
    /// The class that a change, a lasting unknown or a flicker has ended.
    pub previous: Option<String>,
    /// For a change, the confidence of the frame that raised it.
    pub confidence: Option<f32>,
    /// The novelty of the latest usable frame.
    pub novelty: Option<f32>,
    /// What else is known of that frame, such as a gauge's value.
    #[serde(flatten)]
    pub detail: Detail,
    /// For a flicker, each state's share of the recent frames, under its class's name or `unknown`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shares: BTreeMap<String, f32>,
    /// What makes `class` doubtful from here on: `lost`, `frozen`, `scene` or `flicker`.
    pub trouble: Option<EventKind>,
    /// What is wrong with the view, for as long as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<SceneChange>,
    /// The frame at which the first sign of it came.
    pub since: u64,
    /// How many frames have been classified so far.
    pub classified: u64,
    /// How many late frames have been dropped so far.
    pub dropped: u64,
    /// How many frames have failed so far.
    pub failed: u64,
    /// When and where it happened.
    #[serde(flatten)]
    pub origin: Origin,
    /// The folder in which a [`Watch`](super::Watch) has saved its frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<PathBuf>,
}

/// The answer for a single frame, with no smoothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename = "frame")]
#[non_exhaustive]
pub struct Answer {
    /// The frame's number, as an [`Event`] counts it.
    pub frame: u64,
    /// Its time.
    pub seconds: f64,
    /// The most probable class, even if the frame is unknown.
    pub class: String,
    /// That class's probability.
    pub confidence: f32,
    /// How unlike the training images the frame is.
    pub novelty: Option<f32>,
    /// Whether it is too strange for `class` to be trusted.
    pub unknown: bool,
    /// What else is known of the frame, such as a gauge's value.
    #[serde(flatten)]
    pub detail: Detail,
    /// When and where it was seen.
    #[serde(flatten)]
    pub origin: Origin,
}

/// What became of a stream's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Those that got an answer.
    pub classified: u64,
    /// Those that a live source dropped because they were late.
    pub dropped: u64,
    /// Those that could not be read or classified.
    pub failed: u64,
}

impl Counts {
    /// All the frames.
    pub fn total(&self) -> u64 {
        self.classified + self.dropped + self.failed
    }
}
