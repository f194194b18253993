use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fewshot_core::augment::{self, VerticalFlip};
use fewshot_core::{Classifier, Epoch, Error, Head, History, Knn, Model, ModelError, Prototypes, Registry, Result};

use super::*;

fn model(head: impl Head + 'static) -> Model {
    let epoch = Epoch { train_loss: 0.1, train_accuracy: 0.9, validation_loss: None, validation_accuracy: Some(0.8) };
    Model::params(Arc::new(Cells), head)
        .views(vec![Arc::new(VerticalFlip::new(1.0))])
        .history(History { epochs: vec![epoch], best_epoch: Some(0) })
        .description("a \"quoted\" é")
        .fit(&set(&[3, 2]))
        .unwrap()
}

fn bytes(model: &Model) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("m")).unwrap();
    fs::read(folder.path().join("m")).unwrap()
}

fn load(folder: &Path, bytes: &[u8]) -> Result<Model> {
    fs::write(folder.join("m"), bytes).unwrap();
    Model::load(folder.join("m"), &registry())
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[test]
fn a_saved_model_is_the_same_model() {
    let (folder, probes) = (tempfile::tempdir().unwrap(), frames(1, 0..9));
    for model in [model(Prototypes::simple_shot()), model(Knn::new(3).weighted_l1(vec![-0.5; 16], 1.0))] {
        let loaded = load(folder.path(), &bytes(&model)).unwrap();
        assert_eq!(loaded.classify(&probes).unwrap(), model.classify(&probes).unwrap());
        assert_eq!((loaded.examples(), loaded.history()), (model.examples(), model.history()));
        assert_eq!(bytes(&loaded), bytes(&model));
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_thread_count() {
    let with = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let [one, five] = [1, 5].map(|threads| with(threads).install(|| bytes(&fit(&set(&[40, 40])))));
    assert!(one == five);
}

#[test]
fn the_file_is_plain_safetensors() {
    let bytes = bytes(&model(Knn::new(1)));
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(tensors.tensor("model:support").unwrap().shape(), [2, 5, 16]);
}

/// Never regenerate these two fixtures: every release must read the first and give the second.
#[test]
fn format_1_still_gives_its_predictions() {
    let model = Model::load(fixture("format-1.safetensors"), &registry()).unwrap();
    let expected: Vec<(Vec<u8>, String, f32, f32, bool)> =
        serde_json::from_slice(&fs::read(fixture("format-1.json")).unwrap()).unwrap();
    assert_eq!(expected.len(), 6);
    for (samples, class, confidence, novelty, unknown) in expected {
        let answer = model.classify(&[Image::new(8, 8, 1, Pixels::U8(samples)).unwrap()]).unwrap().remove(0);
        assert_eq!((answer.class, answer.unknown), (class, unknown));
        assert!((answer.confidence - confidence).abs() < 1e-4 && (answer.novelty.unwrap() - novelty).abs() < 1e-3);
    }
}

#[test]
fn any_damage_is_detected() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), bytes(&model(Knn::new(3))));
    for seed in 0..10_000 {
        let (mut damaged, at) = (whole.clone(), mix_seed(seed, 0) as usize % whole.len());
        match seed % 4 {
            0 => damaged.truncate(at),
            1 => damaged.insert(at, b'7'),
            _ => damaged[at] ^= 1 << (mix_seed(seed, 1) % 8),
        }
        let error = load(folder.path(), &damaged).unwrap_err();
        assert!(matches!(error, Error::Model(ModelError::Damaged { .. } | ModelError::NewerFormat { .. })), "{error}");
    }
}

/// Another program may write nonsense with a true checksum.
#[test]
fn nonsense_behind_a_true_checksum_never_panics() {
    let (folder, mut loaded) = (tempfile::tempdir().unwrap(), 0);
    for whole in [bytes(&model(Knn::new(3))), bytes(&model(Prototypes::simple_shot()))] {
        let header = 8 + u64::from_le_bytes(whole[..8].try_into().unwrap()) as usize;
        for at in (8..header).filter(|&at| whole[at].is_ascii_digit()) {
            let mut changed = whole[..whole.len() - 4].to_vec();
            changed[at] = b"0129-e"[mix_seed(1, at as u64) as usize % 6];
            changed.extend(crc32fast::hash(&changed).to_le_bytes());
            if let Ok(model) = load(folder.path(), &changed) {
                let _ = (model.classify(&[frame(0, 0)]), model.add("a", &set(&[1, 1]), &Default::default()));
                loaded += 1;
            }
        }
    }
    assert!(loaded > 100);
}

#[test]
fn each_refusal_names_its_cause() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), bytes(&model(Knn::new(3))));
    let version = br#"version\":2"#;
    let mut newer = whole.clone();
    newer[whole.windows(version.len()).position(|text| text == version).unwrap() + version.len() - 1] = b'3';
    assert!(matches!(load(folder.path(), &newer), Err(Error::Model(ModelError::NewerFormat { found: 3, .. }))));

    let path = folder.path().join("m");
    fs::write(&path, (1u64 << 30).to_le_bytes()).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(1 << 31).unwrap();
    assert!(matches!(Model::load(&path, &registry()), Err(Error::Model(ModelError::HeaderTooLarge { .. }))));

    fs::write(&path, whole).unwrap();
    let mut built_in = Registry::default();
    fewshot_core::register(&mut built_in);
    assert!(
        matches!(Model::load(&path, &built_in), Err(Error::Part(augment::PartError::UnknownKind(kind))) if kind == "cells")
    );
    assert!(matches!(Model::load(folder.path().join("absent"), &built_in), Err(Error::Io { .. })));
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    struct Unsaveable;
    impl Embedder for Unsaveable {
        fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
            Cells.embed(images)
        }
    }
    let (folder, old) = (tempfile::tempdir().unwrap(), bytes(&model(Knn::new(1))));
    load(folder.path(), &old).unwrap();
    let model = Model::params(Arc::new(Unsaveable), Knn::new(1)).fit(&set(&[1, 1])).unwrap();
    assert!(model.save(folder.path().join("m")).unwrap_err().to_string().contains("Unsaveable"));
    assert_eq!(fs::read(folder.path().join("m")).unwrap(), old);
}
