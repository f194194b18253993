use bhtsne::{Neighbor, tSNE};
use ndarray::{Array2, ArrayView2, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::{Error, Result};

const PERPLEXITY: f32 = 30.0;
const EPOCHS: usize = 600;

/// A place on a plane for each row, near those of its neighbours. It takes quadratic time: pass a few thousand at most.
pub(super) fn tsne(features: ArrayView2<f32>) -> Result<Vec<(f64, f64)>> {
    let count = features.nrows();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut places: Vec<f32> = (0..2 * count).map(|_| rng.random_range(-1e-4..1e-4)).collect();
    if count > 2 {
        let neighbours = neighbours(features, (3 * PERPLEXITY as usize).min(count - 1));
        // bhtsne panics unless there are three times as many other points as the perplexity.
        let perplexity = PERPLEXITY.min((count - 1) as f32 / 3.01);
        // Its sums depend on the number of threads, and the smallest difference grows into another map.
        let one_thread = ThreadPoolBuilder::new().num_threads(1).build().map_err(|error| Error::Other(error.into()))?;
        places = one_thread.install(|| {
            let mut tsne = tSNE::<f32, _>::new(&neighbours);
            tsne.perplexity(perplexity).epochs(EPOCHS).initial_embedding(places);
            tsne.barnes_hut_with_neighbors(0.5, &neighbours).embedding()
        });
    }
    Ok(places.chunks(2).map(|place| (place[0].into(), place[1].into())).collect())
}

/// Each row's nearest others, from one matrix product: a tree is no help in thousands of dimensions.
fn neighbours(features: ArrayView2<f32>, wanted: usize) -> Vec<Vec<Neighbor<f32>>> {
    let mut centred: Array2<f32> = &features - &features.mean_axis(Axis(0)).expect("there are rows");
    // At one scale, the search for each point's bandwidth always ends.
    centred /= centred.fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let norms = centred.map_axis(Axis(1), |row| row.dot(&row));
    let scale = norms.mean().unwrap_or(1.0).max(f32::MIN_POSITIVE);
    let blocks: Vec<_> = centred.axis_chunks_iter(Axis(0), 128).collect();
    let products: Vec<_> = blocks.par_iter().map(|block| block.dot(&centred.t())).collect();
    let nearest = |(row, products): (usize, ndarray::ArrayView1<f32>)| {
        let distance = |index: usize| ((norms[row] + norms[index] - 2.0 * products[index]).max(0.0) / scale).sqrt();
        let others = (0..norms.len()).filter(|&index| index != row);
        let mut others: Vec<_> = others.map(|index| Neighbor { index, distance: distance(index) }).collect();
        others.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        others[..wanted].to_vec()
    };
    products.iter().flat_map(Array2::outer_iter).enumerate().map(nearest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clusters(count: usize, scale: f32) -> Array2<f32> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        Array2::from_shape_fn((count, 12), |(row, column)| {
            scale * (rng.random::<f32>() + if column == row % 3 { 5.0 } else { 0.0 })
        })
    }

    #[test]
    fn clusters_stay_together_at_any_scale() {
        for (count, scale) in [(12, 1.0), (150, 1e-12), (150, 1e12)] {
            let places = tsne(clusters(count, scale).view()).unwrap();
            for (row, here) in places.iter().enumerate() {
                let distance = |other: &usize| (places[*other].0 - here.0).hypot(places[*other].1 - here.1);
                let others = (0..count).filter(|&other| other != row);
                assert_eq!(others.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap() % 3, row % 3);
            }
        }
    }

    #[test]
    fn few_or_identical_rows_get_finite_places() {
        for (count, scale) in (1..8).chain(90..93).flat_map(|count| [(count, 1.0), (count, 0.0)]) {
            let places = tsne(clusters(count, scale).view()).unwrap();
            assert_eq!(places.iter().filter(|(x, y)| x.is_finite() && y.is_finite()).count(), count, "scale {scale}");
        }
    }

    #[test]
    fn the_thread_count_changes_nothing() {
        let pool = |threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let features = clusters(300, 1.0);
        assert!(
            pool(1).install(|| tsne(features.view()).unwrap()) == pool(3).install(|| tsne(features.view()).unwrap())
        );
    }
}
