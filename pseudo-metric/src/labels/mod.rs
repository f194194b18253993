//! From the features of the untranslated images to pseudo labels.

mod clusterer;
mod count;
mod discriminant;
mod doubt;
mod guide;
mod known;
mod labeller;
mod matching;
mod neighbours;
mod space;

pub use clusterer::{Clusterer, GaussianMixture};
pub use doubt::Doubt;
use fewshot_core::Confusion;
pub(crate) use labeller::Labeller;
pub use matching::match_clusters;

use crate::accuracy::Known;
use crate::stats::select;
use crate::{Accuracy, Candidate, Evidence, Metric, Result, check};

/// A class for each target image, against which any number of candidates can be scored.
#[derive(Clone, Debug, PartialEq)]
pub struct PseudoLabels {
    labels: Vec<usize>,
    blind: Vec<usize>,
    classes: usize,
    doubt: Option<Doubt>,
    known: Option<Known>,
}

impl PseudoLabels {
    /// Labels from elsewhere, each below `classes`. With the true ones, every pseudo metric is the true metric. Fails
    /// if a label is not below `classes`.
    pub fn new(labels: Vec<usize>, classes: usize) -> Result<Self> {
        check::labels("labels", labels.iter().copied(), classes)?;
        Ok(Self { blind: labels.clone(), labels, classes, doubt: None, known: None })
    }

    /// The class of each image.
    pub fn labels(&self) -> &[usize] {
        &self.labels
    }

    /// The number of classes, of which some may have no image.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// Why these labels should not decide between candidates, if there is a reason.
    pub fn doubt(&self) -> Option<&Doubt> {
        self.doubt.as_ref()
    }

    /// The labels of a clustering that ignored the candidates, which only matched its clusters to classes.
    ///
    /// They are less accurate, but a mistake that all candidates share cannot have shaped them.
    pub fn blind(&self) -> Self {
        Self { labels: self.blind.clone(), ..self.clone() }
    }

    /// The labels of some of the images, in this order. Fails if a row is past the last.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        let needed = rows.iter().max().map_or(0, |last| last + 1);
        check::at_least("pseudo labels", "rows", self.labels.len(), needed)?;
        let (labels, blind) = (select(&self.labels, rows), select(&self.blind, rows));
        Ok(Self { labels, blind, classes: self.classes, doubt: self.doubt.clone(), known: None })
    }

    /// One candidate's score under these labels. Fails if the candidate has other images or classes, or the metric
    /// fails.
    pub fn score(&self, metric: &dyn Metric, candidate: &Candidate) -> Result<f64> {
        candidate.check_shape(self.labels.len(), self.classes)?;
        Evidence::score(metric, candidate, Some(self))
    }

    /// How often a candidate gave each answer for each pseudo label. Fails if the candidate has other images or
    /// classes.
    pub fn confusion(&self, candidate: &Candidate) -> Result<Confusion> {
        candidate.check_shape(self.labels.len(), self.classes)?;
        Ok(Confusion::new(self.classes, &self.labels, candidate.answers())?)
    }

    /// What the known labels behind these say of a candidate's true accuracy. Those of one class alone say nothing of
    /// a balanced one: a candidate that always names that class would get them all right.
    pub(crate) fn accuracy(&self, candidate: &Candidate) -> Option<Accuracy> {
        let known = self.known.as_ref().filter(|known| known.pairs.iter().any(|pair| pair.1 != known.pairs[0].1))?;
        Some(known.accuracy(candidate.answers(), &self.labels, self.classes))
    }

    pub(crate) fn blind_labels(&self) -> &[usize] {
        &self.blind
    }
}
