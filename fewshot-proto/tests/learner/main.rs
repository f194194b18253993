//! The ridge head, and the default learner on real images and pretrained weights.

mod figures;
mod pretrained;
mod ridge;

use std::path::Path;

use fewshot_core::{Confusion, Subset, classify_all, labels, mix_seed};
use fewshot_proto::{Classifier, Dataset, Folder, Model, Prediction, Progress};

fn open(folder: &str) -> Folder {
    Folder::open(Path::new(&std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data folder")).join(folder))
        .unwrap()
}

/// The images at these places of each class, after a seeded shuffle.
fn draw(set: &dyn Dataset, places: std::ops::Range<usize>, seed: u64) -> Subset<'_> {
    let mut order = Vec::from_iter(0..set.len());
    order.sort_by_key(|&image| mix_seed(seed, image as u64));
    let mut seen = vec![0; set.classes().len()];
    order.retain(|&image| {
        let seen = &mut seen[set.label(image).unwrap()];
        *seen += 1;
        places.contains(&(*seen - 1))
    });
    order.sort_unstable();
    Subset::new(set, order).unwrap()
}

fn answers(model: &Model, set: &dyn Dataset) -> Vec<Prediction> {
    classify_all(model, set, &Progress::default()).unwrap()
}

fn balanced_accuracy(model: &Model, set: &dyn Dataset, answers: &[Prediction]) -> f64 {
    assert_eq!(model.classes(), set.classes());
    let predicted: Vec<usize> = answers.iter().map(|answer| answer.label).collect();
    Confusion::new(set.classes().len(), &labels(set).unwrap(), &predicted).unwrap().balanced_accuracy()
}

fn unknown_share<'a>(answers: impl IntoIterator<Item = &'a Prediction>) -> f64 {
    mean(answers.into_iter().map(|answer| f64::from(answer.unknown)))
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}
