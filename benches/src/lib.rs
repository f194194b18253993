//! The work that the benchmarks time, all of it through the public API.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fewshot_core::augment::{Pipeline, Pixels, Resize};
use fewshot_core::{Classifier, Image, Memory, Progress, Transform};
use fewshot_nn::{Architecture, Device, Network, Training, Weights};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;
use fewshot_translate::FixedPointGan;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Runs some work a number of times, after a run to warm up, and gives the time of each.
pub type Timer = Box<dyn FnMut(usize) -> Vec<Duration>>;

/// A row of the table.
pub struct Work {
    /// As `speed.py` names the same work. The first word is its group.
    pub name: String,
    /// Times are reported for each of this many items.
    pub items: usize,
    /// Sets the work up.
    pub prepare: Box<dyn Fn() -> Timer>,
}

impl Work {
    fn new<T>(name: String, items: usize, prepare: impl Fn() -> Box<dyn FnMut() -> T> + 'static) -> Self
    where
        T: 'static,
    {
        let prepare = move || -> Timer {
            let mut run = prepare();
            run();
            let mut once = move || {
                let start = Instant::now();
                black_box(run());
                start.elapsed()
            };
            Box::new(move |runs| (0..runs).map(|_| once()).collect())
        };
        Self { name, items, prepare: Box::new(prepare) }
    }
}

/// Every row.
pub fn all() -> Vec<Work> {
    let mut rows = vec![
        episode("vgg16-bn 6-way 5+5 84px", Architecture::Vgg16Bn, 6, 3, 84, false),
        episode("conv4 6-way 5+5 84px", Architecture::Conv4, 6, 3, 84, false),
        episode("conv4 60-way 5+5 28px", Architecture::Conv4, 60, 1, 28, false),
        episode("siamese vgg16-bn 15 anchors 84px", Architecture::Vgg16Bn, 6, 3, 84, true),
    ];
    rows.push(Work { name: "gan small 32px, a step".into(), items: 2, prepare: Box::new(|| Box::new(gan_cycles)) });
    for (architecture, side) in [
        (Architecture::Vgg16, 84),
        (Architecture::Conv4, 84),
        (Architecture::ResNet18, 224),
        (Architecture::InceptionV3, 299),
        (Architecture::Dinov2Small, 224),
    ] {
        rows.extend([1, 16].map(|batch| embedding(architecture, side, batch, false)));
        rows.extend([1, 16].map(|batch| embedding(architecture, side, batch, true)));
    }
    rows.push(Work::new("frame 1280x1024 jpeg to class, vgg16 84px".into(), 1, || {
        let frames = Memory::new((0..12).map(|index| (noise(160, 128, 3, index), format!("{}", index % 6))));
        let learner = Prototypical::paper(network(Architecture::Vgg16, 3)).training(Training::paper().epochs(0));
        let (model, jpeg) = (learner.fit(&frames, None).unwrap(), camera_frame());
        Box::new(move || model.classify(&[Image::decode_reduced(&jpeg, model.least_side()).unwrap()]).unwrap())
    }));
    rows.push(Work::new("augment 640x480".into(), 1, || {
        let (frame, steps, mut seeds) = (noise(640, 480, 3, 0), Pipeline::paper_training(84), 0..);
        Box::new(move || steps.apply(&frame, seeds.next().unwrap()).unwrap())
    }));
    rows
}

/// An 8-bit image of uniform noise.
pub fn noise(width: usize, height: usize, channels: usize, seed: u64) -> Image {
    let samples = ChaCha8Rng::seed_from_u64(seed).random_iter().take(width * height * channels).collect();
    Image::new(width, height, channels, Pixels::U8(samples)).unwrap()
}

/// An encoder that ends where the paper's does, if it is a plain one.
pub fn network(architecture: Architecture, channels: usize) -> Network {
    let network = if architecture.is_pretrained() {
        Network::pretrained(architecture, &Weights::Hub, &Device::Cpu, &Progress::default())
    } else {
        Network::random(architecture, channels, 0, &Device::Cpu)
    };
    let last = match architecture {
        Architecture::Conv4 => "pool4",
        Architecture::Vgg16 | Architecture::Vgg16Bn => "pool5",
        _ => "pooled",
    };
    network.unwrap().up_to(last).unwrap()
}

fn embedding(architecture: Architecture, side: usize, batch: usize, int8: bool) -> Work {
    Work::new(
        format!("embed {architecture} {side}px batch {batch}{}", if int8 { " int8" } else { "" }),
        batch,
        move || {
            let network = network(architecture, 3).int8(int8);
            let images: Vec<_> = (0..batch).map(|seed| noise(side, side, 3, seed as u64)).collect();
            let last = [network.layers().pop().unwrap()];
            Box::new(move || network.feature_maps(&images, &last).unwrap())
        },
    )
}

/// A step of a learner's own loop, from drawing the batch to Adam's update.
fn episode(name: &str, architecture: Architecture, ways: usize, channels: usize, side: usize, siamese: bool) -> Work {
    let run = move |steps: usize| {
        let data = Memory::new(
            (0..ways * 10).map(|index| (noise(side, side, channels, index as u64), format!("{}", index % ways))),
        );
        between_reports(steps, 1, |progress| {
            let training =
                Training::paper().transforms(Pipeline::new(), Pipeline::new()).epochs(usize::MAX).progress(progress);
            let encoder = network(architecture, channels);
            if siamese {
                Siamese::paper(encoder).training(training).fit(&data, None).map(drop)
            } else {
                Prototypical::paper(encoder).training(training).fit(&data, None).map(drop)
            }
        })
    };
    Work { name: format!("train {name}"), items: 1, prepare: Box::new(move || Box::new(run)) }
}

/// Two steps of the critic and one of the generator.
fn gan_cycles(cycles: usize) -> Vec<Duration> {
    let [source, target] =
        [0, 8].map(|first| Memory::unlabelled((first..first + 8).map(|seed| noise(32, 32, 1, seed))));
    between_reports(cycles, 2, |progress| {
        FixedPointGan::small().progress(progress).train(&source, &target, |_| Ok(ControlFlow::Continue(())))
    })
}

/// Times `runs` stretches of a training loop, each `steps` long, and then cancels it.
fn between_reports(runs: usize, steps: usize, train: impl FnOnce(Progress) -> fewshot_nn::Result<()>) -> Vec<Duration> {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = reports.clone();
    let outcome = train(Progress::new(move |step| {
        let mut log = log.lock().unwrap();
        if step.stage.starts_with("training") && step.done.is_multiple_of(steps) {
            log.push(Instant::now());
        }
        if log.len() > runs { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }));
    assert!(matches!(outcome, Err(fewshot_nn::Error::Core(fewshot_core::Error::Cancelled))));
    reports.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// Like the one in `speed.py`: smooth colours with a sensor's noise, at quality 90 with halved chroma.
fn camera_frame() -> Vec<u8> {
    let smooth = Resize::new(1280, 1024).bicubic().apply(&noise(20, 16, 3, 0), 0).unwrap().unit_samples();
    let grain = ChaCha8Rng::seed_from_u64(0).random_iter::<f32>();
    let samples: Vec<_> =
        smooth.iter().zip(grain).map(|(level, grain)| (255.0 * level + 14.0 * (grain - 0.5)) as u8).collect();
    let mut jpeg = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, 90);
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::R_4_2_0);
    encoder.encode(&samples, 1280, 1024, jpeg_encoder::ColorType::Rgb).unwrap();
    jpeg
}
