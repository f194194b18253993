use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::{Classifier, Dataset, Folder, Model};
use fewshot_examples::{load_model, note, outln, print_table, progress_bar, registry};
use serde_json::json;

#[derive(clap::Args)]
pub struct Add {
    /// The model file, which is changed in place
    model: PathBuf,
    /// The class, new or not
    class: String,
    /// Image files, and folders of them at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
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
    let (images, mut before) = (Folder::unlabelled(&args.paths)?, 0);
    let model = Model::update(&args.model, &registry()?, |model| {
        before = model.examples().len();
        model.add(&args.class, &images, &progress_bar())
    })?;
    let repeats = before + images.len() - model.examples().len();
    if repeats > 0 {
        note(format!("Left out, as already in the class: {repeats} of {} images", images.len()));
    }
    describe(&model, json)
}

pub fn remove(args: Remove, json: bool) -> Result<()> {
    let remove = |model: Model| match &args.image {
        Some(id) => model.remove_image(id),
        None => model.remove(args.class.as_deref().unwrap_or_default()),
    };
    describe(&Model::update(&args.model, &registry()?, remove)?, json)
}

pub fn move_image(args: Move, json: bool) -> Result<()> {
    describe(&Model::update(&args.model, &registry()?, |model| model.move_image(&args.image, &args.class))?, json)
}

pub fn show(args: Show, json: bool) -> Result<()> {
    let model = load_model(&args.model)?;
    let images = model.examples().iter().map(|image| (&image.id, &model.classes()[image.label], image.conditions));
    if json {
        let mut summary = summary(&model);
        let entry = |(id, class, conditions)| json!({"id": id, "class": class, "conditions": conditions});
        summary["examples"] = images.map(entry).collect();
        return Ok(outln!("{summary}")?);
    }
    let mut rows = vec![["Image", "Class", "Conditions"].map(String::from)];
    rows.extend(images.map(|(id, class, conditions)| [id.clone(), class.clone(), conditions.to_string()]));
    print_table(2, &rows)?;
    outln!()?;
    describe(&model, false)
}

fn summary(model: &Model) -> serde_json::Value {
    json!({
        "description": model.description(),
        "classes": model.classes(),
        "images": model.support().counts(),
        "cross_validation": model.cross_validation(),
        "false_alarm_rate": model.false_alarm_rate(),
    })
}

/// Prints what a model has learnt from, and how far it can be trusted.
pub fn describe(model: &Model, json: bool) -> Result<()> {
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
