//! Compares the encoders and both learners with PyTorch. The `python3` on the path needs `peers/requirements.txt`.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use fewshot_benches::{network, noise};
use fewshot_core::augment::Resize;
use fewshot_core::{Image, Memory, Progress, Transform};
use fewshot_nn::candle_core::{Tensor, safetensors};
use fewshot_nn::{Architecture, Device, Encoder, Network, Training, Weight, Weights, to_tensor};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;

type Tensors = HashMap<String, Tensor>;

fn pytorch(task: &str, architecture: Architecture, given: &Tensors) -> Tensors {
    let folder = tempfile::tempdir().unwrap();
    let [source, target] = ["in", "out"].map(|name| folder.path().join(name));
    safetensors::save(given, &source).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference.py");
    let status =
        Command::new("python3").args([script, task, &architecture.to_string()]).args([&source, &target]).status();
    assert!(status.unwrap().success());
    safetensors::load(target, &Device::Cpu).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// The length of the error over that of the expected vector.
fn relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual.iter().zip(expected).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    (error / expected.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()).sqrt()
}

/// Smooth, so that it has structure at the scale of the deeper layers.
fn picture(width: usize, height: usize, seed: usize) -> Image {
    Resize::new(width, height).apply(&noise(width / 4, height / 4, 3, seed as u64), 0).unwrap()
}

#[test]
#[ignore = "needs PyTorch and the pretrained weights"]
fn slow_features_match_timm_and_transformers() {
    for (architecture, width, height) in [
        (Architecture::Vgg16, 97, 84),
        (Architecture::ResNet18, 224, 224),
        (Architecture::InceptionV3, 299, 299),
        (Architecture::Dinov2Small, 224, 182),
    ] {
        let images: Vec<_> = (0..16).map(|seed| picture(width, height, seed)).collect();
        let expected = pytorch(
            "features",
            architecture,
            &[("images".into(), to_tensor(&images, 3, &Device::Cpu).unwrap())].into(),
        );
        let network = Network::pretrained(architecture, &Weights::Hub, &Device::Cpu, &Progress::default()).unwrap();
        let layers: Vec<_> = expected.keys().collect();
        for batch in [1, 16] {
            for (layer, maps) in layers.iter().zip(network.feature_maps(&images[..batch], &layers).unwrap()) {
                let error =
                    relative_error(maps.as_slice().unwrap(), &values(&expected[*layer].narrow(0, 0, batch).unwrap()));
                println!("{architecture} {layer}, batch {batch}: {error:.1e}");
                assert!(error < 1e-3);
            }
        }
    }
}

/// Keeps the batch that a network is trained on.
struct Spy(Network, Arc<Mutex<Option<Tensor>>>);

impl Encoder for Spy {
    fn forward(&self, images: &Tensor, training: bool) -> fewshot_nn::Result<Tensor> {
        if training {
            *self.1.lock().unwrap() = Some(images.clone());
        }
        self.0.forward(images, training)
    }

    fn weights(&self) -> Vec<Weight> {
        self.0.weights()
    }
}

/// Takes one step through the public API. Its checkpoint holds the first weights as the best, and a tenth of each
/// gradient as Adam's first moment. The loss, and all gradients together, must match PyTorch's in f64.
fn check_one_step(task: &str, network: Network, size: usize) {
    let (architecture, folder, batch) = (network.architecture(), tempfile::tempdir().unwrap(), Arc::default());
    let data = Memory::new((0..30).map(|index| (picture(size, size, index), format!("{}", index % 3))));
    // At this rate the checkpoint keeps the first weights, and Adam's moments give their gradients.
    let training =
        Training::paper().size(size).epochs(1).steps(1).learning_rate(1e-30).checkpoint(folder.path().join("run"));
    let spy = Spy(network, Arc::clone(&batch));
    let model = match task {
        "proto" => Prototypical::new(spy).training(training).fit(&data, None),
        "proto-paper" => Prototypical::paper(spy).training(training).fit(&data, None),
        "siamese" => Siamese::new(spy).training(training).fit(&data, None),
        _ => Siamese::paper(spy).training(training).fit(&data, None),
    };
    let loss = model.unwrap().history().epochs[0].train_loss;
    let run = safetensors::load(folder.path().join("run"), &Device::Cpu).unwrap();
    let under = |prefix| -> Tensors {
        run.iter().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.into(), value.clone()))).collect()
    };
    let mut given = under("");
    given.retain(|name, _| !name.starts_with("moment"));
    given.insert("images".into(), batch.lock().unwrap().clone().unwrap());
    let expected = pytorch(task, architecture, &given);

    let (mut ours, mut theirs, mut single) = (Vec::new(), Vec::new(), Vec::new());
    for (name, moment) in under("moment1.") {
        ours.extend(values(&moment).iter().map(|value| value * 10.0));
        theirs.extend(values(&expected[&name]));
        single.extend(values(&expected[&format!("f32.{name}")]));
    }
    let [loss, ours, single] = [
        relative_error(&[loss], &values(&expected["loss"])),
        relative_error(&ours, &theirs),
        relative_error(&single, &theirs),
    ];
    println!(
        "{task} on {architecture} at {size} px: loss {loss:.1e}, gradients {ours:.1e}, PyTorch's in f32 {single:.1e}"
    );
    // In a deep network, rounding flips a few ReLUs and pooling windows, and PyTorch's own f32 misses 1e-3 too.
    assert!(loss < 1e-3 && ours < f64::max(1e-3, 2.0 * single));
}

#[test]
#[ignore = "needs PyTorch and the pretrained weights"]
fn slow_losses_and_gradients_match() {
    let pretrained =
        |architecture| Network::pretrained(architecture, &Weights::Hub, &Device::Cpu, &Progress::default()).unwrap();
    let conv4 = || Network::random(Architecture::Conv4, 3, 0, &Device::Cpu).unwrap();
    check_one_step("proto", conv4(), 45);
    check_one_step("siamese", conv4(), 45);
    check_one_step("proto-paper", network(Architecture::Conv4, 3), 84);
    check_one_step("proto-paper", network(Architecture::Vgg16Bn, 3), 37);
    check_one_step("siamese-paper", network(Architecture::Vgg16Bn, 3), 37);
    check_one_step("proto", pretrained(Architecture::Vgg16), 45);
    check_one_step("siamese", pretrained(Architecture::ResNet18).frozen_up_to("stem").unwrap(), 45);
}
