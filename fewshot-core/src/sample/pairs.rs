use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Members, at_least, members};
use crate::{Dataset, Result};

/// A matching and a differing pair that share their first image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triplet {
    /// The index of the shared image.
    pub anchor: usize,
    /// Another image of the anchor's class; the anchor itself if its class has no other.
    pub positive: usize,
    /// An image of another class.
    pub negative: usize,
}

/// Draws batches of pairs for a Siamese network. Every class is equally likely, whatever its size.
#[derive(Clone, Debug)]
pub struct Pairs {
    classes: Vec<Members>,
    anchors: usize,
}

impl Pairs {
    /// Batches of `anchors` triplets. Fails if `anchors` is 0, or there are under two classes.
    pub fn new(dataset: &dyn Dataset, anchors: usize) -> Result<Self> {
        at_least("anchors", anchors, 1)?;
        Ok(Self { classes: members(dataset)?, anchors })
    }

    /// The batch of this seed.
    pub fn draw(&self, seed: u64) -> Vec<Triplet> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let triplet = |_| {
            let (same, other) = two_of(self.classes.len(), &mut rng);
            let (same, other) = (&self.classes[same].indices, &self.classes[other].indices);
            let (anchor, positive) = two_of(same.len(), &mut rng);
            Triplet { anchor: same[anchor], positive: same[positive], negative: other[rng.random_range(..other.len())] }
        };
        (0..self.anchors).map(triplet).collect()
    }
}

/// Two positions below `count`, which differ if they can.
fn two_of(count: usize, rng: &mut impl Rng) -> (usize, usize) {
    let first = rng.random_range(..count);
    (first, (first + rng.random_range(1..count.max(2))) % count)
}
