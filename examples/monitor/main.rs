//! Trains a model of a process's states from a few images of each, and runs it beside the process.

mod change;
mod demo;
mod evaluate;
mod predict;
mod show;
mod suggest;
mod train;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use fewshot_core::{AnyModel, Recordings, RecordingsParams};

/// Learns the states of a process from a few images of each, and names them in new frames.
///
/// With no command, runs the demo.
#[derive(Parser)]
#[command(name = "monitor", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print results as JSON: one object, or one a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Learn from a label table, or a folder that has a subfolder of videos or images for each class
    Train(Box<train::Args>),
    /// Score a model on a label table or a folder of classes, and write a report
    Evaluate(evaluate::Args),
    /// Answer for each image, and for each frame of a video
    Predict(predict::Args),
    /// Choose frames to label from unlabelled videos or images
    Suggest(suggest::Args),
    /// Add images or videos to a class of a model, or teach it a new class, without retraining
    Add(change::Add),
    /// Remove a class, or one image, from a model
    Remove(change::Remove),
    /// Move one of a model's images to its right class
    Move(change::Move),
    /// List a model's images and classes, and say how far it can be trusted
    Show(show::Args),
    /// Follow a video, a camera or a folder as it fills, and report each lasting change
    Watch(Box<watch::Args>),
    /// Train both of the flame paper's learners on synthetic flames, and print its tables
    Demo(demo::Args),
}

/// A saved model, as the commands that classify take it.
#[derive(clap::Args)]
struct ModelArgs {
    /// The model file
    model: PathBuf,
    /// The share of known frames that may be called unknown [default: the model's]
    #[arg(long, value_name = "SHARE")]
    false_alarm_rate: Option<f32>,
}

impl ModelArgs {
    fn load(&self) -> Result<AnyModel> {
        let model = fewshot_examples::load_any(&self.model)?;
        Ok(self.false_alarm_rate.iter().try_fold(model, |model, &rate| model.with_false_alarm_rate(rate))?)
    }
}

/// How a label table is read.
#[derive(clap::Args)]
struct TableArgs {
    /// The heading of the table's labels [default: its last column]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
}

impl TableArgs {
    fn params(&self) -> RecordingsParams {
        self.column.iter().fold(Recordings::params(), RecordingsParams::column)
    }

    /// The settings for a set that a model is to meet.
    fn suiting(&self, model: &AnyModel) -> RecordingsParams {
        self.params().suiting(model.intake()).quantity(matches!(model, AnyModel::Quantity(_)))
    }
}

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    fewshot_examples::run(|| match command.unwrap_or(Command::Demo(demo::Args::default())) {
        Command::Train(args) => train::run(*args, json),
        Command::Evaluate(args) => evaluate::run(args, json),
        Command::Predict(args) => predict::run(args, json),
        Command::Suggest(args) => suggest::run(args, json),
        Command::Add(args) => change::add(args, json),
        Command::Remove(args) => change::remove(args, json),
        Command::Move(args) => change::move_image(args, json),
        Command::Show(args) => show::run(args, json),
        Command::Watch(args) => watch::run(*args, json),
        Command::Demo(args) => demo::run(args, json),
    })
}
