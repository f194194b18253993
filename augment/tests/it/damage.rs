use std::fs;

use fewshot_augment::{Error, Image};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::files::radiometric_jpeg;
use crate::{files_in, fixture};

/// Overwrites, cuts, inserts or removes a few bytes, most often in the header.
pub fn damaged(bytes: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (bytes.to_vec(), ChaCha8Rng::seed_from_u64(seed));
    for _ in 0..random.random_range(1..=4) {
        let reach = if random.random() { bytes.len().min(256) } else { bytes.len() };
        let at = random.random_range(0..reach);
        match random.random_range(0..10) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, random.random()),
            2 if at > 0 => drop(bytes.remove(at)),
            3 => bytes.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0xFF),
            4 | 5 => bytes[at] = random.random_range(0..=16),
            _ => bytes[at] = random.random(),
        }
    }
    bytes
}

/// Decodes this many damaged copies of each file, and fails with the name and seed of any that panics.
pub fn assert_survives(files: impl IntoIterator<Item = (String, Vec<u8>)>, copies: u64) {
    let (mut panics, mut refused, mut tried) = (Vec::new(), 0, 0);
    for (name, bytes) in files {
        for seed in 0..copies {
            tried += 1;
            let least_side = [usize::MAX, 1, usize::MAX, 6][seed as usize % 4];
            match std::panic::catch_unwind(|| Image::decode_reduced(&damaged(&bytes, seed), least_side)) {
                Ok(result) => refused += usize::from(result.is_err()),
                Err(_) => panics.push((name.clone(), seed)),
            }
        }
    }
    assert_eq!(panics, []);
    assert!(refused > tried / 4, "only {refused} of {tried} copies were damaged enough to refuse");
}

#[test]
fn damaged_files_never_panic() {
    let paths = files_in(&fixture("files")).into_iter().chain(["stack.tif", "signed.tif"].map(fixture));
    let files = paths.map(|path| (path.display().to_string(), fs::read(path).unwrap()));
    assert_survives(files.chain([("radiometric".into(), radiometric_jpeg(&[1; 8]))]), 400);
}

#[test]
fn a_file_cut_short_is_an_error_or_the_whole_picture() {
    for path in files_in(&fixture("files")) {
        let bytes = fs::read(&path).unwrap();
        for least_side in [usize::MAX, 1] {
            let whole = Image::decode_reduced(&bytes, least_side).unwrap();
            for length in 0..bytes.len() {
                let part = Image::decode_reduced(&bytes[..length], least_side);
                assert!(part.ok().is_none_or(|image| image == whole), "{} cut to {length} bytes", path.display());
            }
        }
    }
}

#[test]
fn a_size_over_the_limit_is_refused_from_the_header() {
    let patched = |name: &str, after: &[u8], size: &[u8]| {
        let mut bytes = fs::read(fixture(name)).unwrap();
        let at = bytes.windows(after.len()).position(|window| window == after).unwrap() + after.len();
        bytes[at..at + size.len()].copy_from_slice(size);
        bytes
    };
    let files = [
        b"P5 20000 20000 255\n".to_vec(),
        patched("files/colour.jpg", &[0xFF, 0xC0, 0, 17, 8], &[0xF0; 4]),
        patched("files/colour.gif", b"GIF87a", &[0xF0; 4]),
        patched("files/colour.bmp", &[40, 0, 0, 0], &[0, 0xF0, 0, 0, 0, 0xF0, 0, 0]),
        patched("signed.tif", &[0, 1, 4, 0, 1, 0, 0, 0], &[0, 0, 0, 0x70]),
    ];
    for (index, bytes) in files.iter().enumerate() {
        let result = Image::decode(bytes);
        assert!(matches!(result, Err(Error::TooLarge { .. })), "file {index}: {result:?}");
    }
}
