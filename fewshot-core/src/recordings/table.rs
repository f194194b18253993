//! A label table: files, optional spans of time, and a label for each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::data::class_name;
use crate::table::{Row, Text, number, unescaped, unreadable};

const MOST_ROWS: usize = 1_000_000;
/// What people call each column, with everything but letters left out.
const FILE: [&str; 8] = ["file", "filename", "filepath", "path", "video", "clip", "recording", "image"];
const START: [&str; 3] = ["start", "begin", "from"];
const END: [&str; 4] = ["end", "stop", "to", "until"];
const TIME_UNITS: [&str; 7] = ["", "s", "sec", "secs", "seconds", "time", "times"];

pub(super) struct LabelTable {
    /// The heading of the labels.
    pub(super) column: String,
    pub(super) rows: Vec<LabelRow>,
    /// The lines of the rows that have no label.
    pub(super) unlabelled: Vec<u64>,
}

pub(super) struct LabelRow {
    pub(super) line: u64,
    /// As the table names it.
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) start: Option<f64>,
    pub(super) end: Option<f64>,
    pub(super) label: String,
    pub(super) value: Option<f64>,
}

struct Columns {
    file: usize,
    start: Option<usize>,
    end: Option<usize>,
    label: usize,
}

impl LabelTable {
    pub(super) fn read(path: &Path, column: Option<&str>, is_quantity: bool) -> Result<Self> {
        let text = Text::open(path)?;
        let delimiter = text.delimiter;
        let rows: Vec<(u64, Row)> = text.take(MOST_ROWS + 1).collect::<Result<_>>()?;
        if rows.len() > MOST_ROWS {
            return Err(unreadable(path, format!("it has more rows than the limit of {MOST_ROWS}")));
        }
        // Whatever stands above the header is a title.
        let is_header = |row: &Row| row.iter().any(|cell| FILE.contains(&&*letters(cell)) && !cell.contains('.'));
        let is_wide = |row: &Row| row.iter().filter(|cell| !cell.is_empty()).count() > 1;
        // A list of files with a label typed after each is clear without a header.
        let is_pair = |row: &Row| row.iter().skip(2).all(String::is_empty);
        let names_a_file = |row: &Row| path.with_file_name(unescaped(&row[0]).replace('\\', "/")).is_file();
        let first = |fits: &dyn Fn(&Row) -> bool| rows.iter().position(|(_, row)| is_wide(row) && fits(row));
        let (header, top) = match (first(&is_header), rows.iter().all(|(_, row)| is_pair(row))) {
            (Some(top), _) => Some((rows[top].1.clone(), top + 1)),
            (None, true) => first(&names_a_file).map(|top| (vec!["file".into(), "label".into()], top)),
            (None, false) => None,
        }
        .ok_or_else(|| unreadable(path, "it needs a header with the column `file`, and a column of labels"))?;
        let columns = Columns::of(&header, column).map_err(|reason| unreadable(path, reason))?;

        let mut table = Self { column: header[columns.label].clone(), rows: Vec::new(), unlabelled: Vec::new() };
        // Tables that were joined end to end repeat their header.
        for (line, row) in rows[top..].iter().filter(|(_, row)| *row != header) {
            let fault = |reason: String| unreadable(path, format!("line {line}: {reason}"));
            let cell = |column: usize| row.get(column).map_or(String::new(), |cell| unescaped(cell));
            if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                return Err(fault("it has more cells than the header; quote any that holds the separator".into()));
            }
            let (name, label) = (cell(columns.file).replace('\\', "/"), cell(columns.label));
            if label.is_empty() {
                table.unlabelled.push(*line);
                continue;
            }
            if label.contains('\u{fffd}') || name.contains('\u{fffd}') {
                return Err(fault("it is not UTF-8: save the table as `CSV UTF-8`".into()));
            }
            let file = path.parent().unwrap_or(path).join(&name);
            if !file.is_file() {
                return Err(fault(format!("there is no file `{}`", file.display())));
            }
            let time = |column: Option<usize>| {
                let text = column.map(cell).filter(|text| !text.is_empty());
                let bad = |text: &str| fault(format!("`{text}` is not a time in seconds or as h:mm:ss"));
                text.map(|text| seconds(&text, delimiter).ok_or_else(|| bad(&text))).transpose()
            };
            let value = number(&label.replace('−', "-"), delimiter).filter(|value: &f64| value.is_finite());
            if is_quantity && value.is_none() {
                return Err(fault(format!("`{label}` in the column `{}` is not a plain number", table.column)));
            }
            let (start, end, value) = (time(columns.start)?, time(columns.end)?, value.filter(|_| is_quantity));
            table.rows.push(LabelRow { line: *line, name, path: file, start, end, label, value });
        }
        if table.rows.is_empty() {
            return Err(unreadable(path, format!("no row has a label in the column `{}`", table.column)));
        }
        table.unify_spellings();
        Ok(table)
    }

    /// Gives labels that differ only in letter case the commonest of their spellings. Single letters stay apart.
    fn unify_spellings(&mut self) {
        let key = |label: &str| if label.chars().count() > 1 { class_name(label).to_lowercase() } else { label.into() };
        let mut spellings = HashMap::<String, HashMap<String, usize>>::new();
        for LabelRow { label, .. } in &self.rows {
            *spellings.entry(key(label)).or_default().entry(label.clone()).or_default() += 1;
        }
        for row in &mut self.rows {
            let commonest = spellings[&key(&row.label)].iter().max_by_key(|&(spelling, count)| (count, spelling));
            row.label = commonest.expect("its own").0.clone();
        }
    }
}

impl Columns {
    fn of(header: &Row, wanted: Option<&str>) -> Result<Self, String> {
        let named = |name: &str| header.iter().position(|cell| letters(cell) == name);
        let time = |names: &[&str]| {
            names.iter().find_map(|name| TIME_UNITS.iter().find_map(|unit| named(&format!("{name}{unit}"))))
        };
        let file = FILE.iter().find_map(|name| named(name)).expect("a header has it");
        let (start, end) = (time(&START), time(&END));
        let is_free = |&column: &usize| ![Some(file), start, end].contains(&Some(column)) && !header[column].is_empty();
        let mut free = (0..header.len()).filter(is_free);
        let label = match wanted.map(str::trim) {
            None => free.next_back().ok_or("it has no column of labels")?,
            Some(wanted) => (free.clone().find(|&column| header[column] == wanted))
                .or_else(|| free.find(|&column| header[column].to_lowercase() == wanted.to_lowercase()))
                .ok_or_else(|| format!("it has no column of labels `{wanted}`; its header is {header:?}"))?,
        };
        // Passing over a time that is headed in another way would put a label on the whole file.
        let is_time = |&column: &usize| ["start", "end", "begin", "stop"].contains(&&*first_word(&header[column]));
        match (0..header.len()).filter(is_free).filter(|&column| column != label || wanted.is_none()).find(is_time) {
            Some(column) => Err(format!("head the column `{}` as `start` or `end`, in seconds", header[column])),
            None => Ok(Self { file, start, end, label }),
        }
    }
}

fn letters(heading: &str) -> String {
    heading.to_lowercase().replace("h:mm:ss", "").replace(|c: char| !c.is_alphabetic(), "")
}

fn first_word(heading: &str) -> String {
    heading.to_lowercase().chars().take_while(char::is_ascii_alphabetic).collect()
}

/// `75.5`, `1:15.5` or `0:01:15.5`.
fn seconds(text: &str, delimiter: u8) -> Option<f64> {
    let parts: Vec<&str> = text.trim_end_matches(['s', ' ']).split(':').collect();
    let add = |sum: f64, (n, part): (usize, &&str)| {
        let value: f64 = if n == 0 { number(part, delimiter)? } else { part.replace(',', ".").parse().ok()? };
        (value.is_finite() && !part.starts_with('-') && (n == 0 || value < 60.0)).then_some(60.0 * sum + value)
    };
    parts.iter().enumerate().try_fold(0.0, add).filter(|_| parts.len() <= 3)
}
