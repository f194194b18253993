//! The rule by which single frames add up to a lasting change of the scene.

use std::collections::HashMap;

use super::Span;
use crate::{Result, SceneChange};

/// A frame is looked at once either of these has passed. Scenes change slowly, and looking takes time.
const LOOK_AFTER: Span = Span { frames: 5, seconds: 0.1 };
/// How long a change must last.
const LASTING: Span = Span { frames: 3, seconds: 1.0 };
/// Enough where frames are not a video's, since a folder can be read far faster than it was filled.
const LASTING_FRAMES: usize = 30;
/// Once a change is reported, how much more a frame that shows it counts, so that a borderline view is reported once.
const PRESENT_WEIGHT: usize = 3;

#[derive(Default)]
pub(super) struct View {
    change: Option<SceneChange>,
    /// How long each other verdict has led, and since which frame.
    rivals: HashMap<Option<SceneChange>, (Span, u64)>,
    since_look: Span,
}

impl View {
    pub(super) fn change(&self) -> Option<SceneChange> {
        self.change
    }

    /// Counts a frame, which came so many seconds after the last. If the scene has changed or is back in order, gives
    /// the frame of the first sign.
    pub(super) fn note(
        &mut self,
        appearance: impl FnOnce() -> Result<Option<SceneChange>>,
        frame: u64,
        seconds: f64,
        is_video: bool,
    ) -> Result<Option<u64>> {
        self.since_look = self.since_look.plus(Span { frames: 1, seconds });
        if self.since_look.frames < LOOK_AFTER.frames && self.since_look.seconds < LOOK_AFTER.seconds {
            return Ok(None);
        }
        let (seen, step) = (appearance()?, std::mem::take(&mut self.since_look));
        if seen == self.change {
            let weight = if seen.is_some() { PRESENT_WEIGHT } else { 1 };
            self.rivals.values_mut().for_each(|(lead, _)| *lead = lead.minus(step.times(weight)));
            self.rivals.retain(|_, (lead, _)| lead.frames > 0);
            return Ok(None);
        }
        let (lead, since) = self.rivals.entry(seen).or_insert((Span::default(), frame));
        *lead = lead.plus(step);
        let since = (lead.reaches(LASTING) || (!is_video && lead.frames >= LASTING_FRAMES)).then_some(*since);
        if since.is_some() {
            self.change = seen;
            self.rivals.clear();
        }
        Ok(since)
    }
}
