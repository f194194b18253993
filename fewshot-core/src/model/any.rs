//! A saved model of whichever kind.

use std::path::Path;
use std::sync::Arc;

use super::file::container;
use super::{Detector, Gauge, Model, ModelError};
use crate::atomic::Lock;
use crate::augment::{Intake, PartError};
use crate::{Classifier, Error, Example, Registry, Result};

/// What a model file holds, for programs that take any.
#[derive(Clone, Debug)]
pub enum AnyModel {
    /// A classifier.
    Classes(Model),
    /// A reader of a quantity.
    Quantity(Gauge),
    /// A detector of anything that is not normal.
    Normal(Detector),
}

/// Evaluates the same expression on the model of whichever kind.
macro_rules! each {
    ($any:expr, $model:ident => $body:expr) => {
        match $any {
            AnyModel::Classes($model) => $body,
            AnyModel::Quantity($model) => $body,
            AnyModel::Normal($model) => $body,
        }
    };
}

impl AnyModel {
    /// Reads a saved model. The registry must know the kind of each of its parts: see [`register`](super::register).
    /// Fails if the file cannot be read, is damaged, has a later format or holds an unknown kind of part.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        let path = path.as_ref();
        let (part, thumbnails) = container::read(path)?;
        let loaded = match &*part.kind {
            Gauge::KIND => Gauge::from_part(part, &thumbnails, registry).map(Self::from),
            Detector::KIND => Detector::from_part(part, &thumbnails, registry).map(Self::from),
            _ => Model::from_part(part, &thumbnails, registry).map(Self::from),
        };
        loaded.map_err(|error| match error {
            Error::Part(PartError::UnknownKind(_)) | Error::Other(_) => error,
            _ => container::damaged(path, error),
        })
    }

    /// See [`Model::save`], which fails in the same ways.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        each!(self, model => model.save(path))
    }

    /// See [`Model::update`], which fails in the same ways.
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

    /// What each frame passes first.
    pub fn intake(&self) -> &Intake {
        each!(self, model => model.intake())
    }

    /// The training images.
    pub fn examples(&self) -> &[Example] {
        each!(self, model => model.examples())
    }

    /// See [`Model::remove_image`], which fails in the same ways.
    pub fn remove_image(&self, id: &str) -> Result<Self> {
        each!(self, model => model.remove_image(id).map(Self::from))
    }

    /// See [`Model::with_intake`].
    pub fn with_intake(&self, fitted: Intake) -> Self {
        let mut changed = self.clone();
        each!(&mut changed, model => model.recipe.intake = fitted);
        changed
    }

    /// The model with another share of known frames that may be called unknown. Fails if it is not between 0 and 1.
    pub fn with_false_alarm_rate(&self, rate: f32) -> Result<Self> {
        each!(self, model => model.with_false_alarm_rate(rate).map(Self::from))
    }

    /// The model as a [`Stream`](crate::stream::Stream) takes it.
    pub fn classifier(&self) -> Arc<dyn Classifier> {
        each!(self, model => Arc::new(model.clone()))
    }

    fn purpose(&self) -> &'static str {
        match self {
            Self::Classes(_) => "names classes",
            Self::Quantity(_) => "reads a quantity",
            Self::Normal(_) => "detects faults from normal frames",
        }
    }
}

macro_rules! kind {
    ($variant:ident, $type:ty, $purpose:literal) => {
        impl From<$type> for AnyModel {
            fn from(model: $type) -> Self {
                Self::$variant(model)
            }
        }

        impl TryFrom<AnyModel> for $type {
            type Error = Error;

            fn try_from(any: AnyModel) -> Result<Self> {
                match any {
                    AnyModel::$variant(model) => Ok(model),
                    other => Err(ModelError::OtherKind { found: other.purpose(), needed: $purpose }.into()),
                }
            }
        }
    };
}
kind!(Classes, Model, "names classes");
kind!(Quantity, Gauge, "reads a quantity");
kind!(Normal, Detector, "detects faults from normal frames");
