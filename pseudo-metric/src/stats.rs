//! Small statistics that several parts share.

pub(crate) use fewshot_core::stats::{argmax, counts as sizes, median, members};
use ndarray::{Array2, ArrayView2};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

/// The positions of the values, from the largest down. Equal values keep their order.
pub(crate) fn best_first(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}

pub(crate) fn row_argmax(values: ArrayView2<f64>) -> Vec<usize> {
    values.rows().into_iter().map(argmax).collect()
}

/// The mean, and 0 for no values.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0_f64), |(sum, count), value| (sum + value, count + 1.0));
    sum / count.max(1.0)
}

/// The population standard deviation.
pub(crate) fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    mean(values.iter().map(|value| (value - centre).powi(2))).sqrt()
}

pub(crate) fn entropy(probabilities: impl IntoIterator<Item = f64>) -> f64 {
    probabilities.into_iter().filter(|&p| p > 0.0).map(|p| -p * p.ln()).sum()
}

/// The softmax of each row.
pub(crate) fn softmax(mut logits: Array2<f64>) -> Array2<f64> {
    for mut row in logits.rows_mut() {
        row.assign(&fewshot_core::stats::softmax(row.view(), 1.0));
    }
    logits
}

/// Ranks from 1, with ties sharing their mean rank.
pub(crate) fn ranks(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<(usize, f64)> = values.into_iter().enumerate().collect();
    sorted.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
    let (mut ranks, mut below) = (vec![0.0; sorted.len()], 0);
    for tie in sorted.chunk_by(|a, b| a.1 == b.1) {
        tie.iter().for_each(|&(index, _)| ranks[index] = below as f64 + (tie.len() + 1) as f64 / 2.0);
        below += tie.len();
    }
    ranks
}

pub(crate) fn one_hot(labels: &[usize], classes: usize) -> Array2<f64> {
    Array2::from_shape_fn((labels.len(), classes), |(row, class)| f64::from(labels[row] == class))
}

/// For each group, the share of its members that have each label. An empty group has zeros.
pub(crate) fn shares_by_group(groups: &[usize], labels: &[usize], shape: (usize, usize)) -> Array2<f64> {
    let sizes = sizes(groups, shape.0);
    let mut shares = Array2::zeros(shape);
    groups.iter().zip(labels).for_each(|(&group, &label)| shares[[group, label]] += 1.0 / sizes[group] as f64);
    shares
}

pub(crate) fn select<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| values[row]).collect()
}

pub(crate) fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..count).collect();
    rows.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    rows
}

/// At most `most` of the numbers below `count`, in order.
pub(crate) fn sample(count: usize, most: usize, seed: u64) -> Vec<usize> {
    let mut rows = rand::seq::index::sample(&mut ChaCha8Rng::seed_from_u64(seed), count, most.min(count)).into_vec();
    rows.sort_unstable();
    rows
}
