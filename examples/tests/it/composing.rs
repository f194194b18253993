//! The one-screen examples each implement a trait outside the libraries. Here they work together.

#[path = "../../traits/classifier.rs"]
mod classifier;
#[path = "../../traits/clusterer.rs"]
mod clusterer;
#[path = "../../traits/dataset.rs"]
mod dataset;
#[path = "../../traits/embedder.rs"]
mod embedder;
#[path = "../../traits/encoder.rs"]
mod encoder;
#[path = "../../traits/head.rs"]
mod head;
#[path = "../../traits/metric.rs"]
mod metric;
#[path = "../../traits/module.rs"]
mod module;
#[path = "../../traits/transform.rs"]
mod transform;

use std::sync::Arc;

use anyhow::Result;
use fewshot_core::internal::read_images;
use fewshot_core::ndarray::{Array2, Axis, concatenate};
use fewshot_core::stream::Stream;
use fewshot_core::{
    Classifier, Dataset, Embedder, Image, Model, Part, Progress, Registry, Subset, Transform, Transformed, embed_all,
};
use fewshot_examples::flames::Camera;
use fewshot_nn::candle_core::{DType, Tensor};
use fewshot_nn::candle_nn::{self, VarBuilder, VarMap};
use fewshot_nn::{Architecture, Device, Encoder, ModuleEncoder, Network, Training};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;
use pseudo_metric::{Candidate, Ranker};

/// Two embedders side by side, to save one part inside another.
struct Both([Arc<dyn Embedder>; 2]);

impl Embedder for Both {
    fn embed(&self, images: &[Image]) -> fewshot_core::Result<Array2<f32>> {
        Ok(concatenate![Axis(1), self.0[0].embed(images)?, self.0[1].embed(images)?])
    }

    fn to_part(&self) -> fewshot_core::Result<Part> {
        Ok(Part::new("both", &())?.with_child(self.0[0].to_part()?).with_child(self.0[1].to_part()?))
    }
}

/// A rule for two classes over the model's six.
struct Alarm(Model, [String; 2]);

impl Classifier for Alarm {
    fn classes(&self) -> &[String] {
        &self.1
    }

    fn classify(&self, images: &[Image]) -> fewshot_core::Result<Vec<fewshot_core::Prediction>> {
        let alarm = |answer: fewshot_core::Prediction| f32::from(answer.class == "sooty");
        let alarms = self.0.classify(images)?.into_iter().map(alarm);
        alarms.map(|alarm| fewshot_core::Prediction::new(&self.1, vec![1.0 - alarm, alarm])).collect()
    }
}

fn changes(classifier: Arc<dyn Classifier>, frames: &[Image]) -> Vec<String> {
    let mut stream = Stream::new(classifier);
    let events = frames.iter().zip(0..).flat_map(|(frame, n)| stream.push(frame.clone(), n.into()).unwrap());
    events.map(|event| event.class.unwrap_or("unknown".into())).collect()
}

#[test]
fn a_model_of_outside_parts_is_saved_loaded_ranked_and_watched() -> Result<()> {
    let archive = dataset::Archive::default();
    let training = Training::default().size(encoder::SIDE).epochs(10);
    let trained = Prototypical::new(encoder::Dense::random()?).training(training).fit(&archive, None)?;
    let both = Both([trained.embedder().clone(), Arc::new(embedder::Bands(16))]);
    let model = Model::params(Arc::new(both), head::CityBlock::default())
        .views(vec![Arc::new(transform::Soot(0.1))])
        .fit(&archive)?;

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.safetensors");
    model.save(&path)?;
    let mut registry = Registry::default();
    fewshot_siamese::register(&mut registry, &Device::Cpu);
    assert!(Model::load(&path, &registry).unwrap_err().to_string().contains("unknown kind of part `soot`"));
    for register in [transform::register, embedder::register, encoder::register, head::register] {
        register(&mut registry);
    }
    registry.register::<dyn Embedder>("both", |part, registry| {
        Ok(Arc::new(Both([registry.load(part.child(0)?)?, registry.load(part.child(1)?)?])))
    });
    let loaded = Model::load(&path, &registry)?;

    let states = [[0; 10], [3; 10], [1; 10]].concat();
    let frames: Vec<Image> = states.into_iter().zip(500..).map(|(state, n)| Camera::Infrared.frame(state, n)).collect();
    assert_eq!(loaded.classify(&frames)?, model.classify(&frames)?);
    assert_eq!(changes(Arc::new(loaded.clone()), &frames), ["lean", "sooty", "lifted"]);
    let alarm = Alarm(loaded.clone(), ["fine".into(), "alarm".into()]);
    assert_eq!(changes(Arc::new(alarm), &frames), ["fine", "alarm", "fine"]);

    // Two states, seen as they are and at half the counts.
    let images = Camera::Infrared.dataset(40, 7);
    let target = Subset::new(&images, (0..40).chain(120..160))?;
    let clean = read_images(&target, 0..80)?;
    let darken = |frame: &Image| fewshot_core::augment::Brightness::new(0.5).apply(frame, 0);
    let dark = clean.iter().map(darken).collect::<Result<Vec<_>, _>>()?;
    let params = Ranker::params().clusterer(Arc::new(clusterer::Slices)).metric(Arc::new(metric::WorstMissRate));
    let mut ranker = params.fit(embed_all(&loaded, &target, &Progress::default())?.view())?;
    for (name, frames) in [("clean", clean), ("dark", dark)] {
        let sooty = loaded.classify(&frames)?.into_iter().map(|answer| answer.probabilities[3]).collect();
        ranker.add(Candidate::new(name, Array2::from_shape_vec((80, 1), sooty)?)?)?;
    }
    let ranking = ranker.rank()?;
    assert_eq!((ranking.metric.as_str(), ranking.ranking[0].name.as_str()), ("worst-miss-rate", "clean"));
    assert!(ranking.ranking[0].score < 0.2 && ranking.ranking[1].score > 0.8, "{ranking:?}");
    Ok(())
}

#[test]
fn each_example_runs_without_an_error() -> Result<()> {
    transform::main()?;
    dataset::main()?;
    embedder::main()?;
    encoder::main()?;
    module::main()?;
    head::main()?;
    classifier::main()?;
    clusterer::main()?;
    Ok(metric::main()?)
}

#[test]
fn a_candle_nn_module_trains_under_both_learners_and_is_saved() -> Result<()> {
    let (train, training) = (Camera::Visible.dataset(8, 0), Training::default().size(16).epochs(4));
    let mut registry = Registry::default();
    fewshot_proto::register(&mut registry, &Device::Cpu);
    ModuleEncoder::register(&mut registry, "two-blocks", &Device::Cpu, module::network);
    let (folder, frames) = (tempfile::tempdir()?, read_images(&train, 0..20)?);
    for model in [
        Prototypical::new(module::encoder()?).training(training.clone()).fit(&train, None)?,
        Siamese::new(module::encoder()?).training(training).fit_with_validation(&train, &train)?,
    ] {
        let epochs = &model.history().epochs;
        assert!(epochs[3].train_loss < epochs[0].train_loss, "{epochs:?}");
        model.save(folder.path().join("model"))?;
        assert_eq!(Model::load(folder.path().join("model"), &registry)?.classify(&frames)?, model.classify(&frames)?);
    }
    Ok(())
}

#[test]
fn candles_own_pooling_is_refused_and_ours_has_its_values() -> Result<()> {
    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let conv = candle_nn::conv2d(3, 8, 3, Default::default(), builder)?;
    let pooled = candle_nn::func(move |images| images.apply(&conv)?.relu()?.max_pool2d(2));
    let learner = Prototypical::new(ModuleEncoder::new("pooled", pooled, &variables));
    let outcome = learner.training(Training::default().size(16).epochs(1)).fit(&Camera::Visible.dataset(4, 0), None);
    assert!(matches!(outcome, Err(fewshot_nn::Error::WrongGradient { factor }) if factor > 2.0), "{outcome:?}");

    let maps = Tensor::arange(0f32, 210.0, &Device::Cpu)?.sin()?.reshape((2, 3, 5, 7))?;
    let [ours, theirs] =
        [fewshot_nn::ops::max_pool2d(&maps, 2)?, maps.max_pool2d(2)?].map(|it| it.flatten_all()?.to_vec1::<f32>());
    assert_eq!(ours?, theirs?);
    Ok(())
}

#[test]
fn the_paper_preset_flattens_the_last_map() -> Result<()> {
    let encoder = Network::random(Architecture::Vgg16Bn, 3, 0, &Device::Cpu)?;
    let model =
        Prototypical::paper(encoder).training(Training::paper().epochs(0)).fit(&Camera::Visible.dataset(1, 0), None)?;
    assert_eq!(model.support().dimensions(), 2048);
    Ok(())
}

#[test]
#[ignore = "needs pretrained weights"]
fn a_pretrained_encoder_is_fine_tuned_gently() -> Result<()> {
    let encoder = Network::pretrained(Architecture::ResNet18, &Default::default(), &Device::Cpu, &Progress::default())?;
    assert_eq!(
        format!("{:?}", encoder.training()),
        format!("{:?}", Training::default().epochs(10).learning_rate(1e-4).size(224))
    );
    Ok(())
}

/// An encoder that fails with an error of the network crate's own.
struct Broken;

impl Encoder for Broken {
    fn forward(&self, _: &Tensor, _: bool) -> fewshot_nn::Result<Tensor> {
        Err(fewshot_nn::Error::MixedSizes)
    }

    fn weights(&self) -> Vec<fewshot_nn::Weight> {
        Vec::new()
    }
}

#[test]
fn errors_keep_their_type_across_traits_and_have_a_source() {
    let outcome = Prototypical::new(Broken).fit(&Camera::Visible.dataset(2, 0), None);
    assert!(matches!(outcome, Err(fewshot_nn::Error::MixedSizes)), "{outcome:?}");
    let missing = fewshot_core::Folder::open("no such folder").unwrap_err();
    assert!(std::error::Error::source(&missing).unwrap().is::<std::io::Error>());
}

#[test]
fn an_index_past_the_end_is_an_error() -> Result<()> {
    let (memory, folder) = (Camera::Visible.dataset(1, 0), fewshot_core::Folder::unlabelled(["a.png"])?);
    let (subset, blocks) = (Subset::new(&memory, [0])?, Subset::time_blocks(&memory, 2)?);
    for set in [&memory as &dyn Dataset, &folder, &subset, &blocks, &Transformed(&memory, &transform::Soot(0.1))] {
        assert!(matches!(set.image(99), Err(fewshot_core::Error::Index { index: 99, .. })));
        assert_eq!((set.label(99), set.group(99), set.short_id(99).len() < 9), (None, None, true));
    }
    Ok(())
}
