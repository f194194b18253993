//! A model as a tree of parts, saved, loaded and changed in place.

mod container;

use std::path::Path;
use std::sync::Arc;

use ndarray::Array3;
use serde::{Deserialize, Serialize};

use super::fit::checked_rate;
use super::{History, Model, Recipe};
use crate::atomic::Lock;
use crate::augment::{self, Intake, PartError, Pixels};
use crate::novelty::{Appearance, Judge, Novelty, TRAINING};
use crate::validate::{Calibration, Gallery, Trial, Validation};
use crate::{Classifier, Error, Example, Image, Part, Registry, Result, Support, Transform};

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
type SavedExample = (String, usize, Option<usize>, [u8; 3], Appearance);

impl Model {
    /// Writes the model to one self-contained file. Until that is whole, any earlier file stays as it was.
    ///
    /// The same model always gives the same bytes. Fails if a part has no `to_part`, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut thumbnails = Vec::new();
        let example = |Example { id, label, group, thumbnail, appearance, .. }: &Example| {
            let Pixels::U8(samples) = thumbnail.pixels() else { unreachable!("thumbnails have 8 bits") };
            thumbnails.extend_from_slice(samples);
            let shape = [thumbnail.width(), thumbnail.height(), thumbnail.channels()].map(|length| length as u8);
            (id.clone(), *label, *group, shape, *appearance)
        };
        let recipe = &self.recipe;
        let config = Config {
            description: recipe.description.clone(),
            classes: self.classes().to_vec(),
            images: self.examples().iter().map(example).collect(),
            conditions: self.examples().iter().map(|example| example.conditions).collect(),
            guesses: (0..self.examples().len()).filter(|&image| self.examples()[image].is_guess).collect(),
            validation: self.validation.iter().flat_map(|set| set.trials.clone()).collect(),
            false_alarm_rate: recipe.false_alarm_rate,
            calibration: self.calibration.clone(),
            novelty: self.novelty.clone(),
            history: recipe.history.clone(),
            embedder_knows_images: Some(recipe.embedder_knows_images),
        };
        let list = |transforms: &[Arc<dyn Transform>]| {
            transforms.iter().try_fold(Part::new("list", &())?, |list, transform| {
                transform.to_part().map(|part| list.with_child(part))
            })
        };
        let features = self.support.all();
        let mut model = Part::new("model", &config)?
            .with_tensor("support", features.shape(), features.iter().copied().collect())
            .with_child(recipe.intake.to_part()?)
            .with_child(list(&recipe.corrections)?)
            .with_child(list(&recipe.views)?)
            .with_child(recipe.embedder.to_part()?)
            .with_child(self.head().to_part()?);
        if let Some(Validation { features, .. }) = self.validation.as_deref() {
            model = model.with_tensor("validation", features.shape(), features.iter().copied().collect());
        }
        container::write(path.as_ref(), &model, &thumbnails)
    }

    /// Reads a saved model. The registry must know the kind of each of its parts: see [`register`](super::register).
    /// Fails if the file cannot be read, is damaged, has a later format or holds an unknown kind of part.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        let path = path.as_ref();
        let (part, thumbnails) = container::read(path)?;
        Self::from_part(part, &thumbnails, registry).map_err(|error| match error {
            Error::Part(PartError::UnknownKind(_)) | Error::Other(_) => error,
            _ => container::damaged(path, error),
        })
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
        let path = path.as_ref().canonicalize().map_err(Error::io(path.as_ref()))?;
        let _lock = Lock::beside(&path)?;
        let model = change(Self::load(&path, registry)?)?;
        model.save(&path)?;
        Ok(model)
    }

    fn from_part(mut part: Part, mut thumbnails: &[u8], registry: &Registry) -> Result<Self> {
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
        let mut conditions = conditions.into_iter();
        let mut are_guesses = (0..).map(|image| guesses.binary_search(&image).is_ok());
        let example = |(id, label, group, shape, appearance): SavedExample| {
            let [width, height, channels] = shape.map(usize::from);
            let samples = thumbnails.split_off(..width * height * channels).unwrap_or_default();
            let thumbnail = Image::new(width, height, channels, Pixels::U8(samples.to_vec()))?;
            let (conditions, is_guess) = (conditions.next().unwrap_or(TRAINING), are_guesses.next() == Some(true));
            Ok(Example { id, label, group, conditions, is_guess, thumbnail, appearance })
        };
        let gallery = Gallery::new(classes.clone(), images.into_iter().map(example).collect::<Result<_>>()?);
        let list = |index| -> augment::Result<Vec<_>> {
            part.child(index)?.children.iter().map(|child| registry.load::<dyn Transform>(child)).collect()
        };
        let recipe = Recipe {
            intake: Arc::unwrap_or_clone(registry.load::<Intake>(part.child(0)?)?),
            corrections: list(1)?,
            views: list(2)?,
            embedder: registry.load(part.child(3)?)?,
            false_alarm_rate: checked_rate(false_alarm_rate)?,
            embedder_knows_images: embedder_knows_images.unwrap_or(!history.epochs.is_empty()),
            description,
            history,
        };
        let head = registry.load(part.child(4)?)?;
        let features = part.tensors.remove("support").and_then(|values| {
            let shape = (recipe.views.len() + 1, gallery.examples().len(), *values.shape.last()?);
            Array3::from_shape_vec(shape, values.data).ok()
        });
        let features = features.ok_or_else(|| part.damaged("its support features do not fit its images and views"))?;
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
