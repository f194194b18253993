use std::path::PathBuf;

use anyhow::Result;
use fewshot_examples::{device, open_classes, progress_bar};
use fewshot_nn::{Architecture, Network, Training};
use fewshot_proto::Prototypical;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with a subfolder of images for each class
    dir: PathBuf,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let learner = Prototypical::new(Network::random(Architecture::Conv4, 3, 0, &device()?)?);
    let model = learner.training(Training::default().progress(progress_bar())).fit(&open_classes(&args.dir)?, None)?;
    model.save(&args.out)?;
    crate::change::describe(&model, json)
}
