//! The encoders. Each is defined once, as stages that serve both training and inference.

mod architecture;
mod builder;
mod dinov2;
mod inception;
mod layer;
mod pass;
mod plain;
mod resnet;

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use fewshot_core::ndarray::{Array3, Array4, ArrayView3, ArrayView4, Axis, stack};
use fewshot_core::{Image, Part, Progress, augment};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::embedder::in_batches;
use crate::encoder::BATCH;
use crate::kernels::conv::Precision;
use crate::kernels::finish::Activation;
use crate::ops::inference::finish;
use crate::ops::with_values;
use crate::{Encoder, Error, Result, Training, Weight, Weights, to_tensor};
pub use architecture::Architecture;
use builder::{Builder, Stage};
use pass::{Pass, Prepared};

/// One of our [`Architecture`]s with its weights.
///
/// It takes pixels from 0 to 1 and standardises them as its weights expect. As an [`Encoder`] it gives its last layer,
/// flattened: `pooled`, unless [`up_to`](Self::up_to) chose another.
///
/// | Architecture | Layers |
/// |---|---|
/// | Conv4, VGG16 | `block1` (the block's last ReLU), `pool1`, … `pool4` or `pool5`; `pooled` (the mean of each channel) |
/// | ResNet-18 | `stem`, `layer1` … `layer4`, `pooled` |
/// | Inception-v3 | `stem`, `Mixed_5b` … `Mixed_7c`, `Mixed_7c.branch_pool.conv`, `pooled` |
/// | DINOv2-small | `block1` (patch tokens) and `block1.cls` (the class token) … `block12.cls`, each after the final layer norm; `pooled` (the last class token) |
pub struct Network {
    config: Config,
    device: Device,
    stages: Vec<Stage>,
    /// How many stages training leaves as they are.
    frozen: usize,
    prepared: Prepared,
}

#[derive(Serialize, Deserialize)]
struct Config {
    architecture: Architecture,
    channels: usize,
    last_layer: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    int8: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Training,
    Inference,
    Counting,
}

impl Network {
    pub(crate) const KIND: &str = "network";

    /// Conv4 or VGG16-BN with seeded random weights, for images of 1 or 3 `channels`. Fails if the architecture is a
    /// pretrained one, or `channels` is another number.
    pub fn random(architecture: Architecture, channels: usize, seed: u64, device: &Device) -> Result<Self> {
        if architecture.is_pretrained() {
            return Err(Error::setting(
                "encoder",
                format!("{architecture} starts from pretrained weights, not random ones"),
            ));
        }
        if !matches!(channels, 1 | 3) {
            return Err(Error::setting("channels", format!("{channels} is neither 1 nor 3")));
        }
        let weights = plain::random_weights(architecture, channels, seed, device)?;
        Self::whole(architecture, channels, weights, device, |reason| Error::setting("encoder", reason))
    }

    /// A network with its published weights. Training changes only the last block of VGG16 and of ResNet-18, unless
    /// [`frozen_up_to`](Self::frozen_up_to) says otherwise. Fails if the weights cannot be had or are damaged, or the
    /// architecture has none.
    pub fn pretrained(
        architecture: Architecture,
        weights: &Weights,
        device: &Device,
        progress: &Progress,
    ) -> Result<Self> {
        let (path, weights) = weights.read(architecture, device, progress)?;
        let bad = |reason| Error::BadWeights { architecture, path: path.clone(), reason };
        let network = Self::whole(architecture, 3, weights, device, bad)?;
        match architecture {
            Architecture::Vgg16 => network.frozen_up_to("block4"),
            Architecture::ResNet18 => network.frozen_up_to("layer3"),
            _ => Ok(network),
        }
    }

    /// Builds every stage, and insists that this uses up the weights: a deeper relative has all of ours and more.
    fn whole(
        architecture: Architecture,
        channels: usize,
        mut weights: HashMap<String, Weight>,
        device: &Device,
        bad: impl Fn(String) -> Error,
    ) -> Result<Self> {
        let config = Config { architecture, channels, last_layer: "pooled".into(), int8: false };
        let network = Self::build(config, device, &mut |name| {
            weights.remove(name).ok_or_else(|| bad(format!("it lacks `{name}`")))
        })?;
        weights.keys().min().map_or(Ok(network), |name| Err(bad(format!("`{name}` has no place in it"))))
    }

    fn build(config: Config, device: &Device, source: &mut dyn FnMut(&str) -> Result<Weight>) -> Result<Self> {
        let mut builder = Builder::new(source, &config.last_layer);
        match config.architecture {
            Architecture::ResNet18 => resnet::build(&mut builder)?,
            Architecture::InceptionV3 => inception::build(&mut builder)?,
            Architecture::Dinov2Small => dinov2::build(&mut builder)?,
            architecture => plain::build(architecture, &mut builder)?,
        }
        let stages = builder.stages;
        let network = Self { config, device: device.clone(), stages, frozen: 0, prepared: Prepared::default() };
        network.stage_of(&network.config.last_layer)?;
        Ok(network)
    }

    pub(crate) fn load(part: &Part, device: &Device) -> augment::Result<Self> {
        let config: Config = part.config()?;
        // A GPU multiplies floats, and so would give other features than the model was fitted on.
        let device = if config.int8 { &Device::Cpu } else { device };
        let load = || {
            let network = Self::build(config, device, &mut |name| Ok(Weight::load(part, name, device)?))?;
            network.round_weights()?;
            Ok::<_, Error>(network)
        };
        load().map_err(|error| part.damaged(error))
    }

    /// Rounds any 8-bit weights now, by running a tiny image. A live camera would not wait for that.
    fn round_weights(&self) -> Result<()> {
        if self.config.int8 {
            let side = self.architecture().smallest_size();
            // A damaged file may name any number of channels, and must get an error rather than that much memory.
            self.forward(&Tensor::zeros((1, side, side, self.channels().min(3)), DType::F32, &self.device)?, false)?;
        }
        Ok(())
    }

    /// Ends the network at a layer, and drops the weights beyond it. Fails if there is no such layer.
    pub fn up_to(mut self, layer: &str) -> Result<Self> {
        self.stages.truncate(self.stage_of(layer)? + 1);
        self.config.last_layer = layer.into();
        Ok(self)
    }

    /// Keeps training from changing the weights up to a layer's block, and lets it change those beyond. Fails if there
    /// is no such layer.
    pub fn frozen_up_to(mut self, layer: &str) -> Result<Self> {
        self.frozen = self.stage_of(layer)? + 1;
        Ok(self)
    }

    /// Whether inference multiplies in 8-bit integers, which is up to three times as quick. On a GPU it never does.
    ///
    /// Features move by 5% to 15%, alike on every processor, so fit a head with the same setting as it is used with. The
    /// setting is saved with the network, which then always opens on the CPU. Its weights stay in `f32`.
    pub fn int8(mut self, int8: bool) -> Self {
        self.config.int8 = int8 && self.device.is_cpu();
        self
    }

    /// Which network this is.
    pub fn architecture(&self) -> Architecture {
        self.config.architecture
    }

    /// The names of the layers, from the input on.
    pub fn layers(&self) -> Vec<String> {
        self.stages.iter().flat_map(|stage| stage.layers.clone()).collect()
    }

    /// For images of one size, each layer's maps as `[image, row, column, channel]`. Layers beyond the last are not
    /// run. Fails if there is no such layer, or the images are none, too small or of several sizes.
    pub fn feature_maps(&self, images: &[Image], layers: &[impl AsRef<str> + Sync]) -> Result<Vec<Array4<f32>>> {
        let maps = self.summarise_maps(images, layers, |_, map| map.to_owned())?;
        let join = |layer: usize| {
            let views = Vec::from_iter(maps.iter().map(|of_image| Array3::view(&of_image[layer])));
            stack(Axis(0), &views).map_err(|_| Error::MixedSizes)
        };
        (0..layers.len()).into_par_iter().map(join).collect()
    }

    /// For each image and layer, what `summary` makes of the layer's position in `layers` and its map. The maps are not
    /// copied or kept, so this is quicker than [`feature_maps`](Self::feature_maps). Fails as that does.
    pub fn summarise_maps<T: Send>(
        &self,
        images: &[Image],
        layers: &[impl AsRef<str> + Sync],
        summary: impl Fn(usize, ArrayView3<f32>) -> T + Sync,
    ) -> Result<Vec<Vec<T>>> {
        let size = |image: &Image| (image.width(), image.height());
        let first = images.first().ok_or(fewshot_core::Error::Empty { what: "the batch" })?;
        if images.iter().any(|image| size(image) != size(first)) {
            return Err(Error::MixedSizes);
        }
        let batches = in_batches(images, self.batch_size(), |images| {
            let maps =
                self.run(&to_tensor(images, self.channels(), &self.device)?, layers, Purpose::Inference)?.into_maps();
            let of_layer = |(layer, maps): (usize, &Tensor)| {
                let shape = maps.dims4()?;
                with_values([&maps.to_device(&Device::Cpu)?], |[values]| {
                    let maps = ArrayView4::from_shape(shape, values).expect("the tensor's own shape");
                    Vec::from_iter(maps.outer_iter().map(|map| summary(layer, map))).into_iter()
                })
            };
            let mut layers: Vec<_> = maps.par_iter().enumerate().map(of_layer).collect::<candle_core::Result<_>>()?;
            Ok(Vec::from_iter(images.iter().map(|_| layers.iter_mut().filter_map(Iterator::next).collect())))
        })?;
        Ok(batches.into_iter().flatten().collect())
    }

    /// The multiply-adds that a plain implementation needs to reach a layer from one image. Fails if there is no such
    /// layer, or the size is too small.
    pub fn multiply_adds(&self, width: usize, height: usize, layer: &str) -> Result<u64> {
        let image = Tensor::zeros((1, height, width, self.channels()), DType::F32, &self.device)?;
        Ok(self.run(&image, &[layer], Purpose::Counting)?.multiply_adds)
    }

    fn stage_of(&self, layer: &str) -> Result<usize> {
        self.stages.iter().position(|stage| stage.layers.iter().any(|name| name == layer)).ok_or_else(|| {
            Error::UnknownLayer { architecture: self.architecture(), layer: layer.into(), known: self.layers() }
        })
    }

    fn precision(&self) -> Precision {
        match self.config.int8 {
            true => Precision::Bytes { has_means: self.architecture() != Architecture::Dinov2Small },
            false => Precision::Floats,
        }
    }

    fn trains(&self, stage: usize) -> bool {
        stage >= self.frozen && !matches!(self.architecture(), Architecture::InceptionV3 | Architecture::Dinov2Small)
    }

    fn run<'a>(&'a self, images: &Tensor, layers: &'a [impl AsRef<str>], purpose: Purpose) -> Result<Pass<'a>> {
        layers.iter().try_for_each(|layer| self.stage_of(layer.as_ref()).map(drop))?;
        let (_, height, width, _) = images.dims4()?;
        if self.architecture() == Architecture::Dinov2Small
            && [height, width].map(|side| side % dinov2::PATCH) != [0, 0]
        {
            let reason = format!(
                "dinov2-small would miss the edges of {width}×{height} images: use multiples of {}",
                dinov2::PATCH
            );
            return Err(Error::setting("size", reason));
        }
        let mut pass = Pass::new(&self.prepared, [height, width], layers.iter().map(AsRef::as_ref));
        (pass.precision, pass.only_counts) = (self.precision(), purpose == Purpose::Counting);
        let mut map = self.standardise(images)?;
        for (index, stage) in self.stages.iter().enumerate() {
            if pass.is_done() {
                break;
            }
            pass.training = purpose == Purpose::Training && self.trains(index);
            map = (stage.forward)(&map, &mut pass).map_err(|error| match self.architecture().smallest_size() {
                least if height.min(width) < least => Error::setting(
                    "size",
                    format!("{} needs {least} pixels a side, not {width}×{height}", self.architecture()),
                ),
                _ => error.into(),
            })?;
            stage.layers.last().inspect(|layer| pass.offer(layer, &map));
        }
        Ok(pass)
    }

    fn standardise(&self, images: &Tensor) -> candle_core::Result<Tensor> {
        let Some([mean, deviation]) = self.architecture().standardisation() else { return Ok(images.clone()) };
        let affine = [deviation.map(f32::recip), [0, 1, 2].map(|channel| -mean[channel] / deviation[channel])];
        finish(images, &Tensor::new(&affine, images.device())?, Activation::NONE)
    }
}

impl Encoder for Network {
    fn forward(&self, images: &Tensor, training: bool) -> Result<Tensor> {
        let purpose = if training { Purpose::Training } else { Purpose::Inference };
        Ok(self.run(images, &[&self.config.last_layer], purpose)?.into_maps()[0].flatten_from(1)?)
    }

    fn weights(&self) -> Vec<Weight> {
        let of_stage = |(index, stage): (usize, &Stage)| {
            let trains = self.trains(index);
            stage
                .weights
                .clone()
                .into_iter()
                .map(move |weight| Weight { trainable: weight.trainable && trains, ..weight })
        };
        self.stages.iter().enumerate().flat_map(of_stage).collect()
    }

    fn weights_changed(&self) {
        self.weights()
            .iter()
            .filter(|weight| weight.trainable)
            .for_each(|weight| self.prepared.forget(weight.value.id()));
    }

    fn training(&self) -> Training {
        match self.architecture() {
            Architecture::Conv4 | Architecture::Vgg16Bn => Training::default(),
            // At its published size it would take a tenth of a second a frame.
            Architecture::Vgg16 => Training::fine_tuning(),
            architecture => Training::fine_tuning().size(architecture.input_size()),
        }
    }

    fn without_final_mean(mut self) -> Self {
        let last_map = self.layers().into_iter().rfind(|layer| layer.starts_with("pool") && layer != "pooled");
        if let Some(layer) = last_map.filter(|_| self.config.last_layer == "pooled") {
            self = self.up_to(&layer).expect("it is one of the layers");
        }
        self
    }

    fn channels(&self) -> usize {
        self.config.channels
    }

    fn batch_size(&self) -> usize {
        // Bytes are quick to read, so it matters more that one image's maps stay in the cache.
        if self.precision() == Precision::Floats { BATCH } else { 1 }
    }

    fn device(&self) -> Device {
        self.device.clone()
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Weight::save(&self.weights(), Part::new(Self::KIND, &self.config)?)?)
    }
}
