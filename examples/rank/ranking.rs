//! The options and the output that every way of ranking shares.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fewshot_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use fewshot_core::report::Page;
use fewshot_examples::{note, outln, progress_bar};
use pseudo_metric::{Clusters, Preset, Ranker, RankerParams, Study, Target, metric};
use serde_json::json;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum PresetName {
    /// Let the candidates guide the clustering
    #[default]
    Default,
    /// The paper's method: a Gaussian mixture that ignores the candidates
    Paper,
}

impl From<PresetName> for Preset {
    fn from(name: PresetName) -> Self {
        match name {
            PresetName::Default => Self::Guided,
            PresetName::Paper => Self::Paper,
        }
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// How pseudo labels are made
    #[arg(long, value_enum, default_value_t)]
    pub preset: PresetName,
    /// What to rank by: balanced-accuracy, auc, accuracy, precision, recall, f1, ami, infomax, bnm or is; with a
    /// source, also fid, kid, mmd-linear or mmd-gaussian
    #[arg(long, value_name = "NAME", default_value = "balanced-accuracy")]
    metric: String,
    /// Every target image's true class, as a table or a folder of classes. It judges the metrics, and changes no score
    #[arg(long, value_name = "PATH")]
    truth: Option<PathBuf>,
    /// The true classes of a few target images, likewise. They amend the pseudo labels, and give accuracies
    #[arg(long, value_name = "PATH")]
    known: Option<PathBuf>,
    /// Name this many target images whose classes, given to --known, would decide most
    #[arg(long, value_name = "N")]
    ask: Option<usize>,
    /// A table of further measurements of each target image, such as sensor readings
    #[arg(long, value_name = "FILE")]
    extra: Option<PathBuf>,
    /// The number of clusters, or `auto` to estimate it [default: one a class]
    #[arg(long, value_name = "N", value_parser = clusters)]
    clusters: Option<Clusters>,
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write an HTML report
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

fn clusters(text: &str) -> Result<Clusters> {
    Ok(if text == "auto" { Clusters::Estimated } else { Clusters::Exactly(text.parse()?) })
}

impl Options {
    /// The ranker's settings. `blobs` are further extra columns.
    pub fn params(
        &self,
        target: &Target,
        source: Option<ArrayView2<f32>>,
        blobs: Option<Array2<f32>>,
    ) -> Result<RankerParams> {
        let metrics = metric::all(source)?;
        let names: Vec<&str> = metrics.iter().map(|metric| metric.name()).collect();
        let hint = if source.is_none() { "; fid, kid, mmd-linear and mmd-gaussian need the source" } else { "" };
        let chosen = names.iter().position(|name| name.eq_ignore_ascii_case(&self.metric.replace('_', "-")));
        let chosen =
            chosen.with_context(|| format!("the metric `{}` is not one of {}{hint}", self.metric, names.join(", ")))?;
        let mut params = Ranker::params()
            .preset(self.preset.into())
            .metric(metrics[chosen].clone())
            .clusters(self.clusters.unwrap_or_default())
            .seed(self.seed)
            .progress(progress_bar());
        if source.is_some() || self.truth.is_some() || self.report.is_some() {
            params = params.other_metrics(metrics);
        }
        if let Some(path) = &self.known {
            params = params.known_labels(target.read_known_labels(path)?);
        }
        let extra = self.extra.as_ref().map(|path| target.read_columns(path)).transpose()?;
        let columns: Vec<_> = extra.iter().chain(&blobs).map(Array2::view).collect();
        Ok(if columns.is_empty() { params } else { params.extra_columns(concatenate(Axis(1), &columns)?) })
    }

    /// Reads the true labels now, so that a fault in them is found before the long work.
    pub fn output<'a>(&'a self, target: &'a Target) -> Result<Output<'a>> {
        let truth = self.truth.as_ref().map(|path| target.read_labels(path)).transpose()?;
        Ok(Output {
            classes: target.classes(),
            truth,
            report: self.report.as_deref(),
            ask: self.ask.map(|count| (count, target)),
        })
    }
}

pub struct Output<'a> {
    pub classes: &'a [String],
    pub truth: Option<Vec<usize>>,
    pub report: Option<&'a Path>,
    /// How many images to name for labelling, and what names them.
    pub ask: Option<(usize, &'a Target)>,
}

impl Output<'_> {
    /// Ranks, writes the report and prints the result. `features` says what made the features for the pseudo labels, and
    /// `rivals` those for FID, KID and MMD.
    pub fn rank(&self, ranker: &Ranker, features: &str, rivals: Option<&str>, json: bool) -> Result<()> {
        let ranking = ranker.rank()?;
        let features = &(features.to_owned() + &ranking.caveat(rivals).map(|it| format!(". {it}")).unwrap_or_default());
        let names = |(count, target): (usize, &Target)| {
            anyhow::Ok(Vec::from_iter(ranker.ask(count)?.into_iter().map(|row| target.name(row))))
        };
        let ask = self.ask.map(names).transpose()?;
        let study = self.truth.as_ref().map(|truth| Study::new(ranker, &ranking, truth)).transpose()?;
        if let Some(path) = self.report {
            let page = Page::new("Ranking of translators").text(&format!("Features: {features}."));
            study.iter().fold(ranking.add_to(page, self.classes), |page, study| study.add_to(page)).save(path)?;
            note(format!("Wrote {}", path.display()));
        }
        if json {
            let mut result = json!(ranking);
            result["summary"] = ranking.summary().into();
            result["classes"] = self.classes.into();
            result["features"] = json!(features);
            result["confusion"] = ranking.confusion.counts().outer_iter().map(|row| row.to_vec()).collect();
            result["study"] = json!(study);
            result["ask"] = json!(ask);
            return Ok(outln!("{result}")?);
        }
        outln!("Features: {features}\n\n{ranking}")?;
        if let Some(names) = ask.filter(|names| !names.is_empty()) {
            outln!("\nLabel these images, and give their classes to --known:\n{}", names.join("\n"))?;
        }
        Ok(study.map_or(Ok(()), |study| outln!("\nAgainst true balanced accuracy:\n{}", study.balanced_accuracy))?)
    }
}
