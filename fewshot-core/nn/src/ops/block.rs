//! A convolution with all that follows it, as one node of the graph.

use std::sync::Arc;

use candle_core::{Result, Tensor, bail};

use super::bridge::with_values;
use super::conv::{Convolution, Window};
use super::graph::{record, used_up};
use super::portable;
use crate::kernels::accumulate;
use crate::kernels::norm::{Norm, Normalised};
use crate::kernels::recycling::recycle;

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
    /// Runs the block. `affine` has shape `[2, channels]`: the scales, then the shifts. Fails if the shapes do not fit
    /// together.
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
        let through_convolution = convolution.backward(input, weights);
        let normalised = Arc::new(normalised);
        let lent = Arc::downgrade(&normalised);
        let remake = Arc::new(move || Some(lent.upgrade()?.output()));
        let output = record([input, weights, affine], output, shape, Some(remake), move |gradient| {
            let (before_norm, of_affine) = Arc::into_inner(normalised).ok_or_else(used_up)?.backward(&gradient);
            recycle(gradient);
            let [of_input, of_weights, _] = through_convolution(before_norm)?;
            Ok([of_input, of_weights, Some(of_affine)])
        })?;
        Ok((output, statistics))
    }
}

/// The sum of two maps of one shape, as in a residual block. It trains faster than candle's `+`. Fails if the shapes do
/// not fit together.
pub fn add(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !a.device().is_cpu() || a.dims() != b.dims() {
        return a + b;
    }
    let sum = with_values([a, b], |[a, b]| {
        let mut sum = a.to_vec();
        accumulate(&mut sum, b);
        sum
    })?;
    record([a, b, b], sum, a.dims4()?.into(), None, |gradient| Ok([Some(gradient.clone()), Some(gradient), None]))
}
