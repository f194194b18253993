use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fewshot_core::{AnyModel, Classifier, Dataset, Image, Measurement, Playback, Prediction, Recordings};
use fewshot_core::{FaultMap, Finding, Moment, answer_each, significant};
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
    /// For a detector: draw each image's map into this folder, and that of each alarm in a video
    #[arg(long, value_name = "DIR")]
    maps: Option<PathBuf>,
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

#[derive(Clone, Serialize)]
#[serde(untagged)]
enum Answer {
    Class {
        class: String,
        confidence: f32,
        novelty: Option<f32>,
        unknown: bool,
        #[serde(flatten)]
        fault: Option<Fault>,
    },
    Quantity(Measurement),
}

/// What a detector adds to its answer.
#[derive(Clone, Serialize)]
struct Fault {
    #[serde(rename = "box")]
    bounds: [usize; 4],
    #[serde(skip)]
    is_alarm: bool,
    #[serde(skip)]
    drawing: Option<Image>,
    /// The file that the drawing was saved in.
    #[serde(skip_serializing_if = "Option::is_none")]
    map: Option<String>,
}

/// A folder of maps, in which images of one name from several folders do not overwrite each other.
struct Maps {
    folder: PathBuf,
    names: HashMap<String, usize>,
}

impl Maps {
    fn save(&mut self, line: &mut Line) -> Result<()> {
        let Answer::Class { fault: Some(fault), .. } = &mut line.answer else { return Ok(()) };
        let (path, frame) = match &line.place {
            Place::Still { path } => (path, String::new()),
            Place::Frame(Moment { recording, frame, .. }) if fault.is_alarm => (recording, format!("-{frame:06}")),
            Place::Frame(_) => return Ok(()),
        };
        let name = format!("{}{frame}", Path::new(path).file_stem().unwrap_or_default().display());
        let count = *self.names.entry(name.to_lowercase()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count > 1 { format!("{name} ({count})") } else { name };
        let file = self.folder.join(name + FaultMap::SUFFIX);
        let png = fault.drawing.as_ref().context("no map was drawn")?.to_png()?;
        std::fs::write(&file, png).with_context(|| format!("cannot write {}", file.display()))?;
        fault.map = Some(file.display().to_string());
        Ok(())
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (model, progress) = (args.model.load()?, progress_bar());
    let (stills, videos) = Recordings::files(&args.paths)?;
    if let Some(window) = model.intake().time_window().filter(|_| !stills.is_empty()) {
        note(format!(
            "warning: the model sees {window}, so a still is always unknown: train with --window 0 for stills"
        ));
    }
    let mut maps = args.maps.clone().map(|folder| Maps { folder, names: HashMap::new() });
    if let Some(Maps { folder, .. }) = &maps {
        ensure!(matches!(model, AnyModel::Normal(_)), "--maps is for a model of one class");
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let (mut failed, mut all) = (0, 0);
    let mut print = |mut line: fewshot_core::Result<Line>| {
        all += 1;
        maps.iter_mut().zip(&mut line).try_for_each(|(maps, line)| maps.save(line))?;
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
    let answer = |images: &[Image]| answers(&model, images, args.maps.is_some());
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

fn answers(model: &AnyModel, images: &[Image], draws: bool) -> fewshot_core::Result<Vec<Answer>> {
    let class = |Prediction { class, confidence, novelty, unknown, .. }, fault| Answer::Class {
        class,
        confidence,
        novelty,
        unknown,
        fault,
    };
    let found = |(finding, image): (Finding, &Image)| {
        let drawing = draws.then(|| finding.map.draw(image)).transpose()?;
        let fault = Fault { bounds: finding.region.bounds(), is_alarm: finding.is_alarm(), drawing, map: None };
        Ok(class(finding.prediction, Some(fault)))
    };
    match model {
        AnyModel::Classes(model) => Ok(model.classify(images)?.into_iter().map(|answer| class(answer, None)).collect()),
        AnyModel::Quantity(gauge) => Ok(gauge.measure(images)?.into_iter().map(Answer::Quantity).collect()),
        AnyModel::Normal(detector) => detector.inspect(images)?.into_iter().zip(images).map(found).collect(),
    }
}

fn describe(Line { place, answer }: Line) -> String {
    let place = match place {
        Place::Still { path } => path,
        Place::Frame(Moment { recording, seconds, .. }) => format!("{recording}@{seconds:.3}s"),
    };
    match answer {
        Answer::Class {
            class,
            unknown,
            novelty,
            fault: Some(Fault { bounds: [left, top, width, height], .. }),
            ..
        } => {
            let (class, novelty) = (if unknown { "unknown" } else { &class }, novelty.unwrap_or_default());
            format!("{place}\t{class}\t{novelty:.3}\t{left},{top},{width},{height}")
        }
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
