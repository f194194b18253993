//! Against scikit-learn, SciPy and torchmetrics (see `fixtures/reference.py`), and against brute force.

use fewshot_core::augment::Pixels;
use fewshot_core::{Image, Memory};
use proptest::prelude::*;
use pseudo_metric::metric::{self, Fid, FidStatistics, InceptionScore, Kid, Mmd};
use pseudo_metric::ndarray::{Array2, ArrayView2, Axis, s};
use pseudo_metric::{Blobs, Candidate, Correlation, PseudoLabels, match_clusters};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::scene::noise;

fn reference(part: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../fixtures/reference.json")).unwrap()[part].take()
}

fn list<T: DeserializeOwned>(value: &Value) -> Vec<T> {
    Vec::deserialize(value).unwrap()
}

fn matrix(value: &Value) -> Array2<f32> {
    let rows: Vec<Vec<f32>> = list(value);
    Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap()
}

#[track_caller]
fn assert_close(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance * expected.abs(), "{what}: {found}, but expected {expected}");
}

fn assert_all_close(what: &str, found: &[f64], expected: &Value) {
    found.iter().zip(list(expected)).for_each(|(&found, expected)| assert_close(what, found, expected, 1e-6));
}

fn assert_scores(case: &Value, source: Option<ArrayView2<f32>>, labels: &PseudoLabels, candidate: &Candidate) {
    let metrics = metric::all(source).unwrap();
    for (name, expected) in case["scores"].as_object().unwrap() {
        let metric = metrics.iter().find(|metric| metric.name() == name).unwrap();
        assert_close(name, labels.score(&**metric, candidate).unwrap(), expected.as_f64().unwrap(), 1e-6);
    }
}

#[test]
fn metrics_of_predictions() {
    for case in list::<Value>(&reference("predictions")) {
        let candidate = Candidate::new("", matrix(&case["sixteenths"]) / 16.0).unwrap();
        let labels = PseudoLabels::new(list(&case["labels"]), candidate.classes()).unwrap();
        assert_scores(&case, None, &labels, &candidate);
        let (mean, deviation) = InceptionScore { shuffle: None, ..Default::default() }.of(&candidate);
        assert_all_close("is", &[mean, deviation], &case["is"]);
        assert_eq!(
            labels.confusion(&candidate).unwrap().counts().mapv(|count| count as f32),
            matrix(&case["confusion"])
        );
    }
}

#[test]
fn distances_between_features() {
    for case in list::<Value>(&reference("distances")) {
        let (source, other) = (matrix(&case["source"]) / 16.0, matrix(&case["other"]) / 16.0);
        let labels = PseudoLabels::new(vec![0; other.nrows()], 2).unwrap();
        let candidate = Candidate::new("", Array2::zeros((other.nrows(), 1))).unwrap().with_features(other).unwrap();
        assert_scores(&case, Some(source.view()), &labels, &candidate);
    }
}

#[test]
fn correlations() {
    for case in list::<Value>(&reference("correlations")) {
        let found = Correlation::new(&list(&case["x"]), &list(&case["y"])).unwrap();
        assert_all_close(
            "correlation",
            &[found.r_squared, found.pearson, found.spearman, found.kendall],
            &case["figures"],
        );
    }
    assert!(Correlation::new(&[0.1; 3], &[1.0, 2.0, 3.0]).unwrap().pearson.is_nan());
}

#[test]
fn blobs_of_either_shade() {
    let case = reference("blobs");
    for (background, blob) in [(7000, 7050), (900, 30)] {
        let levels = matrix(&case["mask"]).iter().map(|&inside| if inside > 0.0 { blob } else { background }).collect();
        let frames = [levels, vec![background; 450]].map(|levels| Image::new(25, 18, 1, Pixels::U16(levels)).unwrap());
        let frames = Memory::unlabelled(frames);
        let columns = Blobs::fit(&frames).unwrap().columns(&frames, &Default::default()).unwrap().mapv(f64::from);
        assert_all_close("blobs", &columns.row(0).to_vec(), &case["figures"]);
        assert_eq!(columns.row(1).to_vec(), [0.0; 3]);
    }
}

#[test]
fn fid_statistics_accumulate_merge_and_survive_saving() {
    let (source, other) = (noise((700, 12), 0) + 100.0, noise((300, 12), 1) * 1.5 + 100.2);
    let whole = Fid::new(source.view()).unwrap();
    let [mut first, second] = [s![..401, ..], s![401.., ..]].map(|part| {
        let mut statistics = FidStatistics::default();
        source.slice(part).axis_chunks_iter(Axis(0), 5).for_each(|batch| statistics.add(batch).unwrap());
        statistics
    });
    first.merge(second).unwrap();
    let folder = tempfile::tempdir().unwrap();
    first.save(folder.path().join("source.npy")).unwrap();
    let loaded = FidStatistics::load(folder.path().join("source.npy")).unwrap();
    assert_eq!(loaded.count(), 700);
    let pieced = Fid::from_statistics(loaded).unwrap();
    assert_close("fid", pieced.distance(other.view()).unwrap(), whole.distance(other.view()).unwrap(), 1e-9);
    assert!(pieced.distance(source.view()).unwrap() < 1e-9);
    assert!(whole.distance(noise((9, 5), 0).view()).is_err());
}

#[test]
fn fid_of_a_shifted_set_is_the_squared_shift_at_sizes_that_are_split_up() {
    for rows in [550, 700] {
        let source = noise((rows, 600), 0);
        assert_close("fid", Fid::new(source.view()).unwrap().distance((&source + 0.5).view()).unwrap(), 150.0, 1e-6);
    }
}

#[test]
fn kid_equals_the_sum_over_all_pairs_or_estimates_it() {
    let mean = |a: &Array2<f32>, b: Option<&Array2<f32>>| {
        let other = b.unwrap_or(a).column(0).to_vec();
        let cube = |x: f32, y: f32| (f64::from(x) * f64::from(y) + 1.0).powi(3);
        let total: f64 = a.iter().map(|&x| other.iter().map(|&y| cube(x, y)).sum::<f64>()).sum();
        let (own, pairs): (f64, _) = (a.iter().map(|&x| cube(x, x)).sum(), a.len() * other.len());
        if b.is_some() { total / pairs as f64 } else { (total - own) / (pairs - a.len()) as f64 }
    };
    for (rows, other_rows, tolerance) in [(2100, 1300, 1e-6), (11_500, 10_500, 0.01)] {
        let (a, b) = (noise((rows, 1), 0), noise((other_rows, 1), 1) + 0.5);
        let expected = mean(&a, None) + mean(&b, None) - 2.0 * mean(&a, Some(&b));
        assert_close("kid", Kid::new(a.view()).unwrap().distance(b.view()).unwrap(), expected, tolerance);
    }
}

#[test]
fn the_gaussian_mmd_ignores_a_common_offset() {
    let (a, b) = (noise((1100, 8), 0), noise((1100, 8), 1) + 0.5);
    let at = |offset: f32| Mmd::gaussian((&a + offset).view()).unwrap().distance((&b + offset).view()).unwrap();
    assert_close("mmd", at(7000.0), at(0.0), 1e-4);
}

/// The highest total of one entry from each row, no two from one column.
fn brute_force(gain: ArrayView2<f64>, used: u32) -> f64 {
    let free = (0..gain.ncols()).filter(|column| used & (1 << column) == 0);
    let total = |column| gain[[0, column]] + brute_force(gain.slice(s![1.., ..]), used | 1 << column);
    if gain.nrows() == 0 { 0.0 } else { free.map(total).fold(f64::MIN, f64::max) }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn the_matching_equals_brute_force(classes in 1..=7_usize, missing in 0..3_usize, tied: bool, seed: u64) {
        let clusters = classes.saturating_sub(missing).max(1);
        let gain = noise((clusters, classes), seed).mapv(|gain| f64::from(if tied { gain.round() } else { gain }));
        let matched = match_clusters(gain.view());
        prop_assert_eq!(matched.iter().collect::<std::collections::HashSet<_>>().len(), clusters);
        let total: f64 = matched.iter().enumerate().map(|(cluster, &class)| gain[[cluster, class]]).sum();
        prop_assert!((total - brute_force(gain.view(), 0)).abs() < 1e-9);
    }
}
