use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::conditions::{Conditions, TRAINING};
use super::copies::{Signatures, usual_likeness};
use super::held_out::thin;
use super::support::check_classes;
use super::{BATCH, Folds};
use crate::augment::Intake;
use crate::data::thumbnail;
use crate::novelty::{Look, Scene};
use crate::{Dataset, Image, Progress, Result, Transform, labels, read_reduced};

pub(super) const THUMBNAIL_SIDE: usize = 64;
/// The most thumbnails that a scene is summed up from.
const MOST_IN_SCENE: usize = 256;
/// Images that are usually more alike than this share most of their picture.
const FIXED_SCENE_LIKENESS: f32 = 0.75;

/// What a model remembers of a training image, beside its features.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// Its [short id](Dataset::short_id), with a number added if an earlier image has the same.
    pub id: String,
    /// Its position in the model's classes.
    pub label: usize,
    /// The clip or block of time that the data set put it in.
    pub group: Option<usize>,
    /// 0 for the conditions of training, and one more for each drift that [`add`](super::Model::add) has met.
    pub conditions: usize,
    /// Whether its class is a guess that nobody has checked, as after adapting without labels.
    pub is_guess: bool,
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
    likeness: OnceLock<f32>,
    scenes: OnceLock<Vec<Scene>>,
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

    pub(super) fn new(classes: Vec<String>, mut examples: Vec<Example>) -> Self {
        let mut taken = HashSet::new();
        for (position, example) in examples.iter_mut().enumerate() {
            while !taken.insert(example.id.clone()) {
                example.id = format!("{} ({})", example.id, position + 1);
            }
        }
        let (folds, signatures, likeness, scenes) = Default::default();
        Self { classes, examples, folds, signatures, likeness, scenes }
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
        self.folds.get_or_init(|| Folds::new(&self.examples, self.likeness(), self.is_fixed_scene()))
    }

    /// Whether the images share most of their picture, as those of a fixed camera on one rig do.
    pub fn is_fixed_scene(&self) -> bool {
        self.likeness() > FIXED_SCENE_LIKENESS
    }

    pub(super) fn likeness(&self) -> f32 {
        *self.likeness.get_or_init(|| usual_likeness(self.thumbnails(&Vec::from_iter(0..self.examples.len()))))
    }

    /// The conditions of these images, which are numbered afresh in the order given.
    pub(super) fn conditions(&self, images: impl Iterator<Item = usize>) -> Conditions {
        Conditions::new(images.map(|image| (self.examples[image].conditions, self.examples[image].label)), || {
            self.is_fixed_scene()
        })
    }

    /// One for each set of conditions.
    pub(super) fn scenes(&self) -> &[Scene] {
        self.scenes.get_or_init(|| {
            let mut members = BTreeMap::<_, Vec<_>>::new();
            for (image, example) in self.examples.iter().enumerate() {
                members.entry(example.conditions).or_default().push(image);
            }
            members.values().map(|images| Scene::new(&self.thumbnails(images))).collect()
        })
    }

    fn thumbnails(&self, images: &[usize]) -> Vec<&Image> {
        thin(images, MOST_IN_SCENE).into_iter().map(|image| &self.examples[image].thumbnail).collect()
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
            let prepared =
                prepare(image).map_err(|cause| super::ModelError::Image { id: data.id(index), cause: cause.into() })?;
            let (thumbnail, look) = (thumbnail(&prepared, THUMBNAIL_SIDE)?, Look::new(image, intake, &prepared));
            Ok(Example {
                id: data.short_id(index),
                label,
                group: data.group(index),
                conditions: TRAINING,
                is_guess: false,
                thumbnail,
                look,
            })
        };
        examples.extend(images.par_iter().zip(batch).map(example).collect::<Result<Vec<_>>>()?);
        progress.report("reading", examples.len(), labelled.len())?;
    }
    Ok(examples)
}
