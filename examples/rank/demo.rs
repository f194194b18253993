use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use fewshot_core::augment::{Gamma, Levels, Pipeline, Resize};
use fewshot_core::ndarray::Array2;
use fewshot_core::{
    Classifier, Dataset, Embedder, Image, Model, Prototypes, Transform, Transformed, embed_all, labels,
};
use fewshot_examples::flames::Camera;
use fewshot_examples::{note, progress_bar};
use pseudo_metric::{Candidate, Ranker, metric};

use crate::ranking::Output;

const SIDE: usize = 12;

#[derive(clap::Args, Default)]
pub struct Args {
    /// Where to write the report [default: rank-report.html]
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

/// Features that need no download: the pixels of a thumbnail.
struct Thumbnails;

impl Embedder for Thumbnails {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        let mut features = Array2::zeros((images.len(), SIDE * SIDE * 3));
        for (mut row, image) in features.rows_mut().into_iter().zip(images) {
            row.iter_mut()
                .zip(Resize::new(SIDE, SIDE).apply(image, 0)?.unit_samples())
                .for_each(|(to, from)| *to = from);
        }
        Ok(features)
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    note("These flames are synthetic: the figures show that the program works, not how well it does on real images.");
    note("A second camera sees them darker. The candidates are 15 settings of gamma and gain, and no translation.");
    let (source, scenes, progress) = (Camera::Visible.dataset(50, 0), Camera::Visible.dataset(50, 1), progress_bar());
    let model = Model::params(Arc::new(Thumbnails), Prototypes::euclidean()).fit(&source)?;
    let second_camera = Pipeline::new().then(Gamma::new(1.8)).then(Levels::new(0.5, 0.0));
    let target = Transformed(&scenes, &second_camera);

    let embed = |images: &dyn Dataset| embed_all(&Thumbnails, images, &progress);
    let rivals = metric::all(Some(embed(&source)?.view()))?;
    let mut ranker = Ranker::params().other_metrics(rivals).fit(embed(&target)?.view())?;
    let mut add = |name: &str, images: &dyn Dataset| {
        anyhow::Ok(ranker.add(Candidate::classify(name, &model, images, &progress)?.with_features(embed(images)?)?)?)
    };
    add(Candidate::UNTRANSLATED, &target)?;
    for gamma in [0.3, 0.55, 1.0] {
        for gain in [0.6, 1.2, 2.0, 3.0, 5.0] {
            let correction = Pipeline::new().then(Levels::new(gain, 0.0)).then(Gamma::new(gamma));
            add(&format!("gain {gain}, gamma {gamma}"), &Transformed(&target, &correction))?;
        }
    }
    let report = args.report.as_deref().unwrap_or(Path::new("rank-report.html"));
    let output = Output { classes: model.classes(), truth: Some(labels(&scenes)?), report: Some(report), ask: None };
    let features = "the pixels of synthetic flames, resized to 12 px, antialiased bilinear";
    output.rank(&ranker, features, Some(features), json)
}
