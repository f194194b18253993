use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use super::confusion::mean;
use super::evaluation::Truth;
use super::quantity::percent;
use super::{Clip, Evaluation};
use crate::augment::Region;
use crate::data::{for_each_batch, match_classes, one_each};
use crate::{Classifier, Dataset, Detector, Error, Finding, Folder, Image, Progress, Result, Transform, labels};

/// How a [`Detector`] does on labelled images. It serialises to the figures, without the single findings.
///
/// Images of its normal class are normal, and those of any other class are faulty. An alarm is a frame that is called
/// unknown, or given the name of a fault.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DetectorEvaluation {
    /// The chance that a faulty image has a higher novelty than a normal one; none unless there are both.
    pub auroc: Option<f64>,
    /// The share of the faulty images that raised an alarm, if there are any.
    pub caught: Option<f64>,
    /// The share of the normal images that did, if there are any.
    pub false_alarms: Option<f64>,
    /// The detector's threshold on novelty.
    pub threshold: f32,
    /// The pace of reading and inspecting in batches.
    pub milliseconds_a_frame: f64,
    /// The alarms in each class of the test set.
    pub alarms: Vec<Alarms>,
    /// The same for each clip, if the images are frames of recordings.
    pub clip_alarms: Vec<Alarms>,
    /// Set by [`with_masks`](Self::with_masks).
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The detector as a classifier, once it has named faults.
    #[serde(flatten)]
    pub classification: Option<Evaluation>,
    /// Whether each image is faulty.
    #[serde(skip)]
    pub truth: Vec<bool>,
    /// Each image's finding.
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

/// One class's or one clip's part in a [`DetectorEvaluation`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Alarms {
    /// What it is called.
    pub name: String,
    /// The number of its images.
    pub images: usize,
    /// The share of them that raised an alarm.
    pub share: f64,
}

/// How well a detector's boxes and maps agree with masks of the faults.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The number of faulty images that have a mask.
    pub masks: usize,
    /// Of those that raised an alarm, the share whose box touches the mask.
    pub box_touches_mask: Option<f64>,
    /// In those images, the chance that a patch that touches the mask is more unusual than one that does not.
    pub patch_auroc: Option<f64>,
}

impl DetectorEvaluation {
    /// Scores a detector. Fails if there are no images, or one has no label or cannot be inspected.
    pub fn new(detector: &Detector, test: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if test.is_empty() {
            return Err(Error::Empty { what: "the test set" });
        }
        let (labels, known) = (labels(test)?, match_classes(test.classes(), detector.classes()));
        let (start, mut findings) = (Instant::now(), Vec::new());
        for_each_batch(test, usize::MAX, "inspecting", progress, |_, images| {
            detector.inspect(images).map(|found| findings.extend(found))
        })?;
        let (time, truth) = (start.elapsed(), Vec::from_iter(labels.iter().map(|&label| known[label] != Some(0))));
        let those = |faulty: bool| Vec::from_iter((0..truth.len()).filter(|&image| truth[image] == faulty));
        let alarmed = |images: &[usize]| share(images.iter().map(|&image| findings[image].is_alarm()));
        let alarms = |name, images: &[usize]| Some(Alarms { name, images: images.len(), share: alarmed(images)? });
        let novelties = findings.iter().map(|finding| finding.prediction.novelty.unwrap_or_default());
        let classes = test.classes().iter().zip(crate::stats::members(labels, test.classes().len()));
        let predictions = findings.iter().map(|finding| finding.prediction.clone()).collect();
        let named = Truth::new(detector.classes(), test).ok().filter(|_| detector.classes().len() > 1);
        Ok(Self {
            auroc: auroc(novelties.zip(truth.iter().copied())),
            caught: alarmed(&those(true)),
            false_alarms: alarmed(&those(false)),
            threshold: detector.threshold(),
            milliseconds_a_frame: 1e3 * time.as_secs_f64() / truth.len() as f64,
            alarms: classes.filter_map(|(class, images)| alarms(class.clone(), &images)).collect(),
            clip_alarms: Clip::all(test).iter().filter_map(|clip| alarms(clip.name(), &clip.indices)).collect(),
            location: None,
            classification: named.map(|named| named.score(predictions, Vec::new(), time)).transpose()?,
            truth,
            findings,
        })
    }

    /// Adds the [`location`](Self::location) figures, from a folder of masks in which faults are bright.
    ///
    /// A mask has its image's size and file name, perhaps with another extension and a `_mask` at the end. It may lie in a
    /// subfolder that is named after the class. Fails if no faulty image has a mask, or one cannot be read or is too small.
    pub fn with_masks(self, test: &dyn Dataset, folder: impl AsRef<Path>) -> Result<Self> {
        one_each("findings", self.findings.len(), test.len())?;
        let (folder, files) = (folder.as_ref(), Folder::unlabelled([&folder])?);
        let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut masks = HashMap::<(String, String), PathBuf>::new();
        for path in (0..files.len()).map(|index| files.path(index)) {
            let class = path.parent().filter(|&parent| parent != folder).map(name).unwrap_or_default();
            masks.insert((class, name(path).trim_end_matches("_mask").into()), path.into());
        }
        let (mut count, mut boxes, mut patches) = (0, Vec::new(), Vec::new());
        for (index, finding) in self.findings.iter().enumerate().filter(|&(index, _)| self.truth[index]) {
            let id = PathBuf::from(test.id(index));
            let classes = [id.parent().map(name).unwrap_or_default(), String::new()];
            let Some(path) = classes.into_iter().find_map(|class| masks.get(&(class, name(&id)))) else { continue };
            let mask = Image::open(path)?;
            let least = mask.unit_samples().into_iter().fold(0.0, f32::max) / 2.0;
            let touches = |region: Region| {
                let inside =
                    region.apply(&mask, 0).map_err(|error| Error::from(error).about(path.display().to_string()))?;
                Ok::<_, Error>(inside.unit_samples().into_iter().any(|level| level > least))
            };
            count += 1;
            boxes.extend(finding.is_alarm().then(|| touches(finding.region)).transpose()?);
            for (patch, &distance) in finding.map.distances().indexed_iter() {
                patches.push((distance, touches(finding.map.pixels_of(patch, patch))?));
            }
        }
        if count == 0 {
            return Err(Error::Setting { name: "masks", reason: "none has the file name of a faulty image".into() });
        }
        let location = Location { masks: count, box_touches_mask: share(boxes), patch_auroc: auroc(patches) };
        Ok(Self { location: Some(location), ..self })
    }

    /// The figures that there are as text, each with its name.
    pub fn figures(&self) -> Vec<[String; 2]> {
        let (exact, location) = (|figure: f64| format!("{figure:.4}"), self.location.as_ref());
        let figures = [
            ("AUROC", self.auroc.map(exact)),
            ("Faults caught", self.caught.map(percent)),
            ("False alarms", self.false_alarms.map(percent)),
            ("Balanced accuracy", self.classification.as_ref().map(|classes| exact(classes.balanced_accuracy))),
            ("Boxes that touch the mask", location.and_then(|found| found.box_touches_mask).map(percent)),
            ("AUROC of patches", location.and_then(|found| found.patch_auroc).map(exact)),
            ("Milliseconds a frame", Some(format!("{:.0}", self.milliseconds_a_frame))),
        ];
        figures.into_iter().filter_map(|(name, figure)| Some([name.into(), figure?])).collect()
    }

    /// The classes, and then any clips, as text: a header, and a row for each.
    pub fn table(&self) -> Vec<[String; 3]> {
        let row = |Alarms { name, images, share }: &Alarms| [name.clone(), images.to_string(), percent(*share)];
        let rows = self.alarms.iter().chain(&self.clip_alarms).map(row);
        [["", "Images", "Alarms"].map(String::from)].into_iter().chain(rows).collect()
    }
}

fn share(flags: impl IntoIterator<Item = bool>) -> Option<f64> {
    let mut flags = flags.into_iter().map(f64::from).peekable();
    flags.peek().is_some().then(|| mean(flags))
}

/// The area under the ROC curve of scores, each with whether it is a positive's; none unless there are both kinds. A tie
/// counts half.
pub fn auroc(scores: impl IntoIterator<Item = (f32, bool)>) -> Option<f64> {
    let mut scores = Vec::from_iter(scores);
    scores.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wins, mut negatives, mut positives) = (0.0, 0.0, 0.0);
    for tied in scores.chunk_by(|a, b| a.0 == b.0) {
        let here = tied.iter().filter(|score| score.1).count() as f64;
        let others = tied.len() as f64 - here;
        (wins, negatives, positives) = (wins + here * (negatives + others / 2.0), negatives + others, positives + here);
    }
    (negatives * positives > 0.0).then(|| wins / (negatives * positives))
}
