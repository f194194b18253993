//! What follows a convolution in inference, done while its results are still in the cache.

use std::hint::select_unpredictable;

use rten_simd::SimdUnaryOp;

use super::buffer::{by_pieces, chunks};
use super::vectorised;

/// The function applied to each output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    /// Multiplies negative values by a slope from 0 to 1.
    Leaky(f32),
    Gelu,
}

impl Activation {
    pub const RELU: Self = Self::Leaky(0.0);
    pub const NONE: Self = Self::Leaky(1.0);

    /// The slope that is applied first. GELU follows in a pass of its own.
    pub(super) fn slope(self) -> f32 {
        if let Self::Leaky(slope) = self { slope } else { 1.0 }
    }
}

#[inline(always)]
pub(super) fn leaky(value: f32, slope: f32) -> f32 {
    // A NaN must come through, so that a diverged network is noticed.
    // An `if` may read the slope in one branch only, which keeps the loop around it from being vectorised.
    select_unpredictable(value < 0.0, value * slope, value)
}

/// `activation(value · scale + shift + residual)`, with one scale and shift a channel.
pub(crate) struct Finish<'a> {
    pub scale: &'a [f32],
    pub shift: &'a [f32],
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
    /// Whether 2×2 max pooling follows, which is left to the convolution.
    pub pool: bool,
}

impl Finish<'_> {
    /// A finished copy of whole pixels.
    pub fn of(&self, values: &[f32]) -> Vec<f32> {
        let piece_len = (1_usize << 14).next_multiple_of(self.scale.len());
        by_pieces(chunks(values.len(), piece_len), |index, piece| {
            piece.copy_from_slice(&values[index * piece_len..][..piece.len()]);
            self.apply(index * piece_len, piece);
        })
    }

    /// Finishes whole pixels that start at `offset` in the output.
    pub fn apply(&self, offset: usize, values: &mut [f32]) {
        let (slope, channels) = (self.activation.slope(), self.scale.len());
        let pixels = values.chunks_exact_mut(channels);
        vectorised(
            #[inline(always)]
            move || {
                for (index, pixel) in pixels.enumerate() {
                    let terms = pixel.iter_mut().zip(self.scale).zip(self.shift);
                    match self.residual {
                        Some(residual) => {
                            for (((value, scale), shift), residual) in terms.zip(&residual[offset + index * channels..])
                            {
                                *value = leaky(*value * scale + shift + residual, slope);
                            }
                        }
                        None => {
                            for ((value, scale), shift) in terms {
                                *value = leaky(*value * scale + shift, slope);
                            }
                        }
                    }
                }
            },
        );
        if self.activation == Activation::Gelu {
            rten_vecmath::Gelu {}.map_mut(values);
        }
    }
}
