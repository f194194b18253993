use std::sync::Arc;

use fewshot_core::augment::{self, Pixels, Resize};
use fewshot_core::{Image, Part, Registry, Transform};
use fewshot_nn::candle_core::Tensor;
use fewshot_nn::{Device, Result, Weight, to_tensor};
use serde::{Deserialize, Serialize};

use crate::generator::{Generator, Shape};

const KIND: &str = "fixed-point-gan";

/// The generator at one checkpoint: a [`Transform`] into the source domain.
///
/// It resizes the whole frame to the size that it was trained at, and keeps the frame's depth.
pub struct Translator {
    config: Config,
    generator: Generator,
    device: Device,
}

fewshot_core::augment::debug_as_name!(Translator);

#[derive(Serialize, Deserialize)]
struct Config {
    shape: Shape,
    step: usize,
}

impl Translator {
    pub(crate) fn new(shape: Shape, step: usize, generator: Generator, device: &Device) -> Self {
        Self { config: Config { shape, step }, generator, device: device.clone() }
    }

    /// The steps of training behind it.
    pub fn step(&self) -> usize {
        self.config.step
    }

    /// One picture with the images in a row, and their translations below them. Fails if there are no images, or
    /// translating fails.
    pub fn sample_sheet(&self, images: &[Image]) -> Result<Image> {
        let before = self.input(images)?;
        let rows = Tensor::stack(&[&before, &self.translate(&before)?], 0)?;
        to_image(&rows.transpose(1, 2)?.flatten(2, 3)?.flatten(0, 1)?, &Pixels::U8(Vec::new()))
    }

    fn input(&self, images: &[Image]) -> Result<Tensor> {
        let Shape { size, channels, .. } = self.config.shape;
        let resized =
            images.iter().map(|image| Resize::new(size, size).apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
        signed(&resized, channels, &self.device)
    }

    fn translate(&self, images: &Tensor) -> Result<Tensor> {
        let source = Tensor::new(&[[1f32, 0.0]], &self.device)?.repeat((images.dim(0)?, 1))?;
        self.generator.forward(images, [&(1.0 - &source)?, &source], false)
    }

    fn load(part: &Part, device: &Device) -> Result<Self> {
        let Config { shape, step } = part.config()?;
        shape.check()?;
        let generator = Generator::new(shape, &mut |name, _| Ok(Weight::load(part, &name, device)?))?;
        Ok(Self::new(shape, step, generator, device))
    }
}

impl Transform for Translator {
    fn apply(&self, image: &Image, _seed: u64) -> augment::Result<Image> {
        let translate =
            || to_image(&self.translate(&self.input(std::slice::from_ref(image))?)?.squeeze(0)?, image.pixels());
        translate().map_err(|error| augment::Error::Other(error.into()))
    }

    fn to_part(&self) -> augment::Result<Part> {
        Weight::save(&self.generator.weights(), Part::new(KIND, &self.config)?)
            .map_err(|error| augment::Error::Other(error.into()))
    }
}

/// Adds the loader of a [`Translator`], which puts its weights on `device`.
pub fn register(registry: &mut Registry, device: &Device) {
    let device = device.clone();
    registry.register::<dyn Transform>(KIND, move |part, _| {
        Ok(Arc::new(Translator::load(part, &device).map_err(|error| part.damaged(error))?))
    });
}

/// Images of one size, from −1 to 1.
pub(crate) fn signed(images: &[Image], channels: usize, device: &Device) -> Result<Tensor> {
    Ok(to_tensor(images, channels, device)?.affine(2.0, -1.0)?)
}

/// With samples of the same kind as `like`.
fn to_image(signed: &Tensor, like: &Pixels) -> Result<Image> {
    let (height, width, channels) = signed.dims3()?;
    let unit = signed.affine(0.5, 0.5)?.flatten_all()?.to_vec1::<f32>()?;
    let pixels = match like {
        Pixels::U8(_) => Pixels::U8(unit.iter().map(|value| (value * 255.0).round() as u8).collect()),
        Pixels::U16(_) => Pixels::U16(unit.iter().map(|value| (value * 65535.0).round() as u16).collect()),
        Pixels::F32(_) => Pixels::F32(unit),
    };
    Ok(Image::new(width, height, channels, pixels)?)
}
