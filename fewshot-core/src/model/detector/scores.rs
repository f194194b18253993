//! How unusual normal frames look to a bank that lacks them, and the threshold that follows.

use crate::novelty::smooth_quantile;

/// How many times as often a disturbed frame may be called unknown, since most frames are not disturbed.
const COPIES_RATE: f32 = 6.0;
/// The highest of a few scores falls short of the highest of many. So the threshold lies beyond their quantile by a share
/// of its distance from the median: this over their number, and at least a quarter.
const FEW_SCORES: f32 = 5.0;
/// The most scores that a tail is fitted to.
const MOST_IN_TAIL: usize = 20;
/// The least distance from the median to the threshold, as a share of the median, and in any case.
const LEAST_MARGIN: (f32, f32) = (0.1, 1e-4);

/// Each list is in ascending order.
#[derive(Clone, Debug, Default)]
pub(super) struct Scores {
    /// Empty if no image could be held out.
    plain: Vec<f32>,
    copies: Vec<f32>,
}

impl Scores {
    /// Takes each score, with whether it is that of a disturbed copy.
    pub(super) fn new(scores: &[(f32, bool)]) -> Self {
        let [plain, copies] = [false, true].map(|wanted| {
            let mut found = Vec::from_iter(scores.iter().filter(|score| score.1 == wanted).map(|score| score.0));
            found.sort_by(f32::total_cmp);
            found
        });
        Self { plain, copies }
    }

    pub(super) fn are_held_out(&self) -> bool {
        !self.plain.is_empty()
    }

    /// Whether the highest score lies over twice as far from the median as the next, and well above it.
    pub(super) fn has_outlier(&self) -> bool {
        let usual = self.usual();
        matches!(self.plain[..], [_, _, .., next, top] if top - usual > 2.0 * (next - usual) && top > 1.3 * next)
    }

    fn of_frames(&self) -> &[f32] {
        if self.are_held_out() { &self.plain } else { &self.copies }
    }

    pub(super) fn usual(&self) -> f32 {
        smooth_quantile(self.of_frames(), 0.5)
    }

    pub(super) fn threshold(&self, false_alarm_rate: f32) -> f32 {
        let (quantile, usual) = (smooth_quantile(self.of_frames(), false_alarm_rate), self.usual());
        let of_copies = smooth_quantile(&self.copies, (COPIES_RATE * false_alarm_rate).min(0.5).max(false_alarm_rate));
        let beyond = quantile + (quantile - usual) * (FEW_SCORES / self.of_frames().len().max(1) as f32).max(0.25);
        // One dirty part among twenty would put the quantile above most faults, and moves a fitted tail far less.
        let threshold = tail_quantile(self.of_frames(), false_alarm_rate).map_or(beyond, |tail| tail.min(beyond));
        threshold.max(of_copies).max(usual + (LEAST_MARGIN.0 * usual).max(LEAST_MARGIN.1))
    }
}

/// The value that a share of further scores exceeds, if the upper half of some ascending ones follows a power law. The
/// exponent is Hill's estimate, and its uncertainty is allowed for.
fn tail_quantile(ascending: &[f32], share: f32) -> Option<f32> {
    let count = (ascending.len() / 2).min(MOST_IN_TAIL);
    let (rest, tail) = ascending.split_at(ascending.len() - count);
    let base = *rest.last().filter(|&&base| base > 0.0 && count > 0)?;
    let rarity = (count + 1) as f32 / (ascending.len() + 1) as f32 / share;
    let growth: f32 = tail.iter().map(|score| (score / base).ln()).sum();
    Some(base * (growth * (rarity.powf(1.0 / count as f32) - 1.0)).exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix_seed;

    #[test]
    fn the_rate_holds_on_light_and_heavy_tails() {
        // Each gives the score that a share of all scores exceeds.
        let tails: [fn(f32) -> f32; 2] = [|share| 0.2 - 0.02 * share.ln(), |share| 0.2 * share.powf(-0.15)];
        for (tail, count) in tails.into_iter().flat_map(|tail| [5, 20, 100].map(|count| (tail, count))) {
            let draw = |seed, n| tail((1 + mix_seed(seed, n) % 10_000) as f32 / 10_000.0);
            let alarms = |seed| {
                let threshold =
                    Scores::new(&Vec::from_iter((0..count).map(|n| (draw(seed, n), false)))).threshold(0.04);
                (1000..1100).filter(|&n| draw(seed, n) > threshold).count()
            };
            let rate = (0..300).map(alarms).sum::<usize>() as f32 / 30_000.0;
            assert!((0.02..if count == 5 { 0.09 } else { 0.06 }).contains(&rate), "{count}: {rate}");
        }
    }
}
