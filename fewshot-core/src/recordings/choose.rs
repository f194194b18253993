//! Chooses frames evenly from spans of videos.

use std::collections::BTreeMap;
use std::ops::Range;

/// About how many frames a set to learn from has in all, which keeps learning quick.
const FRAMES_TO_LEARN: usize = 150;
/// The fewest and the most frames of a class, unless it has very many spans.
const FRAMES_A_CLASS: (usize, usize) = (12, 40);
/// A class of many spans gets two frames from each, up to this many.
const MOST_FROM_MANY_SPANS: usize = 400;
/// The fewest and the most frames a second of a survey.
const SURVEY_RATES: (f64, f64) = (1.0, 6.0);
/// About how many frames a survey has while its rate is between those.
const FRAMES_TO_SURVEY: f64 = 2000.0;

/// How many frames to take.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Density {
    #[default]
    ToLearn,
    PerClass(usize),
    Survey,
}

/// The frames of one video that may be chosen under one label.
pub(super) struct Stretch {
    pub(super) frames: Range<usize>,
    pub(super) seconds: f64,
    /// None for a quantity, or without labels.
    pub(super) class: Option<usize>,
}

/// The chosen frames of each stretch.
pub(super) fn choose(stretches: &[Stretch], density: Density) -> Vec<Vec<usize>> {
    let mut classes = BTreeMap::<_, Vec<usize>>::new();
    stretches.iter().enumerate().for_each(|(n, stretch)| classes.entry(stretch.class).or_default().push(n));
    let total_seconds: f64 = stretches.iter().map(|stretch| stretch.seconds).sum();
    let rate = (FRAMES_TO_SURVEY / total_seconds).clamp(SURVEY_RATES.0, SURVEY_RATES.1);
    let mut chosen = vec![Vec::new(); stretches.len()];
    for members in classes.values() {
        let usual = (FRAMES_TO_LEARN / classes.len()).clamp(FRAMES_A_CLASS.0, FRAMES_A_CLASS.1);
        let per_class = match density {
            Density::PerClass(frames) => frames,
            // Each span has a value of its own to learn.
            _ if stretches[members[0]].class.is_none() => (8 * members.len()).clamp(usual, FRAMES_TO_LEARN),
            _ => usual,
        };
        let per_class = match density {
            Density::PerClass(_) => per_class,
            _ => per_class.max((2 * members.len()).min(MOST_FROM_MANY_SPANS)),
        };
        for (position, &member) in members.iter().enumerate() {
            let Stretch { frames, seconds, .. } = &stretches[member];
            // Spans differ more than the frames of one do, so each gets the same share, whatever its length.
            let share = |spans: usize| spans.saturating_mul(per_class) / members.len();
            let count = match density {
                Density::Survey => (seconds * rate).ceil().max(1.0) as usize,
                _ => share(position + 1) - share(position),
            };
            let count = count.min(frames.len());
            chosen[member] = (0..count).map(|n| frames.start + (2 * n + 1) * frames.len() / (2 * count)).collect();
        }
    }
    chosen
}
