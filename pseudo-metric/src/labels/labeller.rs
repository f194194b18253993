use std::sync::Arc;

use fewshot_core::mix_seed;
use ndarray::{Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::discriminant::SharedGaussians;
use super::guide::Guide;
use super::neighbours::Neighbours;
use super::space::{leading, principal_components, with_columns};
use super::{Clusterer, Doubt, GaussianMixture, PseudoLabels, clusterer, count, match_clusters};
use crate::linalg::select_rows;
use crate::metric::adjusted_mutual_information;
use crate::stats::{one_hot, sample, select, shares_by_group};
use crate::{Candidate, Clusters, Metric, Preset, RankerParams, Result, check};

/// Everything is fitted on at most this many images, and then applied to all.
const MOST_EXAMPLES: usize = 4000;
const PAPER_DIMENSIONS: usize = 32;
const MOST_DIMENSIONS: usize = 128;
/// With fewer images for each dimension, the Gaussians would learn any labelling by heart.
const IMAGES_PER_DIMENSION: usize = 8;
const NEIGHBOUR_DIMENSIONS: usize = 64;
const BLIND_DIMENSIONS: usize = 16;
/// Wider features are taken for a network's, whose direction says more than their length.
const WIDEST_UNNORMALISED: usize = 32;
const EXAMPLES_PER_CLASS: usize = 50;
/// What a labelled image adds to the gain of a match. Two can overrule the candidates; one, which may be a stray, cannot.
const KNOWN_LABEL_GAIN: f64 = 1.5;

/// The target images, reduced once, ready to be labelled for any set of candidates.
pub(crate) struct Labeller {
    points: Array2<f64>,
    /// The rows that things are fitted on, in order.
    sample: Vec<usize>,
    neighbours: Neighbours,
    blind_dimensions: usize,
    clusterer: Arc<dyn Clusterer>,
    known: Vec<(usize, usize)>,
    preset: Preset,
    clusters: Clusters,
    seed: u64,
}

/// Each image's cluster, and how well a second fit on other examples agreed.
struct Clustering {
    clusters: Vec<usize>,
    count: usize,
    stability: f64,
}

impl Labeller {
    pub(crate) fn new(features: ArrayView2<f32>, params: &RankerParams) -> Result<Self> {
        let (images, seed, known) = (features.nrows(), params.seed, params.known_labels.clone());
        check::features("target features", features)?;
        let last_known = known.iter().map(|&(row, _)| row + 1).max().unwrap_or(0);
        check::at_least("target features, to have every labelled image", "rows", images, last_known)?;
        let mut rows = sample(images, MOST_EXAMPLES, seed);
        rows.extend(select(&known, &sample(known.len(), MOST_EXAMPLES, seed)).iter().map(|&(row, _)| row));
        rows.sort_unstable();
        rows.dedup();

        let (dimensions, mut blind_dimensions, normalise, regularisation) = match params.preset {
            Preset::Paper => (PAPER_DIMENSIONS, PAPER_DIMENSIONS, false, 1e-6),
            Preset::Guided => {
                let dimensions = (images / IMAGES_PER_DIMENSION).clamp(BLIND_DIMENSIONS, MOST_DIMENSIONS);
                // Its spaces have unit variance, so half of that keeps a component from closing on a few points.
                (dimensions, BLIND_DIMENSIONS, features.ncols() > WIDEST_UNNORMALISED, 0.5)
            }
        };
        let mut points = principal_components(features, &rows, dimensions, normalise, seed)?;
        if let Some(columns) = &params.extra_columns {
            check::count("extra columns", "rows", columns.nrows(), images)?;
            check::features("extra columns", columns.view())?;
            points = with_columns(points, columns.view());
            blind_dimensions += columns.ncols();
        }
        let near = select_rows(leading(points.view(), NEIGHBOUR_DIMENSIONS), &rows);
        Ok(Self {
            neighbours: Neighbours::new(near.view(), normalise),
            clusterer: params.clusterer.clone().unwrap_or_else(|| Arc::new(GaussianMixture { regularisation })),
            preset: params.preset,
            clusters: params.clusters,
            sample: rows,
            points,
            blind_dimensions,
            known,
            seed,
        })
    }

    pub(crate) fn estimate_clusters(&self, most: usize) -> Result<usize> {
        count::estimate(&*self.clusterer, leading(self.points.view(), self.blind_dimensions), most, self.seed)
    }

    /// Labels the images with the help of one or more candidates, which have a row for each.
    pub(crate) fn label(&self, candidates: &[&Candidate], metric: &dyn Metric) -> Result<PseudoLabels> {
        let classes = candidates[0].classes();
        check::labels("known labels", self.known.iter().map(|&(_, class)| class), classes)?;
        let sampled: Vec<Candidate> = candidates.iter().map(|candidate| candidate.select(&self.sample)).collect();

        let blind = self.cluster_blindly(classes)?;
        let clusters = select(&blind.clusters, &self.sample);
        let gains = sampled.iter().map(|candidate| metric.matching_gain(candidate, &clusters, blind.count));
        let gain = gains.fold(Array2::zeros((blind.count, classes)), |sum, gain| sum + gain) / sampled.len() as f64;
        let blind_labels = self.name_clusters(&blind, gain);

        let (labels, stability) = match self.preset {
            Preset::Paper => (blind_labels.clone(), blind.stability),
            Preset::Guided => self.label_with_guide(&sampled, &select(&blind_labels, &self.sample))?,
        };
        let doubt = Doubt::find(&select(&labels, &self.sample), &sampled, &self.neighbours, stability);
        Ok(PseudoLabels { labels, blind: blind_labels, classes, doubt })
    }

    fn cluster_blindly(&self, classes: usize) -> Result<Clustering> {
        let count = match self.clusters {
            Clusters::OnePerClass => classes,
            Clusters::Estimated => self.estimate_clusters(2 * classes)?,
            Clusters::Exactly(count) => count,
        };
        check::at_least("target features, to fill the clusters", "rows", self.sample.len(), count)?;
        let redrawn = (self.preset == Preset::Paper).then(|| self.draw(&[&self.sample], self.sample.len(), 1));
        self.cluster(leading(self.points.view(), self.blind_dimensions), count, &self.sample, redrawn.as_deref())
    }

    /// Clusters in the space that best separates the guide's classes. Gives the labels and their stability.
    fn label_with_guide(&self, candidates: &[Candidate], blind: &[usize]) -> Result<(Vec<usize>, f64)> {
        let classes = candidates[0].classes();
        let gaussians = SharedGaussians::new(select_rows(self.points.view(), &self.sample));
        let in_sample = |&(row, class)| Some((self.sample.binary_search(&row).ok()?, class));
        let known: Vec<_> = self.known.iter().filter_map(in_sample).collect();
        let guide = Guide { gaussians: &gaussians, neighbours: &self.neighbours, candidates, known: &known, classes };
        let guided = guide.labels(blind)?;

        let mut members = vec![Vec::new(); classes];
        guided.iter().zip(&self.sample).for_each(|(&class, &row)| members[class].push(row));
        let present: Vec<usize> = (0..classes).filter(|&class| !members[class].is_empty()).collect();
        let memberships = one_hot(&guided, classes).select(Axis(1), &present);
        let space = gaussians.discriminant_space(memberships.view(), self.points.view())?;
        if space.is_empty() {
            return Ok((vec![guided[0]; self.points.nrows()], 1.0));
        }
        // A mixture would sooner split a common class than keep a rare one, so it sees as many examples of each.
        let members: Vec<&[usize]> = present.iter().map(|&class| &members[class][..]).collect();
        let [examples, others] = [2, 3].map(|stream| self.draw(&members, EXAMPLES_PER_CLASS, stream));
        let clustering = self.cluster(space.view(), present.len(), &examples, Some(&others))?;
        let (clusters, count) = (select(&clustering.clusters, &self.sample), clustering.count);
        // Precision times recall: by recall alone, a class of one image could claim the large cluster around it.
        let recalls = shares_by_group(&guided, &clusters, (classes, count));
        let gain = shares_by_group(&clusters, &guided, (count, classes)) * recalls.t();
        Ok((self.name_clusters(&clustering, gain), clustering.stability))
    }

    fn cluster(
        &self,
        points: ArrayView2<f64>,
        count: usize,
        examples: &[usize],
        others: Option<&[usize]>,
    ) -> Result<Clustering> {
        let run = |examples, points_to_assign, seed| {
            clusterer::run(&*self.clusterer, select_rows(points, examples).view(), points_to_assign, count, seed)
        };
        let sampled = select_rows(points, &self.sample);
        let again = || others.map(|others| run(others, sampled.view(), mix_seed(self.seed, 0))).transpose();
        let (clusters, again) = rayon::join(|| run(examples, points.view(), self.seed), again);
        let clusters = clusters?;
        let agreement = |again: Vec<usize>| adjusted_mutual_information(&select(&clusters, &self.sample), &again);
        Ok(Clustering { stability: again?.map_or(Ok(1.0), agreement)?, clusters, count })
    }

    /// Draws as many rows from each group, with replacement.
    fn draw(&self, groups: &[&[usize]], each: usize, stream: u64) -> Vec<usize> {
        let mut rng = ChaCha8Rng::seed_from_u64(mix_seed(self.seed, stream));
        let draws = groups.iter().flat_map(|group| std::iter::repeat_n(group, each));
        draws.filter_map(|group| group.choose(&mut rng).copied()).collect()
    }

    /// Each image's class: that matched to its cluster, unless it is known.
    fn name_clusters(&self, clustering: &Clustering, mut gain: Array2<f64>) -> Vec<usize> {
        self.known.iter().for_each(|&(row, class)| gain[[clustering.clusters[row], class]] += KNOWN_LABEL_GAIN);
        let mut labels = select(&match_clusters(gain.view()), &clustering.clusters);
        self.known.iter().for_each(|&(row, class)| labels[row] = class);
        labels
    }
}
