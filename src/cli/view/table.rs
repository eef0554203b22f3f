use unicode_width::UnicodeWidthStr;

use super::Palette;

/// Columns as wide as their widest cell.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// With no `headings` it has no first row.
    pub fn new(headings: &[&str], palette: Palette) -> Self {
        let headings: Vec<_> = headings.iter().map(|heading| palette.dim(heading)).collect();
        Self { rows: (!headings.is_empty()).then_some(headings).into_iter().collect() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

/// The columns that a terminal gives the cell. Our own colour codes take none.
fn width(cell: &str) -> usize {
    let mut parts = cell.split('\x1b');
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once('m').map_or(part, |(_, text)| text));
    [first].into_iter().chain(rest).map(UnicodeWidthStr::width).sum()
}

impl std::fmt::Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| width(cell)).max()
        };
        let widths: Vec<_> = (0..columns).filter_map(widest).collect();
        for row in &self.rows {
            let pad = |(cell, widest): (&String, &usize)| {
                format!("{cell}{}", " ".repeat(widest - width(cell) + 2))
            };
            writeln!(
                formatter,
                "{}",
                row.iter().zip(&widths).map(pad).collect::<String>().trim_end()
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_combining_and_coloured_cells_line_up() {
        let rows =
            ["日本語", "e\u{301}", "\x1b[1m🐎\x1b[0m"].map(|cell| vec![cell.into(), "|".into()]);
        assert_eq!(
            Table { rows: rows.into() }.to_string(),
            "日本語  |\ne\u{301}       |\n\x1b[1m🐎\x1b[0m      |\n"
        );
    }
}
