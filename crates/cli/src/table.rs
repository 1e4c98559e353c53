//! Text in columns.

use std::fmt;

use grid_introspect::meta::text;
use unicode_width::UnicodeWidthStr;

/// Rows of cells, which it escapes and lines up. Rows may differ in length; a header is just the first row.
#[derive(Debug, Default)]
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
    right: Vec<usize>,
}

impl Table {
    /// A table whose columns with these indices hold numbers, and are set flush right.
    pub(crate) fn with_numbers(columns: impl IntoIterator<Item = usize>) -> Self {
        Self { rows: Vec::new(), right: columns.into_iter().collect() }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.rows.push(cells.into_iter().map(|cell| text::escape(cell.as_ref()).into_owned()).collect());
        self
    }

    /// A row of a label and its value.
    pub(crate) fn field(&mut self, label: &str, value: impl fmt::Display) -> &mut Self {
        self.row([label, &value.to_string()])
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // One very long cell would otherwise pad every row, and a row's last cell pushes nothing aside.
        const WIDEST: usize = 60;
        let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &self.rows {
            for (column, cell) in row.iter().enumerate() {
                if column + 1 < row.len() || self.right.contains(&column) {
                    widths[column] = cell.width().min(WIDEST).max(widths[column]);
                }
            }
        }
        for row in &self.rows {
            let padded = |(column, cell): (usize, &String)| {
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                if self.right.contains(&column) { padding + cell } else { format!("{cell}{padding}") }
            };
            writeln!(f, "{}", row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
