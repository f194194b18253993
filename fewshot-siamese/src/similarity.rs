//! The learned similarity of two feature vectors: the logit `bias + Σ weights·|a − b|`.

use fewshot_core::mix_seed;
use fewshot_nn::candle_core::{DType, Tensor};
use fewshot_nn::ops::linear;
use fewshot_nn::{Device, Result, Weight};

/// Two ways to parametrise the same function.
pub(crate) enum Similarity {
    /// A multiple of the L1 distance, with a weight for each feature that starts at 1.
    Weighted([Weight; 2]),
    /// The paper's two dense layers. Nothing stands between them, so their product is one layer.
    Dense([Weight; 4]),
}

impl Similarity {
    pub fn weighted(features: usize, device: &Device) -> Result<Self> {
        let ones = |name, shape: &[usize]| Weight::new(name, &Tensor::ones(shape, DType::F32, device)?);
        Ok(Self::Weighted([ones("similarity.weight", &[features, 1])?, ones("similarity.bias", &[1, 1])?]))
    }

    pub fn dense(features: usize, seed: u64, device: &Device) -> Result<Self> {
        const HIDDEN: usize = 512;
        // The variance of PyTorch's default for a linear layer.
        let draw = |place, name, shape: [usize; 2], inputs: usize| {
            Weight::normal(name, &shape, (3.0 * inputs as f32).sqrt().recip(), mix_seed(seed, place), device)
        };
        Ok(Self::Dense([
            draw(0, "hidden.weight", [features, HIDDEN], features)?,
            draw(1, "hidden.bias", [1, HIDDEN], features)?,
            draw(2, "output.weight", [HIDDEN, 1], HIDDEN)?,
            draw(3, "output.bias", [1, 1], HIDDEN)?,
        ]))
    }

    pub fn weights(&self) -> &[Weight] {
        match self {
            Self::Weighted(weights) => weights,
            Self::Dense(weights) => weights,
        }
    }

    /// The `[features, 1]` weights and the `[1, 1]` bias.
    pub fn folded(&self) -> Result<(Tensor, Tensor)> {
        Ok(match self {
            Self::Weighted([weights, bias]) => {
                // The L1 distance of unit vectors grows as the root of their length. These factors start equal vectors
                // at a logit of 5, and cross 0 at a Euclidean distance of about 0.6.
                let scale = -10.0 / (weights.value.elem_count() as f64).sqrt();
                (weights.value.affine(scale, 0.0)?, bias.value.affine(5.0, 0.0)?)
            }
            Self::Dense([hidden, hidden_bias, output, output_bias]) => (
                linear(&hidden.value, &output.value)?,
                linear(&hidden_bias.value, &output.value)?.add(&output_bias.value)?,
            ),
        })
    }

    /// One logit for each pair of rows.
    pub fn logits(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let (weights, bias) = self.folded()?;
        Ok(linear(&(left - right)?.abs()?, &weights)?.broadcast_add(&bias)?.squeeze(1)?)
    }
}
