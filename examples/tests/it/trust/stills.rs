//! Steel defects, digits, and generated scenes. The last show that a fault is gone, not how accurate a model is.

use std::process::Command;
use std::sync::LazyLock;

use fewshot_core::augment::{Affine, Brightness, Gamma, Levels, Noise, Pipeline};
use fewshot_core::stats::spread_over_classes;
use fewshot_core::stream::{Arrival, Video};
use fewshot_core::{Classifier, Folder, Memory, Subset, labels};
use fewshot_proto::Learner;
use pseudo_metric::Error;
use pseudo_metric::adapt::Adapter;

use super::*;

static STEEL: LazyLock<Model> =
    LazyLock::new(|| Learner::default().fit(&Folder::open(data("steel/train")).unwrap()).unwrap());

/// So many images of each class of a set, changed.
fn changed(set: &dyn Dataset, count: usize, change: impl Fn(&Image, u64) -> Image) -> Memory {
    let labels = labels(set).unwrap();
    let image = |n: usize| (change(&set.image(n).unwrap(), n as u64), set.classes()[labels[n]].clone());
    Memory::new(spread_over_classes(labels.clone(), set.classes().len(), count).into_iter().map(image))
}

#[test]
#[ignore = "needs the steel defects"]
fn a_dirty_lens_gives_unknowns_and_not_wrong_answers() {
    let found = shares(&STEEL, &changed(&Folder::open(data("steel/val")).unwrap(), 8, |frame, _| soiled(frame, 1)));
    assert!(found.wrong <= 0.1, "{found:?}");
}

#[test]
#[ignore = "needs the steel defects"]
fn what_cannot_be_mended_keeps_its_alarm() {
    let camera = Pipeline::new().then(Gamma::new(1.8)).then(Levels::new(0.45, 0.15)).then(Noise::new(0.02));
    let target =
        changed(&Folder::open(data("steel/val")).unwrap(), 4, |frame, seed| camera.apply(frame, seed).unwrap());
    let outcome = Adapter::default().adapt(&STEEL, &target);
    assert!(matches!(outcome, Err(Error::NotAdapted(_))), "{outcome:?}");

    // This camera runs the classes together, so knowing one of them must not make the others pass for it.
    let validation = Folder::open(data("steel/val")).unwrap();
    let test = changed(&validation, 20, |frame, seed| camera.apply(frame, 1000 + seed).unwrap());
    let one_class = Subset::new(&test, 20..40).unwrap();
    let told = Adapter::default().all_are(&test.classes()[1]).adapt(&STEEL, &one_class);
    assert!(matches!(told, Err(Error::NotAdapted(_))), "{told:?}");
    let added = STEEL.add(&test.classes()[1], &one_class, &Progress::default()).unwrap();
    assert!(shares(&added, &target).wrong <= shares(&STEEL, &target).wrong + 0.03);
}

#[test]
#[ignore = "needs the digits"]
fn a_common_class_does_not_harm_a_rare_one() {
    let digits = |split: &str, counts: [usize; 2]| {
        let of_digit = |(digit, count): (&str, usize)| {
            let folder = Folder::unlabelled([data(&format!("digits/mnist/{split}/{digit}"))]).unwrap();
            Vec::from_iter((0..count).map(|n| (folder.image(n).unwrap(), digit.to_owned())))
        };
        Memory::new(["4", "9"].into_iter().zip(counts).flat_map(of_digit))
    };
    let test = digits("val", [100, 100]);
    let [even, uneven] =
        [20, 500].map(|common| shares(&Learner::fast().fit(&digits("train", [common, 20])).unwrap(), &test));
    assert!(uneven.right >= even.right - 0.02, "{even:?}, then {uneven:?}");
}

fn generated(states: [&str; 2], seeds: std::ops::Range<u64>, draw: impl Fn(usize, u64) -> Image) -> Memory {
    Memory::new([0, 1].into_iter().flat_map(|state| {
        Vec::from_iter(seeds.clone().map(|seed| (draw(state, 2 * seed + state as u64), states[state])))
    }))
}

/// A glow of some height, at some place across a textured wall, with sensor noise.
fn glow(height: f32, across: f32, seed: u64) -> Image {
    let frame = paint(320, 240, 1, |x, y, _| {
        let (x, y) = (x as f32 / 320.0, y as f32 / 240.0);
        let height = height * (0.99 + 0.02 * (seed % 7) as f32 / 6.0);
        let wall = 0.27 + 0.07 * (40.0 * x).sin() * (27.0 * y).sin() + 0.1 * y;
        wall + 0.4 * (-((x - across) / 0.05).powi(2) - ((y - 0.55) / height).powi(2)).exp()
    });
    Noise::new(0.007).apply(&frame, seed).unwrap()
}

/// The images as ffmpeg writes them to `output` with these options, in a new folder.
fn encoded(set: &Memory, options: &str, output: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for n in 0..set.len() {
        std::fs::write(folder.path().join(format!("{n}.png")), set.image(n).unwrap().to_png().unwrap()).unwrap();
    }
    let command = format!("-v error -i %d.png {options} {output}");
    assert!(Command::new("ffmpeg").args(command.split(' ')).current_dir(&folder).status().unwrap().success());
    folder
}

/// A video's frames, with the classes of the set that it was made from.
fn played(video: &Path, like: &Memory) -> Memory {
    let frames = Video::open(video).unwrap().filter_map(|arrival| match arrival.unwrap() {
        Arrival::Frame { image, .. } => Some(image.unwrap()),
        _ => None,
    });
    Memory::new(frames.zip(labels(like).unwrap()).map(|(frame, label)| (frame, like.classes()[label].clone())))
}

#[test]
#[ignore = "needs pretrained weights and ffmpeg"]
fn a_steady_scene_tolerates_a_pixel_of_shift_some_gain_and_h264() {
    let scene = |seeds| generated(["low", "high"], seeds, |state, seed| glow([0.07, 0.17][state], 0.6, seed));
    let (model, fresh) = (Learner::default().fit(&scene(0..10)).unwrap(), scene(10..16));
    let through = |transform: &dyn Transform| changed(&fresh, 6, |frame, _| transform.apply(frame, 0).unwrap());
    let video = played(&encoded(&fresh, "-pix_fmt yuv420p", "run.mp4").path().join("run.mp4"), &fresh);
    for test in [through(&Affine::default().shift(1.0 / 320.0, 0.0)), through(&Brightness::new(1.05)), video] {
        assert!(shares(&model, &test).right >= 0.9);
    }
}

#[test]
#[ignore = "needs pretrained weights"]
fn classes_that_differ_a_little_in_place_or_level_are_not_blurred_together() {
    let by_place = |state: usize, seed| glow(0.1, [0.58, 0.62][state], seed);
    let by_level = |state: usize, seed| Brightness::new([1.0, 1.06][state]).apply(&glow(0.1, 0.6, seed), 0).unwrap();
    for draw in [&by_place as &dyn Fn(usize, u64) -> Image, &by_level] {
        let model = Learner::fast().fit(&generated(["a", "b"], 0..20, draw)).unwrap();
        let found = shares(&model, &generated(["a", "b"], 20..40, draw));
        assert!(found.right >= 0.95, "{found:?} from {model:?}");
    }
}

#[test]
#[ignore = "needs pretrained weights and ffmpeg"]
fn the_same_pixels_get_the_same_answer_from_a_jpeg_a_buffer_and_a_video() {
    let small_flame = |state: usize, seed| {
        let (width, colour) = (7.0 + 2.0 * random(seed, 0), [[0.15, 0.45, 0.95], [0.95, 0.75, 0.15]][state]);
        paint(1280, 960, 3, |x, y, channel| {
            let inside = 1.0 - ((x as f32 - 640.0) / width).powi(2) - ((y as f32 - 700.0) / 20.0).powi(2);
            0.03 + (1.6 * inside).clamp(0.0, 1.0) * colour[channel]
        })
    };
    let frames = generated(["blue", "yellow"], 0..14, small_flame);
    let folder = encoded(&frames, "-q:v 2 -pix_fmt yuvj420p", "-start_number 0 %d.jpg");
    let file = |n: usize| folder.path().join(format!("{n}.jpg"));
    for (n, label) in labels(&frames).unwrap().into_iter().enumerate() {
        let class = folder.path().join("train").join(&frames.classes()[label]);
        std::fs::create_dir_all(&class).unwrap();
        std::fs::copy(file(n), class.join(format!("{n}.jpg"))).unwrap();
    }
    let all = Folder::open(folder.path().join("train")).unwrap();
    let (fresh, trained): (Vec<usize>, _) = (0..28).partition(|n| n % 14 < 4);
    let model = Learner::default().fit(&Subset::new(&all, trained).unwrap()).unwrap();

    let video = folder.path().join("run.mjpeg");
    std::fs::write(&video, Vec::from_iter((0..28).flat_map(|n| std::fs::read(file(n)).unwrap()))).unwrap();
    let video = played(&video, &frames);
    for n in fresh {
        let ways = [
            Image::open_reduced(file(n), model.least_side()).unwrap(),
            Image::open(file(n)).unwrap(),
            video.image(n).unwrap(),
        ];
        let answers = model.classify(&ways).unwrap();
        for answer in &answers[1..] {
            assert_eq!((answer.label, answer.unknown), (answers[0].label, answers[0].unknown), "{answers:?}");
            assert!((answer.novelty.unwrap() - answers[0].novelty.unwrap()).abs() < 0.5, "{answers:?}");
        }
    }
}
