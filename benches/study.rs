//! The pseudo-supervised metrics paper's study, on the checkpoints of our own small GAN.
//!
//! `cargo bench --bench study -- SOURCE TARGET FOLDER SIZE STEPS`. SOURCE holds `train/<class>/`, and TARGET `val/<class>/`
//! and `test/<class>/`. The run resumes from FOLDER. The target's labels judge the metrics
//! and choose nothing.

use std::error::Error;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use fewshot_core::augment::{Pipeline, Resize};
use fewshot_core::internal::read_images;
use fewshot_core::ndarray::Array2;
use fewshot_core::{Classifier, Dataset, Embedder, Evaluation, Folder, Progress, Subset, Transform, embed_all, labels};
use fewshot_nn::{Architecture, EncoderEmbedder, Training};
use fewshot_proto::Prototypical;
use fewshot_translate::FixedPointGan;
use pseudo_metric::{Candidate, Preset, Ranker, Study, metric};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").map(PathBuf::from).collect();
    let [source, target, folder, size, steps] = &arguments[..] else {
        eprintln!("skipped: the study takes SOURCE TARGET FOLDER SIZE STEPS");
        return Ok(());
    };
    let (source, test, target) =
        (Folder::open(source.join("train"))?, Folder::open(target.join("test"))?, Folder::open(target.join("val"))?);
    let quiet = Progress::default();
    std::fs::create_dir_all(folder)?;

    let plain =
        Training::default().transforms(Resize::new(32, 32), Resize::new(32, 32)).checkpoint(folder.join("classifier"));
    let classifier =
        Prototypical::new(fewshot_benches::network(Architecture::Conv4, 1)).training(plain).fit(&source, None)?;
    let mut translators: Vec<(String, Arc<dyn Transform>)> =
        vec![(Candidate::UNTRANSLATED.into(), Arc::new(Pipeline::new()))];
    let [size, steps] = [size, steps].map(|number| number.to_string_lossy().parse());
    FixedPointGan::small().size(size?).steps(steps?).folder(folder).train(&source, &target, |translator| {
        translators.push((format!("step {}", translator.step()), Arc::new(translator)));
        Ok(ControlFlow::Continue(()))
    })?;

    // Inception at its smallest size, and half of the images, keep the rivals' features to about a minute.
    let inception = fewshot_benches::network(Architecture::InceptionV3, 3);
    let inception = EncoderEmbedder::new(Arc::new(inception), Arc::new(Resize::new(75, 75).bicubic()));
    let half = Subset::new(&target, (0..target.len()).step_by(2))?;
    let images = read_images(&half, 0..half.len())?;
    let source_features = embed_all(&inception, &Subset::new(&source, (0..source.len()).step_by(10))?, &quiet)?;
    let mut candidates = Vec::new();
    for (name, translator) in &translators {
        let translated = images.iter().map(|image| translator.apply(image, 0)).collect::<Result<Vec<_>, _>>()?;
        let probabilities =
            classifier.classify(&translated)?.into_iter().flat_map(|answer| answer.probabilities).collect();
        let probabilities = Array2::from_shape_vec((images.len(), classifier.classes().len()), probabilities)?;
        candidates.push(Candidate::new(name, probabilities)?.with_features(inception.embed(&translated)?)?);
    }

    let features = inception.embed(&images)?;
    for preset in [Preset::default(), Preset::Paper] {
        let mut ranker = Ranker::params()
            .preset(preset)
            .other_metrics(metric::all(Some(source_features.view()))?)
            .fit(features.view())?;
        candidates.iter().try_for_each(|candidate| ranker.add(candidate.clone()))?;
        let ranking = ranker.rank()?;
        let study = Study::new(&ranker, &ranking, &labels(&half)?)?.balanced_accuracy;
        println!("\n{preset:?} preset. {}\nTrue balanced accuracy: {:.3?}\n", ranking.summary(), study.truth);
        println!(
            "| Metric | Pick | Its balanced accuracy | Regret | Pearson | Spearman | Kendall |\n|---|---|--:|--:|--:|--:|--:|"
        );
        for row in &study.metrics {
            let (name, pick, score, regret, fit) =
                (&row.metric, &row.pick, row.true_score, row.regret, &row.correlation);
            println!(
                "| {name} | {pick} | {score:.3} | {regret:.3} | {:.2} | {:.2} | {:.2} |",
                fit.pearson, fit.spearman, fit.kendall
            );
        }
        for (name, translator) in
            translators.iter().filter(|(name, _)| [Candidate::UNTRANSLATED, &ranking.pick].contains(&&**name))
        {
            let scores = Evaluation::new(&classifier.with_correction(translator.clone()), &test, &quiet)?;
            println!("Balanced accuracy on `test`, {name}: {:.3}", scores.balanced_accuracy);
        }
    }
    Ok(())
}
