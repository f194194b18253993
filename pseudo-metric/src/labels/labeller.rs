use std::sync::Arc;

use fewshot_core::mix_seed;
use ndarray::{Array2, ArrayView2, Axis};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::discriminant::SharedGaussians;
use super::doubt::Witnesses;
use super::guide::Guide;
use super::known::LabelErrors;
use super::matching::name_by_known;
use super::neighbours::Neighbours;
use super::space::{leading, principal_components, with_columns};
use super::{Clusterer, GaussianMixture, PseudoLabels, clusterer, count, match_clusters};
use crate::accuracy::Known;
use crate::linalg::select_rows;
use crate::metric::adjusted_mutual_information;
use crate::stats::{members, one_hot, row_argmax, sample, select, shares_by_group};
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
/// A mixture would sooner split a common class than keep a rare one, so it sees no more than this many of any.
const EXAMPLES_PER_CLASS: usize = 100;
/// With one, a k-means start often puts two components in one class and none in another.
const COMPONENTS_PER_CLASS: usize = 2;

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
        let (images, seed, mut known) = (features.nrows(), params.seed, params.known_labels.clone());
        known.sort_unstable();
        known.dedup();
        if let Some(pair) = known.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(check::bad_setting("known labels", format!("they give row {} two classes", pair[0].0)));
        }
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
        let blind_labels = name_by_known(&select(&match_clusters(gain.view()), &blind.clusters), &self.known, classes);

        let (labels, stability) = match self.preset {
            Preset::Paper => (blind_labels.clone(), blind.stability),
            Preset::Guided => self.label_with_guide(&sampled, &clusters)?,
        };
        let witnesses = Witnesses {
            labels: &select(&labels, &self.sample),
            blind: &clusters,
            candidates: &sampled,
            neighbours: &self.neighbours,
            names_are_known: self.known.len() >= 2,
            stability,
        };
        let mut result = PseudoLabels { doubt: witnesses.doubt()?, labels, blind: blind_labels, classes, known: None };
        if !self.known.is_empty() {
            let amended =
                LabelErrors::new(&result.labels, &result.blind, self.points.view(), classes).amended(&self.known)?;
            let unamended = std::mem::replace(&mut result.labels, amended);
            result.known = Some(Known { pairs: self.known.clone(), unamended });
        }
        Ok(result)
    }

    /// At most `count` images without a known label whose labels would say most about these candidates.
    pub(crate) fn ask(&self, candidates: &[&Candidate], labels: &PseudoLabels, count: usize) -> Result<Vec<usize>> {
        let sampled: Vec<Candidate> = candidates.iter().map(|candidate| candidate.select(&self.sample)).collect();
        let (labels, points) = (labels.select(&self.sample)?, select_rows(self.points.view(), &self.sample));
        let errors = LabelErrors::new(&labels.labels, &labels.blind, points.view(), labels.classes);
        let known: Vec<usize> = self.known_in_sample().iter().map(|&(row, _)| row).collect();
        Ok(select(&self.sample, &errors.most_telling(&sampled, &known, count)?))
    }

    fn known_in_sample(&self) -> Vec<(usize, usize)> {
        self.known.iter().filter_map(|&(row, class)| Some((self.sample.binary_search(&row).ok()?, class))).collect()
    }

    fn cluster_blindly(&self, classes: usize) -> Result<Clustering> {
        let count = match self.clusters {
            Clusters::OnePerClass => classes,
            Clusters::Estimated => self.estimate_clusters(2 * classes)?,
            Clusters::Exactly(count) => count,
        };
        check::at_least("target features, to fill the clusters", "rows", self.sample.len(), count)?;
        let redrawn = (self.preset == Preset::Paper).then(|| self.redraw(&self.sample));
        let points = leading(self.points.view(), self.blind_dimensions);
        self.cluster(points, count, &self.sample, redrawn.as_deref(), |clusters, _| clusters)
    }

    /// Fits the mixture in the directions that best separate the guide's classes. Gives the labels and their stability.
    fn label_with_guide(&self, candidates: &[Candidate], blind: &[usize]) -> Result<(Vec<usize>, f64)> {
        let (classes, known) = (candidates[0].classes(), self.known_in_sample());
        let gaussians = SharedGaussians::new(select_rows(self.points.view(), &self.sample));
        let guide = Guide { gaussians: &gaussians, neighbours: &self.neighbours, candidates, known: &known, classes };
        let guided = guide.labels(blind)?;
        let (labels, stability) = self.label_by_mixture(&gaussians, &guided, classes)?;
        Ok((name_by_known(&labels, &self.known, classes), stability))
    }

    /// Each image gets its component's class: that which the guide gives most of the component's images.
    fn label_by_mixture(
        &self,
        gaussians: &SharedGaussians,
        guided: &[usize],
        classes: usize,
    ) -> Result<(Vec<usize>, f64)> {
        let members = members(guided.iter().copied(), classes);
        let present: Vec<usize> = (0..classes).filter(|&class| !members[class].is_empty()).collect();
        let memberships = one_hot(guided, classes).select(Axis(1), &present);
        let space = gaussians.discriminant_space(memberships.view(), self.points.view())?;
        if space.is_empty() {
            return Ok((vec![guided[0]; self.points.nrows()], 1.0));
        }
        let some = |rows: &Vec<usize>| select(rows, &sample(rows.len(), EXAMPLES_PER_CLASS, self.seed));
        let examples: Vec<usize> = members.iter().flat_map(some).map(|row| self.sample[row]).collect();
        let count = examples.len().min(COMPONENTS_PER_CLASS * present.len());
        let name = |clusters: Vec<usize>, sampled: Vec<usize>| {
            select(&row_argmax(shares_by_group(&sampled, guided, (count, classes)).view()), &clusters)
        };
        let clustering = self.cluster(space.view(), count, &examples, Some(&self.redraw(&examples)), name)?;
        Ok((clustering.clusters, clustering.stability))
    }

    /// Clusters the points by the `examples`, and again by any `others` to see how stable that is.
    ///
    /// `name` gets the clusters of some points and those of the sample, and may merge or renumber the former.
    fn cluster(
        &self,
        points: ArrayView2<f64>,
        count: usize,
        examples: &[usize],
        others: Option<&[usize]>,
        name: impl Fn(Vec<usize>, Vec<usize>) -> Vec<usize>,
    ) -> Result<Clustering> {
        let run = |examples, points_to_assign, seed| {
            clusterer::run(&*self.clusterer, select_rows(points, examples).view(), points_to_assign, count, seed)
        };
        let sampled = select_rows(points, &self.sample);
        let again = || others.map(|others| run(others, sampled.view(), mix_seed(self.seed, 0))).transpose();
        let (clusters, again) = rayon::join(|| run(examples, points.view(), self.seed), again);
        let clusters = clusters?;
        let in_sample = select(&clusters, &self.sample);
        let clusters = name(clusters, in_sample);
        let agreement = |again: Vec<usize>| {
            adjusted_mutual_information(&select(&clusters, &self.sample), &name(again.clone(), again))
        };
        Ok(Clustering { stability: again?.map_or(Ok(1.0), agreement)?, clusters, count })
    }

    /// As many rows again, drawn with replacement.
    fn redraw(&self, rows: &[usize]) -> Vec<usize> {
        let mut rng = ChaCha8Rng::seed_from_u64(mix_seed(self.seed, 1));
        rows.iter().filter_map(|_| rows.choose(&mut rng).copied()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_labels_follow_the_mixture_where_the_guide_differs() {
        // Two clusters far apart, and a guide that puts every fifth image in the wrong one.
        let truth: Vec<usize> = (0..200).map(|image| image % 2).collect();
        let feature = |(image, axis)| (truth[image] * 9) as f32 + ((image * (axis + 2)) as f32).sin();
        let labeller = Labeller::new(Array2::from_shape_fn((200, 3), feature).view(), &Default::default()).unwrap();
        let guided: Vec<usize> = (0..200).map(|image| truth[image] ^ usize::from(image % 5 == 0)).collect();
        let gaussians = SharedGaussians::new(labeller.points.clone());
        assert_eq!(labeller.label_by_mixture(&gaussians, &guided, 2).unwrap(), (truth, 1.0));
    }
}
