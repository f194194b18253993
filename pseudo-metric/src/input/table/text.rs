//! CSV and its relatives.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use ndarray::Array2;

use super::layout::{Layout, Row, is_id_heading, is_label_heading, is_wide, label_columns};
use super::{MOST_CELLS, Table, open, unreadable};
use crate::{Error, Result, check};

/// The first line must end within this many bytes.
const LONGEST_LINE: u64 = 4 << 20;
/// The rows from which the layout is judged.
const FIRST_ROWS: usize = 20;
/// A spreadsheet runs a cell that starts with one of these as a formula.
const FORMULA_SIGNS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A text table, read row by row.
pub(in crate::input) struct Text<'a> {
    path: &'a Path,
    reader: csv::Reader<Box<dyn Read>>,
    delimiter: u8,
    first_empty_row: Option<u64>,
}

impl<'a> Text<'a> {
    pub(in crate::input) fn open(path: &'a Path) -> Result<Self> {
        let (mut file, mut start) = (decode(open(path)?), Vec::new());
        file.by_ref().take(LONGEST_LINE).read_to_end(&mut start).map_err(fewshot_core::Error::io(path))?;
        let is_line_end = |byte: &u8| b"\r\n".contains(byte);
        if start.contains(&0) || (start.len() as u64 == LONGEST_LINE && !start.iter().any(is_line_end)) {
            return Err(unreadable(path, "it is neither .npy nor a text table with lines of under 4 MiB"));
        }
        let lines: Vec<&[u8]> = start.split(is_line_end).filter(|line| !line.is_empty()).take(FIRST_ROWS).collect();
        let delimiter = delimiter(&lines);
        let text: Box<dyn Read> = Box::new(Cursor::new(start).chain(file));
        let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text);
        Ok(Self { path, reader, delimiter, first_empty_row: None })
    }

    pub(super) fn into_numbers(mut self) -> Result<Table> {
        let (path, delimiter) = (self.path, self.delimiter);
        let mut first: Vec<(u64, Row)> = self.by_ref().take(FIRST_ROWS).collect::<Result<_>>()?;
        // Lone cells of text at the top are titles, but for the one that heads a lone column.
        if let Some(start) = first.iter().position(|(_, row)| is_wide(row) || number(&row[0], delimiter).is_some()) {
            first.drain(..if is_wide(&first[start].1) { start } else { start.saturating_sub(1) });
        }
        let rows: Vec<Row> = first.iter().map(|(_, row)| row.clone()).collect();
        check::at_least(path.display(), "rows", rows.len(), 1)?;
        let layout = Layout::of(&rows, |cell| number(cell, delimiter).is_some());
        let (mut values, mut ids, mut count) = (Vec::new(), Vec::new(), 0);
        for row in first.into_iter().skip(layout.has_header.into()).map(Ok).chain(self.by_ref()) {
            let (line, row) = row?;
            check_width(path, line, &row, rows[0].len())?;
            for &column in &layout.value_columns {
                let fault = || format!("line {line}, column {}: {} is not a number", column + 1, quoted(&row[column]));
                values.push(number(&row[column], delimiter).ok_or_else(|| unreadable(path, fault()))?);
            }
            if values.len() > MOST_CELLS {
                return Err(unreadable(path, format!("it has more cells than the limit of {MOST_CELLS}")));
            }
            ids.extend(layout.id_column.map(|column| unescaped(&row[column])));
            count += 1;
        }
        let headings = || layout.value_columns.iter().map(|&column| unescaped(&rows[0][column])).collect();
        Ok(Table {
            values: Array2::from_shape_vec((count, layout.value_columns.len()), values).expect("rows are equally wide"),
            ids: layout.id_column.map(|_| ids),
            columns: layout.has_header.then(headings),
            first_empty_row: self.first_empty_row,
        })
    }

    /// The labels, and their images if the table names them. A lone column has a header if it has a row too many.
    pub(in crate::input) fn into_labels(
        self,
        images: usize,
        is_class: impl Fn(&str) -> bool,
    ) -> Result<(Vec<String>, Option<Vec<String>>)> {
        let (path, delimiter) = (self.path, self.delimiter);
        let mut rows: Vec<(u64, Row)> = self.collect::<Result<_>>()?;
        if delimiter == b' ' {
            // Here a space is part of a class's name.
            rows.iter_mut().for_each(|(_, row)| *row = vec![row.join(" ")]);
        }
        let heads_all = |at: usize| rows.len() == at + 1 + images && is_label_heading(&rows[at].1[0]);
        let titles = (0..rows.len()).find(|&at| is_wide(&rows[at].1) || is_class(&rows[at].1[0]) || heads_all(at));
        let titles = titles.filter(|&at| is_wide(&rows[at].1) || heads_all(at));
        rows.drain(..titles.unwrap_or(0));
        check::at_least(path.display(), "rows", rows.len(), 1)?;
        let first = &rows[0].1;
        rows.iter().try_for_each(|(line, row)| check_width(path, *line, row, first.len()))?;
        let (labels, ids) = label_columns(first, rows.get(1).map(|(_, row)| row), &is_class);
        let is_alone =
            !is_class(&first[labels]) && rows[1..].iter().all(|(_, row)| row.get(labels) != first.get(labels));
        let has_header = match ids {
            Some(ids) => is_id_heading(&first[ids]) || is_alone,
            None => {
                (rows.len() == images + 1 && (is_alone || first[labels] == "0"))
                    || (is_alone && is_label_heading(&first[labels]))
            }
        };
        let column = |column: usize| rows[has_header.into()..].iter().map(|(_, row)| unescaped(&row[column])).collect();
        Ok((column(labels), ids.map(column)))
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
pub(super) fn decode(file: impl Read) -> impl Read {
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

fn number(cell: &str, delimiter: u8) -> Option<f32> {
    cell.parse().ok().or_else(|| {
        let (whole, fraction) = cell.split_once(',')?;
        // Among commas, a quoted `1,234` may as well be a thousand and more.
        let may_be_grouped = delimiter == b',' && fraction.len() == 3 && whole.trim_start_matches('-') != "0";
        format!("{whole}.{fraction}").parse().ok().filter(|_| !may_be_grouped)
    })
}

fn check_width(path: &Path, line: u64, row: &Row, width: usize) -> Result<(), Error> {
    let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let found = if row.len() < width { row.len() } else { filled.max(width) };
    check::count(format_args!("{}, line {line}, against the first line", path.display()), "cells", found, width)
}

fn quoted(cell: &str) -> String {
    if cell.is_empty() { "an empty cell".into() } else { format!("`{}`", cell.chars().take(40).collect::<String>()) }
}

/// Puts an apostrophe before what a spreadsheet would run, and before what would read back as that.
fn escaped(text: &str) -> String {
    if text.trim_start_matches('\'').starts_with(FORMULA_SIGNS) { format!("'{text}") } else { text.into() }
}

fn unescaped(cell: &str) -> String {
    cell.strip_prefix('\'')
        .filter(|rest| rest.trim_start_matches('\'').starts_with(FORMULA_SIGNS))
        .unwrap_or(cell)
        .into()
}

pub(super) fn write(table: &Table, file: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    let headings = table.columns.clone().unwrap_or_else(|| check::numbered(table.values.ncols()));
    writer
        .write_record(table.ids.iter().map(|_| "id".into()).chain(headings.iter().map(|heading| escaped(heading))))?;
    for (number, row) in table.values.rows().into_iter().enumerate() {
        let id = table.ids.iter().map(|ids| escaped(&ids[number]));
        writer.write_record(id.chain(row.iter().map(|value| format!("{value:?}"))))?;
    }
    writer.flush()
}
