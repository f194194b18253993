//! The answers of the last few seconds, in which a flicker shows.

use std::collections::VecDeque;

use super::{Span, State};

/// However long the hold, so that memory and the work for each frame stay small.
const MOST_FRAMES: usize = 4096;
/// In a full window, and down to half as many in one that is filling. A real excursion makes two swaps, and a spoiled frame two more.
const MANY_SWAPS: f64 = 8.0;
const MINGLED_SHARE: f32 = 0.3;

pub(super) struct Recent {
    window: Span,
    /// Each frame's state, number and length.
    frames: VecDeque<(State, u64, Span)>,
    length: Span,
}

impl Recent {
    pub(super) fn new(window: Span) -> Self {
        Self { window, frames: VecDeque::new(), length: Span::default() }
    }

    pub(super) fn push(&mut self, state: State, frame: u64, step: Span) {
        self.frames.push_back((state, frame, step));
        self.length = self.length.plus(step);
        while let Some(rest) = self.frames.front().map(|oldest| self.length.minus(oldest.2))
            && (rest.reaches(self.window) || rest.frames >= MOST_FRAMES)
        {
            self.frames.pop_front();
            self.length = rest;
        }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.window);
    }

    pub(super) fn is_full(&self) -> bool {
        self.length.reaches(self.window) || self.frames.len() >= MOST_FRAMES
    }

    pub(super) fn first_frame(&self) -> u64 {
        self.frames.front().map_or(0, |oldest| oldest.1)
    }

    pub(super) fn share(&self, state: &State) -> f32 {
        self.share_within(state, 0..self.frames.len())
    }

    /// How often the class changes. A stray unknown frame is no change.
    pub(super) fn changes(&self) -> usize {
        let classes = self.frames.iter().filter_map(|frame| frame.0.class());
        classes.clone().zip(classes.skip(1)).filter(|(before, after)| before != after).count()
    }

    /// Whether the frames often go from one of two states to the other.
    pub(super) fn swap_often(&self, one: &State, other: &State) -> bool {
        let many = (MANY_SWAPS * self.length.share_of(self.window).clamp(0.5, 1.0)).round() as usize;
        let theirs = self.frames.iter().map(|frame| &frame.0).filter(|&state| state == one || state == other);
        theirs.clone().zip(theirs.skip(1)).filter(|(before, after)| before != after).count() >= many
    }

    /// Whether two states each fill much of both halves of the window. Around a real change, each fills only one.
    pub(super) fn mingle(&self, one: &State, other: &State) -> bool {
        let (middle, end) = (self.frames.len() / 2, self.frames.len());
        let fills =
            |state| [0..middle, middle..end].into_iter().all(|half| self.share_within(state, half) >= MINGLED_SHARE);
        self.is_full() && fills(one) && fills(other)
    }

    fn share_within(&self, state: &State, part: std::ops::Range<usize>) -> f32 {
        self.frames.range(part.clone()).filter(|frame| frame.0 == *state).count() as f32 / part.len() as f32
    }
}
