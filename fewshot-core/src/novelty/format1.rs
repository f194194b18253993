//! The novelty that model format 1 stored: one scale for all classes. It is read, and never fitted.

use serde::{Deserialize, Serialize};

use super::{Evidence, Limits, Typical, softplus};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Format1 {
    distance: Typical,
    best_score: Option<Typical>,
    training: Known,
    /// Frames from the camera that the model was adapted to.
    pub(super) camera: Option<Known>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Known {
    /// In ascending order.
    pub(super) novelties: Vec<f32>,
    /// How many of them are independent.
    groups: usize,
    #[serde(flatten)]
    limits: Limits,
}

impl Format1 {
    pub(super) fn of(&self, evidence: &Evidence) -> f32 {
        let weakness = self.best_score.zip(evidence.score).map_or(f32::MIN, |(typical, score)| -typical.excess(score));
        softplus(self.distance.excess(evidence.to_any).max(weakness))
    }

    /// The conformal quantile, extended as an exponential tail where the groups are too few to show it.
    pub(super) fn threshold(&self, false_alarm_rate: f32) -> f32 {
        let Known { novelties, groups, .. } = self.known();
        let places = *groups as f32 + 1.0;
        let rank =
            ((places * (1.0 - false_alarm_rate)).ceil() * novelties.len() as f32 / (places - 1.0)).ceil() as usize;
        novelties.get(rank.saturating_sub(1)).copied().unwrap_or_else(|| {
            let (median, last) = (novelties.get(novelties.len() / 2).unwrap_or(&1.0), novelties.last().unwrap_or(&1.0));
            last + (last - median) * -(places * false_alarm_rate).ln() / (places / 2.0).ln().max(1.0)
        })
    }

    pub(super) fn known(&self) -> &Known {
        self.camera.as_ref().unwrap_or(&self.training)
    }

    pub(super) fn limits(&self) -> Limits {
        self.training.limits.union(self.known().limits)
    }
}
