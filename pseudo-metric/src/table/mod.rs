mod npy;
use crate::Error;
pub(crate) use npy::read_npy;
use std::path::Path;
const MOST_CELLS: usize = 1 << 29;
fn unreadable(path: &Path, reason: impl ToString) -> Error {
    Error::Table { path: path.into(), reason: reason.to_string() }
}
