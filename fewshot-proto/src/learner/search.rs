//! Compares settings on held-out images: by the calibrated log loss of classes, which is far steadier than their
//! accuracy, or by the error of a quantity.

use fewshot_core::ndarray::{Array2, Array3, s};
use fewshot_core::stats::{evenly, spread_over_classes};
use fewshot_core::validate::{Gallery, Levels, Split, calibrate, held_out_scores};
use fewshot_core::{Head, Result, Support, mix_seed};

use super::recipe::Recipe;
use crate::Ridge;

/// About the most images that settings are compared on, and the most classes that they are drawn from.
const MOST_IMAGES: usize = 320;
const MOST_CLASSES: usize = 40;
/// How much lower the loss of any other recipe or head must be, to displace the first.
pub(super) const MARGIN: f64 = 0.02;
/// The rise in the loss at which a disturbance is taken to blur the classes together.
const MOST_HARM: f64 = 0.1;
/// The same for a quantity, as a factor on its error.
const MOST_ERROR_GROWTH: f64 = 1.25;

#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    /// For a quantity, the error as a share of the values' standard deviation.
    pub(super) loss: f64,
    /// For a quantity, R².
    pub(super) accuracy: f64,
}

/// The images that settings are compared on, in the folds that the model will be calibrated on.
pub(super) struct Search {
    /// Ascending positions in the training set.
    pub(super) images: Vec<usize>,
    target: Target,
}

enum Target {
    /// The splits are positions in `images` to fit on and to hold out.
    Classes {
        classes: Vec<String>,
        labels: Vec<usize>,
        splits: Vec<Split>,
    },
    Quantity(Levels),
}

impl Search {
    pub(super) fn of_classes(gallery: &Gallery, seed: u64) -> Self {
        let (all_labels, mut classes) = (gallery.labels(), Vec::from_iter(0..gallery.classes().len()));
        let mut images = Vec::from_iter(0..all_labels.len());
        if images.len() > MOST_IMAGES {
            classes.sort_by_key(|&class| mix_seed(seed, class as u64));
            classes.truncate(MOST_CLASSES);
            classes.sort_unstable();
            images.retain(|&image| classes.contains(&all_labels[image]));
            images.sort_by_key(|&image| mix_seed(seed, image as u64));
            let labels = images.iter().map(|&image| all_labels[image]);
            let kept = spread_over_classes(labels, gallery.classes().len(), MOST_IMAGES / classes.len());
            images = kept.into_iter().map(|position| images[position]).collect();
            images.sort_unstable();
        }
        let labels: Vec<usize> =
            images.iter().map(|&image| classes.partition_point(|&c| c < all_labels[image])).collect();
        let positions =
            |set: Vec<usize>| Vec::from_iter(set.iter().filter_map(|image| images.binary_search(image).ok()));
        let has_every_class = |set: &[usize]| (0..classes.len()).all(|class| set.iter().any(|&i| labels[i] == class));
        let splits = gallery.splits().into_iter().map(|(kept, held_out)| (positions(kept), positions(held_out)));
        let splits = splits.filter(|(kept, held_out)| has_every_class(kept) && !held_out.is_empty()).collect();
        let classes = classes.iter().map(|&class| gallery.classes()[class].clone()).collect();
        Self { images, target: Target::Classes { classes, labels, splits } }
    }

    pub(super) fn of_quantity(gallery: &Gallery, values: &[f64]) -> Result<Self> {
        let images = evenly(0..values.len(), MOST_IMAGES);
        Ok(Self { target: Target::Quantity(Levels::new(gallery, values)?.select(&images)), images })
    }

    /// Whether any image can be held out.
    pub(super) fn is_possible(&self) -> bool {
        !matches!(&self.target, Target::Classes { splits, .. } if splits.is_empty())
    }

    pub(super) fn is_of_classes(&self) -> bool {
        matches!(self.target, Target::Classes { .. })
    }

    /// Whether no rival could displace a first choice with this loss, even if it were right about every image.
    pub(super) fn is_unbeatable(&self, loss: f64, views: usize) -> bool {
        let Target::Classes { classes, labels, .. } = &self.target else { return loss < MARGIN };
        let labels = labels.repeat(views);
        let perfect =
            Array2::from_shape_fn((labels.len(), classes.len()), |(row, class)| f32::from(labels[row] == class));
        loss < calibrate(perfect.view(), &labels).1 + MARGIN
    }

    /// Cross-validates a head on the features of [`images`](Self::images), as views × images × dimensions. It learns
    /// from every view, and is scored on the first `scored`.
    pub(super) fn assess(&self, head: &Ridge, features: Array3<f32>, scored: usize) -> Result<Outcome> {
        match &self.target {
            Target::Classes { classes, labels, splits } => {
                let support = Support::with_views(classes.clone(), features, labels.clone())?;
                let (scores, images) = held_out_scores(head, &support, splits, scored)?;
                let labels = Vec::from_iter(images.into_iter().map(|image| labels[image]));
                Ok(Outcome { loss: calibrate(scores.view(), &labels).1, accuracy: accuracy(&scores, &labels) })
            }
            Target::Quantity(levels) => {
                let loss = levels.relative_error(&levels.errors(head, features.view(), scored)?);
                Ok(Outcome { loss, accuracy: 1.0 - loss * loss })
            }
        }
    }

    /// Whether a second, disturbed view can still be read, given the outcome without it.
    pub(super) fn survives(&self, head: &Ridge, features: Array3<f32>, undisturbed: Outcome) -> Result<bool> {
        let most = match &self.target {
            Target::Quantity(_) => MOST_ERROR_GROWTH * undisturbed.loss + MARGIN,
            Target::Classes { .. } if self.is_possible() => undisturbed.loss + MOST_HARM,
            // With nothing to hold out, each disturbed image must at least stay in its own class.
            Target::Classes { classes, labels, .. } => {
                let plain = Support::new(classes.clone(), features.slice(s![0, .., ..]).to_owned(), labels.clone())?;
                return Ok(accuracy(&head.refit(&plain)?.scores(features.slice(s![1, .., ..]))?, labels) >= 0.9);
            }
        };
        Ok(self.assess(head, features, 2)?.loss < most)
    }

    /// The best of the recipes, given their features in each view, with its head and outcome. The loss of the first
    /// is multiplied by `favour`.
    pub(super) fn best(
        &self,
        recipes: &[Recipe],
        favour: f64,
        features: impl Fn(&Recipe) -> Result<Array3<f32>>,
    ) -> Result<(usize, Ridge, Outcome)> {
        let mut all = Vec::new();
        for (index, recipe) in recipes.iter().enumerate() {
            let features = features(recipe)?;
            for (rank, head) in recipe.heads().into_iter().enumerate() {
                let outcome = self.assess(&head, features.clone(), features.dim().0)?;
                let handicap = MARGIN * (index.min(1) + rank.min(1)) as f64;
                all.push((outcome.loss * if index == 0 { favour } else { 1.0 } + handicap, (index, head, outcome)));
            }
        }
        Ok(all.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a recipe").1)
    }
}

fn accuracy(scores: &Array2<f32>, labels: &[usize]) -> f64 {
    let right = scores.outer_iter().zip(labels).filter(|(row, label)| row.iter().all(|&score| score <= row[**label]));
    right.count() as f64 / labels.len().max(1) as f64
}
