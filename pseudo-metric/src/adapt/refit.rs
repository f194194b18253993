//! Self-training: the head learns the new camera from the frames whose class is surest.

use fewshot_core::validate::{Split, held_out_scores};
use fewshot_core::{Model, Progress, Support, mix_seed};
use ndarray::{Array2, Axis, concatenate};

use super::Decision;
use super::check::{Check, Objection, candidate};
use super::presence::{self, FEWEST_FRAMES};
use super::subject::Seen;
use crate::linalg::select_rows;
use crate::stats::{members, row_argmax, sample, select, shuffled, softmax};
use crate::{Candidate, PseudoLabels, Ranker, Result};

/// The frames that a class may give in each round, as a share of those in a middling class.
const QUOTAS: [f64; 7] = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85];
/// The largest share of a class's frames that is ever trusted.
const MOST_TRUSTED: f64 = 0.9;
const FOLDS: usize = 4;
/// The most training images a class that the rounds use, which keeps them quick.
const MOST_SOURCE: usize = 50;
/// How many times as many frames as the rarest class another may add, lest the camera itself come to mean that class.
const MOST_IMBALANCE: usize = 3;
/// The least balanced accuracy of the answers against the pseudo labels, from chance (0) to perfect (1). Labels that
/// split one class into many fall short of it.
const LEAST_AGREEMENT: f64 = 0.55;

/// Rows, each with its class.
pub(super) type Labelled = Vec<(usize, usize)>;

/// The corrected frames, and what is known of them.
pub(super) struct Refit<'a> {
    model: &'a Model,
    features: Array2<f32>,
    seed: u64,
    progress: &'a Progress,
}

impl<'a> Refit<'a> {
    /// Whether the model may learn from the frames and, if so, the rows to learn from, each with its class.
    pub fn run(model: &'a Model, seen: Seen, seed: u64, progress: &'a Progress) -> Result<(Decision, Labelled)> {
        // The frames are labelled afresh, since their classes lie further apart after the correction.
        let answers = candidate("corrected", &seen.predictions)?;
        let mut ranker = Ranker::params().seed(seed).fit(seen.features.view())?;
        ranker.add(answers.clone())?;
        let labels = ranker.pseudo_labels()?;
        if let Some(kept) = objection(&labels, &answers)? {
            return Ok((Decision { objection: Some(kept), check: None }, Vec::new()));
        }

        let this = Self { model, features: seen.features, seed, progress };
        let scores = this.self_train(labels.labels(), &answers)?;
        let refitted = Candidate::new("refitted", softmax(scores.clone()).mapv(|probability| probability as f32))?;
        // Labels that knew only the old answers would count each mistake that is mended against the new ones.
        ranker.add(refitted.clone())?;
        let check = Check::new(&ranker.pseudo_labels()?, &answers, &refitted)?;
        let is_gain = check.pseudo_score.after > check.pseudo_score.before && !check.blind_agreement.is_clear_loss();
        // Without a gain, the frames are learnt under the answers that they had, which makes them known all the same.
        let scores = if is_gain { scores } else { answers.probabilities().mapv(f64::from) };
        let labels = row_argmax(scores.view());
        let kept = presence::objection(model.support(), this.features.view(), &labels);
        let trusted = if kept.is_none() { surest(&labels, &scores, f64::INFINITY) } else { Vec::new() };
        Ok((Decision { objection: kept, check: Some(check) }, trusted))
    }

    /// Each frame's scores after the last round. They always come from a head that did not learn that frame, which
    /// would only repeat its label.
    fn self_train(&self, labels: &[usize], answers: &Candidate) -> Result<Array2<f64>> {
        let (mut labels, mut scores) = (labels.to_vec(), answers.probabilities().mapv(f64::from));
        let support = self.model.support();
        let some = |images: Vec<usize>| select(&images, &sample(images.len(), MOST_SOURCE, self.seed));
        let source = Vec::from_iter(members(support.labels().to_vec(), answers.classes()).into_iter().flat_map(some));
        let features = concatenate![Axis(0), self.features, select_rows(support.features(), &source)];
        for (round, &quota) in QUOTAS.iter().enumerate() {
            self.progress.report("refitting", round, QUOTAS.len())?;
            let trusted = surest(&labels, &scores, quota);
            let order = shuffled(labels.len(), mix_seed(self.seed, round as u64));
            let split = |fold: &[usize]| {
                let others = trusted.iter().map(|&(row, _)| row).filter(|row| !fold.contains(row));
                (others.chain(labels.len()..features.nrows()).collect(), fold.to_vec())
            };
            let splits: Vec<Split> = order.chunks(order.len().div_ceil(FOLDS)).map(split).collect();
            let all_labels = [labels.clone(), select(support.labels(), &source)].concat();
            let both = Support::new(support.classes().to_vec(), features.clone(), all_labels)?;
            let (found, rows) = held_out_scores(self.model.head(), &both, &splits, 1)?;
            for (&row, found) in rows.iter().zip(found.outer_iter()) {
                scores.row_mut(row).assign(&found.mapv(f64::from));
            }
            labels = row_argmax(scores.view());
        }
        Ok(scores)
    }
}

/// Why these labels should not teach the head, if there is a reason.
fn objection(labels: &PseudoLabels, answers: &Candidate) -> Result<Option<Objection>> {
    let chance = 1.0 / answers.classes() as f64;
    let agreement = (labels.confusion(answers)?.balanced_accuracy() - chance) / (1.0 - chance);
    let objections = [
        labels.doubt().cloned().map(Objection::Doubt),
        (agreement < LEAST_AGREEMENT).then_some(Objection::LabelsUnsure),
    ];
    Ok(objections.into_iter().flatten().next())
}

/// The rows of each class whose label leads the other classes by most: `quota` times as many as a middling class has.
///
/// A class that has swallowed part of another so gives only its own core, and the other can win that part back.
fn surest(labels: &[usize], scores: &Array2<f64>, quota: f64) -> Labelled {
    let lead = |row: usize| {
        let rivals = scores.row(row).into_iter().enumerate().filter(|&(class, _)| class != labels[row]);
        scores[[row, labels[row]]] - rivals.fold(f64::MIN, |best, (_, &score)| best.max(score))
    };
    let leads: Vec<f64> = (0..labels.len()).map(lead).collect();
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| labels[a].cmp(&labels[b]).then(leads[b].total_cmp(&leads[a])));
    let classes = order.chunk_by(|&a, &b| labels[a] == labels[b]);
    let mut counts: Vec<usize> = classes.clone().map(<[_]>::len).collect();
    counts.sort_unstable();
    let most = (quota * counts[counts.len() / 2] as f64).min((MOST_IMBALANCE * counts[0].max(FEWEST_FRAMES)) as f64);
    let kept = classes.flat_map(|class| &class[..most.min(MOST_TRUSTED * class.len() as f64).ceil() as usize]);
    kept.map(|&row| (row, labels[row])).collect()
}
