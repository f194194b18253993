//! The training loop, through both learners.

use std::ops::ControlFlow;
use std::sync::Arc;

use fewshot_core::augment::{Pixels, Resize};
use fewshot_core::{Classifier, Dataset, Embedder, Image, Memory, Model, Progress, mix_seed};
use fewshot_nn::candle_core::Tensor;
use fewshot_nn::{Architecture, Device, Encoder, EncoderEmbedder, Error, Network, Result, Training, Weight};
use fewshot_proto::Prototypical;
use fewshot_siamese::Siamese;

type Learner = fn(Network, Training, &Memory, Option<&dyn Dataset>) -> Result<Model>;

const LEARNERS: [Learner; 4] = [
    |encoder, training, train, validation| Prototypical::new(encoder).training(training).fit(train, validation),
    |encoder, training, train, validation| Siamese::new(encoder).training(training).fit(train, validation),
    |encoder, training, train, validation| Prototypical::paper(encoder).training(training).fit(train, validation),
    |encoder, training, train, validation| Siamese::paper(encoder).training(training).fit(train, validation),
];

/// Noisy stripes that run across, down or aslant, in classes of these sizes.
fn stripes(counts: &[usize], seed: u64) -> Memory {
    let image = |class: usize, index: usize| {
        let seed = mix_seed(seed, (class * 100 + index) as u64);
        let sample = |pixel: usize| {
            let along = [pixel / 24, pixel % 24, pixel / 24 + pixel % 24][class] + seed as usize % 6;
            (along / 3 % 2 * 120) as u8 + (mix_seed(seed, pixel as u64) % 100) as u8
        };
        Image::new(24, 20, 1, Pixels::U8((0..480).map(sample).collect())).unwrap()
    };
    let names = ["across", "down", "slant"];
    Memory::new(
        counts
            .iter()
            .enumerate()
            .flat_map(|(class, &count)| (0..count).map(move |index| (image(class, index), names[class]))),
    )
}

fn images(data: &Memory) -> Vec<Image> {
    (0..data.len()).map(|index| data.image(index).unwrap()).collect()
}

fn conv4() -> Network {
    Network::random(Architecture::Conv4, 3, 0, &Device::Cpu).unwrap()
}

fn short() -> Training {
    Training::default().size(19).epochs(3).steps(2)
}

fn bytes(model: &Model) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model")).unwrap();
    std::fs::read(folder.path().join("model")).unwrap()
}

#[test]
fn every_learner_lowers_its_loss_and_answers_alike_alone_in_a_batch_and_reloaded() {
    let (train, test, folder) = (stripes(&[10; 3], 0), stripes(&[7; 3], 1), tempfile::tempdir().unwrap());
    for learn in LEARNERS {
        let model = learn(conv4(), short().epochs(4).steps(8), &train, None).unwrap();
        let epochs = &model.history().epochs;
        assert!(epochs[3].train_loss < 0.8 * epochs[0].train_loss, "{epochs:?}");

        model.save(folder.path().join("model")).unwrap();
        let reloaded = fewshot_siamese::load(folder.path().join("model")).unwrap();
        let together = model.classify(&images(&test)).unwrap();
        assert_eq!(reloaded.classify(&images(&test)).unwrap(), together);
        for (index, (image, expected)) in images(&test).into_iter().zip(together).enumerate() {
            let alone = &model.classify(&[image]).unwrap()[0];
            assert_eq!((alone.label, expected.label), (index / 7, index / 7));
            assert!((alone.confidence - expected.confidence).abs() < 1e-3);
        }
    }
}

#[test]
fn a_seed_gives_the_same_file_on_any_number_of_threads() {
    let (train, validation) = (stripes(&[10; 3], 0), stripes(&[3; 3], 1));
    for (number, learn) in LEARNERS.into_iter().enumerate() {
        let [one, three, other] = [(1, 0), (3, 0), (3, 1)].map(|(threads, seed)| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                bytes(&learn(conv4(), short().epochs(1).size(37).seed(seed), &train, Some(&validation)).unwrap())
            })
        });
        assert_eq!((one == three, one == other), (true, false), "learner {number}");
    }
}

#[test]
fn a_cancelled_run_resumes_to_the_same_model() {
    let (train, validation) = (stripes(&[10; 3], 0), stripes(&[3; 3], 1));
    for learn in [LEARNERS[0], LEARNERS[3]] {
        let folder = tempfile::tempdir().unwrap();
        let kept = short().checkpoint(folder.path().join("run"));
        let stop = Progress::new(|step| {
            if (step.stage, step.done) == ("training", 3) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let run = |training| learn(conv4(), training, &train, Some(&validation));
        assert!(matches!(run(kept.clone().progress(stop)), Err(Error::Core(fewshot_core::Error::Cancelled))));
        assert!(matches!(run(kept.clone().seed(1)), Err(Error::Checkpoint { .. })));

        let from_step_4 = Progress::new(|step| {
            if step.stage == "training" && step.done < 4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert!(bytes(&run(kept.progress(from_step_4)).unwrap()) == bytes(&run(short()).unwrap()));
    }
}

#[test]
fn training_stops_early_and_keeps_the_best_weights() {
    // With the names swapped, validation gets worse as training gets better.
    let (train, other) = (stripes(&[6; 2], 0), stripes(&[4; 2], 1));
    let swapped = Memory::new(images(&other).into_iter().zip(["down"; 4].into_iter().chain(["across"; 4])));
    let steady = short().schedule(fewshot_nn::Schedule::Constant);
    let stopped = LEARNERS[0](conv4(), steady.clone().epochs(50).patience(2), &train, Some(&swapped)).unwrap();
    let best = stopped.history().best_epoch.unwrap();
    assert_eq!(stopped.history().epochs.len(), best + 3);
    let up_to_best = LEARNERS[0](conv4(), steady.epochs(best + 1), &train, None).unwrap();
    assert_eq!(stopped.support().features(), up_to_best.support().features());
}

#[test]
fn every_weight_of_both_networks_changes_in_one_step() {
    for (architecture, learn) in [(Architecture::Conv4, LEARNERS[1]), (Architecture::Vgg16Bn, LEARNERS[0])] {
        let encoder = Network::random(architecture, 3, 0, &Device::Cpu).unwrap();
        let values = |weight: &Weight| weight.value.flatten_all().unwrap().to_vec1::<f32>().unwrap();
        let weights = encoder.weights();
        let before: Vec<_> = weights.iter().map(values).collect();
        learn(encoder, short().size(33).epochs(1).steps(1), &stripes(&[2; 2], 0), None).unwrap();
        for (weight, before) in weights.iter().zip(before) {
            assert!(values(weight) != before, "{}", weight.name);
        }
    }
}

#[test]
fn frozen_layers_and_zero_epochs_leave_weights_as_they_are() {
    let train = stripes(&[4; 2], 0);
    let encoder = conv4().frozen_up_to("block2").unwrap();
    let weights = encoder.weights();
    LEARNERS[0](encoder, short(), &train, None).unwrap();
    for (after, before) in weights.iter().zip(conv4().weights()) {
        let change =
            after.value.sub(&before.value).unwrap().abs().unwrap().sum_all().unwrap().to_scalar::<f32>().unwrap();
        let frozen = ["0", "1", "4", "5"].contains(&after.name.split('.').nth(1).unwrap());
        assert_eq!(change == 0.0, frozen, "{}", after.name);
    }

    let untrained = LEARNERS[0](conv4(), short().epochs(0), &train, None).unwrap();
    let embedder = EncoderEmbedder::new(Arc::new(conv4()), Arc::new(Resize::new(19, 19))).unit_length(true);
    assert_eq!(untrained.support().features(), embedder.embed(&images(&train)).unwrap());
}

#[test]
fn classes_may_be_unequal_down_to_one_image() {
    for counts in [[9, 1, 3], [1, 1, 1]] {
        for learn in [LEARNERS[0], LEARNERS[1], LEARNERS[3]] {
            let train = stripes(&counts, 0);
            let model = learn(conv4(), short().steps(10), &train, Some(&stripes(&[1], 1))).unwrap();
            assert_eq!(model.classify(&[train.image(counts[0]).unwrap()]).unwrap()[0].class, "down");
        }
    }
}

#[test]
fn bad_input_is_named() {
    let message = |result: Result<Model>| result.err().unwrap().to_string();
    let enough = stripes(&[10; 2], 0);
    assert!(message(LEARNERS[2](conv4(), short(), &stripes(&[10, 4], 0), None)).contains("class `down` has 4 images"));
    assert!(message(LEARNERS[1](conv4(), short(), &stripes(&[10], 0), None)).contains("at least 2 classes"));
    assert!(message(LEARNERS[0](conv4(), short(), &enough, Some(&stripes(&[1; 3], 0)))).contains("`slant`"));
    assert!(
        message(LEARNERS[0](conv4(), short().size(15), &enough, None))
            .contains("conv4 needs 16 pixels a side, not 15×15")
    );
    let huge = short().transforms(Resize::new(1000, 1000), Resize::new(16, 16));
    assert!(message(LEARNERS[2](conv4(), huge, &enough, None)).contains("20 images of 1000×1000"));
    assert!(message(LEARNERS[0](conv4(), short().steps(0), &enough, None)).contains("steps"));
    assert!(matches!(
        LEARNERS[2](conv4(), short().learning_rate(1e30), &enough, None),
        Err(Error::Diverged { epoch: 1, .. })
    ));
}

#[test]
fn an_encoder_that_cuts_the_graph_is_refused() {
    struct Detached(Network);
    impl Encoder for Detached {
        fn forward(&self, images: &Tensor, training: bool) -> Result<Tensor> {
            Ok(self.0.forward(images, training)?.detach())
        }
        fn weights(&self) -> Vec<Weight> {
            self.0.weights()
        }
    }
    let error = Siamese::new(Detached(conv4())).training(short()).fit(&stripes(&[2; 2], 0), None).err().unwrap();
    assert!(error.to_string().contains("no gradient reaches `features.0.weight`"));
}
