//! Saves that are cut short from outside. The test program runs itself as the process that saves.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use fewshot_core::{Knn, Model};
use tempfile::TempDir;

use super::*;

const SAVE_TO: &str = "FEWSHOT_TEST_SAVE_TO";
const SAVER: [&str; 3] = ["--exact", "model::interrupted::kills_lose_nothing", "--nocapture"];

/// A folder with the models `m.small` and `m.large` and a copy `m` of the second, and the bytes of both.
fn prepared() -> (TempDir, [Vec<u8>; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let bytes = [("m.small", 2), ("m.large", 200)].map(|(name, images)| {
        let path = folder.path().join(name);
        Model::params(Arc::new(Cells), Knn::new(1)).fit(&set(&[images, 2])).unwrap().save(&path).unwrap();
        fs::read(path).unwrap()
    });
    fs::write(folder.path().join("m"), &bytes[1]).unwrap();
    (folder, bytes)
}

#[test]
fn kills_lose_nothing() {
    if let Some(path) = env::var_os(SAVE_TO) {
        let models = ["small", "large"].map(|name| Model::load(Path::new(&path).with_extension(name), &registry()));
        println!("saving");
        // It ends in any case, should nothing come to kill it.
        return (0..10_000).for_each(|turn| models[turn % 2].as_ref().unwrap().save(&path).unwrap());
    }
    let (folder, whole) = prepared();
    let path = folder.path().join("m");
    for kill in 0..200 {
        let mut command = Command::new(env::current_exe().unwrap());
        let mut saver = command.args(SAVER).env(SAVE_TO, &path).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(saver.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("saving")));
        thread::sleep(Duration::from_micros(mix_seed(0, kill) % 20_000));
        saver.kill().unwrap();
        saver.wait().unwrap();
        assert!(whole.contains(&fs::read(&path).unwrap()), "after kill {kill}");
    }
    assert!(folder.path().read_dir().unwrap().count() > 3, "no kill left an unfinished file, so none met a save");
}

#[test]
#[cfg(unix)]
fn a_full_disk_loses_nothing() {
    let (folder, [small, large]) = prepared();
    let (path, blocks) = (folder.path().join("m"), small.len().div_ceil(512));
    assert!(large.len() > 1024 * blocks);
    // A limit on a file's size fails a write halfway, as a full disk does.
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" \"$@\""));
    let output = command.arg(env::current_exe().unwrap()).args(SAVER).env(SAVE_TO, &path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("FileTooLarge"), "{output:?}");
    assert_eq!((fs::read(path).unwrap(), folder.path().read_dir().unwrap().count()), (small, 3));
}
