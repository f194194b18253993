use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fewshot_core::internal::{find_class, list_folder};
use ndarray::{Array2, ArrayView2, Axis};

use super::Origin;
use super::table::{Table, is_table, unreadable};
use super::target::{Target, is_row_count};
use crate::{Candidate, Error, Ranker, Result, check};

/// Candidates that were run elsewhere: a table of target features, and a folder with a table of predictions for each.
///
/// ```no_run
/// use pseudo_metric::{Ranker, Tables};
///
/// let tables = Tables::open("features.npy", "predictions")?;
/// let mut ranker = Ranker::params().fit(tables.features())?;
/// tables.add_to(&mut ranker)?;
/// println!("{}", ranker.rank()?);
/// # Ok::<(), pseudo_metric::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tables {
    features: Array2<f32>,
    features_path: PathBuf,
    target: Target,
    /// Whether the ids are the first candidate's, since the features have none.
    borrowed_ids: bool,
    /// The heading of the first candidate's column, if it has only that of class 1.
    lone_class: Option<String>,
    predictions: Vec<PathBuf>,
    candidate_features: Option<PathBuf>,
    logits: bool,
}

impl Tables {
    /// Reads the features and lists the `.npy`, `.csv` and `.tsv` files of predictions. A file's stem is its name.
    ///
    /// The first one's header, if it has one, names the classes, and other headers may list them in another order.
    /// Fails if a table cannot be read, there are no predictions, or all rows of features are the same.
    pub fn open(features: impl AsRef<Path>, predictions: impl AsRef<Path>) -> Result<Self> {
        let files = tables_in(predictions.as_ref())?;
        let none = || Error::NoCandidates { place: format!("{} (as .npy or .csv)", predictions.as_ref().display()) };
        let first = Table::read(files.first().ok_or_else(none)?)?;
        let Table { values, ids, .. } = Table::read(&features)?;
        check::at_least(features.as_ref().display(), "rows", values.nrows(), 2)?;
        check::varied(features.as_ref().display(), values.view())?;
        let classes = class_names(&first).map_or_else(|| check::numbered(first.values.ncols().max(2)), <[_]>::to_vec);
        let (has_class_names, lone_class) = (class_names(&first).is_some(), lone_heading(&first).cloned());
        let is_named =
            |ids: &Vec<String>| ids.len() == values.nrows() && ids.iter().any(|id| id.parse::<usize>().is_err());
        let borrowed = first.ids.filter(|first| is_named(first) && ids.as_deref().is_none_or(is_row_count));
        Ok(Self {
            borrowed_ids: borrowed.is_some(),
            target: Target { images: values.nrows(), ids: borrowed.or(ids), classes, has_class_names },
            features: values,
            features_path: features.as_ref().into(),
            lone_class,
            predictions: files,
            candidate_features: None,
            logits: false,
        })
    }

    /// A folder with the features of each candidate's translated images, under the same stems, for FID, KID and MMD.
    ///
    /// The untranslated candidate needs no file, as its features are the target's.
    pub fn candidate_features(self, folder: impl Into<PathBuf>) -> Self {
        Self { candidate_features: Some(folder.into()), ..self }
    }

    /// Says that the predictions are logits, and not probabilities.
    pub fn logits(self, logits: bool) -> Self {
        Self { logits, ..self }
    }

    /// Names the classes in the order of the predictions' columns, for tables whose header does not. Fails if the
    /// number of names is wrong, a name is repeated, or a header gives other names.
    pub fn classes(mut self, names: Vec<String>) -> Result<Self> {
        check::count("the names of the classes", "names", names.len(), self.target.classes.len())?;
        check::count(
            "the names of the classes",
            "different names",
            HashSet::<&String>::from_iter(&names).len(),
            names.len(),
        )?;
        if self.target.has_class_names && names != self.target.classes {
            return Err(check::bad_setting(
                "classes",
                format!("the predictions name theirs: {:?}", self.target.classes),
            ));
        }
        (self.target.classes, self.target.has_class_names) = (names, true);
        Ok(self)
    }

    /// How the target's features were made, if that was saved beside them. Fails if the saved origin is damaged.
    pub fn origin(&self) -> Result<Option<Origin>> {
        Origin::of(&self.features_path)
    }

    /// Reads the features of source images, for FID, KID and MMD, with their origin if it was saved.
    ///
    /// It is an error if a candidate's features are known to come from another network or through another window.
    pub fn read_source(&self, path: impl AsRef<Path>) -> Result<(Array2<f32>, Option<Origin>)> {
        let origin = Origin::of(path.as_ref())?;
        if let Some((origin, folder)) = origin.as_ref().zip(self.candidate_features.as_ref()) {
            let files = tables_in(folder)?;
            for name in self.predictions.iter().map(|path| stem(path)) {
                let own = files.iter().find(|file| stem(file) == name);
                let file = own.or((name == Candidate::UNTRANSLATED).then_some(&self.features_path));
                file.into_iter().try_for_each(|file| origin.check(file))?;
            }
        }
        Ok((Table::read(path)?.values, origin))
    }

    /// The features of the untranslated target images.
    pub fn features(&self) -> ArrayView2<'_, f32> {
        self.features.view()
    }

    /// What labels and extra columns are read with.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Reads the candidates, one at a time, into a ranker. Fails if a table cannot be read, does not hold
    /// probabilities, or cannot be lined up with the target's images and classes.
    pub fn add_to(&self, ranker: &mut Ranker) -> Result<()> {
        let feature_files = self.candidate_features.as_deref().map(tables_in).transpose()?;
        for (done, path) in self.predictions.iter().enumerate() {
            ranker.progress.report("reading candidates", done, self.predictions.len())?;
            let candidate = self.read_candidate(path)?;
            ranker.add(match &feature_files {
                Some(files) => self.with_features(candidate, files)?,
                None => candidate,
            })?;
        }
        Ok(ranker.progress.report("reading candidates", self.predictions.len(), self.predictions.len())?)
    }

    fn read_candidate(&self, path: &Path) -> Result<Candidate> {
        let mut table = Table::read(path)?;
        if lone_heading(&table).is_some_and(|heading| find_class(&self.target.classes, heading) == Some(0)) {
            table.values.mapv_inplace(|value| if self.logits { -value } else { 1.0 - value });
        }
        let order = class_names(&table).map(|names| self.class_order(path, names)).transpose()?;
        if self.borrowed_ids && !self.is_in_order(path, &table)? {
            let reason = "its images are in another order than the first candidate's, and the features name none";
            return Err(unreadable(path, reason));
        }
        let values = self.target.line_up(path, table)?;
        let values =
            order.map(|order| values.select(Axis(1), &order).as_standard_layout().into_owned()).unwrap_or(values);
        if self.logits { Candidate::from_logits(stem(path), values) } else { Candidate::new(stem(path), values) }
    }

    fn is_in_order(&self, path: &Path, table: &Table) -> Result<bool> {
        let (Some(own), Some(ids)) = (&self.target.ids, table.ids.as_deref().filter(|ids| !is_row_count(ids))) else {
            return Ok(true);
        };
        Ok(super::names::join(&path.display().to_string(), own, ids)?.is_sorted())
    }

    /// The column of each of the target's classes.
    fn class_order(&self, path: &Path, names: &[String]) -> Result<Vec<usize>> {
        let classes = self.target.classes();
        check::count(path.display(), "classes", names.len(), classes.len())?;
        let columns: HashSet<_> = names.iter().map(|name| find_class(names, name)).collect();
        check::count(path.display(), "different class names", columns.len(), names.len())?;
        if *classes == check::numbered(classes.len()) && !classes.iter().all(|class| names.contains(class)) {
            let is_turned = self.lone_class.as_ref().is_some_and(|class| find_class(names, class) == Some(0));
            return Ok(if is_turned { vec![1, 0] } else { (0..classes.len()).collect() });
        }
        let unknown = |class: &String| Error::UnknownClass {
            what: path.display().to_string(),
            class: class.clone(),
            classes: names.to_vec(),
        };
        classes.iter().map(|class| find_class(names, class).ok_or_else(|| unknown(class))).collect()
    }

    fn with_features(&self, candidate: Candidate, files: &[PathBuf]) -> Result<Candidate> {
        match files.iter().find(|file| stem(file) == candidate.name()) {
            Some(file) => candidate.with_features(self.target.read_columns(file)?),
            None if candidate.name() == Candidate::UNTRANSLATED => candidate.with_features(self.features.clone()),
            None => Err(Error::NoFeatures { candidate: candidate.name().into() }),
        }
    }
}

fn tables_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(list_folder(folder)?.into_iter().filter(|path| is_table(path)).collect())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// What heads a sigmoid's one column, unless it is only a number.
fn lone_heading(table: &Table) -> Option<&String> {
    table.columns.as_ref().filter(|names| names.len() == 1 && names[0] != "0").map(|names| &names[0])
}

/// The header, unless it only numbers the columns or heads a sigmoid's one.
fn class_names(table: &Table) -> Option<&[String]> {
    table.columns.as_deref().filter(|names| names.len() > 1 && **names != check::numbered(names.len()))
}
