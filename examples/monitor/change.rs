use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fewshot_core::{AnyModel, Dataset, Model};
use fewshot_examples::{load_any, note, open_labelled, progress_bar, registry};

use crate::show::describe;

#[derive(clap::Args)]
pub struct Add {
    /// The model file, which is changed in place
    model: PathBuf,
    /// The class, new or not, or a quantity's value; or, alone, a label table or a folder of classes
    #[arg(value_name = "CLASS|VALUE|TABLE", allow_negative_numbers = true)]
    class: String,
    /// Image files, videos, and folders of them at any depth
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    table: crate::TableArgs,
}

#[derive(clap::Args)]
pub struct Remove {
    /// The model file, which is changed in place
    model: PathBuf,
    /// The class to forget
    #[arg(required_unless_present = "image", conflicts_with = "image")]
    class: Option<String>,
    /// One image to forget, as `show` names it
    #[arg(long, value_name = "ID")]
    image: Option<String>,
}

#[derive(clap::Args)]
pub struct Move {
    /// The model file, which is changed in place
    model: PathBuf,
    /// The image's right class, new or not
    class: String,
    /// The image, as `show` names it
    #[arg(long, value_name = "ID")]
    image: String,
}

pub fn add(args: Add, json: bool) -> Result<()> {
    let (model, progress) = (load_any(&args.model)?, progress_bar());
    let params = args.table.suiting(&model);
    let images = if args.paths.is_empty() {
        ensure!(Path::new(&args.class).exists(), "give the images to add to `{}`, or a table or folder", args.class);
        open_labelled(Path::new(&args.class), params)?
    } else if let AnyModel::Quantity(_) = model {
        let value = args.class.parse().with_context(|| format!("the model reads a quantity, and `{}`", args.class))?;
        params.unlabelled(&args.paths)?.with_value(value)
    } else {
        params.unlabelled(&args.paths)?
    };
    let mut before = 0;
    let model = AnyModel::update(&args.model, &registry()?, |model| {
        before = model.examples().len();
        Ok(match model {
            AnyModel::Classes(model) if args.paths.is_empty() => model.add_all(&images, &progress)?.into(),
            AnyModel::Classes(model) => model.add(&args.class, &images, &progress)?.into(),
            AnyModel::Normal(detector) if args.paths.is_empty() => detector.add_all(&images, &progress)?.into(),
            AnyModel::Normal(detector) => detector.add(&args.class, &images, &progress)?.into(),
            AnyModel::Quantity(gauge) => gauge.add(&images, &progress)?.into(),
        })
    })?;
    let repeats = before + images.len() - model.examples().len();
    if repeats > 0 {
        note(format!("Left out, as already in the class: {repeats} of {} images", images.len()));
    }
    describe(&model, json)
}

pub fn remove(args: Remove, json: bool) -> Result<()> {
    let class = args.class.as_deref().unwrap_or_default();
    let remove = |model: AnyModel| match (&args.image, model) {
        (Some(id), model) => model.remove_image(id),
        (None, AnyModel::Normal(detector)) => Ok(detector.remove(class)?.into()),
        (None, model) => Ok(Model::try_from(model)?.remove(class)?.into()),
    };
    describe(&AnyModel::update(&args.model, &registry()?, remove)?, json)
}

pub fn move_image(args: Move, json: bool) -> Result<()> {
    describe(
        &Model::update(&args.model, &registry()?, |model| model.move_image(&args.image, &args.class))?.into(),
        json,
    )
}
