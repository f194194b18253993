//! The network that translates.

use fewshot_nn::candle_core::Tensor;
use fewshot_nn::ops::{Block, Norm, Window, add, conv_transposed};
use fewshot_nn::{Result, Weight};
use serde::{Deserialize, Serialize};

use crate::framing::reframe;

/// The source is domain 0 and the target domain 1.
pub(crate) const DOMAINS: usize = 2;

/// The sizes of both networks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub size: usize,
    pub channels: usize,
    /// The channels of each network's first layer.
    pub width: usize,
    pub residual_blocks: usize,
    pub critic_layers: usize,
    /// Whether the generator starts with a learned zoom and shift.
    pub reframes: bool,
}

/// Gives the weight of a name and shape: a fresh one, or a saved one.
pub(crate) type Source<'a> = &'a mut dyn FnMut(String, &[usize]) -> Result<Weight>;

/// A weight's values, cut from the graph unless it is to learn, so that no gradient is computed for it.
pub(crate) fn values(weight: &Weight, learning: bool) -> Tensor {
    if learning { weight.value.as_tensor().clone() } else { weight.value.detach() }
}

struct Layer {
    block: Block,
    kernel: Weight,
    affine: Weight,
}

pub(crate) struct Generator {
    framing: Option<Weight>,
    down: Vec<Layer>,
    residual: Vec<[Layer; 2]>,
    up: Vec<Layer>,
    last: Weight,
}

impl Generator {
    pub fn new(Shape { channels, width, residual_blocks, reframes, .. }: Shape, source: Source) -> Result<Self> {
        let mut numbers = 0..;
        let mut layer = |side: usize, stride, [from, to]: [usize; 2], transposed, slope| -> Result<_> {
            let name = format!("generator.{}", numbers.next().unwrap_or_default());
            let shape = if transposed { [side, side, to, from] } else { [side, side, from, to] };
            let block = Block {
                window: Window::new(stride, (side - 1) / 2),
                transposed,
                norm: Norm::Instance,
                slope,
                pool: false,
            };
            Ok(Layer {
                block,
                kernel: source(format!("{name}.kernel"), &shape)?,
                affine: source(format!("{name}.affine"), &[2, to])?,
            })
        };
        let down = vec![
            layer(7, 1, [channels + DOMAINS, width], false, 0.0)?,
            layer(4, 2, [width, 2 * width], false, 0.0)?,
            layer(4, 2, [2 * width, 4 * width], false, 0.0)?,
        ];
        let pair = |_| Ok([layer(3, 1, [4 * width; 2], false, 0.0)?, layer(3, 1, [4 * width; 2], false, 1.0)?]);
        let residual = (0..residual_blocks).map(pair).collect::<Result<_>>()?;
        let up = vec![layer(4, 2, [4 * width, 2 * width], true, 0.0)?, layer(4, 2, [2 * width, width], true, 0.0)?];
        let framing = reframes.then(|| source("generator.framing".into(), &[2, 2])).transpose()?;
        Ok(Self {
            framing,
            down,
            residual,
            up,
            last: source("generator.last.kernel".into(), &[7, 7, channels, width])?,
        })
    }

    pub fn weights(&self) -> Vec<Weight> {
        let layers = self.down.iter().chain(self.residual.iter().flatten()).chain(&self.up);
        layers
            .flat_map(|layer| [&layer.kernel, &layer.affine])
            .chain([&self.last])
            .chain(&self.framing)
            .cloned()
            .collect()
    }

    /// Takes images from −1 to 1 from one domain to another, or to the same. Each has a row with a 1 at each.
    pub fn forward(&self, images: &Tensor, [from, to]: [&Tensor; 2], learning: bool) -> Result<Tensor> {
        let images = &match &self.framing {
            Some(framing) => reframe(images, &values(framing, learning), &(to - from)?.get_on_dim(1, 0)?)?,
            None => images.clone(),
        };
        let (batch, height, width, _) = images.dims4()?;
        let labels = to.reshape((batch, 1, 1, DOMAINS))?.broadcast_as((batch, height, width, DOMAINS))?;
        let through = |map: Tensor, layers: &[Layer]| {
            layers.iter().try_fold(map, |map, layer| {
                layer.block.apply(&map, &values(&layer.kernel, learning), &values(&layer.affine, learning))
            })
        };
        let mut map = through(Tensor::cat(&[images.contiguous()?, labels.contiguous()?], 3)?, &self.down)?;
        for pair in &self.residual {
            map = add(&through(map.clone(), pair)?, &map)?;
        }
        // At stride 1 this is a convolution with its kernel turned round, and far quicker onto so few channels.
        let change = conv_transposed(&through(map, &self.up)?, &values(&self.last, learning), Window::new(1, 3))?;
        Ok((images + change)?.tanh()?)
    }
}
