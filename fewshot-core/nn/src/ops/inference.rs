//! Operations that record no gradient, and so can prepare their weights once and fuse what follows.

use candle_core::{Result, Tensor, bail};

use super::bridge::{tensor, with_all_values, with_values};
use super::{Window, portable};
use crate::kernels::attention as kernel;
use crate::kernels::conv::{Arithmetic, FrozenFilter};
use crate::kernels::finish::{Activation, Finish};
use crate::kernels::geometry::Geometry;
use crate::kernels::{buffer, pool};

/// `activation(conv(input) · scale + shift + residual)`, perhaps pooled, with weights laid out for the device.
pub(crate) struct PreparedConv {
    weights: Tensor,
    /// On the CPU only.
    filter: Option<FrozenFilter>,
    affine: Tensor,
}

impl PreparedConv {
    pub fn new(arithmetic: Arithmetic, geometry: &Geometry, weights: &Tensor, affine: &Tensor) -> Result<Self> {
        if affine.dims() != [2, geometry.out_channels] {
            bail!("scales and shifts of shape {:?} do not fit weights of shape {:?}", affine.dims(), weights.dims())
        }
        let filter = || with_values([weights], |[weights]| FrozenFilter::new(arithmetic, geometry, weights));
        let filter = weights.device().is_cpu().then(filter).transpose()?;
        Ok(Self { weights: weights.detach(), filter, affine: affine.detach() })
    }

    pub fn apply(
        &self,
        geometry: &Geometry,
        input: &Tensor,
        residual: Option<&Tensor>,
        activation: Activation,
        pool: bool,
    ) -> Result<Tensor> {
        let last = last_step(geometry, pool)?;
        if let Some(residual) = residual.filter(|residual| residual.dims() != geometry.output_shape()) {
            bail!("a residual of shape {:?} does not fit a map of shape {:?}", residual.dims(), geometry.output_shape())
        }
        let Some(filter) = &self.filter else {
            let map = portable::conv(input, &self.weights, geometry)?;
            let map = portable::finish(&map, &self.affine, residual, activation)?;
            return if pool { portable::max_pool(&map, &last) } else { Ok(map) };
        };
        let output = with_values([input, &self.affine, residual.unwrap_or(input)], |[input, affine, added]| {
            let (scale, shift) = affine.split_at(geometry.out_channels);
            filter.convolve(
                geometry,
                input,
                &Finish { scale, shift, residual: residual.map(|_| added), activation, pool },
            )
        })?;
        tensor(output, last.output_shape())
    }
}

/// The geometry that gives a layer's output: its convolution's, or that of the pooling after it.
pub(crate) fn last_step(geometry: &Geometry, pool: bool) -> Result<Geometry> {
    let last = if pool { geometry.halving() } else { *geometry };
    if last.output_pixels() == 0 {
        bail!("a map of shape {:?} is too small to pool", geometry.output_shape())
    }
    Ok(last)
}

/// `activation(input · scale + shift)`, where `affine` has the scales and then the shifts.
pub(crate) fn finish(input: &Tensor, affine: &Tensor, activation: Activation) -> Result<Tensor> {
    let shape @ [_, _, width, channels] = input.dims4()?.into();
    if !input.device().is_cpu() || input.track_op() || affine.dims() != [2, channels] || width == 0 {
        return portable::finish(input, affine, None, activation);
    }
    let output = with_values([input, affine], |[input, affine]| {
        // Three channels fill no vector, so a whole row counts as one pixel.
        let [scale, shift] = [&affine[..channels], &affine[channels..]].map(|values| values.repeat(width));
        Finish { scale: &scale, shift: &shift, residual: None, activation, pool: false }.of(input)
    })?;
    tensor(output, shape)
}

/// The mean of each channel over each whole map.
pub(crate) fn channel_means(maps: &Tensor) -> Result<Tensor> {
    if !maps.device().is_cpu() || maps.track_op() {
        return maps.mean_keepdim((1, 2));
    }
    let (_, height, width, channels) = maps.dims4()?;
    let geometry = Window::new(1, 0).geometry(maps.dims(), &[height, width, channels, channels])?;
    tensor(with_values([maps], |[maps]| pool::mean(&geometry, maps))?, geometry.output_shape())
}

/// Maps of one size, with their channels side by side.
pub(crate) fn join_channels(maps: &[Tensor]) -> Result<Tensor> {
    let (batch, height, width, _) = maps[0].dims4()?;
    let is_plain = |map: &Tensor| map.device().is_cpu() && !map.track_op() && map.dims()[..3] == [batch, height, width];
    if !maps.iter().all(is_plain) {
        return Tensor::cat(maps, 3);
    }
    let pixels = batch * height * width;
    let joined = with_all_values(maps, |maps| buffer::side_by_side(maps, pixels))?;
    let channels = joined.len() / pixels;
    tensor(joined, [batch, height, width, channels])
}

/// Normalises each token of `[batch, 1, tokens, width]`.
pub(crate) fn layer_norm(input: &Tensor, scale: &Tensor, shift: &Tensor, epsilon: f32) -> Result<Tensor> {
    let shape: [usize; 4] = input.dims4()?.into();
    if scale.dims() != &shape[3..] || shift.dims() != &shape[3..] {
        bail!("a layer norm of shapes {:?} and {:?} does not fit tokens of shape {shape:?}", scale.dims(), shift.dims())
    }
    if !input.device().is_cpu() {
        return candle_nn::ops::layer_norm_slow(input, &scale.detach(), &shift.detach(), epsilon);
    }
    tensor(
        with_values([input, scale, shift], |[input, scale, shift]| kernel::layer_norm(input, scale, shift, epsilon))?,
        shape,
    )
}

/// Self-attention over `[batch, 1, tokens, width]`. The queries are already scaled, and may be fewer than the keys.
pub(crate) fn attention(parts: [&Tensor; 3], heads: usize) -> Result<Tensor> {
    let ((batch, _, asked, width), tokens) = (parts[0].dims4()?, parts[1].dim(2)?);
    let fits = |(part, tokens): (&&Tensor, usize)| part.dims() == [batch, 1, tokens, width];
    if !parts.iter().zip([asked, tokens, tokens]).all(fits) || !width.is_multiple_of(heads) {
        bail!("{heads} heads do not fit queries, keys and values of shapes {:?}", parts.map(Tensor::dims))
    }
    if parts[0].device().is_cpu() {
        let output = with_values(parts, |parts| kernel::attention(parts, [asked, tokens], heads, width / heads))?;
        return tensor(output, [batch, 1, asked, width]);
    }
    portable::attention(parts, heads)?.transpose(1, 2)?.reshape((batch, 1, asked, width))
}
