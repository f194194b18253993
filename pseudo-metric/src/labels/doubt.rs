use std::fmt;

use serde::Serialize;

use super::guide::{leaders, mean_prediction};
use super::neighbours::Neighbours;
use crate::Candidate;
use crate::stats::{argmax, mean, row_argmax, sizes};

/// The least adjusted mutual information between two clusterings of the same images.
const LEAST_STABILITY: f64 = 0.5;
/// The least agreement between neighbouring images' predictions, on a scale from chance (0) to perfect (1).
const LEAST_COHERENCE: f64 = 0.1;
/// The least score of the best candidate, on that scale.
const LEAST_SCORE: f64 = 0.2;
/// The mean of that score and the labels' separation from which there are surely several classes.
const CONVINCING_SUPPORT: f64 = 0.6;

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
        /// The best pseudo balanced accuracy.
        best: f64,
        /// That of a guess.
        chance: f64,
    },
    /// The images may all be of one class, and then a candidate that always names it cannot be told from a good one.
    OneClass {
        /// The class.
        class: usize,
    },
}

impl Doubt {
    /// The first reason to distrust these labels of a sample, if there is any.
    pub(super) fn find(
        labels: &[usize],
        candidates: &[Candidate],
        neighbours: &Neighbours,
        stability: f64,
    ) -> Option<Self> {
        let classes = candidates[0].classes();
        let present = sizes(labels, classes).into_iter().filter(|&size| size > 0).count();
        if present == 1 {
            return Some(Self::OneClass { class: labels[0] });
        }
        let leading: Vec<&Candidate> = leaders(candidates, labels).0.into_iter().map(|at| &candidates[at]).collect();
        let (best, chance) =
            (leaders(std::slice::from_ref(leading[0]), labels).1 / present as f64, 1.0 / present as f64);
        let above_chance = (best - chance) / (1.0 - chance);

        let class = argmax(mean_prediction(candidates.iter()).sum_axis(ndarray::Axis(0)));
        let accuracy = mean(leading[0].answers().iter().zip(labels).map(|(answer, label)| f64::from(answer == label)));
        let accuracy_if_alone = leaders(candidates, &vec![class; labels.len()]).1;

        // Single candidates are asked too, since a biased average may name one class throughout.
        let consensus = row_argmax(mean_prediction(leading.iter().copied()).view());
        let coherence =
            neighbours.separation(&consensus, classes).max(neighbours.separation(leading[0].answers(), classes));

        let support = above_chance.midpoint(neighbours.separation(labels, classes));
        if support < CONVINCING_SUPPORT && accuracy_if_alone > accuracy {
            Some(Self::OneClass { class })
        } else if above_chance < LEAST_SCORE {
            Some(Self::MatchingNearChance { best, chance })
        } else if coherence < LEAST_COHERENCE.max(2.0 / (labels.len() as f64).sqrt()) {
            Some(Self::NoClusters { coherence })
        } else {
            (stability < LEAST_STABILITY).then_some(Self::UnstableClusters { stability })
        }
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
                "the images may all be of class {class}, and then a good candidate looks like one that always names it"
            ),
        }
    }
}
