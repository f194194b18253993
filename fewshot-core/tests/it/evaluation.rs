use std::sync::Arc;

use fewshot_core::ndarray::Array2;
use fewshot_core::report::{Chart, Mark, Page};
use fewshot_core::sample::Episodes;
use fewshot_core::{
    Classifier, Dataset, Error, Evaluation, Memory, Model, Progress, Prototypes, classify_each, episodic_accuracy,
    labels, mix_seed,
};

use crate::classes_of;
use crate::scenes::{Quarters, deep, model, scene, scenes};

fn evaluate(model: &Model, test: &dyn Dataset) -> Evaluation {
    Evaluation::of_model(model, test, &Progress::default()).unwrap()
}

#[test]
fn classes_are_matched_by_name() {
    // The model's first class is missing, `b` is in capitals, one image of `c` is filed under it, and `a new one` was never learnt.
    let filed = [(2, "c"), (1, "B"), (2, "B"), (2, "c"), (3, "a new one")];
    let test = Memory::new(filed.into_iter().zip(900..).map(|((state, class), seed)| (scene(state, seed), class)));
    let result = evaluate(&model(), &test);
    let classes: Vec<_> =
        result.classes.iter().map(|c| (c.class.as_str(), c.known, c.images, c.scores.recall)).collect();
    assert_eq!(classes, [("a", true, 0, 0.0), ("b", true, 2, 0.5), ("c", true, 2, 1.0), ("a new one", false, 1, 0.0)]);
    assert_eq!((result.accuracy, result.balanced_accuracy), (0.6, 0.5));
    assert_eq!((result.unknown_share, result.classes[3].unknown_share), (0.0, 1.0));
    assert_eq!(result.warnings().len(), 2);

    let plain = Evaluation::new(&model(), &test, &Progress::default()).unwrap();
    assert_eq!((plain.confusion, plain.predictions), (result.confusion, result.predictions));
    let strangers = Evaluation::new(&model(), &classes_of(&[1, 1]), &Progress::default());
    assert!(matches!(strangers, Err(Error::NoSharedClass { .. })));
}

#[test]
fn copies_of_training_images_are_named_and_left_out() {
    let train = scenes(20, 0);
    let test = Memory::new([(scene(0, 900), "a"), (train.image(25).unwrap(), "b"), (scene(0, 901), "b")]);
    let result = evaluate(&model(), &test);
    let copies: Vec<_> = result.copies.iter().map(|c| (c.image.as_str(), c.training_image.as_str(), c.exact)).collect();
    assert_eq!(copies, [("image 1", "image 25", true)]);
    assert_eq!((result.balanced_accuracy, result.balanced_accuracy_without_copies), (0.75, Some(0.5)));
}

#[test]
fn an_image_that_the_model_refuses_is_named() {
    let test = Memory::new([(scene(0, 1), "a"), (deep(&scene(0, 2)), "a"), (scene(1, 3), "b")]);
    let model = model();
    let error = Evaluation::of_model(&model, &test, &Progress::default()).unwrap_err().to_string();
    assert!(error.starts_with("image 1: the frame is 16"), "{error}");
    let answers =
        classify_each(&model, &test).map(|answer| answer.map_or_else(|e| e.to_string(), |answer| answer.class));
    assert_eq!(answers.collect::<Vec<_>>(), ["a", &error, "b"]);
}

#[test]
fn episodic_accuracy_matches_a_naive_nearest_neighbour() {
    let data = classes_of(&[9, 9, 9, 9]);
    let labels = labels(&data).unwrap();
    let value = |index: usize| labels[index] as f32 + (mix_seed(3, index as u64) % 100_000) as f32 / 40_000.0;
    let episodes = Episodes::new(&data, 3, 1, 4).unwrap();
    let naive = (0..50).map(|n| {
        let episode = episodes.draw(mix_seed(8, n));
        let right = |query: &usize| {
            let gap = |shot: &usize| (value(*shot) - value(*query)).abs();
            labels[episode.support.concat().into_iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap()]
                == labels[*query]
        };
        episode.queries.concat().into_iter().filter(right).count() as f64 / 12.0
    });
    let naive = fewshot_core::ndarray::Array1::from_iter(naive);
    let features = Array2::from_shape_fn((36, 1), |(index, _)| value(index));
    let ours = episodic_accuracy(&Prototypes::euclidean(), features.view(), &episodes, 50, 8).unwrap();
    assert!((ours.mean - naive.mean().unwrap()).abs() < 1e-12 && (0.4..0.9).contains(&ours.mean));
    assert!((ours.margin - 1.96 * naive.std(1.0) / 50_f64.sqrt()).abs() < 1e-12);
}

fn report(model: &Model, test: &dyn Dataset) -> Page {
    Page::new("Report").evaluation(model, test, &evaluate(model, test), &Progress::default()).unwrap()
}

#[test]
fn the_smallest_report_keeps_names_as_text() {
    let names = ["<b>O₂ & \"air\"", "bell\u{7}</svg>"];
    let train = Memory::new([(scene(0, 0), names[0]), (scene(1, 1), names[1])]);
    let model = Model::params(Arc::new(Quarters), Prototypes::euclidean()).fit(&train).unwrap();
    assert_eq!(model.classes(), names);
    let page = report(&model, &Memory::new([(scene(1, 2), names[0])]));
    let html = page.to_html();
    assert!(html.contains("&lt;b&gt;O₂ &amp; &quot;air&quot;") && !html.contains("<b>") && !html.contains("NaN"));

    let folder = tempfile::tempdir().unwrap();
    page.save_charts(&folder).unwrap();
    for name in ["01-confusion-matrix.svg", "02-t-sne-of-the-features.svg"] {
        let svg = std::fs::read_to_string(folder.path().join(name)).unwrap();
        let document = roxmltree::Document::parse(&svg).unwrap();
        assert!(document.descendants().any(|node| node.text() == Some(names[0])));
    }
}

#[test]
fn the_report_on_ten_thousand_images_stays_small() {
    let html = report(&model(), &scenes(3334, 1000)).to_html();
    assert!(html.contains("500 of 10002 test images") && html.len() < 500_000, "{} bytes", html.len());
}

#[test]
fn a_chart_places_its_points_and_skips_those_that_are_not_finite() {
    let points = [(0.0, 10.0), (f64::NAN, 1.0), (1.0, 30.0), (4.0, 50.0), (2.0, f64::INFINITY)];
    let svg = Chart::new("t", "x", "y").series(Mark::Dots, "", points).to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let along = |name| -> Vec<f64> { document.descendants().filter_map(|n| n.attribute(name)?.parse().ok()).collect() };
    let (x, y) = (along("cx"), along("cy"));
    assert!(x.len() == 3 && x[2] > x[0] && y[2] < y[0]);
    assert!(((x[1] - x[0]) / (x[2] - x[0]) - 0.25).abs() < 1e-3 && ((y[1] - y[0]) / (y[2] - y[0]) - 0.5).abs() < 1e-3);
}
