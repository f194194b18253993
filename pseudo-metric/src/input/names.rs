//! Joins images by name, across another folder, another extension and a translator's suffix.

use std::collections::{BTreeMap, HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};

/// For each target image, the position of its counterpart among `others`, which may hold more.
pub(super) fn join(what: &str, targets: &[String], others: &[String]) -> Result<Vec<usize>> {
    if targets == others {
        return Ok((0..targets.len()).collect());
    }
    let found = find(what, targets, others)?;
    let missing = found.iter().filter(|other| other.is_none()).count();
    let complete = |(other, image): (&Option<usize>, &String)| {
        other.ok_or_else(|| Error::MissingImage {
            what: what.into(),
            image: image.clone(),
            missing,
            images: found.len(),
        })
    };
    found.iter().zip(targets).map(complete).collect()
}

/// The same, where some target images may have none.
///
/// One suffix holds for all: that which leaves the fewest missing. So `a_1` is not taken for a translation of `a`.
pub(super) fn find(what: &str, targets: &[String], others: &[String]) -> Result<Vec<Option<usize>>> {
    let (depth, keys) = distinct_keys(targets)?;
    let mut by_suffix: BTreeMap<String, Vec<(usize, usize)>> = BTreeMap::new();
    for (other, name) in others.iter().enumerate() {
        let (stem, page) = key(name, depth);
        for split in splits(&stem) {
            if let Some(&target) = keys.get(&(stem[..split].to_owned(), page.clone())) {
                by_suffix.entry(stem[split..].into()).or_default().push((target, other));
            }
        }
    }
    // Translators save the input and its reconstruction beside the translation, which they call `fake`. CycleGAN's
    // `fake_A` and `fake_B` tie, and so are an error: only the images can say which is the target's.
    let merit = |(suffix, pairs): (&String, &Vec<_>)| (suffix.contains("fake"), pairs.len(), suffix.is_empty());
    let highest = by_suffix.iter().map(merit).max();
    let mut best: Vec<_> = by_suffix.iter().filter(|&entry| Some(merit(entry)) == highest).collect();
    // Where suffixes tie, a file belongs to the image that accounts for most of its name, and to no other.
    best.sort_by_key(|(suffix, _)| suffix.len());
    let (mut found, mut taken) = (vec![None; targets.len()], HashSet::new());
    for &(target, other) in best.into_iter().flat_map(|(_, pairs)| pairs).filter(|(_, other)| taken.insert(*other)) {
        if let Some(earlier) = found[target].replace(other) {
            return Err(ambiguous(what, &targets[target], &others[earlier], &others[other]));
        }
    }
    Ok(found)
}

/// A name without its extension, and the `#page` of a multi-page file.
type Key = (String, String);

/// The fewest parts of a path that tell the targets apart, and each target by its key at that depth.
fn distinct_keys(targets: &[String]) -> Result<(usize, HashMap<Key, usize>)> {
    let deepest = targets.iter().map(|name| name.split(['/', '\\']).count()).max().unwrap_or(1);
    let mut depth = 1;
    loop {
        let mut keys = HashMap::new();
        let mut positions = targets.iter().enumerate();
        match positions.find_map(|(position, name)| Some((keys.insert(key(name, depth), position)?, name))) {
            None => return Ok((depth, keys)),
            Some((earlier, name)) if depth >= deepest => {
                return Err(ambiguous("the target images", &key(name, depth).0, &targets[earlier], name));
            }
            Some(_) => depth += 1,
        }
    }
}

fn key(name: &str, depth: usize) -> Key {
    let name: String = name.replace('\\', "/").nfc().collect();
    let start = name.rmatch_indices('/').nth(depth - 1).map_or(0, |(slash, _)| slash + 1);
    let name = &name[start..];
    let (file, page) = name.rsplit_once('#').filter(|(_, page)| page.parse::<usize>().is_ok()).unwrap_or((name, ""));
    // What follows the dot in `12.5` or `v1.2_fake` is part of the name.
    let is_extension = |text: &str| text.len() <= 4 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let stem = file.rsplit_once('.').filter(|(_, extension)| is_extension(extension)).map_or(file, |(stem, _)| stem);
    (stem.into(), page.into())
}

/// Where a suffix could start: at the end, or anywhere but inside a number or a word.
fn splits(stem: &str) -> impl Iterator<Item = usize> {
    let inside = |a: char, b: char| (a.is_numeric() && b.is_numeric()) || (a.is_alphabetic() && b.is_alphanumeric());
    let pairs = stem.chars().zip(stem.char_indices().skip(1));
    // No translator's suffix is long, and a long name must not cost its square.
    let starts = pairs.filter(move |&(before, (at, after))| !inside(before, after) && stem.len() - at <= 64);
    starts.map(|(_, (at, _))| at).chain([stem.len()])
}

fn ambiguous(what: &str, image: &str, first: &str, second: &str) -> Error {
    Error::AmbiguousImage { what: what.into(), image: image.into(), first: first.into(), second: second.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(targets: &str, others: &str) -> Result<Vec<usize>> {
        let names = |names: &str| names.split(' ').map(String::from).collect::<Vec<_>>();
        join("step-1", &names(targets), &names(others))
    }

    #[test]
    fn names_join_across_order_folder_extension_and_suffix() {
        for (targets, others, expected) in [
            ("f1.jpg f10.jpg f2.jpg", "f10.png f2.png f1.png", vec![2, 0, 1]),
            ("f1.JPG f10.JPG", "images/f10_fake_B.png images/f1_fake_B.png", vec![1, 0]),
            ("a.png", "a_real_A.png a_rec_A.png a_fake_B.png a_real_B.png", vec![2]),
            ("a.png", "a.png a_fake.png", vec![1]),
            ("a.png a_1.png", "a_1-out.png a-out.png", vec![1, 0]),
            ("a.png a_1.png", "a_1.bmp a.bmp", vec![1, 0]),
            ("x/1.png y/1.png", r"C:\run\y\1.png C:\run\x\1.png", vec![1, 0]),
            ("t12.5.png t12.7.png", "t12.7 t12.5", vec![1, 0]),
            ("caf\u{e9}.png", "cafe\u{301}.png", vec![0]),
            ("clip.tif#1 clip.tif#2", "clip_fake.tif#2 clip_fake.tif#1", vec![1, 0]),
        ] {
            assert_eq!(joined(targets, others).unwrap(), expected, "{others}");
        }
    }

    #[test]
    fn nothing_stands_in_for_a_missing_translation() {
        for (targets, others) in [
            ("f1.png f10.png f2.png", "f10.png f2.png"),
            ("f1.png f2.png", "f1_real.png f2_real.png f2_fake.png"),
            ("f1.png f1_2.png", "f1_2_fake.png"),
        ] {
            let error = joined(targets, others).unwrap_err();
            assert!(matches!(&error, Error::MissingImage { image, missing: 1, .. } if image == "f1.png"), "{error}");
        }
    }

    #[test]
    fn two_possible_translations_are_an_error() {
        for (targets, others) in [
            ("a.png", "a_x.png a_y.png"),
            ("a.png", "a.jpg a.bmp"),
            ("a.png a.jpg", "a.bmp"),
            ("a.png", "a_fake_A.png a_fake_B.png"),
        ] {
            assert!(matches!(joined(targets, others), Err(Error::AmbiguousImage { .. })), "{others}");
        }
    }
}
