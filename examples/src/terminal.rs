use std::fmt::Display;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fewshot_core::Progress;
use fewshot_core::source::hide_credentials;
use indicatif::{ProgressBar, ProgressStyle};
use unicode_width::UnicodeWidthStr;

/// The bar on show, which must make way for any other output.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

fn clear_bar() {
    bar().take().inspect(|bar| bar.finish_and_clear());
}

/// Runs a program, and turns its error into a message and a failing exit code. A closed stdout is no failure.
pub fn run(program: impl FnOnce() -> anyhow::Result<()>) -> ExitCode {
    fewshot_nn::keep_freed_memory();
    let outcome = program();
    clear_bar();
    match outcome {
        Err(error) if error.downcast_ref::<io::Error>().is_none_or(|io| io.kind() != io::ErrorKind::BrokenPipe) => {
            // Our own errors quote their causes already.
            let causes = error.chain().map(ToString::to_string);
            let whole = causes.reduce(|all, cause| if all.ends_with(&cause) { all } else { format!("{all}: {cause}") });
            note(format!("error: {}", whole.unwrap_or_default()));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Like `println!`, but gives an error for [`run`] where that would panic: `outln!("{score}")?`.
#[macro_export]
macro_rules! outln {
    () => { $crate::print_line("") };
    ($($format:tt)+) => { $crate::print_line(format_args!($($format)+)) };
}

/// Writes a line of results to stdout.
pub fn print_line(line: impl Display) -> io::Result<()> {
    clear_bar();
    writeln!(io::stdout(), "{line}")
}

/// Writes a message to stderr, without the credentials of any address in it.
pub fn note(message: impl Display) {
    clear_bar();
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{}", hide_credentials(&message.to_string()));
}

/// Writes rows to stdout in columns: the first `names` of them to the left, and the others to the right.
pub fn print_table<const COLUMNS: usize>(names: usize, rows: &[[String; COLUMNS]]) -> io::Result<()> {
    let widths: [usize; COLUMNS] = std::array::from_fn(|n| rows.iter().map(|row| row[n].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cell = |n: usize| {
            let (text, gap) = (&row[n], " ".repeat(widths[n] - row[n].width()));
            if n < names { format!("{text}{gap}") } else { format!("{gap}{text}") }
        };
        print_line((0..COLUMNS).map(cell).collect::<Vec<_>>().join("  ").trim_end())
    })
}

/// Shows each stage of long work as a bar, if stderr is a terminal.
pub fn progress_bar() -> Progress {
    let style = ProgressStyle::with_template("{msg:>18} {bar:32} {pos}/{len}, {eta} left").expect("a valid template");
    Progress::new(move |step| {
        if step.done >= step.total || bar().as_ref().is_some_and(|bar| bar.message() != step.stage) {
            clear_bar();
        }
        if step.done < step.total {
            let start = || ProgressBar::no_length().with_style(style.clone()).with_message(step.stage.to_owned());
            bar().get_or_insert_with(start).update(|state| {
                state.set_len(step.total as u64);
                state.set_pos(step.done as u64);
            });
        }
        ControlFlow::Continue(())
    })
}
