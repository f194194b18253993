//! The witnesses that pseudo labels are checked against, and the doubts that they can raise.

use std::fmt;

use ndarray::Axis;
use serde::Serialize;

use super::guide::{mean_over_leaders, mean_prediction, recall_sums};
use super::matching::swaps_classes;
use super::neighbours::Neighbours;
use crate::metric::{InfoMax, adjusted_mutual_information};
use crate::stats::{argmax, mean, row_argmax, sizes};
use crate::{Candidate, Result};

/// The least adjusted mutual information between two clusterings of the same images.
const LEAST_STABILITY: f64 = 0.5;
/// The least that counts as better than chance, on a scale from chance (0) to perfect (1).
const LEAST_AGREEMENT: f64 = 0.1;
/// The least score of the best candidate, on that scale.
const LEAST_SCORE: f64 = 0.2;
/// How much more often the candidates must name one class than the best agrees with the labels, to raise a doubt.
const ONE_CLASS_LEAD: f64 = 0.15;
/// The agreement between a candidate and the blind clusters from which there are surely several classes.
const CONVINCING_AGREEMENT: f64 = 1.0 / 3.0;

/// Why pseudo labels cannot be trusted to tell the candidates apart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Doubt {
    /// Images with like features are given like classes hardly more often than any two images.
    NoClusters {
        /// That agreement, from 0 at chance to 1.
        coherence: f64,
    },
    /// Another draw of the images gives other clusters.
    UnstableClusters {
        /// The adjusted mutual information between the two clusterings.
        stability: f64,
    },
    /// No candidate agrees with the clusters much better than guessing would.
    MatchingNearChance {
        /// The best pseudo score.
        best: f64,
        /// That of a guess.
        chance: f64,
    },
    /// The images may all be of one class, and then a candidate that always names it cannot be told from a good one.
    OneClass {
        /// The class.
        class: usize,
    },
    /// The untranslated images show the same classes under other names, and nothing says which names are right.
    ClassesSwapped,
    /// The mixture that ignores the candidates agrees over twice as well with another candidate as with the best.
    BlindClustersDisagree {
        /// That other candidate.
        favourite: String,
    },
    /// That mixture and InfoMax, which uses no labels at all, both prefer the untranslated images to the best candidate.
    UntranslatedPreferred,
}

/// The evidence on the labels of a sample of the images.
pub(super) struct Witnesses<'a> {
    pub labels: &'a [usize],
    /// The clusters of the mixture that ignored the candidates.
    pub blind: &'a [usize],
    pub candidates: &'a [Candidate],
    pub neighbours: &'a Neighbours,
    pub stability: f64,
    /// Whether known labels have settled which class has which name.
    pub names_are_known: bool,
}

impl Witnesses<'_> {
    /// The first reason to distrust the labels, if there is any.
    pub(super) fn doubt(&self) -> Result<Option<Doubt>> {
        let Self { labels, candidates, stability, .. } = *self;
        let classes = candidates[0].classes();
        let present = sizes(labels, classes).into_iter().filter(|&size| size > 0).count() as f64;
        if present == 1.0 {
            return Ok(Some(Doubt::OneClass { class: labels[0] }));
        }
        let scores = recall_sums(candidates, labels);
        let first = argmax(scores.iter().copied());
        let (best, chance) = (scores[first] / present, 1.0 / present);

        let agreement = |candidate: &Candidate| adjusted_mutual_information(self.blind, candidate.answers());
        let blind = candidates.iter().map(agreement).collect::<Result<Vec<f64>>>()?;
        let favourite = argmax(blind.iter().copied());

        let consensus = mean_prediction(candidates.iter());
        let class = argmax(consensus.sum_axis(Axis(0)));
        let agreeing = mean(candidates[first].answers().iter().zip(labels).map(|(a, b)| f64::from(a == b)));
        let one_class_lead = mean_over_leaders(&recall_sums(candidates, &vec![class; labels.len()])) - agreeing;

        // The best candidate is asked too, since a biased average may name one class throughout.
        let separation = |answers: &[usize]| self.neighbours.separation(answers, classes);
        let coherence = separation(&row_argmax(consensus.view())).max(separation(candidates[first].answers()));
        let noise = 2.0 / (labels.len() as f64).sqrt();

        let untranslated = candidates.iter().position(|candidate| candidate.name() == Candidate::UNTRANSLATED);
        let is_swapped = |at: usize| !self.names_are_known && swaps_classes(labels, candidates[at].answers(), classes);
        let is_preferred = |at: usize| {
            scores[at] < scores[first]
                && blind[at] > blind[first]
                && InfoMax.of(&candidates[at]) > InfoMax.of(&candidates[first])
        };
        let doubts = [
            (one_class_lead > ONE_CLASS_LEAD && blind[favourite] < CONVINCING_AGREEMENT)
                .then_some(Doubt::OneClass { class }),
            ((best - chance) / (1.0 - chance) < LEAST_SCORE).then_some(Doubt::MatchingNearChance { best, chance }),
            (coherence < LEAST_AGREEMENT.max(noise)).then_some(Doubt::NoClusters { coherence }),
            (stability < LEAST_STABILITY).then_some(Doubt::UnstableClusters { stability }),
            untranslated.is_some_and(is_swapped).then_some(Doubt::ClassesSwapped),
            (blind[favourite] > LEAST_AGREEMENT.max(2.0 * blind[first]))
                .then(|| Doubt::BlindClustersDisagree { favourite: candidates[favourite].name().into() }),
            untranslated.is_some_and(is_preferred).then_some(Doubt::UntranslatedPreferred),
        ];
        Ok(doubts.into_iter().flatten().next())
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoClusters { coherence } => write!(
                formatter,
                "the classes do not cluster in these features: neighbouring images agree in class by {coherence:.2}, \
                 where 0 is chance and 1 is always"
            ),
            Self::UnstableClusters { stability } => write!(
                formatter,
                "the clusters are unstable: two draws of the images agree by {stability:.2}, where 0 is chance and 1 is fully"
            ),
            Self::MatchingNearChance { best, chance } => write!(
                formatter,
                "the matching of clusters to classes is near chance: the best candidate scores {best:.2}, a guess {chance:.2}"
            ),
            Self::OneClass { class } => write!(
                formatter,
                "the candidates mostly name class {class}, so the images may be of one class, which cannot rank them"
            ),
            Self::ClassesSwapped => formatter
                .write_str("the untranslated images show the same classes under other names, and either may be right"),
            Self::BlindClustersDisagree { favourite } => {
                write!(formatter, "clusters that ignore the candidates agree far better with {favourite}")
            }
            Self::UntranslatedPreferred => formatter.write_str(
                "clusters that ignore the candidates, and InfoMax too, prefer the untranslated images to the best one",
            ),
        }
    }
}
