//! The one layer that every network is made of: a convolution, a scale and shift, and an activation.

use candle_core::{Result, Tensor, Var, bail};

use super::pass::Pass;
use crate::kernels::conv::Arithmetic;
use crate::kernels::finish::Activation;
use crate::ops::inference::{PreparedConv, last_step};
use crate::ops::{Block, Norm, Window, add};

pub(super) struct Layer {
    pub weights: Var,
    pub affine: Affine,
    pub window: Window,
    pub activation: Activation,
}

pub(super) enum Affine {
    /// `(value + bias) · scale`
    Bias {
        bias: Var,
        scale: Tensor,
    },
    BatchNorm(BatchNorm),
}

pub(super) struct BatchNorm {
    pub scale: Var,
    pub shift: Var,
    pub mean: Var,
    pub variance: Var,
    pub epsilon: f64,
    /// Pretrained statistics are kept in training: a few images would only spoil them.
    pub follows_batches: bool,
}

impl Affine {
    /// Scales, then shifts, with the running statistics folded in.
    fn folded(&self) -> Result<Tensor> {
        let (scale, shift) = match self {
            Self::Bias { bias, scale } => (scale.clone(), bias.mul(scale)?),
            Self::BatchNorm(norm) => {
                let scale = norm.scale.div(&(norm.variance.detach() + norm.epsilon)?.sqrt()?)?;
                let shift = norm.shift.sub(&norm.mean.detach().mul(&scale)?)?;
                (scale, shift)
            }
        };
        Tensor::stack(&[scale, shift], 0)
    }
}

impl BatchNorm {
    /// Moves the running statistics towards a batch's, taken over `count` values, as PyTorch does.
    fn follow(&self, statistics: &Tensor, count: usize) -> Result<()> {
        const MOMENTUM: f64 = 0.1;
        let unbiased = (statistics.get(1)? * (count as f64 / (count.max(2) - 1) as f64))?;
        for (running, batch) in [(&self.mean, statistics.get(0)?), (&self.variance, unbiased)] {
            running.set(&((running.detach() * (1.0 - MOMENTUM))? + (batch * MOMENTUM)?)?)?;
        }
        Ok(())
    }
}

impl Layer {
    /// The convolution alone, and the scales and shifts that followed it. It is for a layer that never trains.
    pub fn split(self) -> Result<(Self, Tensor)> {
        let folded = self.affine.folded()?.detach();
        let scale = folded.get(0)?.ones_like()?;
        let affine = Affine::Bias { bias: Var::from_tensor(&scale.zeros_like()?)?, scale };
        Ok((Self { affine, activation: Activation::NONE, ..self }, folded))
    }

    pub fn forward(&self, input: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        if pass.training { self.train(input, self.activation, false) } else { self.infer(input, None, false, pass) }
    }

    /// With 2×2 max pooling after the activation.
    pub fn forward_and_pool(&self, input: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        if pass.training { self.train(input, self.activation, true) } else { self.infer(input, None, true, pass) }
    }

    /// With `residual` added before the activation, which is a ReLU or none.
    pub fn forward_and_add(&self, input: &Tensor, residual: &Tensor, pass: &mut Pass) -> Result<Tensor> {
        if !pass.training {
            return self.infer(input, Some(residual), false, pass);
        }
        let sum = add(&self.train(input, Activation::NONE, false)?, residual)?;
        if self.activation == Activation::RELU { sum.relu() } else { Ok(sum) }
    }

    fn infer(&self, input: &Tensor, residual: Option<&Tensor>, pool: bool, pass: &mut Pass) -> Result<Tensor> {
        let geometry = self.window.geometry(input.dims(), self.weights.dims())?;
        pass.multiply_adds += (geometry.output_pixels() * geometry.patch_len() * geometry.out_channels) as u64;
        if pass.only_counts {
            return Tensor::zeros(&last_step(&geometry, pool)?.output_shape(), input.dtype(), input.device());
        }
        let arithmetic = Arithmetic::new(&geometry, pass.precision);
        let prepare = || PreparedConv::new(arithmetic, &geometry, &self.weights, &self.affine.folded()?);
        pass.prepared.get((self.weights.id(), arithmetic), prepare)?.apply(
            &geometry,
            input,
            residual,
            self.activation,
            pool,
        )
    }

    fn train(&self, input: &Tensor, activation: Activation, pool: bool) -> Result<Tensor> {
        let Activation::Leaky(slope) = activation else { bail!("{activation:?} has no gradient here") };
        let block = Block { window: self.window, transposed: false, norm: Norm::None, slope, pool };
        match &self.affine {
            Affine::BatchNorm(norm) if norm.follows_batches => {
                let affine = Tensor::stack(&[norm.scale.as_tensor(), norm.shift.as_tensor()], 0)?;
                let block = Block { norm: Norm::Batch, ..block };
                let (output, statistics) = block.apply_with_statistics(input, &self.weights, &affine)?;
                norm.follow(&statistics, self.window.geometry(input.dims(), self.weights.dims())?.output_pixels())?;
                Ok(output)
            }
            affine => block.apply(input, &self.weights, &affine.folded()?),
        }
    }
}
