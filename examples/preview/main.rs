//! Says what an image file holds, and draws what a model would see of it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use fewshot_augment::{Frames, Image, Intake, Pipeline, Pixels, Region, Summary, Transform};
use fewshot_core::{Playback, count_frames, is_video_file};
use fewshot_examples::{outln, run};

const COLUMNS: usize = 4;
const ROWS: usize = 3;
const GAP: usize = 4;

/// Prints an image file's size and values, and draws a sheet of its augmented views.
#[derive(Parser)]
#[command(name = "preview")]
struct Arguments {
    /// The image file, or a video, whose first frame is taken.
    file: PathBuf,
    /// Write a PNG of the flame paper's test view, followed by eleven of its training views.
    #[arg(long, value_name = "SHEET.png")]
    out: Option<PathBuf>,
    /// The side of each view.
    #[arg(long, value_name = "PX", default_value_t = 168, value_parser = clap::value_parser!(u16).range(1..=1024))]
    size: u16,
    /// Draw only this region of interest.
    #[arg(long, value_name = "LEFT,TOP,WIDTH,HEIGHT", requires = "out")]
    region: Option<Region>,
    /// Black out the pixels that are dark in this image.
    #[arg(long, value_name = "FILE", requires = "out")]
    mask: Option<PathBuf>,
    /// The seed of the first training view.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    run(|| preview(&Arguments::parse()))
}

fn preview(arguments: &Arguments) -> Result<()> {
    let mask = arguments.mask.as_ref().unwrap_or(&arguments.file);
    fewshot_examples::keep_apart(arguments.out.as_deref(), &[&arguments.file, mask])?;
    let (summary, frame, frames) = if is_video_file(&arguments.file) {
        let mut playback = Playback::open(&arguments.file, &Intake::default())?;
        let frame = playback.next().context("the video has no frame")??.1;
        (Summary::of(&frame), frame, count_frames(&arguments.file)?)
    } else {
        let (summary, frames) = (Summary::open(&arguments.file)?, Frames::open(&arguments.file)?);
        (summary, frames.get(0)?, frames.len())
    };
    if let Some(path) = &arguments.out {
        let png = sheet(&views(&frame, arguments)?)?.to_png()?;
        fewshot_core::internal::write_atomically(path, |file| file.write_all(&png))?;
    }
    let text = if arguments.json {
        let mut json = serde_json::to_value(summary)?;
        json["frames"] = frames.into();
        json["depth"] = frame.depth().to_string().into();
        json.to_string()
    } else {
        let Summary { width, height, channels, min, max, mean, .. } = summary;
        format!(
            "size      {width}×{height}\nchannels  {channels}\nframes    {}\nread as   {}\nvalues    {} to {}, mean {}",
            frames,
            frame.depth(),
            min as f32,
            max as f32,
            mean as f32,
        )
    };
    Ok(outln!("{text}")?)
}

fn views(frame: &Image, arguments: &Arguments) -> Result<Vec<Image>> {
    let mut intake = Intake::default();
    if let Some(region) = arguments.region {
        intake = intake.region(region);
    }
    if let Some(mask) = &arguments.mask {
        intake = intake.mask(&Image::open(mask)?);
    }
    let taken = intake.fit([anyhow::Ok(frame)])?.apply(frame, 0)?;
    let size = arguments.size.into();
    let mut views = vec![Pipeline::paper_test(size).apply(&taken, 0)?];
    for view in 0..(COLUMNS * ROWS - 1) as u64 {
        views.push(Pipeline::paper_training(size).apply(&taken, arguments.seed.wrapping_add(view))?);
    }
    Ok(views)
}

/// Lays square views out in rows on white.
fn sheet(views: &[Image]) -> Result<Image> {
    let (side, channels) = (views[0].width(), views[0].channels());
    let corner = |position: usize| GAP + position * (side + GAP);
    let (width, height) = (corner(COLUMNS), corner(ROWS));
    let mut levels = vec![1.0; width * height * channels];
    for (index, view) in views.iter().enumerate() {
        for (y, row) in view.unit_samples().chunks(side * channels).enumerate() {
            let start = (corner(index / COLUMNS) + y) * width + corner(index % COLUMNS);
            levels[start * channels..][..row.len()].copy_from_slice(row);
        }
    }
    Ok(Image::new(width, height, channels, Pixels::F32(levels))?)
}
