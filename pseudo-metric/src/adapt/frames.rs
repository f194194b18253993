//! The new camera's frames, in an order that owes nothing to their names or places.

use std::collections::BTreeMap;

use fewshot_core::internal::{for_each_batch, read_images};
use fewshot_core::{Dataset, Image, Progress, mix_seed};
use rayon::prelude::*;

use crate::Result;

/// The indices of at most `most` distinct frames, chosen and shuffled by their content and the seed. None is in `apart`.
pub(super) fn shuffled(
    all: &dyn Dataset,
    apart: &dyn Dataset,
    most: usize,
    seed: u64,
    progress: &Progress,
) -> Result<Vec<usize>> {
    let (mut frames, apart) = (by_content(all, seed, progress)?, by_content(apart, seed, progress)?);
    frames.retain(|content, _| !apart.contains_key(content));
    Ok(frames.into_values().take(most).collect())
}

fn by_content(all: &dyn Dataset, seed: u64, progress: &Progress) -> Result<BTreeMap<u64, usize>> {
    let mut by_content = BTreeMap::new();
    for_each_batch(all, usize::MAX, "reading", progress, |indices, frames| {
        by_content.par_extend(frames.par_iter().map(|frame| mix_seed(seed, frame.fingerprint())).zip(indices.to_vec()));
        Ok(())
    })?;
    Ok(by_content)
}

/// One set's images and then another's, without labels, and with the groups of the first alone.
pub(super) struct Joined<'a>(pub &'a dyn Dataset, pub &'a dyn Dataset);

impl Joined<'_> {
    fn pick<T>(&self, index: usize, of: impl Fn(&dyn Dataset, usize) -> T) -> T {
        if index < self.0.len() { of(self.0, index) } else { of(self.1, index - self.0.len()) }
    }
}

impl Dataset for Joined<'_> {
    fn len(&self) -> usize {
        self.0.len() + self.1.len()
    }

    fn image(&self, index: usize) -> fewshot_core::Result<Image> {
        self.pick(index, |set, index| set.image(index))
    }

    fn reduced_images(&self, indices: &[usize], _least_side: usize) -> Vec<fewshot_core::Result<Image>> {
        let read = |run: &[usize]| match run[0] < self.0.len() {
            true => self.0.reduced_images(run, usize::MAX),
            false => self.1.reduced_images(&Vec::from_iter(run.iter().map(|index| index - self.0.len())), usize::MAX),
        };
        indices.chunk_by(|&a, &b| (a < self.0.len()) == (b < self.0.len())).flat_map(read).collect()
    }

    fn id(&self, index: usize) -> String {
        self.pick(index, |set, index| set.id(index))
    }

    fn short_id(&self, index: usize) -> String {
        self.pick(index, |set, index| set.short_id(index))
    }

    fn group(&self, index: usize) -> Option<usize> {
        (index < self.0.len()).then(|| self.0.group(index)).flatten()
    }
}

/// The first images of a set, up to `most`.
pub(super) fn first(set: &dyn Dataset, most: usize) -> Result<Vec<Image>> {
    Ok(read_images(set, 0..set.len().min(most))?)
}
