//! The network that judges whether an image is real, and of which domain.

use fewshot_nn::candle_core::{DType, Tensor};
use fewshot_nn::ops::{Block, Norm, Window, conv, conv_transposed, linear};
use fewshot_nn::{Result, Weight};

use crate::generator::{DOMAINS, Shape, Source, values};

const LAYER: Block = Block { window: Window::new(2, 1), transposed: false, norm: Norm::None, slope: 0.01, pool: false };
const PATCH_WINDOW: Window = Window::new(1, 1);

pub(crate) struct Critic {
    /// Each layer's kernel and bias.
    layers: Vec<[Weight; 2]>,
    patch_head: Weight,
    domain_head: Weight,
}

impl Critic {
    pub fn new(Shape { size, mut channels, width, critic_layers, .. }: Shape, source: Source) -> Result<Self> {
        let mut layers = Vec::new();
        for index in 0..critic_layers {
            let kernel = source(format!("critic.{index}.kernel"), &[4, 4, channels, width << index])?;
            channels = width << index;
            layers.push([kernel, source(format!("critic.{index}.bias"), &[channels])?]);
        }
        let patch_head = source("critic.patch.kernel".into(), &[3, 3, channels, 1])?;
        let domain_head = source("critic.domain.kernel".into(), &[(size >> critic_layers).pow(2) * channels, DOMAINS])?;
        Ok(Self { layers, patch_head, domain_head })
    }

    pub fn weights(&self) -> Vec<Weight> {
        self.layers.iter().flatten().chain([&self.patch_head, &self.domain_head]).cloned().collect()
    }

    /// The input, then each layer's output.
    fn maps(&self, images: &Tensor, learning: bool) -> Result<Vec<Tensor>> {
        let mut maps = vec![images.clone()];
        for (index, [kernel, bias]) in self.layers.iter().enumerate() {
            let affine = Tensor::stack(&[bias.value.ones_like()?, values(bias, learning)], 0)?;
            maps.push(LAYER.apply(&maps[index], &values(kernel, learning), &affine)?);
        }
        Ok(maps)
    }

    /// For each image: how real each patch looks, and the logits of its domain.
    pub fn forward(&self, images: &Tensor, learning: bool) -> Result<(Tensor, Tensor)> {
        let top = &self.maps(images, learning)?[self.layers.len()];
        let patches = conv(top, &values(&self.patch_head, learning), PATCH_WINDOW)?;
        Ok((patches, linear(&top.flatten_from(1)?, &values(&self.domain_head, learning))?))
    }

    /// The mean of `(‖∂ Σ patches / ∂ image‖ − 1)²`.
    ///
    /// candle cannot differentiate a gradient, so the gradient is built here as a forward graph. A leaky ReLU's slope is
    /// constant almost everywhere, which leaves transposed convolutions and fixed masks.
    pub fn gradient_penalty(&self, images: &Tensor) -> Result<Tensor> {
        let maps = self.maps(&images.detach(), false)?;
        let (batch, rows, columns, _) = maps[self.layers.len()].dims4()?;
        let ones = Tensor::ones((batch, rows, columns, 1), DType::F32, images.device())?;
        let mut gradient = conv_transposed(&ones, &self.patch_head.value, PATCH_WINDOW)?;
        for ([kernel, _], output) in self.layers.iter().zip(&maps[1..]).rev() {
            let slope = f64::from(LAYER.slope);
            let slopes = output.gt(0.0)?.to_dtype(DType::F32)?.affine(1.0 - slope, slope)?;
            gradient = conv_transposed(&(gradient * slopes)?, &kernel.value, LAYER.window)?;
        }
        let lengths = (gradient.flatten_from(1)?.sqr()?.sum(1)? + 1e-12)?.sqrt()?;
        Ok((lengths - 1.0)?.sqr()?.mean_all()?)
    }
}

#[cfg(test)]
mod tests {
    use fewshot_nn::Device;

    use super::*;

    fn waves(shape: &[usize]) -> Result<Tensor> {
        let count = shape.iter().product::<usize>();
        let values = (0..count).map(|index| (0.5 * ((index * index) as f64 * 0.37 + count as f64).sin()) as f32);
        Ok(Tensor::from_iter(values, &Device::Cpu)?.reshape(shape)?)
    }

    #[test]
    fn the_penalty_and_its_gradients_match_pytorchs_double_backward() -> Result<()> {
        let shape = Shape { size: 12, channels: 1, width: 2, residual_blocks: 0, critic_layers: 2, reframes: false };
        let critic = Critic::new(shape, &mut |name, shape| Weight::new(name, &waves(shape)?))?;
        let penalty = critic.gradient_penalty(&waves(&[3, 12, 12, 1])?)?;
        let gradients = penalty.backward()?;
        let kernels = critic.weights().into_iter().filter(|weight| weight.value.rank() == 4);
        let ours: Vec<_> =
            [penalty].into_iter().chain(kernels.map(|kernel| gradients.get(&kernel.value).unwrap().clone())).collect();

        let lines: Vec<_> = include_str!("../fixtures/penalty.txt").lines().collect();
        assert_eq!(lines.len(), ours.len());
        for (ours, line) in ours.iter().zip(lines) {
            let expected = Tensor::from_iter(line.split(' ').map(|value| value.parse::<f32>().unwrap()), &Device::Cpu)?;
            let length = |vector: Tensor| vector.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>();
            assert!(length((ours.flatten_all()? - &expected)?)? < 1e-4 * length(expected)?);
        }
        Ok(())
    }
}
