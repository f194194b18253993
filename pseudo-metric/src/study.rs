use std::collections::BTreeMap;
use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use crate::metric::Pseudo;
use crate::{Candidate, Correlation, Direction, Metric, PseudoLabels, Ranker, Ranking, Result, check};

/// The paper's study: how well each metric would have chosen, judged by true labels.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Study {
    /// Against true balanced accuracy.
    pub balanced_accuracy: Comparison,
    /// Against true AUC.
    pub auc: Comparison,
}

/// Every metric against one true score.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The true score of each candidate, by name.
    pub truth: BTreeMap<String, f64>,
    /// How each metric did, in the order of [`Ranking::metrics`].
    pub metrics: Vec<Outcome>,
}

/// How one metric did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The metric's name.
    pub metric: String,
    /// The candidate that it scores best.
    pub pick: String,
    /// That candidate's true score.
    pub true_score: f64,
    /// How far that falls short of the best candidate's.
    pub regret: f64,
    /// Between the metric and the truth, with the sign turned for a distance, so that +1 is always ideal.
    #[serde(flatten)]
    pub correlation: Correlation,
    /// Each candidate's score and true score, from the best to the worst by this metric.
    #[serde(skip)]
    pub points: Vec<(f64, f64)>,
}

impl Study {
    /// Judges a ranker's ranking by the true class of each target image. The ranking itself never sees them. Fails if
    /// there is not one valid class for each image, or the ranking is another ranker's.
    pub fn new(ranker: &Ranker, ranking: &Ranking, truth: &[usize]) -> Result<Self> {
        check::count("true labels", "rows", truth.len(), ranking.labels.labels().len())?;
        let truth = PseudoLabels::new(truth.to_vec(), ranking.labels.classes())?;
        let candidates: Vec<&Candidate> =
            ranker.candidates().filter(|candidate| ranking.get(candidate.name()).is_some()).collect();
        check::count("the ranker", "candidates of the ranking", candidates.len(), ranking.ranking.len())?;
        let compare = |by: &dyn Metric| -> Result<Comparison> {
            let score = |candidate: &&Candidate| Ok((candidate.name().to_owned(), truth.score(by, candidate)?));
            let truth = candidates.par_iter().map(score).collect::<Result<_>>()?;
            let metrics =
                ranking.metrics.iter().map(|(metric, direction)| Outcome::new(ranking, metric, *direction, &truth));
            Ok(Comparison { metrics: metrics.collect::<Result<_>>()?, truth })
        };
        Ok(Self { balanced_accuracy: compare(&Pseudo::BalancedAccuracy)?, auc: compare(&Pseudo::Auc)? })
    }
}

impl Outcome {
    fn new(ranking: &Ranking, metric: &str, direction: Direction, truth: &BTreeMap<String, f64>) -> Result<Self> {
        // From the order of names, so that the ranking metric does not break this one's ties.
        let mut order: Vec<_> = ranking.ranking.iter().map(|ranked| (&ranked.name, ranked.scores[metric])).collect();
        order.sort_by_key(|&(name, _)| (name != Candidate::UNTRANSLATED, name));
        order.sort_by(|a, b| direction.oriented(b.1).total_cmp(&direction.oriented(a.1)));
        let points: Vec<(f64, f64)> = order.iter().map(|&(name, score)| (score, truth[name])).collect();
        let (scores, truths): (Vec<f64>, Vec<f64>) = points.iter().map(|&(x, y)| (direction.oriented(x), y)).unzip();
        Ok(Self {
            metric: metric.into(),
            pick: order[0].0.clone(),
            true_score: truths[0],
            regret: truths.iter().copied().fold(truths[0], f64::max) - truths[0],
            correlation: Correlation::new(&scores, &truths)?,
            points,
        })
    }

    pub(crate) const HEADINGS: [&str; 8] =
        ["Metric", "Pick", "True score", "Regret", "R²", "Pearson", "Spearman", "Kendall"];

    pub(crate) fn cells(&self) -> Vec<String> {
        let Correlation { r_squared, pearson, spearman, kendall } = self.correlation;
        let figure = |value: f64| if value.is_nan() { "–".into() } else { format!("{value:.3}") };
        let figures = [self.true_score, self.regret, r_squared, pearson, spearman, kendall].map(figure);
        [self.metric.clone(), self.pick.clone()].into_iter().chain(figures).collect()
    }
}

/// The table of what each metric picked.
impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let headings = Outcome::HEADINGS.map(String::from).to_vec();
        let rows: Vec<Vec<String>> = [headings].into_iter().chain(self.metrics.iter().map(Outcome::cells)).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let aligned = |(column, cell): (usize, &String)| match column {
            0 | 1 => format!("{cell:<0$}", width(column)),
            _ => format!("{cell:>0$}", width(column)),
        };
        let lines: Vec<_> =
            rows.iter().map(|row| row.iter().enumerate().map(aligned).collect::<Vec<_>>().join("  ")).collect();
        formatter.write_str(&lines.join("\n"))
    }
}
