//! Class names, and the one rule by which they are matched.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;

use unicode_normalization::UnicodeNormalization;

use super::{labels, natural_key};
use crate::{Dataset, ModelError, Result};

/// The position of the class of this name or, failing that, of the only one that differs from it in letter case alone.
pub fn find_class(classes: &[String], name: &str) -> Option<usize> {
    let name = class_name(name);
    let names = || classes.iter().map(|class| class_name(class));
    names().position(|class| class == name).or_else(|| {
        let mut alike = names().enumerate().filter(|(_, class)| class.to_lowercase() == name.to_lowercase());
        alike.next().filter(|_| alike.next().is_none()).map(|(position, _)| position)
    })
}

/// The position among `known` of each of `found`. Letter case counts where it tells two of `found` apart.
pub(crate) fn match_classes(found: &[String], known: &[String]) -> Vec<Option<usize>> {
    let positions: Vec<_> = found.iter().map(|name| find_class(known, name)).collect();
    let is_own = |name: &String, position: usize| {
        class_name(name) == class_name(&known[position])
            || positions.iter().filter(|&&other| other == Some(position)).count() == 1
    };
    found.iter().zip(&positions).map(|(name, position)| position.filter(|&position| is_own(name, position))).collect()
}

/// Every image's class as a position in `classes`, matched as by [`find_class`]. A class that is not there is an error.
pub fn labels_among(dataset: &dyn Dataset, classes: &[String]) -> Result<Vec<usize>> {
    let positions = match_classes(dataset.classes(), classes);
    let unknown =
        |label: usize| ModelError::UnknownClass { class: dataset.classes()[label].clone(), known: classes.to_vec() };
    labels(dataset)?.into_iter().map(|label| Ok(positions[label].ok_or_else(|| unknown(label))?)).collect()
}

/// A class name in composed form, since macOS and Linux spell the same accented folder name differently.
pub(crate) fn class_name(name: &str) -> String {
    name.nfc().collect()
}

/// A file's name as text. Bytes that are not UTF-8 are written as `\xe9`, so that different names stay different.
pub(crate) fn escaped(name: &OsStr) -> String {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// The distinct names in natural order, and each name's position among them.
pub(crate) fn sort_classes(names: &[String]) -> (Vec<String>, Vec<usize>) {
    let names: Vec<String> = names.iter().map(|name| class_name(name)).collect();
    let mut classes: Vec<&String> = BTreeSet::from_iter(&names).into_iter().collect();
    classes.sort_by_cached_key(|name| natural_key(name));
    let positions: HashMap<_, _> = classes.iter().copied().zip(0..).collect();
    (classes.iter().copied().cloned().collect(), names.iter().map(|name| positions[name]).collect())
}
