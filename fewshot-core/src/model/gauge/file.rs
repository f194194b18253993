use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Gauge, GaugeAccuracy};
use crate::head::Regression;
use crate::model::Recipe;
use crate::model::file::{SavedExample, container, load_examples, save_examples, take_features};
use crate::novelty::Novelty;
use crate::validate::Gallery;
use crate::{AnyModel, Part, Registry, Result};

#[derive(Serialize, Deserialize)]
struct Config {
    description: String,
    quantity: String,
    images: Vec<SavedExample>,
    values: Vec<f64>,
    false_alarm_rate: f32,
    accuracy: GaugeAccuracy,
    novelty: Novelty,
    near: f32,
}

impl Gauge {
    pub(in crate::model) const KIND: &str = "gauge";

    /// Writes the gauge to one self-contained file, as [`Model::save`](crate::Model::save) does, and fails as that does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (images, thumbnails) = save_examples(self.examples());
        let config = Config {
            description: self.recipe.description.clone(),
            quantity: self.quantity.clone(),
            images,
            values: self.values.clone(),
            false_alarm_rate: self.recipe.false_alarm_rate,
            accuracy: self.accuracy,
            novelty: self.novelty.clone(),
            near: self.near,
        };
        let part = self.recipe.save_into(Part::new(Self::KIND, &config)?, self.features.view())?;
        container::write(path.as_ref(), &part.with_child(self.head.to_part()?), &thumbnails)
    }

    /// Reads a saved gauge. Fails if the file holds another kind of model, or as [`AnyModel::load`] does.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        AnyModel::load(path, registry)?.try_into()
    }

    pub(in crate::model) fn from_part(mut part: Part, thumbnails: &[u8], registry: &Registry) -> Result<Self> {
        let Config { description, quantity, images, values, false_alarm_rate, accuracy, novelty, near } =
            part.config()?;
        let gallery = Arc::new(Gallery::without_classes(load_examples(images, thumbnails)?));
        let recipe = Recipe::load(&part, registry, description, false_alarm_rate)?;
        let features = Arc::new(take_features(&mut part, &recipe, &gallery)?);
        if values.len() != gallery.examples().len() || values.len() < 2 {
            return Err(part.damaged("its values do not fit its images").into());
        }
        let (head, limits) = (Arc::new(Regression::from_part(part.child(4)?)?), super::limits::NONE);
        Ok(Self { recipe, quantity, gallery, values, features, head, accuracy, novelty, near, limits })
    }
}
