//! Models that released versions saved, with every built-in kind of part. Never regenerate the fixtures.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fewshot_core::augment::Pixels;
use fewshot_core::{Classifier, Image, Memory, Model, Progress, mix_seed};
use fewshot_examples::load_model;

/// The class, confidence, novelty and whether the frame is unknown.
type Answer = (String, f32, f32, bool);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fewshot-core/tests/fixtures/format-1").join(name)
}

/// Noise with the first, second or last third brighter. The models have not met class 3, which has no such third.
fn frame(model: &Model, class: u64, seed: u64) -> Image {
    let samples = (0..144).map(|n| (mix_seed(seed, n) % 90 + if n % 12 / 4 == class { 120 } else { 20 }) as u8);
    let pixels = match model.intake().range() {
        Some(window) if *window.end() > 255.0 => Pixels::U16(samples.map(|level| 7000 + u16::from(level)).collect()),
        _ => Pixels::U8(samples.collect()),
    };
    Image::new(12, 12, 1, pixels).unwrap()
}

fn check(name: &str, model: &Model, expected: &[Answer]) {
    for (class, (label, confidence, novelty, unknown)) in (0..).zip(expected) {
        let answer = model.classify(&[frame(model, class, 100 + class)]).unwrap().remove(0);
        assert_eq!((&answer.class, answer.unknown), (label, *unknown), "{name}");
        assert!((answer.confidence - confidence).abs() < 5e-3, "{name}: {answer:?}");
        assert!((answer.novelty.unwrap() - novelty).abs() < 0.02 * (1.0 + novelty), "{name}: {answer:?}");
    }
}

#[test]
fn format_1_gives_its_answers_and_can_be_saved_and_changed() {
    let answers: BTreeMap<String, Vec<Answer>> =
        serde_json::from_slice(&std::fs::read(fixture("answers.json")).unwrap()).unwrap();
    assert_eq!(answers.len(), 6);
    let folder = tempfile::tempdir().unwrap();
    for (name, expected) in answers {
        let model = load_model(&fixture(&format!("{name}.safetensors"))).unwrap();
        check(&name, &model, &expected);
        model.save(folder.path().join(&name)).unwrap();
        check(&name, &load_model(&folder.path().join(&name)).unwrap(), &expected);

        let fourth = Memory::unlabelled((0..4).map(|seed| frame(&model, 3, 200 + seed)));
        let grown = model.add("d", &fourth, &Progress::default()).unwrap();
        assert_eq!(grown.support().counts(), [4; 4], "{name}");
    }
}
