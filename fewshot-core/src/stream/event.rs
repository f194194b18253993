use serde::Serialize;

use crate::{Error, Image, Result};

/// What an [`Event`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The process has settled in a known state: its first, or another than before.
    Change,
    /// Frames have been unlike every known state for a while.
    Unknown,
    /// The picture has stopped changing, down to its noise.
    Frozen,
    /// Usable frames have stopped coming.
    Lost,
    /// A frozen picture moves again, or a lost source is back.
    Resumed,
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
    /// The steady class from here on; none while the state is unknown.
    pub class: Option<String>,
    /// The class that a change or a lasting unknown has ended.
    pub previous: Option<String>,
    /// For a change, the confidence of the frame that raised it.
    pub confidence: Option<f32>,
    /// The frame at which the first sign of it came.
    pub since: u64,
    /// How many late frames have been dropped so far.
    pub dropped: u64,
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

/// What a source yields. A source is any iterator over `Result<Arrival>`, and an error there is its last item.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arrival {
    /// The next frame.
    Frame {
        /// Its picture, or why that could not be read.
        image: Result<Image>,
        /// When it came.
        seconds: f64,
        /// What messages should call it, such as its path.
        id: Option<String>,
    },
    /// This many frames came too fast and were passed over.
    Dropped(u64),
    /// Something went wrong, but the source goes on.
    Warning(Error),
    /// No frame has come for a moment.
    Silence {
        /// The time now.
        seconds: f64,
    },
    /// A source that should go on for ever has ended.
    Gone {
        /// The time now.
        seconds: f64,
    },
}
