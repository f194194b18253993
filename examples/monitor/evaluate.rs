use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::Evaluation;
use fewshot_core::report::Page;
use fewshot_examples::{keep_apart, note, open_classes, outln, print_table, progress_bar};

use crate::ModelArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// A folder with a subfolder of images for each class; classes are matched by name
    dir: PathBuf,
    /// Write a self-contained report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Write each of the report's charts into this folder as SVG
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    keep_apart(args.report.as_deref(), &[&args.model.model])?;
    let (model, test, progress) = (args.model.load()?, open_classes(&args.dir)?, progress_bar());
    let evaluation = Evaluation::of_model(&model, &test, &progress)?;
    evaluation.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
    // A closed stdout must not cost the report, nor a report that cannot be written the figures.
    let printed = print(&evaluation, json);
    if args.report.is_some() || args.charts.is_some() {
        let title = format!("{} on {}", args.model.model.file_name().unwrap_or_default().display(), args.dir.display());
        let page = Page::new(&title).evaluation(&model, &test, &evaluation, &progress)?;
        args.report.iter().try_for_each(|file| page.save(file))?;
        args.charts.iter().try_for_each(|folder| page.save_charts(folder))?;
    }
    printed
}

fn print(evaluation: &Evaluation, json: bool) -> Result<()> {
    if json {
        return Ok(outln!("{}", serde_json::to_string(evaluation)?)?);
    }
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
