//! Ranks image translators for a new camera without labels.

mod demo;
mod features;
mod images;
mod ranking;
mod tables;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells which translation of a new camera's images suits a classifier best, with no labels for them.
///
/// With no command, runs the demo.
#[derive(Parser)]
#[command(name = "rank", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Save the features of a folder's images, with their ids
    Features(features::Args),
    /// Rank candidates from tables of features and predictions
    Tables(tables::Args),
    /// Rank candidates from folders of translated images
    Images(images::Args),
    /// Rank corrections of a simulated second camera, on synthetic flames
    Demo(demo::Args),
}

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    fewshot_examples::run(|| match command.unwrap_or(Command::Demo(demo::Args::default())) {
        Command::Features(args) => features::run(args, json),
        Command::Tables(args) => tables::run(args, json),
        Command::Images(args) => images::run(args, json),
        Command::Demo(args) => demo::run(args, json),
    })
}
