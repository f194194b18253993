//! Estimates how many clusters there are.

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use super::clusterer::{self, Clusterer};
use super::neighbours::Neighbours;
use crate::Result;
use crate::linalg::{product, select_rows};
use crate::stats::{argmax, mean, one_hot, sample, sizes};

/// Enough to see the clusters, and few enough for all their distances.
const MOST_POINTS: usize = 1000;

/// The count from 2 to `most` whose clusters have the highest product of silhouette and modularity.
///
/// On real features the silhouette alone favours two clusters, and the modularity of the neighbour graph alone many.
pub(super) fn estimate(clusterer: &dyn Clusterer, points: ArrayView2<f64>, most: usize, seed: u64) -> Result<usize> {
    let points = select_rows(points, &sample(points.nrows(), MOST_POINTS, seed));
    let neighbours = Neighbours::new(points.view(), false);
    let products = product(points.view(), points.t());
    let squares = products.diag();
    let distances = (&squares + &squares.insert_axis(Axis(1)) - &products * 2.0).mapv(|square| square.max(0.0).sqrt());
    let quality = |count| {
        let clusters = clusterer::run(clusterer, points.view(), points.view(), count, seed)?;
        let (linked, chance) = neighbours.agreement(&clusters, count);
        Ok(silhouette(&distances, &clusters, count).max(0.0) * (linked - chance))
    };
    let counts = 2..most.min(points.nrows() / 2).max(2) + 1;
    Ok(2 + argmax(counts.into_par_iter().map(quality).collect::<Result<Vec<f64>>>()?))
}

fn silhouette(distances: &Array2<f64>, clusters: &[usize], count: usize) -> f64 {
    let (sums, sizes) = (product(distances.view(), one_hot(clusters, count).view()), sizes(clusters, count));
    mean(sums.rows().into_iter().zip(clusters).map(|(sums, &own)| {
        let within = sums[own] / (sizes[own] - 1) as f64;
        let others = (0..count).filter(|&other| other != own && sizes[other] > 0);
        let nearest = others.map(|other| sums[other] / sizes[other] as f64).fold(f64::INFINITY, f64::min);
        let width = (nearest - within) / nearest.max(within);
        // A point alone in its cluster, or in the only cluster, counts as 0.
        if width.is_finite() { width } else { 0.0 }
    }))
}
