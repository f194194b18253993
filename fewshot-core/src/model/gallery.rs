use std::sync::OnceLock;

use rayon::prelude::*;

use super::copies::Signatures;
use super::novelty::Look;
use super::support::check_classes;
use super::{BATCH, Folds};
use crate::augment::Intake;
use crate::data::thumbnail;
use crate::{Dataset, Image, Progress, Result, Transform, labels, read_reduced};

pub(super) const THUMBNAIL_SIDE: usize = 64;

/// What a model remembers of a training image, beside its features.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// What the data set called the image.
    pub id: String,
    /// Its position in the model's classes.
    pub label: usize,
    /// The clip or block of time that the data set put it in.
    pub group: Option<usize>,
    /// The prepared image, in 8 bits and at most 64 pixels a side.
    pub thumbnail: Image,
    pub(super) look: Look,
}

/// A training set in miniature, from which a learner gets the [`Folds`] that its model will be calibrated on.
#[derive(Clone, Debug)]
pub struct Gallery {
    classes: Vec<String>,
    examples: Vec<Example>,
    folds: OnceLock<Folds>,
    signatures: OnceLock<Signatures>,
}

impl Gallery {
    /// Reads every image of a labelled set through a fitted intake.
    pub fn read(data: &dyn Dataset, intake: &Intake, progress: &Progress) -> Result<Self> {
        let labels = labels(data)?;
        check_classes(data.classes(), &labels)?;
        let labelled: Vec<(usize, usize)> = labels.into_iter().enumerate().collect();
        let examples = read_examples(data, &labelled, intake, |image| Ok(intake.apply(image, 0)?), progress)?;
        Ok(Self::new(data.classes().to_vec(), examples))
    }

    pub(super) fn new(classes: Vec<String>, examples: Vec<Example>) -> Self {
        Self { classes, examples, folds: OnceLock::new(), signatures: OnceLock::new() }
    }

    /// The class names that labels index.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The images, in the data set's order.
    pub fn examples(&self) -> &[Example] {
        &self.examples
    }

    /// The class of each image.
    pub fn labels(&self) -> Vec<usize> {
        self.examples.iter().map(|example| example.label).collect()
    }

    /// How the images are held out.
    pub fn folds(&self) -> &Folds {
        self.folds.get_or_init(|| Folds::new(&self.examples, self.classes.len()))
    }

    pub(super) fn signatures(&self) -> &Signatures {
        self.signatures.get_or_init(|| Signatures::new(self.examples.iter().map(|example| &example.thumbnail)))
    }
}

/// The examples for pairs of an index in `data` and a label.
pub(super) fn read_examples(
    data: &dyn Dataset,
    labelled: &[(usize, usize)],
    intake: &Intake,
    prepare: impl Fn(&Image) -> Result<Image> + Sync,
    progress: &Progress,
) -> Result<Vec<Example>> {
    let mut examples = Vec::with_capacity(labelled.len());
    for batch in labelled.chunks(BATCH) {
        let images = read_reduced(data, &Vec::from_iter(batch.iter().map(|&(index, _)| index)), intake.least_side())?;
        let example = |(image, &(index, label)): (&Image, &(usize, usize))| {
            let id = data.id(index);
            let prepared =
                prepare(image).map_err(|cause| super::ModelError::Image { id: id.clone(), cause: cause.into() })?;
            let look = Look::new(&prepared, intake.outside_window(image));
            Ok(Example { id, label, group: data.group(index), thumbnail: thumbnail(&prepared, THUMBNAIL_SIDE)?, look })
        };
        examples.extend(images.par_iter().zip(batch).map(example).collect::<Result<Vec<_>>>()?);
        progress.report("reading", examples.len(), labelled.len())?;
    }
    Ok(examples)
}
