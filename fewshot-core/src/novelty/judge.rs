//! Scores and distances for frames, under whichever known conditions each is nearest to.

use std::collections::BTreeMap;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2};

use super::untaught::{Finding, Untaught};
use super::{Conditions, Evidence, TRAINING};
use crate::head::scores_checked;
use crate::stats::{argmax, evenly};
use crate::{Head, Result, Support, distance};

/// The rows that distances are measured to in each condition: few enough that a frame's cost does not grow with the set.
const REPRESENTATIVES: usize = 1024;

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
pub(crate) struct Verdicts {
    pub(crate) scores: Array2<f32>,
    pub(crate) evidence: Vec<Evidence>,
    /// The conditions that each frame is nearest to.
    pub(crate) conditions: Vec<usize>,
}

/// A fitted head, with what it takes to use it under each set of conditions.
#[derive(Clone)]
pub(crate) struct Judge {
    pub(crate) head: Arc<dyn Head>,
    references: Vec<Reference>,
    untaught: BTreeMap<usize, Untaught>,
}

impl Judge {
    pub(crate) fn fit(head: &dyn Head, support: &Support, conditions: &Conditions) -> Result<Self> {
        let head = if conditions.latest() == TRAINING {
            head.refit(support)
        } else {
            head.refit(&conditions.lessons(support)?)
        };
        Self::new(head?, support, conditions)
    }

    /// Takes a head that is fitted already.
    pub(crate) fn new(head: Arc<dyn Head>, support: &Support, all: &Conditions) -> Result<Self> {
        let per_class = (REPRESENTATIVES / support.classes().len()).max(20);
        let rows = |images: &[usize]| {
            let of_view = |view| images.iter().map(move |image| view * support.labels().len() + image);
            evenly((0..support.views()).flat_map(of_view), per_class)
        };
        let (mut references, mut untaught) = (Vec::new(), BTreeMap::new());
        for (conditions, classes) in all.iter() {
            let own = |(&class, images): (_, &Vec<_>)| Reference { conditions, class, rows: rows(images), drift: None };
            references.extend(classes.iter().map(own));
            let mut borrowed = all.unseen(conditions);
            if let Some(class) = all.lone_class(conditions) {
                let reading = Untaught::new(&*head, support, all, class, &classes[&class])?;
                untaught.insert(conditions, reading);
                borrowed.retain(|_| reading.finding == Finding::Drift);
            }
            for class in borrowed {
                let rows = rows(all.trained(class));
                references.push(Reference { conditions, class, rows, drift: all.drift(conditions, support) });
            }
        }
        Ok(Self { head, references, untaught })
    }

    /// Whether the classes cannot be told apart under these conditions.
    pub(crate) fn has_collapsed(&self, conditions: usize) -> bool {
        self.untaught.get(&conditions).is_some_and(|reading| reading.finding == Finding::Collapse)
    }

    pub(crate) fn verdicts(&self, support: &Support, features: ArrayView2<f32>) -> Result<Verdicts> {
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
            let untaught =
                self.untaught.get(&nearest.conditions).inspect(|reading| scores[reading.class] += reading.lift);
            let class = argmax(&scores);
            evidence.push(Evidence {
                class,
                // Nothing says how strong a score should be under conditions that the head has not learnt.
                score: untaught.is_none().then_some(scores[class]),
                is_doubtful: untaught.is_some_and(|reading| reading.doubts(scores.view(), class, to_any)),
                to_class: nearest_of(Some(class)).1,
                to_any,
            });
            conditions.push(nearest.conditions);
        }
        Ok(Verdicts { scores, evidence, conditions })
    }
}
