use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::report::{Page, Picture};
use fewshot_core::{Dataset, Evaluation, Model, Speed};
use fewshot_examples::flames::{Camera, STATES};
use fewshot_examples::{device, note, outln, print_table, progress_bar};
use fewshot_nn::{Architecture, Network, Training};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;
use serde_json::json;

const REPORT: &str = "monitor-report.html";
const SYNTHETIC: &str = "These flames are synthetic: the figures show that the programs work, not how well they do on \
                         real flames.";
const TRAINING_IMAGES: usize = 20;
const TEST_IMAGES: usize = 100;
const TIMED_FRAMES: usize = 120;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Where to write the report [default: monitor-report.html]
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write each of the report's charts into this folder as SVG
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
}

/// One row of the paper's tables.
struct Outcome {
    algorithm: &'static str,
    images: &'static str,
    evaluation: Evaluation,
    speed: Speed,
    page: Page,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    note(SYNTHETIC);
    let (mut outcomes, mut looks) = (Vec::new(), Vec::new());
    for (camera, images) in [(Camera::Infrared, "infrared"), (Camera::Visible, "visible")] {
        let [train, validation] = [0, 1].map(|seed| camera.dataset(TRAINING_IMAGES, seed));
        let test = camera.dataset(TEST_IMAGES, 2);
        let encoder = || anyhow::Ok(Network::random(Architecture::Conv4, 3, 0, &device()?)?);
        let training = || Training::default().size(32).epochs(15).progress(progress_bar());

        note(format!("Training both learners on {TRAINING_IMAGES} {images} images of each of {} states", STATES.len()));
        let prototypical = Prototypical::new(encoder()?).training(training()).fit(&train, Some(&validation))?;
        let siamese = Siamese::new(encoder()?).training(training()).fit(&train, Some(&validation))?;
        outcomes.push(measure("Prototypical", images, &prototypical, &test)?);
        outcomes.push(measure("Siamese + kNN", images, &siamese, &test)?);

        let look = |(state, name): (usize, &str)| Picture::new(&siamese.prepare(&camera.frame(state, 0))?, name);
        looks.push((images, STATES.into_iter().enumerate().map(look).collect::<Result<_, _>>()?));
    }
    outcomes.sort_by_key(|outcome| outcome.algorithm);

    let (quality, speed) = (quality_table(&outcomes), speed_table(&outcomes));
    let page = (Page::new("Flame states from 20 images each").warning(SYNTHETIC).picture_groups(looks))
        .heading("Test performance")
        .table(&quality[0], &quality[1..])
        .heading("Inference speed")
        .table(&speed[0], &speed[1..])
        .heading("The four models");
    let page = outcomes.iter().fold(page, |page, outcome| page.folded(outcome.page.clone()));
    let report = args.report.unwrap_or(REPORT.into());
    page.save(&report)?;
    args.charts.iter().try_for_each(|folder| page.save_charts(folder))?;

    if json {
        let result = |Outcome { algorithm, images, evaluation, speed, .. }: &Outcome| {
            let milliseconds = speed.milliseconds_per_frame();
            json!({ "algorithm": algorithm, "images": images, "evaluation": evaluation, "ms_per_frame": milliseconds })
        };
        outln!("{}", json!({ "synthetic": true, "results": Vec::from_iter(outcomes.iter().map(result)) }))?;
    } else {
        outln!("\nTest performance on {TEST_IMAGES} synthetic images a state (as in the paper's Table 3)")?;
        print_table(2, &quality)?;
        outln!("\nInference speed, one frame at a time (as in the paper's Table 4)")?;
        print_table(2, &speed)?;
    }
    note(format!("\nThe report is in {}", report.display()));
    Ok(())
}

fn measure(algorithm: &'static str, images: &'static str, model: &Model, test: &dyn Dataset) -> Result<Outcome> {
    let progress = &progress_bar();
    let evaluation = Evaluation::of_model(model, test, progress)?;
    let page = Page::new(&format!("{algorithm}, {images} images")).evaluation(model, test, &evaluation, progress)?;
    Ok(Outcome { algorithm, images, evaluation, speed: Speed::measure(model, test, TIMED_FRAMES, progress)?, page })
}

fn quality_table(outcomes: &[Outcome]) -> Vec<[String; 6]> {
    let row = |Outcome { algorithm, images, evaluation, .. }: &Outcome| {
        let figures = [evaluation.macro_precision, evaluation.accuracy, evaluation.macro_recall, evaluation.macro_f1];
        let [precision, accuracy, recall, f1] = figures.map(|figure| format!("{figure:.4}"));
        [algorithm.to_string(), images.to_string(), precision, accuracy, recall, f1]
    };
    let header = ["Algorithm", "Images", "Precision", "Accuracy", "Recall", "F1"].map(String::from);
    [header].into_iter().chain(outcomes.iter().map(row)).collect()
}

fn speed_table(outcomes: &[Outcome]) -> Vec<[String; 5]> {
    let row = |Outcome { algorithm, images, speed, .. }: &Outcome| {
        let figures = [1e3 * speed.total.as_secs_f64(), speed.milliseconds_per_frame(), speed.frames_per_second()];
        let [total, each, rate] = figures.map(|figure| format!("{figure:.2}"));
        [algorithm.to_string(), images.to_string(), total, each, rate]
    };
    let total = format!("ms for {TIMED_FRAMES} frames");
    let header = ["Algorithm", "Images", &total, "ms a frame", "Frames a second"].map(String::from);
    [header].into_iter().chain(outcomes.iter().map(row)).collect()
}
