//! The account of one adaptation: as data, as text and as a page.

use std::fmt;
use std::sync::Arc;

use fewshot_core::report::{Page, Picture};
use fewshot_core::{Image, Prediction, Transform};
use serde::Serialize;

use super::{Check, Kept};
use crate::{Candidate, Ranking, Result};

/// Whether one step of adapting was taken, and on what evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// Why the step was not taken, if it was not.
    pub kept: Option<Kept>,
    /// How it did on held-out frames, if it came to that.
    pub check: Option<Check>,
}

/// What adapting did, and why. It serialises as the `adapt` example's JSON, and displays as a few lines.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Adaptation {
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

    /// The balanced accuracy of the result against pseudo labels, unless there are none to trust. It runs high.
    pub fn estimated_accuracy(&self) -> Option<f64> {
        let refitted = self.refit.iter().filter(|refit| refit.kept.is_none()).find_map(|refit| refit.check);
        let corrected = self.correction.check.map(|check| check.estimated_accuracy);
        match (refitted, &self.correction.kept) {
            (Some(check), _) => Some(check.estimated_accuracy.after),
            (None, None) => corrected.map(|change| change.after),
            (None, Some(Kept::NoGain)) => corrected.map(|change| change.before),
            (None, Some(_)) => None,
        }
    }

    /// The report: the outcome, frames before and after, the checks and the ranking.
    pub fn report(&self) -> Result<Page> {
        let mut page = Page::new("Adapting to a new camera");
        page = self.warning().iter().fold(page, |page, warning| page.warning(warning));
        page = self.lines().iter().fold(page, |page, (name, line)| page.text(&format!("{name}: {line}.")));

        let pictures = |frames: &[(Image, Prediction)]| -> Result<Vec<Picture>> {
            let caption = |answer: &Prediction| format!("{}\n{:.2}", answer.class, answer.confidence);
            frames.iter().map(|(frame, answer)| Ok(Picture::new(frame, caption(answer))?)).collect()
        };
        page = page.heading("Frames and their answers").subheading("Before").pictures(pictures(&self.before)?);
        if !self.after.is_empty() {
            let title = if self.transform.is_some() { "After the correction" } else { "The rejected candidate" };
            page = page.subheading(title).pictures(pictures(&self.after)?);
        }

        let steps = [("Correction", Some(&self.correction)), ("Refitted head", self.refit.as_ref())];
        let checks = steps.into_iter().filter_map(|(name, step)| Some((name, step?.check?)));
        let rows = checks.map(|(name, check)| {
            let [accuracy, blind] = [check.estimated_accuracy, check.blind_agreement].map(|change| {
                format!("{:.3} → {:.3}{}", change.before, change.after, if change.is_clear { "" } else { " (a tie)" })
            });
            [name.into(), check.frames.to_string(), accuracy, blind]
        });
        let Some(search) = &self.search else { return Ok(page) };
        page = page
            .heading("Checks on held-out frames")
            .text(
                "The estimate is balanced accuracy against pseudo labels. They share some of the classifier's \
                 mistakes, so only labelled frames give the true figure. Blind agreement is adjusted mutual \
                 information with clusters that ignore the candidates.",
            )
            .table(["Step", "Frames", "Estimated accuracy", "Blind agreement"], rows);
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
            .table(["Candidate", "Pseudo balanced accuracy", "95% interval"], rows))
    }

    /// What the user must not miss: that the camera has changed, and nothing was found to make up for it.
    pub fn warning(&self) -> Option<String> {
        let unchanged = self.transform.is_none() && self.pseudo_labelled == 0;
        (unchanged && self.unknown_before > 0.0 && self.correction.kept != Some(Kept::Familiar)).then(|| {
            format!(
                "{:.0}% of these frames were unknown to the classifier, and no correction was found. Check its answers on \
                 labelled frames before relying on it.",
                100.0 * self.unknown_before
            )
        })
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let outcome = |step: &Decision, taken: String| match &step.kept {
            Some(reason) => format!("none, since {reason}"),
            None => taken,
        };
        let mut lines =
            vec![("Frames", format!("{}, {:.0}% unknown before", self.frames, 100.0 * self.unknown_before))];
        lines.extend(self.new_window.then(|| ("Window", "fitted on these frames".into())));
        lines.push(("Correction", outcome(&self.correction, self.best_candidate.clone())));
        let refitted = format!("on {} pseudo-labelled frames", self.pseudo_labelled);
        lines.extend(self.refit.as_ref().map(|refit| ("Refit", outcome(refit, refitted))));
        lines.extend(self.new_novelty_threshold.then(|| ("Novelty threshold", "fitted on these frames".into())));
        if let Some((after, check)) = self.estimated_accuracy().zip(self.correction.check) {
            lines.push((
                "Estimated accuracy",
                format!("{:.2} before, {after:.2} after", check.estimated_accuracy.before),
            ));
        }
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
