//! Wrong answers must not pass as right ones, nor right ones be called unknown. These use the default learner, so they
//! need its pretrained weights, and most need the data sets in `FEWSHOT_DATA` and ffmpeg.

mod faults;
mod flames;
mod recordings;
mod stills;

use std::path::{Path, PathBuf};

use fewshot_core::augment::{Blur, Pixels};
use fewshot_core::internal::labels_among;
use fewshot_core::{Dataset, Image, Model, Progress, Transform, classify_all, mix_seed};

fn data(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data folder")).join(path)
}

/// The shares of answers, with every class weighing the same. The rest are unknown.
#[derive(Clone, Copy, Debug)]
struct Shares {
    right: f64,
    wrong: f64,
}

fn shares(model: &Model, test: &dyn Dataset) -> Shares {
    let labels = labels_among(test, model.support().classes()).unwrap();
    let answers = classify_all(model, test, &Progress::default()).unwrap();
    let mut shares = Shares { right: 0.0, wrong: 0.0 };
    for (answer, label) in answers.iter().zip(&labels).filter(|(answer, _)| !answer.unknown) {
        let weight = 1.0 / (labels.iter().filter(|&other| other == label).count() * test.classes().len()) as f64;
        *(if answer.label == *label { &mut shares.right } else { &mut shares.wrong }) += weight;
    }
    shares
}

/// A number from 0 to 1.
fn random(seed: u64, n: u64) -> f32 {
    (mix_seed(seed, n) % 10_000) as f32 / 10_000.0
}

/// An 8-bit image from the level, from 0 to 1, at each column, row and channel.
fn paint(width: usize, height: usize, channels: usize, level: impl Fn(usize, usize, usize) -> f32) -> Image {
    let sample = |n: usize| (255.0 * level(n / channels % width, n / channels / width, n % channels)).round() as u8;
    Image::new(width, height, channels, Pixels::U8((0..width * height * channels).map(sample).collect())).unwrap()
}

/// The frame behind twelve dark smears, which lie in the same places for the same seed.
fn soiled(frame: &Image, seed: u64) -> Image {
    let (width, height, channels) = (frame.width(), frame.height(), frame.channels());
    let side = width.min(height) as f32;
    let smears = Vec::from_iter((0..12).map(|smear| [0, 1, 2].map(|n| random(seed, 3 * smear + n))));
    let is_smeared = |x: usize, y: usize| {
        let covers = |&[across, down, size]: &[f32; 3]| {
            (x as f32 - across * width as f32).hypot(y as f32 - down * height as f32) < side * (0.03 + 0.07 * size)
        };
        smears.iter().any(covers)
    };
    let cover = paint(width, height, 1, |x, y, _| if is_smeared(x, y) { 0.7 } else { 0.0 });
    let (cover, levels) = (Blur::new(0.02 * side).apply(&cover, 0).unwrap().unit_samples(), frame.unit_samples());
    paint(width, height, channels, |x, y, channel| {
        let (level, cover) = (levels[(y * width + x) * channels + channel], cover[y * width + x]);
        level + cover * (0.1 - level)
    })
}
