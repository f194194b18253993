//! What follows a convolution in training: normalisation, scale and shift, activation and 2×2 max pooling, in as few
//! passes over memory as their gradients allow.

use rayon::prelude::*;

use super::finish::leaky;
use super::pool::claim;
use super::{buffer, vectorised};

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
        let mut picked = buffer::zeros(batch * (height / 2) * (width / 2) * count);
        let row_len = width * count;
        let images =
            picked.par_chunks_mut(height / 2 * (width / 2) * count).zip(self.input.par_chunks(height * row_len));
        images.enumerate().for_each(|(image, (picked, input))| {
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
        });
        picked
    }

    pub fn output(&self) -> Vec<f32> {
        let (source, slope) = (self.picked.as_ref().unwrap_or(&self.input), self.slope);
        let (mut output, image_len) = (buffer::zeros(source.len()), source.len() / self.shape[0]);
        output.par_chunks_mut(image_len).zip(source.par_chunks(image_len)).enumerate().for_each(
            |(image, (output, source))| {
                let (gains, offsets) =
                    (self.each(image, |channel| channel.gain), self.each(image, |channel| channel.offset));
                vectorised(
                    #[inline(always)]
                    || {
                        for (output, source) in output.chunks_mut(gains.len()).zip(source.chunks(gains.len())) {
                            for (((output, value), gain), offset) in
                                output.iter_mut().zip(source).zip(&gains).zip(&offsets)
                            {
                                *output = leaky(gain * value + offset, slope);
                            }
                        }
                    },
                );
            },
        );
        output
    }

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
        (input, of_affine)
    }

    fn row_gradient(&self, image: usize, len: usize) -> RowGradient {
        let (gains, offsets) = (self.each(image, |channel| channel.gain), self.each(image, |channel| channel.offset));
        RowGradient { values: vec![0.0; len], channels: self.shape[3], gains, offsets, slope: self.slope }
    }
}

/// A value for each channel, repeated over as many pixels as make a loop long enough for vector instructions.
fn repeated<T: Copy>(values: &[T]) -> Vec<T> {
    values.repeat(256usize.div_ceil(values.len()))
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
        vectorised(
            #[inline(always)]
            || {
                for ((values, source), gradient) in pixels {
                    let terms = values.iter_mut().zip(source).zip(gradient).zip(gains).zip(offsets);
                    for ((((value, source), &gradient), gain), offset) in terms {
                        *value = if gain * source + offset > 0.0 { gradient } else { gradient * slope };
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

/// For each channel, the sum of some terms and their weighted sum; in `f64`, since variances are their difference.
struct Sums {
    channels: usize,
    plain: Vec<f64>,
    weighted: Vec<f64>,
}

impl Sums {
    fn new(channels: usize) -> Self {
        let zeros = repeated(&vec![0.0; channels]);
        Self { channels, plain: zeros.clone(), weighted: zeros }
    }

    fn add(&mut self, terms: &[f32], weights: &[f32]) {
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

    fn pairs(self) -> impl Iterator<Item = [f64; 2]> {
        let total = move |sums: &[f64], channel| sums.iter().skip(channel).step_by(self.channels).sum();
        (0..self.channels).map(move |channel| [total(&self.plain, channel), total(&self.weighted, channel)])
    }
}

/// Turns each image's sums into means over the pixels that `norm` takes together; into zeros where it takes none.
fn means(norm: Norm, [batch, height, width, count]: [usize; 4], sums: &[[f64; 2]]) -> Vec<[f64; 2]> {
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
