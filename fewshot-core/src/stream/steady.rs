//! The rules by which single frames add up to a lasting state.

use std::collections::HashMap;

use super::Span;
use super::recent::Recent;
use crate::Prediction;

/// The state that a process has settled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// One of the classifier's classes.
    Class(String),
    /// None of them.
    Unknown,
}

impl State {
    pub(super) fn of(prediction: &Prediction) -> Self {
        if prediction.unknown { Self::Unknown } else { Self::Class(prediction.class.clone()) }
    }

    pub(super) fn class(&self) -> Option<&str> {
        match self {
            Self::Class(class) => Some(class),
            Self::Unknown => None,
        }
    }
}

/// A new verdict on the process, with the frame of its first sign.
pub(super) enum Turn {
    Settled { since: u64 },
    Flickers { since: u64, shares: Vec<(State, f32)> },
}

/// The recent past that is searched for flicker, in holds.
const WINDOW: usize = 10;
/// The share of that past with which one state ends a flicker.
const SETTLED_SHARE: f32 = 0.95;

/// A cumulative sum test for each rival of the present state.
///
/// A frame adds to the rival that it shows, and only a frame of the present state takes away. So a spoiled frame in the
/// middle of a change delays it by one frame and does not start the count again. While two states flicker, both count as
/// present, and a third still takes over as quickly as ever.
pub(super) struct Steady {
    hold: Span,
    /// The hold while the recent past shows no other change.
    clean_hold: Span,
    unknown_after: Span,
    state: Option<State>,
    /// The state that the present one flickers with.
    partner: Option<State>,
    rivals: HashMap<State, Lead>,
    recent: Recent,
    /// The frame of the latest change, not counting the first state.
    changed_at: Option<u64>,
}

struct Lead {
    length: Span,
    since: u64,
}

impl Steady {
    pub(super) fn new(hold: Span, clean_hold: Span, unknown_after: Span) -> Self {
        let recent = Recent::new(hold.times(WINDOW));
        Self {
            hold,
            clean_hold,
            unknown_after,
            state: None,
            partner: None,
            rivals: HashMap::new(),
            recent,
            changed_at: None,
        }
    }

    pub(super) fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    pub(super) fn flickers(&self) -> bool {
        self.partner.is_some()
    }

    /// Counts a frame, which came so many seconds after the last.
    pub(super) fn vote(&mut self, seen: State, frame: u64, seconds: f64) -> Option<Turn> {
        let step = Span { frames: 1, seconds };
        self.recent.push(seen.clone(), frame, step);
        if [&self.state, &self.partner].into_iter().flatten().any(|present| *present == seen) {
            self.rivals.values_mut().for_each(|lead| lead.length = lead.length.minus(step));
            self.rivals.retain(|_, lead| lead.length.frames > 0);
            let settled = self.flickers() && self.recent.is_full() && self.recent.share(&seen) >= SETTLED_SHARE;
            return settled.then(|| self.settle(seen, frame, self.recent.first_frame()));
        }
        let needed = match seen {
            State::Unknown => self.unknown_after,
            _ if !self.flickers() && self.recent.changes() <= usize::from(self.state.is_some()) => self.clean_hold,
            _ => self.hold,
        };
        let lead = self.rivals.entry(seen.clone()).or_insert(Lead { length: Span::default(), since: frame });
        lead.length = lead.length.plus(step);
        let (wins, since) = (lead.length.reaches(needed), lead.since);
        // Two states flicker if they swap often, and either keep winning in turn or share the time with no winner.
        let wins_back = wins && self.changed_at.is_some_and(|changed| changed >= self.recent.first_frame());
        let flickers = |present: &State| {
            self.recent.swap_often(present, &seen) && (wins_back || self.recent.mingle(present, &seen))
        };
        match self.state.clone().filter(|present| !self.flickers() && flickers(present)) {
            Some(present) => Some(self.flicker([present, seen])),
            None => wins.then(|| self.settle(seen, frame, since)),
        }
    }

    fn settle(&mut self, state: State, frame: u64, since: u64) -> Turn {
        self.changed_at = self.state.replace(state).map(|_| frame);
        self.partner = None;
        self.rivals.clear();
        Turn::Settled { since }
    }

    fn flicker(&mut self, states: [State; 2]) -> Turn {
        let mut shares = states.map(|state| (state.clone(), self.recent.share(&state)));
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        [self.state, self.partner] = shares.clone().map(|(state, _)| Some(state));
        let since = self.recent.first_frame();
        self.rivals.clear();
        self.recent.clear();
        Turn::Flickers { since, shares: shares.into() }
    }
}
