//! Novelty on each class's own scale, so that a small or varied class raises no more false alarms than the others.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Evidence, Limits, Typical, exceeded_by, softplus};

/// The most held-out novelties that a model keeps.
const MOST_KEPT: usize = 1000;
/// A quantile is taken as it stands once about this many groups lie beyond it.
const GROUPS_BEYOND: f32 = 5.0;
/// How many times as often a disturbed frame may be called unknown. Most frames are not disturbed, and holding those
/// that are to the same rate would let new states pass.
const COPIES_RATE: f32 = 2.5;

/// A frame of a known class, as a head that was not fitted on it saw it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeldOutFrame {
    pub(crate) label: usize,
    pub(crate) group: usize,
    /// Whether it is a disturbed or flipped copy of a held-out image.
    pub(crate) is_copy: bool,
    pub(crate) evidence: Evidence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PerClass {
    distances: Vec<Typical>,
    /// Empty when held-out images all score alike.
    scores: Vec<Typical>,
    /// The novelties of held-out frames in ascending order, with every class weighing the same.
    held_out: Vec<f32>,
    /// The same for their copies.
    copies: Vec<f32>,
    /// For each class, how many independent frames there would be if every class had as many as it has.
    groups: Vec<f32>,
    pub(super) limits: Limits,
}

impl PerClass {
    /// Differences under `rounding` are not novelty, even where the training images are identical.
    pub(super) fn fit(frames: &[HeldOutFrame], classes: usize, rounding: f32, limits: Limits) -> Self {
        // A frame that was taken for another class says nothing of what that class is like.
        let right: Vec<_> = frames.iter().filter(|frame| frame.evidence.class == frame.label).copied().collect();
        let right = if right.is_empty() { frames } else { &right };
        let mut distances = typical(right, classes, |evidence| Some(evidence.to_class), |median| median.max(rounding));
        for distance in &mut distances {
            distance.spread = distance.spread.max(0.05 * distance.median).max(rounding);
        }
        let mut scores = typical(right, classes, |evidence| evidence.score, |_| 1.0);
        if scores.iter().any(|score| score.spread <= rounding.max(1e-4 * score.median.abs())) {
            scores.clear();
        }

        let mut members = by_class(frames, classes);
        let present = members.iter().filter(|members| !members.is_empty()).count() as f32;
        let groups = members.iter().map(|members| present * groups(members).max(1.0)).collect();
        members.retain(|members| !members.is_empty());
        let mut this = Self { distances, scores, held_out: Vec::new(), copies: Vec::new(), groups, limits };
        [this.held_out, this.copies] = [false, true].map(|copies| this.balanced_novelties(&members, copies));
        this
    }

    /// The novelty, scaled so that one threshold serves all classes, though a class of few groups needs a wider margin.
    pub(super) fn of(&self, evidence: &Evidence, false_alarm_rate: f32) -> f32 {
        let own = self.groups.get(evidence.class).map(|&groups| self.threshold_with(groups, false_alarm_rate));
        self.excess(evidence) * own.map_or(1.0, |own| self.threshold(false_alarm_rate) / own.max(f32::MIN_POSITIVE))
    }

    /// A frame far from its class is novel. So is one with a weak score, which lies between the classes, and the more
    /// so if it is rather far too.
    fn excess(&self, evidence: &Evidence) -> f32 {
        let far = self.distances.get(evidence.class).map_or(f32::MAX, |typical| typical.excess(evidence.to_class));
        let weak = self
            .scores
            .get(evidence.class)
            .zip(evidence.score)
            .map_or(f32::MIN, |(typical, score)| -typical.excess(score));
        softplus(far.max(weak + far / 2.0))
    }

    /// The novelty that at most this share of the held-out images exceed, and not too many of their copies.
    pub(super) fn quantile(&self, share: f32) -> f32 {
        let of_copies = (COPIES_RATE * share).min(0.5).max(share);
        smooth_quantile(&self.held_out, share).max(smooth_quantile(&self.copies, of_copies))
    }

    pub(super) fn threshold(&self, false_alarm_rate: f32) -> f32 {
        self.threshold_with(self.groups.iter().copied().fold(1.0, f32::max), false_alarm_rate)
    }

    /// The held-out quantile. Seven clips cannot show what one in twenty-five does, so the fewer the groups are for
    /// the rate, the further it is pushed out from the median.
    fn threshold_with(&self, groups: f32, false_alarm_rate: f32) -> f32 {
        let (quantile, median) = (self.quantile(false_alarm_rate), self.quantile(0.5));
        let places = groups + 1.0;
        let shortfall = (GROUPS_BEYOND / (places * false_alarm_rate)).ln().max(0.0);
        quantile + (quantile - median).max(0.0) * shortfall / places.ln().max(1.0)
    }

    /// Evenly spaced quantiles of the novelties, with each class's frames sharing the same weight.
    fn balanced_novelties(&self, members: &[Vec<HeldOutFrame>], copies: bool) -> Vec<f32> {
        let weigh = |class: &Vec<HeldOutFrame>| {
            let class = Vec::from_iter(class.iter().filter(|frame| frame.is_copy == copies));
            let weight = 1.0 / (class.len() * members.len()) as f64;
            Vec::from_iter(class.iter().map(|frame| (self.excess(&frame.evidence), weight)))
        };
        let mut weighted: Vec<(f32, f64)> = members.iter().flat_map(weigh).collect();
        weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let count = weighted.len().min(MOST_KEPT) as f64;
        let (mut quantiles, mut below) = (Vec::new(), 0.0);
        for (novelty, weight) in weighted {
            below += weight;
            quantiles.resize((below * count).round() as usize, novelty);
        }
        quantiles
    }
}

/// The value that about a share of some ascending novelties exceed; 0 if there are none. It is the mean of those
/// around that place, since in the tail they lie far apart and any one of them is largely luck.
pub(crate) fn smooth_quantile(ascending: &[f32], share: f32) -> f32 {
    let reach = share.min(1.0 - share) / 2.0;
    let [first, last] = [share - reach, share + reach].map(|share| (share * ascending.len() as f32) as usize);
    let around = Vec::from_iter(ascending.iter().rev().take(last + 1).skip(first));
    around.iter().copied().sum::<f32>() / around.len().max(1) as f32
}

/// Each class's median and spread of a measure, drawn towards those of all classes, since a few images say little.
/// Spreads are pooled in each class's `unit`, which may depend on its median.
fn typical(
    frames: &[HeldOutFrame],
    classes: usize,
    of: fn(&Evidence) -> Option<f32>,
    unit: impl Fn(f32) -> f32,
) -> Vec<Typical> {
    let measured = Vec::from_iter(frames.iter().filter(|frame| of(&frame.evidence).is_some()).copied());
    let (members, of) = (by_class(&measured, classes), |evidence: &Evidence| of(evidence).unwrap_or_default());
    let median = |frames: &[HeldOutFrame]| {
        let mut values: Vec<f32> = frames.iter().map(|frame| of(&frame.evidence)).collect();
        values.sort_by(f32::total_cmp);
        exceeded_by(&values, 0.5)
    };
    // Taken over classes and not over frames, so that a large class has no more say than a small one.
    let mean_over_classes = |of: &dyn Fn(usize) -> f32| {
        let values: Vec<f32> = (0..classes).filter(|&class| !members[class].is_empty()).map(of).collect();
        values.iter().sum::<f32>() / values.len().max(1) as f32
    };
    let overall = mean_over_classes(&|class| median(&members[class]));
    let medians: Vec<f32> =
        members.iter().map(|class| (groups(class) * median(class) + overall) / (groups(class) + 1.0)).collect();
    let variance = |class: usize| {
        let square = |frame: &HeldOutFrame| ((of(&frame.evidence) - medians[class]) / unit(medians[class])).powi(2);
        members[class].iter().map(square).sum::<f32>() / members[class].len() as f32
    };
    let pooled = mean_over_classes(&variance);
    let of_class = |(class, &median): (usize, &f32)| {
        let own = if members[class].is_empty() { pooled } else { variance(class) };
        Typical { median, spread: (unit(median) * ((own + pooled) / 2.0).sqrt()).min(f32::MAX) }
    };
    medians.iter().enumerate().map(of_class).collect()
}

fn by_class(frames: &[HeldOutFrame], classes: usize) -> Vec<Vec<HeldOutFrame>> {
    let mut members = vec![Vec::new(); classes];
    frames.iter().for_each(|frame| members[frame.label].push(*frame));
    members
}

fn groups(frames: &[HeldOutFrame]) -> f32 {
    BTreeSet::from_iter(frames.iter().map(|frame| frame.group)).len() as f32
}
