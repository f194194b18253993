//! The range of raw values that a model sees as black to white.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Depth, Result};

/// The room left on each side of the training frames' range, as a share of it, so that a frame a little hotter than
/// any seen in training still looks hotter.
const HEADROOM: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub(crate) low: f32,
    pub(crate) high: f32,
}

impl Window {
    pub(crate) const BYTES: Self = Self { low: 0.0, high: 255.0 };

    pub(crate) fn check(self) -> Result<()> {
        let Self { low, high } = self;
        require(low < high && (high - low).is_normal(), "window", || {
            format!("{low} to {high} is not a finite, rising range")
        })
    }

    pub(crate) fn contains(self, value: f32) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// From 0 to 1, with 0 for NaN.
    pub(crate) fn level(self, value: f32) -> f32 {
        if value.is_nan() { 0.0 } else { ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0) }
    }
}

/// Whether a value is a measurement. Files mark missing ones as NaN, infinity or the end of the float range.
pub(crate) fn is_reading(value: f32) -> bool {
    value.abs() < 1e37
}

/// One channel-interleaved frame of raw values, in which masked pixels are NaN.
pub(crate) struct Readings {
    pub(crate) values: Vec<f32>,
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) channels: usize,
}

impl Readings {
    /// The lower and upper median of the readings of one channel in the 3×3 pixels nearest to a sample.
    pub(crate) fn medians_around(&self, index: usize) -> Option<(f32, f32)> {
        let (pixel, channel) = (index / self.channels, index % self.channels);
        let nearest = |at: usize, side: usize| (at.saturating_sub(1).min(side.saturating_sub(3))..side).take(3);
        let (mut found, mut count) = ([0.0; 9], 0);
        for y in nearest(pixel / self.width, self.height) {
            for x in nearest(pixel % self.width, self.width) {
                found[count] = self.values[(y * self.width + x) * self.channels + channel];
                count += usize::from(is_reading(found[count]));
            }
        }
        found[..count].sort_unstable_by(f32::total_cmp);
        (count > 0).then(|| (found[(count - 1) / 2], found[count / 2]))
    }
}

/// The lowest and highest values that most of some 3×3 patch reaches.
///
/// A percentile cannot tell a hot spot of nine pixels from nine dead ones. Their places can: dead pixels, clusters of
/// up to four and dead lines are a minority of every patch.
pub(crate) struct Extremes {
    low: f32,
    high: f32,
}

impl Extremes {
    pub(crate) const NONE: Self = Self { low: f32::INFINITY, high: f32::NEG_INFINITY };

    /// How far a frame's extremes lie outside a window, in widths of the window.
    pub(crate) fn beyond(Window { low, high }: Window, frame: &Readings) -> f32 {
        let mut extremes = Self { low, high };
        extremes.include(frame);
        ((low - extremes.low).max(extremes.high - high) / (high - low)).min(f32::MAX)
    }

    pub(crate) fn include(&mut self, frame: &Readings) {
        for (index, &value) in frame.values.iter().enumerate() {
            if (value < self.low || value > self.high)
                && is_reading(value)
                && let Some((lower, upper)) = frame.medians_around(index)
            {
                self.low = self.low.min(value.max(upper));
                self.high = self.high.max(value.min(lower));
            }
        }
    }

    pub(crate) fn window(self, depth: Depth) -> Result<Window> {
        require(self.low.is_finite(), "training frames", || "every pixel is masked or not a number".into())?;
        let (low, high) = (self.low.min(self.high), self.low.max(self.high));
        let room = if low < high { (high - low) * HEADROOM } else { (low.abs() * 1e-3).max(1.0) };
        let window = match depth {
            Depth::Bits(_) => Window { low: (low - room).max(0.0), high: (high + room).min(65535.0) },
            Depth::Float => Window { low: low - room, high: high + room },
        };
        window.check().map(|()| window)
    }
}
