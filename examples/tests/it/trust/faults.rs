//! The figures of `docs/detecting.md`.

use fewshot_core::augment::{Affine, Blur, Brightness, Noise, Pipeline};
use fewshot_core::*;
use fewshot_proto::Learner;

use super::flames::{COOL_STABLE, COOL_UNSTABLE};
use super::recordings::{shuffled, table};
use super::{data, paint, random};

/// A detector from so many of a set's good training images, and how it does on the test images.
fn detect(set: &str, images: usize) -> (Detector, DetectorEvaluation) {
    let good = Folder::unlabelled([data(&format!("{set}/train/good"))]).unwrap();
    let good = Memory::new((0..images).map(|n| (good.image(n * good.len() / images).unwrap(), "good")));
    let (detector, test) =
        (Learner::default().fit_normal(&good).unwrap(), Folder::open(data(&format!("{set}/test"))).unwrap());
    let found = DetectorEvaluation::new(&detector, &test, &Progress::default()).unwrap();
    let found = found.with_masks(&test, data(&format!("{set}/masks"))).unwrap();
    println!("{set}, {images}: {:?}", found.figures());
    (detector, found)
}

#[test]
#[ignore = "needs the cracks"]
fn cracks_are_found_from_good_parts_alone_and_then_named() {
    let (detector, found) = detect("cracks", 20);
    assert!(found.auroc > Some(0.97) && found.caught > Some(0.68) && found.false_alarms <= Some(0.06));
    assert!(found.location.unwrap().box_touches_mask > Some(0.9));
    let cracked = Folder::unlabelled([data("cracks/train/crack")]).unwrap();
    let named = detector.add("crack", &cracked, &Progress::default()).unwrap();
    let named =
        DetectorEvaluation::new(&named, &Folder::open(data("cracks/test")).unwrap(), &Progress::default()).unwrap();
    println!("{:?} {:?}", named.figures(), named.classification.as_ref().unwrap().table());
    assert!(named.caught >= found.caught && named.classification.unwrap().balanced_accuracy > 0.85);
}

#[test]
#[ignore = "slow"]
fn slow_fewer_good_images_and_disturbed_frames() {
    for (set, images, least) in [("cracks", 1, 0.7), ("cracks", 5, 0.9), ("bottles", 1, 0.9), ("bottles", 5, 0.98)] {
        assert!(detect(set, images).1.auroc > Some(least));
    }
    let (detector, found) = detect("bottles", 20);
    assert!(found.auroc >= Some(0.995));
    let nudge =
        Pipeline::new().then(Affine::default().shift(-0.03..=0.03, -0.03..=0.03)).then(Brightness::new(0.9..=1.1));
    let nudge = nudge.then(Blur::new(0.0..=1.0)).then(Noise::new(0.0..=0.01));
    let good = Folder::open(data("bottles/val")).unwrap();
    let frames = Vec::from_iter((0..good.len()).map(|n| nudge.apply(&good.image(n).unwrap(), n as u64).unwrap()));
    let alarms = detector.inspect(&frames).unwrap().iter().filter(|finding| finding.is_alarm()).count();
    println!("{alarms} of {} disturbed bottles", frames.len());
    assert!(10 * alarms <= frames.len());

    let named =
        detector.add("broken", &Folder::unlabelled([data("bottles/test/broken_large")]).unwrap(), &Progress::default());
    let dirty = Folder::unlabelled([data("bottles/test/contamination")]).unwrap();
    let answers = classify_all(&named.unwrap(), &dirty, &Progress::default()).unwrap();
    let count = |is_counted: fn(&&Prediction) -> bool| answers.iter().filter(is_counted).count();
    println!(
        "of {} dirty bottles, {} unknown and {} good",
        answers.len(),
        count(|each| each.unknown),
        count(|each| each.label == 0)
    );
    assert!(count(|each| each.label == 0) <= 1 && 2 * count(|each| each.unknown) > answers.len());
}

#[test]
#[ignore = "needs the bottles"]
fn a_steady_scene_raises_no_alarm_for_losing_its_noise() {
    let bottle = Folder::open(data("bottles/val")).unwrap().image(0).unwrap();
    let noisy = |seed| Noise::new(0.008).apply(&bottle, seed).unwrap();
    let detector = Learner::default().fit_normal(&Memory::unlabelled((0..10).map(noisy))).unwrap();
    let frames = [
        bottle.clone(),
        Brightness::new(1.08).apply(&noisy(20), 0).unwrap(),
        Blur::new(1.0).apply(&bottle, 0).unwrap(),
    ];
    assert!(detector.inspect(&frames).unwrap().iter().all(|finding| !finding.is_alarm()));
}

#[test]
#[ignore = "slow"]
fn slow_cracks_as_classes() {
    let model = Learner::default().fit(&Folder::open(data("cracks/train")).unwrap()).unwrap();
    let found = Evaluation::new(&model, &Folder::open(data("cracks/test")).unwrap(), &Progress::default()).unwrap();
    println!("{:.4} {:.3} {}", found.balanced_accuracy, found.unknown_share, model.description());
    assert!(model.description().starts_with("small faults") && found.balanced_accuracy >= 0.98);
}

#[test]
#[ignore = "slow"]
fn slow_unstable_flames_from_stable_ones() {
    let params = || Recordings::params().column("state");
    let detector = Learner::default().fit_normal(&table(&[1, 9, 17, 25], params())).unwrap();
    let test = params().suiting(detector.intake()).throughout().open(data("flames/stability-test.csv")).unwrap();
    let found = DetectorEvaluation::new(&detector, &test, &Progress::default()).unwrap();
    println!("the table's clips: {:?}", found.figures());
    assert!(found.caught > Some(0.9) && found.false_alarms < Some(0.06));
    let draw = |seed| {
        let clips = shuffled(&COOL_STABLE, seed);
        let detector = Learner::default().fit_normal(&table(&clips[..4], params())).unwrap();
        let test = table(&[&clips[4..], &COOL_UNSTABLE].concat(), params().suiting(detector.intake()).frames(90));
        let found = DetectorEvaluation::new(&detector, &test, &Progress::default()).unwrap();
        println!("{:?}", found.figures());
        [found.caught.unwrap(), found.false_alarms.unwrap()]
    };
    let [caught, false_alarms] = (0..5).map(draw).fold([0.0; 2], |sum, each| [0, 1].map(|n| sum[n] + each[n] / 5.0));
    println!("caught {caught:.3}, false alarms {false_alarms:.3}");
    assert!(caught > 0.8 && false_alarms < 0.07);
}

/// Shaded, noisy frames of 2048 × 1536, of which the odd ones have a dark pit of 5 × 5 pixels.
fn plates(seeds: impl Iterator<Item = u64>) -> Memory {
    let plate = |seed: u64| {
        let (left, top) = ((2040.0 * random(seed, 0)) as usize, (1530.0 * random(seed, 1)) as usize);
        let (level, phase) = (0.43 + 0.08 * random(seed, 2), random(seed, 3));
        let shade = |x: usize, y: usize, _| {
            let is_pit = seed % 2 == 1 && (left..left + 5).contains(&x) && (top..top + 5).contains(&y);
            let shading = 0.15 * (x as f32 / 700.0 + phase).sin() * (y as f32 / 900.0).cos();
            level + shading + 0.08 * random(seed, (4 + y * 2048 + x) as u64) - if is_pit { 0.25 } else { 0.0 }
        };
        (paint(2048, 1536, 1, shade), ["good", "pit"][seed as usize % 2])
    };
    Memory::new(seeds.map(plate))
}

#[test]
#[ignore = "slow"]
fn slow_pits_in_large_frames() {
    let (test, progress) = (plates(100..160), Progress::default());
    let model = Learner::default().fit(&plates(0..40)).unwrap();
    let accuracy = Evaluation::new(&model, &test, &progress).unwrap().balanced_accuracy;
    println!("{accuracy:.3} {}", model.description());
    assert!(accuracy >= 0.98);
    for learner in [Learner::default(), Learner::default().smallest_fault(5.0)] {
        let detector = learner.fit_normal(&plates((0..24).step_by(2))).unwrap();
        let found = DetectorEvaluation::new(&detector, &test, &progress).unwrap();
        println!("{:?} {}", found.figures(), detector.description());
        assert!(found.auroc >= Some(0.98));
    }
}
