//! Answers for a support set that spans several conditions, such as before and after a drift.
//!
//! Usually a plant can show only its healthy state under new conditions. A head that learnt those frames would learn
//! that the new conditions mean healthy. So frames teach the head only where their conditions show two classes, and
//! a class that has not been seen there is expected to have drifted as the others did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, concatenate};

use super::head::scores_checked;
use super::held_out::thin;
use super::{Head, Support, distance, support};
use crate::Result;
use crate::novelty::Evidence;

/// The number of the training images' own conditions. Later ones count up from it.
pub(super) const TRAINING: usize = 0;
/// The rows that distances are measured to in each condition: few enough that a frame's cost does not grow with the set.
const REPRESENTATIVES: usize = 1024;

/// The support set's images, by their conditions and then by their class.
pub(super) struct Conditions(BTreeMap<usize, BTreeMap<usize, Vec<usize>>>);

impl Conditions {
    /// Takes the conditions and the label of each image.
    pub(super) fn new(images: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut all = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (image, (conditions, label)) in images.enumerate() {
            all.entry(conditions).or_default().entry(label).or_default().push(image);
        }
        Self(all)
    }

    pub(super) fn images(&self, conditions: usize, class: usize) -> Option<&Vec<usize>> {
        self.0.get(&conditions)?.get(&class)
    }

    pub(super) fn latest(&self) -> usize {
        self.0.keys().last().copied().unwrap_or(TRAINING)
    }

    /// The training classes that these conditions have not shown.
    pub(super) fn unseen(&self, conditions: usize) -> Vec<usize> {
        let trained = self.0.get(&TRAINING).into_iter().flat_map(BTreeMap::keys);
        trained.copied().filter(|&class| self.images(conditions, class).is_none()).collect()
    }

    /// The training classes that they have shown.
    fn seen(&self, conditions: usize) -> Vec<usize> {
        self.0[&conditions].keys().copied().filter(|&class| self.images(TRAINING, class).is_some()).collect()
    }

    /// The only training class that later conditions show, whose frames there must not teach the head.
    fn lone_class(&self, conditions: usize) -> Option<usize> {
        let [class] = self.seen(conditions)[..] else { return None };
        (conditions != TRAINING && !self.unseen(conditions).is_empty()).then_some(class)
    }

    /// The images that the head learns from, in ascending order.
    pub(super) fn teaching(&self) -> Vec<usize> {
        let mut images = BTreeSet::<usize>::new();
        for (&conditions, classes) in &self.0 {
            let teaching = classes.iter().filter(|(class, _)| self.lone_class(conditions) != Some(**class));
            images.extend(teaching.flat_map(|(_, images)| images));
        }
        images.into_iter().collect()
    }

    /// How far the features have moved from the training conditions, by the classes that both show.
    fn drift(&self, conditions: usize, support: &Support) -> Option<Array1<f32>> {
        let mean =
            |conditions, class| support.features().select(Axis(0), self.images(conditions, class)?).mean_axis(Axis(0));
        let seen = self.seen(conditions);
        let moves = seen.iter().filter_map(|&class| Some(mean(conditions, class)? - mean(TRAINING, class)?));
        Some(moves.reduce(|a, b| a + b)? / seen.len() as f32)
    }

    /// The teaching images, with drifted copies of each class that teaching conditions lack.
    fn lessons(&self, support: &Support) -> Result<Support> {
        let mut images = self.teaching();
        let mut features = support::select(support.all(), &images);
        for &conditions in self.0.keys().filter(|&&conditions| self.lone_class(conditions).is_none()) {
            let copied =
                Vec::from_iter(self.unseen(conditions).iter().flat_map(|class| &self.0[&TRAINING][class]).copied());
            if let Some(drift) = self.drift(conditions, support).filter(|_| !copied.is_empty()) {
                let copies = support::select(support.all(), &copied) + drift;
                features = concatenate![Axis(1), features, copies];
                images.extend(copied);
            }
        }
        let labels = images.iter().map(|&image| support.labels()[image]).collect();
        Support::with_views(support.classes().to_vec(), features, labels)
    }
}

/// Rows of the support set that stand for one class under one set of conditions.
#[derive(Clone)]
struct Reference {
    conditions: usize,
    class: usize,
    rows: Vec<usize>,
    /// What to add to the rows, where they are borrowed from the training conditions.
    drift: Option<Array1<f32>>,
}

/// What a [`Judge`] makes of some frames.
pub(super) struct Verdicts {
    pub(super) scores: Array2<f32>,
    pub(super) evidence: Vec<Evidence>,
    /// The conditions that each frame is nearest to.
    pub(super) conditions: Vec<usize>,
}

/// A fitted head, with what it takes to use it under each set of conditions.
#[derive(Clone)]
pub(super) struct Judge {
    pub(super) head: Arc<dyn Head>,
    references: Vec<Reference>,
    /// What is added to the scores under conditions that show one class.
    offsets: BTreeMap<usize, Array1<f32>>,
}

impl Judge {
    pub(super) fn fit(head: &dyn Head, support: &Support, conditions: &Conditions) -> Result<Self> {
        let head = if conditions.latest() == TRAINING {
            head.refit(support)
        } else {
            head.refit(&conditions.lessons(support)?)
        };
        Self::new(head?, support, conditions)
    }

    /// Takes a head that is fitted already.
    pub(super) fn new(head: Arc<dyn Head>, support: &Support, all: &Conditions) -> Result<Self> {
        let per_class = (REPRESENTATIVES / support.classes().len()).max(20);
        let rows = |images: &[usize]| {
            let of_view = |view| images.iter().map(move |image| view * support.labels().len() + image);
            thin(&Vec::from_iter((0..support.views()).flat_map(of_view)), per_class)
        };
        let (mut references, mut offsets) = (Vec::new(), BTreeMap::new());
        for (&conditions, classes) in &all.0 {
            let own = |(&class, images): (_, &Vec<_>)| Reference { conditions, class, rows: rows(images), drift: None };
            references.extend(classes.iter().map(own));
            let mut borrowed = all.unseen(conditions);
            if let Some(class) = all.lone_class(conditions) {
                let scores = |images: &[usize]| {
                    scores_checked(&*head, support.features().select(Axis(0), images).view(), support.classes().len())
                };
                let (offset, head_holds) = offset(class, scores(&classes[&class])?, scores(&all.0[&TRAINING][&class])?);
                offsets.insert(conditions, offset);
                // A head that misreads the one class that can be checked is not to be trusted with the others.
                borrowed.retain(|_| head_holds);
            }
            for class in borrowed {
                let rows = rows(&all.0[&TRAINING][&class]);
                references.push(Reference { conditions, class, rows, drift: all.drift(conditions, support) });
            }
        }
        Ok(Self { head, references, offsets })
    }

    pub(super) fn verdicts(&self, support: &Support, features: ArrayView2<f32>) -> Result<Verdicts> {
        let measure = |Reference { rows, drift, .. }: &Reference| match drift {
            Some(drift) => distance::nearest((&features - drift).view(), support.rows(), rows),
            None => distance::nearest(features, support.rows(), rows),
        };
        let distances: Vec<Vec<f32>> = self.references.iter().map(measure).collect();
        let mut scores = scores_checked(&*self.head, features, support.classes().len())?;
        let (mut evidence, mut conditions) = (Vec::new(), Vec::new());
        for (frame, mut scores) in scores.outer_iter_mut().enumerate() {
            let nearest_of = |class: Option<usize>| {
                let all = self.references.iter().zip(&distances).map(|(reference, all)| (reference, all[frame]));
                let wanted = all.filter(|(reference, _)| class.is_none_or(|class| class == reference.class));
                wanted.min_by(|a, b| a.1.total_cmp(&b.1)).expect("no class is empty")
            };
            let (nearest, to_any) = nearest_of(None);
            self.offsets.get(&nearest.conditions).inspect(|&offset| scores += offset);
            let class = distance::smallest(scores.iter().map(|score| -score), 1)[0];
            evidence.push(Evidence { class, score: scores[class], to_class: nearest_of(Some(class)).1, to_any });
            conditions.push(nearest.conditions);
        }
        Ok(Verdicts { scores, evidence, conditions })
    }
}

/// The least change of scores that makes a class's `later` frames read as that class, as strongly as the weakest of
/// its `trained` ones. Also, whether most of them were read rightly without it.
fn offset(class: usize, later: Array2<f32>, trained: Array2<f32>) -> (Array1<f32>, bool) {
    let ascending = |scores: &Array2<f32>, of: &dyn Fn(ArrayView1<f32>) -> f32| {
        let mut values: Vec<f32> = scores.outer_iter().map(of).collect();
        values.sort_by(f32::total_cmp);
        values
    };
    let lead = |scores: ArrayView1<f32>| {
        let rivals = scores.iter().enumerate().filter(|&(rival, _)| rival != class);
        scores[class] - rivals.fold(f32::MIN, |best, (_, &score)| best.max(score))
    };
    let (leads, usual_leads) = (ascending(&later, &lead), ascending(&trained, &lead));
    let head_holds = leads[leads.len() / 2] > 0.0;
    // Where the head holds, the worst quarter may be borderline, and giving way to them would hide faults.
    let lift = if head_holds { -leads[leads.len() / 4] } else { usual_leads[usual_leads.len() / 2] / 2.0 - leads[0] };
    let lift = lift.max(0.0);
    let [own, usual] = [&later, &trained].map(|scores| ascending(scores, &|scores| scores[class]));
    let mut offset = Array1::from_elem(later.ncols(), (usual[0] - own[own.len() / 2] - lift).max(0.0));
    offset[class] += lift;
    (offset, head_holds)
}
