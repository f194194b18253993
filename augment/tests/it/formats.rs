//! Files from many programs and cameras, in `$FEWSHOT_DATA/formats`.

use std::fs;
use std::path::{Path, PathBuf};

use fewshot_augment::{Depth, Frames, Image, Intake, Summary, Transform};

use crate::damage::assert_survives;
use crate::values;

fn file(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data folder")).join("formats").join(name)
}

fn rows() -> Vec<[String; 10]> {
    let table = fs::read_to_string(file("expected.csv")).unwrap();
    let fields = |line: &str| line.splitn(10, ',').map(String::from).collect::<Vec<_>>().try_into().unwrap();
    table.lines().skip(1).map(fields).collect()
}

fn mean(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA"]
fn every_file_has_its_expected_size_and_values() {
    let (rows, folder) = (rows(), tempfile::tempdir().unwrap());
    assert_eq!(rows.len(), 139);
    for [name, width, height, pages, channels, kind, min, max, stored_mean, notes] in rows {
        let number = |text: &str| text.parse::<f64>().unwrap();
        let mut path = file(&name);
        if notes.contains("radiometric") {
            // The table describes the rendered picture, which is read once the sensor data is disowned.
            let mut bytes = fs::read(&path).unwrap();
            let tags: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"FLIR\0")).collect();
            tags.into_iter().for_each(|at| bytes[at] = b'-');
            path = folder.path().join("picture");
            fs::write(&path, bytes).unwrap();
        }
        let (found, image) = (Summary::open(&path).unwrap(), Image::open(&path).unwrap());
        let size = [found.width, found.height, found.channels, image.width(), image.height()].map(|n| n.to_string());
        assert_eq!(size, [&width, &height, &channels, &width, &height].map(String::clone), "{name}");

        let lossy = name.ends_with(".jpg") || name.ends_with(".webp") && !name.contains("lossless");
        let statistics = [(found.min, &min, 4.0), (found.max, &max, 4.0), (found.mean, &stored_mean, 0.5)];
        for (found, expected, between_decoders) in statistics {
            let tolerance = if lossy { between_decoders } else { 1e-7 * number(expected).abs() };
            assert!((found - number(expected)).abs() <= tolerance, "{name}: {found} is not {expected}");
        }

        if let Some((_, rgb_mean)) = notes.split_once("RGB conversion has mean ") {
            assert!((mean(&values(&image)) - number(rgb_mean)).abs() < 1.0, "{name} is not as displayed");
        }
        if notes.contains("white-is-zero") {
            let full_scale = kind.strip_prefix('u').map_or(1.0, |bits| number(bits).exp2() - 1.0);
            let stretch = if image.depth() == Depth::Bits(8) { 255.0 / full_scale } else { 1.0 };
            let displayed = (full_scale - number(&stored_mean)) * stretch;
            assert!((mean(&values(&image)) - displayed).abs() < 1e-3, "{name} is not as displayed");
        }
        if name.contains(".tif") {
            assert_eq!(Frames::open(&path).unwrap().iter().map(Result::unwrap).count().to_string(), pages, "{name}");
        }
    }
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA"]
fn thermal_frames_fill_their_window() {
    for (name, width) in [("thermal/ax8.jpg", 80), ("thermal/example_radiometric.tiff", 640)] {
        let frame = Image::open(file(name)).unwrap();
        assert_eq!((frame.width(), frame.channels(), frame.depth()), (width, 1, Depth::Bits(16)));
        let intake = Intake::default().fit([Image::open(file(name))]).unwrap();
        let range = intake.range().unwrap();
        assert!(range.end() - range.start() < 1000.0, "{name}: {range:?}");
        assert!(intake.outside_window(&frame) < 1e-3);
        let levels = intake.apply(&frame, 0).unwrap().unit_samples();
        assert!(levels.iter().any(|&level| level < 0.1) && levels.iter().any(|&level| level > 0.9));
    }
}

#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA"]
fn damaged_copies_never_panic() {
    assert_survives(rows().into_iter().map(|[name, ..]| (name.clone(), fs::read(file(&name)).unwrap())), 100);
}
