//! The checks that input passes on its way in.

use std::fmt::Display;

use ndarray::ArrayView2;

use crate::{Error, Result};

pub(crate) fn finite(what: impl Display, values: ArrayView2<f32>) -> Result<()> {
    // The fold has no early exit, so it vectorises; only bad input pays for the search.
    if values.fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    values.indexed_iter().find(|(_, value)| !value.is_finite()).map_or(Ok(()), |((row, column), &value)| {
        Err(Error::NotFinite { what: what.to_string(), row: row + 1, column: column + 1, value })
    })
}

/// Checks for two or more finite rows.
pub(crate) fn features(what: impl Display, features: ArrayView2<f32>) -> Result<()> {
    at_least(&what, "rows", features.nrows(), 2)?;
    at_least(&what, "columns", features.ncols(), 1)?;
    finite(what, features)
}

pub(crate) fn varied(what: impl Display, features: ArrayView2<f32>) -> Result<()> {
    if features.rows().into_iter().all(|row| row == features.row(0)) {
        return Err(Error::ConstantFeatures { what: what.to_string(), rows: features.nrows() });
    }
    Ok(())
}

pub(crate) fn count(what: impl Display, unit: &'static str, found: usize, expected: usize) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::Mismatch { what: what.to_string(), unit, found, expected }) }
}

pub(crate) fn at_least(what: impl Display, unit: &'static str, found: usize, needed: usize) -> Result<()> {
    if found >= needed { Ok(()) } else { Err(Error::TooFew { what: what.to_string(), unit, found, needed }) }
}

pub(crate) fn labels(what: &str, labels: impl IntoIterator<Item = usize>, classes: usize) -> Result<()> {
    labels.into_iter().find(|&label| label >= classes).map_or(Ok(()), |label| {
        Err(Error::UnknownClass { what: what.into(), class: label.to_string(), classes: numbered(classes) })
    })
}

/// The names of things that have none: `0`, `1`, …
pub(crate) fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

pub(crate) fn bad_setting(name: &'static str, reason: impl Into<String>) -> Error {
    fewshot_core::Error::Setting { name, reason: reason.into() }.into()
}
