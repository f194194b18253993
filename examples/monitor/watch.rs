use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fewshot_core::Classifier;
use fewshot_core::augment::Frames;
use fewshot_core::stream::{Arrival, Counts, Event, EventKind, Inbox, Live, Stream, Video};
use fewshot_examples::{note, outln};

use crate::ModelArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// A video file, a camera (any input of ffmpeg's), a multi-page TIFF, or a folder to follow as it fills
    source: PathBuf,
    /// Frames by which a new state must outnumber the old before it is reported
    #[arg(long, value_name = "FRAMES", default_value_t = 3)]
    hold: usize,
    /// The same for unknown frames [default: twice the hold]
    #[arg(long, value_name = "FRAMES")]
    unknown_after: Option<usize>,
    /// Identical frames in a row that make a frozen picture
    #[arg(long, value_name = "FRAMES", default_value_t = 30)]
    frozen_after: usize,
    /// Time without a usable frame that makes a lost source
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0)]
    lost_after: f64,
    /// Stop after the images that a folder holds now
    #[arg(long, conflicts_with = "live")]
    once: bool,
    /// Drop late frames of a file or folder too, as of a camera; a file then plays at its own speed
    #[arg(long)]
    live: bool,
    /// Options for ffmpeg's input, after `--`, such as `-- -f avfoundation`
    #[arg(last = true, value_name = "FFMPEG OPTIONS")]
    ffmpeg: Vec<String>,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let model = Arc::new(args.model.load()?);
    let mut params = Stream::params(model.clone());
    if let Some(frames) = args.unknown_after {
        params = params.unknown_after(frames);
    }
    let mut stream = params.hold(args.hold).frozen_after(args.frozen_after).lost_after(args.lost_after).start()?;
    let outcome = open(&args, model.least_side())?.try_for_each(|arrival| {
        let (events, problem) = stream.take(arrival?);
        problem.inspect(|problem| note(format!("warning: {problem}")));
        events.iter().try_for_each(|event| print(event, json))
    });
    let Counts { classified, dropped, failed, .. } = stream.counts();
    if stream.counts().total() > 0 {
        note(format!("{classified} frames classified, {dropped} dropped as late, {failed} failed"));
    }
    outcome?;
    ensure!(classified > 0, "no frame of {} could be classified", args.source.display());
    Ok(())
}

fn open(args: &Args, least_side: usize) -> Result<Box<dyn Iterator<Item = fewshot_core::Result<Arrival>>>> {
    let source = &args.source;
    Ok(match source.is_dir() {
        true if args.once => Box::new(Inbox::once(source)?.least_side(least_side)),
        true if args.live => Box::new(Live::new(Inbox::follow(source)?.least_side(least_side))),
        true => Box::new(Inbox::follow(source)?.least_side(least_side)),
        // ffmpeg would read only the first page.
        false if source.is_file() && Frames::open(source).is_ok_and(|pages| pages.len() > 1) => {
            Box::new(Inbox::once(source)?)
        }
        false => Box::new(Video::params(source).options(&args.ffmpeg).real_time(args.live).open()?),
    })
}

fn print(event: &Event, json: bool) -> Result<()> {
    if json {
        return Ok(outln!("{}", serde_json::to_string(event)?)?);
    }
    let Event { kind, frame, seconds, class, previous, dropped, .. } = event;
    let from = previous.as_ref().map(|previous| format!("{previous} → ")).unwrap_or_default();
    let what = match kind {
        EventKind::Frozen => "the picture is frozen".into(),
        EventKind::Lost => "the source is lost".into(),
        EventKind::Resumed => "the picture is back".into(),
        _ => format!("{from}{}", class.as_deref().unwrap_or("unknown")),
    };
    let late = if *dropped > 0 { format!(" ({dropped} late frames dropped so far)") } else { String::new() };
    Ok(outln!("{seconds:9.2} s  frame {frame:<7} {what}{late}")?)
}
