//! How well each preset picks, on ranking cases with true labels and on harder ones derived from them.
//!
//! `cargo bench -p pseudo-metric --bench cases -- [--each] [--variants] FOLDER…`, where a folder holds
//! `PAIR/features.npy`, `PAIR/truth.npy` and `PAIR/CASE/CANDIDATE.npy`. Regret is the best true balanced accuracy minus
//! the pick's.

use std::collections::BTreeMap;
use std::path::Path;

use fewshot_core::internal::list_folder;
use pseudo_metric::ndarray::{Array2, Axis};
use pseudo_metric::{Candidate, Preset, PseudoLabels, Ranker, RankerParams, Result, Study, Tables, Verdict};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

const LABELS: usize = 20;
const SEEDS: u64 = 5;

type Figures = BTreeMap<&'static str, f64>;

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

    fn ranker(&self, params: RankerParams) -> Result<Ranker> {
        let mut ranker = params.fit(self.features.view())?;
        self.candidates.iter().try_for_each(|(name, it)| ranker.add(Candidate::new(name, it.clone())?))?;
        Ok(ranker)
    }

    fn without_labels(&self, preset: Preset) -> Result<Figures> {
        let ranker = self.ranker(Ranker::params().preset(preset))?;
        let ranking = ranker.rank()?;
        let study = Study::new(&ranker, &ranking, &self.truth)?.balanced_accuracy;
        let (first, picked) = (&study.metrics[0], study.truth[&ranking.pick]);
        Ok(BTreeMap::from([
            ("regret", first.true_score + first.regret - picked),
            ("regret_of_the_first", first.regret),
            ("spearman", first.correlation.spearman),
            ("over_0.05_below_untranslated", (picked < study.truth[Candidate::UNTRANSLATED] - 0.05).into()),
            ("cannot_tell", matches!(ranking.verdict, Verdict::CannotTell(_)).into()),
        ]))
    }

    /// With the labels of the images that the ranker asks for, or of random ones.
    fn with_labels(&self, seed: u64, asks: bool) -> Result<Figures> {
        let (params, mut rng) = (Ranker::params().seed(seed), ChaCha8Rng::seed_from_u64(seed));
        let mut draw = || rand::seq::index::sample(&mut rng, self.truth.len(), LABELS.min(self.truth.len())).into_vec();
        let rows = if asks { self.ranker(params.clone())?.ask(LABELS)? } else { draw() };
        let ranker = self.ranker(params.known_labels(rows.iter().map(|&row| (row, self.truth[row]))))?;
        let ranking = ranker.rank()?;
        let truth = Study::new(&ranker, &ranking, &self.truth)?.balanced_accuracy.truth;
        let best = truth.values().copied().fold(0.0, f64::max);
        // Labels of one class alone give no accuracy, which counts as a miss.
        let [low, high] = ranking.accuracy.map_or([0.0, 1.0], |accuracy| accuracy.interval);
        let alone = (0..20).map(|_| Ok(best - truth[&self.pick_by_labels_alone(&draw())?])).sum::<Result<f64>>()?;
        Ok(BTreeMap::from([
            ("regret", best - truth[&ranking.pick]),
            ("regret_of_random_labels_alone", alone / 20.0),
            (
                "interval_holds_truth",
                (ranking.accuracy.is_some() && (low..=high).contains(&truth[&ranking.pick])).into(),
            ),
            ("interval_width", high - low),
        ]))
    }

    fn pick_by_labels_alone(&self, rows: &[usize]) -> Result<String> {
        let labels =
            PseudoLabels::new(rows.iter().map(|&row| self.truth[row]).collect(), self.candidates[0].1.ncols())?;
        let mut ranker = Ranker::params().with_labels(labels)?;
        self.candidates
            .iter()
            .try_for_each(|(name, it)| ranker.add(Candidate::new(name, it.select(Axis(0), rows))?))?;
        Ok(ranker.rank()?.pick)
    }
}

fn subfolders(folder: &Path) -> Result<impl Iterator<Item = std::path::PathBuf> + use<>> {
    Ok(list_folder(folder)?.into_iter().filter(|path| path.is_dir()))
}

fn main() -> Result<()> {
    let (flags, folders): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    for folder in folders {
        let mut results: BTreeMap<_, Vec<Figures>> = BTreeMap::new();
        for pair in subfolders(folder.as_ref())? {
            for path in subfolders(&pair)? {
                let mut record = |variant: &'static str, method: &'static str, figures: Figures| {
                    if has("--each") {
                        println!("{}", json!({"case": path, "variant": variant, "method": method, "figures": figures}));
                    }
                    results.entry((variant, method)).or_default().push(figures);
                };
                let case = Case::read(&pair, &path)?;
                for seed in 0..SEEDS {
                    record("as given", "asked labels", case.with_labels(seed, true)?);
                    record("as given", "random labels", case.with_labels(seed, false)?);
                }
                let variants = if has("--variants") { case.variants() } else { Vec::new() };
                for (variant, case) in [("as given", case)].into_iter().chain(variants) {
                    record(variant, "default", case.without_labels(Preset::Guided)?);
                    record(variant, "paper", case.without_labels(Preset::Paper)?);
                }
            }
        }
        for ((variant, method), runs) in results {
            let mean = |name| (runs.iter().map(|run| run[name]).sum::<f64>() / runs.len() as f64 * 1e4).round() / 1e4;
            let means: BTreeMap<_, _> = runs[0].keys().map(|&name| (name, mean(name))).collect();
            let runs = runs.len();
            println!(
                "{}",
                json!({"folder": folder, "variant": variant, "method": method, "runs": runs, "mean": means})
            );
        }
    }
    Ok(())
}
