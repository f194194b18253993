//! Your own [`Embedder`]: features from anywhere, with no neural network, under one of our heads.

use std::sync::Arc;

use fewshot_core::augment::Resize;
use fewshot_core::ndarray::Array2;
use fewshot_core::{Embedder, Evaluation, Image, Model, Part, Progress, Prototypes, Registry, Result, Transform};
use fewshot_examples::flames::Camera;

/// The brightness of this many horizontal bands.
pub(crate) struct Bands(pub(crate) usize);

impl Embedder for Bands {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        let mut features = Array2::zeros((images.len(), self.0));
        for (image, mut row) in images.iter().zip(features.rows_mut()) {
            let bands = Resize::new(1, self.0).apply(image, 0)?.unit_samples();
            for (feature, band) in row.iter_mut().zip(bands.chunks(image.channels())) {
                *feature = band.iter().sum::<f32>() / band.len() as f32;
            }
        }
        Ok(features)
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new("bands", &self.0)?)
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.register::<dyn Embedder>("bands", |part, _| Ok(Arc::new(Bands(part.config()?))));
}

pub(crate) fn main() -> anyhow::Result<()> {
    let model = Model::params(Arc::new(Bands(16)), Prototypes::simple_shot()).fit(&Camera::Visible.dataset(20, 0))?;

    let mut registry = Registry::default();
    fewshot_core::register(&mut registry);
    register(&mut registry);
    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model"))?;
    let model = Model::load(folder.path().join("model"), &registry)?;

    let evaluation = Evaluation::new(&model, &Camera::Visible.dataset(20, 1), &Progress::default())?;
    println!("balanced accuracy on synthetic flames: {:.3}", evaluation.balanced_accuracy);
    Ok(())
}
