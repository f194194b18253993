//! The same operations from candle's own, for devices that the kernels do not serve.

use candle_core::{D, Result, Tensor};

use super::{Block, Norm, Window};
use crate::kernels::finish::Activation;
use crate::kernels::geometry::Geometry;
use crate::kernels::norm::EPSILON;

/// Pads both axes, and cuts off what no window reaches: candle's gradients assume that nothing is left over.
fn padded(input: &Tensor, g: &Geometry, pad: fn(&Tensor, usize, usize, usize) -> Result<Tensor>) -> Result<Tensor> {
    (0..2).try_fold(input.clone(), |map, axis| {
        let reached = (g.output[axis] - 1) * g.stride + g.kernel[axis];
        pad(&map, axis + 1, g.padding[axis], g.padding[axis])?.narrow(axis + 1, 0, reached)
    })
}

fn channels_first(input: &Tensor, weights: &Tensor) -> Result<(Tensor, Tensor)> {
    Ok((input.permute((0, 3, 1, 2))?.contiguous()?, weights.permute((3, 2, 0, 1))?.contiguous()?))
}

pub(super) fn conv(input: &Tensor, weights: &Tensor, g: &Geometry) -> Result<Tensor> {
    let (input, weights) = channels_first(&padded(input, g, Tensor::pad_with_zeros)?, weights)?;
    input.conv2d(&weights, 0, g.stride, 1, 1)?.permute((0, 2, 3, 1))?.contiguous()
}

pub(super) fn conv_transposed(input: &Tensor, weights: &Tensor, g: &Geometry) -> Result<Tensor> {
    let (input, weights) = channels_first(input, weights)?;
    let full = input.conv_transpose2d(&weights, 0, 0, g.stride, 1)?.permute((0, 2, 3, 1))?;
    full.narrow(1, g.padding[0], g.input[0])?.narrow(2, g.padding[1], g.input[1])?.contiguous()
}

/// Combines the taps of each window, one axis after the other. candle's pooling has no padding and a wrong gradient.
fn fold_windows(padded: Tensor, g: &Geometry, combine: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    (0..2).try_fold(padded, |map, axis| {
        let map = map.contiguous()?;
        let tap = |tap: usize| {
            let positions = (0..g.output[axis]).map(|position| (position * g.stride + tap) as u32);
            map.index_select(&Tensor::from_iter(positions, map.device())?, axis + 1)
        };
        (1..g.kernel[axis]).try_fold(tap(0)?, |result, next| combine(&result, &tap(next)?)?.contiguous())
    })
}

pub(super) fn max_pool(input: &Tensor, g: &Geometry) -> Result<Tensor> {
    // A copy of the edge is as good as no padding: every window that holds it holds the edge too.
    fold_windows(padded(input, g, Tensor::pad_with_same)?, g, |a, b| a.ge(b)?.where_cond(a, b))
}

pub(super) fn mean_pool(input: &Tensor, g: &Geometry) -> Result<Tensor> {
    fold_windows(padded(input, g, Tensor::pad_with_zeros)?, g, Tensor::add)? / (g.kernel[0] * g.kernel[1]) as f64
}

pub(super) fn finish(
    input: &Tensor,
    affine: &Tensor,
    residual: Option<&Tensor>,
    activation: Activation,
) -> Result<Tensor> {
    let scaled = input.broadcast_mul(&affine.get(0)?)?.broadcast_add(&affine.get(1)?)?;
    let sum = residual.map_or(Ok(scaled.clone()), |residual| &scaled + residual)?;
    match activation {
        Activation::Leaky(slope) => sum.gt(0.0)?.where_cond(&sum, &(&sum * f64::from(slope))?),
        Activation::Gelu => sum.gelu_erf(),
    }
}

/// The block's output and statistics, from its convolution's output.
pub(super) fn finish_block(block: &Block, input: &Tensor, affine: &Tensor) -> Result<(Tensor, Tensor)> {
    let axes: &[usize] = if block.norm == Norm::Batch { &[0, 1, 2] } else { &[1, 2] };
    let mean = input.mean_keepdim(axes)?;
    let centred = input.broadcast_sub(&mean)?;
    let variance = centred.sqr()?.mean_keepdim(axes)?;
    let normalised = match block.norm {
        Norm::None => input.clone(),
        _ => centred.broadcast_div(&(&variance + EPSILON)?.sqrt()?)?,
    };
    let mut output = finish(&normalised, affine, None, Activation::Leaky(block.slope))?;
    if block.pool {
        output = max_pool(&output, &Window::new(2, 0).pooling(&output, 2)?)?;
    }
    Ok((output, Tensor::stack(&[mean.get(0)?.flatten_all()?, variance.get(0)?.flatten_all()?], 0)?.detach()))
}

pub(super) fn attention(parts: [&Tensor; 3], heads: usize) -> Result<Tensor> {
    let [queries, keys, values] = parts.map(|part| {
        let (batch, _, tokens, width) = part.dims4()?;
        part.reshape((batch, tokens, heads, width / heads))?.transpose(1, 2)?.contiguous()
    });
    candle_nn::ops::softmax(&queries?.matmul(&keys?.t()?)?, D::Minus1)?.matmul(&values?)
}
