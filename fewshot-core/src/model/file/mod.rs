//! A model as a tree of parts, saved, loaded and changed in place.

pub(super) mod container;

use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, ArrayView3};
use serde::{Deserialize, Serialize};

use super::fit::checked_rate;
use super::{AnyModel, History, Model, Recipe};
use crate::augment::{self, Intake, Pixels};
use crate::novelty::{Appearance, Judge, Novelty, TRAINING};
use crate::validate::{Calibration, Gallery, Trial, Validation};
use crate::{Classifier, Example, Image, Part, Registry, Result, Support, Transform};

#[derive(Serialize, Deserialize)]
struct Config {
    description: String,
    classes: Vec<String>,
    images: Vec<SavedExample>,
    /// One for each image. Format 1 knew only the training conditions.
    #[serde(default)]
    conditions: Vec<usize>,
    /// The images whose classes are guesses, in order.
    #[serde(default)]
    guesses: Vec<usize>,
    #[serde(default)]
    validation: Vec<Trial>,
    false_alarm_rate: f32,
    calibration: Calibration,
    novelty: Novelty,
    history: History,
    /// Format 1 lacks it, and meant it wherever there are training curves.
    #[serde(default)]
    embedder_knows_images: Option<bool>,
}

/// The id, label, group, thumbnail's width, height and channels, and appearance. A tuple, to keep the header small.
pub(super) type SavedExample = (String, usize, Option<usize>, [u8; 3], Appearance);

impl Model {
    /// Writes the model to one self-contained file. Until that is whole, any earlier file stays as it was.
    ///
    /// The same model always gives the same bytes. Fails if a part has no `to_part`, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (images, thumbnails) = save_examples(self.examples());
        let recipe = &self.recipe;
        let config = Config {
            description: recipe.description.clone(),
            classes: self.classes().to_vec(),
            images,
            conditions: self.examples().iter().map(|example| example.conditions).collect(),
            guesses: (0..self.examples().len()).filter(|&image| self.examples()[image].is_guess).collect(),
            validation: self.validation.iter().flat_map(|set| set.trials.clone()).collect(),
            false_alarm_rate: recipe.false_alarm_rate,
            calibration: self.calibration.clone(),
            novelty: self.novelty.clone(),
            history: recipe.history.clone(),
            embedder_knows_images: Some(recipe.embedder_knows_images),
        };
        let mut model =
            recipe.save_into(Part::new("model", &config)?, self.support.all())?.with_child(self.head().to_part()?);
        if let Some(Validation { features, .. }) = self.validation.as_deref() {
            model = model.with_tensor("validation", features.shape(), features.iter().copied().collect());
        }
        container::write(path.as_ref(), &model, &thumbnails)
    }

    /// Reads a saved model. The registry must know the kind of each of its parts: see [`register`](super::register).
    /// Fails if the file cannot be read, is damaged, has a later format, or holds another kind of model or an unknown
    /// kind of part.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        AnyModel::load(path, registry)?.try_into()
    }

    /// Loads the model at `path`, changes it and saves it, while other calls for that file wait their turn.
    ///
    /// The lock is held on an empty hidden file beside the model, and ends with the process at the latest. Fails if
    /// loading, `change` or saving does, and the file then stays as it was.
    pub fn update(
        path: impl AsRef<Path>,
        registry: &Registry,
        change: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        AnyModel::update(path, registry, |any| Ok(change(any.try_into()?)?.into()))?.try_into()
    }

    pub(super) fn from_part(mut part: Part, thumbnails: &[u8], registry: &Registry) -> Result<Self> {
        let Config {
            description,
            classes,
            images,
            conditions,
            guesses,
            validation: trials,
            false_alarm_rate,
            calibration,
            novelty,
            history,
            embedder_knows_images,
        } = part.config()?;
        let mut examples = load_examples(images, thumbnails)?;
        examples.iter_mut().zip(conditions).for_each(|(example, conditions)| example.conditions = conditions);
        for (image, example) in examples.iter_mut().enumerate() {
            example.is_guess = guesses.binary_search(&image).is_ok();
        }
        let gallery = Gallery::new(classes.clone(), examples);
        let embedder_knows_images = embedder_knows_images.unwrap_or(!history.epochs.is_empty());
        let recipe =
            Recipe { embedder_knows_images, history, ..Recipe::load(&part, registry, description, false_alarm_rate)? };
        let head = registry.load(part.child(4)?)?;
        let features = take_features(&mut part, &recipe, &gallery)?;
        let support = Arc::new(Support::with_views(classes, features, gallery.labels())?);
        let mut validation = None;
        if !trials.is_empty() {
            // Format 1 kept one view, as a matrix.
            let values = part.tensor("validation")?.data.clone();
            let views = values.len() / (trials.len() * support.dimensions());
            let features = Array3::from_shape_vec((views.max(1), trials.len(), support.dimensions()), values).ok();
            let labels_fit = trials.iter().all(|trial| trial.label < support.classes().len());
            let features = (features.filter(|_| labels_fit))
                .ok_or_else(|| part.damaged("its validation set does not fit its classes and features"))?;
            validation = Some(Arc::new(Validation { trials, features }));
        }
        let judge = Judge::new(head, &support, &gallery.conditions(0..gallery.examples().len()))?;
        Ok(Self { recipe, support, gallery: Arc::new(gallery), validation, judge, calibration, novelty })
    }
}

impl Recipe {
    /// Adds the features of the model's images, and its first four children.
    pub(super) fn save_into(&self, model: Part, features: ArrayView3<f32>) -> Result<Part> {
        let list = |transforms: &[Arc<dyn Transform>]| {
            transforms.iter().try_fold(Part::new("list", &())?, |list, transform| {
                transform.to_part().map(|part| list.with_child(part))
            })
        };
        Ok(model
            .with_tensor("support", features.shape(), features.iter().copied().collect())
            .with_child(self.intake.to_part()?)
            .with_child(list(&self.corrections)?)
            .with_child(list(&self.views)?)
            .with_child(self.embedder.to_part()?))
    }

    pub(super) fn load(model: &Part, registry: &Registry, description: String, false_alarm_rate: f32) -> Result<Self> {
        let list = |index| -> augment::Result<Vec<_>> {
            model.child(index)?.children.iter().map(|child| registry.load::<dyn Transform>(child)).collect()
        };
        Ok(Self {
            intake: Arc::unwrap_or_clone(registry.load::<Intake>(model.child(0)?)?),
            corrections: list(1)?,
            views: list(2)?,
            false_alarm_rate: checked_rate(false_alarm_rate)?,
            description,
            ..Self::new(registry.load(model.child(3)?)?)
        })
    }
}

/// Takes the features of a model's images out of its part, as views × images × dimensions.
pub(super) fn take_features(model: &mut Part, recipe: &Recipe, gallery: &Gallery) -> Result<Array3<f32>> {
    let features = model.tensors.remove("support").and_then(|values| {
        let shape = (recipe.views.len() + 1, gallery.examples().len(), *values.shape.last()?);
        Array3::from_shape_vec(shape, values.data).ok()
    });
    Ok(features.ok_or_else(|| model.damaged("its support features do not fit its images and views"))?)
}

/// The examples for the header, and their thumbnails end to end.
pub(super) fn save_examples(examples: &[Example]) -> (Vec<SavedExample>, Vec<u8>) {
    let mut thumbnails = Vec::new();
    let example = |Example { id, label, group, thumbnail, appearance, .. }: &Example| {
        let Pixels::U8(samples) = thumbnail.pixels() else { unreachable!("thumbnails have 8 bits") };
        thumbnails.extend_from_slice(samples);
        let shape = [thumbnail.width(), thumbnail.height(), thumbnail.channels()].map(|length| length as u8);
        (id.clone(), *label, *group, shape, *appearance)
    };
    (examples.iter().map(example).collect(), thumbnails)
}

pub(super) fn load_examples(saved: Vec<SavedExample>, mut thumbnails: &[u8]) -> Result<Vec<Example>> {
    let example = |(id, label, group, shape, appearance): SavedExample| {
        let [width, height, channels] = shape.map(usize::from);
        let samples = thumbnails.split_off(..width * height * channels).unwrap_or_default();
        let thumbnail = Image::new(width, height, channels, Pixels::U8(samples.to_vec()))?;
        Ok(Example { id, label, group, conditions: TRAINING, is_guess: false, thumbnail, appearance })
    };
    saved.into_iter().map(example).collect()
}
