use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};

use super::confusion::{mean, ratio};
use super::quantity::percent;
use super::{Clip, Confusion, Scores, expected_calibration_error};
use crate::data::{class_name, for_each_batch, match_classes};
use crate::stats::{argmax, counts};
use crate::{Classifier, Dataset, Error, Model, Prediction, Progress, Result, classify_all, labels};

/// How a classifier does on labelled images. It serialises to the figures, without the single predictions.
///
/// Classes are matched by name. Each image counts with its most probable class, even if it is called unknown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The number of test images.
    pub images: usize,
    /// The share of them that got the right class.
    pub accuracy: f64,
    /// The mean recall of the classes that have test images.
    pub balanced_accuracy: f64,
    /// The mean precision of the classes that occur as a truth or as an answer.
    pub macro_precision: f64,
    /// Their mean recall.
    pub macro_recall: f64,
    /// Their mean F1.
    pub macro_f1: f64,
    /// Their mean [`Scores::one_vs_rest_accuracy`].
    pub macro_one_vs_rest_accuracy: f64,
    /// See [`expected_calibration_error`]. Images of classes that the classifier lacks are left out.
    pub expected_calibration_error: f64,
    /// The share of the images of known classes that were called unknown: the false alarms.
    pub unknown_share: f64,
    /// The pace of reading and classifying in batches. For one frame at a time, see [`Speed`](super::Speed).
    pub frames_per_second: f64,
    /// The classifier's classes, and then any that only the test set has.
    pub classes: Vec<ClassResult>,
    /// The counts, in the order of `classes`.
    #[serde(serialize_with = "rows")]
    pub confusion: Confusion,
    /// The test images that repeat training images. Only [`of_model`](Self::of_model) looks for them.
    pub copies: Vec<CopiedImage>,
    /// The balanced accuracy of the other images, if there are both copies and others.
    pub balanced_accuracy_without_copies: Option<f64>,
    /// A result for each clip, if the images are frames of recordings.
    pub clips: Vec<ClipResult>,
    /// Each image's true position in `classes`.
    #[serde(skip)]
    pub truth: Vec<usize>,
    /// Each image's prediction.
    #[serde(skip)]
    pub predictions: Vec<Prediction>,
}

/// One class's part in an [`Evaluation`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassResult {
    /// Its name.
    pub class: String,
    /// Whether the classifier has it. If not, each of its images counts as a mistake.
    pub known: bool,
    /// The number of its test images.
    pub images: usize,
    /// Its figures against the other classes.
    #[serde(flatten)]
    pub scores: Scores,
    /// The share of its images that were called unknown.
    pub unknown_share: f64,
}

/// One clip's part in an [`Evaluation`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClipResult {
    /// Which clip it is.
    #[serde(flatten)]
    pub clip: Clip,
    /// Its true class.
    pub class: String,
    /// The commonest answer for its frames.
    pub answer: String,
    /// The share of its frames that got the right class.
    pub accuracy: f64,
    /// The share that were called unknown.
    pub unknown_share: f64,
}

/// A test image that is a copy or near copy of a training image, and so flatters the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CopiedImage {
    /// The test image's index.
    #[serde(skip)]
    pub index: usize,
    /// The test image's id.
    pub image: String,
    /// The training image's id.
    pub training_image: String,
    /// Whether the two are the same, and not just alike.
    pub exact: bool,
}

impl Evaluation {
    /// Scores any classifier. Fails if an image has no label or cannot be classified, or no class is shared.
    pub fn new(classifier: &dyn Classifier, test: &dyn Dataset, progress: &Progress) -> Result<Self> {
        let truth = Truth::new(classifier.classes(), test)?;
        let start = Instant::now();
        let predictions = classify_all(classifier, test, progress)?;
        truth.score(predictions, Vec::new(), start.elapsed())
    }

    /// Scores a model. The same pass finds copies of its training images. Fails if an image has no label or cannot be
    /// classified, or no class is shared.
    pub fn of_model(model: &Model, test: &dyn Dataset, progress: &Progress) -> Result<Self> {
        let truth = Truth::new(model.classes(), test)?;
        let (mut predictions, mut copies) = (Vec::new(), Vec::new());
        let (start, mut searching) = (Instant::now(), Duration::ZERO);
        for_each_batch(test, model.least_side(), "classifying", progress, |indices, images| {
            predictions.extend(model.classify(images)?);
            let search = Instant::now();
            for (&index, copy) in indices.iter().zip(model.training_copies(images)?) {
                copies.extend(copy.map(|copy| CopiedImage {
                    index,
                    image: test.id(index),
                    training_image: copy.example.id.clone(),
                    exact: copy.exact,
                }));
            }
            searching += search.elapsed();
            Ok(())
        })?;
        truth.score(predictions, copies, start.elapsed().saturating_sub(searching))
    }

    /// The figures as text: a header, a row for each class, and their macro average.
    pub fn table(&self) -> Vec<[String; 7]> {
        let row = |name: &str, images: usize, scores: Scores, unknown: f64| {
            let [precision, recall, f1, accuracy] =
                [scores.precision, scores.recall, scores.f1, scores.one_vs_rest_accuracy].map(|x| format!("{x:.4}"));
            [name.into(), images.to_string(), precision, recall, f1, accuracy, percent(unknown)]
        };
        let header = ["Class", "Images", "Precision", "Recall", "F1", "One-against-rest accuracy", "Unknown"];
        let mut rows = vec![header.map(String::from)];
        rows.extend(self.classes.iter().map(|c| row(&c.class, c.images, c.scores, c.unknown_share)));
        let tested = self.classes.iter().filter(|class| class.images > 0);
        let unknown = mean(tested.map(|class| class.unknown_share));
        rows.push(row("Macro average", self.images, self.confusion.macro_average(), unknown));
        rows
    }

    /// The clips as text: a header, and a row for each.
    pub fn clip_table(&self) -> Vec<[String; 5]> {
        let row = |ClipResult { clip, class, answer, accuracy, unknown_share }: &ClipResult| {
            [clip.name(), class.clone(), answer.clone(), percent(*accuracy), percent(*unknown_share)]
        };
        let header = ["Clip", "Class", "Commonest answer", "Right", "Unknown"].map(String::from);
        [header].into_iter().chain(self.clips.iter().map(row)).collect()
    }

    /// What a reader must know before trusting the figures, as sentences.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(CopiedImage { image, training_image, .. }) = self.copies.first() {
            let exact = self.copies.iter().filter(|copy| copy.exact).count();
            let others = self.balanced_accuracy_without_copies;
            warnings.push(format!(
                "Of {} test images, {exact} are copies and {} are near copies of training images, which flatters the \
                 model. For one, {image} is like {training_image}.{}",
                self.images,
                self.copies.len() - exact,
                others
                    .map(|accuracy| format!(" Without them, balanced accuracy is {accuracy:.4}."))
                    .unwrap_or_default()
            ));
        }
        let unseen = self.classes.iter().filter(|class| !class.known);
        warnings.extend(unseen.map(|ClassResult { class, images, unknown_share, .. }| {
            let share = 100.0 * unknown_share;
            format!("The model has no class `{class}`, so its {images} images count as mistakes; {share:.0}% were called unknown.")
        }));
        let absent: Vec<&str> = self.classes.iter().filter(|c| c.images == 0).map(|c| c.class.as_str()).collect();
        if !absent.is_empty() {
            warnings.push(format!("There is no test image of `{}`.", absent.join("`, `")));
        }
        warnings
    }
}

/// A test set's labels, as positions among a classifier's classes followed by any that it lacks.
pub(super) struct Truth {
    classes: Vec<String>,
    known: usize,
    labels: Vec<usize>,
    clips: Vec<Clip>,
}

impl Truth {
    pub(super) fn new(known: &[String], test: &dyn Dataset) -> Result<Self> {
        let mut classes = known.to_vec();
        let mut positions = match_classes(test.classes(), known);
        let mut position = |label: usize| {
            *positions[label].get_or_insert_with(|| {
                classes.push(class_name(&test.classes()[label]));
                classes.len() - 1
            })
        };
        let labels: Vec<usize> = labels(test)?.into_iter().map(&mut position).collect();
        if labels.iter().all(|&label| label >= known.len()) {
            return Err(Error::NoSharedClass { found: classes.split_off(known.len()), known: classes });
        }
        Ok(Self { classes, known: known.len(), labels, clips: Clip::all(test) })
    }

    pub(super) fn score(
        self,
        predictions: Vec<Prediction>,
        copies: Vec<CopiedImage>,
        time: Duration,
    ) -> Result<Evaluation> {
        let Self { classes, known, labels: truth, clips } = self;
        let answers: Vec<usize> = predictions.iter().map(|prediction| prediction.label).collect();
        let confusion = Confusion::new(classes.len(), &truth, &answers)?;

        let is_new = |index: &usize| copies.binary_search_by_key(index, |copy| copy.index).is_err();
        let (new_truth, new_answers): (Vec<_>, Vec<_>) =
            (0..truth.len()).filter(is_new).map(|index| (truth[index], answers[index])).unzip();
        let without_copies = Confusion::new(classes.len(), &new_truth, &new_answers)?.balanced_accuracy();

        let mut unknowns = vec![0; classes.len()];
        truth.iter().zip(&predictions).for_each(|(&label, answer)| unknowns[label] += usize::from(answer.unknown));
        let of_known_classes = truth.iter().zip(&predictions).filter(|(label, _)| **label < known);
        let (sizes, average) = (confusion.class_sizes(), confusion.macro_average());
        let result = |(label, (class, scores)): (usize, _)| {
            let images = sizes[label];
            ClassResult { class, known: label < known, images, scores, unknown_share: ratio(unknowns[label], images) }
        };
        let clip_result = |clip: Clip| {
            let own = Vec::from_iter(clip.indices.iter().map(|&index| answers[index]));
            ClipResult {
                class: classes[truth[clip.indices[0]]].clone(),
                answer: classes[argmax(counts(&own, known))].clone(),
                accuracy: clip.mean(|index| f64::from(answers[index] == truth[index])),
                unknown_share: clip.mean(|index| f64::from(predictions[index].unknown)),
                clip,
            }
        };
        Ok(Evaluation {
            clips: clips.into_iter().map(clip_result).collect(),
            images: truth.len(),
            accuracy: confusion.accuracy(),
            balanced_accuracy: confusion.balanced_accuracy(),
            macro_precision: average.precision,
            macro_recall: average.recall,
            macro_f1: average.f1,
            macro_one_vs_rest_accuracy: average.one_vs_rest_accuracy,
            expected_calibration_error: expected_calibration_error(
                of_known_classes.map(|(&label, answer)| (answer.confidence, answer.label == label)),
            ),
            unknown_share: ratio(unknowns[..known].iter().sum(), sizes[..known].iter().sum()),
            frames_per_second: truth.len() as f64 / time.as_secs_f64(),
            classes: classes.into_iter().zip(confusion.per_class()).enumerate().map(result).collect(),
            balanced_accuracy_without_copies: (!copies.is_empty() && !new_truth.is_empty()).then_some(without_copies),
            confusion,
            copies,
            truth,
            predictions,
        })
    }
}

fn rows<S: Serializer>(confusion: &Confusion, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(confusion.counts().outer_iter().map(|row| row.to_vec()))
}
