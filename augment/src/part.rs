use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// Why a part could not be saved or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum PartError {
    /// The type does not implement `to_part`.
    #[error("{0} cannot be saved: implement its `to_part`")]
    NotSaveable(&'static str),
    /// The registry has no loader for a saved part.
    #[error("unknown kind of part `{0}`: add its loader to the registry")]
    UnknownKind(String),
    /// A part's config or tensors are not what its kind needs.
    #[error("the part `{kind}` is damaged: {reason}")]
    Damaged { kind: String, reason: String },
}

/// A row-major `f32` tensor in a [`Part`].
#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// As many numbers as the shape holds.
    pub data: Vec<f32>,
}

/// The saved form of a transform, embedder or head.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The name under which the [`Registry`] finds the loader.
    pub kind: String,
    /// The settings.
    pub config: serde_json::Value,
    /// The weights, by name.
    pub tensors: BTreeMap<String, Values>,
    /// The parts that this one is made of, in order.
    pub children: Vec<Part>,
}

impl Part {
    /// A part with no tensors and no children. Fails if the config cannot be written as JSON.
    pub fn new(kind: &str, config: &impl Serialize) -> Result<Self> {
        let config = serde_json::to_value(config).map_err(|error| Error::Other(error.into()))?;
        Ok(Self { kind: kind.into(), config, tensors: BTreeMap::new(), children: Vec::new() })
    }

    /// Adds a tensor.
    pub fn with_tensor(mut self, name: &str, shape: &[usize], data: Vec<f32>) -> Self {
        self.tensors.insert(name.into(), Values { shape: shape.to_vec(), data });
        self
    }

    /// Adds a child after the others.
    pub fn with_child(mut self, child: Part) -> Self {
        self.children.push(child);
        self
    }

    /// The settings, as the type that they were saved from. Fails if they are of another type.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.config).map_err(|error| self.damaged(error))
    }

    /// The tensor of this name. Fails if there is none.
    pub fn tensor(&self, name: &str) -> Result<&Values> {
        self.tensors.get(name).ok_or_else(|| self.damaged(format!("it has no tensor `{name}`")))
    }

    /// The child at this position. Fails if there is none.
    pub fn child(&self, index: usize) -> Result<&Part> {
        self.children.get(index).ok_or_else(|| self.damaged(format!("it has no child {index}")))
    }

    /// The error for a loader to return when this part makes no sense.
    pub fn damaged(&self, reason: impl ToString) -> Error {
        PartError::Damaged { kind: self.kind.clone(), reason: reason.to_string() }.into()
    }
}

type Loader<T> = Box<dyn Fn(&Part, &Registry) -> Result<Arc<T>> + Send + Sync>;

/// Loaders for saved parts, by the trait that they implement and their kind.
#[derive(Default)]
pub struct Registry {
    loaders: HashMap<(TypeId, String), Box<dyn Any + Send + Sync>>,
}

impl Registry {
    /// Adds the loader for a kind of `T`, such as `dyn Transform`, in place of any earlier one.
    pub fn register<T: ?Sized + 'static>(
        &mut self,
        kind: &str,
        loader: impl Fn(&Part, &Registry) -> Result<Arc<T>> + Send + Sync + 'static,
    ) -> &mut Self {
        let loader: Loader<T> = Box::new(loader);
        self.loaders.insert((TypeId::of::<T>(), kind.into()), Box::new(loader));
        self
    }

    /// Restores a part as a `T`. Fails if no loader of its kind is registered for `T`, or the loader fails.
    pub fn load<T: ?Sized + 'static>(&self, part: &Part) -> Result<Arc<T>> {
        let loader = self.loaders.get(&(TypeId::of::<T>(), part.kind.clone()));
        let loader = loader.and_then(|loader| loader.downcast_ref::<Loader<T>>());
        loader.ok_or_else(|| PartError::UnknownKind(part.kind.clone()))?(part, self)
    }
}
