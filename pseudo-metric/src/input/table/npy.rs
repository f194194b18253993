//! NumPy's `.npy` files, of any real type and either order.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use ndarray::{Array2, ArrayD};
use ndarray_npy::{ReadDataError, ReadNpyExt, ReadableElement};
use py_literal::Value;

use super::{MOST_CELLS, unreadable};
use crate::Result;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy pads a plain array's header to 128 bytes.
const LONGEST_HEADER: usize = 1024;

/// A type that tables are read into.
pub(crate) trait Number: Copy {
    fn from_f64(value: f64) -> Self;
}

impl Number for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Number for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Reads a matrix. A vector is one column, and later axes of length 1, as pooling leaves them, are dropped.
pub(crate) fn read_npy<T: Number>(path: &Path) -> Result<Array2<T>> {
    let mut file = BufReader::new(super::open(path)?);
    if !has_plain_header(file.fill_buf().map_err(fewshot_core::Error::io(path))?) {
        return Err(unreadable(path, "it is not a .npy file that holds a plain array of numbers"));
    }
    let cells = ArrayD::<Cell<T>>::read_npy(file).map_err(|error| unreadable(path, error))?;
    let shape = match *cells.shape() {
        [rows] => (rows, 1),
        [rows, columns, ref rest @ ..] if rest.iter().all(|&length| length == 1) => (rows, columns),
        ref shape => return Err(unreadable(path, format!("its shape is {shape:?}, but it must have a row an image"))),
    };
    let by_column = !cells.is_standard_layout();
    let values = cells.into_raw_vec_and_offset().0.into_iter().map(|cell| cell.0).collect();
    Array2::from_shape_vec(ndarray::ShapeBuilder::set_f(shape, by_column), values)
        .map_err(|error| unreadable(path, error))
}

/// ndarray-npy allocates whatever length a header claims, and takes exponential time over nested brackets.
fn has_plain_header(start: &[u8]) -> bool {
    let header = match start.strip_prefix(MAGIC) {
        Some([1, _, low, high, rest @ ..] | [2 | 3, _, low, high, 0, 0, rest @ ..]) => {
            rest.get(..usize::from(u16::from_le_bytes([*low, *high])))
        }
        _ => None,
    };
    header.is_some_and(|header| {
        header.len() <= LONGEST_HEADER && header.iter().filter(|byte| b"([{".contains(byte)).count() <= 2
    })
}

/// A number of whichever type the file holds.
struct Cell<T>(T);

impl<T: Number> ReadableElement for Cell<T> {
    fn read_to_end_exact_vec<R: Read>(file: R, kind: &Value, count: usize) -> Result<Vec<Self>, ReadDataError> {
        let refuse = |reason: String| Err(ReadDataError::ParseData(reason.into()));
        if count > MOST_CELLS {
            return refuse(format!("it has {count} cells, and the limit is {MOST_CELLS}"));
        }
        match kind.as_string().and_then(|kind| kind.get(1..)) {
            Some("f4") => read_as::<f32, T>(file, kind, count, f64::from),
            Some("f8") => read_as::<f64, T>(file, kind, count, f64::from),
            Some("i8") => read_as::<i64, T>(file, kind, count, |value| value as f64),
            Some("u8") => read_as::<u64, T>(file, kind, count, |value| value as f64),
            Some("i4") => read_as::<i32, T>(file, kind, count, f64::from),
            Some("u4") => read_as::<u32, T>(file, kind, count, f64::from),
            Some("i2") => read_as::<i16, T>(file, kind, count, f64::from),
            Some("u2") => read_as::<u16, T>(file, kind, count, f64::from),
            Some("i1") => read_as::<i8, T>(file, kind, count, f64::from),
            Some("u1") => read_as::<u8, T>(file, kind, count, f64::from),
            Some("b1") => read_as::<bool, T>(file, kind, count, f64::from),
            _ => refuse(format!("its type is {kind}; save it with `.astype(\"float32\")`, or text as CSV")),
        }
    }
}

/// Reads in pieces, so that memory follows what the file holds and not what its header claims.
fn read_as<Stored: ReadableElement, T: Number>(
    mut file: impl Read,
    kind: &Value,
    count: usize,
    widen: impl Fn(Stored) -> f64,
) -> Result<Vec<Cell<T>>, ReadDataError> {
    let mut cells = Vec::new();
    while cells.len() < count {
        let length = (count - cells.len()).min(1 << 16);
        let piece =
            Stored::read_to_end_exact_vec(file.by_ref().take((length * size_of::<Stored>()) as u64), kind, length)?;
        cells.extend(piece.into_iter().map(|value| Cell(T::from_f64(widen(value)))));
    }
    match std::io::copy(&mut file, &mut std::io::sink())? {
        0 => Ok(cells),
        extra => Err(ReadDataError::ExtraBytes(extra as usize)),
    }
}
