//! Adding, moving and removing support images, without retraining the embedder.

use std::collections::HashMap;
use std::path::Path;

use ndarray::{Array3, ArrayView2, Axis, concatenate};

use super::{Model, ModelError};
use crate::data::{class_name, find_class, natural_key};
use crate::error::item;
use crate::validate::Gallery;
use crate::{Classifier, Dataset, Error, Example, Progress, Result, Subset, head, labels, stats};

impl Model {
    /// The model with the images added to a class, which may be new. Their own labels are ignored, and those that the
    /// class has already are left out. Sorted classes stay sorted, so labels may move.
    ///
    /// The head, confidence and novelty are fitted again. But frames that the model is not
    /// [familiar](Self::is_familiar) with, added to a class that it has, are taken to show new conditions, such as
    /// after a drift. They become known, and so do the other classes as they should look there, but they teach the head
    /// only once a second class has been added under those conditions. Fails if there are no images, or one cannot be
    /// read, lies outside the window, is a still where the model looks across frames, or is already in another class.
    pub fn add(&self, class: &str, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if images.is_empty() {
            return Err(Error::ClassTooSmall { class: class.into(), found: 0, needed: 1, purpose: "adding".into() });
        }
        let (classes, examples, label) = self.with_class(class)?;
        let labelled: Vec<_> = (0..images.len()).map(|index| (index, label)).collect();
        self.extend(classes, examples, images, &labelled, labelled.len(), progress)
    }

    /// As [`add`](Self::add), with each image going to the class of its own label. Fails if an image has none, or as `add`
    /// does.
    pub fn add_all(&self, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        by_class(images)?.iter().try_fold(self.clone(), |model, (class, members)| model.add(class, members, progress))
    }

    /// As [`add`](Self::add), for pairs of an index in `images` and a position in this model's classes. Fails if an
    /// index or a class is past the last, or as `add` does.
    pub fn add_labelled(&self, images: &dyn Dataset, labelled: &[(usize, usize)], progress: &Progress) -> Result<Self> {
        self.add_guesses(images, labelled, &[], progress)
    }

    /// As [`add_labelled`](Self::add_labelled), with further pairs whose classes are guesses, such as pseudo labels.
    ///
    /// A model that holds guesses gives no estimate of its accuracy, since it would only measure agreement with them.
    /// Fails if `add_labelled` would.
    #[doc(hidden)]
    pub fn add_guesses(
        &self,
        images: &dyn Dataset,
        known: &[(usize, usize)],
        guesses: &[(usize, usize)],
        progress: &Progress,
    ) -> Result<Self> {
        let labelled = &[known, guesses].concat();
        labelled.iter().try_for_each(|&(_, label)| item("class", self.classes(), label).map(drop))?;
        self.extend(self.classes().to_vec(), self.examples().to_vec(), images, labelled, known.len(), progress)
    }

    /// The model without a class and its images. At least two classes must remain. Fails if there is no such class, or
    /// too few would remain.
    pub fn remove(&self, class: &str) -> Result<Self> {
        let label = self.label_of(class)?;
        self.keep(self.classes().to_vec(), self.examples().to_vec(), |_, example| example.label != label)
    }

    /// The model without one image, and without its class if that has no other.
    ///
    /// `id` is the image's [`Example::id`], or any path that ends in it, or an end of it that no other image has. Fails
    /// if the id fits no image or several, or under two classes would remain.
    pub fn remove_image(&self, id: &str) -> Result<Self> {
        let removed = position_of(self.examples(), id)?;
        self.keep(self.classes().to_vec(), self.examples().to_vec(), |image, _| image != removed)
    }

    /// The model with one image in another class, which may be new. See [`remove_image`](Self::remove_image). Fails if
    /// the id fits no image or several, or under two classes would remain.
    pub fn move_image(&self, id: &str, class: &str) -> Result<Self> {
        let (classes, mut examples, label) = self.with_class(class)?;
        let moved = &mut examples[position_of(self.examples(), id)?];
        (moved.label, moved.is_guess) = (label, false);
        self.keep(classes, examples, |_, _| true)
    }

    /// The position of a class in [`classes`](Classifier::classes), in any letter case if that is not ambiguous. Fails
    /// if there is no such class.
    pub fn label_of(&self, class: &str) -> Result<usize> {
        label_in(self.classes(), class)
    }

    /// The classes and examples with a place for a class, and its label.
    fn with_class(&self, class: &str) -> Result<(Vec<String>, Vec<Example>, usize)> {
        if class.is_empty() {
            return Err(Error::Setting { name: "class", reason: "its name is empty".into() });
        }
        let (mut classes, mut examples) = (self.classes().to_vec(), self.examples().to_vec());
        let label = find_class(&classes, class).unwrap_or_else(|| {
            let class = class_name(class);
            let label =
                classes.iter().position(|known| natural_key(known) > natural_key(&class)).unwrap_or(classes.len());
            classes.insert(label, class);
            examples.iter_mut().for_each(|example| example.label += usize::from(example.label >= label));
            label
        });
        Ok((classes, examples, label))
    }

    /// The model of some of its own images, perhaps relabelled, and of the classes that still have any.
    fn keep(&self, classes: Vec<String>, all: Vec<Example>, keeps: impl Fn(usize, &Example) -> bool) -> Result<Self> {
        let (kept, examples): (Vec<_>, Vec<_>) =
            all.into_iter().enumerate().filter(|(n, each)| keeps(*n, each)).unzip();
        let gallery = Gallery::without_empty_classes(classes, examples);
        self.rebuild(gallery, head::select(self.support.all(), &kept), &Progress::default())
    }

    /// Adds the `labelled` images. The classes of all but the first `known` are guesses.
    fn extend(
        &self,
        classes: Vec<String>,
        examples: Vec<Example>,
        images: &dyn Dataset,
        labelled: &[(usize, usize)],
        known: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let mut read = self.recipe.read_more(images, labelled, self.novelty.limits(), progress)?;
        read[known..].iter_mut().for_each(|example| example.is_guess = true);
        let fresh = fresh_in_class(&classes, &examples, &read)?;
        if fresh.is_empty() {
            return Ok(self.clone());
        }
        let (indices, added): (Vec<_>, Vec<_>) = fresh.into_iter().map(|n| (labelled[n].0, read[n].clone())).unzip();
        let features = self.recipe.embed_views(images, &indices, Some(self.support.dimensions()), progress)?;
        let conditions = self.conditions_for(&examples, &added, features.index_axis(Axis(0), 0))?;
        let examples = joined(&examples, added.into_iter().map(|new| Example { conditions, ..new }));
        let features = concatenate(Axis(1), &[self.support.all(), features.view()]).expect("the same views and width");
        self.rebuild(Gallery::new(classes, examples), features, progress)
    }

    /// The conditions that most of the `added` frames are nearest to; or new ones, if the frames are unlike what those
    /// have shown of the same classes.
    fn conditions_for(&self, known: &[Example], added: &[Example], features: ArrayView2<f32>) -> Result<usize> {
        let appearances: Vec<_> = added.iter().map(|example| example.appearance).collect();
        let (predictions, mut nearest) = self.answer(features, &appearances)?;
        nearest.sort_unstable();
        let nearest = nearest.chunk_by(usize::eq).max_by_key(|run| run.len()).expect("there are frames")[0];
        let was_shown = |new: &Example| known.iter().any(|old| (old.conditions, old.label) == (nearest, new.label));
        if self.is_familiar(&predictions) || !added.iter().all(was_shown) {
            return Ok(nearest);
        }
        Ok(known.iter().map(|example| example.conditions).max().unwrap_or_default().saturating_add(1))
    }

    pub(super) fn rebuild(&self, gallery: Gallery, features: Array3<f32>, progress: &Progress) -> Result<Self> {
        let validation = self.validation.as_ref().and_then(|set| set.relabel(self.classes(), gallery.classes()));
        Self::assemble(self.recipe.clone(), &**self.head(), gallery, features, validation, progress)
    }
}

pub(super) fn label_in(classes: &[String], class: &str) -> Result<usize> {
    let unknown = || ModelError::UnknownClass { class: class.into(), known: classes.to_vec() };
    Ok(find_class(classes, class).ok_or_else(unknown)?)
}

/// Each class of a labelled set that has images, with those images.
pub(super) fn by_class(images: &dyn Dataset) -> Result<Vec<(&String, Subset<'_>)>> {
    let members = stats::members(labels(images)?, images.classes().len());
    let classes = images.classes().iter().zip(members).filter(|(_, members)| !members.is_empty());
    classes.map(|(class, members)| Ok((class, Subset::new(images, members)?))).collect()
}

pub(super) fn position_of(examples: &[Example], id: &str) -> Result<usize> {
    let ids = || examples.iter().map(|example| Path::new(&example.id)).enumerate();
    let given = Path::new(id);
    let mut found: Vec<_> = ids().filter(|(_, own)| *own == given).collect();
    if found.is_empty() {
        found.extend(ids().filter(|(_, own)| given.ends_with(own) || own.ends_with(given)));
    }
    match found[..] {
        [(image, _)] => Ok(image),
        [] => Err(ModelError::UnknownImage { id: id.into() }.into()),
        [(_, first), (_, second), ..] => {
            let [first, second] = [first, second].map(|id| id.display().to_string());
            Err(ModelError::AmbiguousImage { id: id.into(), first, second }.into())
        }
    }
}

/// The known examples and then the new, whose groups are kept apart from theirs.
pub(super) fn joined(known: &[Example], new: impl Iterator<Item = Example>) -> Vec<Example> {
    let first_free = known.iter().filter_map(|example| example.group).max().map_or(0, |last| last.wrapping_add(1));
    let place = |new: Example| Example { group: new.group.map(|group| group.wrapping_add(first_free)), ..new };
    known.iter().cloned().chain(new.map(place)).collect()
}

/// The positions of the `new` images that repeat no other. Fails if one repeats an image of another class.
pub(super) fn fresh_in_class(classes: &[String], known: &[Example], new: &[Example]) -> Result<Vec<usize>> {
    let all = Vec::from_iter(known.iter().chain(new));
    without_repeats(known, new, |old, new| {
        let (id, known_as, class) = (all[new].id.clone(), all[old].id.clone(), classes[all[old].label].clone());
        if all[old].label == all[new].label {
            Ok(())
        } else {
            Err(ModelError::InAnotherClass { id, known_as, class }.into())
        }
    })
}

/// The positions of the `new` images that repeat no other. `agree` checks each repeat against what it repeats, given
/// their positions among the known images followed by the new.
pub(super) fn without_repeats(
    known: &[Example],
    new: &[Example],
    agree: impl Fn(usize, usize) -> Result<()>,
) -> Result<Vec<usize>> {
    let (mut by_thumbnail, mut fresh) = (HashMap::<_, Vec<(usize, &Example)>>::new(), Vec::new());
    for (position, example) in known.iter().chain(new).enumerate() {
        let (alike, is_new) =
            (by_thumbnail.entry(example.thumbnail.fingerprint()).or_default(), position >= known.len());
        match alike.iter().find(|(_, old)| is_new && old.appearance.matches(&example.appearance)) {
            Some(&(old, _)) => agree(old, position)?,
            None => {
                alike.push((position, example));
                fresh.extend(position.checked_sub(known.len()));
            }
        }
    }
    Ok(fresh)
}
