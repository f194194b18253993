//! Prints the figures of `docs/accuracy.md`, and checks that each is still within 0.02. Run them with `--nocapture`.

use fewshot_core::augment::{Affine, Brightness, Noise, Pipeline};
use fewshot_core::{Transform, expected_calibration_error};
use fewshot_proto::{Architecture, Learner, Memory};

use super::*;

fn presets() -> [(&'static str, Learner); 2] {
    [("default", Learner::default()), ("fast", Learner::fast())]
}

#[track_caller]
fn assert_documented(found: f64, documented: f64) {
    assert!((found - documented).abs() <= 0.02, "{found}, where the manual says {documented}");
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

/// All of `train` and `test`, with the documented figure for each preset.
fn whole(set: &str, figures: [f64; 2]) {
    let (train, test) = (open(&format!("{set}/train")), open(&format!("{set}/test")));
    for ((preset, learner), figure) in presets().into_iter().zip(figures) {
        assert_documented(measure(&format!("{set}, {preset}"), &learner, &train, &test), figure);
    }
}

/// The mean over three draws of a few images a class, each scored on its own 23 test images a class.
fn few(set: &str, figures: [[f64; 2]; 2]) {
    let (train, test) = (open(&format!("{set}/train")), open(&format!("{set}/test")));
    for ((preset, learner), figures) in presets().into_iter().zip(figures) {
        for (shots, figure) in [1, 5].into_iter().zip(figures) {
            let name = format!("{set}, {preset}, {shots} a class");
            let accuracy = mean(
                (0..3).map(|seed| measure(&name, &learner, &draw(&train, 0..shots, seed), &draw(&test, 0..23, seed))),
            );
            println!("{name}: mean {accuracy:.3}");
            assert_documented(accuracy, figure);
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn slow_steel() {
    whole("steel", [0.991, 0.984]);
}

#[test]
#[ignore = "takes minutes"]
fn slow_infrared() {
    whole("infrared", [0.525, 0.500]);
}

#[test]
#[ignore = "takes minutes"]
fn slow_few_images() {
    few("steel", [[0.704, 0.957], [0.706, 0.936]]);
    few("infrared", [[0.221, 0.371], [0.241, 0.364]]);
}

#[test]
#[ignore = "takes minutes"]
fn slow_digits() {
    let (train, test) = (open("digits/mnist/train"), open("digits/mnist/test"));
    let (train, test) = (first(&train, 0..20), first(&test, 0..30));
    for ((preset, learner), figure) in presets().into_iter().zip([0.983, 0.967]) {
        assert_documented(measure(&format!("mnist, {preset}, 20 a class"), &learner, &train, &test), figure);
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
    let (alphabet, figures) = (open("omniglot/images_evaluation/Angelic"), [[0.783, 0.910], [0.750, 0.910]]);
    for ((preset, learner), figures) in presets().into_iter().zip(figures) {
        for (shots, figure) in [1, 5].into_iter().zip(figures) {
            let name = format!("omniglot, {preset}, {shots} a class");
            assert_documented(measure(&name, &learner, &first(&alphabet, 0..shots), &first(&alphabet, 5..20)), figure);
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
        let scores = known.iter().map(|known| (known, false)).chain(new.iter().map(|new| (new, true)));
        let auroc = fewshot_core::auroc(scores.map(|(answer, is_new)| (answer.novelty.unwrap(), is_new))).unwrap();
        let unknown = Vec::from_iter((0..classes).map(|each| unknown_share(of(&|label| label == each))));
        println!("without {}: AUROC {auroc:.3}, unknown {unknown:.2?}", train.classes()[class]);
        (auroc, unknown)
    };
    let (aurocs, unknown): (Vec<_>, Vec<_>) = (0..classes).map(left_out).unzip();
    let caught = mean((0..classes).map(|class| unknown[class][class]));
    let while_known = |class: usize| mean((0..classes).filter(|&run| run != class).map(|run| unknown[run][class]));
    let false_alarms = Vec::from_iter((0..classes).map(while_known));
    let auroc = mean(aurocs);
    println!("mean AUROC {auroc:.3}, caught {caught:.3}, false alarms {false_alarms:.3?}");
    assert_documented(auroc, 0.978);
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
    assert_documented(false_alarms, 0.019);
}

#[test]
#[ignore = "takes minutes"]
fn slow_int8() {
    let (train, test) = (open("steel/train"), open("steel/test"));
    use Architecture::{Dinov2Small, InceptionV3, ResNet18, Vgg16};
    for (encoder, figure) in [(Vgg16, 0.991), (ResNet18, 0.984), (InceptionV3, 0.982), (Dinov2Small, 0.985)] {
        let [exact, rounded] = [false, true].map(|int8| {
            measure(
                &format!("steel, {encoder}, int8 {int8}"),
                &Learner::default().encoder(encoder).int8(int8),
                &train,
                &test,
            )
        });
        [exact, rounded].into_iter().for_each(|found| assert_documented(found, figure));
    }
}
