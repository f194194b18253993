use std::path::PathBuf;

use anyhow::{Result, ensure};
use fewshot_core::report::Page;
use fewshot_core::{AnyModel, Classifier, DetectorEvaluation, Evaluation, GaugeEvaluation};
use fewshot_examples::{keep_apart, note, open_labelled, outln, print_table, progress_bar};

use crate::{ModelArgs, TableArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// A folder with a subfolder for each class, or a label table; classes are matched by name
    #[arg(value_name = "DIR|TABLE")]
    dir: PathBuf,
    #[command(flatten)]
    table: TableArgs,
    /// Write a self-contained report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write each of the report's charts into this folder as SVG
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// For a detector: masks of the faults, named as their images are, to score its boxes and maps
    #[arg(long, value_name = "DIR")]
    masks: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    keep_apart(args.report.as_deref(), &[&args.model.model, &args.dir])?;
    let (model, progress) = (args.model.load()?, progress_bar());
    ensure!(args.masks.is_none() || matches!(model, AnyModel::Normal(_)), "--masks is for a model of one class");
    let test = open_labelled(&args.dir, args.table.suiting(&model).throughout())?;
    let title = format!("{} on {}", args.model.model.file_name().unwrap_or_default().display(), args.dir.display());
    let page = (args.report.is_some() || args.charts.is_some()).then(|| Page::new(&title));
    // A closed stdout must not cost the report, nor a report that cannot be written the figures.
    let (printed, page) = match &model {
        AnyModel::Classes(model) => {
            let evaluation = Evaluation::of_model(model, &test, &progress)?;
            evaluation.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
            (print(&evaluation, json), page.map(|page| page.evaluation(model, &test, &evaluation, &progress)))
        }
        AnyModel::Normal(detector) => {
            let evaluation = DetectorEvaluation::new(detector, &test, &progress)?;
            let evaluation = args.masks.iter().try_fold(evaluation, |found, masks| found.with_masks(&test, masks))?;
            if evaluation.false_alarms.is_none() {
                note(format!(
                    "warning: no test image is of the class `{}`, so all count as faulty",
                    detector.classes()[0]
                ));
            }
            (print_detection(&evaluation, json), page.map(|page| page.detection(detector, &test, &evaluation)))
        }
        AnyModel::Quantity(gauge) => {
            let evaluation = GaugeEvaluation::new(gauge, &test, &progress)?;
            (print_quantity(&evaluation, json), page.map(|page| page.quantity(gauge, &test, &evaluation)))
        }
    };
    if let Some(page) = page.transpose()? {
        args.report.iter().try_for_each(|file| page.save(file))?;
        args.charts.iter().try_for_each(|folder| page.save_charts(folder))?;
    }
    printed
}

fn print_clips(rows: &[[String; 5]]) -> Result<()> {
    if rows.len() > 1 {
        print_table(1, rows)?;
        outln!()?;
    }
    Ok(())
}

fn print_detection(evaluation: &DetectorEvaluation, json: bool) -> Result<()> {
    if json {
        return Ok(outln!("{}", serde_json::to_string(evaluation)?)?);
    }
    print_table(1, &evaluation.table())?;
    outln!()?;
    Ok(print_table(1, &evaluation.figures())?)
}

fn print_quantity(evaluation: &GaugeEvaluation, json: bool) -> Result<()> {
    if json {
        return Ok(outln!("{}", serde_json::to_string(evaluation)?)?);
    }
    print_clips(&evaluation.clip_table())?;
    Ok(print_table(1, &evaluation.figures())?)
}

fn print(evaluation: &Evaluation, json: bool) -> Result<()> {
    if json {
        return Ok(outln!("{}", serde_json::to_string(evaluation)?)?);
    }
    print_clips(&evaluation.clip_table())?;
    print_table(1, &evaluation.table())?;
    outln!()?;
    let figures = [
        ("Accuracy", format!("{:.4}", evaluation.accuracy)),
        ("Balanced accuracy", format!("{:.4}", evaluation.balanced_accuracy)),
        ("Expected calibration error", format!("{:.4}", evaluation.expected_calibration_error)),
        ("Frames a second, in batches", format!("{:.1}", evaluation.frames_per_second)),
    ];
    Ok(print_table(1, &figures.map(|(name, value)| [name.into(), value]))?)
}
