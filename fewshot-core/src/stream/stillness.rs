//! Tells a frozen picture from a moving one, also behind a video encoder.
//!
//! An encoder never stops retouching a frozen picture, and redraws all its noise at each key frame. But it moves no
//! block's mean level by much, and it leaves many frames next to untouched, which a live sensor's noise does not.
//! Heavy compression does the same to a calm scene, so the frames are judged against what the scene was like before.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::EventKind;
use crate::Image;
use crate::augment::{Pixels, vectorised};

/// The side of a block, in pixels.
const BLOCK: usize = 16;
/// The change in a block's mean, in 8-bit levels, that no retouching reaches.
const MOVED: f32 = 2.5;
/// The mean change in a sample above which an encoder has not merely redrawn the frame.
const NOISY: f32 = 2.0;
/// The mean change in a sample up to which a frame is a repeat.
const UNTOUCHED: f32 = 0.01;
/// The share of repeats that makes a frozen picture of a scene that used to move, and of one that only had noise.
const REPEATS_AFTER_MOTION: f32 = 1.0 / 6.0;
const REPEATS_AFTER_NOISE: f32 = 0.9;
/// A scene used to move if this share of its frames did, and to have noise if this share were no repeats.
const MOVING_SHARE: f32 = 0.3;
const NOISY_SHARE: f32 = 0.75;
/// The frames that those shares are taken over.
const PAST_FRAMES: RangeInclusive<usize> = 5..=1000;

/// How a frame differs from the one before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Difference {
    None,
    Slight,
    Retouched,
    Noise,
    Motion,
}

impl Difference {
    pub(super) fn between(a: &Image, b: &Image) -> Self {
        let identical = match (a.pixels(), b.pixels()) {
            _ if (a.width(), a.height(), a.channels()) != (b.width(), b.height(), b.channels()) => false,
            (Pixels::U8(old), Pixels::U8(new)) => {
                return vectorised(
                    #[inline(always)]
                    || Self::of_bytes(old, new, a.width(), a.channels()),
                );
            }
            // Floats are compared by their bits, or one dead pixel's NaN would hide a frozen picture.
            (Pixels::F32(a), Pixels::F32(b)) => a.iter().map(|v| v.to_bits()).eq(b.iter().map(|v| v.to_bits())),
            // Sensor counts have no known scale, by which a change could be called small.
            (a, b) => a == b,
        };
        if identical { Self::None } else { Self::Motion }
    }

    #[inline(always)]
    fn of_bytes(old: &[u8], new: &[u8], width: usize, channels: usize) -> Self {
        let (row, mut total) = (width * channels, 0_u64);
        for (old, new) in old.chunks(row * BLOCK).zip(new.chunks(row * BLOCK)) {
            // Sums by column fit 16 bits, of which a vector holds many.
            let (mut columns, mut sizes) = (vec![0_i16; row], vec![0_u16; row]);
            for (old, new) in old.chunks(row).zip(new.chunks(row)) {
                for (((column, size), &old), &new) in columns.iter_mut().zip(&mut sizes).zip(old).zip(new) {
                    *column += i16::from(new) - i16::from(old);
                    *size += u16::from(new.abs_diff(old));
                }
            }
            total += sizes.into_iter().map(u64::from).sum::<u64>();
            let shift = |block: &[i16]| block.iter().copied().map(i32::from).sum::<i32>().abs() as f32;
            // A block at the edge counts as whole, so that its few pixels do not magnify noise.
            if columns.chunks(BLOCK * channels).any(|block| shift(block) > MOVED * (BLOCK * BLOCK * channels) as f32) {
                return Self::Motion;
            }
        }
        match total as f32 / old.len() as f32 {
            0.0 => Self::None,
            ..=UNTOUCHED => Self::Slight,
            ..=NOISY => Self::Retouched,
            _ => Self::Noise,
        }
    }
}

pub(super) struct Stillness {
    frozen_after: usize,
    /// More than one frame, because a key frame may look like a live one.
    moving_after: usize,
    frozen: bool,
    /// The frames that speak against `frozen`, with their numbers: while it moves, the latest since its last motion.
    run: VecDeque<(u64, Difference)>,
    /// While it is frozen, the frames since the last repeat, and the first of them.
    unrepeated: Option<(usize, u64)>,
    past: Past,
}

/// What the scene was like in its present state, before the frames in question.
#[derive(Default)]
struct Past {
    frames: usize,
    moving: f32,
    noisy: f32,
}

impl Stillness {
    pub(super) fn new(frozen_after: usize, moving_after: usize) -> Self {
        Self {
            frozen_after,
            moving_after,
            frozen: false,
            run: VecDeque::new(),
            unrepeated: None,
            past: Past::default(),
        }
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// A flame that has gone out is calm, and not frozen.
    pub(super) fn forget_past(&mut self) {
        self.past = Past::default();
    }

    /// Counts a frame. If the picture has frozen or moves again, gives which, and since when.
    pub(super) fn note(&mut self, difference: Difference, frame: u64) -> Option<(EventKind, u64)> {
        let since = if self.frozen { self.thaw(difference, frame) } else { self.freeze(difference, frame) }?;
        self.frozen = !self.frozen;
        (self.run, self.unrepeated) = (VecDeque::new(), None);
        Some((if self.frozen { EventKind::Frozen } else { EventKind::Resumed }, since))
    }

    fn freeze(&mut self, difference: Difference, frame: u64) -> Option<u64> {
        let kept = if difference == Difference::Motion { 0 } else { self.frozen_after - 1 };
        self.run.drain(..self.run.len().saturating_sub(kept)).for_each(|frame| self.past.note(frame.1));
        self.run.push_back((frame, difference));
        // The first of a run of identical frames repeats nothing.
        let share_up_to = |most| {
            self.run.iter().skip(1).filter(|frame| frame.1 <= most).count() as f32 / (self.frozen_after - 1) as f32
        };
        let looks_frozen = share_up_to(Difference::None) == 1.0
            || self.past.repeats_needed().is_some_and(|needed| share_up_to(Difference::Slight) >= needed);
        (looks_frozen && self.run.len() == self.frozen_after).then(|| self.run[0].0)
    }

    fn thaw(&mut self, difference: Difference, frame: u64) -> Option<u64> {
        if self.run.len() == self.moving_after.saturating_mul(2) {
            self.run.pop_front();
        }
        self.run.push_back((frame, difference));
        let mut live = self.run.iter().filter(|frame| frame.1 >= Difference::Noise).map(|frame| frame.0);
        let moves = live.next().filter(|_| 1 + live.count() >= self.moving_after);
        // Behind an encoder, a calm scene comes back with no motion: it only stops repeating.
        let (count, since) = self.unrepeated.unwrap_or((0, frame));
        self.unrepeated = (difference > Difference::Slight).then_some((count + 1, since));
        moves.or((count >= self.frozen_after.saturating_mul(4)).then_some(since))
    }
}

impl Past {
    fn note(&mut self, difference: Difference) {
        self.frames = (self.frames + 1).min(*PAST_FRAMES.end());
        self.moving += (f32::from(difference == Difference::Motion) - self.moving) / self.frames as f32;
        self.noisy += (f32::from(difference > Difference::Slight) - self.noisy) / self.frames as f32;
    }

    /// None if repeats prove nothing, because the scene has always had them.
    fn repeats_needed(&self) -> Option<f32> {
        let signs =
            [(self.moving >= MOVING_SHARE, REPEATS_AFTER_MOTION), (self.noisy >= NOISY_SHARE, REPEATS_AFTER_NOISE)];
        signs.into_iter().find(|sign| sign.0 && PAST_FRAMES.contains(&self.frames)).map(|sign| sign.1)
    }
}
