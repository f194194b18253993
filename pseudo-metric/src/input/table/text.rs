//! Numbers and labels in text tables.

use std::io::{self, Write};
use std::path::Path;

use fewshot_core::table::{FIRST_ROWS, Text, escaped, number, unescaped};
use ndarray::Array2;

use super::layout::{Layout, Row, is_id_heading, is_label_heading, is_wide, label_columns};
use super::{MOST_CELLS, Table, unreadable};
use crate::{Error, Result, check};

pub(super) fn numbers(mut text: Text) -> Result<Table> {
    let (path, delimiter) = (text.path, text.delimiter);
    let mut first: Vec<(u64, Row)> = text.by_ref().take(FIRST_ROWS).collect::<Result<_, _>>()?;
    // Lone cells of text at the top are titles, but for the one that heads a lone column.
    if let Some(start) = first.iter().position(|(_, row)| is_wide(row) || number::<f32>(&row[0], delimiter).is_some()) {
        first.drain(..if is_wide(&first[start].1) { start } else { start.saturating_sub(1) });
    }
    let rows: Vec<Row> = first.iter().map(|(_, row)| row.clone()).collect();
    check::at_least(path.display(), "rows", rows.len(), 1)?;
    let layout = Layout::of(&rows, |cell| number::<f32>(cell, delimiter).is_some());
    let (mut values, mut ids, mut count) = (Vec::new(), Vec::new(), 0);
    for row in first.into_iter().skip(layout.has_header.into()).map(Ok).chain(text.by_ref()) {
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
        first_empty_row: text.first_empty_row,
    })
}

/// The labels, and their images if the table names them. A lone column has a header if it has a row too many.
pub(in crate::input) fn labels(
    text: Text,
    images: usize,
    is_class: impl Fn(&str) -> bool,
) -> Result<(Vec<String>, Option<Vec<String>>)> {
    let (path, delimiter) = (text.path, text.delimiter);
    let mut rows: Vec<(u64, Row)> = text.collect::<Result<_, _>>()?;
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
    let is_alone = !is_class(&first[labels]) && rows[1..].iter().all(|(_, row)| row.get(labels) != first.get(labels));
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

fn check_width(path: &Path, line: u64, row: &Row, width: usize) -> Result<(), Error> {
    let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    let found = if row.len() < width { row.len() } else { filled.max(width) };
    check::count(format_args!("{}, line {line}, against the first line", path.display()), "cells", found, width)
}

fn quoted(cell: &str) -> String {
    if cell.is_empty() { "an empty cell".into() } else { format!("`{}`", cell.chars().take(40).collect::<String>()) }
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
