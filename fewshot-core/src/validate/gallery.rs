use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::Split;
use super::copies::{Signatures, usual_likeness};
use super::folds::Folds;
use crate::augment::Intake;
use crate::data::{for_each_batch, thumbnail};
use crate::head::check_classes;
use crate::novelty::{Appearance, Conditions, Limits, Scene, TRAINING};
use crate::stats::{counts, evenly};
use crate::{Dataset, Error, Image, Progress, Result, SceneChange, Subset, Transform, labels};

pub(crate) const THUMBNAIL_SIDE: usize = 64;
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
    /// 0 for the conditions of training, and one more for each drift that [`add`](crate::Model::add) has met.
    pub conditions: usize,
    /// Whether its class is a guess that nobody has checked, as after adapting without labels.
    pub is_guess: bool,
    /// The prepared image, in 8 bits and at most 64 pixels a side.
    pub thumbnail: Image,
    pub(crate) appearance: Appearance,
}

/// A training set in miniature, from which a learner gets the folds that its model will be calibrated on.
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
    /// Reads every image of a labelled set through a fitted intake. Fails if there are under two classes, a class is
    /// empty, or an image cannot be used.
    pub fn read(data: &dyn Dataset, intake: &Intake, progress: &Progress) -> Result<Self> {
        let labels = labels(data)?;
        check_classes(data.classes(), &labels)?;
        let labelled: Vec<(usize, usize)> = labels.into_iter().enumerate().collect();
        let examples = read_examples(data, &labelled, intake, |image| Ok(intake.apply(image, 0)?), progress)?;
        Ok(Self::new(data.classes().to_vec(), examples))
    }

    /// As [`read`](Self::read), with any labels ignored. Fails if there are no images, or one cannot be used.
    pub fn read_without_classes(data: &dyn Dataset, intake: &Intake, progress: &Progress) -> Result<Self> {
        if data.is_empty() {
            return Err(Error::Empty { what: "the training set" });
        }
        let all = Vec::from_iter((0..data.len()).map(|index| (index, 0)));
        Ok(Self::without_classes(read_examples(data, &all, intake, |image| Ok(intake.apply(image, 0)?), progress)?))
    }

    /// Every example's label is 0.
    pub(crate) fn without_classes(examples: Vec<Example>) -> Self {
        Self::new(vec![String::new()], examples)
    }

    /// The labels are renumbered for the classes that remain.
    pub(crate) fn without_empty_classes(classes: Vec<String>, mut examples: Vec<Example>) -> Self {
        let counts = counts(&Vec::from_iter(examples.iter().map(|example| example.label)), classes.len());
        for example in &mut examples {
            example.label = counts[..example.label].iter().filter(|&&count| count > 0).count();
        }
        Self::new(
            classes.into_iter().zip(counts).filter(|(_, count)| *count > 0).map(|(class, _)| class).collect(),
            examples,
        )
    }

    pub(crate) fn new(classes: Vec<String>, mut examples: Vec<Example>) -> Self {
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

    /// The images to fit on and those to hold out, for each of up to five folds.
    pub fn splits(&self) -> Vec<Split> {
        self.folds().splits()
    }

    /// For each image, a number that it shares with the others of its clip, or with its near copies.
    pub fn groups(&self) -> &[usize] {
        &self.folds().group
    }

    pub(crate) fn folds(&self) -> &Folds {
        self.folds.get_or_init(|| Folds::new(&self.examples, self.likeness(), self.is_fixed_scene()))
    }

    /// Whether the images share most of their picture, as those of a fixed camera on one rig do.
    pub fn is_fixed_scene(&self) -> bool {
        self.likeness() > FIXED_SCENE_LIKENESS
    }

    /// The extremes of the images' level, contrast and the like.
    pub(crate) fn limits(&self) -> Limits {
        Limits::new(self.examples.iter().map(|example| &example.appearance))
    }

    pub(crate) fn likeness(&self) -> f32 {
        *self.likeness.get_or_init(|| usual_likeness(self.thumbnails(&Vec::from_iter(0..self.examples.len()))))
    }

    /// The conditions of these images, which are numbered afresh in the order given.
    pub(crate) fn conditions(&self, images: impl Iterator<Item = usize>) -> Conditions {
        Conditions::new(images.map(|image| (self.examples[image].conditions, self.examples[image].label)), || {
            self.is_fixed_scene()
        })
    }

    /// How the view in a prepared frame differs from that of the images.
    pub(crate) fn scene_change(&self, prepared: &Image) -> Result<Option<SceneChange>> {
        let thumbnail = thumbnail(prepared, THUMBNAIL_SIDE)?;
        let found = self.scenes().iter().map(|scene| scene.compare(&thumbnail));
        // The view is in order if it matches any known conditions; otherwise the closest say what is wrong.
        let closest = found.min_by(|a, b| a.0.is_some().cmp(&b.0.is_some()).then(a.1.total_cmp(&b.1)));
        Ok(closest.and_then(|(change, _)| change))
    }

    /// One for each set of conditions.
    fn scenes(&self) -> &[Scene] {
        self.scenes.get_or_init(|| {
            let mut members = BTreeMap::<_, Vec<_>>::new();
            for (image, example) in self.examples.iter().enumerate() {
                members.entry(example.conditions).or_default().push(image);
            }
            members.values().map(|images| Scene::new(&self.thumbnails(images))).collect()
        })
    }

    fn thumbnails(&self, images: &[usize]) -> Vec<&Image> {
        evenly(images.iter().copied(), MOST_IN_SCENE).into_iter().map(|image| &self.examples[image].thumbnail).collect()
    }

    pub(crate) fn signatures(&self) -> &Signatures {
        self.signatures.get_or_init(|| Signatures::new(self.examples.iter().map(|example| &example.thumbnail)))
    }
}

/// The examples for pairs of an index in `data` and a label.
pub(crate) fn read_examples(
    data: &dyn Dataset,
    labelled: &[(usize, usize)],
    intake: &Intake,
    prepare: impl Fn(&Image) -> Result<Image> + Sync,
    progress: &Progress,
) -> Result<Vec<Example>> {
    let mut examples = Vec::with_capacity(labelled.len());
    let data = Subset::new(data, labelled.iter().map(|&(index, _)| index))?;
    for_each_batch(&data, intake.least_side(), "reading", progress, |indices, images| {
        let example = |(image, &index): (&Image, &usize)| {
            let prepared = prepare(image)?;
            Ok(Example {
                id: data.short_id(index),
                label: labelled[index].1,
                group: data.group(index),
                conditions: TRAINING,
                is_guess: false,
                thumbnail: thumbnail(&prepared, THUMBNAIL_SIDE)?,
                appearance: Appearance::new(image, intake, &prepared),
            })
        };
        examples.extend(images.par_iter().zip(indices).map(example).collect::<Result<Vec<_>>>()?);
        Ok(())
    })?;
    Ok(examples)
}
