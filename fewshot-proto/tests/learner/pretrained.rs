//! Quick checks with pretrained weights. They use `train` and `val` only.

use fewshot_core::Transform;
use fewshot_core::augment::{Pixels, Resize};
use fewshot_nn::{Architecture, Device, Network, Weights};
use fewshot_proto::{Image, Learner, Memory};

use super::*;

fn noise(seed: u64, level: u8, amplitude: u64) -> Image {
    let samples = (0..128 * 128).map(|index| level + (mix_seed(seed, index) % amplitude) as u8);
    Image::new(128, 128, 1, Pixels::U8(samples.collect())).unwrap()
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, and ResNet-18"]
fn the_fast_preset_learns_steel_and_knows_spoiled_frames() {
    let (model, validation) = (Learner::fast().fit(&open("steel/train")).unwrap(), open("steel/val"));
    let known = answers(&model, &validation);
    assert!(balanced_accuracy(&model, &validation, &known) >= 0.95, "{model:?}");
    assert!(unknown_share(&known) <= 0.05);
    let spoiled = [noise(0, 0, 1), noise(0, 128, 1), noise(0, 255, 1), noise(0, 5, 12), noise(0, 0, 256)];
    let spoiled = model.classify(&spoiled).unwrap();
    assert_eq!(unknown_share(&spoiled), 1.0, "{spoiled:?}");
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, VGG16, ResNet-18 and DINOv2"]
fn the_default_learns_digits_and_survives_saving() {
    let (train, validation) = (open("digits/mnist/train"), open("digits/mnist/val"));
    let (train, validation) = (draw(&train, 0..4, 0), draw(&validation, 0..5, 0));
    let folder = tempfile::tempdir().unwrap();
    Learner::default().fit(&train).unwrap().save(folder.path().join("model")).unwrap();
    let model = fewshot_proto::load(folder.path().join("model")).unwrap();
    assert!(balanced_accuracy(&model, &validation, &answers(&model, &validation)) >= 0.7, "{model:?}");
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, and ResNet-18"]
fn thermal_classes_that_differ_only_in_level_are_told_apart() {
    let set = |folder: &str, images| {
        let scenes = open(folder);
        let thermal = |n: usize| {
            let scene = scenes.image(n).unwrap();
            let samples = scene.unit_samples();
            let mean = samples.iter().sum::<f32>() / samples.len() as f32;
            let counts = samples.iter().map(|sample| (7000.0 + 300.0 * (sample - mean)) as u16 + 100 * (n % 2) as u16);
            let frame = Image::new(scene.width(), scene.height(), scene.channels(), Pixels::U16(counts.collect()));
            (frame.unwrap(), ["cool", "warm"][n % 2])
        };
        Memory::new((0..images).map(thermal))
    };
    let (model, fresh) = (Learner::fast().fit(&set("infrared/train", 40)).unwrap(), set("infrared/val", 60));
    assert!(balanced_accuracy(&model, &fresh, &answers(&model, &fresh)) >= 0.95, "{model:?}");
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA, and the four pretrained encoders"]
fn int8_features_stay_near_the_exact_ones() {
    let set = open("steel/val");
    let images = [0, 45, 90, 135].map(|index| Resize::new(112, 112).apply(&set.image(index).unwrap(), 0).unwrap());
    for encoder in [Architecture::Vgg16, Architecture::ResNet18, Architecture::InceptionV3, Architecture::Dinov2Small] {
        let network = Network::pretrained(encoder, &Weights::Hub, &Device::Cpu, &Progress::default()).unwrap();
        let exact = network.feature_maps(&images, &["pooled"]).unwrap().remove(0);
        let rounded = network.int8(true).feature_maps(&images, &["pooled"]).unwrap().remove(0);
        let error = ((&rounded - &exact).pow2().sum() / exact.pow2().sum()).sqrt();
        assert!(error > 0.0 && error < 0.25, "{encoder} is off by {error}");
    }
}
