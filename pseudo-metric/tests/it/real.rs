use std::path::PathBuf;

use fewshot_core::list_folder;
use pseudo_metric::{Preset, Ranker, Study, Tables};

/// The mean regret, Spearman correlation and error of the first's score, over the seven cases.
fn figures(preset: Preset) -> [f64; 3] {
    let root = PathBuf::from(std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data")).join("ranking");
    let mut cases = Vec::new();
    for pair in list_folder(&root).unwrap() {
        for case in list_folder(&pair).unwrap().into_iter().filter(|case| case.is_dir()) {
            let tables = Tables::open(pair.join("features.npy"), case).unwrap();
            let mut ranker = Ranker::params().preset(preset).fit(tables.features()).unwrap();
            tables.add_to(&mut ranker).unwrap();
            let truth = tables.target().read_labels(pair.join("truth.npy")).unwrap();
            let outcome =
                Study::new(&ranker, &ranker.rank().unwrap(), &truth).unwrap().balanced_accuracy.metrics.remove(0);
            cases.push([
                outcome.regret,
                outcome.correlation.spearman,
                (outcome.points[0].0 - outcome.true_score).abs(),
            ]);
        }
    }
    assert_eq!(cases.len(), 7);
    [0, 1, 2].map(|figure| cases.iter().map(|case| case[figure]).sum::<f64>() / 7.0)
}

#[test]
#[ignore = "needs the ranking cases in $FEWSHOT_DATA"]
fn the_default_picks_well_on_real_cases() {
    let [regret, spearman, error] = figures(Preset::Guided);
    assert!(regret <= 0.005 && spearman >= 0.97 && error <= 0.05, "{regret}, {spearman}, {error}");
}

/// scikit-learn's mixture on the unreduced features gets 0.011 and 0.952.
#[test]
#[ignore = "needs the ranking cases in $FEWSHOT_DATA"]
fn the_paper_preset_does_as_the_papers_method_does() {
    let [regret, spearman, _] = figures(Preset::Paper);
    assert!((regret - 0.011).abs() <= 0.01 && (spearman - 0.952).abs() <= 0.03, "{regret}, {spearman}");
}
