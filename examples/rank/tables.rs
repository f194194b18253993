use std::path::{Path, PathBuf};

use anyhow::Result;
use pseudo_metric::{Origin, Tables};

use crate::ranking::Options;

#[derive(clap::Args)]
pub struct Args {
    /// The features of the untranslated target images, as .npy or CSV
    #[arg(long, value_name = "FILE")]
    features: PathBuf,
    /// A table for each candidate, with the classifier's probabilities for its translation of each image. Name that for
    /// no translation `untranslated`
    #[arg(long, value_name = "DIR")]
    predictions: PathBuf,
    /// The predictions are logits
    #[arg(long)]
    logits: bool,
    /// The names of the classes, in the order of the predictions' columns, if those have no header
    #[arg(long, value_name = "A,B,…", value_delimiter = ',')]
    classes: Option<Vec<String>>,
    /// The features of source images, for FID, KID and MMD
    #[arg(long, value_name = "FILE", requires = "candidate_features")]
    source_features: Option<PathBuf>,
    /// A table for each candidate, with the features of its translated images
    #[arg(long, value_name = "DIR", requires = "source_features")]
    candidate_features: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    fewshot_examples::keep_apart(args.options.report.as_deref(), &[&args.features])?;
    let mut tables = Tables::open(&args.features, &args.predictions)?.logits(args.logits);
    if let Some(folder) = args.candidate_features {
        tables = tables.candidate_features(folder);
    }
    if let Some(names) = args.classes {
        tables = tables.classes(names)?;
    }
    let output = args.options.output(tables.target())?;
    let source = args.source_features.as_ref().map(|path| tables.read_source(path)).transpose()?;
    let params = args.options.params(tables.target(), source.as_ref().map(|(values, _)| values.view()), None)?;
    let mut ranker = params.fit(tables.features())?;
    tables.add_to(&mut ranker)?;
    let describe = |origin: Option<Origin>, path: &Path| {
        origin
            .map_or_else(|| format!("as given in {}, from weights that are not known", path.display()), |it| it.network)
    };
    let rivals = source.zip(args.source_features).map(|((_, origin), path)| describe(origin, &path));
    output.rank(&ranker, &describe(tables.origin()?, &args.features), rivals.as_deref(), json)
}
