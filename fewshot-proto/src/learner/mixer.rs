//! Joins blocks of pooled features into one vector.

use fewshot_core::ndarray::{Array1, Array2, ArrayView2, Axis, s};
use fewshot_core::{ModelError, Part, Result, augment};
use serde::{Deserialize, Serialize};

/// The most that a block is stretched for a frame far outside the training set.
const MOST_STRETCH: f32 = 3.0;
/// The power of its length that a block of texture keeps.
const KEPT_LENGTH: f32 = 2.0 / 3.0;

/// A block's place in the vector.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Share {
    width: usize,
    /// Its squared length, once scaled.
    weight: f32,
    /// The standardised length past which a frame is unlike any in training.
    reach: f32,
    /// The usual standardised length, if the block keeps most of its own length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    usual: Option<f32>,
}

/// Standardises each block, scales it to a fixed length, and lays the blocks end to end.
///
/// A fixed length classifies best, but would hide a frame that is extreme in a familiar direction, such as pure noise.
/// So past its reach a block grows again. Texture keeps most of its length throughout: there the length tells how much
/// of a pattern there is, and a drift or a dirty lens shows in it first.
#[derive(Clone)]
pub(super) struct Mixer {
    pub(super) shares: Vec<Share>,
    pub(super) centre: Array1<f32>,
    scale: Array1<f32>,
}

impl Mixer {
    pub(super) fn fit(pooled: &[ArrayView2<f32>], weights: impl Iterator<Item = f32>, keeps_length: bool) -> Self {
        let (mut shares, mut centre, mut scale) = (Vec::new(), Vec::new(), Vec::new());
        for (block, weight) in pooled.iter().zip(weights) {
            let (means, variances) = (block.sum_axis(Axis(0)) / block.nrows() as f32, block.var_axis(Axis(0), 0.0));
            // A channel that is silent in training must not drown the rest when it wakes.
            let floor = 0.25 * variances.sum() / variances.len() as f32 + 1e-8;
            let scales = (variances + floor).sqrt().recip();
            let squared_lengths = ((block - &means) * &scales).pow2().sum_axis(Axis(1));
            let usual = keeps_length.then(|| (squared_lengths.sum() / block.nrows() as f32 + 1.0).sqrt());
            let longest = squared_lengths.fold(1.0f32, |a, &b| a.max(b)).sqrt();
            // Fresh frames lie further out than those that set the scales, and more so when those are few.
            let reach = longest * (1.25 + 10.0 / block.nrows() as f32);
            shares.push(Share { width: block.ncols(), weight, reach, usual });
            centre.extend(means);
            scale.extend(scales);
        }
        Self { shares, centre: centre.into(), scale: scale.into() }
    }

    /// Adds the tensors to a part, whose config must hold the shares.
    pub(super) fn save_into(&self, part: Part) -> Part {
        let tensors = [("centre", &self.centre), ("scale", &self.scale)];
        tensors.into_iter().fold(part, |part, (name, values)| part.with_tensor(name, values.shape(), values.to_vec()))
    }

    pub(super) fn load(part: &Part, shares: Vec<Share>) -> augment::Result<Self> {
        let [centre, scale] =
            [part.tensor("centre")?, part.tensor("scale")?].map(|values| Array1::from(values.data.clone()));
        let width = shares.iter().fold(0, |width: usize, share| width.saturating_add(share.width));
        if [centre.len(), scale.len()] != [width; 2] {
            return Err(part.damaged("its blocks do not fit its tensors"));
        }
        Ok(Self { shares, centre, scale })
    }

    pub(super) fn apply(&self, pooled: &[ArrayView2<f32>]) -> Result<Array2<f32>> {
        let found: Vec<usize> = pooled.iter().map(ArrayView2::ncols).collect();
        let expected: Vec<usize> = self.shares.iter().map(|share| share.width).collect();
        if found != expected {
            return Err(ModelError::Shape { what: "the pooled layers", found, expected }.into());
        }
        let mut features = Array2::zeros((pooled[0].nrows(), self.centre.len()));
        let mut start = 0;
        for (block, &Share { width, weight, reach, usual }) in pooled.iter().zip(&self.shares) {
            let columns = s![start..start + width];
            for (row, mut features) in block.outer_iter().zip(features.outer_iter_mut()) {
                let standard = (&row - &self.centre.slice(columns)) * self.scale.slice(columns);
                // The 1 keeps a block that is at its centre from being all rounding.
                let length = (standard.dot(&standard) + 1.0).sqrt();
                let stretch = match usual {
                    Some(usual) => (length / usual).powf(KEPT_LENGTH),
                    None => (length / reach).powi(2).clamp(1.0, MOST_STRETCH),
                };
                features.slice_mut(columns).scaled_add(weight.sqrt() * stretch / length, &standard);
            }
            start += width;
        }
        Ok(features)
    }
}
