use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::Event;
use crate::{Error, Result};

const GLANCE: Duration = Duration::from_millis(5);

/// A command that is run for each event, with no shell. It gets the event on its standard input, as a line of JSON.
///
/// What it prints goes to standard error, so that it cannot be taken for an event.
#[derive(Clone, Debug)]
pub struct Hook {
    program: OsString,
    arguments: Vec<OsString>,
    timeout: Duration,
}

impl Hook {
    /// A program and its arguments.
    pub fn new(program: impl Into<OsString>, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program: program.into(), arguments, timeout: Duration::from_secs(30) }
    }

    /// The time after which the command is ended; 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the command to its end, its time-out, or the moment at which `is_too_late`.
    pub(super) fn run(&self, event: &Event, is_too_late: impl Fn() -> bool) -> Result<()> {
        let attempt = || {
            let line = serde_json::to_string(event)? + "\n";
            let mut command = Command::new(&self.program);
            let mut child = command.args(&self.arguments).stdin(Stdio::piped()).stdout(io::stderr()).spawn()?;
            // An event fits in the pipe, so this does not block. The command is free not to read it.
            let _ = child.stdin.take().map(|mut input| input.write_all(line.as_bytes()));
            let began = Instant::now();
            while child.try_wait()?.is_none() && began.elapsed() < self.timeout && !is_too_late() {
                std::thread::sleep(GLANCE);
            }
            let status = child.try_wait()?;
            child.kill().and_then(|()| child.wait()).map(|_| status)
        };
        match attempt() {
            Ok(Some(status)) if status.success() => Ok(()),
            Ok(Some(status)) => Err(self.error(format!("ended with {status}"))),
            Ok(None) => Err(self.error("took too long, and was ended")),
            Err(cause) => Err(self.error(format!("could not be run: {cause}"))),
        }
    }

    /// Names only the program, since its arguments may hold a password.
    pub(super) fn error(&self, reason: impl Into<String>) -> Error {
        Error::Hook { program: self.program.display().to_string(), reason: reason.into() }
    }
}
