//! Picks a candidate on some frames, and checks it on the others.

use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::augment::Pipeline;
use fewshot_core::{Classifier, Dataset, Progress, Subset, Transform};
use ndarray::s;

use super::adapter::for_classes;
use super::check::{Check, Objection, candidate, is_stranger};
use super::correction::{Cameras, MATCHED_FRAMES, Shrink};
use super::frames::first;
use super::search::{Search, merits};
use super::subject::{Seen, Subject};
use super::{Adaptation, Adapter, Decision};
use crate::stats::{mean, shuffled};
use crate::{Candidate, Ranker, Result};
use fewshot_core::Transformed;

/// The fewest frames that can be adapted to, and the most that the search meets: so many a class, with a floor.
const FEWEST_FRAMES: (usize, usize) = (4, 16);
const SEARCH_FRAMES: (usize, usize) = (10, 72);
/// The checkpoints in a row that may fail to beat the best before training is stopped.
const PATIENCE: usize = 10;
const PICTURES: usize = 8;

type Named = (String, Arc<dyn Transform>);

impl Adapter<'_> {
    /// The account so far, and how the frames look with the choice made. With a `refusal`, nothing is searched.
    pub(super) fn choose(
        &self,
        subject: &dyn Subject,
        source: &dyn Dataset,
        frames: &dyn Dataset,
        refusal: Option<Objection>,
    ) -> Result<(Adaptation, Seen)> {
        let classifier = subject.classifier();
        let before = subject.see(frames, &self.progress)?;
        let unknown = mean(before.predictions.iter().map(|prediction| f64::from(prediction.unknown)));
        let mut adaptation = Adaptation::new(frames.len(), unknown);
        adaptation.count(classifier.classes(), before.predictions.iter().map(|answer| answer.label));
        adaptation.before = first(frames, PICTURES)?.into_iter().zip(before.predictions.clone()).collect();
        let needed = for_classes(FEWEST_FRAMES, classifier);
        if subject.is_familiar(&before.predictions) {
            adaptation.correction.objection = Some(Objection::Familiar);
        } else if frames.len() < needed {
            adaptation.correction.objection = Some(Objection::TooFewFrames(needed));
        } else {
            adaptation.correction.objection = refusal;
        }
        if adaptation.correction.objection.is_some() {
            return Ok((adaptation, before));
        }

        let searched = for_classes(SEARCH_FRAMES, classifier).min(frames.len() / 2);
        let mut ranker = Ranker::params().seed(self.seed).fit(before.features.slice(s![..searched, ..]))?;
        let some = Subset::new(frames, 0..searched)?;
        let (name, transform) = if self.candidates.is_empty() && self.trainer.is_none() {
            self.search(classifier, source, &some, &mut ranker)?
        } else {
            self.compare(classifier, [source, frames], &some, &mut ranker)?
        };
        (adaptation.best_candidate, adaptation.search) = (name, Some(ranker.rank()?));

        let corrected = Transformed(frames, &transform);
        let after = subject.see(&corrected, &self.progress)?;
        adaptation.after = first(&corrected, PICTURES)?.into_iter().zip(after.predictions.clone()).collect();
        adaptation.correction = self.judge(&before, &after, searched)?;
        let adopted = adaptation.correction.objection.is_none();
        if adopted {
            adaptation.count(classifier.classes(), after.predictions.iter().map(|answer| answer.label));
        }
        adaptation.transform = adopted.then_some(transform);
        Ok((adaptation, if adopted { after } else { before }))
    }

    fn search(
        &self,
        classifier: &dyn Classifier,
        source: &dyn Dataset,
        frames: &dyn Dataset,
        ranker: &mut Ranker,
    ) -> Result<Named> {
        let source = Subset::new(source, shuffled(source.len(), self.seed))?;
        let source = first(&Transformed(&source, &Shrink), MATCHED_FRAMES)?;
        let frames = first(&Transformed(frames, &Shrink), frames.len())?;
        let cameras = Cameras::new(&frames, source, self.source.is_some());
        let best = Search::run(classifier, &cameras, &frames, ranker, &self.progress)?;
        Ok((best.name(), Arc::new(cameras.transform(best)?)))
    }

    /// The best on `frames` of the user's candidates and of the checkpoints of a training on the two `domains`.
    fn compare(
        &self,
        classifier: &dyn Classifier,
        domains: [&dyn Dataset; 2],
        frames: &dyn Dataset,
        ranker: &mut Ranker,
    ) -> Result<Named> {
        let add = |ranker: &mut Ranker, (name, transform): &Named| {
            ranker.add(Candidate::classify(name, classifier, &Transformed(frames, transform), &Progress::default())?)
        };
        let mut candidates = self.candidates.clone();
        candidates.push((Candidate::UNTRANSLATED.into(), Arc::new(Pipeline::new())));
        for (done, given) in candidates.iter().enumerate() {
            self.progress.report("translating", done, candidates.len())?;
            add(ranker, given)?;
        }
        if let Some(train) = &self.trainer {
            let mut checkpoints: Vec<Named> = Vec::new();
            let mut offer = |checkpoint| -> Result<ControlFlow<()>> {
                add(ranker, &checkpoint)?;
                checkpoints.push(checkpoint);
                let age = |best: &String| checkpoints.iter().rev().position(|(name, _)| name == best);
                let stale = by_merit(ranker)?.iter().find_map(age) >= Some(PATIENCE);
                Ok(if stale { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            };
            train(domains[0], domains[1], &mut |name, transform| {
                offer((name, transform)).map_err(|error| fewshot_core::Error::Other(error.into()))
            })?;
            candidates.extend(checkpoints);
        }
        let best = by_merit(ranker)?.swap_remove(0);
        Ok(candidates.into_iter().find(|(name, _)| *name == best).expect("every ranked name is a candidate's"))
    }

    /// Weighs the winner on the frames after the first `searched`.
    pub(super) fn judge(&self, before: &Seen, after: &Seen, searched: usize) -> Result<Decision> {
        let mut ranker = Ranker::params().seed(self.seed).fit(before.features.view())?;
        ranker.add(candidate("before", &before.predictions)?)?;
        ranker.add(candidate("after", &after.predictions)?)?;
        let labels = ranker.pseudo_labels()?.select(&(searched..before.predictions.len()).collect::<Vec<_>>())?;
        let (before, after) = (&before.predictions[searched..], &after.predictions[searched..]);
        let check = Check::new(&labels, &candidate("before", before)?, &candidate("after", after)?)?;
        let objections = [
            labels.doubt().cloned().map(Objection::Doubt),
            (!check.pseudo_score.is_clear_gain()).then_some(Objection::NoGain),
            (check.blind_agreement.after < check.blind_agreement.before).then_some(Objection::BlindLabelsDisagree),
            is_stranger(before, after).then_some(Objection::LessFamiliar),
        ];
        Ok(Decision { check: Some(check), objection: objections.into_iter().flatten().next() })
    }
}

/// The candidates' names, best first. The pseudo labels alone would side with many that share one wrong answer.
fn by_merit(ranker: &Ranker) -> Result<Vec<String>> {
    let labels = ranker.pseudo_labels()?;
    let merit = |candidate: &Candidate| mean(merits(labels.labels(), candidate.probabilities()));
    let mut ranked: Vec<(f64, String)> = ranker.candidates().map(|each| (merit(each), each.name().into())).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(ranked.into_iter().map(|(_, name)| name).collect())
}
