use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fewshot_augment::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{assert_close, fixture, registry, values};

fn grey(width: usize, levels: &[f32]) -> Image {
    Image::new(width, levels.len() / width, 1, Pixels::F32(levels.into())).unwrap()
}

#[test]
fn resampling_matches_pillow_and_scipy() {
    let references: HashMap<String, Vec<f32>> =
        serde_json::from_slice(&std::fs::read(fixture("references.json")).unwrap()).unwrap();
    let bytes = Image::open(fixture("source.png")).unwrap();
    let floats = grey(19, &values(&bytes).iter().step_by(3).map(|red| red * 10.0 - 500.0).collect::<Vec<_>>());
    let check = |name: &str, transform: &dyn Transform, image, tolerance| {
        assert_close(&values(&transform.apply(image, 0).unwrap()), &references[name], tolerance, name);
    };
    for (width, height) in [(7, 5), (23, 9)] {
        let resize = Resize::new(width, height);
        for (filter, resize) in [("bilinear", resize), ("bicubic", resize.bicubic())] {
            check(&format!("{filter} {width} bytes"), &resize, &bytes, 1.0);
            check(&format!("{filter} {width} floats"), &resize, &floats, 0.01);
        }
    }
    check("blur", &Blur::new(1.5), &floats, 0.01);
    check("rotate", &Affine::default().rotation(25.0), &floats, 0.01);
}

#[test]
fn small_cases_come_out_as_worked_by_hand() {
    let square = grey(2, &[0.0, 0.25, 0.5, 1.0]);
    let cases: [(&dyn Transform, &[f32]); 13] = [
        (&HorizontalFlip::new(1.0), &[0.25, 0.0, 1.0, 0.5]),
        (&VerticalFlip::new(1.0), &[0.5, 1.0, 0.0, 0.25]),
        (&QuarterTurns(1), &[0.5, 0.0, 1.0, 0.25]),
        (&Affine::default().rotation(90.0), &[0.5, 0.0, 1.0, 0.25]),
        (&Affine::default().shift(0.5, 0.0).fill(1.0), &[1.0, 0.0, 1.0, 0.5]),
        (&Affine::default().stretch(2.0), &[0.0625, 0.1875, 0.625, 0.875]),
        (&Region::new(1, 0, 1, 2), &[0.25, 1.0]),
        (&Pad::new(1, 0, 0, 1).fill(0.1), &[0.1, 0.0, 0.25, 0.1, 0.5, 1.0, 0.1, 0.1, 0.1]),
        (&Brightness::new(2.0), &[0.0, 0.5, 1.0, 2.0]),
        (&Contrast::new(2.0), &[-0.4375, 0.0625, 0.5625, 1.5625]),
        (&Gamma::new(2.0), &[0.0, 0.0625, 0.25, 1.0]),
        (&Invert, &[1.0, 0.75, 0.5, 0.0]),
        (&Levels::new(2.0, -0.25), &[0.0, 0.25, 0.75, 1.0]),
    ];
    for (index, (transform, expected)) in cases.into_iter().enumerate() {
        assert_close(&values(&transform.apply(&square, 0).unwrap()), expected, 1e-6, &format!("case {index}"));
    }
    let darkened = Vignette::new(0.3).apply(&grey(3, &[1.0; 9]), 0).unwrap();
    assert_close(&values(&darkened)[..5], &[0.7, 0.85, 0.7, 0.85, 1.0], 1e-6, "vignette");
    assert_close(&values(&Vignette::new(-0.3).apply(&darkened, 0).unwrap()), &[1.0; 9], 1e-6, "its undoing");
}

#[test]
fn random_settings_cover_their_ranges() {
    let outcomes = |transform: &dyn Transform, image: &Image, measure: fn(Image) -> usize| -> HashSet<usize> {
        (0..300).map(|seed| measure(transform.apply(image, seed).unwrap())).collect()
    };
    let (ramp, first) = (grey(3, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]), |image| values(&image)[0] as usize);
    assert_eq!(outcomes(&RandomCrop::new(2, 1), &ramp, first), [0, 1, 3, 4].into());
    assert_eq!(outcomes(&HorizontalFlip::new(0.5), &ramp, first), [0, 2].into());
    assert_eq!(outcomes(&RandomScale::new(10, 1.1..=1.5), &ramp, |image| image.height()), (11..=15).collect());

    let noise = values(&Noise::new(0.1).apply(&grey(100, &[0.0; 10_000]), 0).unwrap());
    let sigma = (noise.iter().map(|level| level * level).sum::<f32>() / 1e4).sqrt();
    assert!((sigma - 0.1).abs() < 0.003, "{sigma}");
}

#[test]
fn bad_settings_are_errors_when_applied_saved_and_restored() {
    let bad: [&dyn Transform; 7] = [
        &Resize::new(0, 5),
        &Resize::new(60_000, 60_000),
        &HorizontalFlip::new(1.5),
        &Gamma::new(f32::NAN),
        &Brightness::new(1.2..=0.8),
        &Pad::new(usize::MAX, 0, 1, 0),
        &Pipeline::paper_training(0),
    ];
    for transform in bad {
        assert!(transform.apply(&grey(1, &[0.0]), 0).is_err() && transform.to_part().is_err());
    }
    let mut part = Blur::new(1.0).to_part().unwrap();
    part.config["sigma"][1] = 1e9.into();
    assert!(matches!(
        registry().load::<dyn Transform>(&part),
        Err(Error::Part(fewshot_augment::PartError::Damaged { .. }))
    ));
    assert!(matches!(CenterCrop::new(2, 1).apply(&grey(1, &[0.0]), 0), Err(Error::Outside { .. })));
}

#[test]
fn fitted_corrections_undo_another_camera_and_survive_saving() {
    let source = Image::open(fixture("source.png")).unwrap();
    let source = [Image::new(19, 13, 3, Pixels::F32(source.unit_samples())).unwrap()];
    let error = |image: &Image| {
        let differences = values(image).into_iter().zip(values(&source[0])).map(|(a, b)| (a - b).abs());
        differences.sum::<f32>() / (19.0 * 13.0 * 3.0)
    };
    let dull = [Pipeline::new().then(Gamma::new(1.8)).then(Levels::new(0.45, 0.15)).apply(&source[0], 0).unwrap()];
    let tints = values(&source[0]).into_iter().zip([0.9, 0.7, 0.4].iter().cycle()).map(|(level, tint)| level * tint);
    let tinted = [Image::new(19, 13, 3, Pixels::F32(tints.collect())).unwrap()];
    let soft = [Blur::new(0.6).apply(&source[0], 0).unwrap()];
    let cases: [(&dyn Transform, &Image, f32); 3] = [
        (&HistogramMatch::fit(&dull, &source).unwrap(), &dull[0], 0.01),
        (&ColourMatch::fit(&tinted, &source).unwrap(), &tinted[0], 0.001),
        (&AmplitudeMatch::fit(&soft, &source).unwrap(), &soft[0], 0.4),
    ];
    for (correction, frame, share_left) in cases {
        let restored = registry().load::<dyn Transform>(&correction.to_part().unwrap()).unwrap();
        let (before, after) = (error(frame), error(&restored.apply(frame, 0).unwrap()));
        assert!(after < share_left * before, "an error of {before} became {after}");
    }
}

fn any_image() -> impl Strategy<Value = Image> {
    (1..40usize, 1..40usize, prop_oneof![Just(1), Just(3usize)], 0..3, any::<u64>()).prop_map(
        |(width, height, channels, depth, seed)| {
            let mut bytes = vec![0; width * height * channels];
            ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
            let pixels = match depth {
                0 => Pixels::U8(bytes),
                1 => Pixels::U16(bytes.iter().map(|&byte| u16::from(byte) * 257).collect()),
                _ => Pixels::F32(bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect()),
            };
            Image::new(width, height, channels, pixels).unwrap()
        },
    )
}

/// Hides that a transform only reframes, so that a pipeline must run it by itself.
struct Alone(Arc<dyn Transform>);

impl Transform for Alone {
    fn apply(&self, image: &Image, seed: u64) -> Result<Image> {
        self.0.apply(image, seed)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn joined_steps_equal_separate_ones(image in any_image(), size in 2..30usize, seed: u64) {
        let steps: [Arc<dyn Transform>; 5] = [
            Arc::new(CenterSquare),
            Arc::new(RandomScale::new(size, 1.0..=1.5)),
            Arc::new(RandomCrop::new(size, size - 1)),
            Arc::new(Resize::new(9, 7)),
            Arc::new(CenterCrop::new(8, 5)),
        ];
        let joined = steps.iter().cloned().fold(Pipeline::new(), Pipeline::then).apply(&image, seed)?;
        let separate = steps.map(Alone).into_iter().fold(Pipeline::new(), Pipeline::then).apply(&image, seed)?;
        assert_close(&joined.unit_samples(), &separate.unit_samples(), 1.01 / 255.0, "joined");
    }

    #[test]
    fn a_restored_pipeline_repeats_itself_and_keeps_the_depth(image in any_image(), seed: u64) {
        let pipeline = Pipeline::new()
            .then(Blur::new(0.0..=3.0))
            .then(Affine::default().scale(0.5..=2.0).shear(-20.0..=20.0).shift(-1.0..=1.0, 0.1))
            .then(Vignette::new(-0.5..=0.5))
            .then(Pad::new(1, 2, 3, 4))
            .then(QuarterTurns(3))
            .then(VerticalFlip::new(0.5))
            .then(Contrast::new(0.5..=1.5))
            .then(Gamma::new(0.5..=2.0))
            .then(Noise::new(0.1))
            .then(Invert)
            .then(Pipeline::paper_training(12));
        let view = pipeline.apply(&image, seed)?;
        prop_assert_eq!((view.width(), view.height(), view.channels(), view.depth()), (12, 12, image.channels(), image.depth()));
        prop_assert_eq!(registry().load::<dyn Transform>(&pipeline.to_part()?)?.apply(&image, seed)?, view);
    }

    #[test]
    fn an_intake_gives_levels_from_black_to_white(image in any_image(), other in any_image()) {
        let intake = Intake::default().fit([Ok::<_, Error>(&image)])?;
        match intake.apply(&other, 0) {
            Ok(taken) => prop_assert!(taken.unit_samples().iter().all(|level| (0.0..=1.0).contains(level))),
            Err(_) => prop_assert_ne!(image.depth(), other.depth()),
        }
    }

    #[test]
    fn corrections_fit_any_frames(frame in any_image(), reference in any_image(), other in any_image()) {
        let (frames, reference) = ([frame], [reference]);
        let corrected = Pipeline::new()
            .then(HistogramMatch::fit(&frames, &reference)?)
            .then(ColourMatch::fit(&frames, &reference)?)
            .then(AmplitudeMatch::fit(&frames, &reference)?)
            .apply(&other, 0)?;
        prop_assert!(corrected.unit_samples().iter().all(|level| (0.0..=1.0).contains(level)));
    }

    #[test]
    fn a_png_holds_the_image(image in any_image()) {
        assert_close(&Image::decode(&image.to_png()?)?.unit_samples(), &image.unit_samples(), 1e-6, "png");
    }
}
