use std::sync::Arc;

use fewshot_core::Progress;
use ndarray::{Array2, ArrayView2};

use crate::labels::Labeller;
use crate::metric::Pseudo;
use crate::{Clusterer, Metric, PseudoLabels, Ranker, Result, check};

/// How pseudo labels are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// The candidates' predictions and the features together find the space that separates the classes, and the
    /// mixture is fitted there.
    #[default]
    Guided,
    /// The paper's method: a Gaussian mixture that ignores the candidates, here on 32 principal components.
    Paper,
}

/// How many clusters are looked for without the candidates' help.
///
/// These are the paper preset's pseudo labels. The default preset has them as a witness, and finds for itself
/// which classes are present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clusters {
    /// As in the paper.
    #[default]
    OnePerClass,
    /// From two to twice the number of classes, by [`RankerParams::estimate_clusters`].
    Estimated,
    /// This many: two or more.
    Exactly(usize),
}

/// The settings of a [`Ranker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RankerParams {
    pub(crate) preset: Preset,
    pub(crate) clusterer: Option<Arc<dyn Clusterer>>,
    pub(crate) clusters: Clusters,
    pub(crate) known_labels: Vec<(usize, usize)>,
    pub(crate) extra_columns: Option<Array2<f32>>,
    pub(crate) metric: Arc<dyn Metric>,
    pub(crate) other_metrics: Vec<Arc<dyn Metric>>,
    pub(crate) seed: u64,
    pub(crate) progress: Progress,
}

impl Default for RankerParams {
    fn default() -> Self {
        Self {
            preset: Preset::default(),
            clusterer: None,
            clusters: Clusters::default(),
            known_labels: Vec::new(),
            extra_columns: None,
            metric: Arc::new(Pseudo::BalancedAccuracy),
            other_metrics: Vec::new(),
            seed: 0,
            progress: Progress::default(),
        }
    }
}

impl RankerParams {
    /// How pseudo labels are made.
    pub fn preset(self, preset: Preset) -> Self {
        Self { preset, ..self }
    }

    /// What clusters the images, in place of linfa's Gaussian mixture.
    pub fn clusterer(self, clusterer: Arc<dyn Clusterer>) -> Self {
        Self { clusterer: Some(clusterer), ..self }
    }

    /// How many clusters there are.
    pub fn clusters(self, clusters: Clusters) -> Self {
        Self { clusters, ..self }
    }

    /// The true classes of a few target images, as (row, class). They amend the pseudo labels, and give each
    /// candidate an [`Accuracy`](crate::Accuracy). Choose the images by [`Ranker::ask`] or at random.
    pub fn known_labels(self, known_labels: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self { known_labels: known_labels.into_iter().collect(), ..self }
    }

    /// Measurements that say something of each image's class, such as sensor readings, in any units.
    ///
    /// Each column counts as much as the first principal component of the features.
    pub fn extra_columns(self, columns: Array2<f32>) -> Self {
        Self { extra_columns: Some(columns), ..self }
    }

    /// What the candidates are ranked by: pseudo balanced accuracy by default.
    pub fn metric(self, metric: Arc<dyn Metric>) -> Self {
        Self { metric, ..self }
    }

    /// Further metrics to compute for each candidate, such as [`metric::all`](crate::metric::all).
    pub fn other_metrics(self, other_metrics: Vec<Arc<dyn Metric>>) -> Self {
        Self { other_metrics, ..self }
    }

    /// The seed of every random choice: 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Follows the work, and can cancel it.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// A ranker for the target images with these features, taken before any translation. It does not keep them. Fails
    /// if the features are too few, not finite or all alike, or the known labels or extra columns do not fit them.
    pub fn fit(&self, features: ArrayView2<f32>) -> Result<Ranker> {
        if let Clusters::Exactly(count) = self.clusters {
            check::at_least("the number of clusters", "clusters", count, 2)?;
        }
        Ranker::new(self, features.nrows(), Some(Labeller::new(features, self)?), None)
    }

    /// A ranker that scores against these labels, whatever the candidates say. Fails if there are under four labels.
    pub fn with_labels(&self, labels: PseudoLabels) -> Result<Ranker> {
        Ranker::new(self, labels.labels().len(), None, Some(labels))
    }

    /// How many clusters, from 2 to `most`, these features seem to have. It needs no candidates. Fails if the features
    /// are too few, not finite or all alike.
    pub fn estimate_clusters(&self, features: ArrayView2<f32>, most: usize) -> Result<usize> {
        Labeller::new(features, self)?.estimate_clusters(most)
    }
}
