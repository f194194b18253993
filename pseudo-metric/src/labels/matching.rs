use ndarray::{Array2, ArrayView2};
use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

use crate::stats::{row_argmax, select, shares_by_group};

/// What a known label adds to the gain of a match, where keeping a name gains 1. So two can exchange two classes, and
/// one, which may be a stray, cannot.
const KNOWN_LABEL_GAIN: f64 = 1.1;
/// The balanced accuracy that other names must add for answers to count as swapped. Answers that merely lump classes
/// together gain less.
const LEAST_RENAMING_GAIN: f64 = 0.2;

/// Gives each cluster (a row of `gain`) a class (a column) so that the total gain is highest.
///
/// This is a linear assignment: exact, and cubic in the classes. No class is given twice while another is free;
/// clusters left over after that each take their best class.
pub fn match_clusters(gain: ArrayView2<f64>) -> Vec<usize> {
    // The solver needs a total order, so gains become integers with 48 bits.
    let largest = gain.fold(f64::MIN_POSITIVE, |largest, gain| largest.max(gain.abs()));
    let assign = |gain: ArrayView2<f64>| {
        let whole = |place| (gain[place] / largest * 2_f64.powi(48)) as i64;
        kuhn_munkres(&Matrix::from_fn(gain.nrows(), gain.ncols(), whole)).1
    };
    if gain.is_empty() {
        return Vec::new();
    } else if gain.nrows() <= gain.ncols() {
        return assign(gain);
    }
    let mut classes = row_argmax(gain);
    assign(gain.t()).into_iter().enumerate().for_each(|(class, cluster)| classes[cluster] = class);
    classes
}

/// The labels with classes exchanged where the `known` (row, class) pairs call for it.
pub(super) fn name_by_known(labels: &[usize], known: &[(usize, usize)], classes: usize) -> Vec<usize> {
    if known.is_empty() {
        return labels.to_vec();
    }
    let mut gain = Array2::eye(classes);
    known.iter().for_each(|&(row, class)| gain[[labels[row], class]] += KNOWN_LABEL_GAIN);
    select(&match_clusters(gain.view()), labels)
}

/// Whether the answers tell the labels' classes apart, but under one another's names.
pub(super) fn swaps_classes(labels: &[usize], answers: &[usize], classes: usize) -> bool {
    let recalls = shares_by_group(labels, answers, (classes, classes));
    let names = match_clusters(recalls.view());
    let gain: f64 = (0..classes).map(|class| recalls[[class, names[class]]] - recalls[[class, class]]).sum();
    let is_exchanged = |(a, &b): (usize, &usize)| a != b && recalls[[a, b]] > 0.5 && recalls[[b, a]] > 0.5;
    gain > LEAST_RENAMING_GAIN * recalls.sum() || names.iter().enumerate().any(is_exchanged)
}
