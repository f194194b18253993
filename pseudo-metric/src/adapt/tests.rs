//! Generated frames show that the steps fit together and that the guards hold, not how accurate the method is.

use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::augment::{Blur, Intake, Invert, Pipeline, Pixels, VerticalFlip};
use fewshot_core::{Dataset, Embedder, Image, Memory, Model, Part, Progress, Prototypes, Registry, Transform};
use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Adaptation, Adapter, Objection, Verdict};
use crate::Error;

const SIDE: usize = 16;
const CLASSES: [&str; 3] = ["corner", "middle", "wide"];

/// The frame itself, at 8×8.
pub(super) struct Thumbnail;

impl Embedder for Thumbnail {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        let small = |image| fewshot_core::augment::Resize::new(8, 8).apply(image, 0).unwrap().unit_samples();
        Ok(Array2::from_shape_vec((images.len(), 64), images.iter().flat_map(small).collect()).unwrap())
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Part::new("thumbnail", &())?)
    }
}

/// So many frames of each class: a glow whose place and width are the class, with the camera applied to its levels.
pub(super) fn frames(counts: [usize; 3], seed: u64, camera: impl Fn(Vec<f32>) -> Pixels) -> Memory {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let classes = (0..3).flat_map(|class| std::iter::repeat_n(class, counts[class]));
    Memory::new(classes.map(|class| {
        let glow: [f32; 3] = [[5.0, 4.0, 2.0], [8.0, 7.0, 2.0], [8.0, 9.0, 4.0]][class];
        let [x, y, width] = glow.map(|mean| mean + random.random_range(-0.5..0.5));
        let level = |pixel: usize| {
            let distance = ((pixel % SIDE) as f32 - x).hypot((pixel / SIDE) as f32 - y) / width;
            0.2 + 0.6 * (-distance * distance).exp() + random.random_range(-0.05..0.05)
        };
        (Image::new(SIDE, SIDE, 1, camera((0..SIDE * SIDE).map(level).collect())).unwrap(), CLASSES[class])
    }))
}

pub(super) fn plain(levels: Vec<f32>) -> Pixels {
    Pixels::U8(levels.iter().map(|level| (255.0 * level) as u8).collect())
}

pub(super) fn negative(levels: Vec<f32>) -> Pixels {
    plain(levels.iter().map(|level| 1.0 - level).collect())
}

pub(super) fn model() -> Model {
    Model::params(Arc::new(Thumbnail), Prototypes::euclidean()).fit(&frames([30; 3], 0, plain)).unwrap()
}

/// The shares of a set that a model gets right, and that it calls unknown.
fn outcome(model: &Model, test: &Memory) -> (f64, f64) {
    let answers = fewshot_core::classify_all(model, test, &Progress::default()).unwrap();
    let right = answers.iter().enumerate().filter(|(index, answer)| Some(answer.label) == test.label(*index)).count();
    let unknown = answers.iter().filter(|answer| answer.unknown).count();
    (right as f64 / test.len() as f64, unknown as f64 / test.len() as f64)
}

/// The account of an adaptation that must fail.
pub(super) fn failure(outcome: crate::Result<(Model, Adaptation)>) -> Adaptation {
    match outcome {
        Err(Error::NotAdapted(adaptation)) => *adaptation,
        other => panic!("{other:?}"),
    }
}

/// Thermal frames of these states, which differ only in level, from a camera with this offset.
pub(super) fn thermal(states: &[usize], offset: f32, seed: u64) -> Memory {
    let of_state = |&state: &usize| {
        let level = offset + 100.0 * state as f32;
        let counts = |levels: Vec<f32>| Pixels::U16(levels.iter().map(|glow| (level + 150.0 * glow) as u16).collect());
        let frames = frames([30, 0, 0], seed + state as u64, counts);
        (0..frames.len()).map(move |index| (frames.image(index).unwrap(), ["1 cold", "2 warm", "3 hot"][state]))
    };
    Memory::new(states.iter().flat_map(of_state))
}

pub(super) fn thermal_model(intake: Intake) -> Model {
    let train = thermal(&[0, 1, 2], 6800.0, 0);
    let intake = fewshot_core::fit_intake(&intake, &train).unwrap();
    Model::params(Arc::new(Thumbnail), Prototypes::euclidean()).intake(intake).fit(&train).unwrap()
}

#[test]
fn an_adapted_model_knows_the_new_camera_after_saving() {
    let black_hot =
        |levels: Vec<f32>| Pixels::U16(levels.iter().map(|level| (7000.0 - 300.0 * level) as u16).collect());
    let (adapted, adaptation) = Adapter::default().adapt(&model(), &frames([40; 3], 1, black_hot)).unwrap();
    assert!(adaptation.new_window && adaptation.best_candidate.contains("invert"), "{adaptation}");
    assert!(adaptation.report().unwrap().to_html().contains("After the correction"));

    let folder = tempfile::tempdir().unwrap();
    adapted.save(folder.path().join("model")).unwrap();
    let mut registry = Registry::default();
    fewshot_core::register(&mut registry);
    registry.register::<dyn Embedder>("thumbnail", |_, _| Ok(Arc::new(Thumbnail)));
    let loaded = Model::load(folder.path().join("model"), &registry).unwrap();
    assert_eq!(loaded.examples().iter().filter(|example| example.is_guess).count(), adaptation.pseudo_labelled);
    let (accuracy, unknown) = outcome(&loaded, &frames([50; 3], 2, black_hot));
    assert!(accuracy > 0.95 && unknown < 0.1, "{accuracy} right and {unknown} unknown after\n{adaptation}");
}

#[test]
fn a_new_window_is_fitted_on_all_states_or_on_labelled_ones() {
    let (model, test) = (thermal_model(Intake::default()), thermal(&[0, 1, 2], 15_800.0, 20));
    for states in [&[1][..], &[0, 1], &[1, 2]] {
        failure(Adapter::default().adapt(&model, &thermal(states, 15_800.0, 10)));
    }
    let (some, cold) = (thermal(&[0, 1], 15_800.0, 10), thermal(&[0], 15_800.0, 10));
    let known = fewshot_core::Subset::new(&some, [0, 1, 2, 30, 31, 32]).unwrap();
    for (adapter, target) in [
        (Adapter::default(), &thermal(&[0, 1, 2], 15_800.0, 10)),
        (Adapter::default().all_are("1 Cold"), &cold),
        (Adapter::default().known(&known), &some),
    ] {
        let (adapted, adaptation) = adapter.adapt(&model, target).unwrap();
        let (accuracy, unknown) = outcome(&adapted, &test);
        assert!(adaptation.new_window && accuracy == 1.0 && unknown < 0.2, "{accuracy}, {unknown} after\n{adaptation}");
    }
}

#[test]
fn a_window_that_the_user_set_gives_way_to_the_new_one() {
    let model = thermal_model(Intake::default().window(6800.0..=7150.0));
    let (adapted, adaptation) = Adapter::default().adapt(&model, &thermal(&[0, 1, 2], 15_800.0, 10)).unwrap();
    assert!(adaptation.new_window && adapted.intake().range().unwrap().contains(&16_000.0));
}

#[test]
fn a_few_known_frames_make_up_for_a_missing_class() {
    let hazy = |levels: Vec<f32>| plain(levels.iter().map(|level| 0.3 + 0.7 * level).collect());
    let (model, target, known) = (model(), frames([60, 60, 0], 1, hazy), frames([4, 4, 0], 2, hazy));
    failure(Adapter::default().adapt(&model, &target));
    let (adapted, adaptation) = Adapter::default().known(&known).adapt(&model, &target).unwrap();
    assert_eq!((adaptation.labelled, &adaptation.unseen_classes[..]), (8, &["wide".to_owned()][..]), "{adaptation}");
    assert!(outcome(&adapted, &frames([30, 30, 0], 3, hazy)).0 > 0.95, "{adaptation}");
}

#[test]
fn the_same_camera_leaves_the_model_alone_whatever_the_classes() {
    let model = model();
    for counts in [[40; 3], [100, 5, 5], [0, 90, 0]] {
        let (adapted, adaptation) = Adapter::default().adapt(&model, &frames(counts, 1, plain)).unwrap();
        assert_eq!(adaptation.verdict, Verdict::NotNeeded, "{counts:?}");
        assert_eq!((adapted.support(), adapted.novelty_threshold()), (model.support(), model.novelty_threshold()));
    }
}

#[test]
fn a_head_never_learns_from_one_class_alone() {
    let adaptation = failure(Adapter::default().adapt(&model(), &frames([0, 90, 0], 1, negative)));
    assert_eq!((adaptation.pseudo_labelled, adaptation.estimated_accuracy()), (0, None), "{adaptation}");
}

#[test]
fn the_order_of_the_frames_and_their_copies_make_no_difference() {
    let (model, target) = (model(), frames([20; 3], 1, negative));
    let backwards = (0..2 * target.len()).rev().map(|index| target.image(index / 2).unwrap());
    let account = |target: &Memory| serde_json::to_value(Adapter::default().adapt(&model, target).unwrap().1).unwrap();
    assert_eq!(account(&target), account(&Memory::unlabelled(backwards)));
}

#[test]
fn the_best_of_the_users_translators_is_adopted_and_a_useless_one_is_not() {
    let (model, target) = (model(), frames([40; 3], 1, negative));
    let useless = Adapter::default().candidate("blur", Arc::new(Blur::new(1.0)));
    let adaptation = useless.correct(&model, &Thumbnail, &target).unwrap();
    assert!(adaptation.transform.is_none() && adaptation.warning().is_some(), "{adaptation}");

    let upturned = Pipeline::new().then(Invert).then(VerticalFlip::new(1.0));
    let all = useless.candidate("right", Arc::new(Invert)).candidate("upturned", Arc::new(upturned));
    let adaptation = all.correct(&model, &Thumbnail, &target).unwrap();
    assert_eq!((&*adaptation.best_candidate, &adaptation.correction.objection), ("right", &None));
}

#[test]
fn training_stops_ten_checkpoints_after_the_best() {
    let (model, source, target) = (model(), frames([5; 3], 3, plain), frames([40; 3], 1, negative));
    let adapter = Adapter::default().trainer(|source, target, offer| {
        assert_eq!((source.len(), target.len()), (15, 120));
        for step in 0..30 {
            let checkpoint: Arc<dyn Transform> = if step == 2 { Arc::new(Invert) } else { Arc::new(Blur::new(1.0)) };
            if offer(format!("step-{step}"), checkpoint)?.is_break() {
                break;
            }
        }
        Ok(())
    });
    assert!(matches!(adapter.adapt(&model, &target), Err(Error::TooFew { .. })));
    let (_, adaptation) = adapter.source(&source).adapt(&model, &target).unwrap();
    assert_eq!((&*adaptation.best_candidate, adaptation.search.unwrap().ranking.len()), ("step-2", 14));
}

#[test]
fn few_frames_or_none_or_cancelling_are_errors() {
    let model = model();
    let adaptation = failure(Adapter::default().adapt(&model, &frames([3; 3], 1, negative)));
    assert_eq!(adaptation.correction.objection, Some(Objection::TooFewFrames(16)));
    assert!(matches!(Adapter::default().adapt(&model, &Memory::unlabelled([])), Err(Error::TooFew { .. })));

    let stop = |step: fewshot_core::Step| {
        if step.stage == "searching" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let cancelled = Adapter::default().progress(Progress::new(stop)).adapt(&model, &frames([20; 3], 1, negative));
    assert_eq!(cancelled.unwrap_err().to_string(), "cancelled");
}

#[test]
fn there_is_no_accuracy_until_the_asked_frames_are_labelled() {
    let (model, target) = (model(), frames([40; 3], 1, negative));
    let (adapted, adaptation) = Adapter::default().adapt(&model, &target).unwrap();
    assert_eq!((adaptation.accuracy, adapted.cross_validation().balanced_accuracy), (None, None));
    assert_eq!(adapted.cross_validation().guesses, adaptation.pseudo_labelled);

    let known = fewshot_core::Subset::new(&target, Adapter::default().ask(&model, &target, 12).unwrap()).unwrap();
    let (adapted, adaptation) = Adapter::default().known(&known).adapt(&model, &target).unwrap();
    let ([low, high], truth) =
        (adaptation.accuracy.unwrap().interval, outcome(&adapted, &frames([50; 3], 2, negative)).0);
    assert!(adaptation.labelled == 12 && low > 0.6 && (low..=high).contains(&truth), "{truth} after\n{adaptation}");
}
