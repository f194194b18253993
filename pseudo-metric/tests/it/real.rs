use std::path::PathBuf;

use fewshot_core::internal::list_folder;
use pseudo_metric::{Candidate, Preset, Ranker, RankerParams, Ranking, Study, Tables, Verdict};

struct Case {
    tables: Tables,
    truth: Vec<usize>,
}

/// A ranking, its Spearman correlation, and the true scores of its pick, the best candidate and the untranslated images.
struct Outcome {
    ranking: Ranking,
    spearman: f64,
    picked: f64,
    best: f64,
    untranslated: f64,
}

impl Case {
    fn all(set: &str) -> Vec<Self> {
        let root = PathBuf::from(std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data")).join(set);
        let mut cases = Vec::new();
        for pair in list_folder(&root).unwrap() {
            for case in list_folder(&pair).unwrap().into_iter().filter(|case| case.is_dir()) {
                let tables = Tables::open(pair.join("features.npy"), case).unwrap();
                cases.push(Self { truth: tables.target().read_labels(pair.join("truth.npy")).unwrap(), tables });
            }
        }
        cases
    }

    fn ranker(&self, params: RankerParams) -> Ranker {
        let mut ranker = params.fit(self.tables.features()).unwrap();
        self.tables.add_to(&mut ranker).unwrap();
        ranker
    }

    fn outcome(&self, params: RankerParams) -> Outcome {
        let ranker = self.ranker(params);
        let ranking = ranker.rank().unwrap();
        let study = Study::new(&ranker, &ranking, &self.truth).unwrap().balanced_accuracy;
        Outcome {
            spearman: study.metrics[0].correlation.spearman,
            picked: study.truth[&ranking.pick],
            best: study.truth.values().copied().fold(0.0, f64::max),
            untranslated: study.truth[Candidate::UNTRANSLATED],
            ranking,
        }
    }
}

fn mean(outcomes: &[Outcome], of: fn(&Outcome) -> f64) -> f64 {
    outcomes.iter().map(of).sum::<f64>() / outcomes.len() as f64
}

fn regret(outcome: &Outcome) -> f64 {
    outcome.best - outcome.picked
}

fn twelve() -> Vec<Case> {
    let cases = Vec::from_iter(["ranking", "ranking-hard"].into_iter().flat_map(Case::all));
    assert_eq!(cases.len(), 12);
    cases
}

#[test]
#[ignore = "needs the ranking cases in $FEWSHOT_DATA"]
fn the_default_picks_well_on_real_cases_or_does_no_harm() {
    let outcomes = Vec::from_iter(twelve().iter().map(|case| case.outcome(Ranker::params())));
    assert!(outcomes.iter().all(|outcome| outcome.picked >= outcome.untranslated - 0.05));
    assert!(mean(&outcomes, regret) <= 0.03, "{}", mean(&outcomes, regret));
    let (easy_regret, spearman) = (mean(&outcomes[..7], regret), mean(&outcomes[..7], |outcome| outcome.spearman));
    assert!(easy_regret <= 0.005 && spearman >= 0.97, "{easy_regret}, {spearman}");
    assert!(outcomes[..7].iter().all(|outcome| !matches!(outcome.ranking.verdict, Verdict::CannotTell(_))));
}

#[test]
#[ignore = "needs the ranking cases in $FEWSHOT_DATA"]
fn twenty_asked_labels_give_a_better_pick_and_an_interval_that_covers() {
    let informed = |case: &Case| {
        let known = case.ranker(Ranker::params()).ask(20).unwrap().into_iter().map(|row| (row, case.truth[row]));
        case.outcome(Ranker::params().known_labels(known))
    };
    let outcomes = Vec::from_iter(twelve().iter().map(informed));
    let covers = |outcome: &Outcome| {
        let [low, high] = outcome.ranking.accuracy.unwrap().interval;
        f64::from((low..=high).contains(&outcome.picked))
    };
    let (regret, coverage) = (mean(&outcomes, regret), mean(&outcomes, covers));
    assert!(regret <= 0.015 && coverage >= 0.9, "{regret}, {coverage}");
}

/// scikit-learn's mixture on the unreduced features gets 0.011 and 0.952.
#[test]
#[ignore = "needs the ranking cases in $FEWSHOT_DATA"]
fn the_paper_preset_does_as_the_papers_method_does() {
    let outcomes =
        Vec::from_iter(Case::all("ranking").iter().map(|case| case.outcome(Ranker::params().preset(Preset::Paper))));
    let (regret, spearman) = (mean(&outcomes, regret), mean(&outcomes, |outcome| outcome.spearman));
    assert!((regret - 0.011).abs() <= 0.01 && (spearman - 0.952).abs() <= 0.03, "{regret}, {spearman}");
}
