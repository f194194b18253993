//! Images that a head was not fitted on, from which confidence and novelty are learned.

use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::head::scores_checked;
use super::{Gallery, Head, Support, distance};
use crate::{Progress, Result};

/// The most images scored in each fold, so that a head that keeps every image does not take quadratic time.
const MOST_SCORED: usize = 2000;

/// A held-out image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) id: String,
    pub(super) label: usize,
    pub(super) group: usize,
}

/// A validation set's features, kept so that the model can be calibrated again when its classes change.
#[derive(Clone, Debug)]
pub(super) struct Validation {
    pub(super) trials: Vec<Trial>,
    pub(super) features: Array2<f32>,
}

impl Validation {
    /// The same images under another list of classes; none if that has none of theirs.
    pub(super) fn relabel(&self, old: &[String], new: &[String]) -> Option<Self> {
        let relabel = |(row, trial): (usize, &Trial)| {
            Some((row, Trial { label: new.iter().position(|class| *class == old[trial.label])?, ..trial.clone() }))
        };
        let (rows, trials): (Vec<_>, Vec<_>) = self.trials.iter().enumerate().filter_map(relabel).unzip();
        (!rows.is_empty()).then(|| Self { trials, features: self.features.select(Axis(0), &rows) })
    }
}

pub(super) struct HeldOut {
    pub(super) trials: Vec<Trial>,
    pub(super) scores: Array2<f32>,
    /// Each one's distance to the nearest image that the head was fitted on.
    pub(super) distances: Vec<f32>,
}

impl HeldOut {
    pub(super) fn none(support: &Support) -> Self {
        Self { trials: Vec::new(), scores: Array2::zeros((0, support.classes().len())), distances: Vec::new() }
    }

    pub(super) fn validated(head: &dyn Head, support: &Support, validation: &Validation) -> Result<Self> {
        let mut all = Self::none(support);
        all.score(head, support, validation.features.view())?;
        Ok(Self { trials: validation.trials.clone(), ..all })
    }

    pub(super) fn by_folds(head: &dyn Head, support: &Support, gallery: &Gallery, progress: &Progress) -> Result<Self> {
        let mut all = Self::none(support);
        let splits: Vec<_> = gallery.folds().splits().collect();
        for (done, (kept, held_out)) in splits.iter().enumerate() {
            progress.report("cross-validating", done, splits.len())?;
            let (kept, held_out) = (support.select(kept)?, thin(held_out, MOST_SCORED));
            all.score(&*head.refit(&kept)?, &kept, support.features().select(Axis(0), &held_out).view())?;
            all.trials.extend(held_out.into_iter().map(|image| {
                let example = &gallery.examples()[image];
                Trial { id: example.id.clone(), label: example.label, group: gallery.folds().group[image] }
            }));
        }
        progress.report("cross-validating", splits.len(), splits.len())?;
        Ok(all)
    }

    fn score(&mut self, head: &dyn Head, support: &Support, features: ArrayView2<f32>) -> Result<()> {
        let scores = scores_checked(head, features, support.classes().len())?;
        self.scores.append(Axis(0), scores.view()).expect("one column a class");
        self.distances.extend(distance::nearest(features, support.rows(), &support.representatives()));
        Ok(())
    }
}

/// At most `most` of the items, evenly spaced.
pub(super) fn thin(items: &[usize], most: usize) -> Vec<usize> {
    let kept = items.len().min(most);
    (0..kept).map(|position| items[position * items.len() / kept]).collect()
}
