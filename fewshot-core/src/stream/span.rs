use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// A stretch of a stream, in frames or in time: made from a `usize` or a [`Duration`], or parsed from `3` or `0.5s`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub(super) frames: usize,
    pub(super) seconds: f64,
}

impl Span {
    /// Whether this has as many frames as the other, and as much time.
    pub(super) fn reaches(self, other: Self) -> bool {
        // Ten steps of 0.04 may add up to a hair under 0.4.
        self.frames >= other.frames && self.seconds + 1e-6 >= other.seconds
    }

    /// How far this is on the way to reaching the other.
    pub(super) fn share_of(self, other: Self) -> f64 {
        // `min` passes over the NaN of a span that has no time.
        (self.frames as f64 / other.frames as f64).min(self.seconds / other.seconds)
    }

    pub(super) fn times(self, factor: usize) -> Self {
        Self { frames: self.frames.saturating_mul(factor), seconds: self.seconds * factor as f64 }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self { frames: self.frames + other.frames, seconds: self.seconds + other.seconds }
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self { frames: self.frames.saturating_sub(other.frames), seconds: (self.seconds - other.seconds).max(0.0) }
    }
}

impl From<usize> for Span {
    fn from(frames: usize) -> Self {
        Self { frames, seconds: 0.0 }
    }
}

impl From<Duration> for Span {
    fn from(time: Duration) -> Self {
        Self { frames: 1, seconds: time.as_secs_f64() }
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let span = match text.strip_suffix('s') {
            Some(seconds) => seconds.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok()).map(Self::from),
            None => text.parse::<usize>().ok().map(Self::from),
        };
        let reason = || format!("`{text}` is neither a number of frames, such as 3, nor a time, such as 0.5s");
        span.ok_or_else(|| Error::Setting { name: "span", reason: reason() })
    }
}
