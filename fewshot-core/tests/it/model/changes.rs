use std::sync::Arc;

use fewshot_core::augment::{HorizontalFlip, Invert};
use fewshot_core::{Classifier, Epoch, Error, History, Memory, Model, ModelError, Progress, Prototypes, Transform};

use super::*;

#[test]
fn adding_and_removing_equal_fitting_afresh() {
    let probes: Vec<_> = (0..4).map(|class| frame(class, 77)).collect();
    let (whole, progress) = (fit(&set(&[8, 8, 8])), Progress::default());
    let without = whole.remove("b").unwrap();
    assert_eq!(without.classes(), ["a", "c"]);
    assert_eq!(unknown_share(&without, &probes[1..2]), 1.0);

    let restored = without.add("b", &Memory::unlabelled(frames(1, 0..5)), &progress).unwrap();
    let restored = restored.add("b", &Memory::unlabelled(frames(1, 5..8)), &progress).unwrap();
    for (found, expected) in restored.classify(&probes).unwrap().iter().zip(whole.classify(&probes).unwrap()) {
        assert_eq!((&found.class, found.unknown), (&expected.class, expected.unknown));
        assert!((found.confidence - expected.confidence).abs() < 1e-3);
        assert!((found.novelty.unwrap() - expected.novelty.unwrap()).abs() < 1e-3);
    }
}

#[test]
fn added_images_get_the_same_views() {
    let params = Model::params(Arc::new(Cells), Prototypes::squared()).views(vec![Arc::new(HorizontalFlip::new(1.0))]);
    let model = params.fit(&set(&[2, 2])).unwrap();
    let model = model.add("c", &Memory::unlabelled([frame(2, 0)]), &Progress::default()).unwrap();
    let flipped = HorizontalFlip::new(1.0).apply(&frame(2, 0), 0).unwrap();
    assert_eq!(model.support().rows().row(9), model.embed(&[flipped]).unwrap().row(0));
}

#[test]
fn a_trained_embedder_is_judged_on_a_validation_set_alone() {
    let epoch = Epoch { train_loss: 0.1, train_accuracy: 1.0, validation_loss: None, validation_accuracy: None };
    let params = Model::params(Arc::new(Cells), Prototypes::squared());
    let params = params.history(History { epochs: vec![epoch], best_epoch: None });
    assert!(params.clone().fit(&set(&[9, 9, 9])).unwrap().cross_validation().balanced_accuracy.is_some());
    let model = params.embedder_knows_images(true).fit(&set(&[9, 9, 9])).unwrap();
    assert_eq!(model.cross_validation().balanced_accuracy, None);
    assert_eq!(unknown_share(&model, &frames(0, 50..99)), 0.0);

    // Class `a` is missing, and a quarter of `c` is wrong.
    let images = (0..40).map(|n| (frame(if n % 8 == 1 { 0 } else { 1 + n % 2 }, 100 + n as u64), CLASSES[1 + n % 2]));
    let validated = model.validate(&Memory::new(images), &Progress::default()).unwrap();
    assert_eq!(validated.cross_validation().balanced_accuracy, Some(0.875));
    assert_eq!(validated.cross_validation().untested_classes, ["a"]);

    let folder = tempfile::tempdir().unwrap();
    validated.save(folder.path().join("m")).unwrap();
    let changed = Model::load(folder.path().join("m"), &registry()).unwrap().remove("b").unwrap();
    assert_eq!((changed.cross_validation().balanced_accuracy, changed.cross_validation().images), (Some(0.75), 20));
    let unknown = changed.validate(&set(&[1, 1]), &Progress::default());
    assert!(matches!(unknown, Err(Error::Model(ModelError::UnknownClass { class, .. })) if class == "b"));
}

#[test]
fn impossible_changes_are_refused() {
    let (model, progress) = (fit(&set(&[2, 2])), Progress::default());
    assert!(matches!(model.remove("a"), Err(Error::TooFewClasses { .. })));
    assert!(matches!(model.remove("z"), Err(Error::Model(ModelError::UnknownClass { .. }))));
    assert!(matches!(model.add("z", &Memory::unlabelled([]), &progress), Err(Error::ClassTooSmall { .. })));
    assert!(matches!(model.add_labelled(&set(&[1, 1]), &[(0, 2)], &progress), Err(Error::Index { index: 2, .. })));
}

#[test]
fn a_mistake_can_be_undone() {
    let (right, progress) = (fit(&set(&[8, 8])), Progress::default());
    let mistaken = right.add("B", &Memory::unlabelled([frame(1, 30), frame(1, 31), frame(0, 30)]), &progress).unwrap();
    assert_eq!((mistaken.classes(), mistaken.support().counts()), (right.classes(), vec![8, 11]));
    // The training set has an `image 2` too.
    let id = &mistaken.examples()[18].id;
    assert_eq!(id, "image 2 (19)");
    assert_eq!(mistaken.remove_image(id).unwrap().support().counts(), [8, 10]);
    let moved = mistaken.move_image(id, "A").unwrap();
    assert_eq!((moved.support().counts(), moved.cross_validation().suspects.len()), (vec![9, 10], 0));

    let alone = mistaken.move_image(id, "ab").unwrap();
    assert_eq!((alone.classes().join(" "), alone.support().counts()), ("a ab b".into(), vec![8, 1, 10]));
    assert_eq!(alone.remove_image(id).unwrap().classes(), right.classes());
    assert!(matches!(right.remove_image("absent"), Err(Error::Model(ModelError::UnknownImage { .. }))));
}

#[test]
fn no_image_is_added_twice() {
    let again = Memory::unlabelled([frame(0, 1), frame(0, 30), frame(0, 30)]);
    let once = fit(&set(&[8, 8])).add("a", &again, &Progress::default()).unwrap();
    assert_eq!(once.support().counts(), [9, 8]);
    assert_eq!(once.add("a", &again, &Progress::default()).unwrap().support(), once.support());
}

#[test]
fn images_are_named_from_their_class_folder_on() {
    let folder = tempfile::tempdir().unwrap();
    for (n, name) in ["a/monday/1.png", "a/1.png", "b/1.png", "b/2.png"].into_iter().enumerate() {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, frame(n / 2, n as u64).to_png().unwrap()).unwrap();
    }
    let train = fewshot_core::Folder::open(folder.path()).unwrap();
    let model = Model::params(Arc::new(Cells), Prototypes::squared()).fit(&train).unwrap();
    let ids = |model: &Model| Vec::from_iter(model.examples().iter().map(|example| example.id.clone())).join(" ");
    assert_eq!(ids(&model), "a/1.png a/monday/1.png b/1.png b/2.png");
    let by_path = model.remove_image(folder.path().join("b/1.png").to_str().unwrap()).unwrap();
    assert_eq!(ids(&by_path.remove_image("monday/1.png").unwrap()), "a/1.png b/2.png");
    assert!(matches!(model.remove_image("1.png"), Err(Error::Model(ModelError::AmbiguousImage { .. }))));
}

#[test]
fn a_model_follows_a_new_camera() {
    // The new camera inverts, which is corrected, and is noisier, which is not.
    let camera =
        |class, seed| paint(|y, x| 1.0 - level(class, seed, 0.3, y, x) - 0.12 * noise(seed, y / 8 * 4 + x / 8));
    let shots = |seeds: std::ops::Range<u64>| seeds.map(|seed| camera(seed as usize % 3, seed)).collect::<Vec<_>>();
    let (progress, fresh) = (Progress::default(), shots(300..450));

    let corrected = fit(&set(&[20, 20, 20])).with_correction(Arc::new(Invert));
    assert!(unknown_share(&corrected, &fresh) > 0.2);
    let labelled = Vec::from_iter((0..90).map(|index| (index, index % 3)));
    let adapted = corrected.add_labelled(&Memory::unlabelled(shots(90..180)), &labelled, &progress).unwrap();
    assert_eq!(adapted.support().counts(), [50; 3]);

    let folder = tempfile::tempdir().unwrap();
    adapted.add("a", &Memory::unlabelled(shots(0..1)), &progress).unwrap().save(folder.path().join("m")).unwrap();
    let loaded = Model::load(folder.path().join("m"), &registry()).unwrap();
    assert!(loaded.classify(&fresh).unwrap().iter().enumerate().all(|(index, answer)| answer.label == index % 3));
    assert!(unknown_share(&loaded.with_false_alarm_rate(0.02).unwrap(), &fresh) < 0.07);
}

#[test]
fn updates_at_once_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("model.safetensors");
    fit(&set(&[3, 3])).save(path).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let images = Memory::unlabelled([frame(2, writer)]);
            let add = move |model: Model| model.add(&format!("new {writer}"), &images, &Progress::default());
            scope.spawn(move || Model::update(path, &registry(), add).unwrap());
        }
    });
    assert!(Model::update(path, &registry(), |model| model.remove("absent")).is_err());
    assert_eq!(Model::load(path, &registry()).unwrap().classes().len(), 10);
}
