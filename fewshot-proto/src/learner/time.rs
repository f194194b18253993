//! Decides whether a model looks at single frames, or at a blend of the last fraction of a second.

use fewshot_core::augment::{Blend, Intake, TimeWindow};
use fewshot_core::internal::for_each_batch;
use fewshot_core::{Dataset, Progress};
use fewshot_nn::Result;

use super::fit::FAVOUR;
use super::search::{MARGIN, Outcome};

/// When single frames are less accurate than a blend by this much, the states are taken to differ in how they move.
const MOTION_GAP: f64 = 0.2;
/// The share of the frames that must have their past. In any recording, a few come just after a cut.
const LEAST_WITH_PAST: f64 = 0.8;

/// The length of the time window that a set offers; none if it has stills, or its recordings are too slow.
pub(super) fn offered(data: &dyn Dataset, intake: &Intake, progress: &Progress) -> Result<Option<f64>> {
    // Looking at one image spares a set of stills a whole pass.
    let is_still = data.moment(0).is_none() && data.reduced_image(0, intake.least_side())?.past_seconds().is_none();
    if intake.time_window().is_some() || is_still {
        return Ok(None);
    }
    let mut lengths = Vec::new();
    for_each_batch(data, intake.least_side(), "reading", progress, |_, frames| {
        lengths.extend(frames.iter().filter_map(|frame| frame.past_seconds()));
        Ok(())
    })?;
    Ok(lengths.first().copied().filter(|_| lengths.len() as f64 >= LEAST_WITH_PAST * data.len() as f64))
}

/// The best way to look, and whatever `assess` gave with its outcome.
///
/// The mean is hard to displace: where it ties with single frames on held-out clips, it still does far better after a
/// drift. Motion takes that place where single frames fail, since a mean shows movement only as a faint blur.
pub(super) fn choose<T>(
    seconds: f64,
    mut assess: impl FnMut(Option<TimeWindow>) -> Result<(Outcome, T)>,
) -> Result<(Option<TimeWindow>, T)> {
    let window = |blend| Some(TimeWindow { seconds, blend });
    let mut tried = Vec::new();
    for window in [None, window(Blend::Mean), window(Blend::Motion)] {
        tried.push((window, assess(window)?));
    }
    let [single, _, motion] = [0, 1, 2].map(|way| tried[way].1.0.accuracy);
    let favourite = if motion - single > MOTION_GAP { 2 } else { 1 };
    let loss = |way: usize| if way == favourite { FAVOUR * tried[way].1.0.loss } else { tried[way].1.0.loss + MARGIN };
    let best = (0..tried.len()).min_by(|&a, &b| loss(a).total_cmp(&loss(b))).expect("three ways");
    let (window, (_, kept)) = tried.swap_remove(best);
    Ok((window, kept))
}
