//! Learns image classes from a few examples.
//!
//! [`Learner`] is the one to start with. It combines frozen pretrained encoders with a closed-form head, and chooses
//! its own settings from the training images. A folder holds one subfolder of images for each class.
//!
//! ```no_run
//! use fewshot_proto::{Classifier, Folder, Image, Learner};
//!
//! Learner::default().fit(&Folder::open("frames/train")?)?.save("monitor.safetensors")?;
//!
//! let model = fewshot_proto::load("monitor.safetensors")?;
//! let answer = &model.classify(&[Image::open("frame.png")?])?[0];
//! println!("{} {:.2}, unknown: {}", answer.class, answer.confidence, answer.unknown);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Prototypical`] trains an encoder instead, from random or pretrained weights. [`Ridge`], the default learner's
//! head, also works over any [`Embedder`] through [`Model::params`].
//!
//! This crate re-exports all of `fewshot-core`, so it is the only dependency that a program needs.
//!
//! # Features
//!
//! - `report` and `video` (on by default) are those of [`fewshot_core`].
//! - `download` (on by default) fetches pretrained [`Weights`] from Hugging Face.
//! - `cuda` and `metal` turn on candle's back ends, for a [`Device`] other than the CPU.

mod learner;
mod prototypical;

use std::path::Path;
use std::sync::Arc;

pub use fewshot_core::augment::{Blend, Intake, Lookback, RawFormat, RawFrame, Region, TimeWindow};
#[cfg(feature = "report")]
pub use fewshot_core::report::Page;
pub use fewshot_core::stream::Stream;
pub use fewshot_core::{self, *};
pub use fewshot_nn::{
    self, Architecture, Device, Encoder, Error, Extractor, ModuleEncoder, Network, Result, Training, Weights,
    candle_core, candle_nn, keep_freed_memory, ops,
};
pub use learner::Learner;
use learner::{PatchEmbedder, PooledEmbedder, WorstPatches};
pub use prototypical::*;

/// Adds the loaders of every part that this crate's models are made of. Networks put their weights on `device`.
pub fn register(registry: &mut Registry, device: &Device) {
    fewshot_core::register(registry);
    fewshot_nn::register(registry, device);
    registry.register::<dyn Embedder>(PooledEmbedder::KIND, |part, all| Ok(Arc::new(PooledEmbedder::load(part, all)?)));
    registry.register::<dyn Embedder>(PatchEmbedder::KIND, |part, all| Ok(Arc::new(PatchEmbedder::load(part, all)?)));
    registry.register::<dyn Embedder>(WorstPatches::KIND, |part, all| Ok(Arc::new(WorstPatches::load(part, all)?)));
}

/// Reads a saved model, to run on the CPU. For another device or your own parts, see [`register`] and [`Model::load`].
/// Fails if the file cannot be read, is damaged, has a later format or holds an unknown kind of part.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    Ok(load_any(path)?.try_into()?)
}

/// As [`load`], for a model of whichever kind: `let gauge: Gauge = load_any(path)?.try_into()?`. Fails as `load` does.
pub fn load_any(path: impl AsRef<Path>) -> Result<AnyModel> {
    let mut registry = Registry::default();
    register(&mut registry, &Device::Cpu);
    Ok(AnyModel::load(path, &registry)?)
}
