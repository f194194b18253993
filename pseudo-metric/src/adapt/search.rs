//! A pattern search over the corrections, steered by the pseudo metric.

use std::collections::HashSet;
use std::ops::Range;

use fewshot_core::{Classifier, Image, Memory, Prediction, Progress, classify_all};
use ndarray::{ArrayView1, ArrayView2, Axis, s};

use super::check::candidate;
use super::correction::{Cameras, Correction, Dial, Switch};
use crate::stats::{argmax, deviation, entropy, mean, sizes};
use crate::{Candidate, Ranker, Result};
use fewshot_core::Transformed;

/// The notches that a dial is turned by in each round.
const STRIDES: [i8; 3] = [2, 2, 1];
/// The share of the frames that every try meets. Only a promising one meets the rest.
const FIRST_HEAT: usize = 3;
/// The gain in merit that a further change must bring, which keeps settings that do nothing out of the result.
const LEAST_GAIN: f64 = 0.01;
/// The most corrections that are tried.
const MOST_TRIES: usize = 120;

/// What a camera that was swapped or remounted may need: one change each, or those that a poorer camera needs at once.
fn openings() -> Vec<Correction> {
    let none = Correction::default();
    let softened = none.turned(Dial::Blur, 2);
    let mut openings = vec![none];
    openings.extend(orientations().into_iter().chain(tones()).map(|switches| none.toggled(switches)));
    openings.extend([-4, 4].map(|notches| none.turned(Dial::Scale, notches)));
    for lens in [softened, softened.turned(Dial::Vignette, 4)] {
        openings.extend([lens.toggled(&[Switch::Histogram]), lens.turned(Dial::Gain, 5)]);
    }
    openings
}

fn orientations() -> [&'static [Switch]; 5] {
    use Switch::{HalfTurn, Mirror, QuarterTurn};
    [&[Mirror], &[Mirror, HalfTurn], &[QuarterTurn], &[HalfTurn], &[QuarterTurn, HalfTurn]]
}

fn tones() -> [&'static [Switch]; 4] {
    [&[Switch::Invert], &[Switch::Histogram], &[Switch::Colour], &[Switch::Amplitude]]
}

pub(super) struct Search<'a> {
    classifier: &'a dyn Classifier,
    cameras: &'a Cameras,
    frames: &'a [Image],
    ranker: &'a mut Ranker,
    progress: &'a Progress,
    tried: HashSet<Correction>,
    /// The tries that met every frame.
    finishers: Vec<(Correction, Candidate)>,
    /// The pseudo labels of this round.
    labels: Vec<usize>,
    best: usize,
}

impl<'a> Search<'a> {
    /// Adds each correction that meets every frame to a ranker of those frames, and gives the best.
    pub fn run(
        classifier: &'a dyn Classifier,
        cameras: &'a Cameras,
        frames: &'a [Image],
        ranker: &'a mut Ranker,
        progress: &'a Progress,
    ) -> Result<Correction> {
        let (tried, finishers, labels) = Default::default();
        let mut search = Self { classifier, cameras, frames, ranker, progress, tried, finishers, labels, best: 0 };
        for opening in openings() {
            search.attempt(opening)?;
        }
        for (round, stride) in STRIDES.into_iter().enumerate() {
            search.relabel()?;
            if round < 2 {
                let orientations = orientations().into_iter().filter(|_| round == 1);
                for switches in tones().into_iter().chain(orientations) {
                    search.attempt(search.best().toggled(switches))?;
                }
            }
            for dial in Dial::ALL {
                for notches in [stride, -stride] {
                    while search.attempt(search.best().turned(dial, notches))? {}
                }
            }
        }
        Ok(search.best())
    }

    fn best(&self) -> Correction {
        self.finishers[self.best].0
    }

    /// Freezes pseudo labels for a round, so that no try is judged by labels that it has shaped.
    fn relabel(&mut self) -> Result<()> {
        self.labels = self.ranker.pseudo_labels()?.labels().to_vec();
        self.best =
            argmax(self.finishers.iter().map(|(_, candidate)| mean(merits(&self.labels, candidate.probabilities()))));
        Ok(())
    }

    /// Tries a correction, and says whether it is the new best.
    fn attempt(&mut self, correction: Correction) -> Result<bool> {
        if self.tried.len() == MOST_TRIES || !self.cameras.allow(correction) || !self.tried.insert(correction) {
            return Ok(false);
        }
        self.progress.report("searching", self.tried.len(), MOST_TRIES)?;
        let transform = self.cameras.transform(correction)?;
        let classify = |rows: Range<usize>| {
            let frames = Memory::unlabelled(self.frames[rows].iter().cloned());
            classify_all(self.classifier, &Transformed(&frames, &transform), &Progress::default())
        };
        let heat = self.frames.len() / FIRST_HEAT;
        let mut predictions = classify(0..heat)?;
        let gains = self.gains(&predictions)?;
        if mean(gains.iter().copied()) < -0.5 * deviation(&gains) / (heat as f64).sqrt() {
            return Ok(false);
        }
        predictions.extend(classify(heat..self.frames.len())?);
        let improves = mean(self.gains(&predictions)?) > LEAST_GAIN;
        let finisher = candidate(&correction.name(), &predictions)?;
        self.ranker.add(finisher.clone())?;
        self.best = if improves { self.finishers.len() } else { self.best };
        self.finishers.push((correction, finisher));
        Ok(improves)
    }

    /// What predictions for the first frames gain over the best's; nothing while there are no labels.
    fn gains(&self, predictions: &[Prediction]) -> Result<Vec<f64>> {
        let Some((_, best)) = self.finishers.get(self.best) else { return Ok(Vec::new()) };
        let tried = merits(&self.labels, candidate("try", predictions)?.probabilities());
        let best = merits(&self.labels, best.probabilities().slice(s![..predictions.len(), ..]));
        Ok(tried.iter().zip(best).map(|(merit, best)| merit - best).collect())
    }
}

/// Each frame's part in the pseudo balanced accuracy, plus its part in the information that the answers carry.
///
/// The first takes the probability of the label in place of a right or wrong answer, which shows a step in the
/// right direction before any answer changes. The second rewards finding a class that the labels have missed.
pub(super) fn merits(labels: &[usize], probabilities: ArrayView2<f32>) -> Vec<f64> {
    let probabilities = probabilities.mapv(f64::from);
    let sizes = sizes(labels, probabilities.ncols());
    let even_size = labels.len() as f64 / sizes.iter().filter(|&&size| size > 0).count() as f64;
    let overall = entropy(probabilities.sum_axis(Axis(0)) / probabilities.nrows() as f64);
    let merit = |(row, &label): (ArrayView1<f64>, &usize)| {
        let information = (overall - entropy(row.iter().copied())) / (row.len() as f64).ln();
        row[label] * even_size / sizes[label] as f64 + information
    };
    probabilities.outer_iter().zip(labels).map(merit).collect()
}
