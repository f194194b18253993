use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::internal::labels_among;
use fewshot_core::{
    Classifier, Confusion, Dataset, Embedder, Memory, Model, Progress, SceneChange, Subset, Transform, classify_all,
};

use super::check::{Objection, candidate};
use super::frames::{Joined, first, shuffled};
use super::refit::{Labelled, Refit};
use super::subject::{AfterIntake, Seen};
use super::{Adaptation, Decision, Verdict, presence, window};
use crate::stats::{mean, select};
use crate::{Error, Ranker, Result, check};
use fewshot_core::Transformed;

/// The most frames that are used: so many a class, with a floor.
const MOST_FRAMES: (usize, usize) = (20, 1000);
/// The frames whose view is compared with that of the training images.
const VIEWED_FRAMES: usize = 32;

/// Scores one named checkpoint of a translator in training, and breaks when training should stop.
pub type ScoreCheckpoint<'a> = dyn FnMut(String, Arc<dyn Transform>) -> fewshot_core::Result<ControlFlow<()>> + 'a;

type Trainer<'a> =
    dyn Fn(&dyn Dataset, &dyn Dataset, &mut ScoreCheckpoint) -> fewshot_core::Result<()> + Send + Sync + 'a;

/// Adapts a classifier to a new camera from unlabelled frames. See the [module's guide](super).
#[derive(Clone, Default)]
#[must_use]
pub struct Adapter<'a> {
    pub(super) source: Option<&'a dyn Dataset>,
    pub(super) candidates: Vec<(String, Arc<dyn Transform>)>,
    pub(super) trainer: Option<Arc<Trainer<'a>>>,
    all_are: Option<String>,
    known: Option<&'a dyn Dataset>,
    pub(super) seed: u64,
    pub(super) progress: Progress,
}

fewshot_core::augment::debug_as_name!(Adapter<'_>);

impl<'a> Adapter<'a> {
    /// Images from the camera that the classifier was trained on, which need no labels.
    ///
    /// They allow amplitude matching. Without them a [`Model`] matches histograms and colours to the thumbnails that
    /// it keeps, and another classifier does without.
    pub fn source(self, images: &'a dyn Dataset) -> Self {
        Self { source: Some(images), ..self }
    }

    /// Says that every frame of the target shows this class, as when only the healthy state is at hand.
    ///
    /// Nothing is then searched or guessed. The model gets a new window if it needs one, and [adds](Model::add) the frames.
    pub fn all_are(self, class: impl Into<String>) -> Self {
        Self { all_are: Some(class.into()), ..self }
    }

    /// Labelled frames from the new camera, which may be few, lack some classes, and be among the target's.
    ///
    /// What is found without labels is kept only if it does well on these, and the model [adds](Model::add) them.
    pub fn known(self, frames: &'a dyn Dataset) -> Self {
        Self { known: Some(frames), ..self }
    }

    /// Adds a translator of your own. If there are any, the choice is among them, and no corrections are searched.
    ///
    /// For a [`Model`] it gets frames after the intake, from 0 to 1. It is always applied with seed 0.
    pub fn candidate(mut self, name: impl Into<String>, translator: Arc<dyn Transform>) -> Self {
        self.candidates.push((name.into(), translator));
        self
    }

    /// Trains a translator, such as a GAN, whose checkpoints become [candidates](Self::candidate).
    ///
    /// `train` gets the [source](Self::source) images, which it needs, and the target's. It offers each checkpoint as
    /// it is made, and is told to stop when ten in a row have not beaten the best.
    pub fn trainer(
        self,
        train: impl Fn(&dyn Dataset, &dyn Dataset, &mut ScoreCheckpoint) -> fewshot_core::Result<()> + Send + Sync + 'a,
    ) -> Self {
        Self { trainer: Some(Arc::new(train)), ..self }
    }

    /// The seed of every random choice: 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Follows the work, and can cancel it.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// The model for the new camera, and an account of each step.
    ///
    /// It is the same model if it is familiar with the frames already. If it is not, and nothing is found that can be
    /// vouched for, the error is [`Error::NotAdapted`].
    pub fn adapt(&self, model: &Model, target: &dyn Dataset) -> Result<(Model, Adaptation)> {
        let frames = Subset::new(target, self.rows(target, model)?)?;
        let (adapted, adaptation) = match (&self.all_are, self.known) {
            (None, None) => self.without_labels(model, &frames)?,
            (Some(class), None) => {
                self.with_labels(model, &frames, &vec![model.label_of(class)?; frames.len()], None)?
            }
            (None, Some(known)) => {
                self.with_labels(model, known, &labels_among(known, model.classes())?, Some(&frames))?
            }
            (Some(_), Some(_)) => {
                Err(check::bad_setting("labels", "give one class for all frames or known frames, not both"))?
            }
        };
        match adaptation.verdict {
            Verdict::Failed => Err(Error::NotAdapted(adaptation.into())),
            Verdict::NotNeeded => Ok((model.clone(), adaptation)),
            Verdict::Adapted => {
                Ok((adapted.with_description(format!("{}; adapted to a new camera", model.description())), adaptation))
            }
        }
    }

    /// At most `count` frames whose classes would say most about adapting this model, as indices into `target`.
    ///
    /// It tries what [`adapt`](Self::adapt) would without labels. Label the frames, and give them to
    /// [`known`](Self::known). Fails if the target is empty, or a frame cannot be read or classified.
    pub fn ask(&self, model: &Model, target: &dyn Dataset, count: usize) -> Result<Vec<usize>> {
        let rows = self.rows(target, model)?;
        let frames = Subset::new(target, rows.iter().copied())?;
        let guessed = self.without_labels(model, &frames)?.0;
        Ok(select(&rows, &self.ranker(&guessed, &frames, Vec::new())?.ask(count)?))
    }

    /// A ranker of these frames whose one candidate is the model.
    fn ranker(&self, model: &Model, frames: &dyn Dataset, known: Labelled) -> Result<Ranker> {
        let seen = Seen::by(model, frames, &self.progress)?;
        let mut ranker = Ranker::params().seed(self.seed).known_labels(known).fit(seen.features.view())?;
        ranker.add(candidate("adapted", &seen.predictions)?)?;
        Ok(ranker)
    }

    /// The correction alone, for any classifier. The embedder gives the features that frames are clustered by. Fails if
    /// the target is empty, or a frame cannot be read or classified.
    pub fn correct(
        &self,
        classifier: &dyn Classifier,
        embedder: &dyn Embedder,
        target: &dyn Dataset,
    ) -> Result<Adaptation> {
        let (none, frames) = (Memory::unlabelled([]), Subset::new(target, self.rows(target, classifier)?)?);
        let mut adaptation = self.choose(&(classifier, embedder), self.source.unwrap_or(&none), &frames, None)?.0;
        adaptation.verdict = match adaptation.correction.objection {
            None => Verdict::Adapted,
            Some(Objection::Familiar) => Verdict::NotNeeded,
            Some(_) => Verdict::Failed,
        };
        Ok(adaptation)
    }

    fn without_labels(&self, model: &Model, frames: &dyn Dataset) -> Result<(Model, Adaptation)> {
        // Joined to nothing, the frames lose the groups that their folders gave them, which must not matter.
        let none = Memory::default();
        let frames = Joined(&none, frames);
        let window = window::spanning(model, &frames)?;
        let new_window = window.is_some();
        let windowed = window.map_or_else(|| model.clone(), |intake| model.with_intake(intake));
        let (mut adapted, mut adaptation, trusted) = self.guess(model, &windowed, &frames, new_window)?;
        adaptation.verdict = match adaptation.refit.as_ref().map(|refit| &refit.objection) {
            None if adaptation.correction.objection == Some(Objection::Familiar) && !new_window => Verdict::NotNeeded,
            Some(None | Some(Objection::Familiar)) => Verdict::Adapted,
            _ => Verdict::Failed,
        };
        adapted = adapted.add_guesses(&frames, &[], &trusted, &self.progress)?;
        Ok((adapted, adaptation))
    }

    /// What can be had without labels: `windowed` with any correction, and the frames that it may learn from.
    fn guess(
        &self,
        model: &Model,
        windowed: &Model,
        frames: &dyn Dataset,
        new_window: bool,
    ) -> Result<(Model, Adaptation, Labelled)> {
        let source = self.source.map(|source| Transformed(source, model.intake()));
        let thumbnails = Memory::unlabelled(model.examples().iter().map(|example| example.thumbnail.clone()));
        let source = source.as_ref().map_or(&thumbnails as &dyn Dataset, |source| source);
        let refusal =
            (model.is_fixed_scene() && !new_window && has_its_view(model, frames)?).then_some(Objection::SameCamera);
        let taken = Transformed(frames, windowed.intake());
        let (mut adaptation, seen) = self.choose(&AfterIntake::new(model), source, &taken, refusal)?;
        adaptation.new_window = new_window;
        let corrected =
            adaptation.transform.iter().fold(windowed.clone(), |model, step| model.with_correction(step.clone()));

        // The search rewards answers of every class, which turning or zooming a healthy scene can bring about.
        if adaptation.transform.is_some() && model.is_fixed_scene() && !has_its_view(&corrected, frames)? {
            adaptation.reject(Objection::ViewNotRestored);
            return Ok((windowed.clone(), adaptation, Vec::new()));
        }

        let mut trusted = Vec::new();
        adaptation.refit = match adaptation.correction.objection {
            // A window that spans some states stretches them over the range of all, and they may still look familiar.
            Some(Objection::Familiar) if new_window => {
                let answers = Vec::from_iter(seen.predictions.iter().map(|answer| answer.label));
                let objection = presence::objection(model.support(), seen.features.view(), &answers);
                Some(Decision { objection: objection.or(Some(Objection::Familiar)), check: None })
            }
            Some(Objection::Familiar | Objection::TooFewFrames(_) | Objection::SameCamera) => None,
            _ => {
                let decision;
                (decision, trusted) = Refit::run(&corrected, seen, self.seed, &self.progress)?;
                Some(decision)
            }
        };
        (adaptation.pseudo_labelled, adaptation.new_novelty_threshold) = (trusted.len(), !trusted.is_empty());
        Ok((corrected, adaptation, trusted))
    }

    /// Learns the `known` frames, along with whatever the `others` yield that does well on those.
    fn with_labels(
        &self,
        model: &Model,
        known: &dyn Dataset,
        labels: &[usize],
        others: Option<&Subset>,
    ) -> Result<(Model, Adaptation)> {
        check::at_least("the known frames", "images", known.len(), 1)?;
        let window = window::matching(model, known, labels)?;
        let new_window = window.is_some();
        let mut adapted = window.map_or_else(|| model.clone(), |intake| model.with_intake(intake));
        let score = |model: &Model| -> Result<(f64, f64)> {
            let answers = classify_all(model, known, &self.progress)?;
            let confusion = Confusion::new(
                model.classes().len(),
                labels,
                &Vec::from_iter(answers.iter().map(|answer| answer.label)),
            )?;
            Ok((confusion.balanced_accuracy(), mean(answers.iter().map(|answer| f64::from(answer.unknown)))))
        };
        let (before, unknown) = score(&adapted)?;
        let (mut adaptation, mut trusted, mut accuracy) = (Adaptation::new(0, unknown), Vec::new(), before);
        adaptation.correction.objection = Some(Objection::Labelled);

        let (none, mut tested) = (Memory::unlabelled([]), adapted.clone());
        let others = Joined(&none, others.map_or(&none as &dyn Dataset, |others| others));
        if !others.is_empty() {
            let corrected;
            (corrected, adaptation, trusted) = self.guess(model, &adapted, &others, new_window)?;
            let refitted = corrected.add_guesses(&others, &[], &trusted, &self.progress)?;
            let guessed = score(&refitted)?.0;
            // A correction that takes every frame for one class would do well on frames of that class alone.
            let is_gain = guessed > before && labels.iter().any(|&label| label != labels[0]);
            if is_gain || (guessed >= before && !trusted.is_empty()) {
                (adapted, accuracy, tested) = (corrected, guessed, refitted);
            } else {
                adaptation.reject(Objection::NoGainOnKnown);
                trusted.clear();
            }
        }
        let (all, pairs) = (Joined(known, &others), Vec::from_iter(labels.iter().copied().enumerate()));
        let guesses = Vec::from_iter(trusted.iter().map(|&(row, label)| (known.len() + row, label)));
        adaptation.count(model.classes(), pairs.iter().chain(&guesses).map(|&(_, label)| label));
        if !others.is_empty() && (0..model.classes().len()).all(|class| labels.contains(&class)) && all.len() >= 4 {
            adaptation.accuracy = self.ranker(&tested, &all, pairs.clone())?.rank()?.accuracy;
        }
        (adaptation.frames, adaptation.labelled) = (known.len() + others.len(), known.len());
        (adaptation.new_window, adaptation.accuracy_on_known) = (new_window, Some([before, accuracy]));
        adapted = adapted.add_guesses(&all, &pairs, &guesses, &self.progress)?;
        adaptation.unseen_classes = adapted.cross_validation().unseen_classes.clone();
        if adapted.cross_validation().drift_is_too_great {
            adaptation.refit = Some(Decision { objection: Some(Objection::DriftTooGreat), check: None });
        } else {
            adaptation.verdict = Verdict::Adapted;
        }
        Ok((adapted, adaptation))
    }

    /// Checks the inputs, and chooses the target's frames.
    fn rows(&self, target: &dyn Dataset, classifier: &dyn Classifier) -> Result<Vec<usize>> {
        if self.source.is_some() || self.trainer.is_some() {
            check::at_least("the source", "images", self.source.map_or(0, Dataset::len), 1)?;
        }
        check::at_least("the target", "images", target.len(), 1)?;
        let none = Memory::unlabelled([]);
        shuffled(target, self.known.unwrap_or(&none), for_classes(MOST_FRAMES, classifier), self.seed, &self.progress)
    }
}

pub(super) fn for_classes((each, floor): (usize, usize), classifier: &dyn Classifier) -> usize {
    floor.max(each * classifier.classes().len())
}

/// Whether most frames show nothing wrong with the fixed parts of the scene that a correction could undo.
fn has_its_view(model: &Model, frames: &dyn Dataset) -> Result<bool> {
    let changes: Vec<_> =
        first(frames, VIEWED_FRAMES)?.iter().map(|frame| model.scene_change(frame)).collect::<Result<_, _>>()?;
    Ok(2 * changes.iter().flatten().filter(|&&change| change != SceneChange::Soiled).count() < changes.len())
}
