use std::collections::{BTreeMap, HashMap};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::{Dataset, Error, Result, Subset, labels};

/// Splits a data set into a part to keep and a part to hold out, which gets about `share` of each class.
///
/// A [group](Dataset::group) stays whole, so a folder of clips is split by clip, and [`Subset::time_blocks`] by block
/// of time. Every class that has images ends up on both sides, or the error names it.
pub fn split(dataset: &dyn Dataset, share: f64, seed: u64) -> Result<(Subset<'_>, Subset<'_>)> {
    if !(share > 0.0 && share < 1.0) {
        return Err(Error::Setting { name: "share", reason: format!("{share} is not between 0 and 1") });
    }
    let labels = labels(dataset)?;
    let mut sizes = vec![0; dataset.classes().len()];
    labels.iter().for_each(|&label| sizes[label] += 1);

    let mut groups = groups(dataset);
    groups.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let mut taken = vec![0; sizes.len()];
    let (mut kept, mut held_out) = (Vec::new(), Vec::new());
    for group in groups {
        let mut counts = BTreeMap::new();
        group.iter().for_each(|&index| *counts.entry(labels[index]).or_insert(0) += 1);
        let miss = |label: usize, count: usize| (count as f64 - share * sizes[label] as f64).abs();
        let gain: f64 = counts.iter().map(|(&c, n)| miss(c, taken[c]) - miss(c, taken[c] + n)).sum();
        let needed = counts.keys().any(|&c| taken[c] == 0);
        let leaves_some = counts.iter().all(|(&c, n)| taken[c] + n < sizes[c]);
        if leaves_some && (needed || gain > 0.0) {
            counts.iter().for_each(|(&c, n)| taken[c] += n);
            held_out.extend(group);
        } else {
            kept.extend(group);
        }
    }
    if let Some(label) = (0..sizes.len()).find(|&label| sizes[label] > 0 && taken[label] == 0) {
        return Err(Error::CannotSplit { class: dataset.classes()[label].clone(), images: sizes[label] });
    }
    kept.sort_unstable();
    held_out.sort_unstable();
    Ok((Subset::new(dataset, kept)?, Subset::new(dataset, held_out)?))
}

/// The indices of each group, where an image without a group stands alone.
fn groups(dataset: &dyn Dataset) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut positions = HashMap::new();
    for index in 0..dataset.len() {
        let next = groups.len();
        match dataset.group(index).map_or(next, |group| *positions.entry(group).or_insert(next)) {
            position if position == next => groups.push(vec![index]),
            position => groups[position].push(index),
        }
    }
    groups
}
