//! Files that hold sensor counts, or more frames than a viewer shows.

use std::fs;
use std::path::{Path, PathBuf};

use fewshot_augment::{Error, Frames, Image, Pixels, Summary, is_image_file};

use crate::damage::assert_survives;
use crate::files::flir_file;
use crate::{files_in, fixture, values};

/// The first sample of each frame of a file with these bytes, or none for a frame that is an error.
fn first_samples(bytes: &[u8]) -> Vec<Option<f32>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Frames::open(&file).unwrap().iter().map(|frame| Some(values(&frame.ok()?)[0])).collect()
}

/// The JPEG of 19×13 pixels, with more segments.
fn jpeg_with(segments: &[(u8, &[u8])]) -> Vec<u8> {
    let mut jpeg = fs::read(fixture("files/colour.jpg")).unwrap();
    for (marker, body) in segments.iter().rev() {
        jpeg.splice(2..2, [&[0xFF, *marker][..], &(body.len() as u16 + 2).to_be_bytes(), body].concat());
    }
    jpeg
}

#[test]
fn a_dji_jpeg_gives_its_counts_at_any_reduction() {
    let counts: Vec<u16> = (19000..).take(19 * 13).collect();
    let bytes: Vec<u8> = counts.iter().flat_map(|count| count.to_le_bytes()).collect();
    let jpeg = jpeg_with(&[(0xE3, &bytes[..101]), (0xE3, &bytes[101..])]);
    assert_eq!(Image::decode_reduced(&jpeg, 2).unwrap().pixels(), &Pixels::U16(counts));

    let of_another_size = |length| Image::decode(&jpeg_with(&[(0xE1, b"Exif\0\0DJI"), (0xE3, &vec![7; length])]));
    assert_eq!(of_another_size(95 * 65 * 2).unwrap().width(), 95);
    assert!(of_another_size(10_000).unwrap_err().to_string().contains("DJI"));
}

#[test]
fn a_flir_recording_gives_each_frame_and_reports_one_that_is_cut_short() {
    let plain = |count: u16| flir_file(&count.to_le_bytes().repeat(4));
    let mut compressed = Vec::new();
    jpegls::encode(&[7002, 9, 60000, 9], 2, 2, &mut compressed).unwrap();
    let recording = [plain(7000), vec![0; 4], plain(7001), flir_file(&compressed), plain(7003)].concat();
    assert_eq!(first_samples(&recording), [7000.0, 7001.0, 7002.0, 7003.0].map(Some));
    assert_eq!(first_samples(&recording[..recording.len() - 1])[2..], [Some(7002.0), None]);
    assert_survives([("SEQ".into(), plain(1)), ("CSQ".into(), flir_file(&compressed))], 1000);
}

#[test]
fn a_declared_no_data_value_is_no_reading() {
    for name in ["no-data-float.tif", "no-data-counts.tif"] {
        let path = fixture("unusual").join(name);
        assert_eq!(values(&Image::open(&path).unwrap()), [21.0, 20.0, 21.0, 25.0], "{name}");
        assert_eq!(Summary::open(&path).unwrap().mean, 22.0, "{name}");
    }
}

#[test]
fn every_frame_is_found_wherever_their_number_stands() {
    let stacks = ["imagej.tif", "truncated.tif", "thumbnail-first.tif"];
    for name in stacks.into_iter().chain(["animated.gif", "animated.png", "animated.webp"]) {
        let bytes = fs::read(fixture("unusual").join(name)).unwrap();
        assert_eq!(first_samples(&bytes), [10.0, 20.0, 30.0].map(Some), "{name}");
        assert_eq!(values(&Image::decode(&bytes).unwrap())[0], 10.0, "{name}");
    }
    let stack = fs::read(fixture("unusual/imagej.tif")).unwrap();
    assert_eq!(first_samples(&stack[..stack.len() - 1]), [Some(10.0), Some(20.0), None]);
    let files = files_in(&fixture("unusual")).into_iter();
    assert_survives(files.map(|path| (path.display().to_string(), fs::read(path).unwrap())), 200);
}

#[test]
fn what_cannot_be_read_whole_is_an_error_that_names_the_format() {
    let cases = [
        (jpeg_with(&[]).repeat(2), "Motion JPEG"),
        (b"P5 1 1 255\n7".repeat(2), "PNM"),
        (jpeg_with(&[(0xE2, b"\0\0\0\0IJPEG\0")]), "InfiRay"),
        (fs::read(fixture("unusual/raw.tif")).unwrap(), "DNG"),
        (fs::read(fixture("unusual/volume.tif")).unwrap(), "volume"),
    ];
    for (bytes, format) in cases {
        assert!(Image::decode(&bytes).unwrap_err().to_string().contains(format), "{format}");
    }
    let Err(Error::File { cause, .. }) = Image::open("line.BMT") else { panic!("it was read") };
    assert!(matches!(*cause, Error::UnreadCounts { .. }) && is_image_file("line.BMT"));

    let preview = fs::read(fixture("files/ink.jpg")).unwrap();
    assert_eq!(Image::decode(&[jpeg_with(&[]), preview].concat()).unwrap(), Image::decode(&jpeg_with(&[])).unwrap());
}

fn thermal(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("FEWSHOT_DATA").expect("FEWSHOT_DATA names the data folder")).join("thermal").join(name)
}

/// The sums come from NumPy, over the files' own bytes, and for the CSQ file from ffmpeg's JPEG-LS decoder.
#[test]
#[ignore = "needs the data sets in FEWSHOT_DATA"]
fn real_radiometric_files_give_their_counts() {
    let cases = [
        ("DJI_H20T.jpg", 1, 640, 6_153_723_860),
        ("DJI_M3T.jpg", 1, 640, 6_370_636_992),
        ("SampleSEQ.seq", 2, 640, 10_971_716_031),
        ("SampleCSQ.csq", 8, 1024, 91_251_721_185),
    ];
    for (name, length, width, sum) in cases {
        let frames: Vec<Image> = Frames::open(thermal(name)).unwrap().iter().map(Result::unwrap).collect();
        let found: u64 = frames.iter().flat_map(values).map(|count| count as u64).sum();
        assert_eq!((frames.len(), frames[0].width(), found), (length, width, sum), "{name}");
    }
}
