//! Reaches each reason for which adapting leaves out a step.

use std::sync::Arc;

use fewshot_core::augment::{Blur, Intake, Pixels};
use fewshot_core::{Dataset, Image, Memory, Model, Prediction, Prototypes, Transform};
use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::subject::Seen;
use super::tests::{Thumbnail, failure, frames, model, negative, plain, thermal, thermal_model};
use super::{Adaptation, Adapter, Objection, presence};
use crate::{Error, Result};

/// The reasons for leaving out the correction and the refit.
fn reasons(outcome: Result<(Model, Adaptation)>) -> [Option<Objection>; 2] {
    let adaptation = match outcome {
        Err(Error::NotAdapted(adaptation)) => *adaptation,
        other => other.unwrap().1,
    };
    [adaptation.correction.objection, adaptation.refit.and_then(|refit| refit.objection)]
}

#[test]
fn without_labels() {
    let (model, adapter) = (model(), Adapter::default());
    assert_eq!(reasons(adapter.adapt(&model, &frames([20; 3], 1, plain))), [Some(Objection::Familiar), None]);
    assert_eq!(reasons(adapter.adapt(&model, &frames([3; 3], 1, negative))), [Some(Objection::TooFewFrames(16)), None]);
    assert_eq!(reasons(adapter.adapt(&model, &frames([0, 90, 0], 1, negative)))[1], Some(Objection::LabelsUnsure));
    let useless = adapter.candidate("blur", Arc::new(Blur::new(1.0)));
    let doubts = reasons(useless.adapt(&model, &frames([40; 3], 1, negative)));
    assert!(matches!(doubts, [Some(Objection::Doubt(_)), Some(Objection::Doubt(_))]), "{doubts:?}");

    let model = thermal_model(Intake::default());
    let of_states = |states: &[usize]| reasons(Adapter::default().adapt(&model, &thermal(states, 15_800.0, 10)));
    assert_eq!(of_states(&[0, 1]), [Some(Objection::NoGain), Some(Objection::ClassMissing("2 warm".into()))]);
    assert_eq!(of_states(&[1])[0], Some(Objection::LessFamiliar));
}

#[test]
fn a_missing_class_is_not_made_up() {
    let hazy = |levels: Vec<f32>| plain(levels.iter().map(|level| 0.3 + 0.7 * level).collect());
    let model = model();
    for counts in [[45, 45, 0], [0, 45, 45], [45, 0, 45], [60, 30, 0]] {
        for seed in 1..3 {
            assert_eq!(failure(Adapter::default().adapt(&model, &frames(counts, seed, hazy))).pseudo_labelled, 0);
        }
    }
}

#[test]
fn with_labels() {
    let (model, one_class) = (model(), frames([0, 90, 0], 1, negative));
    let outcome = Adapter::default().all_are("middle").adapt(&model, &one_class);
    assert_eq!(reasons(outcome), [Some(Objection::Labelled), Some(Objection::DriftTooGreat)]);

    // Under these names, the correction that the frames themselves suggest is wrong.
    let some = frames([3; 3], 2, negative);
    let known = Memory::new((0..9).map(|row| (some.image(row).unwrap(), ["middle", "wide", "corner"][row / 3])));
    let outcome = Adapter::default().known(&known).adapt(&model, &frames([30; 3], 1, negative));
    assert_eq!(reasons(outcome), [Some(Objection::NoGainOnKnown), Some(Objection::NoGainOnKnown)]);
}

const SIDE: usize = 64;

fn is_lamp(pixel: usize) -> bool {
    [pixel % SIDE, pixel / SIDE].iter().all(|at| (24..40).contains(at))
}

/// A lamp at two levels before a fixed wall, through a camera that maps each level.
fn lamp(levels: [f32; 2], seed: u64, camera: fn(f32) -> f32) -> Memory {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Memory::new((0..60).map(|frame| {
        let lamp = levels[frame % 2] + random.random_range(-0.03..0.03);
        let wall = |pixel: usize| 0.4 + 0.2 * ((pixel % SIDE) as f32 / 3.0).sin() * ((pixel / SIDE) as f32 / 5.0).cos();
        let level = |pixel| camera(if is_lamp(pixel) { lamp } else { wall(pixel) } + random.random_range(-0.01..0.01));
        (Image::new(SIDE, SIDE, 1, plain((0..SIDE * SIDE).map(level).collect())).unwrap(), ["dim", "lit"][frame % 2])
    }))
}

/// Inverts the lamp, and leaves the wall as it is.
struct InvertLamp;

impl Transform for InvertLamp {
    fn apply(&self, image: &Image, _: u64) -> fewshot_core::augment::Result<Image> {
        let levels = image.unit_samples().into_iter().enumerate();
        let levels = levels.map(|(pixel, level)| if is_lamp(pixel) { 1.0 - level } else { level });
        Image::new(SIDE, SIDE, 1, Pixels::F32(levels.collect()))
    }
}

#[test]
fn in_a_fixed_scene() {
    let model = Model::params(Arc::new(Thumbnail), Prototypes::euclidean());
    let model = model.fit(&lamp([0.3, 0.6], 0, |level| level)).unwrap();
    let drifted = Adapter::default().adapt(&model, &lamp([0.75, 0.95], 1, |level| level));
    assert_eq!(reasons(drifted), [Some(Objection::SameCamera), None]);
    let partly = Adapter::default().candidate("lamp", Arc::new(InvertLamp));
    assert_eq!(
        reasons(partly.adapt(&model, &lamp([0.3, 0.6], 1, |level| 1.0 - level)))[0],
        Some(Objection::ViewNotRestored)
    );
}

#[test]
fn a_gain_that_the_blind_clusters_do_not_bear_out() {
    let classes = ["a", "b", "c"].map(String::from);
    let seen = |answer: fn(usize) -> usize| {
        let probabilities = |frame| (0..3).map(|class| 0.1 + 0.7 * f32::from(class == answer(frame))).collect();
        let feature = |(frame, axis)| 9.0 * f32::from(frame % 3 == axis) + ((frame * (axis + 2)) as f32).sin();
        let predictions = (0..600).map(|frame| Prediction::new(&classes, probabilities(frame)).unwrap()).collect();
        Seen { predictions, features: Array2::from_shape_fn((600, 3), feature) }
    };
    // Lumping two classes together is wrong more often than scattered mistakes, but follows the clusters better.
    let (lumped, scattered) = (
        seen(|frame| if frame % 15 == 2 { 2 } else { (frame % 3).min(1) }),
        seen(|frame| (frame + usize::from(frame % 8 == 0)) % 3),
    );
    assert_eq!(
        Adapter::default().judge(&lumped, &scattered, 0).unwrap().objection,
        Some(Objection::BlindLabelsDisagree)
    );
}

#[test]
fn classes_that_lie_otherwise_than_in_training() {
    let model = model();
    let (features, labels) = (model.support().features(), model.support().labels());
    assert_eq!(presence::objection(model.support(), features, labels), None);
    // The middle class is cut in two, and one half is given the name of the last.
    let cut = Vec::from_iter((0..60).map(|row| labels[row] + row % 2 * labels[row]));
    let objection = presence::objection(model.support(), features.slice(ndarray::s![..60, ..]), &cut);
    assert!(matches!(objection, Some(Objection::ClassUnlike(_))), "{objection:?}");
}
