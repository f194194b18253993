//! Seeded splits, episodes and pairs. Samplers give indices and read no images.

mod episodes;
mod pairs;
mod split;

pub use episodes::{Episode, Episodes};
pub use pairs::{Pairs, Triplet};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
pub use split::split;

use crate::{Dataset, Error, Result, labels};

/// The `n`th of a family of unrelated seeds, so that parallel work need not share a generator.
pub fn mix_seed(seed: u64, n: u64) -> u64 {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    // Stream 0 is the one that `seed` itself draws from.
    rng.set_stream(n.wrapping_add(1));
    rng.next_u64()
}

/// The images of one class.
#[derive(Clone, Debug)]
struct Members {
    label: usize,
    indices: Vec<usize>,
}

/// The classes that have images, of which there must be two.
fn members(dataset: &dyn Dataset) -> Result<Vec<Members>> {
    let mut classes: Vec<_> = (0..dataset.classes().len()).map(|label| Members { label, indices: vec![] }).collect();
    for (index, label) in labels(dataset)?.into_iter().enumerate() {
        classes[label].indices.push(index);
    }
    classes.retain(|class| !class.indices.is_empty());
    if classes.len() < 2 {
        let found = classes.iter().map(|class| dataset.classes()[class.label].clone()).collect();
        return Err(Error::TooFewClasses { found });
    }
    Ok(classes)
}

pub(crate) fn at_least(name: &'static str, value: usize, least: usize) -> Result<()> {
    if value < least {
        return Err(Error::Setting { name, reason: format!("{value} is less than {least}") });
    }
    Ok(())
}
