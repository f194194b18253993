//! A GPU against the CPU. They need the `cuda` or `metal` feature.
//!
//! `FEWSHOT_WEIGHTS` may name a folder of pretrained weights, for a machine that cannot download them.

use std::ops::ControlFlow;

use fewshot_core::augment::Resize;
use fewshot_core::{AnyModel, Dataset, Image, Memory, Model, Progress, Registry, Transform};
use fewshot_examples::flames::Camera;
use fewshot_nn::{Architecture, Device, Network, Training, Weights};
use fewshot_proto::{Learner, Prototypical};
use fewshot_siamese::Siamese;
use fewshot_translate::FixedPointGan;

/// The GPU, and then the CPU.
fn devices() -> [Device; 2] {
    let gpu = fewshot_examples::device().unwrap();
    assert!(!gpu.is_cpu(), "there is no GPU");
    [gpu, Device::Cpu]
}

fn weights() -> Weights {
    std::env::var_os("FEWSHOT_WEIGHTS").map_or(Weights::Hub, |folder| Weights::Path(folder.into()))
}

fn pretrained(architecture: Architecture, device: &Device) -> Network {
    Network::pretrained(architecture, &weights(), device, &Progress::default()).unwrap()
}

fn frames(seed: u64) -> Vec<Image> {
    Vec::from_iter((0..6).map(|state| Camera::Visible.frame(state, seed)))
}

/// The length of the difference, over that of `b`.
fn error<'a>(a: impl IntoIterator<Item = &'a f32>, b: impl IntoIterator<Item = &'a f32>) -> f32 {
    let sums = a.into_iter().zip(b).fold([0.0; 2], |sums, (a, b)| [sums[0] + (a - b).powi(2), sums[1] + b * b]);
    (sums[0] / sums[1]).sqrt()
}

/// Saves a model, and opens it on each device.
#[track_caller]
fn assert_answers_alike_everywhere(model: impl Into<AnyModel>) {
    let (model, folder) = (model.into(), tempfile::tempdir().unwrap());
    model.save(folder.path().join("model")).unwrap();
    let expected = model.classifier().classify(&frames(99)).unwrap();
    for device in devices() {
        let mut registry = Registry::default();
        fewshot_proto::register(&mut registry, &device);
        fewshot_siamese::register(&mut registry, &device);
        let loaded = AnyModel::load(folder.path().join("model"), &registry).unwrap();
        for (found, expected) in loaded.classifier().classify(&frames(99)).unwrap().iter().zip(&expected) {
            assert_eq!((&found.class, found.unknown), (&expected.class, expected.unknown), "{device:?}");
            assert!(error(&found.novelty, &expected.novelty) < 0.01, "{device:?}: {found:?}, {expected:?}");
        }
    }
}

fn assert_layers_agree(architecture: Architecture) {
    let images = Vec::from_iter(frames(0).iter().map(|frame| Resize::new(112, 98).apply(frame, 0).unwrap()));
    let networks = devices().map(|device| pretrained(architecture, &device));
    let layers = networks[0].layers();
    let [found, expected] = networks.map(|network| network.feature_maps(&images, &layers).unwrap());
    for ((found, expected), layer) in found.iter().zip(&expected).zip(&layers) {
        assert_eq!(found.dim(), expected.dim());
        assert!(error(found, expected) < 1e-3, "{architecture}, {layer}: {}", error(found, expected));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn slow_vgg16_and_resnet18_give_the_same_layers() {
    [Architecture::Vgg16, Architecture::ResNet18].into_iter().for_each(assert_layers_agree);
}

#[test]
#[ignore = "needs a GPU"]
fn slow_inception_and_dinov2_give_the_same_layers() {
    [Architecture::InceptionV3, Architecture::Dinov2Small].into_iter().for_each(assert_layers_agree);
}

#[test]
#[ignore = "needs a GPU"]
fn slow_both_networks_train_alike() {
    let train = Camera::Visible.dataset(10, 0);
    for architecture in [Architecture::Conv4, Architecture::Vgg16Bn, Architecture::ResNet18] {
        for is_siamese in [false, true] {
            let [found, expected] = devices().map(|device| {
                let encoder = match architecture.is_pretrained() {
                    true => pretrained(architecture, &device),
                    false => Network::random(architecture, 3, 0, &device).unwrap(),
                };
                let training = Training::default().size(37).learning_rate(1e-5).epochs(3).steps(1);
                match is_siamese {
                    true => Siamese::new(encoder).training(training).fit(&train, None).unwrap(),
                    false => Prototypical::new(encoder).training(training).fit(&train, None).unwrap(),
                }
            });
            let losses = |model: &Model| Vec::from_iter(model.history().epochs.iter().map(|epoch| epoch.train_loss));
            let (on_gpu, on_cpu) = (losses(&found), losses(&expected));
            assert!(error(&on_gpu, &on_cpu) < 0.02, "{architecture}: {on_gpu:?}, {on_cpu:?}");
            assert_answers_alike_everywhere(found);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn slow_a_default_model_from_either_device_answers_alike_on_both() {
    let train = Camera::Visible.dataset(6, 0);
    let normal = Memory::unlabelled((0..6).map(|image| train.image(image).unwrap()));
    for device in devices() {
        let learner = Learner::fast().weights(weights()).device(device);
        assert_answers_alike_everywhere(learner.fit(&train).unwrap());
        assert_answers_alike_everywhere(learner.size(96).fit_normal(&normal).unwrap());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn slow_the_gan_trains_alike() {
    let [source, target] = [0, 1].map(|seed| Memory::unlabelled(frames(seed)));
    let [found, expected] = devices().map(|device| {
        let mut translated = Vec::new();
        let keep = |translator: fewshot_translate::Translator| {
            translated = translator.apply(&frames(2)[0], 0)?.unit_samples();
            Ok(ControlFlow::Continue(()))
        };
        FixedPointGan::small().steps(6).device(device).train(&source, &target, keep).unwrap();
        translated
    });
    assert!(error(&found, &expected) < 0.05, "{}", error(&found, &expected));
}
