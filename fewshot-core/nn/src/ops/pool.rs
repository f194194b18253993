//! Pooling.

use candle_core::{Result, Tensor};

use super::bridge::{tensor, with_values};
use super::graph::{keep, record};
use super::{Window, portable};
use crate::kernels::geometry::Geometry;
use crate::kernels::pool as kernel;

pub(super) fn geometry(input: &Tensor, side: usize, window: Window) -> Result<Geometry> {
    let channels = input.dims4()?.3;
    window.geometry(input.dims(), &[side, side, channels, channels])
}

/// The largest value in each `side × side` window. Padding never wins.
pub fn max_pool(input: &Tensor, side: usize, window: Window) -> Result<Tensor> {
    let geometry = geometry(input, side, window)?;
    if !input.device().is_cpu() {
        return portable::max_pool(input, &geometry);
    }
    let output = with_values([input], |[input]| kernel::max(&geometry, input))?;
    let kept = keep(input);
    record([input; 3], output, geometry.output_shape(), None, move |gradient| {
        let of_input = |[input]: [&[f32]; 1]| kernel::max_gradient(&geometry, input, &gradient);
        Ok([Some(with_values([&kept()?], of_input)?), None, None])
    })
}

/// The mean of each `side × side` window, with padding counted as zeros.
pub(crate) fn mean_pool(input: &Tensor, side: usize, window: Window) -> Result<Tensor> {
    let geometry = geometry(input, side, window)?;
    if !input.device().is_cpu() || input.track_op() {
        return portable::mean_pool(input, &geometry);
    }
    tensor(with_values([input], |[input]| kernel::mean(&geometry, input))?, geometry.output_shape())
}
