use std::sync::Arc;

use candle_core::Tensor;
use fewshot_core::augment;
use fewshot_core::ndarray::{Array2, Axis, concatenate};
use fewshot_core::{Embedder, Image, Part, Registry, Transform};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Encoder, Error, Result, to_tensor};

/// Works on batches in parallel. Even a lone one moves to a thread of the pool, where each kernel starts at once instead
/// of waking one up.
pub(crate) fn in_batches<T: Send>(
    images: &[Image],
    size: usize,
    work: impl Fn(&[Image]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    rayon::scope(|_| images.par_chunks(size.max(1)).map(&work).collect())
}

/// An [`Encoder`] behind the transform that brings images to its size, as an [`Embedder`].
#[derive(Clone, Debug)]
pub struct EncoderEmbedder {
    encoder: Arc<dyn Encoder>,
    input: Arc<dyn Transform>,
    config: Config,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Config {
    unit_length: bool,
}

impl EncoderEmbedder {
    pub(crate) const KIND: &str = "encoder";

    /// `input` must give every image the same size, and gets the seed 0.
    pub fn new(encoder: Arc<dyn Encoder>, input: Arc<dyn Transform>) -> Self {
        Self { encoder, input, config: Config { unit_length: false } }
    }

    /// Whether each row of features is scaled to length 1.
    pub fn unit_length(self, unit_length: bool) -> Self {
        Self { config: Config { unit_length }, ..self }
    }

    /// The features of images that already have the encoder's size.
    pub(crate) fn forward(&self, images: &[Image], training: bool) -> Result<Tensor> {
        let features =
            self.encoder.forward(&to_tensor(images, self.encoder.channels(), &self.encoder.device())?, training)?;
        if !self.config.unit_length {
            return Ok(features);
        }
        Ok(features.broadcast_div(&(features.sqr()?.sum_keepdim(1)? + 1e-12)?.sqrt()?)?)
    }

    fn embed_batch(&self, images: &[Image]) -> Result<Array2<f32>> {
        let resized = images.par_iter().map(|image| self.input.apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
        let features = self.forward(&resized, false)?;
        let shape = (images.len(), features.dims2()?.1);
        let values = features.reshape(shape)?.flatten_all()?.to_vec1()?;
        Ok(Array2::from_shape_vec(shape, values).expect("reshaped above"))
    }

    pub(crate) fn load(part: &Part, registry: &Registry) -> augment::Result<Arc<dyn Embedder>> {
        let (input, encoder) = (registry.load(part.child(0)?)?, registry.load(part.child(1)?)?);
        Ok(Arc::new(Self { encoder, input, config: part.config()? }))
    }
}

impl Embedder for EncoderEmbedder {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        if images.is_empty() {
            return Ok(Array2::zeros((0, 0)));
        }
        let batches = in_batches(images, self.encoder.batch_size(), |batch| self.embed_batch(batch))?;
        let views: Vec<_> = batches.iter().map(Array2::view).collect();
        Ok(concatenate(Axis(0), &views).map_err(|_| Error::MixedSizes)?)
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Part::new(Self::KIND, &self.config)?.with_child(self.input.to_part()?).with_child(self.encoder.to_part()?))
    }
}
