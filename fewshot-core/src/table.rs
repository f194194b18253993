//! CSV and its relatives, as spreadsheets and scripts save them.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result};

const MOST_BYTES: u64 = 8 << 30;
/// The first line must end within this many bytes.
const LONGEST_LINE: u64 = 4 << 20;
/// The rows from which the layout is judged.
pub const FIRST_ROWS: usize = 20;
/// A spreadsheet runs a cell that starts with one of these as a formula.
const FORMULA_SIGNS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The cells of one line, trimmed.
pub type Row = Vec<String>;

/// A text table, read row by row.
pub struct Text<'a> {
    /// The file.
    pub path: &'a Path,
    reader: csv::Reader<Box<dyn Read>>,
    /// What divides the cells.
    pub delimiter: u8,
    /// The line of the first row so far that had only empty cells.
    pub first_empty_row: Option<u64>,
}

crate::augment::debug_as_name!(Text<'_>);

impl<'a> Text<'a> {
    /// Finds out what divides the cells. Fails if the file cannot be read, or is not text.
    pub fn open(path: &'a Path) -> Result<Self> {
        let (mut file, mut start) = (decode(open(path)?), Vec::new());
        file.by_ref().take(LONGEST_LINE).read_to_end(&mut start).map_err(Error::io(path))?;
        let is_line_end = |byte: &u8| b"\r\n".contains(byte);
        if start.contains(&0) || (start.len() as u64 == LONGEST_LINE && !start.iter().any(is_line_end)) {
            return Err(unreadable(path, "it is not a text table with lines of under 4 MiB: save it as CSV"));
        }
        let lines: Vec<&[u8]> = start.split(is_line_end).filter(|line| !line.is_empty()).take(FIRST_ROWS).collect();
        let delimiter = delimiter(&lines);
        let text: Box<dyn Read> = Box::new(Cursor::new(start).chain(file));
        let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text);
        Ok(Self { path, reader, delimiter, first_empty_row: None })
    }
}

/// The rows that are not empty, each with its line number.
impl Iterator for Text<'_> {
    type Item = Result<(u64, Row)>;

    fn next(&mut self) -> Option<Self::Item> {
        let spaced = self.delimiter == b' ';
        self.reader.byte_records().find_map(|record| {
            let record = match record {
                Ok(record) => record,
                Err(error) => return Some(Err(unreadable(self.path, error))),
            };
            let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            // NumPy's `savetxt` starts a header with `# `, and Excel may be told the delimiter by a line `sep=;`.
            let mut row: Row = cells.filter(|cell| !(spaced && (cell.is_empty() || cell == "#"))).collect();
            if let Some(heading) = row.first().and_then(|cell| cell.strip_prefix("# ")) {
                row[0] = heading.into();
            }
            let line = record.position().map_or(0, csv::Position::line);
            if row.iter().all(String::is_empty) {
                self.first_empty_row.get_or_insert(line);
                return None;
            }
            (!row[0].starts_with("sep=")).then_some(Ok((line, row)))
        })
    }
}

/// UTF-8, or UTF-16 with a byte-order mark, as UTF-8 without one.
pub fn decode(file: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().strip_bom(true).build(file)
}

/// The first that every line has, but for titles above a header. Commas come after those that go with decimal commas, and none is one column.
fn delimiter(lines: &[&[u8]]) -> u8 {
    let is_header = |line: &[u8]| line.iter().any(|byte| !b"0123456789eE+-.,;\t\" ".contains(byte));
    let in_all = |delimiter: &u8| {
        let has_it = |line: &&[u8]| line.contains(delimiter) || line.trim_ascii().is_empty();
        let start = lines.iter().position(|line| line.contains(delimiter) && is_header(line)).unwrap_or(0);
        lines[start..].iter().all(has_it) && (lines[..start].iter().all(has_it) || start + 1 < lines.len())
    };
    let in_first = |delimiter: &u8| lines.first().is_some_and(|line| line.contains(delimiter));
    b"\t;, ".iter().copied().find(in_all).or_else(|| b"\t;,".iter().copied().find(in_first)).unwrap_or(b';')
}

/// A number with a decimal point or comma.
pub fn number<T: FromStr>(cell: &str, delimiter: u8) -> Option<T> {
    cell.parse().ok().or_else(|| {
        let (whole, fraction) = cell.split_once(',')?;
        // Among commas, a quoted `1,234` may as well be a thousand and more.
        let may_be_grouped = delimiter == b',' && fraction.len() == 3 && whole.trim_start_matches('-') != "0";
        format!("{whole}.{fraction}").parse().ok().filter(|_| !may_be_grouped)
    })
}

/// Puts an apostrophe before what a spreadsheet would run, and before what would read back as that.
pub fn escaped(text: &str) -> String {
    if text.trim_start_matches('\'').starts_with(FORMULA_SIGNS) { format!("'{text}") } else { text.into() }
}

/// Undoes [`escaped`].
pub fn unescaped(cell: &str) -> String {
    cell.strip_prefix('\'')
        .filter(|rest| rest.trim_start_matches('\'').starts_with(FORMULA_SIGNS))
        .unwrap_or(cell)
        .into()
}

/// Opens a table of any kind. Fails if the file cannot be opened, or is over the limit.
pub fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(Error::io(path))?;
    match file.metadata().map_err(Error::io(path))?.len() {
        0..=MOST_BYTES => Ok(file),
        bytes => Err(unreadable(path, format!("it has {bytes} bytes, and the limit is {MOST_BYTES}"))),
    }
}

pub(crate) fn unreadable(path: &Path, reason: impl ToString) -> Error {
    Error::Table { path: path.into(), reason: reason.to_string() }
}
