//! The account of one adaptation: as data, as text and as a page.

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "report")]
use fewshot_core::report::{Page, Picture};
use fewshot_core::{Image, Prediction, Transform};
use serde::Serialize;

use super::{Check, Objection};
use crate::stats::sizes;
use crate::{Accuracy, Candidate, Ranking, Result};

/// Whether one step of adapting was taken, and on what evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// Why the step was not taken, if it was not.
    #[serde(rename = "kept")]
    pub objection: Option<Objection>,
    /// How it did on held-out frames, if it came to that.
    pub check: Option<Check>,
}

/// What came of adapting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// There is a model for the new camera.
    Adapted,
    /// The frames are as familiar to the classifier as its own held-out images, so nothing was changed.
    NotNeeded,
    /// The frames are unfamiliar, and nothing was found that can be vouched for.
    Failed,
}

/// What adapting did, and why. It serialises as the `adapt` example's JSON, and displays as a few lines.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Adaptation {
    /// What came of it.
    pub verdict: Verdict,
    /// Each class, with the number of frames that were taken for it: by the answers, or as learnt where labels were given.
    pub frames_a_class: Vec<(String, usize)>,
    /// The number of frames whose classes were given.
    pub labelled: usize,
    /// The balanced accuracy on those before the model learnt them: without and with what was found without labels.
    pub accuracy_on_known: Option<[f64; 2]>,
    /// The new camera's balanced accuracy, from the known frames before the model learnt them. It takes some of every class.
    pub accuracy: Option<Accuracy>,
    /// The classes that the model has still not seen through this camera.
    pub unseen_classes: Vec<String>,
    /// The number of distinct frames that were used.
    pub frames: usize,
    /// The share of them that the classifier called unknown before.
    pub unknown_before: f64,
    /// Whether the model got an intensity window fitted on these frames.
    pub new_window: bool,
    /// The name of the candidate that the search chose.
    pub best_candidate: String,
    /// Whether that candidate was adopted.
    pub correction: Decision,
    /// The candidate, if it was adopted.
    #[serde(skip)]
    pub transform: Option<Arc<dyn Transform>>,
    /// Whether the head was fitted again, if that was considered.
    pub refit: Option<Decision>,
    /// The number of frames that the head learnt from.
    pub pseudo_labelled: usize,
    /// Whether the novelty threshold was fitted on these frames.
    pub new_novelty_threshold: bool,
    /// The candidates, on the frames of the search. The best of many scores is too high: see [`Decision::check`].
    pub search: Option<Ranking>,
    #[serde(skip)]
    pub(super) before: Vec<(Image, Prediction)>,
    #[serde(skip)]
    pub(super) after: Vec<(Image, Prediction)>,
}

impl Adaptation {
    pub(super) fn new(frames: usize, unknown_before: f64) -> Self {
        Self {
            verdict: Verdict::Failed,
            frames_a_class: Vec::new(),
            labelled: 0,
            accuracy_on_known: None,
            accuracy: None,
            unseen_classes: Vec::new(),
            frames,
            unknown_before,
            new_window: false,
            best_candidate: Candidate::UNTRANSLATED.into(),
            correction: Decision::default(),
            transform: None,
            refit: None,
            pseudo_labelled: 0,
            new_novelty_threshold: false,
            search: None,
            before: Vec::new(),
            after: Vec::new(),
        }
    }

    pub(super) fn count(&mut self, classes: &[String], labels: impl Iterator<Item = usize>) {
        self.frames_a_class = classes.iter().cloned().zip(sizes(&Vec::from_iter(labels), classes.len())).collect();
    }

    /// Takes back the steps that were taken without labels.
    pub(super) fn reject(&mut self, reason: Objection) {
        for step in [Some(&mut self.correction), self.refit.as_mut()].into_iter().flatten() {
            step.objection.get_or_insert(reason.clone());
        }
        (self.transform, self.pseudo_labelled, self.new_novelty_threshold) = (None, 0, false);
    }

    /// The verdict as a sentence, with the reason for a failure and what to do about it.
    pub fn headline(&self) -> String {
        match self.verdict {
            Verdict::Adapted => "adapted".into(),
            Verdict::NotNeeded => "nothing to adapt: these frames are as familiar as the training images".into(),
            Verdict::Failed => {
                let reason = self
                    .refit
                    .as_ref()
                    .and_then(|refit| refit.objection.as_ref())
                    .or(self.correction.objection.as_ref());
                let reason = reason.map(|reason| format!(", since {reason}")).unwrap_or_default();
                let advice = match self.labelled {
                    0 => "Add frames of every state, say which one class all the frames show, or label a few",
                    _ => "Label frames of a second class",
                };
                format!("not adapted{reason}. {advice}")
            }
        }
    }

    /// The estimate in [`accuracy`](Self::accuracy). Without known frames there is none.
    pub fn estimated_accuracy(&self) -> Option<f64> {
        self.accuracy.map(|accuracy| accuracy.estimate)
    }

    /// The report: the outcome, frames before and after, the checks and the ranking. Fails if a picture cannot be
    /// encoded.
    #[cfg(feature = "report")]
    pub fn report(&self) -> Result<Page> {
        let mut page = Page::new("Adapting to a new camera");
        page = self.lines().iter().fold(page, |page, (name, line)| page.text(&format!("{name}: {line}.")));
        page = self.warning().iter().fold(page, |page, warning| page.warning(warning));

        let pictures = |frames: &[(Image, Prediction)]| -> Result<Vec<Picture>> {
            let caption = |answer: &Prediction| format!("{}\n{:.2}", answer.class, answer.confidence);
            frames.iter().map(|(frame, answer)| Ok(Picture::new(frame, caption(answer))?)).collect()
        };
        if !self.before.is_empty() {
            page = page.heading("Frames and their answers").subheading("Before").pictures(pictures(&self.before)?);
        }
        if !self.after.is_empty() {
            let title = if self.transform.is_some() { "After the correction" } else { "The rejected candidate" };
            page = page.subheading(title).pictures(pictures(&self.after)?);
        }

        let steps = [("Correction", Some(&self.correction)), ("Refitted head", self.refit.as_ref())];
        let checks = steps.into_iter().filter_map(|(name, step)| Some((name, step?.check?)));
        let rows = checks.map(|(name, check)| {
            let [score, blind] = [check.pseudo_score, check.blind_agreement].map(|change| {
                format!("{:.3} → {:.3}{}", change.before, change.after, if change.is_clear { "" } else { " (a tie)" })
            });
            [name.into(), check.frames.to_string(), score, blind]
        });
        let Some(search) = &self.search else { return Ok(page) };
        page = page
            .heading("Checks on held-out frames")
            .text(
                "The pseudo score is agreement with pseudo labels. They share some of the classifier's mistakes, so it \
                 is not an accuracy. Blind agreement is adjusted mutual information with clusters that ignore the \
                 candidates.",
            )
            .table(["Step", "Frames", "Pseudo score", "Blind agreement"], rows);
        let rows = search.ranking.iter().map(|ranked| {
            let [low, high] = ranked.interval;
            [ranked.name.clone(), format!("{:.3}", ranked.score), format!("{low:.3} to {high:.3}")]
        });
        Ok(page
            .heading("Ranking")
            .text(
                "The candidates that met every frame of the search. The best of many scores is always too high, and \
                 the choice also weighs how much the answers tell, so it need not come first.",
            )
            .table(["Candidate", "Pseudo score", "95% interval"], rows))
    }

    /// What the user must not miss: that adapting failed, or that some classes could not be checked.
    pub fn warning(&self) -> Option<String> {
        match self.verdict {
            Verdict::Failed => Some(format!("The classifier is {}.", self.headline())),
            _ => (!self.unseen_classes.is_empty()).then(|| {
                let classes = self.unseen_classes.join(", ");
                format!(
                    "These classes have not been seen through this camera, so their accuracy is not known: {classes}."
                )
            }),
        }
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let outcome = |step: &Decision, taken: String| match &step.objection {
            Some(reason) => format!("none, since {reason}"),
            None => taken,
        };
        let counts = Vec::from_iter(self.frames_a_class.iter().map(|(class, frames)| format!("{class} {frames}")));
        let mut lines = vec![
            ("Verdict", self.headline()),
            ("Frames a class", counts.join(", ")),
            ("Frames", format!("{}, {:.0}% unknown before", self.frames, 100.0 * self.unknown_before)),
        ];
        lines.extend(self.new_window.then(|| ("Window", "fitted on these frames".into())));
        lines.push(("Correction", outcome(&self.correction, self.best_candidate.clone())));
        let refitted = format!("on {} pseudo-labelled frames", self.pseudo_labelled);
        lines.extend(self.refit.as_ref().map(|refit| ("Refit", outcome(refit, refitted))));
        lines.extend(self.new_novelty_threshold.then(|| ("Novelty threshold", "fitted on these frames".into())));
        if let Some([before, after]) = self.accuracy_on_known {
            lines.push((
                "Labelled frames",
                format!("{}; {before:.2} right before, {after:.2} after the steps above", self.labelled),
            ));
        }
        let unknown = "not known: that takes a few labelled frames of every class";
        let accuracy = self.accuracy.map_or(unknown.into(), |accuracy| accuracy.to_string());
        lines.extend((self.verdict == Verdict::Adapted).then_some(("Balanced accuracy", accuracy)));
        lines
    }
}

impl fmt::Display for Adaptation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let lines: Vec<String> = self.lines().iter().map(|(name, line)| format!("{name:20}{line}")).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

impl fmt::Debug for Adaptation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Adaptation");
        fields.field("best_candidate", &self.best_candidate).field("correction", &self.correction);
        fields.field("refit", &self.refit).finish_non_exhaustive()
    }
}
