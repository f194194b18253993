//! The crate's public behaviour. `tests/fixtures/make.py` writes the fixtures.

mod buffers;
mod damage;
mod files;
mod formats;
mod intake;
mod recordings;
mod time;
mod transforms;

use std::path::{Path, PathBuf};

use fewshot_augment::{Image, Pixels, Registry};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn registry() -> Registry {
    let mut registry = Registry::default();
    fewshot_augment::register(&mut registry);
    registry
}

/// The samples in their own units.
fn values(image: &Image) -> Vec<f32> {
    match image.pixels() {
        Pixels::U8(samples) => samples.iter().copied().map(f32::from).collect(),
        Pixels::U16(samples) => samples.iter().copied().map(f32::from).collect(),
        Pixels::F32(samples) => samples.clone(),
    }
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{what}: sample {index} is {found}, not {expected}");
    }
}
