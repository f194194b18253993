use fewshot_core::{Confusion, Scores, expected_calibration_error};
use proptest::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    truth: Vec<usize>,
    predicted: Vec<usize>,
    confidence: Vec<f32>,
    counts: Vec<Vec<usize>>,
    accuracy: f64,
    balanced_accuracy: f64,
    per_class: Vec<[f64; 4]>,
    macro_average: [f64; 4],
    calibration_error: f64,
}

fn figures(scores: Scores) -> [f64; 4] {
    [scores.precision, scores.recall, scores.f1, scores.one_vs_rest_accuracy]
}

#[track_caller]
fn assert_close(ours: &[f64], theirs: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), theirs.len());
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= tolerance), "{ours:?} != {theirs:?}");
}

#[test]
fn figures_match_scikit_learn_and_torchmetrics() {
    let cases: Vec<Reference> = serde_json::from_str(include_str!("../fixtures/metrics.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let ours = Confusion::new(case.counts.len(), &case.truth, &case.predicted).unwrap();
        assert_eq!(ours.counts().iter().copied().collect::<Vec<_>>(), case.counts.concat());
        assert_close(&[ours.accuracy(), ours.balanced_accuracy()], &[case.accuracy, case.balanced_accuracy], 1e-12);
        let per_class: Vec<f64> = ours.per_class().into_iter().flat_map(figures).collect();
        assert_close(&per_class, case.per_class.as_flattened(), 1e-12);
        assert_close(&figures(ours.macro_average()), &case.macro_average, 1e-12);
        let right = case.truth.iter().zip(&case.predicted).map(|(truth, answer)| truth == answer);
        let error = expected_calibration_error(case.confidence.iter().copied().zip(right));
        assert_close(&[error], &[case.calibration_error], 1e-6);
    }
}

#[test]
fn labels_that_do_not_line_up_are_errors() {
    assert_eq!(Confusion::new(2, &[0, 1], &[0]).unwrap_err().to_string(), "1 predictions for 2 images");
    assert!(Confusion::new(2, &[0, 1], &[0, 2]).unwrap_err().to_string().contains("row 1 has label 2"));
}

proptest! {
    #[test]
    fn swapping_truth_and_answer_swaps_precision_and_recall(pairs in prop::collection::vec((0..5_usize, 0..5_usize), 0..40)) {
        let (a, b): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let forward = Confusion::new(5, &a, &b).unwrap().macro_average();
        let backward = Confusion::new(5, &b, &a).unwrap().macro_average();
        prop_assert_eq!(forward, Scores { precision: backward.recall, recall: backward.precision, ..backward });
        prop_assert!(figures(forward).iter().all(|figure| (0.0..=1.0).contains(figure)));
    }
}
