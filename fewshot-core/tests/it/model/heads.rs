use fewshot_core::ndarray::{Array2, ArrayView1, Axis, array};
use fewshot_core::validate::calibrate;
use fewshot_core::{Error, Head, Knn, ModelError, Prototypes, Support};

use super::{CLASSES, noise};

fn support(features: Array2<f32>, labels: &[usize]) -> Support {
    let classes = CLASSES[..=*labels.iter().max().unwrap()].iter().map(|&class| class.into()).collect();
    Support::new(classes, features, labels.to_vec()).unwrap()
}

fn winner(head: &dyn Head, support: &Support, query: &[f32]) -> usize {
    let scores = head.refit(support).unwrap().scores(ArrayView1::from(query).insert_axis(Axis(0))).unwrap();
    (0..scores.len()).max_by(|&a, &b| scores[[0, a]].total_cmp(&scores[[0, b]])).unwrap()
}

#[test]
fn prototypes_match_the_naive_formulas() {
    for width in [1, 31, 32, 77] {
        let random = |seed, rows| Array2::from_shape_fn((rows, width), |(i, j)| noise(seed, i * width + j));
        let (rows, queries, labels) = (random(1, 6), random(2, 3), [0, 1, 1, 2, 2, 2]);
        let centre = rows.mean_axis(Axis(0)).unwrap();
        let unit = |rows: &Array2<f32>| {
            let centred = rows - &centre;
            &centred / &centred.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1))
        };
        let squared = |rows: &Array2<f32>, queries: &Array2<f32>| {
            Array2::from_shape_fn((3, 3), |(query, class)| {
                let members: Vec<usize> = (0..6).filter(|&row| labels[row] == class).collect();
                (rows.select(Axis(0), &members).mean_axis(Axis(0)).unwrap() - queries.row(query)).pow2().sum()
            })
        };
        for (head, distances) in [
            (Prototypes::squared(), squared(&rows, &queries)),
            (Prototypes::euclidean(), squared(&rows, &queries).sqrt()),
            (Prototypes::simple_shot(), squared(&unit(&rows), &unit(&queries)).sqrt()),
        ] {
            let scores = head.refit(&support(rows.clone(), &labels)).unwrap().scores(queries.view()).unwrap();
            assert!((scores + distances).abs().iter().all(|&error| error < 1e-4), "{head:?}");
        }
    }
}

#[test]
fn the_vote_wins_and_the_best_ranked_neighbour_breaks_a_tie() {
    let line = array![[1.0], [9.0], [9.5], [3.0], [4.0], [9.1], [2.0], [5.0], [9.2]];
    let support = support(line, &[0, 0, 0, 1, 1, 1, 2, 2, 2]);
    let winners = [1, 3, 4, 5].map(|k| winner(&Knn::new(k), &support, &[0.0]));
    assert_eq!(winners, [0, 0, 1, 2]);
}

#[test]
fn a_class_of_one_image_can_win_the_vote() {
    let support = support(array![[0.0], [5.0], [6.0], [7.0], [8.0]], &[0, 1, 1, 1, 1]);
    assert_eq!(winner(&Knn::new(5), &support, &[1.0]), 0);
}

#[test]
fn a_learned_similarity_replaces_the_distance() {
    let support = support(array![[1.0, 0.0], [0.0, 5.0]], &[0, 1]);
    assert_eq!(winner(&Knn::new(1), &support, &[0.0, 0.0]), 0);
    assert_eq!(winner(&Knn::new(1).weighted_l1(vec![-1.0, -0.1], 2.0), &support, &[0.0, 0.0]), 1);
    assert!(Knn::new(1).weighted_l1(vec![-1.0], 0.0).refit(&support).is_err());
}

#[test]
fn bad_features_are_typed_errors() {
    let classes = || vec!["a".to_owned(), "b".to_owned()];
    let nan = Support::new(classes(), array![[f32::NAN], [0.0]], vec![0, 1]);
    assert!(matches!(nan, Err(Error::Model(ModelError::NotFinite(_)))));
    let empty = Support::new(classes(), array![[1.0], [0.0]], vec![0, 0]);
    assert!(matches!(empty, Err(Error::ClassTooSmall { class, .. }) if class == "b"));
    assert!(matches!(Knn::new(1).scores(array![[0.0]].view()), Err(Error::Model(ModelError::NotFitted))));
    let head = Prototypes::squared().refit(&support(array![[1.0], [0.0]], &[0, 1])).unwrap();
    assert!(matches!(head.scores(array![[0.0, 1.0]].view()), Err(Error::Model(ModelError::Shape { .. }))));
}

#[test]
fn calibration_finds_the_log_odds_of_being_right() {
    // A lead of 2 that is right four times in five.
    let scores = Array2::from_shape_fn((1000, 2), |(row, class)| if row % 2 == class { 2.0 } else { 0.0 });
    let labels: Vec<usize> = (0..1000).map(|row| (row + usize::from(row % 5 == 0)) % 2).collect();
    let (scale, loss) = calibrate(scores.view(), &labels);
    assert!((scale - 4f64.ln() / 2.0).abs() < 2e-3, "{scale}");
    assert!((loss + 0.8 * 0.8f64.ln() + 0.2 * 0.2f64.ln()).abs() < 2e-3, "{loss}");
}
