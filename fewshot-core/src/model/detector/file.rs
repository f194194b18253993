use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, ArrayView3};
use serde::{Deserialize, Serialize};

use super::fit::SAMPLED;
use super::{Detector, Sample};
use crate::model::Recipe;
use crate::model::file::{SavedExample, container, load_examples, save_examples};
use crate::novelty::Bank;
use crate::validate::Gallery;
use crate::{AnyModel, Classifier, Part, Registry, Result};

#[derive(Serialize, Deserialize)]
struct Config {
    description: String,
    classes: Vec<String>,
    images: Vec<SavedExample>,
    conditions: Vec<usize>,
    false_alarm_rate: f32,
    place_weight: f32,
    samples: Vec<Sample>,
}

impl Detector {
    pub(in crate::model) const KIND: &str = "detector";

    /// Writes the detector to one self-contained file, as [`Model::save`](crate::Model::save) does, and fails as that does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (images, thumbnails) = save_examples(self.examples());
        let config = Config {
            description: self.recipe.description.clone(),
            classes: self.classes().to_vec(),
            images,
            conditions: self.examples().iter().map(|example| example.conditions).collect(),
            false_alarm_rate: self.recipe.false_alarm_rate,
            place_weight: self.place_weight,
            samples: self.samples.to_vec(),
        };
        let values = self.samples.iter().flat_map(|sample| sample.patches.iter().copied()).collect();
        let shape = (self.samples.len(), SAMPLED, self.bank.width().unwrap_or_default());
        let samples = Array3::from_shape_vec(shape, values).expect("samples have one shape");
        let part = self.recipe.save_into(Part::new(Self::KIND, &config)?, samples.view())?;
        container::write(path.as_ref(), &part.with_child(self.bank.to_part()?), &thumbnails)
    }

    /// Reads a saved detector. Fails if the file holds another kind of model, or as [`AnyModel::load`] does.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        AnyModel::load(path, registry)?.try_into()
    }

    pub(in crate::model) fn from_part(part: Part, thumbnails: &[u8], registry: &Registry) -> Result<Self> {
        let Config { description, classes, images, conditions, false_alarm_rate, place_weight, mut samples } =
            part.config()?;
        let mut examples = load_examples(images, thumbnails)?;
        examples.iter_mut().zip(conditions).for_each(|(example, conditions)| example.conditions = conditions);
        let bank = Bank::from_part(part.child(4)?)?.renumbered(|owner| (owner < examples.len()).then_some(owner));
        let is_whole = bank.size() > 0
            && examples.iter().all(|example| example.label < classes.len())
            && samples.iter().all(|sample| sample.image < examples.len() && sample.distances.len() == SAMPLED);
        let shape = (samples.len(), SAMPLED, bank.width().unwrap_or_default());
        let patches = (ArrayView3::from_shape(shape, &part.tensor("support")?.data).ok().filter(|_| is_whole))
            .ok_or_else(|| part.damaged("its patches do not fit its images"))?;
        samples.iter_mut().zip(patches.outer_iter()).for_each(|(sample, patches)| sample.patches = patches.to_owned());
        let recipe = Recipe::load(&part, registry, description, false_alarm_rate)?;
        let empty = Self::empty(recipe, Gallery::new(classes, examples), place_weight);
        Ok(Self { bank: Arc::new(bank), samples: Arc::new(samples), ..empty }.calibrated())
    }
}
