//! Reading a quantity, on features that are the quantity plus an error of each clip's own.

use std::sync::Arc;

use fewshot_core::augment::Pixels;
use fewshot_core::ndarray::Array2;
use fewshot_core::report::Page;
use fewshot_core::stream::Stream;
use fewshot_core::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

struct Samples;

impl Embedder for Samples {
    fn embed(&self, images: &[Image]) -> Result<Array2<f32>> {
        Ok(Array2::from_shape_fn((images.len(), 2), |(n, sample)| images[n].unit_samples()[sample]))
    }

    fn to_part(&self) -> Result<Part> {
        Ok(Part::new("samples", &())?)
    }
}

/// The first pixel shows a value from 0 to 100, and the second is a nuisance.
fn frame(value: f64, nuisance: u8) -> Image {
    Image::new(3, 1, 1, Pixels::U8(vec![(100.0 + value).round() as u8, nuisance, 0])).unwrap()
}

fn fit(train: &Memory) -> Result<Gauge> {
    Gauge::params(Arc::new(Samples), Ridge::linear(0.01)).fit(train)
}

fn clips(count: usize, rng: &mut ChaCha8Rng) -> Memory {
    let mut frames = Vec::new();
    for _ in 0..count {
        let (value, error) = (rng.random_range(0.0..100.0), (0..3).map(|_| rng.random_range(-4.0..4.0)).sum::<f64>());
        frames.extend(
            (0..5).map(|_| (frame(value + error + rng.random_range(-1.0..1.0), rng.random_range(0..9)), value)),
        );
    }
    Memory::measured(frames).with_groups((0..5 * count).map(|n| n / 5).collect()).unwrap()
}

fn levels(values: &[f64]) -> Memory {
    Memory::measured(values.iter().flat_map(|&value| (0..4).map(move |n| (frame(value, n), value))))
}

#[test]
fn intervals_cover_nine_in_ten_on_new_clips() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for count in [5, 12, 60] {
        let coverage = |_| {
            let gauge = fit(&clips(count, &mut rng)).unwrap();
            GaugeEvaluation::new(&gauge, &clips(20, &mut rng), &Progress::default()).unwrap().coverage
        };
        let coverage = (0..40).map(coverage).sum::<f64>() / 40.0;
        assert!((0.86..0.96).contains(&coverage), "{count} clips: {coverage}");
    }
}

#[test]
fn it_reads_between_levels_and_knows_nothing_beyond_them() {
    for known in [&[20.0, 80.0][..], &[20.0, 50.0, 80.0]] {
        let gauge = fit(&levels(known)).unwrap();
        let found = gauge.measure(&[frame(35.0, 1), frame(95.0, 1), frame(50.0, 200)]).unwrap();
        assert!((found[0].value - 35.0).abs() < 0.5, "{found:?}");
        assert!(found[1].unknown && found[2].unknown && (known.len() == 2 || !found[0].unknown), "{found:?}");
    }
    assert!(matches!(fit(&levels(&[5.0])), Err(Error::OneValue { .. })));
    assert!(matches!(fit(&levels(&[5.0, f64::NAN])), Err(Error::NoValue { .. })));
}

#[test]
fn it_is_saved_and_takes_more_examples() {
    let (folder, progress, mut registry) = (tempfile::tempdir().unwrap(), Progress::default(), Registry::default());
    register(&mut registry);
    registry.register::<dyn Embedder>("samples", |_, _| Ok(Arc::new(Samples)));
    let (path, gauge) = (folder.path().join("gauge"), fit(&levels(&[20.0, 40.0, 60.0])).unwrap());
    gauge.save(&path).unwrap();
    let (loaded, frames) = (Gauge::load(&path, &registry).unwrap(), [frame(30.0, 1), frame(78.0, 1)]);
    assert_eq!(loaded.measure(&frames).unwrap(), gauge.measure(&frames).unwrap());
    assert!(Model::load(&path, &registry).unwrap_err().to_string().contains("reads a quantity"));

    let wider = loaded.add(&levels(&[60.0, 80.0]), &progress).unwrap();
    assert_eq!((wider.examples().len(), wider.range()), (16, (20.0, 80.0)));
    assert_eq!([&loaded, &wider].map(|gauge| gauge.measure(&frames).unwrap()[1].unknown), [true, false]);
    assert_eq!(wider.remove_image(&wider.examples()[0].id).unwrap().values().len(), 15);
    let relabelled = Memory::measured([(frame(20.0, 0), 21.0)]);
    assert!(matches!(wider.add(&relabelled, &progress), Err(Error::Model(ModelError::WithAnotherValue { .. }))));

    let test = levels(&[30.0, 70.0]);
    let evaluation = GaugeEvaluation::new(&wider, &test, &progress).unwrap();
    assert!(evaluation.r2.unwrap() > 0.999);
    assert!(Page::new("").quantity(&wider, &test, &evaluation).unwrap().to_html().contains("against the truth"));
}

#[test]
fn crossing_a_limit_is_an_event_with_the_value() {
    let gauge = fit(&levels(&[10.0, 30.0, 50.0, 70.0, 90.0])).unwrap();
    assert!(gauge.with_limits(Some(2.0), Some(1.0)).is_err());
    let (mut stream, mut events) =
        (Stream::new(Arc::new(gauge.with_limits(Some(25.0), Some(75.0)).unwrap())), Vec::new());
    for (n, value) in [50, 51, 52, 80, 50, 81, 82, 83, 84, 20, 19, 18].into_iter().enumerate() {
        events.extend(stream.push(frame(value.into(), 1), n as f64).unwrap());
    }
    let found = Vec::from_iter(
        events.iter().map(|event| (event.class.as_deref().unwrap(), event.detail.value.unwrap().round())),
    );
    assert_eq!(found, [("normal", 52.0), ("high", 83.0), ("low", 18.0)]);
}
