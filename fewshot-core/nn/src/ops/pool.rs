//! Pooling.

use candle_core::{Result, Tensor};

use super::bridge::{tensor, with_values};
use super::graph::{SavedInput, record};
use super::{Window, portable};
use crate::kernels::pool as kernel;

/// The largest value in each `side × side` window. Padding never wins. Fails if the input does not have four axes, or
/// is smaller than the window.
pub fn max_pool(input: &Tensor, side: usize, window: Window) -> Result<Tensor> {
    let geometry = window.pooling(input, side)?;
    if !input.device().is_cpu() {
        return portable::max_pool(input, &geometry);
    }
    let output = with_values([input], |[input]| kernel::max(&geometry, input))?;
    let saved = SavedInput::new(input);
    record([input; 3], output, geometry.output_shape(), None, move |gradient| {
        Ok([Some(saved.read(|input| kernel::max_gradient(&geometry, input, &gradient))?), None, None])
    })
}

/// [`max_pool`] with a stride of `side`, on candle-nn's layout `[batch, channels, height, width]`.
///
/// It gives what candle's `max_pool2d` does, and the right gradient. Fails if the input does not have four axes, or is
/// smaller than the window.
pub fn max_pool2d(input: &Tensor, side: usize) -> Result<Tensor> {
    max_pool(&input.permute((0, 2, 3, 1))?.contiguous()?, side, Window::new(side, 0))?
        .permute((0, 3, 1, 2))?
        .contiguous()
}

/// The mean of each `side × side` window, with padding counted as zeros.
pub(crate) fn mean_pool(input: &Tensor, side: usize, window: Window) -> Result<Tensor> {
    let geometry = window.pooling(input, side)?;
    if !input.device().is_cpu() || input.track_op() {
        return portable::mean_pool(input, &geometry);
    }
    tensor(with_values([input], |[input]| kernel::mean(&geometry, input))?, geometry.output_shape())
}
