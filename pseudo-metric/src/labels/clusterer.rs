use linfa::DatasetBase;
use linfa::traits::Fit;
use linfa_clustering::GaussianMixtureModel;
use ndarray::{ArrayView2, Axis};
use rand_xoshiro::Xoshiro256Plus;
use rand_xoshiro::rand_core::SeedableRng;
use rayon::prelude::*;

use crate::stats::row_argmax;
use crate::{Error, Result, check};

/// Groups images by their features. Its clusters, matched to classes, are the pseudo labels.
pub trait Clusterer: Send + Sync {
    /// Finds `clusters` groups among the rows of `examples`, and gives each row of `points` its group's number.
    ///
    /// The examples are drawn from the points: at most a few thousand, and some perhaps more than once.
    fn cluster(
        &self,
        examples: ArrayView2<f64>,
        points: ArrayView2<f64>,
        clusters: usize,
        seed: u64,
    ) -> Result<Vec<usize>>;
}

/// linfa's Gaussian mixture, with full covariances and a k-means start.
#[derive(Clone, Copy, Debug)]
pub struct GaussianMixture {
    /// What is added to the diagonal of each covariance.
    pub regularisation: f64,
}

impl Clusterer for GaussianMixture {
    fn cluster(
        &self,
        examples: ArrayView2<f64>,
        points: ArrayView2<f64>,
        clusters: usize,
        seed: u64,
    ) -> Result<Vec<usize>> {
        check::at_least("the examples to cluster", "rows", examples.nrows(), clusters)?;
        check::count("the points to cluster", "columns", points.ncols(), examples.ncols())?;
        if !examples.iter().chain(&points).all(|value| value.is_finite()) {
            return Err(Error::Clustering { reason: "the points hold NaN or an infinity".into() });
        }
        let fit = |clusters| {
            GaussianMixtureModel::params_with_rng(clusters, Xoshiro256Plus::seed_from_u64(seed))
                .reg_covariance(self.regularisation)
                .max_n_iterations(1000)
                .fit(&DatasetBase::from(examples))
        };
        // A component comes out empty when there are fewer distinct places than clusters, and linfa then gives up.
        let mixture = (1..clusters).rev().fold(fit(clusters), |mixture, fewer| match mixture {
            Err(linfa_clustering::GmmError::EmptyCluster(_)) => fit(fewer),
            settled => settled,
        });
        let mixture = mixture.map_err(|error| Error::Clustering { reason: error.to_string() })?;
        let batches: Vec<_> = points.axis_chunks_iter(Axis(0), 4096).collect();
        Ok(batches.par_iter().flat_map_iter(|batch| row_argmax(mixture.predict_proba(batch).view())).collect())
    }
}

/// Runs a clusterer that may be the user's, and checks its answer.
pub(super) fn run(
    clusterer: &dyn Clusterer,
    examples: ArrayView2<f64>,
    points: ArrayView2<f64>,
    clusters: usize,
    seed: u64,
) -> Result<Vec<usize>> {
    let found = clusterer.cluster(examples, points, clusters, seed)?;
    check::count("the clusterer's answer", "rows", found.len(), points.nrows())?;
    match found.iter().find(|&&cluster| cluster >= clusters) {
        Some(cluster) => Err(Error::Clustering { reason: format!("cluster {cluster} is not below {clusters}") }),
        None => Ok(found),
    }
}
