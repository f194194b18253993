//! Compares settings by the calibrated log loss of held-out images, which is far steadier than their accuracy.

use fewshot_core::ndarray::{Array2, Array3, Axis};
use fewshot_core::{Gallery, Head, Result, Support, calibrate, mix_seed, spread_over_classes};

use super::recipe::Recipe;
use crate::Ridge;

/// About the most images that settings are compared on, and the most classes that they are drawn from.
const MOST_IMAGES: usize = 320;
const MOST_CLASSES: usize = 40;
/// How much lower the loss of any other recipe or head must be, to displace the first.
const MARGIN: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    pub(super) loss: f64,
    pub(super) accuracy: f64,
}

/// The images that settings are compared on, in the folds that the model will be calibrated on.
pub(super) struct Search {
    /// Ascending positions in the training set.
    pub(super) images: Vec<usize>,
    classes: Vec<String>,
    labels: Vec<usize>,
    /// Positions in `images` to fit on and to hold out.
    splits: Vec<(Vec<usize>, Vec<usize>)>,
}

impl Search {
    pub(super) fn new(gallery: &Gallery, seed: u64) -> Self {
        let (all_labels, mut classes) = (gallery.labels(), Vec::from_iter(0..gallery.classes().len()));
        let mut images = Vec::from_iter(0..all_labels.len());
        if images.len() > MOST_IMAGES {
            classes.sort_by_key(|&class| mix_seed(seed, class as u64));
            classes.truncate(MOST_CLASSES);
            classes.sort_unstable();
            images.retain(|&image| classes.contains(&all_labels[image]));
            images.sort_by_key(|&image| mix_seed(seed, image as u64));
            let kept = spread_over_classes(images.iter().map(|&image| all_labels[image]), MOST_IMAGES / classes.len());
            images = kept.into_iter().map(|position| images[position]).collect();
            images.sort_unstable();
        }
        let labels: Vec<usize> =
            images.iter().map(|&image| classes.partition_point(|&c| c < all_labels[image])).collect();
        let positions =
            |set: Vec<usize>| Vec::from_iter(set.iter().filter_map(|image| images.binary_search(image).ok()));
        let has_every_class = |set: &[usize]| (0..classes.len()).all(|class| set.iter().any(|&i| labels[i] == class));
        let splits = gallery.folds().splits().map(|(kept, held_out)| (positions(kept), positions(held_out)));
        let splits = splits.filter(|(kept, held_out)| has_every_class(kept) && !held_out.is_empty()).collect();
        let classes = classes.iter().map(|&class| gallery.classes()[class].clone()).collect();
        Self { images, classes, labels, splits }
    }

    /// Whether any image can be held out.
    pub(super) fn is_possible(&self) -> bool {
        !self.splits.is_empty()
    }

    /// Cross-validates a head on the features of [`images`](Self::images), as views × images × dimensions.
    pub(super) fn assess(&self, head: &Ridge, features: Array3<f32>) -> Result<Outcome> {
        let support = Support::with_views(self.classes.clone(), features, self.labels.clone())?;
        let (mut scores, mut labels) = (Array2::zeros((0, self.classes.len())), Vec::new());
        for (kept, held_out) in &self.splits {
            let found =
                head.refit(&support.select(kept)?)?.scores(support.features().select(Axis(0), held_out).view())?;
            scores.append(Axis(0), found.view()).expect("one column a class");
            labels.extend(held_out.iter().map(|&image| self.labels[image]));
        }
        let right =
            scores.outer_iter().zip(&labels).filter(|(row, label)| row.iter().all(|&score| score <= row[**label]));
        let accuracy = right.count() as f64 / labels.len().max(1) as f64;
        Ok(Outcome { loss: calibrate(scores.view(), &labels).1, accuracy })
    }

    /// The best of the recipes, given their features, with its head and outcome.
    pub(super) fn best(
        &self,
        recipes: &[Recipe],
        features: impl Fn(&Recipe) -> Result<Array2<f32>>,
    ) -> Result<(usize, Ridge, Outcome)> {
        let mut all = Vec::new();
        for (index, recipe) in recipes.iter().enumerate() {
            let features = features(recipe)?.insert_axis(Axis(0));
            for (rank, head) in recipe.heads().into_iter().enumerate() {
                let outcome = self.assess(&head, features.clone())?;
                let handicap = MARGIN * (index.min(1) + rank.min(1)) as f64;
                all.push((outcome.loss + handicap, (index, head, outcome)));
            }
        }
        Ok(all.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a recipe").1)
    }
}
