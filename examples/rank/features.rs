use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::augment::Intake;
use fewshot_core::{Folder, fit_intake};
use fewshot_examples::{device, outln, progress_bar};
use fewshot_nn::{Architecture, Extractor, Weights};
use pseudo_metric::{Blobs, Origin, Preset, Table};
use serde_json::json;

use crate::ranking::PresetName;

#[derive(clap::Args)]
pub struct Args {
    /// The images, at any depth
    #[arg(value_name = "DIR")]
    images: PathBuf,
    /// Where to save them: FILE.csv with a column of ids, or FILE.npy with the ids in FILE.ids.txt
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    network: NetworkArgs,
    /// With `paper`, take the paper's layer of Inception, which has 12,288 features
    #[arg(long, value_enum, default_value_t)]
    preset: PresetName,
    /// The raw values that become black and white; folders that FID compares need the same [default: all of 8 bits, or
    /// fitted to the folder]
    #[arg(long, num_args = 2, value_names = ["LOW", "HIGH"], allow_negative_numbers = true)]
    window: Option<Vec<f32>>,
    /// Save the count and sizes of each image's blobs instead, for `rank tables --extra`
    #[arg(long, conflicts_with_all = ["encoder", "layer", "weights", "preset", "window"])]
    blobs: bool,
}

/// The network that makes features.
#[derive(clap::Args)]
pub struct NetworkArgs {
    /// The pretrained network that makes the features
    #[arg(long, value_name = "NAME", default_value = "inception-v3")]
    encoder: Architecture,
    /// Its layer [default: its pooled output]
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Its weights, as a file or a folder [default: from Hugging Face]
    #[arg(long, value_name = "DIR")]
    weights: Option<PathBuf>,
}

impl NetworkArgs {
    pub fn load(&self, preset: Preset, intake: Intake) -> Result<Extractor> {
        let is_paper = (self.encoder, preset) == (Architecture::InceptionV3, Preset::Paper);
        let layer = self.layer.as_deref().or(is_paper.then_some(Extractor::PAPER_LAYER));
        let weights = self.weights.clone().map(Weights::Path).unwrap_or_default();
        Ok(Extractor::new(self.encoder, layer, &weights, &device()?, &progress_bar())?.intake(intake))
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (images, progress) = (Folder::unlabelled([&args.images])?, progress_bar());
    let (values, origin) = if args.blobs {
        let network = "blob count, mean area and total area".into();
        (Blobs::fit(&images)?.columns(&images, &progress)?, Origin { network, window: None })
    } else {
        let intake = args.window.iter().fold(Intake::default(), |intake, ends| intake.window(ends[0]..=ends[1]));
        let intake = fit_intake(&intake, &images)?;
        let window = intake.range().filter(|range| *range != (0.0..=255.0)).map(|range| range.into_inner().into());
        let extractor = args.network.load(args.preset.into(), intake)?;
        (fewshot_core::embed_all(&extractor, &images, &progress)?, Origin { network: extractor.to_string(), window })
    };
    let (rows, columns) = values.dim();
    Table::of_folder(&args.images, &images, values).save(&args.out)?;
    origin.save_beside(&args.out)?;
    let Origin { network: description, window } = origin;
    if json {
        Ok(outln!(
            "{}",
            json!({"out": args.out, "images": rows, "dimensions": columns, "features": description, "window": window})
        )?)
    } else {
        let window = window.map(|[low, high]| format!("; window {low} to {high}")).unwrap_or_default();
        Ok(outln!("Saved {rows} × {columns} features to {} ({description}{window})", args.out.display())?)
    }
}
