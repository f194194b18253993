use std::collections::BTreeMap;
use std::sync::Arc;

use fewshot_core::Progress;
use rayon::prelude::*;

use crate::interval::Replicates;
use crate::labels::Labeller;
use crate::ranking::Measured;
use crate::{Candidate, Error, Evidence, Metric, PseudoLabels, RankerParams, Ranking, Result, check};

/// With fewer, a half of the images could not be scored.
const FEWEST_IMAGES: usize = 4;

/// Ranks candidates for one set of target images. See the [crate's guide](crate).
///
/// Candidates come one at a time, and only their probabilities are kept, so a training loop can add each checkpoint
/// and ask for the ranking so far. The order of adding makes no difference.
pub struct Ranker {
    labeller: Option<Labeller>,
    frozen: Option<PseudoLabels>,
    images: usize,
    /// The one that ranks, and then the others.
    metrics: Vec<Arc<dyn Metric>>,
    replicates: Replicates,
    entries: BTreeMap<String, (Candidate, Measured)>,
    pub(crate) progress: Progress,
}

fewshot_core::augment::debug_as_name!(Ranker);

impl Ranker {
    /// The default settings, to change and then [`fit`](RankerParams::fit).
    pub fn params() -> RankerParams {
        RankerParams::default()
    }

    pub(crate) fn new(
        params: &RankerParams,
        images: usize,
        labeller: Option<Labeller>,
        frozen: Option<PseudoLabels>,
    ) -> Result<Self> {
        check::at_least("the target", "images", images, FEWEST_IMAGES)?;
        let others = params.other_metrics.iter().filter(|other| other.name() != params.metric.name());
        Ok(Self {
            metrics: [&params.metric].into_iter().chain(others).cloned().collect(),
            replicates: Replicates::new(images, !params.metric.uses_labels(), params.seed),
            entries: BTreeMap::new(),
            progress: params.progress.clone(),
            labeller,
            frozen,
            images,
        })
    }

    /// Adds a candidate, whose rows are the target images in the order of their features. Fails if its name is taken,
    /// its shape differs from the others', or a metric fails on it.
    pub fn add(&mut self, candidate: Candidate) -> Result<()> {
        let classes =
            self.frozen.as_ref().map(PseudoLabels::classes).or(self.candidates().next().map(Candidate::classes));
        candidate.check_shape(self.images, classes.unwrap_or(candidate.classes()))?;
        check::at_least(
            format_args!("{candidate}, to have an image a class"),
            "rows",
            self.images,
            candidate.classes(),
        )?;
        if self.entries.contains_key(candidate.name()) {
            return Err(Error::DuplicateCandidate { candidate: candidate.name().into() });
        }
        let unmeasured = Measured { scores: vec![f64::NAN; self.metrics.len()], replicates: Vec::new() };
        let measured = self.measure(&candidate, None, unmeasured)?;
        self.entries.insert(candidate.name().into(), (candidate.without_features(), measured));
        Ok(())
    }

    /// The candidates so far, by name, without their features.
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.entries.values().map(|(candidate, _)| candidate)
    }

    /// The pseudo labels that the candidates so far lead to, or the frozen ones. Fails if there are no candidates, or
    /// clustering fails.
    pub fn pseudo_labels(&self) -> Result<PseudoLabels> {
        match (&self.frozen, &self.labeller) {
            (Some(labels), _) => Ok(labels.clone()),
            (None, Some(labeller)) if !self.entries.is_empty() => {
                self.progress.report("clustering", 0, 1)?;
                let labels = labeller.label(&self.candidates().collect::<Vec<_>>(), &*self.metrics[0])?;
                self.progress.report("clustering", 1, 1)?;
                Ok(labels)
            }
            _ => Err(no_candidates()),
        }
    }

    /// Fixes the pseudo labels as they are now, so that later candidates change no earlier score. Fails if there are no
    /// candidates, or clustering fails.
    pub fn freeze(&mut self) -> Result<()> {
        self.frozen = Some(self.pseudo_labels()?);
        Ok(())
    }

    /// The rows of at most `count` images whose true classes would say most about the candidates so far, the most
    /// telling first. Give those classes to [`RankerParams::known_labels`] and rank again.
    ///
    /// It is an error if there are no candidates, or if the ranker was given its labels and so has no features.
    pub fn ask(&self, count: usize) -> Result<Vec<usize>> {
        let no_features = || check::bad_setting("ask", "this ranker was made from labels, not from features");
        let (labeller, labels) = (self.labeller.as_ref().ok_or_else(no_features)?, self.pseudo_labels()?);
        labeller.ask(&self.candidates().collect::<Vec<_>>(), &labels, count)
    }

    /// Ranks the candidates so far. Fails if there are no candidates, or clustering or a metric fails.
    pub fn rank(&self) -> Result<Ranking> {
        let labels = self.pseudo_labels()?;
        let entries: Vec<_> = self.entries.values().collect();
        let mut measured = Vec::with_capacity(entries.len());
        for batch in entries.chunks(2 * rayon::current_num_threads()) {
            let measure =
                |(candidate, early): &&(Candidate, Measured)| self.measure(candidate, Some(&labels), early.clone());
            for result in batch.par_iter().map(measure).collect::<Vec<_>>() {
                measured.push(result?);
            }
            self.progress.report("scoring", measured.len(), entries.len())?;
        }
        if measured.is_empty() {
            return Err(no_candidates());
        }
        Ranking::new(self.candidates().zip(measured).collect(), &self.metrics, &self.replicates, labels)
    }

    /// Fills in the scores of the metrics that use labels or, given none, of those that do not.
    fn measure(
        &self,
        candidate: &Candidate,
        labels: Option<&PseudoLabels>,
        mut measured: Measured,
    ) -> Result<Measured> {
        let is_due = |metric: &dyn Metric| metric.uses_labels() == labels.is_some();
        for (metric, score) in self.metrics.iter().zip(&mut measured.scores).filter(|(metric, _)| is_due(&***metric)) {
            *score = Evidence::score(&**metric, candidate, labels)?;
        }
        if is_due(&*self.metrics[0]) {
            let replicate = |rows: &Vec<usize>| {
                let labels = labels.map(|labels| labels.select(rows)).transpose()?;
                Evidence::score(&*self.metrics[0], &candidate.select(rows), labels.as_ref())
            };
            measured.replicates = self.replicates.subsets.par_iter().map(replicate).collect::<Result<_>>()?;
        }
        Ok(measured)
    }
}

fn no_candidates() -> Error {
    Error::NoCandidates { place: "the ranker".into() }
}
