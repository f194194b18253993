//! A convolution with all that follows it, as one node of the graph.

use candle_core::{Result, Tensor, bail};

use super::bridge::{record, tensor, with_values};
use super::conv::{Convolution, Window};
use super::portable;
use crate::kernels::norm::{Norm, Normalised};

/// Convolution, normalisation, scale and shift, leaky ReLU and max pooling, in that order.
///
/// As one operation they keep a single intermediate result for the backward pass, which overwrites it with its
/// gradient.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// How the kernel moves.
    pub window: Window,
    /// Whether the convolution is [`conv_transposed`](super::conv_transposed).
    pub transposed: bool,
    /// Whose statistics normalise the result.
    pub norm: Norm,
    /// What negative values are multiplied by: 0 for a ReLU, 1 for no activation.
    pub slope: f32,
    /// Whether 2×2 max pooling follows.
    pub pool: bool,
}

impl Block {
    /// Runs the block. `affine` has shape `[2, channels]`: the scales, then the shifts.
    pub fn apply(&self, input: &Tensor, weights: &Tensor, affine: &Tensor) -> Result<Tensor> {
        Ok(self.apply_with_statistics(input, weights, affine)?.0)
    }

    /// Also gives, under [`Norm::Batch`], the batch's means and biased variances, as `[2, channels]`.
    pub(crate) fn apply_with_statistics(
        &self,
        input: &Tensor,
        weights: &Tensor,
        affine: &Tensor,
    ) -> Result<(Tensor, Tensor)> {
        let convolution = Convolution::new(input, weights, self.window, self.transposed)?;
        let shape @ [batch, height, width, channels] = convolution.output_shape();
        let side = if self.pool { 2 } else { 1 };
        if affine.dims() != [2, channels] || height.min(width) < side || !(0.0..=1.0).contains(&self.slope) {
            bail!("{self:?} with scales and shifts of shape {:?} does not fit a map of shape {shape:?}", affine.dims())
        }
        if !input.device().is_cpu() {
            return portable::finish_block(self, &convolution.portable(input, weights)?, affine);
        }
        let normalised = with_values([input, weights, affine], |[input, weights, affine]| {
            Normalised::new(convolution.forward(input, weights), shape, self.norm, affine, self.slope, self.pool)
        })?;
        let statistics = Tensor::from_vec(normalised.statistics(), (2, channels), input.device())?;
        let (output, shape) = (normalised.output(), [batch, height / side, width / side, channels]);
        if ![input, weights, affine].iter().any(|tensor| tensor.track_op()) {
            return Ok((tensor(output, shape)?, statistics));
        }
        let output = record([input, weights, affine], output, shape, move |[input, weights, affine], _, gradient| {
            let (gradient, of_affine) = with_values([gradient], |[gradient]| normalised.backward(gradient))?;
            let [of_input, of_weights] = convolution.backward(input, weights, &gradient)?;
            Ok((of_input, of_weights, Some(Tensor::from_vec(of_affine, affine.shape(), affine.device())?)))
        })?;
        Ok((output, statistics))
    }
}
