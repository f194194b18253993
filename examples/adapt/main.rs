//! Carries a model to a new camera with no new labels.

mod gan;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use fewshot_core::{Dataset, Evaluation, Model, Progress, Recordings};
use fewshot_examples::{load_model, note, open_labelled, outln, progress_bar, run};
use pseudo_metric::Error;
use pseudo_metric::adapt::{Adaptation, Adapter};
use serde_json::json;

/// The frames that are taken from a camera's videos: enough to cluster, and few enough to be kept once decoded.
const VIDEO_FRAMES: usize = 300;

/// Adapts a model to a new camera from unlabelled frames, and writes one model file that `monitor` uses like any other.
///
/// If it finds nothing that it can vouch for, it fails and writes nothing.
#[derive(Parser)]
#[command(name = "adapt")]
struct Arguments {
    /// The model, trained on the old camera.
    #[arg(long, value_name = "MODEL")]
    classifier: PathBuf,
    /// Frames or videos of known states from the new camera, at any depth. Their names and order are not used.
    #[arg(long, value_name = "DIR")]
    target: PathBuf,
    /// Where to write the adapted model.
    #[arg(long, value_name = "MODEL", required_unless_present = "ask")]
    out: Option<PathBuf>,
    /// Write no model, but name this many frames whose classes, given to --known, would help most.
    #[arg(long, value_name = "N", conflicts_with_all = ["all_are", "report", "truth"])]
    ask: Option<usize>,
    /// Say that every frame of the target shows this class, such as the healthy state.
    #[arg(long, value_name = "CLASS", conflicts_with_all = ["known", "source", "translator"])]
    all_are: Option<String>,
    /// A few labelled frames from the new camera: a folder a class, or a table of files and classes.
    #[arg(long, value_name = "DIR|TABLE")]
    known: Option<PathBuf>,
    /// Images from the old camera, at any depth, to match the new one to.
    #[arg(long, value_name = "DIR", required_if_eq("translator", "gan"))]
    source: Option<PathBuf>,
    /// What makes the new camera's frames look like the old one's.
    #[arg(long, value_enum, default_value_t = Translator::Corrections)]
    translator: Translator,
    /// Write a page with frames before and after, the checks and the ranking.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Labelled frames from the new camera, a folder a class or a table, to score each step afterwards. They decide nothing.
    #[arg(long, value_name = "DIR")]
    truth: Option<PathBuf>,
    /// The seed of every random choice.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gan: gan::Settings,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Translator {
    /// A search over scale, shift, rotation, blur, tones and the like.
    Corrections,
    /// A Fixed-Point GAN, trained on the two cameras' images until its checkpoints stop improving.
    Gan,
}

fn main() -> ExitCode {
    run(|| adapt(&Arguments::parse()))
}

fn adapt(arguments: &Arguments) -> Result<()> {
    let out = arguments.out.as_ref().unwrap_or(&arguments.classifier);
    fewshot_examples::keep_apart(arguments.report.as_deref(), &[&arguments.classifier, out])?;
    let progress = progress_bar();
    let model = load_model(&arguments.classifier)?;
    let params = || Recordings::params().suiting(model.intake());
    let unlabelled = |path: &PathBuf| params().frames(VIDEO_FRAMES).unlabelled([path]);
    let (target, source) = (unlabelled(&arguments.target)?, arguments.source.as_ref().map(unlabelled).transpose()?);
    let truth = arguments.truth.as_ref().map(|path| open_labelled(path, params().throughout())).transpose()?;
    let known = arguments.known.as_ref().map(|path| open_labelled(path, params())).transpose()?;

    let mut adapter = Adapter::default().seed(arguments.seed).progress(progress.clone());
    if let Some(class) = &arguments.all_are {
        adapter = adapter.all_are(class);
    }
    if let Some(known) = &known {
        adapter = adapter.known(known);
    }
    if let Some(source) = &source {
        adapter = adapter.source(source);
    }
    if arguments.translator == Translator::Gan {
        adapter = arguments.gan.train_for(adapter, arguments.seed, &progress)?;
    } else {
        ensure!(arguments.gan == gan::Settings::default(), "the GAN's options need `--translator gan`");
    }
    let (Some(out), None) = (&arguments.out, arguments.ask) else {
        let rows = adapter.ask(&model, &target, arguments.ask.unwrap_or_default())?;
        let names = Vec::from_iter(rows.into_iter().map(|row| target.id(row)));
        return Ok(if arguments.json { outln!("{}", json!({"ask": names})) } else { outln!("{}", names.join("\n")) }?);
    };
    let (adapted, adaptation) = match adapter.adapt(&model, &target) {
        Err(Error::NotAdapted(adaptation)) => {
            // The account says what was tried. The error that follows repeats its first line.
            adaptation.to_string().lines().skip(1).for_each(note);
            return Err(Error::NotAdapted(adaptation).into());
        }
        outcome => outcome?,
    };
    adapted.save(out)?;
    if let Some(path) = &arguments.report {
        adaptation.report()?.save(path)?;
    }
    adaptation.warning().into_iter().for_each(note);

    let scores = truth.map(|truth| score_steps(&model, &adapted, &adaptation, &truth, &progress)).transpose()?;
    if arguments.json {
        let mut json = serde_json::to_value(&adaptation)?;
        json["estimated_accuracy"] = adaptation.estimated_accuracy().into();
        json["true_accuracy"] = serde_json::to_value(scores)?;
        outln!("{json}")?;
    } else {
        outln!("{adaptation}")?;
        if let Some([before, corrected, refitted]) = scores {
            let window = if adaptation.new_window { " (in the new window)" } else { "" };
            outln!("True accuracy       {before:.3} before{window}, {corrected:.3} corrected, {refitted:.3} refitted")?;
        }
    }
    Ok(())
}

/// The balanced accuracy before adapting, after the correction and after refitting.
fn score_steps(
    model: &Model,
    adapted: &Model,
    adaptation: &Adaptation,
    truth: &Recordings,
    progress: &Progress,
) -> Result<[f64; 3]> {
    let score = |model: &Model| Evaluation::new(model, truth, progress).map(|scores| scores.balanced_accuracy);
    // The old window may not even accept the new camera's frames.
    let model = model.with_intake(adapted.intake().clone());
    let before = score(&model)?;
    let corrected = match &adaptation.transform {
        Some(transform) => score(&model.with_correction(transform.clone()))?,
        None => before,
    };
    Ok([
        before,
        corrected,
        if adaptation.pseudo_labelled + adaptation.labelled > 0 { score(adapted)? } else { corrected },
    ])
}
