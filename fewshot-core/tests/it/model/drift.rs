//! Frames that are added after the conditions have changed.

use fewshot_core::Progress;

use super::*;

/// The class's frame behind bright and dark bars, which favour no class.
fn drifted(class: usize, seeds: std::ops::Range<u64>) -> Vec<Image> {
    let bars = |y: usize| [0.15, -0.15, 0.15, -0.15][y * 4 / SIDE];
    seeds.map(|seed| paint(|y, x| level(class, seed, 0.3, y, x) + bars(y))).collect()
}

/// The share of a class's fresh drifted frames that get its name and are known.
fn right(model: &Model, class: usize) -> f32 {
    let answers = model.classify(&drifted(class, 500..550)).unwrap();
    answers.iter().filter(|answer| answer.class == CLASSES[class] && !answer.unknown).count() as f32 / 50.0
}

fn add(model: &Model, class: usize) -> Model {
    model.add(CLASSES[class], &Memory::unlabelled(drifted(class, 100..120)), &Progress::default()).unwrap()
}

#[test]
fn one_class_after_a_drift_teaches_the_head_nothing_and_carries_the_others() {
    let before = fit(&set(&[30, 30, 30]));
    assert!(!before.is_familiar(&before.classify(&drifted(0, 0..20)).unwrap()));
    let after = add(&before, 0);
    assert_eq!(after.head().to_part().unwrap(), before.head().to_part().unwrap());
    assert_eq!(after.novelty_threshold(), before.novelty_threshold());
    assert!((0..3).all(|class| right(&after, class) >= 0.85), "{:?}", [0, 1, 2].map(|class| right(&after, class)));
    assert!(unknown_share(&after, &drifted(3, 0..50)) >= 0.9);

    let folder = tempfile::tempdir().unwrap();
    after.save(folder.path().join("m")).unwrap();
    let (loaded, probes) = (Model::load(folder.path().join("m"), &registry()).unwrap(), drifted(1, 0..5));
    assert_eq!(loaded.classify(&probes).unwrap(), after.classify(&probes).unwrap());
}

#[test]
fn there_is_no_estimate_until_every_class_has_been_seen_after_the_drift() {
    let mut model = fit(&set(&[30, 30, 30]));
    for (class, unseen) in [&["b", "c"][..], &["c"], &[]].into_iter().enumerate() {
        model = add(&model, class);
        let estimate = model.cross_validation();
        assert_eq!(estimate.unseen_classes, unseen);
        assert_eq!((estimate.balanced_accuracy.is_some(), estimate.warnings().is_empty()), (class == 2, class == 2));
        assert!((0..3).all(|class| right(&model, class) >= 0.85));
    }
}

#[test]
fn frames_that_the_head_misreads_get_their_class_and_change_no_other_answer() {
    let before = fit(&set(&[30, 30, 30]));
    let after = before.add("a", &Memory::unlabelled(drifted(1, 100..105)), &Progress::default()).unwrap();
    let taught = after.classify(&drifted(1, 100..105)).unwrap();
    assert!(taught.iter().all(|answer| answer.class == "a" && !answer.unknown), "{taught:?}");
    let usual = Vec::from_iter((0..30).map(|n| frame(n % 3, 900 + n as u64)));
    assert_eq!(after.classify(&usual).unwrap(), before.classify(&usual).unwrap());
    assert_eq!(unknown_share(&after, &drifted(2, 0..20)), 1.0);
}

#[test]
fn a_change_that_runs_the_classes_together_stays_unknown() {
    let fogged = |class, seeds| {
        let fog = |frame: &Image| fewshot_core::augment::Levels::new(0.1, 0.4).apply(frame, 0).unwrap();
        let glare = |frame: Image| {
            let levels = frame.unit_samples();
            paint(|y, x| levels[y * SIDE + x] + [0.25, -0.25][y / 8 % 2])
        };
        Vec::from_iter(frames(class, seeds).iter().map(fog).map(glare))
    };
    let model =
        fit(&set(&[30, 30, 30])).add("a", &Memory::unlabelled(fogged(0, 100..120)), &Progress::default()).unwrap();
    assert!(model.cross_validation().drift_is_too_great);
    assert_eq!(unknown_share(&model, &fogged(1, 0..20)), 1.0);
}
