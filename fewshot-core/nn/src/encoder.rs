use candle_core::{Device, Tensor, Var};
use fewshot_core::augment::{self, Values};
use fewshot_core::{Image, Part};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

use crate::kernels::buffer;
use crate::{Error, Result, Training};

/// Images in one forward pass: enough to share the cost of reading the weights, few enough to stay in the cache.
pub(crate) const BATCH: usize = 8;

/// A trainable candle network that either learner can use.
///
/// [`Network`](crate::Network) has ours, and [`ModuleEncoder`](crate::ModuleEncoder) takes any from candle-nn. For the
/// speed of our kernels, build yours from [`ops`](crate::ops), and register its loader for `dyn Encoder`.
pub trait Encoder: Send + Sync {
    /// `[batch, features]` for images of shape `[batch, height, width, channels]` with values from 0 to 1.
    ///
    /// Unless `training`, a row must not depend on the other images.
    fn forward(&self, images: &Tensor, training: bool) -> Result<Tensor>;

    /// Everything that training changes, always in the same order.
    fn weights(&self) -> Vec<Weight>;

    /// Called after the weights have changed, for an encoder that keeps something derived from them.
    fn weights_changed(&self) {}

    /// The training that suits it, which a learner uses unless it is given another.
    fn training(&self) -> Training {
        Training::default()
    }

    /// The encoder with its last map flattened, as in the flame paper, if it would end in the mean of each channel.
    fn without_final_mean(self) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// 3, with grey images repeated, or 1, with colour images turned grey.
    fn channels(&self) -> usize {
        3
    }

    /// How many images suit one call of [`forward`](Self::forward) in inference. Such calls run side by side.
    fn batch_size(&self) -> usize {
        BATCH
    }

    /// Where the weights are.
    fn device(&self) -> Device {
        self.weights().first().map_or(Device::Cpu, |weight| weight.value.device().clone())
    }

    /// The saved form, which a loader in the [`Registry`](fewshot_core::Registry) restores.
    fn to_part(&self) -> fewshot_core::Result<Part> {
        Err(augment::PartError::NotSaveable(std::any::type_name::<Self>()).into())
    }
}

/// A named tensor of a network. Clones share their values.
#[derive(Clone, Debug)]
pub struct Weight {
    /// Unique within its network.
    pub name: String,
    /// The values, as `f32`.
    pub value: Var,
    /// Whether the optimiser changes it: not so for frozen weights and running statistics.
    pub trainable: bool,
}

impl Weight {
    /// A trainable weight that starts as a copy of `value`. Fails if the device does.
    pub fn new(name: impl Into<String>, value: &Tensor) -> Result<Self> {
        Ok(Self { name: name.into(), value: Var::from_tensor(&value.detach())?, trainable: true })
    }

    /// A trainable weight drawn from a normal distribution around zero. candle's own generator takes no seed on the
    /// CPU. Fails if the device does.
    pub fn normal(
        name: impl Into<String>,
        shape: &[usize],
        deviation: f32,
        seed: u64,
        device: &Device,
    ) -> Result<Self> {
        let draws = StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed)).map(|draw: f32| draw * deviation);
        let value = Var::from_vec(draws.take(shape.iter().product()).collect(), shape, device)?;
        Ok(Self { name: name.into(), value, trainable: true })
    }

    /// The trainable weight that [`save`](Self::save) put into `part` under this name. Fails if the part lacks it, or
    /// its values do not fill its shape.
    pub fn load(part: &Part, name: &str, device: &Device) -> augment::Result<Self> {
        let Values { shape, data } = part.tensor(name)?;
        if shape.iter().try_fold(1, |len, &side| side.checked_mul(len)) != Some(data.len()) {
            return Err(part.damaged(format!("`{name}` has {} values for its shape {shape:?}", data.len())));
        }
        let value = Var::from_vec(buffer::copy(data), shape.as_slice(), device).map_err(|error| part.damaged(error))?;
        Ok(Self { name: name.into(), value, trainable: true })
    }

    /// Adds weights to a part's tensors. Fails if a weight is not `f32`.
    pub fn save(weights: &[Self], part: Part) -> Result<Part> {
        weights.iter().try_fold(part, |part, Self { name, value, .. }| {
            Ok(part.with_tensor(name, value.dims(), value.flatten_all()?.to_vec1()?))
        })
    }
}

/// Images of one size as `[batch, height, width, channels]` from 0 to 1, turned grey or repeated to have `channels`.
/// Fails if there are no images, their sizes differ, or `channels` is neither 1 nor 3.
pub fn to_tensor(images: &[Image], channels: usize, device: &Device) -> Result<Tensor> {
    let size = |image: &Image| (image.width(), image.height());
    let (width, height) = images.first().map(size).ok_or(fewshot_core::Error::Empty { what: "the batch" })?;
    let mut values = Vec::with_capacity(images.len() * width * height * channels);
    for image in images {
        if size(image) != (width, height) {
            return Err(Error::MixedSizes);
        }
        let samples = image.unit_samples();
        match (image.channels(), channels) {
            (1, 1) | (3, 3) => values.extend(samples),
            (1, 3) => values.extend(samples.into_iter().flat_map(|grey| [grey; 3])),
            (3, 1) => values.extend(samples.chunks(3).map(|rgb| 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2])),
            _ => return Err(Error::setting("channels", format!("{channels} is neither 1 nor 3"))),
        }
    }
    Ok(Tensor::from_vec(values, (images.len(), height, width, channels), device)?)
}
