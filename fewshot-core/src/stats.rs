//! Small statistics that the workspace's crates share.

use ndarray::{Array1, ArrayView1};

/// The position of the first largest value, and 0 if there are none.
pub fn argmax<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> usize {
    values.into_iter().enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |b| b.0)
}

/// The middle value, or the upper of the two; NaN if there are none.
pub fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    if values.is_empty() { f32::NAN } else { *values.select_nth_unstable_by(middle, f32::total_cmp).1 }
}

/// The probabilities that logits stand for, once they are multiplied by `scale`.
pub fn softmax<T: Copy + Into<f64>>(logits: ArrayView1<T>, scale: f64) -> Array1<f64> {
    let top = logits.fold(f64::NEG_INFINITY, |top, &logit| top.max(logit.into()));
    let weights = logits.mapv(|logit| (scale * (logit.into() - top)).exp());
    let sum: f64 = weights.iter().sum();
    weights / sum
}

/// How many times each label below `classes` occurs.
pub fn counts(labels: &[usize], classes: usize) -> Vec<usize> {
    let mut counts = vec![0; classes];
    labels.iter().filter(|&&label| label < classes).for_each(|&label| counts[label] += 1);
    counts
}

/// The positions of each label below `classes`.
pub fn members(labels: impl IntoIterator<Item = usize>, classes: usize) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); classes];
    let known = labels.into_iter().enumerate().filter(|&(_, label)| label < classes);
    known.for_each(|(position, label)| members[label].push(position));
    members
}

/// At most `most` of the items, evenly spaced.
pub fn evenly(items: impl IntoIterator<Item = usize>, most: usize) -> Vec<usize> {
    let items = Vec::from_iter(items);
    let kept = items.len().min(most);
    (0..kept).map(|position| items[position * items.len() / kept]).collect()
}

/// The positions of up to `per_class` labels of each class, evenly spaced within it, class by class.
pub fn spread_over_classes(labels: impl IntoIterator<Item = usize>, classes: usize, per_class: usize) -> Vec<usize> {
    members(labels, classes).into_iter().flat_map(|positions| evenly(positions, per_class)).collect()
}
