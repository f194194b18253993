//! Self-training: the head learns the new camera from the frames whose class is surest.

use fewshot_core::{Classifier, Model, Progress, Support};
use ndarray::{Array2, Axis, concatenate};

use super::Decision;
use super::check::{Check, Kept, candidate};
use super::subject::Seen;
use crate::linalg::select_rows;
use crate::stats::{row_argmax, sample, select, sizes, softmax};
use crate::{Candidate, PseudoLabels, Ranker, Result};

/// The share of each class's frames that is trusted in each round.
const TRUSTED: [f64; 4] = [0.5, 0.7, 0.85, 0.9];
/// The most training images a class that the rounds use, which keeps them quick.
const MOST_SOURCE: usize = 50;
/// How many times as many frames as the rarest class another may add, lest the camera itself come to mean that class.
const MOST_IMBALANCE: usize = 3;
/// The fewest frames that each class must have.
const FEWEST_FRAMES: usize = 4;
/// The least balanced accuracy of the answers against the pseudo labels, from chance (0) to perfect (1). Labels that
/// split one class into many fall short of it.
const LEAST_AGREEMENT: f64 = 0.55;

/// The corrected frames, and what is known of them.
pub(super) struct Refit<'a> {
    model: &'a Model,
    features: Array2<f32>,
    answers: Candidate,
    labels: PseudoLabels,
    seed: u64,
    progress: &'a Progress,
}

impl<'a> Refit<'a> {
    /// Labels the frames afresh, since their classes lie further apart after the correction.
    pub fn new(model: &'a Model, seen: Seen, seed: u64, progress: &'a Progress) -> Result<Self> {
        let answers = candidate("corrected", &seen.predictions)?;
        let mut ranker = Ranker::params().seed(seed).fit(seen.features.view())?;
        ranker.add(answers.clone())?;
        Ok(Self { model, features: seen.features, answers, labels: ranker.pseudo_labels()?, seed, progress })
    }

    /// Whether to refit, from scoring each half of the frames by a head that trained on the other.
    pub fn decide(&self) -> Result<Decision> {
        let (labels, classes) = (self.labels.labels(), self.model.classes());
        let missing = sizes(labels, classes.len()).iter().position(|&count| count < FEWEST_FRAMES);
        let chance = 1.0 / classes.len() as f64;
        let agreement = (self.labels.confusion(&self.answers)?.balanced_accuracy() - chance) / (1.0 - chance);
        let objections = [
            self.labels.doubt().cloned().map(Kept::Doubt),
            missing.map(|class| Kept::ClassMissing(classes[class].clone())),
            (agreement < LEAST_AGREEMENT).then_some(Kept::LabelsUnsure),
        ];
        if let Some(kept) = objections.into_iter().flatten().next() {
            return Ok(Decision { kept: Some(kept), check: None });
        }

        let rows: Vec<usize> = (0..labels.len()).collect();
        let (first, second) = rows.split_at(rows.len() / 2);
        let scores = |trained, scored| self.scores(&self.trusted(trained)?, scored);
        let scores = concatenate![Axis(0), scores(second, first)?, scores(first, second)?];
        let refitted = Candidate::new("refitted", softmax(scores).mapv(|probability| probability as f32))?;
        let check = Check::new(&self.labels, &self.answers, &refitted)?;
        let kept = if check.estimated_accuracy.after <= check.estimated_accuracy.before {
            Some(Kept::NoGain)
        } else {
            check.blind_agreement.is_clear_loss().then_some(Kept::BlindLabelsDisagree)
        };
        Ok(Decision { kept, check: Some(check) })
    }

    /// Those of these rows that are trusted after the last round, each with its class.
    pub fn trusted(&self, rows: &[usize]) -> Result<Vec<(usize, usize)>> {
        let probabilities = select_rows(self.answers.probabilities(), rows).mapv(f64::from);
        let mut trusted = surest(rows, &select(self.labels.labels(), rows), &probabilities, TRUSTED[0]);
        for (round, &share) in TRUSTED.iter().enumerate().skip(1) {
            self.progress.report("refitting", round, TRUSTED.len())?;
            let scores = self.scores(&trusted, rows)?;
            trusted = surest(rows, &row_argmax(scores.view()), &scores, share);
        }
        Ok(trusted)
    }

    /// The scores of some rows under a head fitted on the training images and the trusted frames.
    fn scores(&self, trusted: &[(usize, usize)], rows: &[usize]) -> Result<Array2<f64>> {
        let support = self.model.support();
        let mut members = vec![Vec::new(); support.classes().len()];
        support.labels().iter().enumerate().for_each(|(image, &label)| members[label].push(image));
        let thinned = members.iter().flat_map(|images| select(images, &sample(images.len(), MOST_SOURCE, self.seed)));
        let source: Vec<usize> = thinned.collect();

        let (frames, mut labels): (Vec<usize>, Vec<usize>) = trusted.iter().copied().unzip();
        labels.extend(select(support.labels(), &source));
        let features =
            concatenate![Axis(0), select_rows(self.features.view(), &frames), select_rows(support.features(), &source)];
        let head = self.model.head().refit(&Support::new(support.classes().to_vec(), features, labels)?)?;
        Ok(head.scores(select_rows(self.features.view(), rows).view())?.mapv(f64::from))
    }
}

/// The share of each class's rows whose label leads the other classes by most.
fn surest(rows: &[usize], labels: &[usize], scores: &Array2<f64>, share: f64) -> Vec<(usize, usize)> {
    let lead = |at: usize| {
        let rivals = scores.row(at).into_iter().enumerate().filter(|&(class, _)| class != labels[at]);
        scores[[at, labels[at]]] - rivals.fold(f64::MIN, |best, (_, &score)| best.max(score))
    };
    let leads: Vec<f64> = (0..rows.len()).map(lead).collect();
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by(|&a, &b| labels[a].cmp(&labels[b]).then(leads[b].total_cmp(&leads[a])));
    let classes = order.chunk_by(|&a, &b| labels[a] == labels[b]);
    let most = MOST_IMBALANCE * classes.clone().map(<[_]>::len).min().unwrap_or(0).max(FEWEST_FRAMES);
    let kept = classes.flat_map(|class| &class[..((class.len() as f64 * share).ceil() as usize).min(most)]);
    kept.map(|&at| (rows[at], labels[at])).collect()
}
