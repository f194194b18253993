//! The programs as users run them, and the crates as outsiders compose them.

mod composing;
mod gpu;
mod monitor;
mod programs;
mod rank;
mod released;
mod trust;
#[cfg(target_os = "linux")]
mod watch;

use std::path::Path;
use std::process::Command;

/// An example program, to run in `folder`.
fn program(name: &str, folder: &Path) -> Command {
    let file = format!("../examples/{name}{}", std::env::consts::EXE_SUFFIX);
    let path = std::env::current_exe().unwrap().parent().unwrap().join(file);
    assert!(path.exists(), "with `--test`, cargo builds no example: run `cargo build --example {name}` first");
    let mut command = Command::new(path);
    command.current_dir(folder);
    command
}
