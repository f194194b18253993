//! A convolutional network from candle-nn, trained by one of our learners and saved with the model.

use fewshot_examples::flames::Camera;
use fewshot_proto::candle_core::{DType, Result};
use fewshot_proto::candle_nn::{
    BatchNormConfig, Conv2dConfig, Module, ModuleT, VarBuilder, VarMap, batch_norm, conv2d, func_t,
};
use fewshot_proto::{Device, Evaluation, Model, ModuleEncoder, Progress, Prototypical, Registry, Training, ops};

/// Two blocks of convolution, batch normalisation, ReLU and pooling, and then the mean of each channel.
pub(crate) fn network(variables: VarBuilder) -> Result<impl ModuleT + Send + Sync + use<>> {
    let block = |name: &str, inputs, outputs| {
        let (variables, padded) = (variables.pp(name), Conv2dConfig { padding: 1, ..Default::default() });
        let norm = batch_norm(outputs, BatchNormConfig::default(), variables.pp("norm"));
        conv2d(inputs, outputs, 3, padded, variables.pp("conv")).and_then(|conv| Ok((conv, norm?)))
    };
    let blocks = [block("first", 3, 8)?, block("second", 8, 16)?];
    Ok(func_t(move |images, training| {
        let mut maps = images.clone();
        for (conv, norm) in &blocks {
            // candle's own `max_pool2d` has a wrong gradient, so training would refuse it.
            maps = ops::max_pool2d(&norm.forward_t(&conv.forward(&maps)?, training)?.relu()?, 2)?;
        }
        maps.flatten_from(2)?.mean(2)
    }))
}

pub(crate) fn encoder() -> Result<ModuleEncoder> {
    let variables = VarMap::new();
    let module = network(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu))?;
    Ok(ModuleEncoder::new("two-blocks", module, &variables))
}

pub(crate) fn main() -> anyhow::Result<()> {
    let learner = Prototypical::new(encoder()?).training(Training::default().size(16).epochs(5));
    let model = learner.fit(&Camera::Visible.dataset(20, 0), None)?;

    let mut registry = Registry::default();
    fewshot_proto::register(&mut registry, &Device::Cpu);
    ModuleEncoder::register(&mut registry, "two-blocks", &Device::Cpu, network);
    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("model"))?;
    let model = Model::load(folder.path().join("model"), &registry)?;

    let evaluation = Evaluation::new(&model, &Camera::Visible.dataset(20, 1), &Progress::default())?;
    println!("balanced accuracy on synthetic flames: {:.3}", evaluation.balanced_accuracy);
    Ok(())
}
