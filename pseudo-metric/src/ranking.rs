use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use fewshot_core::Confusion;
use serde::Serialize;

use crate::interval::Replicates;
use crate::metric::Pseudo;
use crate::{Accuracy, Candidate, Direction, Doubt, Metric, PseudoLabels, Result};

/// With this many known labels, they and not a doubt decide the pick.
const DECISIVE_LABELS: usize = 10;

/// A candidate's score under each metric, and its ranking score on each subset of the images.
#[derive(Clone)]
pub(crate) struct Measured {
    pub scores: Vec<f64>,
    pub replicates: Vec<f64>,
}

/// The candidates in order, which to deploy, and how far to trust that. It serialises as the `rank` example's JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// Every candidate, best first.
    pub ranking: Vec<Ranked>,
    /// The candidate to deploy: the first or, if the ranking cannot tell, [`Candidate::UNTRANSLATED`] if it is there.
    pub pick: String,
    /// The pick's true accuracy, if labels of two or more classes are known. Without them no score is an accuracy.
    pub accuracy: Option<Accuracy>,
    /// How far to trust the order.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The name of the metric that ranked.
    pub metric: String,
    /// The name and direction of that metric, and then of the others.
    #[serde(skip)]
    pub metrics: Vec<(String, Direction)>,
    /// The labels that the candidates were scored against.
    #[serde(skip)]
    pub labels: PseudoLabels,
    /// The pick's answers against those labels.
    #[serde(skip)]
    pub confusion: Confusion,
    #[serde(skip)]
    is_pseudo: bool,
}

/// One candidate's place in a [`Ranking`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranked {
    /// The candidate's name.
    pub name: String,
    /// Its score under the metric that ranked. A pseudo score orders the candidates, and is not their accuracy.
    pub score: f64,
    /// The 95% interval of that score over draws of the images, which leaves out errors in the pseudo labels. With known
    /// labels and the default metric, it is that of the [`accuracy`](Self::accuracy) instead.
    pub interval: [f64; 2],
    /// Its true accuracy, if labels of two or more classes are known.
    pub accuracy: Option<Accuracy>,
    /// Whether the 95% interval of its difference from the best, on the same images, includes zero.
    pub ties_with_best: bool,
    /// Its score under every metric, by name.
    pub scores: BTreeMap<String, f64>,
}

/// How far to trust a [`Ranking`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", content = "doubt", rename_all = "snake_case")]
pub enum Verdict {
    /// The first candidate is better than every other.
    Clear,
    /// These images cannot separate the first from others: see [`Ranked::ties_with_best`].
    Tie,
    /// The pseudo labels are not to be trusted, and so neither is the order.
    CannotTell(Doubt),
}

impl Ranking {
    /// Orders one or more candidates by the first metric.
    pub(crate) fn new(
        mut entries: Vec<(&Candidate, Measured)>,
        metrics: &[Arc<dyn Metric>],
        replicates: &Replicates,
        labels: PseudoLabels,
    ) -> Result<Self> {
        let is_translated = |candidate: &Candidate| candidate.name() != Candidate::UNTRANSLATED;
        let goodness = |measured: &Measured| metrics[0].direction().oriented(measured.scores[0]);
        // Among equals, doing nothing comes first.
        entries.sort_by(|a, b| {
            goodness(&b.1).total_cmp(&goodness(&a.1)).then(is_translated(a.0).cmp(&is_translated(b.0)))
        });
        let (best, range) = (&entries[0].1, metrics[0].range());
        let doubt = labels.doubt().filter(|_| metrics[0].uses_labels());
        let is_accuracy = metrics[0].name() == Pseudo::BalancedAccuracy.name();
        let best_accuracy = labels.accuracy(entries[0].0);
        // Where the pseudo labels are in doubt or shown to be wrong, only the known ones can separate two candidates.
        let rests_on_known = best_accuracy.filter(|Accuracy { interval: [low, high], .. }| {
            doubt.is_some() || (is_accuracy && !(*low..=*high).contains(&best.scores[0]))
        });
        let ranked = |(candidate, measured): &(&Candidate, Measured)| {
            let (score, margin) = (measured.scores[0], replicates.margin(&measured.replicates));
            let gaps: Vec<f64> = best.replicates.iter().zip(&measured.replicates).map(|(a, b)| a - b).collect();
            let accuracy = labels.accuracy(candidate);
            let over_draws = [(score - margin).max(*range.start()), (score + margin).min(*range.end())];
            let could_match = rests_on_known.zip(accuracy).is_some_and(|(best, own)| own.interval[1] >= best.estimate);
            Ranked {
                name: candidate.name().into(),
                score,
                interval: accuracy.filter(|_| is_accuracy).map_or(over_draws, |accuracy| accuracy.interval),
                accuracy,
                ties_with_best: could_match || (best.scores[0] - score).abs() <= replicates.margin(&gaps),
                scores: metrics.iter().map(|metric| metric.name().into()).zip(measured.scores.clone()).collect(),
            }
        };
        let ranking: Vec<Ranked> = entries.iter().map(ranked).collect();
        let doubt = doubt.filter(|_| best_accuracy.is_none_or(|accuracy| accuracy.labels < DECISIVE_LABELS));
        let untranslated = entries.iter().find(|entry| !is_translated(entry.0));
        let pick = untranslated.filter(|_| doubt.is_some()).unwrap_or(&entries[0]).0;
        let verdict = match doubt {
            Some(doubt) => Verdict::CannotTell(doubt.clone()),
            None if ranking[1..].iter().any(|other| other.ties_with_best) => Verdict::Tie,
            None => Verdict::Clear,
        };
        Ok(Self {
            pick: pick.name().into(),
            accuracy: labels.accuracy(pick),
            is_pseudo: metrics[0].uses_labels(),
            metric: metrics[0].name().into(),
            metrics: metrics.iter().map(|metric| (metric.name().into(), metric.direction())).collect(),
            confusion: labels.confusion(pick)?,
            ranking,
            verdict,
            labels,
        })
    }

    /// The candidate with this name.
    pub fn get(&self, name: &str) -> Option<&Ranked> {
        self.ranking.iter().find(|ranked| ranked.name == name)
    }

    /// The pick, the verdict and what is known of the pick's accuracy, in a few sentences.
    pub fn summary(&self) -> String {
        let accuracy = match self.accuracy {
            Some(accuracy) => format!("Its balanced accuracy is {accuracy}."),
            None => "No score is an accuracy: that takes a few labelled images, of two classes or more.".into(),
        };
        format!("{} {accuracy}", self.decision())
    }

    /// What must be said beside any FID, KID, MMD or Inception score. `features` says what made those of the distances.
    pub fn caveat(&self, features: Option<&str>) -> Option<String> {
        let has = |names: &[&str]| self.metrics.iter().any(|(name, _)| names.contains(&&**name));
        let features = features.unwrap_or("the features that were given");
        let distances =
            has(&["fid", "kid", "mmd-linear", "mmd-gaussian"]).then(|| format!("FID, KID and MMD: {features}"));
        let score = has(&["is"]).then(|| "IS: the source classifier's own weights, not Inception's".to_owned());
        let sources: Vec<String> = distances.into_iter().chain(score).collect();
        (!sources.is_empty())
            .then(|| format!("{}. Such figures do not compare with published values", sources.join(". ")))
    }

    /// What tables call the score.
    pub(crate) fn score_heading(&self) -> String {
        if self.is_pseudo { format!("pseudo score ({})", self.metric) } else { self.metric.clone() }
    }

    fn decision(&self) -> String {
        let pick = &self.pick;
        let tied = self.ranking.iter().skip(1).filter(|other| other.ties_with_best);
        let tied: Vec<&str> = tied.map(|other| &*other.name).collect();
        match &self.verdict {
            Verdict::Clear => format!("Pick {pick}: no other candidate ties with it."),
            Verdict::Tie => format!("Pick {pick}. These images cannot separate it from: {}.", tied.join(", ")),
            Verdict::CannotTell(doubt) if pick == Candidate::UNTRANSLATED => {
                format!("Cannot tell: {doubt}. Keep the untranslated images.")
            }
            Verdict::CannotTell(doubt) => format!("Cannot tell: {doubt}. {pick} scores best, which may mean nothing."),
        }
    }
}

/// A table of the candidates, and then the [summary](Ranking::summary).
impl fmt::Display for Ranking {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = self.ranking.iter().map(|ranked| ranked.name.chars().count()).fold("candidate".len(), usize::max);
        let heading = self.score_heading();
        let column = heading.len().max(9);
        let last =
            if self.accuracy.is_some() { "balanced accuracy (95% interval)" } else { "95% interval of the score" };
        writeln!(formatter, "rank  {:width$}  {heading:>column$}  {last}", "candidate")?;
        for (ranked, rank) in self.ranking.iter().zip(1..) {
            let tie = if ranked.ties_with_best && rank > 1 { "  ties with the best" } else { "" };
            let (name, score) = (&ranked.name, ranked.score);
            let range = match (ranked.accuracy, ranked.interval) {
                (Some(Accuracy { estimate, interval: [low, high], .. }), _) => {
                    format!("{estimate:.2} ({low:.2} to {high:.2})")
                }
                (None, [low, high]) => format!("{low:.4} to {high:.4}"),
            };
            writeln!(formatter, "{rank:4}  {name:width$}  {score:column$.4}  {range}{tie}")?;
        }
        if self.accuracy.is_some() {
            writeln!(
                formatter,
                "\nThe order is that of the score. Each accuracy is too rough to order close candidates."
            )?;
        }
        write!(formatter, "\n{}", self.summary())
    }
}
