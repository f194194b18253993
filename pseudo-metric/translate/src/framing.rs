//! A learned zoom and shift between the two domains.
//!
//! Convolutions see only a neighbourhood, so a generator that should enlarge an object draws around it instead. This
//! gives it the four numbers that do the job.

use fewshot_nn::Result;
use fewshot_nn::candle_core::{DType, Tensor};

/// Adam moves every weight at about the same pace, and these have much further to go than a kernel's.
const PACE: f64 = 5.0;

/// Resamples each image bilinearly. `framing` has a row for each axis: the logarithm of its zoom, and its shift.
/// `directions` is 1 for an image that goes into the source domain, −1 for one that leaves it, and 0 for one that stays.
pub(crate) fn reframe(images: &Tensor, framing: &Tensor, directions: &Tensor) -> Result<Tensor> {
    // Each round resamples the rows, and then swaps them with the columns.
    (0..2).try_fold(images.clone(), |images, axis| {
        let side = images.dim(1)?;
        let amounts = directions.unsqueeze(1)?.broadcast_mul(&(framing.get(axis)? * PACE)?)?;
        let (scale, half_shift) =
            (amounts.narrow(1, 0, 1)?.neg()?.exp()?, (amounts.narrow(1, 1, 1)? * (side as f64 / 8.0))?);
        let centre = (side - 1) as f64 / 2.0;
        let places = (Tensor::arange(0, side as u32, images.device())?.to_dtype(DType::F32)? - centre)?;
        // Half of the shift on each side of the zoom makes the opposite direction an exact inverse.
        let sampled = places.broadcast_add(&half_shift)?.broadcast_mul(&scale)?.broadcast_add(&half_shift)?;
        let shares = (1.0 - sampled.clamp(-centre, centre)?.unsqueeze(2)?.broadcast_sub(&places)?.abs()?)?.relu()?;
        Ok(shares
            .matmul(&images.contiguous()?.flatten_from(2)?)?
            .reshape(images.shape())?
            .transpose(1, 2)?
            .contiguous()?)
    })
}

#[cfg(test)]
mod tests {
    use fewshot_nn::Device;

    use super::*;

    #[test]
    fn a_ramp_is_stretched_one_way_shrunk_the_other_and_kept_within_a_domain() -> Result<()> {
        let ramp = Tensor::arange(0f32, 5.0, &Device::Cpu)?.reshape((1, 1, 5, 1))?.repeat((3, 2, 1, 1))?;
        let twice_as_wide = Tensor::new(&[[0.0, 0.0], [2f32.ln() / PACE as f32, 0.0]], &Device::Cpu)?;
        let rows = reframe(&ramp, &twice_as_wide, &Tensor::new(&[1f32, -1.0, 0.0], &Device::Cpu)?)?;
        let expected = [[1f32, 1.5, 2.0, 2.5, 3.0], [0.0, 0.0, 2.0, 4.0, 4.0], [0.0, 1.0, 2.0, 3.0, 4.0]];
        let errors = (rows.get_on_dim(1, 1)?.squeeze(2)? - Tensor::new(&expected, &Device::Cpu)?)?;
        assert!(errors.abs()?.max_all()?.to_scalar::<f32>()? < 1e-5);
        Ok(())
    }
}
