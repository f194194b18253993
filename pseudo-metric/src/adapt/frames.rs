//! The new camera's frames, in an order that owes nothing to their names or places.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use fewshot_core::{Dataset, Image, Progress, Subset, Transform, read_images};
use rayon::prelude::*;

use crate::Result;

pub(super) const BATCH: usize = 32;

/// At most `most` distinct frames, chosen and shuffled by their content and the seed.
pub(super) fn shuffled<'a>(all: &'a dyn Dataset, most: usize, seed: u64, progress: &Progress) -> Result<Subset<'a>> {
    let mut by_content = BTreeMap::new();
    for batch in (0..all.len()).collect::<Vec<_>>().chunks(BATCH) {
        progress.report("reading", batch[0], all.len())?;
        let hashes: Vec<u64> = read_images(all, batch)?.par_iter().map(|frame| hash(frame, seed)).collect();
        by_content.extend(hashes.into_iter().zip(batch.iter().copied()));
    }
    Ok(Subset::new(all, by_content.into_values().take(most))?)
}

fn hash(frame: &Image, seed: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, frame).hash(&mut hasher);
    hasher.finish()
}

/// A set's images through a transform, without their labels or groups.
pub(super) struct Through<'a>(pub &'a dyn Dataset, pub &'a dyn Transform);

impl Dataset for Through<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        self.1.apply(&self.0.image(index)?, 0).map_err(|cause| {
            fewshot_core::ModelError::Image { id: self.id(index), cause: Box::new(cause.into()) }.into()
        })
    }

    fn id(&self, index: usize) -> String {
        self.0.id(index)
    }
}

/// The first images of a set, up to `most`.
pub(super) fn first(set: &dyn Dataset, most: usize) -> Result<Vec<Image>> {
    Ok(read_images(set, &(0..set.len().min(most)).collect::<Vec<_>>())?)
}
