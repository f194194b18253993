use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use fewshot_core::augment::{Blend, Intake, Region, TimeWindow};
use fewshot_core::{AnyModel, Dataset, Image, Model, RecordingsParams, Subset};
use fewshot_examples::{device, keep_apart, open_labelled, progress_bar};
use fewshot_nn::{Architecture, Encoder, Network, Training, Weights};
use fewshot_proto::{Learner, Prototypical};
use fewshot_siamese::Siamese;

/// A network learns more from more frames, and takes no longer for them.
const NETWORK_FRAMES: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with a subfolder of videos or images for each class, or a table of files, times and labels. One class
    /// gives a detector of anything else
    #[arg(value_name = "DIR|TABLE")]
    dir: PathBuf,
    #[command(flatten)]
    table: crate::TableArgs,
    /// Learn the table's labels as a number
    #[arg(long, conflicts_with_all = ["val", "time_blocks"])]
    quantity: bool,
    /// The frames to take from each class's videos [default: 12 to 40; 40 to train a network]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// The time before each frame that the model may look at; 0 for single frames [default: 0.5; 0 to train a network]
    #[arg(long, value_name = "SECONDS")]
    window: Option<f64>,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// More images of the same classes, to pick the best epoch and to calibrate confidence and novelty
    #[arg(long, value_name = "DIR|TABLE")]
    val: Option<PathBuf>,
    /// Hold out blocks of this many consecutive frames together, where a class is one long recording
    #[arg(long, value_name = "FRAMES")]
    time_blocks: Option<usize>,
    /// The learner
    #[arg(long, value_enum, default_value_t = Method::Auto)]
    method: Method,
    /// conv4 or vgg16-bn, from random weights; vgg16, resnet18, dinov2-small or inception-v3, from pretrained ones
    #[arg(long, value_name = "NAME")]
    encoder: Option<Architecture>,
    /// A folder or file of pretrained weights, in place of Hugging Face
    #[arg(long, value_name = "DIR")]
    weights: Option<PathBuf>,
    /// The side of the encoder's input
    #[arg(long, value_name = "PX")]
    size: Option<usize>,
    /// The most epochs to train the encoder for; 0 leaves it as it is
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// A ready-made choice of settings
    #[arg(long, value_enum)]
    preset: Option<Preset>,
    /// The same seed gives the same model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Adam's rate, when an encoder is trained
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f64>,
    /// Keep an encoder's training in this file, and resume from it
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The most time for a frame on two cores, for the default learner
    #[arg(long, value_name = "MS", conflicts_with_all = ["learning_rate", "checkpoint"])]
    budget_ms: Option<f64>,
    /// The least width of a fault that matters; large frames are covered in as many tiles as it takes to show one
    #[arg(long, value_name = "PX", conflicts_with_all = ["quantity", "learning_rate", "checkpoint"])]
    smallest_fault: Option<f64>,
    /// Run the encoder in 8-bit integers, as the default learner does for 8-bit frames
    #[arg(long)]
    int8: bool,
    /// Run the encoder in floats, which takes up to three times as long
    #[arg(long, conflicts_with = "int8")]
    f32: bool,
    /// Look only at this part of each frame
    #[arg(long, value_name = "LEFT,TOP,WIDTH,HEIGHT")]
    region: Option<Region>,
    /// An image of a frame's size, dark where frames are to be ignored
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// The share of known frames that may be called unknown
    #[arg(long, value_name = "SHARE", default_value_t = Model::FALSE_ALARM_RATE)]
    false_alarm_rate: f32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// The default learner on pretrained features; or `proto`, if other flags ask for an encoder to be trained
    Auto,
    /// A prototypical network
    Proto,
    /// A Siamese network with k nearest neighbours
    Siamese,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Preset {
    /// The flame paper's settings, with vgg16-bn unless another encoder is named
    Paper,
    /// One small encoder
    Fast,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let folder = args.out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "cannot write {}: there is no folder {}", args.out.display(), folder.display());
    ensure!(!args.out.is_dir(), "{} is a folder: --out takes the name of a file", args.out.display());
    keep_apart(Some(&args.out), &[&args.dir, args.val.as_ref().unwrap_or(&args.dir)])?;
    ensure!(args.false_alarm_rate > 0.0 && args.false_alarm_rate < 1.0, "--false-alarm-rate must lie between 0 and 1");

    let params = args.table.params().quantity(args.quantity).window(args.window());
    let params =
        params.with(args.frames.or(args.trains_a_network().then_some(NETWORK_FRAMES)), RecordingsParams::frames);
    let train = open_labelled(&args.dir, params.clone())?;
    let blocks = args.time_blocks.map(|frames| Subset::time_blocks(&train, frames)).transpose()?;
    let train = blocks.as_ref().map_or(&train as &dyn Dataset, |blocks| blocks);
    let validation = args.val.as_deref().map(|path| open_labelled(path, params)).transpose()?;
    let validation = validation.as_ref().map(|set| set as &dyn Dataset);
    let model: AnyModel = match (args.trains_a_network(), args.quantity, validation) {
        (true, true, _) => {
            bail!("a quantity is learnt on pretrained features, so leave out the flags that train a network")
        }
        (true, false, _) => args.network(train, validation)?.into(),
        (false, true, _) => args.default_learner()?.fit_quantity(train)?.into(),
        (false, false, Some(_)) if train.classes().len() == 1 => {
            bail!("one class gives a detector, which takes no --val: train on those images too, or evaluate on them")
        }
        (false, false, None) if train.classes().len() == 1 => args.default_learner()?.fit_normal(train)?.into(),
        (false, false, None) => args.default_learner()?.fit(train)?.into(),
        (false, false, Some(validation)) => args.default_learner()?.fit_with_validation(train, validation)?.into(),
    };
    let model = model.with_false_alarm_rate(args.false_alarm_rate)?;
    model.save(&args.out)?;
    crate::show::describe(&model, json)
}

impl Args {
    fn trains_a_network(&self) -> bool {
        self.method != Method::Auto
            || self.preset == Some(Preset::Paper)
            || self.encoder.is_some_and(|encoder| !encoder.is_pretrained())
            || self.epochs.is_some_and(|epochs| epochs > 0)
            || self.learning_rate.is_some()
            || self.checkpoint.is_some()
    }

    fn window(&self) -> f64 {
        self.window.unwrap_or(if self.trains_a_network() { 0.0 } else { TimeWindow::SECONDS })
    }

    fn weights(&self) -> Weights {
        self.weights.clone().map_or(Weights::Hub, Weights::Path)
    }

    fn intake(&self) -> Result<Intake> {
        let mask = self.mask.as_ref().map(Image::open).transpose().context("the mask")?;
        Ok(Intake::default().with(self.region, Intake::region).with(mask.as_ref(), Intake::mask))
    }

    fn default_learner(&self) -> Result<Learner> {
        let learner = if self.preset == Some(Preset::Fast) { Learner::fast() } else { Learner::default() }
            .with(self.encoder, Learner::encoder)
            .with(self.size, Learner::size)
            .with(self.budget_ms, Learner::budget_ms)
            .with(self.smallest_fault, Learner::smallest_fault)
            .weights(self.weights())
            .device(device()?)
            .with((self.int8 || self.f32).then_some(self.int8), Learner::int8)
            .seed(self.seed)
            .intake(self.intake()?)
            .progress(progress_bar());
        Ok(learner)
    }

    fn network(&self, train: &dyn Dataset, validation: Option<&dyn Dataset>) -> Result<Model> {
        ensure!(
            self.budget_ms.is_none() && self.smallest_fault.is_none(),
            "--budget-ms and --smallest-fault are for the default learner: choose --encoder and --size instead"
        );
        let paper = self.preset == Some(Preset::Paper);
        let architecture = self.encoder.unwrap_or(if paper { Architecture::Vgg16Bn } else { Architecture::Conv4 });
        let encoder = match architecture.is_pretrained() {
            true => Network::pretrained(architecture, &self.weights(), &device()?, &progress_bar())?,
            false => Network::random(architecture, 3, self.seed, &device()?)?,
        }
        .int8(self.int8);
        let window = Some(TimeWindow { seconds: self.window(), blend: Blend::Mean });
        let training = if paper { Training::paper() } else { encoder.training() }
            .with(self.size, Training::size)
            .with(self.epochs, Training::epochs)
            .with(self.learning_rate, Training::learning_rate)
            .with(self.checkpoint.clone(), Training::checkpoint)
            .seed(self.seed)
            .intake(self.intake()?.over(window.filter(|window| window.seconds != 0.0)))
            .progress(progress_bar());

        let (name, model) = if self.method == Method::Siamese {
            let learner = if paper { Siamese::paper(encoder) } else { Siamese::new(encoder) };
            ("Siamese network", learner.training(training).fit(train, validation)?)
        } else {
            let learner = if paper { Prototypical::paper(encoder) } else { Prototypical::new(encoder) };
            ("Prototypical network", learner.training(training).fit(train, validation)?)
        };
        Ok(model
            .with_description(format!("{name} on {architecture}{}", if paper { ", the paper's preset" } else { "" })))
    }
}

/// Applies a builder's setting if its flag was given.
trait With: Sized {
    fn with<T>(self, flag: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match flag {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<Builder> With for Builder {}
