//! More normal frames, named faults, and their removal.

use std::sync::Arc;

use super::{Detector, Sample};
use crate::data::{class_name, find_class, for_each_batch};
use crate::model::edit::{by_class, fresh_in_class, joined, label_in, position_of};
use crate::stats::evenly;
use crate::validate::Gallery;
use crate::{Classifier, Dataset, Error, Example, Progress, Result, Subset};

/// So many of the frames to add show whether most of them are alarms.
const TRIED: usize = 32;

impl Detector {
    /// The detector with more images, whose own labels are ignored. Those that it has already are left out.
    ///
    /// Images of the normal class join the bank, and the threshold is fitted again. But if most of them were alarms, they
    /// were probably picked for that, so they have no say in the threshold. Any other class is a fault: frames like these
    /// are then given its name, and other unusual frames stay unknown. Fails if there are no images, or one cannot be read,
    /// lies outside the window, lacks the past that the detector looks at, or is already in another class.
    pub fn add(&self, class: &str, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        if images.is_empty() {
            return Err(Error::Empty { what: "the set to add" });
        } else if class.is_empty() {
            return Err(Error::Setting { name: "class", reason: "its name is empty".into() });
        }
        let mut classes = self.classes().to_vec();
        let label = find_class(&classes, class).unwrap_or_else(|| {
            classes.push(class_name(class));
            classes.len() - 1
        });
        let all = Vec::from_iter((0..images.len()).map(|index| (index, label)));
        let read = self.recipe.read_more(images, &all, self.limits, progress)?;
        let fresh = fresh_in_class(&classes, self.examples(), &read)?;
        if fresh.is_empty() {
            return Ok(self.clone());
        }
        let were_alarms =
            label == 0 && self.scores.are_held_out() && self.are_mostly_alarms(images, &fresh, progress)?;
        let latest = self.examples().iter().map(|example| example.conditions).max().unwrap_or_default();
        let added = fresh.iter().map(|&n| Example { conditions: latest + usize::from(were_alarms), ..read[n].clone() });
        let mut grown =
            Self { gallery: Arc::new(Gallery::new(classes, joined(self.examples(), added))), ..self.clone() };
        let placed = Vec::from_iter(fresh.into_iter().zip(self.examples().len()..));
        if label == 0 {
            grown.learn(images, &placed, !were_alarms, progress)?;
        } else {
            let samples = grown.sample(images, &placed, &self.bank, progress)?;
            Arc::make_mut(&mut grown.samples).extend(samples);
        }
        Ok(grown.calibrated())
    }

    /// As [`add`](Self::add), with each image going to the class of its own label. Fails if an image has none, or as `add`
    /// does.
    pub fn add_all(&self, images: &dyn Dataset, progress: &Progress) -> Result<Self> {
        let mut classes = by_class(images)?;
        // Faults are sampled against the bank, so that is filled first.
        classes.sort_by_key(|(class, _)| find_class(self.classes(), class) != Some(0));
        classes.iter().try_fold(self.clone(), |detector, (class, members)| detector.add(class, members, progress))
    }

    fn are_mostly_alarms(&self, images: &dyn Dataset, indices: &[usize], progress: &Progress) -> Result<bool> {
        let (tried, mut alarms) = (Subset::new(images, evenly(indices.iter().copied(), TRIED))?, 0);
        for_each_batch(&tried, usize::MAX, "checking", progress, |_, frames| {
            alarms += self.inspect(frames)?.iter().filter(|finding| finding.is_alarm()).count();
            Ok(())
        })?;
        Ok(2 * alarms > tried.len())
    }

    /// The detector without a named fault. Fails if there is no such class, or it is the normal one.
    pub fn remove(&self, class: &str) -> Result<Self> {
        let label = label_in(self.classes(), class)?;
        self.keep(|image| self.examples()[image].label != label)
    }

    /// The detector without one image: see [`Model::remove_image`](crate::Model::remove_image). Fails if the id fits no
    /// image or several, or no normal image would remain.
    pub fn remove_image(&self, id: &str) -> Result<Self> {
        let removed = position_of(self.examples(), id)?;
        self.keep(|image| image != removed)
    }

    fn keep(&self, keeps: impl Fn(usize) -> bool) -> Result<Self> {
        let kept = Vec::from_iter((0..self.examples().len()).filter(|&image| keeps(image)));
        let renumber = |image: usize| kept.binary_search(&image).ok();
        let bank = Arc::new(self.bank.renumbered(renumber));
        if bank.size() == 0 {
            return Err(Error::Setting { name: "removal", reason: "a detector must keep a normal image".into() });
        }
        let sample = |sample: &Sample| Some(Sample { image: renumber(sample.image)?, ..sample.clone() });
        let samples = Arc::new(self.samples.iter().filter_map(sample).collect());
        let examples = kept.iter().map(|&image| self.examples()[image].clone()).collect();
        let gallery = Arc::new(Gallery::without_empty_classes(self.classes().to_vec(), examples));
        Ok(Self { gallery, bank, samples, ..self.clone() }.calibrated())
    }
}
