use std::path::PathBuf;

use anyhow::{Result, ensure};
use fewshot_core::{AnyModel, Classifier, Dataset, Image, Measurement, Playback, Prediction, Recordings};
use fewshot_core::{Moment, answer_each, significant};
use fewshot_examples::{note, outln, progress_bar};
use serde::Serialize;

use crate::ModelArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Image files, videos, and folders of them at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    answer: Answer,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Place {
    Still { path: String },
    Frame(Moment),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Class { class: String, confidence: f32, novelty: Option<f32>, unknown: bool },
    Quantity(Measurement),
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (model, progress) = (args.model.load()?, progress_bar());
    let (stills, videos) = Recordings::files(&args.paths)?;
    if let Some(window) = model.intake().time_window().filter(|_| !stills.is_empty()) {
        note(format!(
            "warning: the model sees {window}, so a still is always unknown: train with --window 0 for stills"
        ));
    }
    let (mut failed, mut all) = (0, 0);
    let mut print = |line: fewshot_core::Result<Line>| {
        all += 1;
        match line {
            Ok(line) if json => outln!("{}", serde_json::to_string(&line)?)?,
            Ok(line) => outln!("{}", describe(line))?,
            Err(error) => {
                note(format!("error: {error}"));
                failed += 1;
            }
        }
        anyhow::Ok(())
    };
    let answer = |images: &[Image]| answers(&model, images);
    for (index, answer) in answer_each(&stills, model.intake().least_side(), answer).enumerate() {
        print(answer.map(|answer| Line { place: Place::Still { path: stills.id(index) }, answer }))?;
        progress.report("classifying", index + 1, stills.len())?;
    }
    for video in videos {
        for answer in Playback::open(video, model.intake())?.answers(answer) {
            print(answer.map(|(moment, answer)| Line { place: Place::Frame(moment), answer }))?;
        }
    }
    ensure!(failed == 0, "{failed} of {all} images could not be classified");
    Ok(())
}

fn answers(model: &AnyModel, images: &[Image]) -> fewshot_core::Result<Vec<Answer>> {
    let class =
        |Prediction { class, confidence, novelty, unknown, .. }| Answer::Class { class, confidence, novelty, unknown };
    Ok(match model {
        AnyModel::Classes(model) => model.classify(images)?.into_iter().map(class).collect(),
        AnyModel::Quantity(gauge) => gauge.measure(images)?.into_iter().map(Answer::Quantity).collect(),
    })
}

fn describe(Line { place, answer }: Line) -> String {
    let place = match place {
        Place::Still { path } => path,
        Place::Frame(Moment { recording, seconds, .. }) => format!("{recording}@{seconds:.3}s"),
    };
    match answer {
        Answer::Class { class, unknown: true, .. } => format!("{place}\tunknown\t(nearest: {class})"),
        Answer::Class { class, confidence, .. } => format!("{place}\t{class}\t{confidence:.3}"),
        Answer::Quantity(Measurement { value, interval: (low, high), unknown, .. }) => {
            let [value, low, high] = [value, low, high].map(|number| significant(number, (high - low) / 2.0));
            if unknown {
                format!("{place}\tunknown\t(nearest: {value})")
            } else {
                format!("{place}\t{value}\t{low} to {high}")
            }
        }
    }
}
