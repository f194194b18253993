//! What follows a convolution in training: normalisation, scale and shift, activation and 2×2 max pooling, in as few
//! passes over memory as their gradients allow.

mod backward;
mod sums;

use std::iter::repeat_n;

use rayon::prelude::*;

use super::buffer::by_pieces;
use super::finish::leaky;
use super::vectorised;
use sums::{Sums, means};

/// Added to a variance before its root is taken, as in PyTorch.
pub(crate) const EPSILON: f64 = 1e-5;

/// Which values share a mean and a variance in each channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// Values are left as they are.
    None,
    /// Those of the whole batch.
    Batch,
    /// Those of one image.
    Instance,
}

/// One channel of one image, after its statistics are known.
#[derive(Clone, Copy)]
struct Channel {
    mean: f32,
    variance: f32,
    inverse_deviation: f32,
    /// Normalising, scaling and shifting amount to `gain · value + offset`.
    gain: f32,
    offset: f32,
}

/// The forward pass's settings, and what it keeps for the backward pass.
pub(crate) struct Normalised {
    shape: [usize; 4],
    norm: Norm,
    slope: f32,
    input: Vec<f32>,
    /// With pooling, the input that won each window. The rest is monotonic, so windows are decided before it.
    picked: Option<Vec<f32>>,
    /// Image by image.
    channels: Vec<Channel>,
}

impl Normalised {
    /// `affine` holds the scales, then the shifts.
    pub fn new(input: Vec<f32>, shape: [usize; 4], norm: Norm, affine: &[f32], slope: f32, pool: bool) -> Self {
        let [batch, height, width, count] = shape;
        let (scale, shift) = affine.split_at(count);
        let moments = match norm {
            Norm::None => vec![[0.0, 1.0 - EPSILON]; batch * count],
            _ => {
                let sums = input.par_chunks(height * width * count).flat_map_iter(|image| {
                    let mut sums = Sums::new(count);
                    sums.add(image, image);
                    sums.pairs()
                });
                means(norm, shape, &sums.collect::<Vec<_>>())
            }
        };
        let channel = |(index, [mean, square]): (usize, [f64; 2])| {
            let variance = (square - mean * mean).max(0.0);
            let inverse_deviation = 1.0 / (variance + EPSILON).sqrt();
            let gain = f64::from(scale[index % count]) * inverse_deviation;
            let offset = f64::from(shift[index % count]) - gain * mean;
            let [mean, variance, inverse_deviation, gain, offset] =
                [mean, variance, inverse_deviation, gain, offset].map(|value| value as f32);
            Channel { mean, variance, inverse_deviation, gain, offset }
        };
        let channels = moments.into_iter().enumerate().map(channel).collect();
        let mut this = Self { shape, norm, slope, input, picked: None, channels };
        this.picked = pool.then(|| this.pick());
        this
    }

    /// The first image's means, then its variances: under [`Norm::Batch`], the batch's.
    pub fn statistics(&self) -> Vec<f32> {
        let channels = &self.channels[..self.shape[3]];
        channels.iter().map(|channel| channel.mean).chain(channels.iter().map(|channel| channel.variance)).collect()
    }

    /// A field of each of an image's channels, [`repeated`].
    fn each(&self, image: usize, field: impl Fn(&Channel) -> f32) -> Vec<f32> {
        repeated(&self.channels[image * self.shape[3]..][..self.shape[3]].iter().map(field).collect::<Vec<_>>())
    }

    fn pick(&self) -> Vec<f32> {
        let [batch, height, width, count] = self.shape;
        let row_len = width * count;
        by_pieces(repeat_n(height / 2 * (width / 2) * count, batch), |image, picked| {
            let input = &self.input[image * height * row_len..];
            // Under a negative gain the smallest input gives the largest output.
            let signs = self.each(image, |channel| 1f32.copysign(channel.gain));
            let larger = |a: f32, b: f32| if a > b { a } else { b };
            vectorised(
                #[inline(always)]
                || {
                    for (picked, rows) in
                        picked.chunks_exact_mut(width / 2 * count).zip(input.chunks_exact(2 * row_len))
                    {
                        for (x, picked) in picked.chunks_exact_mut(count).enumerate() {
                            let cell = |offset: usize| &rows[2 * x * count + offset..][..count];
                            let (a, b, c, d) = (cell(0), cell(count), cell(row_len), cell(row_len + count));
                            for (i, (picked, sign)) in picked.iter_mut().zip(&signs).enumerate() {
                                *picked =
                                    sign * larger(larger(sign * a[i], sign * b[i]), larger(sign * c[i], sign * d[i]));
                            }
                        }
                    }
                },
            );
        })
    }

    pub fn output(&self) -> Vec<f32> {
        let (source, slope) = (self.picked.as_ref().unwrap_or(&self.input), self.slope);
        by_pieces(repeat_n(source.len() / self.shape[0], self.shape[0]), |image, output| {
            let source = &source[image * output.len()..];
            let (gains, offsets) =
                (self.each(image, |channel| channel.gain), self.each(image, |channel| channel.offset));
            vectorised(
                #[inline(always)]
                move || {
                    for (output, source) in output.chunks_mut(gains.len()).zip(source.chunks(gains.len())) {
                        for (((output, value), gain), offset) in output.iter_mut().zip(source).zip(&gains).zip(&offsets)
                        {
                            *output = leaky(gain * value + offset, slope);
                        }
                    }
                },
            );
        })
    }
}

/// A value for each channel, repeated over as many pixels as make a loop long enough for vector instructions.
fn repeated<T: Copy>(values: &[T]) -> Vec<T> {
    values.repeat(256usize.div_ceil(values.len()))
}
