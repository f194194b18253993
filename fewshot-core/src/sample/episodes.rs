use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::{Members, at_least, members};
use crate::{Dataset, Error, Result};

/// One few-shot task. No image appears twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Episode {
    /// The labels of the classes to tell apart, in ascending order.
    pub classes: Vec<usize>,
    /// For each of those classes, the indices of the images to learn from.
    pub support: Vec<Vec<usize>>,
    /// For each of those classes, the indices of the images to classify.
    pub queries: Vec<Vec<usize>>,
}

/// Draws episodes from the classes of a data set that have images.
#[derive(Clone, Debug)]
pub struct Episodes {
    classes: Vec<Members>,
    ways: usize,
    shots: usize,
    queries: usize,
}

impl Episodes {
    /// Episodes of exactly `ways` classes, each with `shots` support images and `queries` others. Fails if a count is
    /// too small, or there are too few classes or images for it.
    pub fn new(dataset: &dyn Dataset, ways: usize, shots: usize, queries: usize) -> Result<Self> {
        let this = Self::at_most(dataset, ways, shots, queries)?;
        if this.ways < ways {
            let reason = format!("an episode of {ways} classes cannot be drawn from {}", this.ways);
            return Err(Error::Setting { name: "ways", reason });
        }
        let needed = shots.saturating_add(queries);
        match this.classes.iter().find(|class| class.indices.len() < needed) {
            None => Ok(this),
            Some(small) => Err(Error::ClassTooSmall {
                class: dataset.classes()[small.label].clone(),
                found: small.indices.len(),
                needed,
                purpose: format!("an episode of {shots} support and {queries} query images"),
            }),
        }
    }

    /// As [`new`](Self::new), but shrinks to fit. A small class is divided in the same proportion, and a class of one
    /// image has support only. Fails if there are under two classes, or a count is too small.
    pub fn at_most(dataset: &dyn Dataset, ways: usize, shots: usize, queries: usize) -> Result<Self> {
        let classes = members(dataset)?;
        at_least("ways", ways, 2)?;
        at_least("shots", shots, 1)?;
        at_least("queries", queries, 1)?;
        Ok(Self { ways: ways.min(classes.len()), classes, shots, queries })
    }

    /// The size of the data set.
    pub(crate) fn images(&self) -> usize {
        self.classes.iter().map(|class| class.indices.len()).sum()
    }

    /// The episode of this seed.
    pub fn draw(&self, seed: u64) -> Episode {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut classes: Vec<_> = self.classes.choose_multiple(&mut rng, self.ways).collect();
        classes.sort_by_key(|class| class.label);
        let wanted = self.shots.saturating_add(self.queries);
        let (support, queries) = (classes.iter())
            .map(|class| {
                let mut support: Vec<_> = class.indices.choose_multiple(&mut rng, wanted).copied().collect();
                let shots = support.len().saturating_mul(self.shots).div_ceil(wanted);
                let queries = support.split_off(shots.min(support.len() - 1).max(1));
                (support, queries)
            })
            .unzip();
        Episode { classes: classes.iter().map(|class| class.label).collect(), support, queries }
    }
}
