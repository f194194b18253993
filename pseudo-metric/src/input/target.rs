use std::collections::BTreeSet;
use std::path::Path;

use fewshot_core::internal::find_class;
use fewshot_core::{Dataset, Folder};
use ndarray::Array2;

use super::table::{self, Table, is_npy, unreadable};
use super::{folders, names};
use crate::linalg::select_rows;
use crate::{Error, Result, check};

/// The target images and the classes, with which other files are lined up: by name wherever both sides have names.
#[derive(Clone, Debug)]
pub struct Target {
    pub(super) images: usize,
    pub(super) ids: Option<Vec<String>>,
    pub(super) classes: Vec<String>,
    /// Whether `classes` are names, and not just the positions of columns.
    pub(super) has_class_names: bool,
}

impl Target {
    /// The names of the classes, or their numbers if nothing names them.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The name of the image in a row, or the row's number if images have no names. Known labels may give either.
    pub fn name(&self, row: usize) -> String {
        self.ids.as_ref().and_then(|ids| ids.get(row).cloned()).unwrap_or_else(|| row.to_string())
    }

    /// Reads a table that has a row for each target image, such as sensor readings, in the target's order. Fails if the
    /// table cannot be read or lined up with the images.
    pub fn read_columns(&self, path: impl AsRef<Path>) -> Result<Array2<f32>> {
        let path = path.as_ref();
        self.line_up(path, Table::read(path)?)
    }

    /// Reads the class of every target image from a table of names or numbers, or a folder with a subfolder a class.
    /// Fails if the labels cannot be read or lined up with the images, or name an unknown class.
    pub fn read_labels(&self, path: impl AsRef<Path>) -> Result<Vec<usize>> {
        let path = path.as_ref();
        let (labels, ids) = self.read_label_names(path)?;
        let rows = self.rows(path, labels.len(), ids.as_deref())?.unwrap_or_else(|| (0..self.images).collect());
        let labels: Vec<&str> = rows.into_iter().map(|row| &*labels[row]).collect();
        let classes = self.names_given(&labels);
        labels.into_iter().map(|label| self.class(path, &classes, label)).collect()
    }

    /// Reads the classes of some images likewise, as (row, class).
    ///
    /// The table names those images or gives their rows, counted from 0. Or it has every row, with −1 for no label.
    /// Fails if the labels cannot be read or lined up with the images, or name an unknown class.
    pub fn read_known_labels(&self, path: impl AsRef<Path>) -> Result<Vec<(usize, usize)>> {
        let (path, what) = (path.as_ref(), path.as_ref().display().to_string());
        let (mut labels, ids) = self.read_label_names(path)?;
        let rows = match ids {
            Some(mut ids) => {
                // A line may be repeated, as when two rounds of labels were pasted together.
                (ids, labels) = BTreeSet::from_iter(ids.into_iter().zip(labels)).into_iter().unzip();
                if let Some(twice) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
                    return Err(unreadable(path, format!("it gives `{}` two classes", twice[0])));
                }
                let by_row = ids.iter().all(|id| id.parse::<usize>().is_ok());
                let named = self.ids.as_ref().filter(|own| !by_row || own.iter().any(|id| ids.contains(id)));
                let found = names::find(&what, &named.cloned().unwrap_or_else(|| check::numbered(self.images)), &ids)?;
                let used = BTreeSet::from_iter(found.iter().flatten().copied());
                if let Some(stray) = (0..ids.len()).find(|row| !used.contains(row)) {
                    return Err(unreadable(path, format!("`{}` is not one of the target images", ids[stray])));
                }
                found
            }
            None => {
                let what = format_args!("{what}, which lacks a column of images beside their classes");
                check::count(what, "rows", labels.len(), self.images)?;
                (0..self.images).map(Some).collect()
            }
        };
        let known = rows.into_iter().enumerate().filter_map(|(image, row)| Some((image, &*labels[row?])));
        let known: Vec<(usize, &str)> =
            known.filter(|(_, label)| !label.is_empty() && label.parse() != Ok(-1.0)).collect();
        known.into_iter().map(|(image, label)| Ok((image, self.class(path, &self.classes, label)?))).collect()
    }

    pub(super) fn line_up(&self, path: &Path, table: Table) -> Result<Array2<f32>> {
        if let Some(line) = table.first_empty_row.filter(|_| table.ids.is_none() && table.values.nrows() < self.images)
        {
            let (found, needed) = (table.values.nrows(), self.images);
            let reason =
                format!("it has {found} rows of {needed}, and line {line} is empty, as pandas writes a row of NaN");
            return Err(unreadable(path, reason));
        }
        let rows = self.rows(path, table.values.nrows(), table.ids.as_deref())?;
        Ok(rows.map(|rows| select_rows(table.values.view(), &rows)).unwrap_or(table.values))
    }

    /// Each target image's row in a table, or none if the table can only be taken in its own order.
    fn rows(&self, path: &Path, rows: usize, ids: Option<&[String]>) -> Result<Option<Vec<usize>>> {
        let what = path.display().to_string();
        match (self.ids.as_deref(), ids) {
            (Some(own), Some(ids)) if !is_row_count(own) && !is_row_count(ids) => {
                names::join(&what, own, ids).map(Some)
            }
            // A sorted data frame keeps its index, and only an index on the other side says what that refers to.
            (Some(own), Some(ids)) if is_row_index(own) && is_row_index(ids) && start(own) == start(ids) => {
                names::join(&what, own, ids).map(Some)
            }
            (_, Some(ids)) if is_row_index(ids) && !is_row_count(ids) => Err(unreadable(
                path,
                "its index is out of order and the features have none: sort by it, or leave it out",
            )),
            _ => check::count(what, "rows", rows, self.images).map(|()| None),
        }
    }

    fn read_label_names(&self, path: &Path) -> Result<(Vec<String>, Option<Vec<String>>)> {
        if path.is_dir() {
            let folder = Folder::open(path)?;
            // From ten on, numbers without leading zeros sort in another order as text.
            let is_plain_number = |name: &String| name.parse::<usize>().is_ok_and(|number| number.to_string() == *name);
            if !self.has_class_names && self.classes.len() > 10 && folder.classes().iter().all(is_plain_number) {
                return Err(Error::ClassOrder { path: path.into() });
            }
            let labels = fewshot_core::labels(&folder)?.into_iter().map(|label| folder.classes()[label].clone());
            Ok((labels.collect(), Some(folders::ids(&folder, path))))
        } else if is_npy(path)? {
            let table = Table::read(path)?;
            check::count(path.display(), "columns", table.values.ncols(), 1)?;
            Ok((table.values.iter().map(f32::to_string).collect(), table.ids))
        } else {
            table::labels(fewshot_core::table::Text::open(path)?, self.images, |label| {
                self.class(path, &self.classes, label).is_ok()
            })
        }
    }

    /// The classes' names. Unnamed classes take the labels' names in sorted order, as torchvision gives them.
    fn names_given(&self, labels: &[&str]) -> Vec<String> {
        let distinct: BTreeSet<&str> = labels.iter().copied().collect();
        let names_them = !self.has_class_names
            && self.classes.len() == distinct.len()
            && distinct.iter().all(|label| !label.is_empty() && label.parse::<f64>().is_err());
        if names_them { distinct.into_iter().map(String::from).collect() } else { self.classes.clone() }
    }

    /// A label is a class's name or else, unless the names are numbers themselves, its position.
    fn class(&self, path: &Path, names: &[String], label: &str) -> Result<usize> {
        let exactly = |label: &str| names.iter().position(|name| name == label);
        let by_number = || {
            let number =
                label.replace(',', ".").parse::<f64>().ok().filter(|number| number.fract() == 0.0 && *number >= 0.0)?;
            let named_by_numbers = self.classes.iter().all(|class| class.parse::<usize>().is_ok());
            let position = (!named_by_numbers && number < self.classes.len() as f64).then_some(number as usize);
            exactly(&number.to_string()).or(position)
        };
        // Another letter case is looked for last, since that is slow.
        exactly(label).or_else(by_number).or_else(|| find_class(names, label)).ok_or_else(|| Error::UnknownClass {
            what: path.display().to_string(),
            class: label.into(),
            classes: self.classes.clone(),
        })
    }
}

fn row_numbers(ids: &[String]) -> Option<Vec<usize>> {
    ids.iter().map(|id| id.parse().ok()).collect()
}

fn start(ids: &[String]) -> Option<usize> {
    row_numbers(ids)?.into_iter().min()
}

fn counts_rows(numbers: &[usize]) -> bool {
    [0, 1].into_iter().any(|start| numbers.iter().copied().eq(start..start + numbers.len()))
}

/// Whether ids merely count the rows, from 0 or 1.
pub(super) fn is_row_count(ids: &[String]) -> bool {
    row_numbers(ids).is_some_and(|numbers| counts_rows(&numbers))
}

/// Whether they would if they were sorted.
fn is_row_index(ids: &[String]) -> bool {
    row_numbers(ids).is_some_and(|mut numbers| {
        numbers.sort_unstable();
        counts_rows(&numbers)
    })
}
