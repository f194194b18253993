//! Prints the figures of `docs/accuracy.md`, and checks each against a floor. Run them with `--nocapture`.

use fewshot_core::augment::{Affine, Brightness, Noise, Pipeline};
use fewshot_core::{Transform, expected_calibration_error};
use fewshot_proto::{Architecture, Learner, Memory};

use super::*;

fn presets() -> [(&'static str, Learner); 2] {
    [("default", Learner::default()), ("fast", Learner::fast())]
}

/// Fits, prints what was chosen and reached, and gives the balanced accuracy.
fn measure(name: &str, learner: &Learner, train: &dyn Dataset, test: &dyn Dataset) -> f64 {
    let model = learner.fit(train).unwrap();
    let answers = answers(&model, test);
    let accuracy = balanced_accuracy(&model, test, &answers);
    let outcomes =
        answers.iter().zip(labels(test).unwrap()).map(|(answer, label)| (answer.confidence, answer.label == label));
    println!(
        "{name}: balanced accuracy {accuracy:.4}, estimated {:.3?}, calibration error {:.3}, unknown {:.3}; {}",
        model.cross_validation().balanced_accuracy,
        expected_calibration_error(outcomes),
        unknown_share(&answers),
        model.description(),
    );
    accuracy
}

/// All of `train` and `test`, with a floor for each preset.
fn whole(set: &str, floors: [f64; 2]) {
    let (train, test) = (open(&format!("{set}/train")), open(&format!("{set}/test")));
    let found = presets().map(|(preset, learner)| measure(&format!("{set}, {preset}"), &learner, &train, &test));
    assert!(found[0] >= floors[0] && found[1] >= floors[1]);
}

/// The mean over three draws of a few images a class, each scored on its own 23 test images a class.
fn few(set: &str) {
    let (train, test) = (open(&format!("{set}/train")), open(&format!("{set}/test")));
    for (preset, learner) in presets() {
        for shots in [1, 5] {
            let name = format!("{set}, {preset}, {shots} a class");
            let accuracy = mean(
                (0..3).map(|seed| measure(&name, &learner, &draw(&train, 0..shots, seed), &draw(&test, 0..23, seed))),
            );
            println!("{name}: mean {accuracy:.3}");
            assert!(accuracy > 1.5 / train.classes().len() as f64);
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn slow_steel() {
    whole("steel", [0.975, 0.96]);
}

#[test]
#[ignore = "takes minutes"]
fn slow_infrared() {
    whole("infrared", [0.5, 0.432]);
}

#[test]
#[ignore = "takes minutes"]
fn slow_few_images() {
    few("steel");
    few("infrared");
}

#[test]
#[ignore = "takes minutes"]
fn slow_digits() {
    let (train, test) = (open("digits/mnist/train"), open("digits/mnist/test"));
    let (train, test) = (first(&train, 0..20), first(&test, 0..30));
    for (preset, learner) in presets() {
        assert!(measure(&format!("mnist, {preset}, 20 a class"), &learner, &train, &test) > 0.9);
    }
}

#[test]
#[ignore = "takes minutes"]
fn slow_thousands_of_digits() {
    let (train, test) = (open("digits/mnist/train"), open("digits/mnist/test"));
    assert!(measure("mnist, fast, 500 a class", &Learner::fast(), &train, &test) > 0.97);
}

/// The characters of one alphabet, learned from the first drawers and scored on the last 15.
#[test]
#[ignore = "takes minutes"]
fn slow_omniglot() {
    let alphabet = open("omniglot/images_evaluation/Angelic");
    for (preset, learner) in presets() {
        for shots in [1, 5] {
            let name = format!("omniglot, {preset}, {shots} a class");
            assert!(measure(&name, &learner, &first(&alphabet, 0..shots), &first(&alphabet, 5..20)) > 0.3);
        }
    }
}

fn first(set: &Folder, places: std::ops::Range<usize>) -> Subset<'_> {
    let labels = labels(set).unwrap();
    let place = |image: usize| image - labels.partition_point(|&label| label < labels[image]);
    Subset::new(set, (0..set.len()).filter(|&image| places.contains(&place(image)))).unwrap()
}

#[test]
#[ignore = "takes minutes"]
fn slow_each_class_left_out() {
    let (train, test) = (open("steel/train"), open("steel/test"));
    let (test, classes) = (draw(&test, 0..60, 0), train.classes().len());
    // The AUROC, and the share of each class that is called unknown.
    let left_out = |class: usize| {
        let kept = (0..train.len()).filter(|&image| train.label(image) != Some(class));
        let kept = kept.map(|image| (train.image(image).unwrap(), &train.classes()[train.label(image).unwrap()]));
        let answers = answers(&Learner::default().fit(&Memory::new(kept)).unwrap(), &test);
        let of = |is_wanted: &dyn Fn(usize) -> bool| {
            Vec::from_iter((0..test.len()).filter(|&i| is_wanted(test.label(i).unwrap())).map(|i| &answers[i]))
        };
        let (new, known) = (of(&|label| label == class), of(&|label| label != class));
        let auroc = mean(new.iter().flat_map(|new| known.iter().map(|known| f64::from(new.novelty > known.novelty))));
        let unknown = Vec::from_iter((0..classes).map(|each| unknown_share(of(&|label| label == each))));
        println!("without {}: AUROC {auroc:.3}, unknown {unknown:.2?}", train.classes()[class]);
        (auroc, unknown)
    };
    let (aurocs, unknown): (Vec<_>, Vec<_>) = (0..classes).map(left_out).unzip();
    let caught = mean((0..classes).map(|class| unknown[class][class]));
    let while_known = |class: usize| mean((0..classes).filter(|&run| run != class).map(|run| unknown[run][class]));
    let false_alarms = Vec::from_iter((0..classes).map(while_known));
    println!("mean AUROC {:.3}, caught {caught:.3}, false alarms {false_alarms:.3?}", mean(aurocs));
    assert!(caught >= 0.6 && false_alarms.iter().all(|&share| share <= 0.1) && mean(false_alarms) <= 0.05);
}

/// Each class is four images, five times over in mixed order, with small shifts, turns and changes of brightness.
#[test]
#[ignore = "takes minutes"]
fn slow_jittered_copies() {
    let (train, fresh) = (open("steel/train"), open("steel/val"));
    let moved = Affine::default().rotation(-2.0..=2.0).shift(-0.025..=0.025, -0.025..=0.025);
    let jitter = Pipeline::new().then(moved).then(Brightness::new(0.95..=1.05)).then(Noise::new(0.005));
    let false_alarms = mean((0..3).map(|seed| {
        let originals = draw(&train, 0..4, seed);
        let copy = |n: usize| {
            let image = n % originals.len();
            let copy = jitter.apply(&originals.image(image).unwrap(), mix_seed(seed, n as u64)).unwrap();
            (copy, &train.classes()[originals.label(image).unwrap()])
        };
        let model = Learner::default().fit(&Memory::new((0..5 * originals.len()).map(copy))).unwrap();
        let (answers, estimate) = (answers(&model, &fresh), model.cross_validation());
        let (accuracy, false_alarms) = (balanced_accuracy(&model, &fresh, &answers), unknown_share(&answers));
        println!(
            "{} groups, estimated {:.3?}, reached {accuracy:.3}, unknown {false_alarms:.3}",
            estimate.groups, estimate.interval
        );
        false_alarms
    }));
    assert!(false_alarms <= 0.1);
}

#[test]
#[ignore = "takes minutes"]
fn slow_int8() {
    let (train, test) = (open("steel/train"), open("steel/test"));
    for encoder in [Architecture::Vgg16, Architecture::ResNet18, Architecture::InceptionV3, Architecture::Dinov2Small] {
        let [exact, rounded] = [false, true].map(|int8| {
            measure(
                &format!("steel, {encoder}, int8 {int8}"),
                &Learner::default().encoder(encoder).int8(int8),
                &train,
                &test,
            )
        });
        assert!(rounded >= exact - 0.02);
    }
}
