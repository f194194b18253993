use std::sync::Arc;

use fewshot_core::augment::{Intake, Pixels};
use fewshot_core::validate::Gallery;
use fewshot_core::{
    Classifier, Error, Image, Knn, Memory, Model, ModelError, Progress, Prototypes, expected_calibration_error,
};

use super::*;

fn fresh_frames(classes: usize) -> Vec<Image> {
    (0..classes).flat_map(|class| frames(class, 1000..1200)).collect()
}

#[test]
fn confidence_and_the_estimate_match_fresh_frames() {
    let faint = |class, seed| paint(|y, x| level(class, seed, 0.04, y, x));
    let model = fit(&Memory::new((0..300).map(|seed| (faint(seed as usize % 3, seed), CLASSES[seed as usize % 3]))));
    let fresh: Vec<Image> = (0..1500).map(|seed| faint(seed as usize % 3, 1000 + seed)).collect();
    let answers = model.classify(&fresh).unwrap();
    let outcomes: Vec<_> =
        answers.iter().enumerate().map(|(i, answer)| (answer.confidence, answer.label == i % 3)).collect();
    let accuracy = outcomes.iter().filter(|outcome| outcome.1).count() as f32 / 1500.0;
    let (low, high) = model.cross_validation().interval.unwrap();
    assert!(accuracy < 0.85 && (low..high).contains(&accuracy) && high - low < 0.12, "{low} {accuracy} {high}");
    assert!(expected_calibration_error(outcomes) < 0.05);
}

#[test]
fn false_alarms_follow_the_rate_and_an_unseen_state_is_unknown() {
    let train = set(&[60, 60, 60]);
    for model in [fit(&train), Model::params(Arc::new(Cells), Knn::new(5)).fit(&train).unwrap()] {
        assert!(unknown_share(&model.with_false_alarm_rate(0.02).unwrap(), &fresh_frames(3)) <= 0.05);
        assert!(unknown_share(&model, &frames(3, 0..50)) >= 0.95);
        let share = unknown_share(&model.with_false_alarm_rate(0.3).unwrap(), &fresh_frames(3));
        assert!((0.12..0.35).contains(&share), "{share}");
        assert!(model.with_false_alarm_rate(f32::NAN).is_err());
    }
}

#[test]
fn a_rare_and_varied_class_has_no_more_false_alarms_than_a_common_one() {
    let varied = |seed| paint(|y, x| level(1, seed, 0.3, y, x) + 0.1 * noise(seed, y / 8 * 4 + x / 8));
    let train = frames(0, 0..500).into_iter().map(|frame| (frame, "a")).chain((0..20).map(|seed| (varied(seed), "b")));
    let model = fit(&Memory::new(train));
    let shares = [frames(0, 1000..1300), (1000..1300).map(varied).collect()].map(|fresh| unknown_share(&model, &fresh));
    assert!(shares.iter().all(|&share| share <= 0.1), "{shares:?}");
}

#[test]
fn near_copies_are_held_out_together() {
    let copies = (0..60).map(|n| (jittered(n as usize / 20, n % 4, n), CLASSES[n as usize / 20]));
    let model = fit(&Memory::new(copies));
    assert_eq!((model.cross_validation().images, model.cross_validation().groups), (60, 12));
    assert!(model.cross_validation().single_group_classes.is_empty());
    assert!(unknown_share(&model, &fresh_frames(3)) <= 0.1);
}

#[test]
fn folds_never_part_a_group_or_empty_a_class() {
    for seed in 0..20 {
        let groups: Vec<usize> = (0..31).map(|image| mix_seed(seed, image) as usize % (2 + seed as usize)).collect();
        let data = set(&[18, 12, 1]).with_groups(groups.clone()).unwrap();
        let gallery = Gallery::read(&data, &Intake::default(), &Progress::default()).unwrap();
        let labels = gallery.labels();
        assert!(gallery.splits().len() >= 2);
        for (kept, held_out) in gallery.splits() {
            assert!((0..3).all(|class| kept.iter().any(|&image| labels[image] == class)));
            // The last image is a class by itself, so it always stays.
            assert!(held_out.iter().all(|&a| kept.iter().all(|&b| groups[a] != groups[b] || b == 30)));
        }
    }
}

#[test]
fn classes_of_one_group_are_named() {
    let with = |first: Vec<Image>, name| {
        let varied = (0..6).map(|n| (frame(2, n), "varied")).chain([(frame(3, 0), "single")]);
        Memory::new(first.into_iter().map(|image| (image, name)).chain(varied))
    };
    let clip = fit(&with(frames(0, 0..6), "clip").with_groups((0..13).map(|image| image.max(5)).collect()).unwrap());
    let copies = fit(&with((0..6).map(|n| jittered(1, 0, n)).collect(), "copies"));
    for (model, name) in [(clip, "clip"), (copies, "copies")] {
        assert_eq!(model.cross_validation().single_group_classes, [name, "single"]);
        assert_eq!(model.cross_validation().images, 12);
    }
}

#[test]
fn one_image_a_class_is_enough() {
    let model = fit(&set(&[1, 1, 1]));
    assert_eq!(model.cross_validation().balanced_accuracy, None);
    let answer = &model.classify(&[frame(1, 7)]).unwrap()[0];
    assert_eq!((answer.class.as_str(), answer.unknown), ("b", false));
}

#[test]
fn spoiled_frames_are_unknown_though_the_embedder_is_blind_to_them() {
    let faint = |class, seed, offset| paint(|y, x| level(class, seed, 0.02, y, x) + offset);
    let model =
        fit(&Memory::new((0..40).map(|seed| (faint(seed as usize % 2, seed, 0.0), CLASSES[seed as usize % 2]))));
    let covered = paint(|y, x| 0.03 + 0.03 * noise(0, y * SIDE + x));
    assert_eq!(unknown_share(&model, &[covered, paint(|_, _| 0.35), paint(|_, _| 1.0), faint(0, 1, 0.4)]), 1.0);
    // A lost signal: a checkerboard that averages to a known frame.
    let snow = paint(|y, x| level(0, 1, 0.02, y, x) + if (y + x) % 2 == 0 { 0.25 } else { -0.25 });
    assert_eq!(unknown_share(&model, &[snow]), 1.0);
    assert_eq!(unknown_share(&model, &[faint(0, 1, 0.03)]), 0.0);
    let added = model.add("another", &Memory::unlabelled([faint(0, 0, 0.0)]), &Progress::default());
    assert!(matches!(added, Err(Error::Model(ModelError::InAnotherClass { .. }))));
}

#[test]
fn a_thermal_level_outside_the_window_is_unknown_and_cannot_be_added() {
    let thermal = |class, seed, warmer: u16| {
        let counts = frame(class, seed).unit_samples().into_iter().map(|level| 7000 + warmer + (level * 300.0) as u16);
        Image::new(SIDE, SIDE, 1, Pixels::U16(counts.collect())).unwrap()
    };
    let model =
        fit(&Memory::new((0..20).map(|seed| (thermal(seed as usize % 2, seed, 0), CLASSES[seed as usize % 2]))));
    assert_eq!(unknown_share(&model, &[thermal(0, 2, 0)]), 0.0);
    assert_eq!(unknown_share(&model, &[thermal(0, 2, 100), thermal(0, 2, 2000)]), 1.0);
    let with_spot = |side: usize| {
        let Pixels::U16(mut counts) = thermal(0, 2, 0).pixels().clone() else { unreachable!() };
        (0..side * side).for_each(|n| counts[(9 + n / side) * SIDE + 9 + n % side] = 60_000);
        Image::new(SIDE, SIDE, 1, Pixels::U16(counts)).unwrap()
    };
    // One pixel is a dead one, and nine are a hot spot.
    assert_eq!([1, 3].map(|side| unknown_share(&model, &[with_spot(side)])), [0.0, 1.0]);
    let added = model.add("hot", &Memory::unlabelled([thermal(2, 0, 2000)]), &Progress::default());
    assert!(matches!(added, Err(Error::Model(ModelError::OutsideWindow { .. }))));

    let mixed = Memory::new([(thermal(0, 0, 0), "a"), (frame(1, 0), "b"), (thermal(1, 0, 0), "b")]);
    let error = Model::params(Arc::new(Cells), Prototypes::squared()).fit(&mixed).unwrap_err();
    assert!(error.to_string().starts_with("image 1: "), "{error}");
}

#[test]
fn a_mislabelled_image_is_named() {
    let images = (0..40).map(|n| (frame(n as usize % 2, n), if n == 6 { "b" } else { CLASSES[n as usize % 2] }));
    let model = fit(&Memory::new(images));
    let [suspect] = &model.cross_validation().suspects[..] else { panic!("{:?}", model.cross_validation()) };
    assert_eq!([&suspect.id, &suspect.class, &suspect.looks_like], ["image 6", "b", "a"]);
}

#[test]
fn an_answer_is_explained() {
    let model = fit(&set(&[10, 10, 10]));
    let nearest = model.nearest(&jittered(1, 3, 0), 4).unwrap();
    assert_eq!((nearest.len(), nearest[0].index), (4, 13));
    assert!(nearest.is_sorted_by_key(|neighbour| neighbour.distance));

    let heat = model.heat_map(&paint(|y, x| if y < 16 && x >= 16 { 0.65 } else { 0.35 })).unwrap();
    let (row, column) = heat.indexed_iter().find(|cell| *cell.1 == 1.0).unwrap().0;
    assert!(row < 3 && column > 3, "{heat}");
}

#[test]
fn copies_of_training_images_are_found() {
    let model = fit(&set(&[30, 30]));
    let copies =
        model.training_copies(&[frame(1, 2), jittered(0, 25, 1), enlarged(&frame(0, 4)), frame(0, 99)]).unwrap();
    let found: Vec<_> = copies.iter().map(|copy| copy.map(|copy| (copy.index, copy.exact))).collect();
    assert_eq!(found, [Some((32, true)), Some((25, false)), Some((4, false)), None]);
}

#[test]
fn an_answer_does_not_depend_on_the_batch() {
    let (model, frames) = (fit(&set(&[5, 3, 1])), frames(0, 0..70));
    let alone: Vec<_> = frames.chunks(1).flat_map(|frame| model.classify(frame).unwrap()).collect();
    assert_eq!(model.classify(&frames).unwrap(), alone);
    assert!(model.classify(&[]).unwrap().is_empty());
}
