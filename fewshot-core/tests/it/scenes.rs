//! A toy process with a bright quarter for each state, and a model of three of its four states.

use std::sync::Arc;

use fewshot_core::augment::Pixels;
use fewshot_core::ndarray::Array2;
use fewshot_core::{Embedder, Image, Memory, Model, Prototypes, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const SIDE: usize = 16;
pub const NAMES: [&str; 3] = ["a", "b", "c"];

fn quarter(pixel: usize) -> usize {
    2 * (pixel / SIDE * 2 / SIDE) + pixel % SIDE * 2 / SIDE
}

pub fn scene(state: usize, seed: u64) -> Image {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let samples = (0..SIDE * SIDE).map(|pixel| rng.random_range(0..170) + if quarter(pixel) == state { 80 } else { 0 });
    Image::new(SIDE, SIDE, 1, Pixels::U8(samples.collect())).unwrap()
}

pub fn bytes(scene: &Image) -> &[u8] {
    let Pixels::U8(samples) = scene.pixels() else { panic!("a scene has 8 bits") };
    samples
}

/// The image as a thermal camera would give it, in a sliver of 16 bits.
pub fn deep(image: &Image) -> Image {
    let counts = bytes(image).iter().map(|&sample| 6800 + u16::from(sample));
    Image::new(image.width(), image.height(), 1, Pixels::U16(counts.collect())).unwrap()
}

pub fn scenes(each: usize, seed: u64) -> Memory {
    Memory::new((0..3 * each).map(|n| (scene(n / each, seed + n as u64), NAMES[n / each])))
}

/// The mean level of each quarter.
pub struct Quarters;

impl Embedder for Quarters {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let mut features = Array2::zeros((images.len(), 4));
        for (row, image) in images.iter().enumerate() {
            for (pixel, sample) in image.unit_samples().into_iter().enumerate() {
                features[(row, quarter(pixel))] += sample / 64.0;
            }
        }
        Ok(features)
    }
}

pub fn model() -> Model {
    Model::params(Arc::new(Quarters), Prototypes::euclidean()).fit(&scenes(20, 0)).unwrap()
}
