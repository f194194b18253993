//! How well each preset picks, on ranking cases with true labels and on harder ones derived from them.
//!
//! `cargo bench -p pseudo-metric --bench cases -- [--each] FOLDER…`, where a folder holds `PAIR/features.npy`,
//! `PAIR/truth.npy` and `PAIR/CASE/CANDIDATE.npy`. Regret is the best true balanced accuracy minus the first's.

use std::collections::BTreeMap;
use std::path::Path;

use fewshot_core::list_folder;
use pseudo_metric::ndarray::{Array2, Axis};
use pseudo_metric::{Candidate, Preset, Ranker, Result, Study, Tables, Verdict};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

#[derive(Clone)]
struct Case {
    features: Array2<f32>,
    truth: Vec<usize>,
    candidates: Vec<(String, Array2<f32>)>,
}

impl Case {
    fn read(pair: &Path, case: &Path) -> Result<Self> {
        let tables = Tables::open(pair.join("features.npy"), case)?;
        let mut ranker = Ranker::params().fit(tables.features())?;
        tables.add_to(&mut ranker)?;
        Ok(Self {
            features: tables.features().to_owned(),
            truth: tables.target().read_labels(pair.join("truth.npy"))?,
            candidates: ranker.candidates().map(|it| (it.name().into(), it.probabilities().to_owned())).collect(),
        })
    }

    /// Keeps at most `most(class)` images of each class.
    fn thinned(&self, most: impl Fn(usize) -> usize) -> Self {
        let earlier = |row: usize| self.truth[..row].iter().filter(|&&class| class == self.truth[row]).count();
        let rows: Vec<usize> = (0..self.truth.len()).filter(|&row| earlier(row) < most(self.truth[row])).collect();
        let thinned = self.with_predictions(|probabilities| probabilities.select(Axis(0), &rows));
        let truth = rows.iter().map(|&row| self.truth[row]).collect();
        Self { features: self.features.select(Axis(0), &rows), truth, ..thinned }
    }

    fn with_predictions(&self, mut change: impl FnMut(&Array2<f32>) -> Array2<f32>) -> Self {
        Self {
            candidates: self.candidates.iter().map(|(name, it)| (name.clone(), change(it))).collect(),
            ..self.clone()
        }
    }

    fn variants(&self) -> Vec<(&'static str, Self)> {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let classes = self.candidates[0].1.ncols();
        let size = |class| self.truth.iter().filter(|&&label| label == class).count();
        let common = (0..classes).max_by_key(|&class| size(class)).unwrap_or(0);
        let few = size(common).div_ceil(20);
        let mut rows: Vec<usize> = (0..self.truth.len()).collect();
        rows.shuffle(&mut rng);
        let mistaken = self.with_predictions(|probabilities| {
            let mut moves = Array2::eye(classes);
            let share = rng.random_range(0.5..0.95);
            (moves[[1, 0]], moves[[1, 1]]) = (share, 1.0 - share);
            probabilities.dot(&moves)
        });
        let mut variants = vec![
            ("as given", self.clone()),
            ("one class 20 times the others", self.thinned(|class| if class == common { usize::MAX } else { few })),
            (
                "one class a twentieth of the others",
                self.thinned(|class| if class == common { few } else { usize::MAX }),
            ),
            ("a mistake shared by all candidates", mistaken),
            ("one class only", self.thinned(|class| if class == common { usize::MAX } else { 0 })),
            ("features unrelated to classes", Self { features: self.features.select(Axis(0), &rows), ..self.clone() }),
        ];
        if classes > 2 {
            let halves = Array2::from_shape_fn((classes, 2), |(class, half)| f32::from(class % 2 == half));
            let merged = self.with_predictions(|probabilities| probabilities.dot(&halves).clamp(0.0, 1.0));
            let truth = self.truth.iter().map(|class| class % 2).collect();
            variants.push(("classes merged into odd and even", Self { truth, ..merged }));
            variants.push(("a class missing", self.thinned(|class| if class == 2 { 0 } else { usize::MAX })));
        }
        variants
    }

    fn figures(&self, preset: Preset) -> Result<BTreeMap<&'static str, f64>> {
        let mut ranker = Ranker::params().preset(preset).fit(self.features.view())?;
        self.candidates.iter().try_for_each(|(name, it)| ranker.add(Candidate::new(name, it.clone())?))?;
        let ranking = ranker.rank()?;
        let study = Study::new(&ranker, &ranking, &self.truth)?.balanced_accuracy;
        let (outcome, first) = (&study.metrics[0], &ranking.ranking[0]);
        let best_is_tied = ranking
            .ranking
            .iter()
            .any(|it| it.ties_with_best && study.truth[&it.name] >= outcome.true_score + outcome.regret);
        Ok(BTreeMap::from([
            ("regret", outcome.regret),
            ("spearman", outcome.correlation.spearman),
            ("score_error", (first.score - outcome.true_score).abs()),
            ("interval_holds_truth", (first.interval[0]..=first.interval[1]).contains(&outcome.true_score).into()),
            ("best_among_ties", best_is_tied.into()),
            ("cannot_tell", matches!(ranking.verdict, Verdict::CannotTell(_)).into()),
        ]))
    }
}

fn subfolders(folder: &Path) -> Result<impl Iterator<Item = std::path::PathBuf> + use<>> {
    Ok(list_folder(folder)?.into_iter().filter(|path| path.is_dir()))
}

fn main() -> Result<()> {
    let (flags, folders): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    for folder in folders {
        let mut results: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pair in subfolders(folder.as_ref())? {
            for case in subfolders(&pair)? {
                for (variant, derived) in Case::read(&pair, &case)?.variants() {
                    for (name, preset) in [("default", Preset::Guided), ("paper", Preset::Paper)] {
                        let figures = derived.figures(preset)?;
                        if flags.iter().any(|flag| flag == "--each") {
                            println!(
                                "{}",
                                json!({"case": case, "variant": variant, "preset": name, "figures": figures})
                            );
                        }
                        results.entry((variant, name)).or_default().push(figures);
                    }
                }
            }
        }
        for ((variant, preset), cases) in results {
            let mean =
                |name| (cases.iter().map(|case| case[name]).sum::<f64>() / cases.len() as f64 * 1e4).round() / 1e4;
            let means: BTreeMap<_, _> = cases[0].keys().map(|&name| (name, mean(name))).collect();
            println!(
                "{}",
                json!({"folder": folder, "variant": variant, "preset": preset, "cases": cases.len(), "mean": means})
            );
        }
    }
    Ok(())
}
