//! Each cause of doubt, reached through the ranker.

use std::sync::Arc;

use pseudo_metric::ndarray::{Array2, ArrayView2, s};
use pseudo_metric::{Candidate, Clusterer, Doubt, Preset, Ranker, RankerParams, Result, Verdict};

use crate::scene::{Scene, noise};

/// The doubt about these candidates, which must leave the images untranslated.
fn doubt(scene: &Scene, params: RankerParams, candidates: Vec<Candidate>) -> Doubt {
    let ranking = scene.ranker(params, candidates).rank().unwrap();
    assert!(ranking.summary().starts_with("Cannot tell: "), "{ranking}");
    assert_eq!(ranking.pick, Candidate::UNTRANSLATED);
    let Verdict::CannotTell(doubt) = ranking.verdict else { unreachable!() };
    doubt
}

#[test]
fn one_class_guesses_and_shapeless_features() {
    let (alone, clustered, shapeless) =
        (Scene::new(&[0, 300, 0], 1.0), Scene::new(&[100; 3], 1.0), Scene::new(&[100; 3], 0.0));
    for preset in [Preset::Guided, Preset::Paper] {
        let params = || Ranker::params().preset(preset);
        assert_eq!(doubt(&alone, params(), alone.candidates()), Doubt::OneClass { class: 1 });
        doubt(&clustered, params(), clustered.candidates_answering(|image| image % 3));
        doubt(&shapeless, params(), shapeless.candidates());
    }
    let guessing =
        doubt(&clustered, Ranker::params().preset(Preset::Paper), clustered.candidates_answering(|image| image % 3));
    assert!(matches!(guessing, Doubt::MatchingNearChance { .. }), "{guessing:?}");
    let shapeless = Scene::new(&[200; 2], 0.0);
    let unrelated = doubt(&shapeless, Ranker::params(), shapeless.candidates());
    assert!(matches!(unrelated, Doubt::NoClusters { .. }), "{unrelated:?}");
}

/// Splits the first axis at zero for the ranker's own seed, and deals the points out in turn for any other.
struct Fickle;

impl Clusterer for Fickle {
    fn cluster(&self, _: ArrayView2<f64>, points: ArrayView2<f64>, _: usize, seed: u64) -> Result<Vec<usize>> {
        Ok((0..points.nrows())
            .map(|row| if seed == 0 { usize::from(points[[row, 0]] > 0.0) } else { row % 2 })
            .collect())
    }
}

#[test]
fn clusters_that_do_not_come_again() {
    let scene = Scene::new(&[100; 2], 1.0);
    let found = doubt(&scene, Ranker::params().clusterer(Arc::new(Fickle)), scene.candidates());
    assert!(matches!(found, Doubt::UnstableClusters { stability } if stability < 0.1), "{found:?}");
}

#[test]
fn a_candidate_that_swaps_every_class_or_just_two() {
    let scene = Scene::new(&[40; 10], 1.0);
    for names in [[1, 2, 3, 4, 5, 6, 7, 8, 9, 0], [1, 0, 2, 3, 4, 5, 6, 7, 8, 9]] {
        let swapped = scene.candidate("swapped", 0.95, |image| names[scene.truth[image]]);
        let candidates = vec![swapped, scene.candidate(Candidate::UNTRANSLATED, 0.6, |image| scene.truth[image])];
        assert_eq!(doubt(&scene, Ranker::params(), candidates), Doubt::ClassesSwapped);
    }
}

/// Two classes that lie far apart, with a weaker nuisance across them: even and odd images.
fn with_nuisance() -> Scene {
    let mut scene = Scene::new(&[150; 2], 1.0);
    let shift = noise((1, 48), 9) * 0.8;
    let mut odd = scene.features.slice_mut(s![1..;2, ..]);
    odd += &shift;
    scene
}

#[test]
fn candidates_that_follow_a_nuisance_which_the_blind_clusters_do_not() {
    let scene = with_nuisance();
    let mut candidates = vec![scene.candidate(Candidate::UNTRANSLATED, 0.5, |image| scene.truth[image])];
    candidates.extend(
        [0.9, 0.92, 0.94, 0.96, 0.98, 1.0].map(|rate| scene.candidate(&rate.to_string(), rate, |image| image % 2)),
    );
    let favourite = Candidate::UNTRANSLATED.into();
    assert_eq!(doubt(&scene, Ranker::params(), candidates), Doubt::BlindClustersDisagree { favourite });
}

#[test]
fn a_narrow_winner_that_both_other_witnesses_put_behind() {
    let scene = Scene::new(&[100; 2], 1.0);
    let candidate = |name: &str, sureness: f32, is_wrong: fn(usize) -> bool| {
        let answer = |(image, _)| if (scene.truth[image] == 1) != is_wrong(image) { sureness } else { 1.0 - sureness };
        Candidate::new(name, Array2::from_shape_fn((200, 1), answer)).unwrap()
    };
    // Mistakes within one class cost less information than fewer that are spread over both.
    let candidates =
        vec![candidate(Candidate::UNTRANSLATED, 0.99, |n| n < 24), candidate("unsure", 0.6, |n| n % 100 < 11)];
    assert_eq!(doubt(&scene, Ranker::params(), candidates), Doubt::UntranslatedPreferred);
}

#[test]
fn asked_labels_expose_a_nuisance_that_every_witness_follows() {
    let mut scene = with_nuisance();
    let candidates = scene.candidates();
    // What the features and candidates show best turns out not to be the class.
    scene.truth = (0..300).map(|image| image % 2).collect();
    let unaided = scene.ranker(Ranker::params(), candidates.clone());
    let ranking = unaided.rank().unwrap();
    assert!(ranking.ranking[0].score > 0.9 && ranking.accuracy.is_none());
    assert!(ranking.to_string().contains("pseudo score") && ranking.summary().contains("No score is an accuracy"));

    let known = unaided.ask(20).unwrap().into_iter().map(|row| (row, scene.truth[row]));
    let ranking = scene.ranker(Ranker::params().known_labels(known), candidates).rank().unwrap();
    let [low, high] = ranking.accuracy.unwrap().interval;
    assert!(low < 0.5 && (0.5..0.9).contains(&high) && ranking.verdict == Verdict::Tie, "{ranking}");
    assert_eq!(ranking.ranking[0].interval, [low, high]);
}

#[test]
fn asked_labels_settle_a_doubt() {
    let scene = Scene::new(&[60; 3], 1.0);
    let swapped = scene.candidate("swapped", 0.95, |image| (scene.truth[image] + 1) % 3);
    let candidates = vec![swapped, scene.candidate(Candidate::UNTRANSLATED, 0.6, |image| scene.truth[image])];
    let asked = scene.ranker(Ranker::params(), candidates.clone()).ask(12).unwrap();
    for turn in [0, 1] {
        let known = asked.iter().map(|&row| (row, (scene.truth[row] + turn) % 3));
        let ranker = scene.ranker(Ranker::params().known_labels(known), candidates.clone());
        assert_eq!(ranker.rank().unwrap().pick, [Candidate::UNTRANSLATED, "swapped"][turn]);
        let others = ranker.ask(usize::MAX).unwrap();
        assert!(others.len() == 168 && others.iter().all(|row| !asked.contains(row)));
    }
}

#[test]
fn the_interval_covers_however_good_the_pseudo_labels_are() {
    for (sizes, distance) in [([60, 60], 1.0), ([60, 60], 0.2), ([100, 20], 0.4), ([60, 60], 0.0)] {
        let scene = Scene::new(&sizes, distance);
        let covers = |seed: &usize| {
            let known = (0..20).map(|n| (seed * 31 + n * 49) % 120).map(|row| (row, scene.truth[row]));
            let ranker = scene.ranker(Ranker::params().known_labels(known), scene.candidates());
            let ranking = ranker.rank().unwrap();
            let truth = scene.true_score(ranker.candidates().find(|it| it.name() == ranking.pick).unwrap());
            ranking.accuracy.is_some_and(|accuracy| (accuracy.interval[0]..=accuracy.interval[1]).contains(&truth))
        };
        assert!((0..30).filter(covers).count() >= 27, "{sizes:?}, {distance}");
    }
}
