//! `adapt` and `preview`, as users run them.

use std::fs;
use std::path::Path;

use fewshot_core::Image;
use fewshot_examples::flames::{Camera, STATES};
use serde_json::{Value, json};

use crate::program;

/// The JSON of a command that must succeed.
fn run(folder: &Path, command: &str) -> Value {
    let (name, arguments) = command.split_once(' ').unwrap();
    let output = program(name, folder).args(arguments.split(' ')).arg("--json").output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Saves 30 thermal frames of each of two states, from a camera whose counts are so much higher.
fn save_frames(folder: &Path, seed: u64, offset: u16) {
    for (state, n) in [0, 3].into_iter().flat_map(|state| (0..30).map(move |n| (state, n))) {
        let frame = Camera::Infrared.frame(state, seed + n);
        let counts = frame.unit_samples().into_iter().map(|level| (level * 65535.0).round() as u16 + offset).collect();
        let frame = Image::new(frame.width(), frame.height(), 1, fewshot_core::augment::Pixels::U16(counts)).unwrap();
        fs::create_dir_all(folder.join(STATES[state])).unwrap();
        fs::write(folder.join(format!("{}/{n}.png", STATES[state])), frame.to_png().unwrap()).unwrap();
    }
}

#[test]
fn adapt_asks_for_labels_and_then_gives_a_model_with_its_accuracy() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for (name, seed, offset) in [("train", 0, 0), ("new", 100, 20_000), ("test", 200, 20_000)] {
        save_frames(&folder.join(name), seed, offset);
    }
    run(folder, "monitor train train --out old --encoder conv4 --size 16 --epochs 3");

    let asked = run(folder, "adapt --classifier old --target new --ask 12");
    let names: Vec<String> = serde_json::from_value(asked["ask"].clone()).unwrap();
    let class = |name: &str| Path::new(name).parent().unwrap().file_name().unwrap().display().to_string();
    fs::write(
        folder.join("known.csv"),
        String::from_iter(names.iter().map(|name| format!("{name},{}\n", class(name)))),
    )
    .unwrap();

    let result =
        run(folder, "adapt --classifier old --target new --known known.csv --out new-model --report page.html");
    assert_eq!(
        json!([result["verdict"], result["new_window"], result["accuracy"]["labels"]]),
        json!(["adapted", true, 12])
    );
    assert!(fs::read_to_string(folder.join("page.html")).unwrap().contains("95% interval"));
    assert!(run(folder, "monitor evaluate new-model test")["balanced_accuracy"].as_f64().unwrap() > 0.9);
}

#[test]
fn preview_describes_a_file_and_draws_its_views() {
    let (folder, frame) = (tempfile::tempdir().unwrap(), Camera::Infrared.frame(0, 0));
    fs::write(folder.path().join("frame.png"), frame.to_png().unwrap()).unwrap();
    let facts = run(folder.path(), "preview frame.png --out sheet.png --size 20");
    assert_eq!(json!([facts["width"], facts["depth"], facts["frames"]]), json!([frame.width(), "16-bit", 1]));
    let sheet = Image::open(folder.path().join("sheet.png")).unwrap();
    assert!(
        sheet.width() >= 4 * 20 && sheet.height() >= 3 * 20 && sheet.unit_samples().iter().any(|&level| level > 0.5)
    );
}
