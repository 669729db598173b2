//! Tables and numbers for a terminal.

/// Aligns the first `labels` columns left and the others right.
pub fn render(rows: &[Vec<String>], labels: usize, indent: &str) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter()
                .zip(&widths)
                .enumerate()
                .map(|(column, (cell, &width))| match column < labels {
                    true => format!("{cell:<width$}"),
                    false => format!("{cell:>width$}"),
                });
        format!(
            "{indent}{}\n",
            cells.collect::<Vec<_>>().join("  ").trim_end()
        )
    };
    rows.iter().map(line).collect()
}

/// Four significant digits, or all the whole ones.
pub fn number(value: f64) -> String {
    if value == value.round() {
        return format!("{value:.0}");
    }
    let decimals = (3.0 - value.abs().log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}
