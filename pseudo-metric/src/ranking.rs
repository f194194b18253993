use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use fewshot_core::Confusion;
use serde::Serialize;

use crate::interval::Replicates;
use crate::{Candidate, Direction, Doubt, Metric, PseudoLabels, Result};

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
}

/// One candidate's place in a [`Ranking`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ranked {
    /// The candidate's name.
    pub name: String,
    /// Its score under the metric that ranked.
    pub score: f64,
    /// The 95% interval of that score over draws of the images. It leaves out errors in the pseudo labels.
    pub interval: [f64; 2],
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
        let ranked = |(candidate, measured): &(&Candidate, Measured)| {
            let (score, margin) = (measured.scores[0], replicates.margin(&measured.replicates));
            let gaps: Vec<f64> = best.replicates.iter().zip(&measured.replicates).map(|(a, b)| a - b).collect();
            Ranked {
                name: candidate.name().into(),
                score,
                interval: [(score - margin).max(*range.start()), (score + margin).min(*range.end())],
                ties_with_best: (best.scores[0] - score).abs() <= replicates.margin(&gaps),
                scores: metrics.iter().map(|metric| metric.name().into()).zip(measured.scores.clone()).collect(),
            }
        };
        let ranking: Vec<Ranked> = entries.iter().map(ranked).collect();
        let doubt = labels.doubt().filter(|_| metrics[0].uses_labels());
        let untranslated = entries.iter().find(|entry| !is_translated(entry.0));
        let pick = untranslated.filter(|_| doubt.is_some()).unwrap_or(&entries[0]).0;
        let verdict = match doubt {
            Some(doubt) => Verdict::CannotTell(doubt.clone()),
            None if ranking[1..].iter().any(|other| other.ties_with_best) => Verdict::Tie,
            None => Verdict::Clear,
        };
        Ok(Self {
            pick: pick.name().into(),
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

    /// The pick and the verdict, as a sentence or two.
    pub fn summary(&self) -> String {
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
        let column = self.metric.len().max(9);
        writeln!(formatter, "rank  {:width$}  {:>column$}  95% interval", "candidate", self.metric)?;
        for (Ranked { name, score, interval: [low, high], ties_with_best, .. }, rank) in self.ranking.iter().zip(1..) {
            let tie = if *ties_with_best && rank > 1 { "  ties with the best" } else { "" };
            writeln!(formatter, "{rank:4}  {name:width$}  {score:column$.4}  {low:.4} to {high:.4}{tie}")?;
        }
        write!(formatter, "\n{}", self.summary())
    }
}
