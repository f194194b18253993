//! Convolution in 8-bit integers, for inference.
//!
//! Weights get a scale for each output. Inputs get theirs from their own range as they arrive, so nothing needs
//! calibrating, an unusual frame is never clipped, and no image depends on the others in its batch. The sums are exact,
//! so every processor gives the same ones.

mod dot;
mod input;
mod matrix;
mod product;

use std::mem::MaybeUninit;

use rayon::prelude::*;

use super::buffer;
use super::finish::{Activation, Finish};
use super::geometry::Geometry;
use input::Bytes;
use matrix::{Matrix, STRIP};
use product::Product;

/// Adding this leaves a number from −2²² to 2²² rounded in the low bits. Unlike a cast, it compiles to vector code.
const ROUNDER: f32 = (3 << 22) as f32;

pub(super) fn suits(g: &Geometry) -> bool {
    g.out_channels.is_multiple_of(STRIP)
}

pub(crate) struct Weights {
    rounded: Matrix,
    /// What rounding took from each input channel's share in each output, summed over the kernel. Where most of a
    /// channel is its mean, most of that error is known, and can be given back.
    lost: Option<Matrix>,
}

impl Weights {
    pub fn new(g: &Geometry, weights: &[f32], has_means: bool) -> Self {
        let (rounded, lost) = Matrix::round(g, weights);
        Self { rounded, lost: has_means.then(|| Matrix::round(&of_one_pixel(g), &lost).0) }
    }

    /// Leaves any pooling to the caller.
    #[allow(unsafe_code)]
    pub fn convolve(&self, g: &Geometry, input: &[f32], finish: &Finish) -> Vec<f32> {
        let (len, one) = (g.output_pixels() * g.out_channels, Geometry { batch: 1, ..*g });
        let (mut output, image_len) = (buffer::reserve(len), len / g.batch);
        output.spare_capacity_mut()[..len].par_chunks_mut(image_len).enumerate().for_each(|(index, output)| {
            let residual = finish.residual.map(|residual| &residual[index * image_len..][..image_len]);
            let image = &input[index * g.image_len()..][..g.image_len()];
            self.convolve_image(&one, image, &Finish { residual, ..*finish }, output);
        });
        // SAFETY: a product writes every value of its output, and the images' outputs cover the first `len`.
        unsafe { output.set_len(len) };
        output
    }

    fn convolve_image(&self, g: &Geometry, image: &[f32], finish: &Finish, output: &mut [MaybeUninit<f32>]) {
        let (bytes, means) = Bytes::round(g, image);
        let shift = self.shift(g, &means, finish);
        Product::new(&bytes, &self.rounded, &Finish { shift: &shift, ..*finish }).write(output);
    }

    /// The layer's shift, with what the weights lost given back.
    fn shift(&self, g: &Geometry, means: &[f32], finish: &Finish) -> Vec<f32> {
        // Bytes cannot hold a NaN, which must come through all the same.
        if !means.iter().all(|mean| mean.is_finite()) {
            return vec![f32::NAN; g.out_channels];
        }
        let Some(lost) = &self.lost else { return finish.shift.to_vec() };
        let (means, _) = Bytes::round(&of_one_pixel(g), means);
        let plain = Finish { residual: None, activation: Activation::NONE, ..*finish };
        Product::new(&means, lost, &plain).write(&mut vec![MaybeUninit::uninit(); g.out_channels]).to_vec()
    }
}

/// A pointwise layer between the same channels.
fn of_one_pixel(g: &Geometry) -> Geometry {
    Geometry { batch: 1, input: [1, 1], output: [1, 1], kernel: [1, 1], padding: [0, 0], stride: 1, ..*g }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::dot::Instruction;
    use super::*;
    use crate::ops::Window;
    use crate::testing::{noise, seeded};

    proptest! {
        #![proptest_config(seeded(48))]

        /// With every input and weight at its extreme, any pair of products that could saturate does.
        #[test]
        fn every_instruction_gives_the_same_bits(
            size in [3..14usize, 3..14], side in 1..4usize, inputs in 1..70usize, strips in 1..7usize, extreme: bool,
        ) {
            let outputs = strips * STRIP;
            let g = Window::new(1, side / 2).geometry(&[1, size[0], size[1], inputs], &[side, side, inputs, outputs]).unwrap();
            let [image, weights] = [(g.image_len(), 1), (g.patch_len() * outputs, 2)].map(|(len, seed)| {
                Vec::from_iter(noise(&[len], seed).into_iter().map(|value| if extreme { value.signum() } else { value }))
            });
            let (bytes, matrix) = (Bytes::round(&g, &image).0, Matrix::round(&g, &weights).0);
            let (scale, shift) = (vec![1.0; outputs], vec![0.0; outputs]);
            let finish = Finish { scale: &scale, shift: &shift, residual: None, activation: Activation::NONE, pool: false };
            let results = Vec::from_iter(Instruction::available().map(|instruction| {
                let mut output = vec![MaybeUninit::uninit(); g.output_pixels() * outputs];
                Product::new(&bytes, &matrix, &finish).write_with(instruction, &mut output).to_vec()
            }));
            prop_assert!(results.iter().all(|result| *result == results[0]));
        }
    }
}
