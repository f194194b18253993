use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use fewshot_examples::flames::{Camera, STATES};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::program;

fn monitor(folder: &TempDir, arguments: &str) -> Command {
    let mut command = program("monitor", folder.path());
    command.args(arguments.split_whitespace());
    command
}

fn lines(output: &Output) -> Vec<Value> {
    String::from_utf8_lossy(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The lines of JSON from a command that must succeed.
fn results(folder: &TempDir, arguments: &str) -> Vec<Value> {
    let output = monitor(folder, arguments).arg("--json").output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    lines(&output)
}

/// Saves 16-bit frames of these states as `0.png`, `1.png` and so on.
fn save_frames(folder: &Path, states: &[usize], seed: u64) {
    fs::create_dir_all(folder).unwrap();
    for (n, &state) in (0..).zip(states) {
        fs::write(folder.join(format!("{n}.png")), Camera::Infrared.frame(state, seed + n).to_png().unwrap()).unwrap();
    }
}

/// A folder with a `model` of the lean and sooty states, and `frames` that go from one to the other.
fn trained() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for state in [0, 3] {
        save_frames(&folder.path().join("train").join(STATES[state]), &[state; 20], 0);
    }
    save_frames(&folder.path().join("frames"), &[[0; 6], [3; 6]].concat(), 100);
    results(&folder, "train train --out model --method proto --encoder conv4 --size 24 --epochs 3");
    folder
}

#[test]
fn evaluate_scores_by_name_and_writes_the_report() {
    let folder = trained();
    save_frames(&folder.path().join("test/sooty"), &[3, 3, 3, 0], 200);
    let result = &results(&folder, "evaluate model test --report report.html --charts charts")[0];
    assert_eq!([&result["accuracy"], &result["balanced_accuracy"]], [0.75, 0.75]);
    assert!((result["macro_f1"].as_f64().unwrap() - 3.0 / 7.0).abs() < 1e-12);
    assert_eq!(result["confusion"], json!([[0, 0], [1, 3]]));
    assert!(fs::read_to_string(folder.path().join("report.html")).unwrap().contains("sooty taken for lean: 1"));
    assert_eq!(folder.path().join("charts").read_dir().unwrap().count(), 4);
}

#[test]
fn predict_reports_a_bad_frame_goes_on_and_fails() {
    let folder = trained();
    fs::write(folder.path().join("frames/1.png"), b"\x89PNG\r\n").unwrap();
    let output = monitor(&folder, "predict model frames --json").output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("1.png"));
    let lines = lines(&output);
    let classes: Vec<_> = lines.iter().map(|line| line["class"].as_str().unwrap()).collect();
    assert_eq!(classes, [&["lean"; 5][..], &["sooty"; 6]].concat());
    assert!(lines[10]["path"].as_str().unwrap().ends_with("11.png"));
    assert!(lines[0]["confidence"].is_f64() && lines[0]["novelty"].is_f64() && lines[0]["unknown"].is_boolean());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = trained();
    let mut child =
        monitor(&folder, "predict model frames").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn adds_at_once_lose_nothing_and_a_failed_change_leaves_the_model() {
    let folder = trained();
    let adds = [1, 4, 5].map(|state| {
        save_frames(&folder.path().join(STATES[state]), &[state; 5], 300);
        monitor(&folder, &format!("add model {0} {0}", STATES[state]))
    });
    let children = adds.map(|mut add| add.stdout(Stdio::null()).spawn().unwrap());
    assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 3]);
    assert_eq!(results(&folder, "remove model lean")[0]["classes"], json!(["lifted", "sooty", "steady", "turbulent"]));

    let before = fs::read(folder.path().join("model")).unwrap();
    for arguments in ["remove model lean", "add model lean missing.png"] {
        assert_eq!(monitor(&folder, arguments).output().unwrap().status.code(), Some(1));
    }
    assert!(fs::read(folder.path().join("model")).unwrap() == before);
}

#[test]
fn show_names_the_images_that_move_and_remove_take() {
    let folder = trained();
    let shown = &results(&folder, "show model")[0];
    assert_eq!(shown["examples"][21], json!({"id": "sooty/1.png", "class": "sooty", "conditions": 0}));
    assert_eq!(results(&folder, "move model Lean --image sooty/1.png")[0]["images"], json!([21, 19]));
    assert_eq!(results(&folder, "remove model --image train/sooty/1.png")[0]["images"], json!([20, 19]));
}

fn changes(events: &[Value]) -> Vec<Value> {
    events.iter().map(|event| json!([event["event"], event["frame"], event["class"]])).collect()
}

#[test]
fn watch_reports_each_change_in_a_folder() {
    let events = results(&trained(), "watch model frames --once --hold 2");
    assert_eq!(changes(&events), [json!(["change", 1, "lean"]), json!(["change", 7, "sooty"])]);
}

/// As [`trained`], with the frames also in `run.mkv`.
fn filmed() -> TempDir {
    let folder = trained();
    let encode = "-v error -framerate 10 -i frames/%d.png -c:v ffv1 run.mkv".split(' ');
    assert!(Command::new("ffmpeg").args(encode).current_dir(&folder).status().unwrap().success());
    folder
}

#[test]
#[ignore = "needs ffmpeg"]
fn watch_agrees_with_predict_on_a_16_bit_video() {
    let folder = filmed();
    let (events, predictions) =
        (results(&folder, "watch model run.mkv --hold 3"), results(&folder, "predict model frames"));
    assert_eq!(changes(&events), [json!(["change", 2, "lean"]), json!(["change", 8, "sooty"])]);
    assert_eq!(events[1]["seconds"], 0.8);
    assert!((events[1]["confidence"].as_f64().unwrap() - predictions[8]["confidence"].as_f64().unwrap()).abs() < 1e-4);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs ffmpeg and a few minutes"]
fn slow_memory_stays_flat_over_100_000_frames() {
    use std::io::{BufRead, BufReader};

    let folder = filmed();
    let mut watch = monitor(&folder, "watch model run.mkv --json -- -stream_loop -1");
    let mut child = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let [early, late] = [10_000, 110_000].map(|frame| {
        events.find(|line| serde_json::from_str::<Value>(line).unwrap()["frame"].as_u64() > Some(frame)).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    });
    drop(events);
    assert!(child.wait().unwrap().success());
    println!("{early} kB after 10,000 frames, {late} kB after 110,000");
    assert!(late < early + 1000);
}

#[test]
#[ignore = "trains four networks"]
fn the_demo_prints_both_tables_and_writes_its_report() {
    let folder = tempfile::tempdir().unwrap();
    let output = monitor(&folder, "").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("synthetic"));
    assert_eq!(["Prototypical", "Siamese"].map(|learner| text.matches(learner).count()), [4, 4]);
    assert_eq!(fs::read_to_string(folder.path().join("monitor-report.html")).unwrap().matches("<details>").count(), 4);
}
