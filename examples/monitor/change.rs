use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fewshot_core::{AnyModel, Classifier, Dataset, Gauge, Model, significant};
use fewshot_examples::{load_any, note, open_labelled, outln, print_table, progress_bar, registry};
use serde_json::json;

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

#[derive(clap::Args)]
pub struct Show {
    /// The model file
    model: PathBuf,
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
    let remove = |model: AnyModel| match &args.image {
        Some(id) => model.remove_image(id),
        None => Ok(Model::try_from(model)?.remove(args.class.as_deref().unwrap_or_default())?.into()),
    };
    describe(&AnyModel::update(&args.model, &registry()?, remove)?, json)
}

pub fn move_image(args: Move, json: bool) -> Result<()> {
    describe(
        &Model::update(&args.model, &registry()?, |model| model.move_image(&args.image, &args.class))?.into(),
        json,
    )
}

pub fn show(args: Show, json: bool) -> Result<()> {
    match load_any(&args.model)? {
        AnyModel::Classes(model) => show_classes(&model, json),
        AnyModel::Quantity(gauge) => show_quantity(&gauge, json),
    }
}

/// Prints what a model has learnt from, and how far it can be trusted.
pub fn describe(model: &AnyModel, json: bool) -> Result<()> {
    match model {
        AnyModel::Classes(model) => describe_classes(model, json),
        AnyModel::Quantity(gauge) if json => Ok(outln!("{}", quantity_summary(gauge))?),
        AnyModel::Quantity(gauge) => describe_quantity(gauge),
    }
}

fn show_quantity(gauge: &Gauge, json: bool) -> Result<()> {
    let images = gauge.examples().iter().zip(gauge.values());
    if json {
        let mut summary = quantity_summary(gauge);
        summary["examples"] = images.map(|(image, value)| json!({"id": image.id, "value": value})).collect();
        return Ok(outln!("{summary}")?);
    }
    let mut rows = vec![["Image", gauge.quantity()].map(String::from)];
    rows.extend(images.map(|(image, value)| [image.id.clone(), value.to_string()]));
    print_table(1, &rows)?;
    outln!()?;
    describe_quantity(gauge)
}

fn quantity_summary(gauge: &Gauge) -> serde_json::Value {
    json!({
        "description": gauge.description(),
        "quantity": gauge.quantity(),
        "range": gauge.range(),
        "images": gauge.examples().len(),
        "cross_validation": gauge.cross_validation(),
        "false_alarm_rate": gauge.false_alarm_rate(),
        "time_window": gauge.intake().time_window(),
    })
}

fn describe_quantity(gauge: &Gauge) -> Result<()> {
    let ((low, high), check) = (gauge.range(), gauge.cross_validation());
    outln!("{} from {low} to {high}, in {} images\n{}", gauge.quantity(), gauge.examples().len(), gauge.description())?;
    let [error, reach] = [check.mean_absolute_error, check.half_width].map(|size| significant(size, size));
    Ok(outln!(
        "On {} held-out groups: R² {:.3}, mean error {error}; 90% intervals are ± {reach}",
        check.groups,
        check.r2
    )?)
}

fn show_classes(model: &Model, json: bool) -> Result<()> {
    let images = model.examples().iter().map(|image| (&image.id, &model.classes()[image.label], image.conditions));
    if json {
        let mut summary = summary(model);
        let entry = |(id, class, conditions)| json!({"id": id, "class": class, "conditions": conditions});
        summary["examples"] = images.map(entry).collect();
        return Ok(outln!("{summary}")?);
    }
    let mut rows = vec![["Image", "Class", "Conditions"].map(String::from)];
    rows.extend(images.map(|(id, class, conditions)| [id.clone(), class.clone(), conditions.to_string()]));
    print_table(2, &rows)?;
    outln!()?;
    describe_classes(model, false)
}

fn summary(model: &Model) -> serde_json::Value {
    json!({
        "description": model.description(),
        "classes": model.classes(),
        "images": model.support().counts(),
        "cross_validation": model.cross_validation(),
        "false_alarm_rate": model.false_alarm_rate(),
        "time_window": model.intake().time_window(),
    })
}

fn describe_classes(model: &Model, json: bool) -> Result<()> {
    let (classes, images, check) = (model.classes(), &model.support().counts(), model.cross_validation());
    check.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
    for suspect in &check.suspects {
        note(format!(
            "warning: {} is filed under {}, but looks like {}",
            suspect.id, suspect.class, suspect.looks_like
        ));
    }
    if json {
        return Ok(outln!("{}", summary(model))?);
    }
    let mut rows = vec![["Class", "Images"].map(String::from)];
    rows.extend(classes.iter().zip(images).map(|(class, images)| [class.clone(), images.to_string()]));
    print_table(1, &rows)?;
    outln!("\n{}", model.description())?;
    if let (Some(accuracy), Some((low, high))) = (check.balanced_accuracy, check.interval) {
        let (kind, caveat) = match model.history().best_epoch {
            Some(_) => ("Validation", "; optimistic, as these images picked the epoch"),
            None => ("Held-out", ""),
        };
        outln!("{kind} balanced accuracy: {accuracy:.3} (95% interval {low:.3} to {high:.3}{caveat})")?;
    }
    Ok(())
}
