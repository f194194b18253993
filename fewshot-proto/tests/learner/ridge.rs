use fewshot_core::ndarray::{Array1, Array2, ArrayView1, Axis, array};
use fewshot_core::{Head, Support, mix_seed};
use fewshot_proto::{Device, Registry, Ridge};

fn random(seed: u64, rows: usize, columns: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, columns), |(i, j)| {
        (mix_seed(seed, (i * columns + j) as u64) % 2001) as f32 / 1000.0 - 1.0
    })
}

fn support(features: &Array2<f32>, labels: &[usize]) -> Support {
    let classes = (0..=*labels.iter().max().unwrap()).map(|class| class.to_string()).collect();
    Support::new(classes, features.clone(), labels.to_vec()).unwrap()
}

/// Weighted kernel ridge regression, by Gauss-Jordan elimination.
fn naive(rows: &Array2<f32>, labels: &[usize], queries: &Array2<f32>, penalty: f64, gamma: Option<f64>) -> Array2<f64> {
    let (rows, queries, n) = (rows.mapv(f64::from), queries.mapv(f64::from), labels.len());
    let classes = labels.iter().max().unwrap() + 1;
    let size = |class| labels.iter().filter(|&&label| label == class).count();
    let shares: Array1<f64> = labels.iter().map(|&label| 1.0 / (classes * size(label)) as f64).collect();
    let centre = shares.dot(&rows);
    let variance = shares.dot(&(&rows - &centre).pow2().sum_axis(Axis(1)));
    let kernel = |a: ArrayView1<f64>, b: ArrayView1<f64>| match gamma {
        Some(gamma) => (-gamma * (&a - &b).pow2().sum() / variance).exp(),
        None => (&a - &centre).dot(&(&b - &centre)) / variance,
    };
    let mut system = Array2::from_shape_fn((n, n + classes), |(i, j)| match j.checked_sub(n) {
        Some(class) => 5.0 * (f64::from(labels[i] == class) - 1.0 / classes as f64),
        None => kernel(rows.row(i), rows.row(j)) + f64::from(i == j) * penalty / (shares[i] * n as f64),
    });
    for pivot in 0..n {
        let unit = &system.row(pivot) / system[[pivot, pivot]];
        system.outer_iter_mut().for_each(|mut row| row.scaled_add(-row[pivot], &unit));
        system.row_mut(pivot).assign(&unit);
    }
    let score = |(query, class)| (0..n).map(|i| kernel(queries.row(query), rows.row(i)) * system[[i, n + class]]).sum();
    Array2::from_shape_fn((queries.nrows(), classes), score)
}

#[test]
fn ridge_matches_naive_elimination_before_and_after_saving() {
    let mut registry = Registry::default();
    fewshot_proto::register(&mut registry, &Device::Cpu);
    for (images, width) in [(4, 1), (9, 40), (150, 7)] {
        let (rows, queries) = (random(1, images, width) * 30.0 + 5.0, random(2, 6, width) * 30.0);
        let labels: Vec<usize> = (0..images).map(|image| if image == 0 { 2 } else { image % 2 }).collect();
        for (head, gamma) in [(Ridge::linear(0.1), None), (Ridge::gaussian(0.1, 0.5), Some(0.5))] {
            let head = head.refit(&support(&rows, &labels)).unwrap();
            let scores = head.scores(queries.view()).unwrap();
            let errors = (scores.mapv(f64::from) - naive(&rows, &labels, &queries, 0.1, gamma)).abs();
            assert!(errors.iter().all(|&error| error < 1e-2), "{errors}");
            let loaded = registry.load::<dyn Head>(&head.to_part().unwrap()).unwrap();
            assert_eq!(loaded.scores(queries.view()).unwrap(), scores);
        }
    }
}

#[test]
fn the_fit_on_landmarks_matches_the_exact_one() {
    // Repeating every row, with as many times the penalty, poses the same problem.
    let (rows, queries) = (random(3, 101, 5), random(4, 20, 5));
    let labels: Vec<usize> = rows.outer_iter().map(|row| usize::from(row[0] * row[1] + row[2] > 0.3)).collect();
    let repeated = rows.select(Axis(0), &Vec::from_iter((0..1414).map(|row| row % 101)));
    for (head, gamma) in [(Ridge::linear(1.4), None), (Ridge::gaussian(1.4, 0.5), Some(0.5))] {
        let head = head.refit(&support(&repeated, &labels.repeat(14))).unwrap();
        assert!(head.to_part().unwrap().tensor("landmarks").unwrap().shape[0] <= 1280);
        let errors = head.scores(queries.view()).unwrap().mapv(f64::from) - naive(&rows, &labels, &queries, 0.1, gamma);
        assert!(errors.iter().all(|error| error.abs() < 2e-2), "{errors}");
    }
}

#[test]
fn constant_features_score_evenly_and_bad_settings_are_refused() {
    let support = support(&array![[1.0], [1.0]], &[0, 1]);
    let head = Ridge::linear(0.1).refit(&support).unwrap();
    assert_eq!(head.scores(array![[3.0]].view()).unwrap(), array![[0.0, 0.0]]);
    assert!(
        head.scores(array![[3.0, 1.0]].view()).is_err() && Ridge::linear(0.1).scores(array![[3.0]].view()).is_err()
    );
    assert!(Ridge::linear(0.0).refit(&support).is_err() && Ridge::gaussian(0.1, f32::NAN).refit(&support).is_err());
}
