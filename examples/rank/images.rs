use std::path::{Path, PathBuf};

use anyhow::Result;
use fewshot_core::augment::{Depth, Intake};
use fewshot_core::ndarray::Array2;
use fewshot_core::{Embedder, Folder, Model, embed_all, fit_intake};
use fewshot_examples::{load_model, note, progress_bar};
use fewshot_nn::Extractor;
use pseudo_metric::{Blobs, Folders, Preset};

use crate::features::NetworkArgs;
use crate::ranking::Options;

#[derive(clap::Args)]
pub struct Args {
    /// The model of the source camera
    #[arg(long, value_name = "MODEL")]
    classifier: PathBuf,
    /// The new camera's images, at any depth
    #[arg(long, value_name = "DIR")]
    target: PathBuf,
    /// A subfolder for each candidate, with its translation of each target image under that image's name
    #[arg(long, value_name = "DIR")]
    translated: PathBuf,
    /// The source camera's images, for FID, KID and MMD. Every translated image then goes through the network too
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// For a classifier of deeper frames, the raw values that black and white stand for in 8-bit translations [default:
    /// the classifier's window]
    #[arg(long, num_args = 2, value_names = ["LOW", "HIGH"], allow_negative_numbers = true)]
    window: Option<Vec<f32>>,
    /// Cluster by the count and sizes of each target image's blobs too
    #[arg(long)]
    blobs: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    network: NetworkArgs,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    fewshot_examples::keep_apart(args.options.report.as_deref(), &[&args.classifier])?;
    let (model, progress) = (load_model(&args.classifier)?, progress_bar());
    let intake = args.window.iter().fold(model.intake().clone(), |intake, ends| intake.window(ends[0]..=ends[1]));
    if let Some(window) = intake.range().filter(|_| intake.depth() != Some(Depth::Bits(8))) {
        note(format!(
            "Black and white in 8-bit images are taken for {} and {}: see --window.",
            window.start(),
            window.end()
        ));
    }
    let folders = Folders::open(&args.target, &args.translated, &model)?.intake(intake);
    let (images, output) = (folders.images(), args.options.output(folders.target())?);
    let source = args.source.as_deref().map(|path| source(path, &args.network, &model)).transpose()?;
    let blobs = args.blobs.then(|| Blobs::fit(images)?.columns(images, &progress)).transpose()?;
    let params = args.options.params(folders.target(), source.as_ref().map(|(_, features)| features.view()), blobs)?;

    let extractor = args.network.load(args.options.preset.into(), fit_intake(&Intake::default(), images)?)?;
    let mut ranker = params.fit(embed_all(&extractor, images, &progress)?.view())?;
    folders.add_to(&mut ranker, source.as_ref().map(|(extractor, _)| extractor as &dyn Embedder))?;
    output.rank(&ranker, &extractor.to_string(), source.map(|(rivals, _)| rivals.to_string()).as_deref(), json)
}

/// The extractor for the rivals, which see images through the classifier's window, and the source's features.
fn source(path: &Path, network: &NetworkArgs, model: &Model) -> Result<(Extractor, Array2<f32>)> {
    let images = Folder::unlabelled([path])?;
    let extractor = network.load(Preset::default(), model.intake().clone())?;
    let features = embed_all(&extractor, &images, &progress_bar())?;
    Ok((extractor, features))
}
