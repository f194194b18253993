//! The backward pass, which overwrites the kept input with its gradient.

use rayon::prelude::*;

use super::sums::{Sums, means};
use super::{Channel, Normalised, repeated};
use crate::kernels::pool::claim;
use crate::kernels::recycling::recycle;
use crate::kernels::vectorised;

impl Normalised {
    /// The gradients of the input and of the affine parameters.
    pub fn backward(mut self, gradient: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let [batch, height, width, count] = self.shape;
        let mut input = std::mem::take(&mut self.input);
        let output_len = gradient.len() / batch;
        let output_row = if self.picked.is_some() { width / 2 * count } else { width * count };

        // Of the gradient before the activation: its sum, and its sum weighted by the input.
        let sources =
            self.picked.as_ref().unwrap_or(&input).par_chunks(output_len).zip(gradient.par_chunks(output_len));
        let sums = sources.enumerate().flat_map_iter(|(image, (source, gradient))| {
            let (mut sums, mut row) = (Sums::new(count), self.row_gradient(image, output_row));
            for (source, gradient) in source.chunks(output_row).zip(gradient.chunks(output_row)) {
                sums.add(row.before_activation(source, gradient), source);
            }
            sums.pairs()
        });
        let sums: Vec<_> = sums.collect();
        let mut of_affine = vec![0.0; 2 * count];
        for (index, (&[sum, weighted], channel)) in sums.iter().zip(&self.channels).enumerate() {
            of_affine[index % count] += channel.inverse_deviation * (weighted - f64::from(channel.mean) * sum) as f32;
            of_affine[count + index % count] += sum as f32;
        }

        // Through the mean and the variance every input gets a share, which is linear in its value.
        let through_statistics = |(channel, [mean, weighted]): (&Channel, [f64; 2])| {
            let [gain, centre, inverse] = [channel.gain, channel.mean, channel.inverse_deviation].map(f64::from);
            let rate = -gain * inverse * inverse * (weighted - centre * mean);
            (rate as f32, (-gain * mean - rate * centre) as f32)
        };
        let (rates, bases): (Vec<_>, Vec<_>) =
            self.channels.iter().zip(means(self.norm, self.shape, &sums)).map(through_statistics).unzip();
        input.par_chunks_mut(height * width * count).enumerate().for_each(|(image, input)| {
            let (rates, bases) =
                (&repeated(&rates[image * count..][..count]), &repeated(&bases[image * count..][..count]));
            let mut row = self.row_gradient(image, output_row);
            let side = if self.picked.is_some() { 2 } else { 1 };
            for (y, input) in input.chunks_mut(side * width * count).enumerate() {
                let outputs = image * output_len + y * output_row..image * output_len + (y + 1) * output_row;
                let picked =
                    self.picked.as_ref().map(|picked| if y < height / 2 { &picked[outputs.clone()] } else { &[] });
                if picked.is_none_or(|picked| !picked.is_empty()) {
                    row.before_activation(picked.unwrap_or(input), &gradient[outputs]);
                }
                input.chunks_mut(width * count).for_each(|input| row.replace_inputs(input, picked, rates, bases));
            }
        });
        self.picked.into_iter().for_each(recycle);
        (input, of_affine)
    }

    fn row_gradient(&self, image: usize, len: usize) -> RowGradient {
        let (gains, offsets) = (self.each(image, |channel| channel.gain), self.each(image, |channel| channel.offset));
        RowGradient { values: vec![0.0; len], channels: self.shape[3], gains, offsets, slope: self.slope }
    }
}

/// The gradient of one row of outputs, on its way back.
struct RowGradient {
    values: Vec<f32>,
    channels: usize,
    gains: Vec<f32>,
    offsets: Vec<f32>,
    slope: f32,
}

impl RowGradient {
    fn before_activation(&mut self, source: &[f32], gradient: &[f32]) -> &[f32] {
        let (count, slope, gains, offsets) = (self.gains.len(), self.slope, &self.gains, &self.offsets);
        let pixels = self.values.chunks_mut(count).zip(source.chunks(count)).zip(gradient.chunks(count));
        // A slope read through a reference, in one branch only, would keep the loop from being vectorised.
        vectorised(
            #[inline(always)]
            move || {
                for ((values, source), gradient) in pixels {
                    let terms = values.iter_mut().zip(source).zip(gradient).zip(gains).zip(offsets);
                    for ((((value, source), &gradient), gain), offset) in terms {
                        *value = gradient * if gain * source + offset > 0.0 { 1.0 } else { slope };
                    }
                }
            },
        );
        &self.values
    }

    /// Overwrites a row of inputs with their gradients.
    fn replace_inputs(&mut self, input: &mut [f32], picked: Option<&[f32]>, rates: &[f32], bases: &[f32]) {
        let (gains, values) = (&self.gains, &mut self.values);
        let count = if picked.is_some() { self.channels } else { gains.len() };
        vectorised(
            #[inline(always)]
            || {
                for (x, pixel) in input.chunks_mut(count).enumerate() {
                    let terms = pixel.iter_mut().zip(rates).zip(bases).zip(gains);
                    match picked.map(|picked| picked.get(x / 2 * count..(x / 2 + 1) * count)) {
                        None => {
                            for ((((value, rate), base), gain), own) in terms.zip(&values[x * count..]) {
                                *value = rate * *value + base + gain * own;
                            }
                        }
                        Some(Some(picked)) => {
                            let window = values[x / 2 * count..].iter_mut().zip(picked);
                            for ((((value, rate), base), gain), (pending, &picked)) in terms.zip(window) {
                                *value = rate * *value + base + gain * claim(pending, *value, picked);
                            }
                        }
                        // The last row or column of an odd size is in no window.
                        Some(None) => {
                            for (((value, rate), base), _) in terms {
                                *value = rate * *value + base;
                            }
                        }
                    }
                }
            },
        );
    }
}
