use std::path::PathBuf;

use anyhow::{Result, ensure};
use fewshot_core::{Dataset, Folder, Prediction, classify_each};
use fewshot_examples::{note, outln, progress_bar};
use serde::Serialize;

use crate::ModelArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Image files, and folders of them at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Line {
    path: String,
    class: String,
    confidence: f32,
    novelty: Option<f32>,
    unknown: bool,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (model, images, progress) = (args.model.load()?, Folder::unlabelled(&args.paths)?, progress_bar());
    let mut failed = 0;
    for (index, answer) in classify_each(&model, &images).enumerate() {
        let path = images.id(index);
        match answer {
            Ok(Prediction { class, confidence, novelty, unknown, .. }) if json => {
                outln!("{}", serde_json::to_string(&Line { path, class, confidence, novelty, unknown })?)?;
            }
            Ok(Prediction { class, unknown: true, .. }) => outln!("{path}\tunknown\t(nearest: {class})")?,
            Ok(Prediction { class, confidence, .. }) => outln!("{path}\t{class}\t{confidence:.3}")?,
            Err(error) => {
                note(format!("error: {error}"));
                failed += 1;
            }
        }
        progress.report("classifying", index + 1, images.len())?;
    }
    ensure!(failed == 0, "{failed} of {} images could not be classified", images.len());
    Ok(())
}
