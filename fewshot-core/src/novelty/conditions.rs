//! The conditions that support images were taken under, such as before and after a drift.
//!
//! Usually a plant can show only its healthy state under new conditions. A head that learnt those frames would learn
//! that the new conditions mean healthy. So frames teach the head only where their conditions show two classes, and
//! a class that has not been seen there is expected to have drifted as the others did.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::{Array1, Axis, concatenate};

use crate::{Result, Support, head};

/// The number of the training images' own conditions. Later ones count up from it.
pub(crate) const TRAINING: usize = 0;

/// The support set's images, by their conditions and then by their class.
pub(crate) struct Conditions {
    images: BTreeMap<usize, BTreeMap<usize, Vec<usize>>>,
    pub(crate) is_fixed_scene: bool,
}

impl Conditions {
    /// Takes the conditions and the label of each image.
    pub(crate) fn new(images: impl Iterator<Item = (usize, usize)>, is_fixed_scene: impl Fn() -> bool) -> Self {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (image, (conditions, label)) in images.enumerate() {
            all.entry(conditions).or_default().entry(label).or_default().push(image);
        }
        // It is asked only where it matters, since finding out takes time.
        Self { is_fixed_scene: all.len() > 1 && is_fixed_scene(), images: all }
    }

    /// Each set of conditions, with its images by class.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &BTreeMap<usize, Vec<usize>>)> {
        self.images.iter().map(|(&conditions, classes)| (conditions, classes))
    }

    pub(crate) fn trained_classes(&self) -> impl Iterator<Item = usize> {
        self.images.get(&TRAINING).into_iter().flat_map(BTreeMap::keys).copied()
    }

    /// The training images of a class that has some.
    pub(crate) fn trained(&self, class: usize) -> &[usize] {
        &self.images[&TRAINING][&class]
    }

    fn images(&self, conditions: usize, class: usize) -> Option<&Vec<usize>> {
        self.images.get(&conditions)?.get(&class)
    }

    pub(crate) fn latest(&self) -> usize {
        self.images.keys().last().copied().unwrap_or(TRAINING)
    }

    /// The training classes that these conditions have not shown.
    pub(crate) fn unseen(&self, conditions: usize) -> Vec<usize> {
        self.trained_classes().filter(|&class| self.images(conditions, class).is_none()).collect()
    }

    /// The training classes that they have shown.
    fn seen(&self, conditions: usize) -> Vec<usize> {
        self.images[&conditions].keys().copied().filter(|&class| self.images(TRAINING, class).is_some()).collect()
    }

    /// The only training class that later conditions show, whose frames there must not teach the head.
    pub(crate) fn lone_class(&self, conditions: usize) -> Option<usize> {
        let [class] = self.seen(conditions)[..] else { return None };
        (conditions != TRAINING && !self.unseen(conditions).is_empty()).then_some(class)
    }

    /// The images that the head learns from, in ascending order.
    pub(crate) fn teaching(&self) -> Vec<usize> {
        let mut images = BTreeSet::<usize>::new();
        for (&conditions, classes) in &self.images {
            let teaching = classes.iter().filter(|(class, _)| self.lone_class(conditions) != Some(**class));
            images.extend(teaching.flat_map(|(_, images)| images));
        }
        images.into_iter().collect()
    }

    /// How far the features have moved from the training conditions, by the classes that both show.
    pub(crate) fn drift(&self, conditions: usize, support: &Support) -> Option<Array1<f32>> {
        let mean =
            |conditions, class| support.features().select(Axis(0), self.images(conditions, class)?).mean_axis(Axis(0));
        let seen = self.seen(conditions);
        let moves = seen.iter().filter_map(|&class| Some(mean(conditions, class)? - mean(TRAINING, class)?));
        Some(moves.reduce(|a, b| a + b)? / seen.len() as f32)
    }

    /// The teaching images, with drifted copies of each class that teaching conditions lack.
    pub(crate) fn lessons(&self, support: &Support) -> Result<Support> {
        let mut images = self.teaching();
        let mut features = head::select(support.all(), &images);
        for &conditions in self.images.keys().filter(|&&conditions| self.lone_class(conditions).is_none()) {
            let copied = Vec::from_iter(self.unseen(conditions).iter().flat_map(|&class| self.trained(class)).copied());
            if let Some(drift) = self.drift(conditions, support).filter(|_| !copied.is_empty()) {
                let copies = head::select(support.all(), &copied) + drift;
                features = concatenate![Axis(1), features, copies];
                images.extend(copied);
            }
        }
        let labels = images.iter().map(|&image| support.labels()[image]).collect();
        Support::with_views(support.classes().to_vec(), features, labels)
    }
}
