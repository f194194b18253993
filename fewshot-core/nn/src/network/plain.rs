//! Conv4 and VGG16: blocks of 3×3 convolutions, each block followed by max pooling.
//!
//! Weights are named as in a PyTorch `Sequential` called `features`. A convolution before a batch norm has no bias, which
//! the norm would cancel.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use fewshot_core::mix_seed;

use super::builder::Builder;
use super::pass::Pass;
use crate::kernels::finish::Activation;
use crate::kernels::norm::EPSILON;
use crate::ops::{Window, max_pool};
use crate::{Architecture, Result, Weight};

/// For each block, its channels and the place of each of its convolutions in the `Sequential`.
fn blocks(architecture: Architecture) -> impl Iterator<Item = (usize, Vec<usize>)> {
    let plan: &[_] = match architecture {
        Architecture::Conv4 => &[(64, 1); 4],
        _ => &[(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)],
    };
    let modules = if architecture == Architecture::Vgg16 { 2 } else { 3 };
    plan.iter().scan(0, move |start, &(channels, depth)| {
        let places = (0..depth).map(|index| *start + index * modules).collect();
        *start += depth * modules + 1;
        Some((channels, places))
    })
}

pub(super) fn build(architecture: Architecture, builder: &mut Builder) -> Result<()> {
    for (number, (_, places)) in (1..).zip(blocks(architecture)) {
        let (block, pool) = (format!("block{number}"), format!("pool{number}"));
        builder.stage(&[&block.clone(), &pool], |builder| {
            let layer = |place: usize| {
                let (conv, norm, window) =
                    (format!("features.{place}"), format!("features.{}", place + 1), Window::new(1, 1));
                match architecture {
                    Architecture::Vgg16 => builder.biased(&conv, window, None, Activation::RELU),
                    _ => builder.normed([&conv, &norm], window, EPSILON, true),
                }
            };
            let mut layers = places.into_iter().map(layer).collect::<Result<Vec<_>>>()?;
            let last = layers.remove(layers.len() - 1);
            Ok(move |input: &Tensor, pass: &mut Pass| {
                let map = layers.iter().try_fold(input.clone(), |map, layer| layer.forward(&map, pass))?;
                if !pass.wants(&block) {
                    return last.forward_and_pool(&map, pass);
                }
                let map = last.forward(&map, pass)?;
                pass.offer(&block, &map);
                if pass.is_done() { Ok(map) } else { max_pool(&map, 2, Window::new(2, 0)) }
            })
        })?;
    }
    builder.pooled()
}

/// Kaiming's normal distribution by fan-out for the convolutions, and batch norms that change nothing.
pub(super) fn random_weights(
    architecture: Architecture,
    mut inputs: usize,
    seed: u64,
    device: &Device,
) -> Result<HashMap<String, Weight>> {
    let mut weights = Vec::new();
    for (outputs, places) in blocks(architecture) {
        for place in places {
            let (shape, deviation) = ([3, 3, inputs, outputs], (2.0 / (9 * outputs) as f32).sqrt());
            weights.push(Weight::normal(
                format!("features.{place}.weight"),
                &shape,
                deviation,
                mix_seed(seed, place as u64),
                device,
            )?);
            for (part, value) in [("weight", 1f32), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)] {
                weights.push(Weight::new(
                    format!("features.{}.{part}", place + 1),
                    &Tensor::full(value, outputs, device)?,
                )?);
            }
            inputs = outputs;
        }
    }
    Ok(weights.into_iter().map(|weight| (weight.name.clone(), weight)).collect())
}
