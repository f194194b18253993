mod changes;
mod detector;
mod drift;
mod file;
mod fixed_camera;
mod gauge;
mod heads;
mod interrupted;
mod monitoring;

use std::sync::Arc;

use fewshot_core::augment::{Pixels, Resize};
use fewshot_core::ndarray::Array2;
use fewshot_core::{
    Classifier, Embedder, Image, Memory, Model, Part, Prototypes, Registry, Result, Transform, mix_seed,
};

const SIDE: usize = 32;
/// Each class is a bright quarter.
const CLASSES: [&str; 4] = ["a", "b", "c", "d"];

/// The mean levels of four by four cells, less their mean, so that it is blind to a frame's level.
struct Cells;

impl Embedder for Cells {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let mut features = Array2::zeros((images.len(), 16));
        for (image, mut row) in images.iter().zip(features.outer_iter_mut()) {
            let samples = image.unit_samples();
            for (index, sample) in samples.iter().enumerate() {
                let (y, x) = (index / image.width(), index % image.width());
                row[y * 4 / image.height() * 4 + x * 4 / image.width()] += sample * 16.0 / samples.len() as f32;
            }
            row -= row.mean().unwrap();
        }
        Ok(features)
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new("cells", &())?)
    }
}

fn registry() -> Registry {
    let mut registry = Registry::default();
    fewshot_core::register(&mut registry);
    registry.register::<dyn Embedder>("cells", |_, _| Ok(Arc::new(Cells)));
    registry
}

/// A number from -1 to 1.
fn noise(seed: u64, index: usize) -> f32 {
    (mix_seed(seed, index as u64) % 2001) as f32 / 1000.0 - 1.0
}

fn paint(level: impl Fn(usize, usize) -> f32) -> Image {
    let samples = (0..SIDE * SIDE).map(|index| (level(index / SIDE, index % SIDE) * 255.0) as u8);
    Image::new(SIDE, SIDE, 1, Pixels::U8(samples.collect())).unwrap()
}

/// A quarter that is brighter by `signal`, over blotches that differ from seed to seed.
fn level(class: usize, seed: u64, signal: f32, y: usize, x: usize) -> f32 {
    let is_lit = y * 2 / SIDE * 2 + x * 2 / SIDE == class;
    0.35 + 0.2 * noise(mix_seed(seed, class as u64), y / 4 * SIDE + x / 4) + if is_lit { signal } else { 0.0 }
}

fn frame(class: usize, seed: u64) -> Image {
    paint(|y, x| level(class, seed, 0.3, y, x))
}

/// The frame, shifted by up to a pixel, with another gain and sensor noise.
fn jittered(class: usize, seed: u64, copy: u64) -> Image {
    let (right, gain) = (copy as usize % 2, 1.0 + 0.03 * noise(copy, 0));
    paint(|y, x| gain * level(class, seed, 0.3, y, (x + right).min(SIDE - 1)) + 0.02 * noise(copy, y * SIDE + x))
}

fn frames(class: usize, seeds: std::ops::Range<u64>) -> Vec<Image> {
    seeds.map(|seed| frame(class, seed)).collect()
}

fn set(counts: &[u64]) -> Memory {
    let class = |(class, &count): (usize, &u64)| frames(class, 0..count).into_iter().map(move |f| (f, CLASSES[class]));
    Memory::new(counts.iter().enumerate().flat_map(class))
}

fn fit(data: &Memory) -> Model {
    Model::params(Arc::new(Cells), Prototypes::squared()).fit(data).unwrap()
}

fn unknown_share(model: &Model, frames: &[Image]) -> f32 {
    model.classify(frames).unwrap().iter().filter(|answer| answer.unknown).count() as f32 / frames.len() as f32
}

fn enlarged(image: &Image) -> Image {
    Resize::new(3 * SIDE, 3 * SIDE).apply(image, 0).unwrap()
}
