use std::path::PathBuf;

use anyhow::Result;
use fewshot_core::{AnyModel, Classifier, Detector, Example, Gauge, Model, significant};
use fewshot_examples::{load_any, note, outln, print_table};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let any = load_any(&args.model)?;
    let (summary, classes) = match &any {
        AnyModel::Classes(model) => (summary(model), model.classes()),
        AnyModel::Normal(detector) => (detector_summary(detector), detector.classes()),
        AnyModel::Quantity(gauge) => return show_quantity(gauge, json),
    };
    show_classes(any.examples(), classes, summary, json)?;
    if json { Ok(()) } else { describe(&any, false) }
}

/// Prints what a model has learnt from, and how far it can be trusted.
pub fn describe(model: &AnyModel, json: bool) -> Result<()> {
    match model {
        AnyModel::Classes(model) => describe_classes(model, json),
        AnyModel::Normal(detector) => describe_detector(detector, json),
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

fn show_classes(images: &[Example], classes: &[String], mut summary: serde_json::Value, json: bool) -> Result<()> {
    let images = images.iter().map(|image| (&image.id, &classes[image.label], image.conditions));
    if json {
        let entry = |(id, class, conditions)| json!({"id": id, "class": class, "conditions": conditions});
        summary["examples"] = images.map(entry).collect();
        return Ok(outln!("{summary}")?);
    }
    let mut rows = vec![["Image", "Class", "Conditions"].map(String::from)];
    rows.extend(images.map(|(id, class, conditions)| [id.clone(), class.clone(), conditions.to_string()]));
    print_table(2, &rows)?;
    Ok(outln!()?)
}

fn sizes(detector: &Detector) -> Vec<usize> {
    let size = |label| detector.examples().iter().filter(|image| image.label == label).count();
    (0..detector.classes().len()).map(size).collect()
}

fn print_sizes(classes: &[String], sizes: &[usize]) -> Result<()> {
    let mut rows = vec![["Class", "Images"].map(String::from)];
    rows.extend(classes.iter().zip(sizes).map(|(class, images)| [class.clone(), images.to_string()]));
    Ok(print_table(1, &rows)?)
}

fn detector_summary(detector: &Detector) -> serde_json::Value {
    json!({
        "description": detector.description(),
        "classes": detector.classes(),
        "images": sizes(detector),
        "patches": detector.patches(),
        "threshold": detector.threshold(),
        "false_alarm_rate": detector.false_alarm_rate(),
        "time_window": detector.intake().time_window(),
    })
}

fn describe_detector(detector: &Detector, json: bool) -> Result<()> {
    detector.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
    if json {
        return Ok(outln!("{}", detector_summary(detector))?);
    }
    print_sizes(detector.classes(), &sizes(detector))?;
    let (description, normal, threshold) = (detector.description(), &detector.classes()[0], detector.threshold());
    Ok(outln!("\n{description}\nA detector of anything unlike `{normal}`, from a novelty of {threshold:.3}")?)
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
    print_sizes(classes, images)?;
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
