//! New models from old, without retraining the embedder.

use std::sync::Arc;

use ndarray::{Axis, concatenate};

use super::fit::checked_rate;
use super::gallery::read_examples;
use super::held_out::{Trial, Validation, thin};
use super::{BATCH, Example, Folds, Gallery, Model, ModelError, support};
use crate::augment::Intake;
use crate::data::{class_name, embed_reduced, natural_key};
use crate::{Classifier, Dataset, Error, Progress, Result, Subset, Transform, labels, read_reduced};

/// The most images of a validation set, or of a new camera, that are used.
const MOST_FRAMES: usize = 1000;

impl Model {
    /// The model with every image of `images` added to a class, which may be new. Their own labels are ignored.
    ///
    /// The head, confidence and novelty are fitted again. Sorted classes stay sorted, so labels may move.
    pub fn add(&self, class: &str, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if images.is_empty() || class.is_empty() {
            return Err(match class {
                "" => Error::Setting { name: "class", reason: "its name is empty".into() },
                _ => Error::ClassTooSmall { class: class.into(), found: 0, needed: 1, purpose: "adding".into() },
            });
        }
        let class = &class_name(class);
        let (mut classes, mut examples) = (self.classes().to_vec(), self.examples().to_vec());
        let label = self.label_of(class).unwrap_or_else(|_| {
            let label =
                classes.iter().position(|known| natural_key(known) > natural_key(class)).unwrap_or(classes.len());
            classes.insert(label, class.into());
            examples.iter_mut().for_each(|example| example.label += usize::from(example.label >= label));
            label
        });
        let labelled: Vec<_> = (0..images.len()).map(|index| (index, label)).collect();
        let model = self.extend(classes, examples, images, &labelled, progress)?;
        let (known, added) = model.examples().split_at(self.examples().len());
        for new in added {
            let is_copy = |old: &&Example| old.label != label && old.look == new.look && old.thumbnail == new.thumbnail;
            if let Some(old) = known.iter().find(is_copy) {
                let class = model.classes()[old.label].clone();
                return Err(ModelError::InAnotherClass { id: new.id.clone(), class }.into());
            }
        }
        Ok(model)
    }

    /// As [`add`](Self::add), for pairs of an index in `images` and a position in this model's classes.
    pub fn add_labelled(&self, images: &dyn Dataset, labelled: &[(usize, usize)], progress: &Progress) -> Result<Self> {
        if let Some(pair) = labelled.iter().find(|pair| pair.0 >= images.len() || pair.1 >= self.classes().len()) {
            let reason = format!("{pair:?} is outside {} images and {} classes", images.len(), self.classes().len());
            return Err(Error::Setting { name: "index and label", reason });
        }
        if labelled.is_empty() {
            return Ok(self.clone());
        }
        self.extend(self.classes().to_vec(), self.examples().to_vec(), images, labelled, progress)
    }

    /// The model without a class and its images. At least two classes must remain.
    pub fn remove(&self, class: &str) -> Result<Self> {
        let (mut classes, label) = (self.classes().to_vec(), self.label_of(class)?);
        classes.remove(label);
        let kept: Vec<usize> = (0..self.examples().len()).filter(|&i| self.examples()[i].label != label).collect();
        let relabel = |example: &Example| Example {
            label: example.label - usize::from(example.label > label),
            ..example.clone()
        };
        let gallery = Gallery::new(classes, kept.iter().map(|&image| relabel(&self.examples()[image])).collect());
        self.rebuild(gallery, support::select(self.support.all(), &kept), &Progress::default())
    }

    /// The model with its confidence, novelty and estimate of accuracy taken from a validation set, now and after
    /// any later change. Classes are matched by name, and the set may lack some. The head is not fitted on it.
    pub fn validate(&self, validation: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if validation.is_empty() {
            return Err(Error::Setting { name: "validation set", reason: "it has no images".into() });
        }
        let images = Subset::new(validation, thin(&(0..validation.len()).collect::<Vec<_>>(), MOST_FRAMES))?;
        let ours = |(index, label): (usize, usize)| Ok((index, self.label_of(&images.classes()[label])?));
        let labelled: Vec<_> = labels(&images)?.into_iter().enumerate().map(ours).collect::<Result<_>>()?;
        let examples = read_examples(&images, &labelled, self.intake(), |image| self.prepare(image), progress)?;
        let groups = Folds::new(&examples, self.classes().len()).group;
        let trial = |(Example { id, label, .. }, group)| Trial { id, label, group };
        let trials = examples.into_iter().zip(groups).map(trial).collect();
        let validation =
            Some(Arc::new(Validation { trials, features: embed_reduced(self, &images, self.least_side(), progress)? }));
        Self { validation, ..self.clone() }.rebuild((*self.gallery).clone(), self.support.all().to_owned(), progress)
    }

    /// The model with another share of known frames that may be called unknown.
    pub fn with_false_alarm_rate(&self, rate: f32) -> Result<Self> {
        let mut model = self.clone();
        model.recipe.false_alarm_rate = checked_rate(rate)?;
        Ok(model)
    }

    /// The model with another one-line account of itself.
    pub fn with_description(&self, description: impl Into<String>) -> Self {
        let mut model = self.clone();
        model.recipe.description = description.into();
        model
    }

    /// The model with another fitted intake, for a camera of another depth or range. Nothing is fitted again.
    pub fn with_intake(&self, fitted: Intake) -> Self {
        let mut model = self.clone();
        model.recipe.intake = fitted;
        model
    }

    /// The model with a correction straight after the intake, ahead of any earlier ones. Nothing is fitted again.
    pub fn with_correction(&self, correction: Arc<dyn Transform>) -> Self {
        let mut model = self.clone();
        model.recipe.corrections.insert(0, correction);
        model
    }

    /// The model with its novelty threshold and its checks of level and contrast fitted on a new camera's frames.
    ///
    /// The frames need no labels. They must show known states, and must not have been added to the model.
    /// The fit outlasts later calls to [`add`](Self::add) and [`remove`](Self::remove).
    pub fn refit_novelty(&self, frames: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if frames.is_empty() {
            return Err(Error::Setting { name: "frames", reason: "novelty cannot be fitted on none".into() });
        }
        let indices = thin(&(0..frames.len()).collect::<Vec<_>>(), MOST_FRAMES);
        let (mut novelties, mut looks) = (Vec::new(), Vec::new());
        for batch in indices.chunks(BATCH) {
            let (prepared, seen) = self.recipe.observe(&read_reduced(frames, batch, self.least_side())?)?;
            let features = self.features(&prepared)?;
            novelties.extend(self.novelty.measure(
                &self.support,
                features.view(),
                self.scores(features.view())?.view(),
            ));
            looks.extend(seen);
            progress.report("fitting novelty", looks.len(), indices.len())?;
        }
        let mut model = self.clone();
        model.novelty.move_to_camera(novelties, &looks);
        Ok(model)
    }

    fn label_of(&self, class: &str) -> Result<usize> {
        let label = self.classes().iter().position(|known| class_name(known) == class_name(class));
        Ok(label.ok_or_else(|| ModelError::UnknownClass { class: class.into(), known: self.classes().to_vec() })?)
    }

    fn extend(
        &self,
        classes: Vec<String>,
        mut examples: Vec<Example>,
        images: &dyn Dataset,
        labelled: &[(usize, usize)],
        progress: &Progress,
    ) -> Result<Self> {
        let added = read_examples(images, labelled, self.intake(), |image| self.prepare(image), progress)?;
        if let Some(clipped) = added.iter().find(|example| self.novelty.is_clipped(&example.look)) {
            return Err(ModelError::OutsideWindow { id: clipped.id.clone(), share: clipped.look.outside }.into());
        }
        let first_free =
            examples.iter().filter_map(|example| example.group).max().map_or(0, |last| last.wrapping_add(1));
        let regroup = |new: Example| Example { group: new.group.map(|group| group.wrapping_add(first_free)), ..new };
        examples.extend(added.into_iter().map(regroup));

        let indices: Vec<usize> = labelled.iter().map(|&(index, _)| index).collect();
        let features = self.recipe.embed_views(images, &indices, Some(self.support.dimensions()), progress)?;
        let features = concatenate(Axis(1), &[self.support.all(), features.view()]).expect("the same views and width");
        self.rebuild(Gallery::new(classes, examples), features, progress)
    }

    fn rebuild(&self, gallery: Gallery, features: ndarray::Array3<f32>, progress: &Progress) -> Result<Self> {
        let validation = self.validation.as_ref().and_then(|set| set.relabel(self.classes(), gallery.classes()));
        let mut model = Self::assemble(self.recipe.clone(), &*self.head, gallery, features, validation, progress)?;
        model.novelty.camera = self.novelty.camera.clone();
        Ok(model)
    }
}
