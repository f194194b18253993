//! How far a head can be trusted under conditions that have shown one class, and so have not taught it.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::Conditions;
use crate::head::scores_checked;
use crate::{Head, Result, Support};

/// Frames further from their class than this many steps to the next class have drifted. Nearer, they may as well be
/// another variety of the class.
const FAR: f32 = 1.25;
/// Frames that vary less than this share of what their class did have lost detail, and the classes may have run
/// together. One clip of a fixed scene varies little in any case, so there the share is lower.
const LEAST_SCATTER: (f32, f32) = (0.85, 0.25);
/// The distance within which a frame repeats another, as a share of the class's scatter.
const REPEAT: f32 = 0.25;
/// The share of the usual lead over the next class that an answer needs.
const LEAST_LEAD: f32 = 0.06;

/// What the added frames turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    /// A drift that the head withstands, so that the other classes can be looked for under it too.
    Drift,
    /// Frames that lie among the known classes, and that the head takes for another.
    Variety,
    /// A change so great that any state might look like these frames. Only repeats of them are known.
    Collapse,
}

#[derive(Clone, Copy)]
pub(crate) struct Untaught {
    pub(crate) finding: Finding,
    pub(crate) class: usize,
    /// What is added to that class's score.
    pub(crate) lift: f32,
    least_lead: f32,
    repeat: f32,
}

impl Untaught {
    /// `images` are the class's under those conditions.
    pub(crate) fn new(
        head: &dyn Head,
        support: &Support,
        all: &Conditions,
        class: usize,
        images: &[usize],
    ) -> Result<Self> {
        let features = |images: &[usize]| support.features().select(Axis(0), images);
        let (later, trained) = (features(images), features(all.trained(class)));
        let leads = |features: &Array2<f32>| {
            let scores = scores_checked(head, features.view(), support.classes().len())?;
            let mut leads: Vec<f32> = scores.outer_iter().map(|scores| lead(scores, class)).collect();
            leads.sort_by(f32::total_cmp);
            Ok::<_, crate::Error>(leads)
        };
        let (leads, usual_lead) = (leads(&later)?, leads(&trained)?[trained.nrows() / 2]);
        let centre = mean(&trained);
        let step_to = |features: &Array2<f32>| (mean(features) - &centre).pow2().sum().sqrt();
        let others = all.trained_classes().filter(|&other| other != class);
        let next_class = others.map(|other| step_to(&features(all.trained(other)))).fold(f32::MAX, f32::min);

        let is_misread = leads[leads.len() / 2] <= 0.0;
        let has_collapsed = match all.is_fixed_scene {
            true => scatter(&later) <= LEAST_SCATTER.1 * scatter(&trained),
            false => scatter(&later) <= LEAST_SCATTER.0 * scatter(&trained) || is_misread,
        };
        let finding = match step_to(&later) > FAR * next_class {
            true if has_collapsed => Finding::Collapse,
            // In a fixed scene even a small step may be a drift, and a large lift would then give an all-clear.
            false if is_misread && !all.is_fixed_scene => Finding::Variety,
            _ => Finding::Drift,
        };
        // After a drift the worst quarter may be borderline, and giving way to them would hide faults.
        let lift = if finding == Finding::Drift { -leads[leads.len() / 4] } else { usual_lead / 2.0 - leads[0] };
        let (least_lead, repeat) = (LEAST_LEAD * usual_lead, REPEAT * scatter(&trained).max(0.1 * next_class));
        Ok(Self { finding, class, lift: lift.max(0.0), least_lead, repeat })
    }

    /// Whether an answer cannot be trusted, given the lifted scores and the distance to the nearest image.
    pub(crate) fn doubts(&self, scores: ArrayView1<f32>, answer: usize, distance: f32) -> bool {
        lead(scores, answer) < self.least_lead || (self.finding == Finding::Collapse && distance > self.repeat)
    }
}

/// How far a class's score lies above the best of the others.
fn lead(scores: ArrayView1<f32>, class: usize) -> f32 {
    let rivals = scores.iter().enumerate().filter(|&(rival, _)| rival != class);
    scores[class] - rivals.fold(f32::MIN, |best, (_, &score)| best.max(score))
}

fn mean(rows: &Array2<f32>) -> Array1<f32> {
    rows.sum_axis(Axis(0)) / rows.nrows() as f32
}

/// The usual distance of a row from the mean; 0 for a single row.
fn scatter(rows: &Array2<f32>) -> f32 {
    ((rows - &mean(rows)).pow2().sum() / (rows.nrows() - 1).max(1) as f32).sqrt()
}
