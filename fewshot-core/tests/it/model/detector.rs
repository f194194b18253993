//! The detector, on patches that are plain means of pixels.

use std::sync::Arc;

use fewshot_core::augment::{Brightness, Intake, Pixels, Region};
use fewshot_core::ndarray::{Array2, Array3};
use fewshot_core::report::Page;
use fewshot_core::stream::{EventKind, Stream};
use fewshot_core::*;

/// The red, green and blue of each cell of 8 × 8 pixels.
struct Cells;

impl Embedder for Cells {
    fn embed(&self, _: &[Image]) -> Result<Array2<f32>> {
        unreachable!("a detector asks for patches")
    }

    fn patches(&self, image: &Image) -> Result<Array3<f32>> {
        let mut cells = Array3::zeros((image.height() / 8, image.width() / 8, 3));
        for (n, sample) in image.unit_samples().into_iter().enumerate() {
            cells[[n / 3 / image.width() / 8, n / 3 % image.width() / 8, n % 3]] += sample / 64.0;
        }
        Ok(cells)
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new("cells", &())?)
    }
}

const RED: [u8; 3] = [250, 30, 30];
const GREEN: [u8; 3] = [30, 250, 30];
const WHITE: [u8; 3] = [230; 3];

/// A mottled frame of 160 × 96 with a white lamp at its top left, and perhaps a spot of 16 × 16 at some left and top.
fn frame(seed: u64, spot: Option<([u8; 3], usize, usize)>) -> Image {
    let sample = |n: usize| {
        let (x, y) = (n / 3 % 160, n / 3 / 160);
        let noise = (mix_seed(seed, ((y / 8 * 20 + x / 8) * 3 + n % 3) as u64) % 20) as u8;
        match spot {
            Some((colour, left, top)) if (left..left + 16).contains(&x) && (top..top + 16).contains(&y) => {
                colour[n % 3]
            }
            _ if x < 48 && y < 48 => 220 + noise,
            _ => 90 + noise,
        }
    };
    Image::new(160, 96, 3, Pixels::U8((0..160 * 96 * 3).map(sample).collect())).unwrap()
}

fn normal(seeds: std::ops::Range<u64>) -> Memory {
    Memory::new(seeds.map(|seed| (frame(seed, None), "good")))
}

fn spotted(colour: [u8; 3], seeds: std::ops::Range<u64>) -> Vec<Image> {
    seeds.map(|seed| frame(seed, Some((colour, 56 + 8 * (seed as usize % 10), 8 * (seed as usize % 9))))).collect()
}

fn params() -> ModelParams<()> {
    Detector::params(Arc::new(Cells)).views(vec![Arc::new(Brightness::new(0.98..=1.02))])
}

fn alarms(detector: &Detector, frames: &[Image]) -> usize {
    detector.inspect(frames).unwrap().iter().filter(|finding| finding.is_alarm()).count()
}

#[test]
fn a_spot_is_unknown_and_boxed_and_normal_frames_keep_to_the_rate() {
    let detector = params().fit(&normal(0..40)).unwrap();
    assert!(alarms(&detector, &Vec::from_iter((100..400).map(|seed| frame(seed, None)))) <= 18);
    // The lamp's colour is known, but not in that place.
    for colour in [RED, WHITE] {
        let found = detector.inspect(&[frame(500, Some((colour, 128, 72)))]).unwrap().remove(0);
        assert_eq!((found.prediction.unknown, found.region), (true, Region::new(128, 72, 16, 16)));
    }
    assert!(detector.with_false_alarm_rate(0.3).unwrap().threshold() < detector.threshold());
    assert!(detector.warnings().is_empty());
    let dirty = Memory::new((0..8).map(|seed| (frame(seed, (seed == 3).then_some((RED, 64, 8))), "good")));
    assert!(params().fit(&dirty).unwrap().warnings()[0].starts_with("image 3 is far more unusual"));
}

#[test]
fn a_box_and_a_map_are_in_the_frames_own_pixels_through_a_region_and_a_reduction() {
    let doubled = |frame: Image| augment::Resize::new(320, 192).apply(&frame, 0).unwrap();
    let train = Memory::new((0..10).map(|seed| (doubled(frame(seed, None)), "good")));
    let intake = fit_intake(&Intake::default().region(Region::new(96, 32, 224, 160)).reduce_to(80), &train).unwrap();
    let (detector, test) = (params().intake(intake).fit(&train).unwrap(), doubled(frame(50, Some((RED, 128, 72)))));
    let found = detector.inspect(std::slice::from_ref(&test)).unwrap().remove(0);
    assert_eq!((found.region, found.map.distances().dim()), (Region::new(256, 144, 32, 32), (10, 14)));
    let drawn = found.map.draw(&test).unwrap().unit_samples();
    let redness = |x: usize, y: usize| drawn[3 * (y * 320 + x)] - drawn[3 * (y * 320 + x) + 2];
    assert!(drawn.len() == 320 * 192 * 3 && redness(272, 160) > 0.5 && redness(20, 160) == 0.0);
}

#[test]
fn one_image_is_enough_with_a_warning_and_more_mend_the_threshold() {
    let (lone, fresh) =
        (params().fit(&normal(0..1)).unwrap(), Vec::from_iter((100..150).map(|seed| frame(seed, None))));
    assert_eq!((lone.warnings().len(), alarms(&lone, &spotted(RED, 0..5))), (1, 5));
    let grown = lone.add("Good", &normal(1..20), &Progress::default()).unwrap();
    assert!(grown.warnings().is_empty() && alarms(&grown, &fresh) <= 5 && alarms(&grown, &spotted(RED, 0..5)) == 5);
}

#[test]
fn the_bank_is_bounded_and_added_false_alarms_do_not_raise_the_threshold() {
    let (progress, detector) = (Progress::default(), params().fit(&normal(0..20)).unwrap());
    let grown = detector.add("good", &normal(20..150), &progress).unwrap();
    assert_eq!((detector.patches(), grown.patches(), grown.examples().len()), (4096, 4096, 150));
    let odd = Vec::from_iter([RED, GREEN, [30, 30, 250]].map(|colour| spotted(colour, 0..1).remove(0)));
    let taught = detector.add("good", &Memory::new(odd.iter().map(|frame| (frame.clone(), ""))), &progress).unwrap();
    assert!(alarms(&taught, &odd) == 0 && taught.threshold() < 1.2 * detector.threshold());
    assert_eq!(alarms(&taught.remove_image(&taught.examples()[20].id).unwrap(), &odd), 1);
}

#[test]
fn a_named_fault_is_known_anywhere_and_others_stay_unknown_after_saving() {
    let (progress, folder) = (Progress::default(), tempfile::tempdir().unwrap());
    let rust = Memory::new(spotted(RED, 0..2).into_iter().map(|frame| (frame, "rust")));
    let detector = params().fit(&normal(0..20)).unwrap().add_all(&rust, &progress).unwrap();
    let frames = [frame(99, None), spotted(RED, 7..8).remove(0), spotted(GREEN, 7..8).remove(0)];
    let answers = detector.classify(&frames).unwrap();
    assert_eq!(
        Vec::from_iter(answers.iter().map(|each| (each.label, each.unknown))),
        [(0, false), (1, false), (1, true)]
    );
    assert!(
        answers.iter().all(|each| (each.probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5 && each.confidence > 0.5)
    );

    let (path, mut registry) = (folder.path().join("model"), Registry::default());
    register(&mut registry);
    registry.register::<dyn Embedder>("cells", |_, _| Ok(Arc::new(Cells)));
    detector.save(&path).unwrap();
    assert_eq!(Detector::load(&path, &registry).unwrap().inspect(&frames).unwrap(), detector.inspect(&frames).unwrap());
    assert!(Model::load(&path, &registry).unwrap_err().to_string().contains("detects faults"));

    assert!(detector.add("good", &rust, &progress).unwrap_err().to_string().contains("already in class `rust`"));
    assert!(detector.remove("rust").unwrap().classify(&frames).unwrap()[1].unknown);
    assert!(matches!(detector.remove("good"), Err(Error::Setting { .. })));
    let two = Memory::new([(frame(0, None), "a"), (frame(1, None), "b")]);
    assert!(matches!(params().fit(&two), Err(Error::SeveralClasses { .. })));
}

#[test]
fn a_stream_raises_an_event_with_the_box() {
    let mut stream = Stream::params(Arc::new(params().fit(&normal(0..20)).unwrap())).start().unwrap();
    let frames = (0..20).map(|n| (frame(100 + n, (n >= 10).then_some((RED, 64, 8))), n as f64));
    let events = Vec::from_iter(frames.flat_map(|(frame, seconds)| stream.push(frame, seconds).unwrap()));
    let unknown = events.iter().find(|event| event.kind == EventKind::Unknown).unwrap();
    assert_eq!(serde_json::to_value(unknown).unwrap()["box"], serde_json::json!([64, 8, 16, 16]));
}

#[test]
fn an_evaluation_scores_alarms_and_places() {
    let (folder, detector) = (tempfile::tempdir().unwrap(), params().fit(&normal(0..20)).unwrap());
    let save = |name: &str, image: Image| {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), image.to_png().unwrap()).unwrap();
    };
    let mask = |left: usize| {
        let inside = |n: usize| u8::from((left..left + 16).contains(&(n % 160)) && (8..24).contains(&(n / 160)));
        Image::new(160, 96, 1, Pixels::U8((0..160 * 96).map(inside).collect())).unwrap()
    };
    save("test/good/a.png", frame(1, None));
    save("test/good/a.fault-map.png", frame(1, Some((RED, 0, 0))));
    // The second mask lies elsewhere than its spot.
    for (name, left) in [("a", 64), ("b", 120)] {
        save(&format!("test/rust/{name}.png"), frame(50, Some((RED, 64, 8))));
        save(&format!("masks/rust/{name}_mask.png"), mask(left));
    }
    let test = Folder::open(folder.path().join("test")).unwrap();
    let found = DetectorEvaluation::new(&detector, &test, &Progress::default()).unwrap();
    assert!(found.clone().with_masks(&test, folder.path().join("test/good").join("none")).is_err());
    let found = found.with_masks(&test, folder.path().join("masks")).unwrap();
    assert_eq!([found.auroc, found.caught, found.false_alarms], [Some(1.0), Some(1.0), Some(0.0)]);
    assert_eq!(found.location.map(|place| (place.masks, place.box_touches_mask)), Some((2, Some(0.5))));
    assert!(Page::new("").detection(&detector, &test, &found).unwrap().to_html().contains("Faults caught: 2"));
    // scikit-learn's roc_auc_score gives the same.
    assert_eq!(auroc([(0.1, false), (0.4, false), (0.4, true), (0.8, true)]), Some(0.875));
}
