//! ResNet-18, with timm's names for the weights.

use candle_core::Tensor;

use super::builder::Builder;
use super::layer::Layer;
use super::pass::Pass;
use crate::Result;
use crate::kernels::finish::Activation;
use crate::kernels::norm::EPSILON;
use crate::ops::{Window, max_pool};

pub(super) fn build(builder: &mut Builder) -> Result<()> {
    builder.stage(&["stem"], |builder| {
        let layer = builder.normed(["conv1", "bn1"], Window::new(2, 3), EPSILON, false)?;
        Ok(move |input: &Tensor, pass: &mut Pass| max_pool(&layer.forward(input, pass)?, 3, Window::new(2, 1)))
    })?;
    for (name, stride) in [("layer1", 1), ("layer2", 2), ("layer3", 2), ("layer4", 2)] {
        builder.stage(&[name], |builder| {
            let first = Residual::new(builder, &format!("{name}.0"), stride)?;
            let second = Residual::new(builder, &format!("{name}.1"), 1)?;
            Ok(move |input: &Tensor, pass: &mut Pass| second.forward(&first.forward(input, pass)?, pass))
        })?;
    }
    builder.pooled()
}

struct Residual {
    first: Layer,
    second: Layer,
    shortcut: Option<Layer>,
}

impl Residual {
    fn new(builder: &mut Builder, name: &str, stride: usize) -> Result<Self> {
        let mut layer = |conv, norm, window| {
            builder.normed([&format!("{name}.{conv}"), &format!("{name}.{norm}")], window, EPSILON, false)
        };
        let first = layer("conv1", "bn1", Window::new(stride, 1))?;
        let second = layer("conv2", "bn2", Window::new(1, 1))?;
        let shortcut =
            (stride > 1).then(|| layer("downsample.0", "downsample.1", Window::new(stride, 0))).transpose()?;
        Ok(Self { first, second, shortcut: shortcut.map(|layer| Layer { activation: Activation::NONE, ..layer }) })
    }

    fn forward(&self, input: &Tensor, pass: &mut Pass) -> candle_core::Result<Tensor> {
        let shortcut = self.shortcut.as_ref().map_or(Ok(input.clone()), |layer| layer.forward(input, pass))?;
        self.second.forward_and_add(&self.first.forward(input, pass)?, &shortcut, pass)
    }
}
