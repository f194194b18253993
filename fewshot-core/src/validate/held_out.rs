//! Images that a head was not fitted on, from which confidence and novelty are learned.

use ndarray::{Array2, Array3, ArrayView3, Axis, s};
use serde::{Deserialize, Serialize};

use super::{Gallery, for_each_fold};
use crate::novelty::{Evidence, HeldOutFrame, Judge};
use crate::stats::{evenly, spread_over_classes};
use crate::{Head, Progress, Result, Support, distance, head};

/// The most images scored in each fold, so that a head that keeps every image does not take quadratic time.
const MOST_SCORED: usize = 2000;
/// The most classes, and images of each, that stand in when nothing is held out.
const MOST_STAND_INS: usize = 100;

/// A held-out image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) id: String,
    pub(crate) label: usize,
    pub(crate) group: usize,
}

/// A validation set's features, kept so that the model can be calibrated again when its classes change.
#[derive(Clone, Debug)]
pub(crate) struct Validation {
    pub(crate) trials: Vec<Trial>,
    /// Views × images × dimensions.
    pub(crate) features: Array3<f32>,
}

impl Validation {
    /// The same images under another list of classes; none if that has none of theirs.
    pub(crate) fn relabel(&self, old: &[String], new: &[String]) -> Option<Self> {
        let relabel = |(row, trial): (usize, &Trial)| {
            Some((row, Trial { label: new.iter().position(|class| *class == old[trial.label])?, ..trial.clone() }))
        };
        let (rows, trials): (Vec<_>, Vec<_>) = self.trials.iter().enumerate().filter_map(relabel).unzip();
        (!rows.is_empty()).then(|| Self { trials, features: head::select(self.features.view(), &rows) })
    }
}

pub(crate) struct HeldOut {
    pub(crate) trials: Vec<Trial>,
    /// A row for each trial.
    pub(crate) scores: Array2<f32>,
    /// Every view of every trial, so that novelty allows for whatever the views vary.
    frames: Vec<HeldOutFrame>,
}

impl HeldOut {
    pub(crate) fn none(support: &Support) -> Self {
        Self { trials: Vec::new(), scores: Array2::zeros((0, support.classes().len())), frames: Vec::new() }
    }

    pub(crate) fn validated(judge: &Judge, support: &Support, validation: &Validation) -> Result<Self> {
        let mut all = Self::none(support);
        all.score(judge, support, validation.trials.clone(), validation.features.view())?;
        Ok(all)
    }

    pub(crate) fn by_folds(head: &dyn Head, support: &Support, gallery: &Gallery, progress: &Progress) -> Result<Self> {
        let mut all = Self::none(support);
        let teaching = gallery.conditions(0..gallery.examples().len()).teaching();
        let mut splits = gallery.folds().calibration_splits();
        for (_, held_out) in &mut splits {
            *held_out = evenly(held_out.drain(..).filter(|image| teaching.binary_search(image).is_ok()), MOST_SCORED);
        }
        let trial = |&image: &usize| {
            let example = &gallery.examples()[image];
            Trial { id: example.id.clone(), label: example.label, group: gallery.folds().group[image] }
        };
        let mut done = 0;
        for_each_fold(support, &splits, |(kept, held_out), training, features| {
            progress.report("cross-validating", done, splits.len())?;
            done += 1;
            let judge = Judge::fit(head, &training, &gallery.conditions(kept.iter().copied()))?;
            all.score(&judge, &training, held_out.iter().map(trial).collect(), features.view())
        })?;
        progress.report("cross-validating", splits.len(), splits.len())?;
        Ok(all)
    }

    fn score(&mut self, judge: &Judge, support: &Support, trials: Vec<Trial>, views: ArrayView3<f32>) -> Result<()> {
        for (view, features) in views.outer_iter().enumerate() {
            let verdicts = judge.verdicts(support, features)?;
            if view == 0 {
                self.scores.append(Axis(0), verdicts.scores.view()).expect("one column a class");
            }
            let frame =
                |(&Trial { label, group, .. }, evidence)| HeldOutFrame { label, group, is_copy: view > 0, evidence };
            self.frames.extend(trials.iter().zip(verdicts.evidence).map(frame));
        }
        self.trials.extend(trials);
        Ok(())
    }

    /// What novelty is fitted on. With nothing held out, all that is known is how far apart the classes are: the
    /// distances from some classes' first images to the nearest image of another then stand in for every class.
    pub(crate) fn into_frames(self, support: &Support) -> Vec<HeldOutFrame> {
        if !self.frames.is_empty() {
            return self.frames;
        }
        let (labels, classes) = (support.labels(), Vec::from_iter(0..support.classes().len()));
        let images = spread_over_classes(labels.iter().copied(), classes.len(), MOST_STAND_INS);
        let apart = |class| {
            let first = labels.iter().position(|&label| label == class).expect("no class is empty");
            let others: Vec<usize> = images.iter().copied().filter(|&image| labels[image] != class).collect();
            distance::nearest(support.features().slice(s![first..=first, ..]), support.rows(), &others)
        };
        let distances: Vec<f32> = evenly(classes.clone(), MOST_STAND_INS).into_iter().flat_map(apart).collect();
        let stand_in = |class, apart| {
            let evidence = Evidence { class, ..Evidence::of_distance(apart) };
            HeldOutFrame { label: class, group: class, is_copy: false, evidence }
        };
        classes.iter().flat_map(|&class| distances.iter().map(move |&apart| stand_in(class, apart))).collect()
    }
}
