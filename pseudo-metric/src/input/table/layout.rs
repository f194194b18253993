//! Tells a text table's header, index and image names from its values.

/// What people call a column that says which image a row is.
const ID_HEADINGS: [&str; 12] =
    ["", "id", "index", "image", "image_id", "image_name", "file", "filename", "file_name", "path", "name", "frame"];

/// What people call a column of classes.
const LABEL_HEADINGS: [&str; 7] = ["label", "labels", "class", "truth", "target", "category", "y"];

pub(super) use fewshot_core::table::Row;

/// Where things are in a table of numbers.
pub(super) struct Layout {
    pub has_header: bool,
    pub id_column: Option<usize>,
    pub value_columns: Vec<usize>,
}

impl Layout {
    /// Judges from the first rows, of which there is at least one.
    pub(super) fn of(rows: &[Row], is_number: impl Fn(&str) -> bool) -> Self {
        let (first, rest) = (&rows[0], &rows[1..]);
        let below = |column: usize| rest.iter().filter_map(move |row| row.get(column));
        let is_blank = |column: usize| first[column].is_empty() && below(column).all(String::is_empty);
        let columns: Vec<usize> = (0..first.len()).filter(|&column| !is_blank(column)).collect();
        let is_text =
            |column: usize| below(column).all(|cell| !is_number(cell)) && below(column).any(|cell| !cell.is_empty());

        // A value that is missing from the first row must not make it a header, unless it is the corner of an index.
        let is_heading = |column: usize| !is_number(&first[column]) && (column == 0 || !first[column].is_empty());
        let heads_numbers = columns.iter().any(|&column| !is_text(column) && is_heading(column))
            && !columns.iter().any(|&column| is_number(&first[column]) && !is_whole(&first[column]));
        let numeric: Vec<usize> = columns.iter().copied().filter(|&column| !is_text(column)).collect();
        // pandas heads unnamed columns 0, 1, …, which is told from a row of whole numbers by the fractions below.
        let numbered = counts_from(0, numeric.iter().map(|&column| &first[column]))
            && (numeric.len() > 2 || numeric.iter().flat_map(|&column| below(column)).any(|cell| !is_whole(cell)));
        let named_ids = columns.iter().any(|&column| is_text(column) && is_id_heading(&first[column]));
        let has_header = heads_numbers || numbered || named_ids;

        let is_index = |column: usize| {
            let cells = || rows.iter().filter_map(|row| row.get(column));
            match has_header {
                true => is_id_heading(&first[column]) && below(column).all(|cell| is_whole(cell)),
                false => column == 0 && rows.len() > 2 && (counts_from(0, cells()) || counts_from(1, cells())),
            }
        };
        let names = columns.iter().copied().filter(|&column| is_text(column));
        let names = names.min_by_key(|&column| !is_id_heading(&first[column]));
        let (indices, value_columns): (Vec<usize>, Vec<usize>) =
            columns.iter().filter(|&&column| !is_text(column)).partition(|&&column| is_index(column));
        Self { has_header, id_column: names.or(indices.last().copied()), value_columns }
    }
}

/// Where the classes are in a table of labels, and the images' names or numbers if it has them.
pub(super) fn label_columns(
    first: &Row,
    second: Option<&Row>,
    is_class: impl Fn(&str) -> bool,
) -> (usize, Option<usize>) {
    let filled = |column: &usize| {
        [Some(first), second].iter().flatten().any(|row| row.get(*column).is_some_and(|cell| !cell.is_empty()))
    };
    let columns: Vec<usize> = (0..first.len()).filter(filled).collect();
    let headed = columns.iter().rfind(|&&column| is_label_heading(&first[column]));
    // A number may as well be the row's own.
    let names_a_class = |cell: &String| is_class(cell) && cell.parse::<f64>().is_err();
    let by_content = columns.iter().rfind(|&&column| second.unwrap_or(first).get(column).is_some_and(names_a_class));
    let labels = *headed.or(by_content).or(columns.last()).unwrap_or(&0);
    let others = columns.into_iter().filter(|&column| column != labels);
    let is_name = |column: usize| second.unwrap_or(first).get(column).is_some_and(|cell| cell.parse::<f64>().is_err());
    (labels, others.min_by_key(|&column| (!is_id_heading(&first[column]), !is_name(column))))
}

/// Whether more than its first cell is filled.
pub(super) fn is_wide(row: &Row) -> bool {
    row[1..].iter().any(|cell| !cell.is_empty())
}

pub(super) fn is_id_heading(cell: &str) -> bool {
    // The second is what pandas calls an index that it wrote and then read as a column.
    ID_HEADINGS.iter().any(|heading| cell.eq_ignore_ascii_case(heading)) || cell.starts_with("Unnamed: ")
}

pub(super) fn is_label_heading(cell: &str) -> bool {
    LABEL_HEADINGS.iter().any(|heading| cell.eq_ignore_ascii_case(heading))
}

fn is_whole(cell: &str) -> bool {
    cell.parse::<i64>().is_ok()
}

fn counts_from<'a>(start: usize, cells: impl Iterator<Item = &'a String>) -> bool {
    cells.zip(start..).all(|(cell, number)| *cell == number.to_string())
}
