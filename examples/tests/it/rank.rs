use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::program;

/// The JSON of a command, or its message if it fails.
fn rank(folder: &Path, arguments: &str) -> Result<Value, String> {
    let output = program("rank", folder).arg("--json").args(arguments.split_whitespace()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() { Ok(serde_json::from_slice(&output.stdout).unwrap()) } else { Err(message) }
}

#[test]
fn the_demo_beats_no_translation_and_writes_its_report() {
    let folder = tempfile::tempdir().unwrap();
    let result = rank(folder.path(), "").unwrap();
    let truth = |name: &str| result["study"]["balanced_accuracy"]["truth"][name].as_f64().unwrap();
    assert!(truth(result["pick"].as_str().unwrap()) > truth("untranslated") + 0.2);
    let report = fs::read_to_string(folder.path().join("rank-report.html")).unwrap();
    assert!(report.contains("mmd-gaussian") && report.contains("do not compare with published values"));
}

#[test]
fn tables_are_ranked_best_first_and_logits_must_be_declared() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, cell: &dyn Fn(usize) -> f32| {
        fs::write(folder.path().join(name), (0..100).map(|n| format!("{:?}\n", cell(n))).collect::<String>()).unwrap();
    };
    fs::create_dir(folder.path().join("logits")).unwrap();
    write("features.csv", &|n| (n % 2 * 9) as f32 + (n as f32).sin());
    write("truth.csv", &|n| (n % 2) as f32);
    for (name, wrong) in [("early", 30), ("late", 10)] {
        write(&format!("logits/{name}.csv"), &|n| if (n % 2 == 1) != (n < wrong) { 3.0 } else { -3.0 });
    }
    let command = "tables --features features.csv --predictions logits";
    assert!(rank(folder.path(), command).unwrap_err().contains("logits"));
    assert!(rank(folder.path(), &format!("{command} --logits --metric fid")).unwrap_err().contains("need the source"));
    for options in ["", "--preset paper --metric auc --truth truth.csv --report report.html"] {
        let result = rank(folder.path(), &format!("{command} --logits {options}")).unwrap();
        let [first, second] = [0, 1].map(|place| &result["ranking"][place]);
        assert_eq!(
            json!([first["name"], first["score"], second["name"], second["score"]]),
            json!(["late", 0.9, "early", 0.7])
        );
    }
}

#[test]
fn asked_images_are_named_as_known_labels_take_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    let table = |cell: &dyn Fn(usize) -> f32| (0..100).map(|n| format!("f{n}.png,{:?}\n", cell(n))).collect();
    fs::create_dir(folder.path().join("p")).unwrap();
    write("features.csv", table(&|n| (n % 2 * 9) as f32 + (n as f32).sin()));
    for (name, wrong) in [("early", 30), ("late", 10)] {
        write(&format!("p/{name}.csv"), table(&|n| if (n % 2 == 1) != (n < wrong) { 0.9 } else { 0.1 }));
    }
    let command = "tables --features features.csv --predictions p";
    let asked = rank(folder.path(), &format!("{command} --ask 20")).unwrap();
    let names: Vec<String> = serde_json::from_value(asked["ask"].clone()).unwrap();
    let class = |name: &str| name[1..name.len() - 4].parse::<usize>().unwrap() % 2;
    write("known.csv", names.iter().map(|name| format!("{name},{}\n", class(name))).collect());

    let result = rank(folder.path(), &format!("{command} --known known.csv")).unwrap();
    let [low, high] = [0, 1].map(|end| result["accuracy"]["interval"][end].as_f64().unwrap());
    assert!(
        asked["accuracy"].is_null() && result["accuracy"]["labels"] == 20 && (low..=high).contains(&0.9),
        "{result}"
    );
}
