//! Assembles a network's stages from named weights.

use candle_core::{Tensor, Var};

use super::layer::{Affine, BatchNorm, Layer};
use super::pass::Pass;
use crate::kernels::finish::Activation;
use crate::ops::Window;
use crate::ops::inference::channel_means;
use crate::{Result, Weight};

type Forward = Box<dyn Fn(&Tensor, &mut Pass) -> candle_core::Result<Tensor> + Send + Sync>;

/// The unit in which a network is cut short or frozen.
pub(super) struct Stage {
    /// The layers that it offers. The last is its output, unless it offers something else under that name.
    pub layers: Vec<String>,
    pub weights: Vec<Weight>,
    pub forward: Forward,
}

pub(super) struct Builder<'a> {
    source: &'a mut dyn FnMut(&str) -> Result<Weight>,
    /// Stages after the one with this layer are skipped, and need no weights.
    last_layer: &'a str,
    taken: Vec<Weight>,
    pub stages: Vec<Stage>,
}

impl<'a> Builder<'a> {
    pub fn new(source: &'a mut dyn FnMut(&str) -> Result<Weight>, last_layer: &'a str) -> Self {
        Self { source, last_layer, taken: Vec::new(), stages: Vec::new() }
    }

    pub fn stage<F>(&mut self, layers: &[&str], build: impl FnOnce(&mut Self) -> Result<F>) -> Result<()>
    where
        F: Fn(&Tensor, &mut Pass) -> candle_core::Result<Tensor> + Send + Sync + 'static,
    {
        if !self.stages.last().is_some_and(|stage| stage.layers.iter().any(|layer| layer == self.last_layer)) {
            let forward = Box::new(build(self)?);
            let layers = layers.iter().map(|&layer| layer.into()).collect();
            self.stages.push(Stage { layers, weights: std::mem::take(&mut self.taken), forward });
        }
        Ok(())
    }

    /// The stage that ends every convolutional network: each channel's mean over the whole map.
    pub fn pooled(&mut self) -> Result<()> {
        self.stage(&["pooled"], |_| Ok(|map: &Tensor, _: &mut Pass| channel_means(map)))
    }

    pub fn weight(&mut self, name: &str) -> Result<Var> {
        let weight = Weight { trainable: !name.contains(".running_"), ..(self.source)(name)? };
        self.taken.push(weight.clone());
        Ok(weight.value)
    }

    /// A convolution or linear layer with a bias, its result multiplied by `scale` before the activation.
    pub fn biased(
        &mut self,
        name: &str,
        window: Window,
        scale: Option<Tensor>,
        activation: Activation,
    ) -> Result<Layer> {
        let (weights, bias) = (self.weight(&format!("{name}.weight"))?, self.weight(&format!("{name}.bias"))?);
        let scale = scale.unwrap_or(bias.ones_like()?).broadcast_as(bias.shape())?;
        Ok(Layer { weights, affine: Affine::Bias { bias, scale }, window, activation })
    }

    /// A convolution, a batch norm and a ReLU.
    pub fn normed(
        &mut self,
        [conv, norm]: [&str; 2],
        window: Window,
        epsilon: f64,
        follows_batches: bool,
    ) -> Result<Layer> {
        let weights = self.weight(&format!("{conv}.weight"))?;
        let [scale, shift, mean, variance] =
            ["weight", "bias", "running_mean", "running_var"].map(|part| self.weight(&format!("{norm}.{part}")));
        let norm =
            BatchNorm { scale: scale?, shift: shift?, mean: mean?, variance: variance?, epsilon, follows_batches };
        Ok(Layer { weights, affine: Affine::BatchNorm(norm), window, activation: Activation::RELU })
    }
}
