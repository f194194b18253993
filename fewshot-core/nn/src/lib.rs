//! Image encoders on fast CPU kernels for candle, and the training loop that the few-shot learners share.
//!
//! Most programs need only `fewshot-proto` or `fewshot-siamese`, which re-export what they use from here. Come here for
//! features of your own choosing, or to put your own [`Encoder`] under a learner.
//!
//! ```
//! use fewshot_core::augment::{Image, Pixels};
//! use fewshot_nn::{Architecture, Device, Network};
//!
//! // `Network::pretrained` gives VGG16, ResNet-18, Inception-v3 and DINOv2 in the same way.
//! let network = Network::random(Architecture::Conv4, 3, 0, &Device::Cpu)?;
//! let image = Image::new(48, 32, 1, Pixels::U8(vec![128; 48 * 32]))?;
//! let maps = network.feature_maps(&[image], &["block2", "pooled"])?;
//! assert_eq!(maps[0].dim(), (1, 16, 24, 64));
//! assert_eq!(maps[1].dim(), (1, 1, 1, 64));
//! # Ok::<(), fewshot_nn::Error>(())
//! ```
//!
//! # Features
//!
//! - `download` (on by default) fetches pretrained [`Weights`] from Hugging Face.
//! - `cuda` and `metal` turn on candle's back ends, for a [`Device`] other than the CPU.

mod embedder;
mod encoder;
mod error;
mod extractor;
mod kernels;
mod module;
mod network;
pub mod ops;
#[cfg(test)]
mod testing;
mod train;
mod weights;

use std::sync::Arc;

pub use candle_core::{self, Device};
pub use candle_nn;
pub use embedder::EncoderEmbedder;
pub use encoder::{Encoder, Weight, to_tensor};
pub use error::{Error, Result};
pub use extractor::Extractor;
use fewshot_core::Registry;
pub use kernels::buffer::keep_freed_memory;
pub use module::ModuleEncoder;
pub use network::{Architecture, Network};
// What the learners and the translator build on. It is not for applications.
#[doc(hidden)]
pub use train::{Adam, Checkpoint, Objective, Score};
pub use train::{Schedule, Training, Validation};
pub use weights::Weights;

fewshot_core::augment::debug_as_name!(dyn Encoder + '_, ModuleEncoder, Network);

/// Adds the loaders of this crate's parts, which put their weights on `device`.
pub fn register(registry: &mut Registry, device: &Device) {
    let [for_network, for_encoder] = [device.clone(), device.clone()];
    registry
        .register(EncoderEmbedder::KIND, EncoderEmbedder::load)
        .register(Network::KIND, move |part, _| Network::load(part, &for_network).map(Arc::new))
        .register::<dyn Encoder>(Network::KIND, move |part, _| Ok(Arc::new(Network::load(part, &for_encoder)?)));
}
