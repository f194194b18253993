//! The learner's mechanics, on a network of random weights so that nothing is downloaded.

use std::ops::ControlFlow;

use fewshot_core::augment::Pixels;
use fewshot_core::internal::read_images;
use fewshot_core::{Classifier, Embedder, Image, Memory, mix_seed};

use super::*;

fn learner() -> Learner {
    Learner::default().encoder(Architecture::Vgg16Bn).size(32)
}

fn fit(learner: &Learner, train: &Memory) -> Result<Model> {
    learner.fit_on(train, &|encoder| Network::random(encoder, 3, 0, &Device::Cpu))
}

/// A wide frame of blotches, brighter at its far left or far right.
fn frame(side: usize, seed: u64) -> Image {
    let sample = |index: usize| {
        let (y, x) = (index / 64, index % 64);
        let is_lit = if side == 0 { x < 8 } else { x >= 56 };
        (mix_seed(seed, (y / 2 * 8 + x / 8) as u64) % 100) as u8 + if is_lit { 120 } else { 0 }
    };
    Image::new(64, 16, 1, Pixels::U8((0..64 * 16).map(sample).collect())).unwrap()
}

/// Every eighth label is wrong, so that the learner has cause to try flips.
fn sides(images: u64) -> Memory {
    let class = |n: u64| ["left", "right"][(n as usize + usize::from(n % 16 > 13)) % 2];
    Memory::new((0..images).map(|n| (frame(n as usize % 2, n), class(n))))
}

fn right_answers(model: &Model) -> usize {
    let frames: Vec<Image> = (0..20).map(|n| frame(n % 2, 1000 + n as u64)).collect();
    model.classify(&frames).unwrap().iter().enumerate().filter(|(n, answer)| answer.label == n % 2).count()
}

#[test]
fn the_edges_count_and_left_is_not_flipped_to_right() {
    let train = sides(32);
    let model = fit(&learner(), &train).unwrap();
    assert!(!model.description().contains("left to right"), "{model:?}");
    assert!(right_answers(&model) >= 18, "{model:?}");

    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model")).unwrap();
    let loaded = crate::load(folder.path().join("model")).unwrap();
    let frames = read_images(&train, 0..5).unwrap();
    assert_eq!(loaded.classify(&frames).unwrap(), model.classify(&frames).unwrap());
    let alone = loaded.embed(&frames[3..4]).unwrap();
    assert!((&alone.row(0) - &model.support().features().row(3)).abs().iter().all(|&error| error < 1e-3));
}

#[test]
fn a_large_set_is_searched_in_part_and_embedded_in_full() {
    let train = sides(330);
    let model = fit(&learner(), &train).unwrap();
    assert!(right_answers(&model) >= 18, "{model:?}");
    assert!(model.support().rows().outer_iter().all(|row| (0.5..1.01).contains(&row.dot(&row))));
}

#[test]
fn one_image_a_class_is_enough() {
    assert!(right_answers(&fit(&learner(), &sides(2)).unwrap()) >= 16);
}

#[test]
fn the_model_does_not_depend_on_the_thread_count() {
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit(&learner(), &sides(16)).unwrap())
    });
    assert_eq!(one.support(), three.support());
    assert_eq!(one.head().to_part().unwrap(), three.head().to_part().unwrap());
}

#[test]
fn recipes_shrink_to_the_budget() {
    let random = |encoder| Network::random(encoder, 3, 0, &Device::Cpu);
    let gallery = Gallery::read(&sides(2), &Intake::default(), &Progress::default()).unwrap();
    let learner = Learner::default().encoder(Architecture::Vgg16Bn).budget_ms(8.0);
    let networks = learner.networks(&learner.candidates(&gallery), None, &random).unwrap();
    let recipes = learner.affordable(&gallery, None, &networks).unwrap();
    assert_eq!(recipes.len(), 4);
    assert!(recipes.iter().all(|recipe| recipe.cost_ms(&networks, learner.speed(None)).unwrap() <= 8.0));
    // Reading the weights takes no longer on a processor with narrower vectors.
    let on_avx2 = learner.candidates(&gallery).remove(0).within(8.0, 1.0, &networks).unwrap();
    assert!(on_avx2.cost_ms(&networks, 1.0).unwrap() <= 8.0);
}

#[test]
fn bad_settings_missing_weights_and_cancelling_are_typed_errors() {
    let train = sides(4);
    for bad in
        [learner().budget_ms(f64::NAN), learner().budget_ms(0.1), learner().size(5), learner().false_alarm_rate(1.0)]
    {
        assert!(matches!(fit(&bad, &train), Err(Error::Core(fewshot_core::Error::Setting { .. }))));
    }
    let empty = tempfile::tempdir().unwrap();
    let missing = Learner::fast().weights(Weights::Path(empty.path().into())).fit(&train);
    assert!(matches!(missing, Err(Error::MissingWeights { .. })));
    let stop =
        Progress::new(|step| if step.stage == "reading" { ControlFlow::Continue(()) } else { ControlFlow::Break(()) });
    assert!(matches!(fit(&learner().progress(stop), &train), Err(Error::Core(fewshot_core::Error::Cancelled))));
}

/// A large grey frame, perhaps with a dark mark at some left and top.
fn plate(seed: u64, mark: Option<(usize, usize)>) -> Image {
    let is_marked =
        |x, y| mark.is_some_and(|(left, top)| (left..left + 12).contains(&x) && (top..top + 12).contains(&y));
    let sample = |n: usize| if is_marked(n % 640, n / 640) { 0 } else { 150 + (mix_seed(seed, n as u64) % 8) as u8 };
    Image::new(640, 256, 1, Pixels::U8((0..640 * 256).map(sample).collect())).unwrap()
}

#[test]
fn tiles_show_a_small_fault_in_its_place_and_are_saved() {
    let random = |encoder| Network::random(encoder, 3, 0, &Device::Cpu);
    let (learner, folder) = (learner().smallest_fault(2.0), tempfile::tempdir().unwrap());
    let detector =
        learner.fit_normal_on(&Memory::new((0..4).map(|seed| (plate(seed, None), "good"))), &random).unwrap();
    assert!(detector.description().contains("640 × 256 px in 2 tiles"), "{}", detector.description());
    detector.save(folder.path().join("detector")).unwrap();
    let loaded: fewshot_core::Detector = crate::load_any(folder.path().join("detector")).unwrap().try_into().unwrap();
    let found = loaded.inspect(&[plate(9, Some((530, 100)))]).unwrap().remove(0);
    let [left, top, width, height] = found.region.bounds();
    assert!(found.prediction.unknown && (left..left + width).contains(&536) && (top..top + height).contains(&106));
    assert!(width < 150, "{}", found.region);
    assert!(
        learner.clone().budget_ms(1.0).fit_normal_on(&sides(1), &random).unwrap_err().to_string().contains("budget")
    );
    assert!(learner.smallest_fault(0.0).fit_normal_on(&sides(1), &random).is_err());
}

#[test]
fn the_worst_patches_tell_a_marked_plate_from_a_plain_one_and_are_saved() {
    let image = |n: usize| plate(n as u64, (n % 2 == 1).then_some((40 + n * 131 % 560, 30 + n * 57 % 190)));
    let train = Memory::new((0..16).map(|n| (image(n), ["plain", "marked"][n % 2])));
    let (model, folder) = (fit(&learner().smallest_fault(3.0), &train).unwrap(), tempfile::tempdir().unwrap());
    assert!(model.description().starts_with("small faults"), "{model:?}");
    model.save(folder.path().join("model")).unwrap();
    let answers =
        crate::load(folder.path().join("model")).unwrap().classify(&Vec::from_iter((14..22).map(image))).unwrap();
    assert!(answers.iter().enumerate().all(|(n, answer)| answer.class == ["plain", "marked"][n % 2]), "{answers:?}");
}
