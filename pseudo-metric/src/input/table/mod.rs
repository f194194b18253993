//! Tables of numbers, as Python and spreadsheets write them.

mod layout;
mod npy;
mod text;

use std::io::Read;
use std::path::{Path, PathBuf};

use fewshot_core::internal::write_atomically;
use fewshot_core::table::{Text, decode, open};
use ndarray::Array2;
use ndarray_npy::WriteNpyExt;
pub(crate) use npy::read_npy;
pub(super) use text::labels;

use crate::{Error, Result, check};

/// Two and a half times 100,000 images of 2,048 features.
const MOST_CELLS: usize = 1 << 29;

/// A row of numbers for each image.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The numbers.
    pub values: Array2<f32>,
    /// The name of each row's image, if the file says.
    pub ids: Option<Vec<String>>,
    /// The name of each column, if the file says.
    pub columns: Option<Vec<String>>,
    /// The line of the first row that was left out for having only empty cells.
    pub first_empty_row: Option<u64>,
}

impl Table {
    /// Reads a `.npy` file or a text table, whichever the content is. Every number must be finite.
    ///
    /// A `.npy` file has either order, and floats of 32 or 64 bits, integers or booleans. The ids of `name.npy` are
    /// the lines of `name.ids.txt`, if there is such a file.
    ///
    /// Text is divided by commas, semicolons, tabs or spaces. It may have a byte-order mark, a header, decimal commas,
    /// empty rows, an index column and a column of image names. Other columns of text are passed over.
    ///
    /// A file of over 8 GiB or 2²⁹ cells is refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let table = if is_npy(path)? { Self::read_npy(path)? } else { text::numbers(Text::open(path)?)? };
        check::at_least(path.display(), "rows", table.values.nrows(), 1)?;
        check::at_least(path.display(), "columns of numbers", table.values.ncols(), 1)?;
        check::finite(path.display(), table.values.view())?;
        Ok(table)
    }

    /// Writes it atomically: as `.npy` and `.ids.txt` if the path ends in `.npy`, and otherwise as CSV. Fails if the
    /// ids or the header do not fit the values, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let (rows, columns) = self.values.dim();
        check::count("the table's ids", "rows", self.ids.as_ref().map_or(rows, Vec::len), rows)?;
        check::count("the table's header", "columns", self.columns.as_ref().map_or(columns, Vec::len), columns)?;
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
            return Ok(write_atomically(path, |file| text::write(self, file))?);
        }
        write_atomically(path, |file| self.values.write_npy(file).map_err(std::io::Error::other))?;
        // Even without ids an earlier file must be emptied, or it would name these rows.
        if self.ids.is_some() || ids_path(path).exists() {
            write_atomically(ids_path(path), |file| {
                self.ids.iter().flatten().try_for_each(|id| writeln!(file, "{id}"))
            })?;
        }
        Ok(())
    }

    fn read_npy(path: &Path) -> Result<Self> {
        let (values, ids_path) = (read_npy(path)?, ids_path(path));
        let mut ids = String::new();
        if ids_path.exists() {
            decode(open(&ids_path)?).read_to_string(&mut ids).map_err(fewshot_core::Error::io(&ids_path))?;
        }
        let ids: Vec<String> = ids.lines().filter(|id| !id.is_empty()).map(String::from).collect();
        if !ids.is_empty() {
            check::count(ids_path.display(), "lines", ids.len(), values.nrows())?;
        }
        Ok(Self { values, ids: (!ids.is_empty()).then_some(ids), columns: None, first_empty_row: None })
    }
}

/// Whether a file in a folder of tables is one, by its name.
pub(super) fn is_table(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // Excel keeps a lock file beside any that it has open.
    [".npy", ".csv", ".tsv"].iter().any(|extension| name.ends_with(extension)) && !name.starts_with("~$")
}

pub(super) fn is_npy(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    open(path)?.take(npy::MAGIC.len() as u64).read_to_end(&mut start).map_err(fewshot_core::Error::io(path))?;
    if start.starts_with(b"PK\x03\x04") {
        return Err(unreadable(path, "it is a zip archive, such as .npz, .pt or .xlsx; save one table as .npy or CSV"));
    }
    Ok(start == npy::MAGIC)
}

fn ids_path(path: &Path) -> PathBuf {
    path.with_extension("ids.txt")
}

pub(super) fn unreadable(path: &Path, reason: impl ToString) -> Error {
    Error::Table { path: path.into(), reason: reason.to_string() }
}
