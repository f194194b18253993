//! The rules by which single frames add up to something lasting.

use std::collections::HashMap;

use super::EventKind;
use crate::Prediction;

/// The state that a process has settled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// One of the classifier's classes.
    Class(String),
    /// None of them.
    Unknown,
}

/// A cumulative sum test for each rival of the present state.
///
/// A frame adds one to the rival that it shows, and only a frame of the present state takes one away. So a spoiled
/// frame in the middle of a change delays it by one frame and does not start the count again.
pub(super) struct Steady {
    hold: usize,
    unknown_after: usize,
    state: Option<State>,
    rivals: HashMap<State, Run>,
}

#[derive(Clone, Copy, Default)]
struct Run {
    length: usize,
    since: u64,
}

impl Steady {
    pub(super) fn new(hold: usize, unknown_after: usize) -> Self {
        Self { hold, unknown_after, state: None, rivals: HashMap::new() }
    }

    pub(super) fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    /// Counts a frame. If that changes the state, gives the frame at which the new one began.
    pub(super) fn vote(&mut self, prediction: &Prediction, frame: u64) -> Option<u64> {
        let (seen, needed) = match prediction.unknown {
            true => (State::Unknown, self.unknown_after),
            false => (State::Class(prediction.class.clone()), self.hold),
        };
        if self.state.as_ref() == Some(&seen) {
            self.rivals.values_mut().for_each(|lead| lead.length -= 1);
            self.rivals.retain(|_, lead| lead.length > 0);
            return None;
        }
        let lead = self.rivals.entry(seen.clone()).or_insert(Run { length: 0, since: frame });
        lead.length += 1;
        let since = (lead.length >= needed).then_some(lead.since)?;
        self.state = Some(seen);
        self.rivals.clear();
        Some(since)
    }
}

/// Tells a frozen picture from a moving one.
pub(super) struct Stillness {
    frozen_after: usize,
    /// More than one frame, because a video codec redraws even a frozen picture at each key frame.
    moving_after: usize,
    frozen: bool,
    /// The latest frames that all speak against `frozen`.
    run: Run,
}

impl Stillness {
    pub(super) fn new(frozen_after: usize, moving_after: usize) -> Self {
        Self { frozen_after, moving_after, frozen: false, run: Run::default() }
    }

    /// Counts a frame. If the picture has frozen or moves again, gives which, and since when.
    pub(super) fn note(&mut self, repeated: bool, frame: u64) -> Option<(EventKind, u64)> {
        if repeated == self.frozen {
            // The first of a run of identical frames repeats nothing.
            self.run = if repeated { Run { length: 0, since: frame + 1 } } else { Run { length: 1, since: frame } };
            return None;
        }
        self.run.length += 1;
        let (kind, needed) =
            if repeated { (EventKind::Frozen, self.frozen_after) } else { (EventKind::Resumed, self.moving_after) };
        let since = (self.run.length >= needed).then_some(self.run.since)?;
        self.frozen = repeated;
        self.note(repeated, frame);
        Some((kind, since))
    }
}
