use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result};
use fewshot_core::augment::Region;
use fewshot_core::source::{Source, VideoParams};
use fewshot_core::stream::{Answer, Counts, Event, EventKind, Evidence, Hook, ModelFile, Notice, Origin, Span};
use fewshot_core::stream::{StreamParams, Watch};
use fewshot_core::{AnyModel, Detail, Gauge, significant};
use fewshot_examples::{note, outln, registry};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::ModelArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Video files, cameras (any input of ffmpeg's), stacks, FLIR recordings, or folders to follow as they fill
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<OsString>,
    /// Follow this part of the frame by itself, in place of the model's own region; may be repeated
    #[arg(long = "region", value_name = "LEFT,TOP,WIDTH,HEIGHT")]
    regions: Vec<Region>,
    #[command(flatten)]
    rules: Rules,
    /// For a quantity: the value under which its state is `low`
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    low: Option<f64>,
    /// For a quantity: the value over which its state is `high`
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    high: Option<f64>,
    /// Stop after the images that a folder holds now, whether or not an earlier watch has read them
    #[arg(long, conflicts_with = "live")]
    once: bool,
    /// Drop late frames of a file or folder too, as of a camera; a file then plays at its own speed
    #[arg(long)]
    live: bool,
    /// Where to note which files of a folder have been read [default: ~/.local/state/fewshot]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Silence after which a camera is opened again [default: 10, or more for a slow camera]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Time without a frame after which a camera is an error [default: never, once it has worked]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    give_up_after: Option<Duration>,
    /// Time between two requests to an address that serves single pictures [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    poll_every: Option<Duration>,
    /// Also print the answer for each frame
    #[arg(long)]
    frames: bool,
    /// Raise a `heartbeat` event so often
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    heartbeat: Option<Duration>,
    /// Save the frames behind each event, and a sample of unknown ones, in this folder
    #[arg(long, value_name = "DIR")]
    evidence: Option<PathBuf>,
    /// The most that the evidence may take; the oldest goes first
    #[arg(long, value_name = "MB", default_value_t = 1000, requires = "evidence")]
    evidence_limit: u32,
    /// Run this command for each event, with the event's JSON on its standard input. It may have quotes, but no shell runs
    #[arg(long, value_name = "COMMAND")]
    on_event: Option<String>,
    /// Options for ffmpeg's input, after `--`, such as `-- -f avfoundation`
    #[arg(last = true, value_name = "FFMPEG OPTIONS")]
    ffmpeg: Vec<String>,
}

#[derive(Clone, Copy, clap::Args)]
struct Rules {
    /// Frames (3) or time (0.5s) by which a new state must outlast the old [default: 3 frames, and on video also 0.4s]
    #[arg(long, value_name = "FRAMES|TIME")]
    hold: Option<Span>,
    /// The same for unknown frames [default: twice the hold]
    #[arg(long, value_name = "FRAMES|TIME")]
    unknown_after: Option<Span>,
    /// Still frames in a row that make a frozen picture [default: 30]
    #[arg(long, value_name = "FRAMES")]
    frozen_after: Option<usize>,
    /// Time without a usable frame that makes a lost source [default: 5, or more for a slow source]
    #[arg(long, value_name = "SECONDS")]
    lost_after: Option<f64>,
}

impl Rules {
    fn apply(self, params: StreamParams) -> StreamParams {
        let params = self.hold.into_iter().fold(params, StreamParams::hold);
        let params = self.unknown_after.into_iter().fold(params, StreamParams::unknown_after);
        let params = self.frozen_after.into_iter().fold(params, StreamParams::frozen_after);
        self.lost_after.into_iter().fold(params, StreamParams::lost_after)
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let time = Duration::try_from_secs_f64(text.trim_end_matches('s').parse()?)?;
    Some(time).filter(|time| !time.is_zero()).context("it is not above 0")
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (registry, rate, rules) = (registry()?, args.model.false_alarm_rate, args.rules);
    let (low, high) = (args.low, args.high);
    let model = ModelFile::open(&args.model.model, move |path| {
        let model =
            rate.iter().try_fold(AnyModel::load(path, &registry)?, |model, &rate| model.with_false_alarm_rate(rate))?;
        Ok(if low.or(high).is_some() { Gauge::try_from(model)?.with_limits(low, high)?.into() } else { model })
    })?;
    let hook = args.on_event.as_deref().map(hook).transpose()?;
    let limit = u64::from(args.evidence_limit) * 1_000_000;
    let evidence = args.evidence.as_ref().map(|folder| Evidence::open(folder, limit)).transpose()?;
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        // The first signal asks the watch to stop, and a second ends the program at once.
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let sources = args.sources.iter().map(|input| open(&args, input)).collect::<Result<Vec<_>>>()?;
    let watch = Watch::new(model, sources).regions(args.regions.clone()).rules(move |params| rules.apply(params));
    watch.evidence(evidence).hook(hook).heartbeat(args.heartbeat).run(&stop, |notice| print(notice, &args, json))
}

fn hook(command: &str) -> Result<Hook> {
    let words = shlex::split(command).context("the command of --on-event has an open quote")?;
    let (program, arguments) = words.split_first().context("the command of --on-event is empty")?;
    Ok(Hook::new(program, arguments))
}

fn open(args: &Args, input: &OsString) -> Result<Source> {
    // No supervisor would restart a watch whose other sources go on, so none of several is given up.
    let give_up_after = args.give_up_after.or((args.sources.len() > 1).then_some(Duration::MAX));
    let mut params = Source::params(input).once(args.once).live(args.live).video(|video| {
        let video = args.timeout.into_iter().fold(video.options(&args.ffmpeg), VideoParams::timeout);
        let video = args.poll_every.into_iter().fold(video, VideoParams::poll_every);
        give_up_after.into_iter().fold(video, VideoParams::give_up_after)
    });
    if Path::new(input).is_dir() {
        params = params.bookmark(bookmark(args, Path::new(input))?);
    }
    Ok(params.open()?)
}

/// One for each pair of a model and a folder, so that two models can follow one folder.
fn bookmark(args: &Args, folder: &Path) -> Result<PathBuf> {
    let states = std::env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let states = states.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".local/state"));
    let pair = format!("{} {}", std::path::absolute(&args.model.model)?.display(), folder.canonicalize()?.display());
    let name = format!("{:016x}.bookmark", xxhash_rust::xxh3::xxh3_64(pair.as_bytes()));
    Ok(args.state.clone().unwrap_or(states.join("fewshot")).join(name))
}

fn print(notice: Notice, args: &Args, json: bool) -> Result<()> {
    // A single stream needs no name.
    let name = |origin: &Origin| {
        let parts = [origin.source.as_ref().filter(|_| args.sources.len() > 1), origin.region.as_ref()];
        parts.into_iter().flatten().map(|part| format!("{part}: ")).collect::<String>()
    };
    let line = |origin: &Origin, seconds: f64, frame: u64, what: String| {
        outln!("{}  {seconds:9.2} s  frame {frame:<7} {}{what}", origin.timestamp(), name(origin))
    };
    match notice {
        Notice::Event(event) if json => outln!("{}", serde_json::to_string(&event)?)?,
        Notice::Event(event) => {
            line(&event.origin, event.seconds, event.frame, describe(&event) + &reading(&event.detail))?
        }
        Notice::Frame(answer) if args.frames && json => outln!("{}", serde_json::to_string(&answer)?)?,
        Notice::Frame(Answer { origin, seconds, frame, class, confidence, unknown, detail, .. }) if args.frames => {
            let what =
                if unknown { format!("(unknown, nearest: {class})") } else { format!("({class}, {confidence:.3})") };
            line(&origin, seconds, frame, what + &reading(&detail))?;
        }
        Notice::Warning(problem) => note(format!("warning: {problem}")),
        Notice::Reloaded => note("the model has changed, and the new one is in use"),
        Notice::Ended(origin, Counts { classified, dropped, failed, .. }) => {
            note(format!(
                "{}{classified} frames classified, {dropped} dropped as late, {failed} failed",
                name(&origin)
            ));
        }
        _ => {}
    }
    Ok(())
}

fn reading(detail: &Detail) -> String {
    if let Some([left, top, width, height]) = detail.region {
        return format!("  most unusual at {left},{top},{width},{height}");
    }
    let Some((value, (_, high))) = detail.value.zip(detail.interval) else { return String::new() };
    format!("  {} ± {}", significant(value, high - value), significant(high - value, high - value))
}

fn describe(Event { kind, class, previous, shares, trouble, cause, dropped, .. }: &Event) -> String {
    let class = class.as_deref().unwrap_or("unknown");
    let what = match kind {
        EventKind::Change | EventKind::Unknown => {
            format!("{}{class}", previous.as_ref().map(|previous| format!("{previous} → ")).unwrap_or_default())
        }
        EventKind::Flicker => {
            let shares: Vec<_> = shares.iter().map(|(state, share)| format!("{state} {:.0}%", 100.0 * share)).collect();
            format!("the state flickers: {}", shares.join(", "))
        }
        EventKind::Scene => cause.map(|cause| cause.to_string()).unwrap_or_default(),
        EventKind::SceneRestored => "the view is in order again".into(),
        EventKind::Frozen => "the picture is frozen".into(),
        EventKind::Lost => "the source is lost".into(),
        EventKind::Resumed => "the picture is back".into(),
        _ => format!("{kind}: {class}{}", trouble.map(|trouble| format!(", {trouble}")).unwrap_or_default()),
    };
    if *dropped > 0 { format!("{what} ({dropped} late frames dropped so far)") } else { what }
}
