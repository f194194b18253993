//! `monitor watch` as a plant runs it.

mod flames;
mod soak;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use fewshot_core::Image;
use fewshot_core::augment::Pixels;
use fewshot_core::internal::list_folder;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use tempfile::TempDir;

use crate::program;

const SIDE: usize = 48;
const STATES: [&str; 3] = ["dim", "bright", "glaring"];

/// The grey levels of a frame of a state, with noise. The same seeds make the training frames.
fn levels(state: usize, seed: usize) -> Vec<u8> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed as u64 % 10);
    (0..SIDE * SIDE).map(|_| [40, 120, 215][state] + rng.random_range(0..40)).collect()
}

fn save(file: &Path, levels: Vec<u8>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, Image::new(SIDE, levels.len() / SIDE, 1, Pixels::U8(levels)).unwrap().to_png().unwrap()).unwrap();
}

fn save_frames(folder: &Path, state: usize, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| save(&folder.join(format!("{number}.png")), levels(state, number)));
}

fn monitor(folder: &TempDir, arguments: &str) -> Command {
    let mut command = program("monitor", folder.path());
    command.args(shlex::split(arguments).unwrap()).env("XDG_STATE_HOME", folder.path().join("state"));
    command
}

fn succeed(folder: &TempDir, arguments: &str) {
    let output = monitor(folder, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A folder with a `model` of the first two states.
fn trained() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    (0..2).for_each(|state| save_frames(&folder.path().join("train").join(STATES[state]), state, 0..10));
    succeed(&folder, "train train --out model --method proto --encoder conv4 --size 24 --epochs 2");
    folder
}

/// A watch that is running. It is killed if a test fails.
struct Running {
    process: Child,
    lines: Receiver<Value>,
    messages: Receiver<String>,
}

impl Running {
    fn start(folder: &TempDir, arguments: &str) -> Self {
        fn follow<T: Send + 'static>(pipe: impl Read + Send + 'static, parse: fn(String) -> T) -> Receiver<T> {
            let (sender, receiver) = channel();
            let mut lines = BufReader::new(pipe).lines().map_while(Result::ok);
            std::thread::spawn(move || lines.try_for_each(|line| sender.send(parse(line))));
            receiver
        }
        let mut command = monitor(folder, &format!("watch model --json {arguments}"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = follow(process.stdout.take().unwrap(), |line| serde_json::from_str(&line).unwrap());
        Self { lines, messages: follow(process.stderr.take().unwrap(), |line| line), process }
    }

    fn next(&self) -> Value {
        let line = self.lines.recv_timeout(Duration::from_secs(60));
        line.unwrap_or_else(|_| panic!("no event, after {:?}", self.messages.try_iter().collect::<Vec<_>>()))
    }

    /// Sends SIGTERM, and gives the remaining messages of a watch that must then succeed.
    fn stop(&mut self) -> String {
        assert!(Command::new("sh").arg("-c").arg(format!("kill {}", self.process.id())).status().unwrap().success());
        assert!(self.process.wait().unwrap().success());
        self.messages.iter().collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// All the lines of a watch that must succeed.
fn watch(folder: &TempDir, arguments: &str) -> Vec<Value> {
    let mut running = Running::start(folder, arguments);
    assert!(running.process.wait().unwrap().success(), "{:?}", running.messages.iter().collect::<Vec<_>>());
    running.lines.iter().collect()
}

#[test]
fn an_unknown_state_is_taught_from_its_evidence_while_the_watch_goes_on() {
    let folder = trained();
    let inbox = folder.path().join("inbox");
    save_frames(&inbox, 0, 0..3);
    save_frames(&inbox, 2, 3..9);
    let mut watch = Running::start(&folder, "inbox --evidence evidence --lost-after 600");
    let [first, unknown] = [(); 2].map(|()| watch.next());
    assert_eq!([&first["class"], &first["file"], &unknown["event"]], ["dim", "inbox/2.png", "unknown"]);
    assert_eq!(list_folder(&folder.path().join("evidence/unknown")).unwrap().len(), 2, "a sample and the event");

    succeed(&folder, &format!("add model glaring {}", unknown["evidence"]));
    assert!(watch.messages.recv_timeout(Duration::from_secs(60)).unwrap().contains("the model has changed"));
    // The source takes the new model between two looks at the folder.
    std::thread::sleep(Duration::from_millis(500));
    save_frames(&inbox, 2, 14..17);
    let taught = watch.next();
    assert!(taught["class"] == "glaring" && taught["frame"] == 11, "{taught}");
    assert!(watch.stop().contains("12 frames classified"));
    assert!(!folder.path().join(".model.lock").exists());

    save_frames(&inbox, 1, 20..23);
    let after_restart = Running::start(&folder, "inbox").next();
    assert!(after_restart["class"] == "bright" && after_restart["frame"] == 2, "{after_restart}");
}

#[test]
fn evidence_keeps_to_its_limit_over_restarts_and_removes_only_its_own() {
    let folder = trained();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for number in 0..40 {
        let levels = (0..SIDE * 1000).map(|_| [40, 120][number % 2] + rng.random_range(0..40));
        save(&folder.path().join(format!("frames/{number}.png")), levels.collect());
    }
    let own = folder.path().join("evidence/dim/my-event/0.png");
    save(&own, levels(0, 0));
    let arguments = "frames --once --hold 1 --unknown-after 1 --lost-after 600 --evidence evidence --evidence-limit 1";
    let saved: Vec<_> =
        (0..12).flat_map(|_| watch(&folder, arguments)).map(|event| event["evidence"].clone()).collect();
    let exists = |evidence: &Value| folder.path().join(evidence.as_str().unwrap()).exists();
    assert!(!exists(&saved[0]) && exists(saved.last().unwrap()) && own.exists());
    let children = |folder: std::path::PathBuf| list_folder(&folder).unwrap();
    let files = children(folder.path().join("evidence")).into_iter().flat_map(children).flat_map(children);
    assert!(files.filter(|file| *file != own).map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 1_000_000);

    assert!(!monitor(&folder, "watch model frames --evidence frames/evidence").output().unwrap().status.success());
}

#[test]
fn sources_and_regions_each_have_their_own_state_and_a_command_gets_every_event() {
    let folder = trained();
    for (source, [top, bottom]) in [("a", [0, 1]), ("b", [1, 0])] {
        for number in 0..3 {
            save(
                &folder.path().join(format!("{source}/{number}.png")),
                [levels(top, number), levels(bottom, number)].concat(),
            );
        }
    }
    let regions = "--region 0,0,48,48 --region 0,48,48,48";
    let lines = watch(&folder, &format!("a b --once {regions} --frames --on-event \"tee -a 'all; events'\""));
    let (frames, events): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line["event"] == "frame");
    let mut states: Vec<_> =
        events.iter().map(|event| ["source", "region", "class"].map(|key| event[key].as_str().unwrap())).collect();
    states.sort();
    let (top, bottom) = ("0,0,48,48", "0,48,48,48");
    assert_eq!(states, [["a", top, "dim"], ["a", bottom, "bright"], ["b", top, "bright"], ["b", bottom, "dim"]]);
    assert_eq!(frames.len(), 12);
    let told = fs::read_to_string(folder.path().join("all; events")).unwrap();
    let told: Vec<Value> = told.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(told.len() == 4 && events.iter().all(|event| told.contains(event)));
}

#[test]
fn a_command_that_hangs_delays_no_event_and_a_heartbeat_tells_of_trouble() {
    let folder = trained();
    save_frames(&folder.path().join("inbox"), 0, 0..3);
    let mut watch = Running::start(&folder, "inbox --on-event 'sleep 600' --heartbeat 0.2 --lost-after 1");
    let start = std::time::Instant::now();
    let beat =
        std::iter::repeat_with(|| watch.next()).find(|line| line["event"] == "heartbeat" && line["trouble"] == "lost");
    assert!(beat.is_some_and(|beat| beat["class"] == "dim" && beat["classified"] == 3));
    assert!(watch.stop().contains("`sleep` was not run") && start.elapsed() < Duration::from_secs(25));
}

#[test]
fn a_source_that_fails_fails_the_watch_but_not_the_others() {
    let folder = trained();
    save_frames(&folder.path().join("good"), 0, 0..3);
    fs::create_dir(folder.path().join("bad")).and(fs::write(folder.path().join("bad/0.png"), "")).unwrap();
    let output = monitor(&folder, "watch model bad good --once").output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stdout).contains("good: dim"), "{output:?}");
}
