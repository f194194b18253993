//! The sums behind means and variances, and behind their gradients.

use super::{Norm, repeated};
use crate::kernels::vectorised;

/// For each channel, the sum of some terms and their weighted sum; in `f64`, since variances are their difference.
pub(super) struct Sums {
    channels: usize,
    plain: Vec<f64>,
    weighted: Vec<f64>,
}

impl Sums {
    pub fn new(channels: usize) -> Self {
        let zeros = repeated(&vec![0.0; channels]);
        Self { channels, plain: zeros.clone(), weighted: zeros }
    }

    pub fn add(&mut self, terms: &[f32], weights: &[f32]) {
        let (count, plain, weighted) = (self.plain.len(), &mut self.plain[..], &mut self.weighted[..]);
        vectorised(
            #[inline(always)]
            || {
                for (terms, weights) in terms.chunks(count).zip(weights.chunks(count)) {
                    for (((plain, weighted), &term), &weight) in
                        plain.iter_mut().zip(&mut *weighted).zip(terms).zip(weights)
                    {
                        *plain += f64::from(term);
                        *weighted += f64::from(term) * f64::from(weight);
                    }
                }
            },
        );
    }

    pub fn pairs(self) -> impl Iterator<Item = [f64; 2]> {
        let total = move |sums: &[f64], channel| sums.iter().skip(channel).step_by(self.channels).sum();
        (0..self.channels).map(move |channel| [total(&self.plain, channel), total(&self.weighted, channel)])
    }
}

/// Turns each image's sums into means over the pixels that `norm` takes together; into zeros where it takes none.
pub(super) fn means(norm: Norm, [batch, height, width, count]: [usize; 4], sums: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let pixels = (height * width) as f64;
    match norm {
        Norm::None => vec![[0.0; 2]; sums.len()],
        Norm::Instance => sums.iter().map(|pair| pair.map(|sum| sum / pixels)).collect(),
        Norm::Batch => {
            let total =
                |channel, term: usize| sums.iter().skip(channel).step_by(count).map(|pair| pair[term]).sum::<f64>();
            let mean = |channel| [0, 1].map(|term| total(channel, term) / (pixels * batch as f64));
            (0..count).map(mean).collect::<Vec<_>>().repeat(batch)
        }
    }
}
