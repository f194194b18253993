use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::{Classifier, Folder, Model};
use fewshot_examples::{note, outln, print_table, progress_bar, registry};
use serde::Serialize;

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
    class: String,
}

pub fn add(args: Add, json: bool) -> Result<()> {
    let images = Folder::unlabelled(&args.paths)?;
    describe(&Model::update(&args.model, &registry()?, |model| model.add(&args.class, &images, &progress_bar()))?, json)
}

pub fn remove(args: Remove, json: bool) -> Result<()> {
    describe(&Model::update(&args.model, &registry()?, |model| model.remove(&args.class))?, json)
}

/// Prints what a model has learnt from, and how far it can be trusted.
pub fn describe(model: &Model, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Summary<'a> {
        description: &'a str,
        classes: &'a [String],
        images: &'a [usize],
        cross_validation: &'a fewshot_core::CrossValidation,
    }

    let (classes, images, check) = (model.classes(), &model.support().counts(), model.cross_validation());
    if !check.single_group_classes.is_empty() {
        let classes = check.single_group_classes.join(", ");
        note(format!(
            "warning: these classes have one image, one clip or only near copies, which flatters them: {classes}"
        ));
    }
    for suspect in &check.suspects {
        note(format!(
            "warning: {} is filed under {}, but looks like {}",
            suspect.id, suspect.class, suspect.looks_like
        ));
    }
    if json {
        let summary = Summary { description: model.description(), classes, images, cross_validation: check };
        return Ok(outln!("{}", serde_json::to_string(&summary)?)?);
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
