//! Embedding, classifying and reading frames.

use fewshot_core::augment::{Mosaic, Pipeline, RawFormat, RawFrame, Samples};
use fewshot_core::{Classifier, Dataset, Image, Memory, Model, Progress, Transform, classify_all};
use fewshot_nn::Architecture::{self, Conv4, Dinov2Small, InceptionV3, ResNet18, Vgg16};
use fewshot_nn::Training;
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;
use rayon::prelude::*;

use crate::inputs::{camera_frame, folder, jpeg, open};
use crate::{Work, network, noise};

pub(crate) fn rows() -> Vec<Work> {
    let mut rows = Vec::new();
    for (architecture, side) in [(Vgg16, 84), (Conv4, 84), (ResNet18, 224), (InceptionV3, 299), (Dinov2Small, 224)] {
        // The default learner runs pretrained encoders in 8 bits.
        for int8 in [true, false] {
            rows.extend([1, 16].map(|batch| {
                let name =
                    format!("embed {architecture} {side}px batch {batch}; {}", if int8 { "int8" } else { "f32" });
                Work::new(name, batch, move || embedding(architecture, [side, side], batch, int8))
            }));
        }
    }
    for (suffix, siamese) in [("", false), ("; siamese", true)] {
        rows.push(Work::new(format!("frame 1280x1024 jpeg to class, vgg16 84px{suffix}"), 1, move || {
            let (model, file) = (paper_model(siamese), jpeg(&camera_frame(1280, 1024)));
            move || model.classify(&[Image::decode_reduced(&file, model.least_side()).unwrap()]).unwrap()
        }));
    }
    rows.extend([
        resizing("1,000 1280x1024 jpegs", 1000, || jpeg(&camera_frame(1280, 1024))),
        resizing("200 640x480 pngs", 200, || camera_frame(640, 480).to_png().unwrap()),
        Work::new("folder 1,000 jpegs to class, vgg16 84px", 1000, || {
            let (model, folder) = (paper_model(false), folder(&jpeg(&camera_frame(1280, 1024)), 1000));
            move || classify_all(&model, &open(&folder), &Progress::default()).unwrap()
        }),
        Work::new("augment 640x480", 1, || {
            let (frame, steps, mut seeds) = (noise(640, 480, 3, 0), Pipeline::paper_training(84), 0..);
            move || steps.apply(&frame, seeds.next().unwrap()).unwrap()
        }),
    ]);
    for [width, height] in [[640, 480], [4000, 3000]] {
        let bayer = RawFormat::Bayer(Mosaic::Rggb, Samples::Unpacked(8));
        for (name, format, half_bytes) in [
            ("yuyv", RawFormat::Yuyv, 4),
            ("nv12", RawFormat::Nv12, 3),
            ("bayer", bayer, 2),
            ("bgra", RawFormat::Bgra8, 8),
        ] {
            rows.push(Work::new(format!("raw {name} {width}x{height}"), 1, move || {
                let bytes = Vec::from_iter((0..width * height * half_bytes / 2).map(|n| (n % 251) as u8));
                move || Image::from_raw(RawFrame::new(&bytes, width, height, format)).unwrap()
            }));
        }
    }
    rows
}

pub(crate) fn embedding(architecture: Architecture, size: [usize; 2], batch: usize, int8: bool) -> impl Fn() -> usize {
    let network = network(architecture, 3).int8(int8);
    let images: Vec<_> = (0..batch).map(|seed| noise(size[0], size[1], 3, seed as u64)).collect();
    let last = [network.layers().pop().unwrap()];
    move || network.feature_maps(&images, &last).unwrap().len()
}

/// Six classes of 20 images, as in the flame paper, but in 8 bits.
pub(crate) fn paper_model(siamese: bool) -> Model {
    let frames = Memory::new((0..120).map(|index| (noise(160, 128, 3, index), format!("{}", index % 6))));
    let (encoder, training) = (network(Vgg16, 3).int8(true), Training::paper().epochs(0));
    match siamese {
        true => Siamese::paper(encoder).training(training).fit(&frames, None).unwrap(),
        false => Prototypical::paper(encoder).training(training).fit(&frames, None).unwrap(),
    }
}

fn resizing(name: &str, files: usize, file: fn() -> Vec<u8>) -> Work {
    Work::new(format!("folder decode and resize {name}"), files, move || {
        let (folder, steps) = (folder(&file(), files), Pipeline::paper_test(84));
        move || {
            let images = open(&folder);
            let resized = |index| steps.apply(&images.reduced_image(index, 109).unwrap(), 0).unwrap();
            (0..images.len()).into_par_iter().map(resized).collect::<Vec<_>>()
        }
    })
}
