//! Few-shot image classification with a Siamese network and k nearest neighbours.
//!
//! The network learns whether two images show the same class. A new image then takes the class of most of the training
//! images that it is most like. Those are embedded once, so classifying costs one forward pass.
//!
//! ```no_run
//! use fewshot_siamese::{Architecture, Classifier, Device, Folder, Image, Network, Siamese};
//!
//! let encoder = Network::random(Architecture::Conv4, 3, 0, &Device::Cpu)?;
//! Siamese::new(encoder).fit(&Folder::open("frames")?, None)?.save("burner.safetensors")?;
//!
//! let model = fewshot_siamese::load("burner.safetensors")?;
//! println!("{}", model.classify(&[Image::open("now.png")?])?[0].class);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The features `download`, `cuda` and `metal` are those of [`fewshot_nn`], and `report` and `video` those of [`fewshot_core`].

mod pairs;
mod similarity;

use std::path::Path;
use std::sync::Arc;

pub use fewshot_core::{self, Classifier, Dataset, Folder, Image, Memory, Model, Prediction, Progress, Registry};
pub use fewshot_nn::{self, Architecture, Device, Encoder, Error, Network, Result, Training, Weights};
use pairs::{Pairing, PairsObjective};
use similarity::Similarity;

/// Trains an [`Encoder`] and a similarity between its features on pairs of images.
///
/// ```
/// use fewshot_siamese::fewshot_core::augment::Pixels;
/// use fewshot_siamese::{Architecture, Classifier, Device, Image, Memory, Network, Siamese, Training};
///
/// let frame = |level| Image::new(16, 16, 1, Pixels::U8(vec![level; 256])).unwrap();
/// let frames = Memory::new([(frame(20), "off"), (frame(30), "off"), (frame(200), "lit"), (frame(220), "lit")]);
///
/// let encoder = Network::random(Architecture::Conv4, 3, 0, &Device::Cpu)?;
/// let model = Siamese::new(encoder).training(Training::default().size(16).epochs(2)).fit(&frames, None)?;
/// assert_eq!(model.classify(&[frame(210)])?[0].class, "lit");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Siamese {
    encoder: Arc<dyn Encoder>,
    training: Training,
    pairing: Pairing,
    neighbours: usize,
}

impl Siamese {
    /// Our defaults: every pair among 6 images from each of up to 12 classes, features of length 1, and a similarity
    /// that starts as their plain L1 distance, so that it cannot collapse.
    pub fn new(encoder: impl Encoder + 'static) -> Self {
        Self { training: encoder.training(), encoder: Arc::new(encoder), pairing: Pairing::All, neighbours: 5 }
    }

    /// The flame paper's preset: [`Training::paper`], 15 anchors with one matching and one differing image each, and two
    /// dense layers over the features' absolute difference. The encoder's last map is flattened, which gives the paper's 2,048 features for its VGG16-BN.
    pub fn paper(encoder: impl Encoder + 'static) -> Self {
        Self { pairing: Pairing::Anchored, ..Self::new(encoder.without_final_mean()).training(Training::paper()) }
    }

    /// The settings of the training loop, in place of [the encoder's own](Encoder::training).
    pub fn training(self, training: Training) -> Self {
        Self { training, ..self }
    }

    /// How many neighbours vote; 5 by default. The best-ranked of tied neighbours decides.
    pub fn neighbours(self, neighbours: usize) -> Self {
        Self { neighbours, ..self }
    }

    /// As [`fit`](Self::fit) with a validation set, in the form that the default learner takes one. Fails if `fit`
    /// would.
    pub fn fit_with_validation(self, train: &dyn Dataset, validation: &dyn Dataset) -> Result<Model> {
        self.fit(train, Some(validation))
    }

    /// Trains, keeps the weights that do best on `validation`, and embeds all of `train` as the neighbours. Fails if a
    /// setting is out of range, an image cannot be used, a class is too small for a batch, or training diverges.
    pub fn fit(self, train: &dyn Dataset, validation: Option<&dyn Dataset>) -> Result<Model> {
        let Self { encoder, training, pairing, neighbours } = self;
        if neighbours == 0 {
            return Err(Error::setting("neighbours", "it must be at least 1"));
        }
        let device = encoder.device();
        let objective = |features, seed| {
            let similarity = match pairing {
                Pairing::All => Similarity::weighted(features, &device)?,
                Pairing::Anchored => Similarity::dense(features, seed, &device)?,
            };
            Ok(PairsObjective { pairing, similarity, neighbours })
        };
        training.fit(encoder, objective, train, validation)
    }
}

/// Adds the loaders of every part that a Siamese model can hold, with networks on `device`.
pub fn register(registry: &mut Registry, device: &Device) {
    fewshot_core::register(registry);
    fewshot_nn::register(registry, device);
}

/// Opens a saved Siamese model on the CPU. For another device or your own parts, see [`register`] and [`Model::load`].
/// Fails if the file cannot be read, is damaged, has a later format or holds an unknown kind of part.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    let mut registry = Registry::default();
    register(&mut registry, &Device::Cpu);
    Ok(Model::load(path, &registry)?)
}
