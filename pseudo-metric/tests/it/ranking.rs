use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::Progress;
use fewshot_core::report::Page;
use proptest::prelude::*;
use pseudo_metric::metric::{self, Fid, Pseudo};
use pseudo_metric::ndarray::{Array2, ArrayView2, array, s};
use pseudo_metric::{Candidate, Clusterer, Clusters, Error, Preset, PseudoLabels, Ranker, Result, Study, Verdict};

use crate::scene::{Scene, noise};

const PRESETS: [Preset; 2] = [Preset::Guided, Preset::Paper];

#[test]
fn both_presets_recover_the_true_scores() {
    let scene = Scene::new(&[60; 4], 1.0);
    for preset in PRESETS {
        let ranking = scene.rank(Ranker::params().preset(preset));
        assert_eq!((&*ranking.pick, &ranking.verdict), ("best", &Verdict::Clear));
        assert!(ranking.ranking[0].interval[1] <= 1.0);
        for candidate in scene.candidates() {
            assert!((ranking.get(candidate.name()).unwrap().score - scene.true_score(&candidate)).abs() < 0.01);
        }
    }
}

#[test]
fn the_default_copes_with_rare_missing_and_many_classes() {
    let (rare, common) = (&[400, 400, 20][..], &[400, 20, 20, 20][..]);
    for sizes in [&[400, 20], rare, common, &[100, 0, 100, 100], &[90, 0, 90, 0, 90], &[20; 40]] {
        let scene = Scene::new(sizes, 1.0);
        let ranking = scene.rank(Ranker::params());
        assert!(scene.quality(&ranking.labels) > 0.97, "{sizes:?}: {:?}", ranking.labels.labels());
        assert!(ranking.labels.labels().iter().all(|&class| sizes[class] > 0), "{sizes:?}");
        assert_eq!(ranking.pick, "best", "{sizes:?}");
    }
}

#[test]
fn a_mistake_that_all_candidates_share_does_not_enter_the_labels() {
    let scene = Scene::new(&[100; 3], 1.0);
    let candidates = scene.candidates_answering(|image| if image < 70 { 1 } else { scene.truth[image] });
    assert!(scene.quality(&scene.ranker(Ranker::params(), candidates).pseudo_labels().unwrap()) > 0.98);
}

#[test]
fn one_matching_serves_all_candidates() {
    let scene = Scene::new(&[60; 3], 1.0);
    for preset in PRESETS {
        let mut ranker = scene.ranker(Ranker::params().preset(preset), scene.candidates());
        ranker.add(scene.candidate("rotated", 1.0, |image| (scene.truth[image] + 1) % 3)).unwrap();
        let ranking = ranker.rank().unwrap();
        assert_eq!((&*ranking.pick, ranking.get("rotated").unwrap().score), ("best", 0.0));
    }
}

#[test]
fn known_labels_put_swapped_classes_right() {
    let scene = Scene::new(&[60; 3], 1.0);
    for preset in PRESETS {
        let params = Ranker::params().preset(preset).known_labels([(0, 0), (60, 1)]);
        let ranker = scene.ranker(params, scene.candidates_answering(|image| [1, 0, 2][scene.truth[image]]));
        assert!(scene.quality(&ranker.pseudo_labels().unwrap()) > 0.98);
    }
}

#[test]
fn a_sensor_in_any_unit_makes_up_for_useless_features() {
    let scene = Scene::new(&[100; 2], 0.0);
    let sensor =
        Array2::from_shape_fn((200, 1), |(image, _)| 1e-3 * scene.truth[image] as f32) + noise((200, 1), 5) * 5e-5;
    let ranking = scene.rank(Ranker::params().extra_columns(sensor));
    assert!(scene.quality(&ranking.labels) > 0.95, "{}", scene.quality(&ranking.labels));
    assert_eq!(ranking.pick, "best");
}

#[test]
fn the_number_of_clusters_is_found() {
    for count in [2, 3, 6] {
        let scene = Scene::new(&vec![50; count], 1.0);
        assert_eq!(Ranker::params().estimate_clusters(scene.features.view(), 10).unwrap(), count);
    }
    let scene = Scene::new(&[60, 0, 60, 60], 1.0);
    assert!(
        scene.quality(&scene.rank(Ranker::params().preset(Preset::Paper).clusters(Clusters::Estimated)).labels) > 0.98
    );
}

/// Deals the points out in turn, with an offset that makes its answers invalid.
struct Dealer(usize);

impl Clusterer for Dealer {
    fn cluster(&self, _: ArrayView2<f64>, points: ArrayView2<f64>, clusters: usize, _: u64) -> Result<Vec<usize>> {
        Ok((0..points.nrows()).map(|row| row % clusters + self.0).collect())
    }
}

#[test]
fn the_clusterer_decides_the_labels() {
    let scene = Scene::new(&[50; 2], 1.0);
    for preset in PRESETS {
        let params = |offset| Ranker::params().preset(preset).clusterer(Arc::new(Dealer(offset)));
        let dealt = scene.rank(params(0)).labels;
        assert!(scene.quality(&dealt) < 0.6 && (4..100).all(|row| dealt.labels()[row] == dealt.labels()[row - 4]));
        assert!(matches!(scene.ranker(params(1), scene.candidates()).rank(), Err(Error::Clustering { .. })));
    }
}

#[test]
fn intervals_have_the_binomial_width_and_ties_are_paired() {
    let scene = Scene::new(&[1000; 2], 0.0);
    let mut ranker = Ranker::params().with_labels(PseudoLabels::new(scene.truth.clone(), 2).unwrap()).unwrap();
    for (name, wrong) in [("a", 0..400), ("elsewhere", 590..1000), ("a, and more", 0..420)] {
        ranker
            .add(scene.candidate(name, 1.0, |image| scene.truth[image] ^ usize::from(wrong.contains(&image))))
            .unwrap();
    }
    let ranking = ranker.rank().unwrap();
    let ties: Vec<_> = ranking.ranking.iter().map(|ranked| (&*ranked.name, ranked.ties_with_best)).collect();
    assert_eq!(ties, [("a", true), ("elsewhere", true), ("a, and more", false)]);
    assert_eq!(ranking.verdict, Verdict::Tie);
    let ([low, high], expected) = (ranking.ranking[0].interval, 1.96 * (0.6_f64 * 0.4 / 1000.0).sqrt());
    assert!(((high - low) / expected - 1.0).abs() < 0.3, "{low} to {high}");
}

#[test]
fn frozen_labels_ignore_later_candidates() {
    let scene = Scene::new(&[50; 2], 1.0);
    let mut ranker = scene.ranker(Ranker::params(), scene.candidates());
    ranker.freeze().unwrap();
    (0..9).for_each(|n| ranker.add(scene.candidate(&n.to_string(), 1.0, |image| 1 - scene.truth[image])).unwrap());
    assert_eq!(ranker.rank().unwrap().pick, "best");
}

#[test]
fn neither_threads_nor_the_order_of_candidates_change_the_result() {
    // More images than anything is fitted on.
    let scene = Scene::new(&[1500; 3], 0.4);
    let rank = |threads, candidates| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| scene.ranker(Ranker::params(), candidates).rank().unwrap())
    };
    let (one, three) = (rank(1, scene.candidates()), rank(3, scene.candidates().into_iter().rev().collect()));
    assert!(scene.quality(&one.labels) > 0.9);
    assert_eq!((one.ranking, one.labels), (three.ranking, three.labels));
}

#[test]
fn a_distance_ranks_lowest_first_and_the_study_judges_every_metric() {
    let (scene, source) = (Scene::new(&[40; 2], 1.0), noise((90, 4), 7));
    let params = Ranker::params().metric(Arc::new(Fid::new(source.view()).unwrap()));
    // The worse the candidate, the more its images look like the source's.
    let with_features = |candidate: Candidate| {
        let shift = 8.0 * scene.true_score(&candidate) as f32;
        candidate.with_features(noise((80, 4), 8) + shift).unwrap()
    };
    let candidates = scene.candidates().into_iter().map(with_features).collect();
    let mut ranker = scene.ranker(params.other_metrics(metric::all(Some(source.view())).unwrap()), candidates);
    assert!(matches!(ranker.add(scene.candidate("bare", 0.5, |_| 0)), Err(Error::NoFeatures { .. })));
    ranker.add(with_features(scene.candidate("<b>", 0.0, |_| 0))).unwrap();

    let ranking = ranker.rank().unwrap();
    assert!(ranking.ranking.is_sorted_by(|a, b| a.score <= b.score));
    let study = Study::new(&ranker, &ranking, &scene.truth).unwrap();
    let [fid, pseudo] = [0, 1].map(|number| &study.balanced_accuracy.metrics[number]);
    assert_eq!((&*fid.metric, fid.correlation.spearman), ("fid", -1.0));
    assert_eq!((&*pseudo.pick, pseudo.regret, pseudo.correlation.kendall), ("best", 0.0, 1.0));
    let html = study.add_to(ranking.add_to(Page::new("Study"), &[])).to_html();
    assert!(html.contains("&lt;b&gt;") && !html.contains("<b>"));
    assert_eq!(html.matches("<h3>mmd-gaussian").count(), 2);
}

#[test]
fn bad_input_is_named() {
    let scene = Scene::new(&[5; 2], 1.0);
    let add = |rows, classes| {
        let candidate = Candidate::new("x", Array2::from_elem((rows, classes), 1.0 / classes as f32))?;
        scene.ranker(Ranker::params(), scene.candidates()).add(candidate)
    };
    let few = Ranker::params()
        .fit(scene.features.slice(s![..4, ..]))
        .unwrap()
        .add(Candidate::new("x", Array2::from_elem((4, 5), 0.2)).unwrap());
    for (error, expected) in [
        (Candidate::new("x", array![[0.5, 0.5], [0.5, f32::NAN]]).err(), "candidate `x`: row 2, column 2 is NaN"),
        (Candidate::new("x", array![[0.5, 0.5], [2.5, -1.5]]).err(), "row 2 holds 2.5, so these are not probabilities"),
        (Candidate::new("x", array![[0.9, 0.8]]).err(), "row 1 sums to 1.7"),
        (Candidate::new("x", array![[0.3], [-0.2]]).err(), "row 2 holds -0.2"),
        (Candidate::from_logits("x", array![[0.25, 0.75]]).err(), "probabilities, not logits"),
        (add(9, 2).err(), "candidate `x`: found 9 rows, but expected 10"),
        (add(10, 3).err(), "candidate `x`: found 3 classes, but expected 2"),
        (few.err(), "found 4 rows, but at least 5"),
        (Ranker::params().fit(Array2::ones((9, 3)).view()).err(), "all 9 rows are the same"),
        (Ranker::params().fit(array![[1.0], [f32::INFINITY]].view()).err(), "target features: row 2, column 1 is inf"),
        (Ranker::params().known_labels([(3, 0), (3, 1)]).fit(scene.features.view()).err(), "give row 3 two classes"),
        (scene.ranker(Ranker::params(), vec![]).rank().err(), "no candidates"),
        (
            scene.ranker(Ranker::params(), scene.candidates()).add(scene.candidates().remove(2)).err(),
            "two candidates named `best`",
        ),
        (
            scene.ranker(Ranker::params().known_labels([(0, 2)]), scene.candidates()).rank().err(),
            "`2` is not one of the classes",
        ),
        (
            scene
                .ranker(Ranker::params().progress(Progress::new(|_| ControlFlow::Break(()))), scene.candidates())
                .rank()
                .err(),
            "cancelled",
        ),
    ] {
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn logits_and_sigmoids_become_probabilities() {
    let expected = array![[0.25, 0.75], [0.5, 0.5]];
    for candidate in [
        Candidate::new("", array![[0.75], [0.5]]),
        Candidate::from_logits("", array![[3_f32.ln()], [0.0]]),
        Candidate::from_logits("", array![[-2.0, 3_f32.ln() - 2.0], [900.0, 900.0]]),
    ] {
        assert!((&candidate.unwrap().probabilities() - &expected).abs().sum() < 1e-6);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(0), ..Default::default() })]

    /// Few images, repeated rows, extreme scales and candidates that never name a class.
    #[test]
    fn degenerate_input_still_gets_a_ranking(
        (rows, width, classes) in (5..24_usize, prop::sample::select(vec![1, 2, 40]), 2..6_usize),
        (places, named, scale) in (2..24_usize, 1..6_usize, prop::sample::select(vec![1e-30, 1.0, 1e30])),
        (seed, paper, auc) in any::<(u64, bool, bool)>(),
    ) {
        let distinct = noise((places, width), seed) * scale;
        let features = Array2::from_shape_fn((rows, width), |(row, column)| distinct[[row % places, column]]);
        let metric = Arc::new(if auc { Pseudo::Auc } else { Pseudo::BalancedAccuracy });
        let params = Ranker::params().preset(PRESETS[usize::from(paper)]).metric(metric);
        let mut ranker = params.other_metrics(metric::all(None)?).fit(features.view())?;
        let answers = Array2::from_shape_fn((rows, classes), |(row, class)| f32::from(row % named.min(classes) == class));
        ranker.add(Candidate::new("only", answers)?)?;
        prop_assert!((0.0..=1.0).contains(&ranker.rank()?.ranking[0].score));

        let known = ranker.ask(named)?.into_iter().zip((0..classes).cycle());
        let mut informed = Ranker::params().known_labels(known).fit(features.view())?;
        informed.add(ranker.candidates().next().unwrap().clone())?;
        let accuracy = informed.rank()?.accuracy;
        // Labels of one class say nothing of a balanced accuracy.
        prop_assert_eq!(accuracy.map(|accuracy| accuracy.labels), (named > 1).then_some(named));
        prop_assert!(accuracy.iter().all(|it| [0.0, it.interval[0], it.estimate, it.interval[1], 1.0].is_sorted()));
    }
}
