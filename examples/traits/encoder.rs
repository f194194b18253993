//! Your own [`Encoder`]: a candle network, trained by one of our learners.

use std::sync::Arc;

use fewshot_core::{Evaluation, Model, Part, Progress, Registry};
use fewshot_examples::flames::Camera;
use fewshot_nn::candle_core::Tensor;
use fewshot_nn::{Device, Encoder, Training, Weight};
use fewshot_proto::Prototypical;

pub(crate) const SIDE: usize = 16;

/// One dense layer over the pixels.
pub(crate) struct Dense(Weight);

impl Dense {
    pub(crate) fn random() -> fewshot_nn::Result<Self> {
        Weight::normal("dense", &[SIDE * SIDE * 3, 16], 0.02, 0, &Device::Cpu).map(Self)
    }
}

impl Encoder for Dense {
    fn forward(&self, images: &Tensor, _training: bool) -> fewshot_nn::Result<Tensor> {
        Ok(images.flatten_from(1)?.matmul(&self.0.value)?.tanh()?)
    }

    fn weights(&self) -> Vec<Weight> {
        vec![self.0.clone()]
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Weight::save(&self.weights(), Part::new("dense", &())?)?)
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry
        .register::<dyn Encoder>("dense", |part, _| Ok(Arc::new(Dense(Weight::load(part, "dense", &Device::Cpu)?))));
}

pub(crate) fn main() -> anyhow::Result<()> {
    let learner = Prototypical::new(Dense::random()?).training(Training::default().size(SIDE).epochs(10));
    let model = learner.fit(&Camera::Visible.dataset(20, 0), None)?;

    let mut registry = Registry::default();
    fewshot_proto::register(&mut registry, &Device::Cpu);
    register(&mut registry);
    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model"))?;
    let model = Model::load(folder.path().join("model"), &registry)?;

    let evaluation = Evaluation::new(&model, &Camera::Visible.dataset(20, 1), &Progress::default())?;
    println!("balanced accuracy on synthetic flames: {:.3}", evaluation.balanced_accuracy);
    Ok(())
}
