//! Whether frames really show every class, or one class has been cut up among several names.

use fewshot_core::Support;
use ndarray::{Array1, Array2, ArrayView2};

use super::check::Objection;
use crate::stats::{mean, sizes};

/// The fewest frames that each class must have.
pub(super) const FEWEST_FRAMES: usize = 4;
/// The least mean cosine between the steps from a class to the others, in the frames and in the training images.
const LEAST_ALIGNMENT: f64 = 0.55;
/// The least length of such a step, against its length in training, as a share of that ratio's mean over all steps.
const LEAST_STRETCH: f64 = 0.5;

/// Why frames with these features and labels cannot be taken to show every class, if there is a reason.
///
/// A new camera moves all classes, but leaves them lying much as they did towards one another. Parts of one class that
/// have been given several names differ in other ways than those classes do, or by much less.
pub(super) fn objection(support: &Support, features: ArrayView2<f32>, labels: &[usize]) -> Option<Objection> {
    let classes = support.classes();
    if let Some(class) = sizes(labels, classes.len()).iter().position(|&count| count < FEWEST_FRAMES) {
        return Some(Objection::ClassMissing(classes[class].clone()));
    }
    let [trained, found] =
        [means(support.features(), support.labels(), classes.len()), means(features, labels, classes.len())];
    let steps = |class: usize, other: usize| [&trained, &found].map(|means| &means.row(class) - &means.row(other));
    let others = |class: usize| (0..classes.len()).filter(move |&other| other != class);
    let cosine =
        |[a, b]: [Array1<f32>; 2]| f64::from(a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt().max(f32::MIN_POSITIVE));
    let stretch = |[a, b]: [Array1<f32>; 2]| f64::from(b.dot(&b) / a.dot(&a).max(f32::MIN_POSITIVE)).sqrt();
    let usual = mean((0..classes.len()).flat_map(|class| others(class).map(move |other| stretch(steps(class, other)))));
    let astray = (0..classes.len()).find(|&class| {
        mean(others(class).map(|other| cosine(steps(class, other)))) < LEAST_ALIGNMENT
            || others(class).any(|other| stretch(steps(class, other)) < LEAST_STRETCH * usual)
    });
    astray.map(|class| Objection::ClassUnlike(classes[class].clone()))
}

/// The mean features of each class.
fn means(features: ArrayView2<f32>, labels: &[usize], classes: usize) -> Array2<f32> {
    let (sizes, mut means) = (sizes(labels, classes), Array2::zeros((classes, features.ncols())));
    for (row, &label) in features.outer_iter().zip(labels) {
        means.row_mut(label).scaled_add(1.0 / sizes[label] as f32, &row);
    }
    means
}
