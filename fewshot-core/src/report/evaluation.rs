//! The report on a model and a test set.

use ndarray::{Array2, Axis, concatenate};

use super::explanations::{self, Subject};
use super::tsne::tsne;
use super::{Chart, Mark, Page, timeline};
use crate::data::one_each;
use crate::stats::{evenly, members};
use crate::{Classifier, Dataset, Epoch, Evaluation, Model, Progress, Result, Speed, Subset, embed_all};

const TIMED_FRAMES: usize = 30;
/// The map embeds its test images again, and more would only crowd it.
const MOST_MAPPED_TEST: usize = 500;
const MOST_MAPPED_SUPPORT: usize = 500;
const MOST_LISTED: usize = 20;

impl Page {
    /// Adds the flame paper's figures for a model, given [its evaluation](Evaluation::of_model) on `test`.
    ///
    /// They are the metrics, the confusion matrix, any clips with their timeline, the training curves, misclassified images beside typical ones, the
    /// reasons for some answers, a t-SNE map and the speed. The work is bounded, whatever the size of `test`. Fails if
    /// the evaluation is of another set, or an image cannot be read.
    pub fn evaluation(
        self,
        model: &Model,
        test: &dyn Dataset,
        evaluation: &Evaluation,
        progress: &Progress,
    ) -> Result<Self> {
        one_each("predictions", evaluation.predictions.len(), test.len())?;
        let subject = Subject { model, test, evaluation, progress };
        let sections = [summary, metrics, clips, training, explanations::mistakes, explanations::reasons, map, speed];
        sections.into_iter().try_fold(self, |page, section| section(page, &subject))
    }
}

fn summary(page: Page, &Subject { model, evaluation, .. }: &Subject) -> Result<Page> {
    let (classes, trained, tested) = (model.classes().len(), model.examples().len(), evaluation.images);
    let mut about = format!("{classes} classes learnt from {trained} images, and tested on {tested}.");
    if !model.description().is_empty() {
        about += &format!(" Model: {}.", model.description());
    }
    let page = page.text(&about).figures([
        ("Balanced accuracy", format!("{:.3}", evaluation.balanced_accuracy)),
        ("Accuracy", format!("{:.3}", evaluation.accuracy)),
        ("Macro F1", format!("{:.3}", evaluation.macro_f1)),
        ("Calibration error", format!("{:.3}", evaluation.expected_calibration_error)),
        ("Called unknown", format!("{:.1}%", 100.0 * evaluation.unknown_share)),
    ]);
    Ok(evaluation.warnings().iter().fold(page, |page, warning| page.warning(warning)))
}

fn metrics(page: Page, &Subject { evaluation, .. }: &Subject) -> Result<Page> {
    let mut rows = evaluation.table();
    let header = rows.remove(0);
    let classes: Vec<String> = evaluation.classes.iter().map(|class| class.class.clone()).collect();
    Ok(page.heading("Metrics").table(header, rows).confusion("Confusion matrix", &classes, &evaluation.confusion))
}

fn clips(page: Page, &Subject { test, evaluation, .. }: &Subject) -> Result<Page> {
    Ok(timeline::clips(page, evaluation.clip_table(), &timeline::of_classes(test, evaluation)))
}

fn training(page: Page, &Subject { model, .. }: &Subject) -> Result<Page> {
    let (history, check) = (model.history(), model.cross_validation());
    let mut page = page.heading("Training");
    if let (Some(accuracy), Some((low, high))) = (check.balanced_accuracy, check.interval) {
        let caveat = if history.best_epoch.is_some() { " They picked the epoch, so this is optimistic." } else { "" };
        page = page.text(&format!(
            "Held-out images gave a balanced accuracy of {accuracy:.3} \
             (95% interval {low:.3} to {high:.3}).{caveat}"
        ));
    }
    page = check.warnings().iter().fold(page, |page, warning| page.warning(warning));
    if !check.suspects.is_empty() {
        let rows =
            check.suspects.iter().take(MOST_LISTED).map(|suspect| [&suspect.id, &suspect.class, &suspect.looks_like]);
        page = page.table(["Image that looks mislabelled", "Its class", "Looks like"], rows);
    }
    if history.epochs.is_empty() {
        return Ok(page.text("No network was trained, so there are no curves."));
    }
    let chart = |title: &str, training: fn(&Epoch) -> f32, validation: fn(&Epoch) -> Option<f32>| {
        let point = |n: usize, value: Option<f32>| Some((n as f64 + 1.0, f64::from(value?)));
        let epochs = || history.epochs.iter().enumerate();
        let kept = epochs().filter(|&(n, _)| Some(n) == history.best_epoch);
        Chart::new(title, "epoch", &title.to_lowercase())
            .series(Mark::Line, "training", epochs().filter_map(|(n, epoch)| point(n, Some(training(epoch)))))
            .series(Mark::Line, "validation", epochs().filter_map(|(n, epoch)| point(n, validation(epoch))))
            .series(
                Mark::Stars,
                "kept",
                kept.filter_map(|(n, epoch)| point(n, validation(epoch).or(Some(training(epoch))))),
            )
    };
    Ok(page.chart(&chart("Accuracy", |epoch| epoch.train_accuracy, |epoch| epoch.validation_accuracy)).chart(&chart(
        "Loss",
        |epoch| epoch.train_loss,
        |epoch| epoch.validation_loss,
    )))
}

fn map(page: Page, &Subject { model, test, evaluation, progress }: &Subject) -> Result<Page> {
    let tested = some_of_each_class(&evaluation.truth, MOST_MAPPED_TEST);
    let features = embed_all(model, &Subset::new(test, tested.clone())?, progress)?;
    progress.report("mapping features", 0, 1)?;
    let support = model.support();
    let (counts, shown) = (support.counts(), some_of_each_class(support.labels(), MOST_MAPPED_SUPPORT));
    let mut prototypes = Array2::zeros((counts.len(), support.dimensions()));
    for (row, &label) in support.features().outer_iter().zip(support.labels()) {
        prototypes.row_mut(label).scaled_add(1.0 / counts[label] as f32, &row);
    }
    let trained = support.features().select(Axis(0), &shown);
    let all = concatenate![Axis(0), features, trained, prototypes];
    let places = tsne(all.view())?;

    let mut chart = (Chart::map("t-SNE of the features").key(Mark::Dots, "test image"))
        .key(Mark::Squares, "support image")
        .key(Mark::Stars, "prototype");
    let mut rest = &places[..];
    for (mark, labels) in [
        (Mark::Dots, tested.iter().map(|&index| evaluation.truth[index]).collect::<Vec<_>>()),
        (Mark::Squares, shown.iter().map(|&index| support.labels()[index]).collect()),
        (Mark::Stars, (0..counts.len()).collect()),
    ] {
        let places = rest.split_off(..labels.len()).expect("a place for each row");
        for (label, class) in evaluation.classes.iter().enumerate() {
            let members = labels.iter().zip(places).filter(|(other, _)| **other == label);
            chart = chart.series(mark, &class.class, members.map(|(_, &place)| place));
        }
    }
    progress.report("mapping features", 1, 1)?;
    let text = format!(
        "{} of {} test images and {} of {} support images, coloured by their true class. A prototype is the mean of a \
         class's support images. Neighbours here are alike to the model; long distances mean little.",
        tested.len(),
        evaluation.images,
        shown.len(),
        support.labels().len()
    );
    Ok(page.heading("Feature map").text(&text).chart(&chart))
}

/// Up to `most` indices in order. Small classes are taken whole, and the larger ones share what is left.
fn some_of_each_class(labels: &[usize], most: usize) -> Vec<usize> {
    let mut classes = members(labels.iter().copied(), labels.iter().max().map_or(0, |last| last + 1));
    classes.sort_by_key(Vec::len);
    let (mut taken, count) = (Vec::new(), classes.len());
    for (done, class) in classes.into_iter().enumerate() {
        taken.extend(evenly(class, (most - taken.len()) / (count - done)));
    }
    taken.sort_unstable();
    taken
}

fn speed(page: Page, &Subject { model, test, evaluation, progress }: &Subject) -> Result<Page> {
    let single = Speed::measure(model, test, TIMED_FRAMES, progress)?;
    let row = |name: &str, frames: usize, rate: f64| {
        [name.into(), frames.to_string(), format!("{:.2}", 1e3 / rate), format!("{rate:.1}")]
    };
    Ok(page.heading("Speed").text("On the machine that made this report, reading included.").table(
        ["Frames given", "Frames timed", "Milliseconds a frame", "Frames a second"],
        [
            row("One at a time", single.frames, single.frames_per_second()),
            row("In batches", evaluation.images, evaluation.frames_per_second),
        ],
    ))
}
