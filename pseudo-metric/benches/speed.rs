//! Times ranking, FID and KID, and prints a JSON line for each, as the peers' script does.
//!
//! `cargo bench -p pseudo-metric --bench speed -- [rank] [fid] [kid] [large]`; the default is all of them.

use std::hint::black_box;
use std::time::Instant;

use pseudo_metric::metric::{Fid, Kid};
use pseudo_metric::ndarray::{Array2, s};
use pseudo_metric::{Candidate, Ranker, Ranking, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

const WIDTH: usize = 2048;

/// Prints the median time of `repeats` runs.
fn report<T>(work: &str, repeats: usize, mut run: impl FnMut() -> Result<T>) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..repeats {
        let start = Instant::now();
        black_box(run()?);
        times.push(start.elapsed());
    }
    times.sort();
    println!("{}", json!({"work": work, "peer": "ours", "ms": times[repeats / 2].as_micros() as f64 / 1e3}));
    Ok(())
}

fn uniform(rows: usize, rng: &mut ChaCha8Rng) -> Array2<f32> {
    Array2::from_shape_simple_fn((rows, WIDTH), || rng.random())
}

/// Ranks candidates of rising quality for images whose classes come in turn.
fn rank(features: &Array2<f32>, classes: usize, candidates: usize) -> Result<Ranking> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut ranker = Ranker::params().fit(features.view())?;
    for number in 0..candidates {
        let lead = 0.2 + 0.6 * number as f32 / candidates as f32;
        let weight = |(image, class)| rng.random::<f32>() + if image % classes == class { lead } else { 0.0 };
        let mut probabilities = Array2::from_shape_fn((features.nrows(), classes), weight);
        probabilities.rows_mut().into_iter().for_each(|mut row| row /= row.sum());
        ranker.add(Candidate::new(number.to_string(), probabilities)?)?;
    }
    ranker.rank()
}

fn clustered(images: usize, classes: usize, rng: &mut ChaCha8Rng) -> Array2<f32> {
    let (mut features, centres) = (uniform(images, rng), uniform(classes, rng));
    (0..images).for_each(|image| features.row_mut(image).scaled_add(0.2, &centres.row(image % classes)));
    features
}

fn main() -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let wants = |group: &str| chosen.is_empty() || chosen.iter().any(|name| name == group);
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for n in [1000, 10000] {
        let (mut a, b) = (uniform(n, &mut rng), uniform(n, &mut rng));
        a.slice_mut(s![..;2, ..]).mapv_inplace(|value| value + 0.5);
        if wants("rank") {
            // The peer only fits its mixture, while this is the whole ranking of 31 candidates.
            report(&format!("gmm k=2 {n}x2048 full covariance"), 5, || rank(&a, 2, 31))?;
        }
        if wants("fid") {
            report(&format!("fid {n}x2048"), 3, || Fid::new(a.view())?.distance(b.view()))?;
        }
        if wants("kid") {
            report(&format!("kid {n}x2048, 100 subsets of 1000"), 3, || Kid::new(a.view())?.distance(b.view()))?;
        }
    }
    if wants("rank") {
        let features = clustered(1000, 10, &mut rng);
        report("rank 31 candidates, 10 classes, 1000x2048", 5, || rank(&features, 10, 31))?;
    }
    if wants("large") {
        let features = clustered(100_000, 20, &mut rng);
        report("rank 100 candidates, 20 classes, 100000x2048", 1, || rank(&features, 20, 100))?;
    }
    Ok(())
}
