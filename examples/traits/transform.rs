//! Your own [`Transform`]: soot on the lens, in a pipeline that is saved and restored.

use std::sync::Arc;

use fewshot_core::augment::{Blur, Pipeline, Pixels, Result};
use fewshot_core::{Image, Part, Registry, Transform, mix_seed};
use fewshot_examples::flames::Camera;

/// Darkens the frame by a seeded share of up to this much.
pub(crate) struct Soot(pub(crate) f32);

impl Transform for Soot {
    fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
        let clear = 1.0 - self.0 * (mix_seed(seed, 0) as f32 / u64::MAX as f32);
        let samples = image.unit_samples().into_iter().map(|sample| sample * clear).collect();
        Image::new(image.width(), image.height(), image.channels(), Pixels::F32(samples))
    }

    fn to_part(&self) -> Result<Part> {
        Part::new("soot", &self.0)
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.register::<dyn Transform>("soot", |part, _| Ok(Arc::new(Soot(part.config()?))));
}

pub(crate) fn main() -> anyhow::Result<()> {
    let pipeline = Pipeline::new().then(Soot(0.5)).then(Blur::new(1.0));

    let mut registry = Registry::default();
    fewshot_core::register(&mut registry);
    register(&mut registry);
    let restored = registry.load::<dyn Transform>(&pipeline.to_part()?)?;

    let frame = Camera::Visible.frame(0, 0);
    for seed in 0..3 {
        let view = restored.apply(&frame, seed)?;
        assert_eq!(view, pipeline.apply(&frame, seed)?);
        println!("seed {seed}: brightest sample {:.2}", view.unit_samples().into_iter().fold(0.0, f32::max));
    }
    Ok(())
}
