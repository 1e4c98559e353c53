//! A small picture of chunks within stored objects, on the two axes that are cut most.

use std::cmp::Reverse;

use grid_introspect::meta::text;
use grid_introspect::{ArrayMetadata, ChunkLayout};

use crate::output::{axis_name, object_noun};

/// One object's place along an axis, or that of all the objects that are left out.
struct Band {
    start: u64,
    /// `true` for a chunk, and `false` where some are left out.
    marks: Vec<bool>,
}

/// Nothing, for an array of fewer than two chunks.
pub(super) fn draw(array: &ArrayMetadata) -> String {
    let layout = array.layout();
    let counts = [layout.read_grid().chunk_counts(), layout.write_grid().chunk_counts()];
    let mut axes: Vec<_> = (0..layout.shape().len()).filter(|&i| counts[0][i] > 1).collect();
    // Shards of several chunks are what there is to see.
    axes.sort_by_key(|&i| Reverse((counts[0][i] > counts[1][i], counts[0][i])));
    axes.truncate(2);
    axes.sort_unstable();
    let Some(across) = axes.pop().filter(|_| layout.read_grid().chunk_count() > 1) else {
        return String::new();
    };
    let down = axes.pop();
    let columns = bands(layout, across, 6, 5);
    let rows = down.map_or(vec![Band { start: 0, marks: vec![true] }], |down| bands(layout, down, 3, 3));

    let label = |element: u64| down.map(|_| element.to_string()).unwrap_or_default();
    let bottom = label(layout.shape()[down.unwrap_or(across)]);
    let margin = bottom.len() + 1;
    let width = |column: &Band| (2 * column.marks.len() + 1).max(column.start.to_string().len());
    let rule = |label: &str, [left, middle, right]: [&str; 3]| {
        let spans: Vec<_> = columns.iter().map(|column| "─".repeat(width(column))).collect();
        format!("{label:>margin$} {left}{}{right}", spans.join(middle))
    };
    let cell = |column: &Band, is_row: bool| {
        let mark = |&is_column: &bool| {
            if is_row && is_column {
                "■"
            } else if is_row {
                "…"
            } else if is_column {
                "⋮"
            } else {
                "⋱"
            }
        };
        format!("{:^1$}", column.marks.iter().map(mark).collect::<Vec<_>>().join(" "), width(column))
    };

    let name = |axis| text::escape(&axis_name(array, axis)).into_owned();
    let named = |axis: usize| match array.dimension_names()[axis] {
        Some(_) => name(axis),
        None => format!("axis {axis}"),
    };
    let directions = down.map(|down| format!("{} down, ", named(down))).unwrap_or_default();
    let legend = if layout.is_sharded() { "■ is a chunk, and " } else { "" };
    let starts: String =
        columns.iter().map(|column| format!("{:<1$} ", column.start, width(column))).collect();
    let mut lines = vec![
        format!("{directions}{} across; {legend}a box is a {}", named(across), object_noun(layout)),
        format!("{:margin$} {starts}{}", "", layout.shape()[across]),
    ];
    for (i, row) in rows.iter().enumerate() {
        lines.push(rule(&label(row.start), if i == 0 { ["┌", "┬", "┐"] } else { ["├", "┼", "┤"] }));
        lines.extend(row.marks.iter().map(|&is_row| {
            let cells: Vec<_> = columns.iter().map(|column| cell(column, is_row)).collect();
            format!("{:margin$} │{}│", "", cells.join("│"))
        }));
    }
    lines.push(rule(&bottom, ["└", "┴", "┘"]));
    lines.join("\n") + "\n"
}

fn bands(layout: &ChunkLayout, axis: usize, most_objects: u64, most_chunks: u64) -> Vec<Band> {
    let (objects, chunks) = (&layout.write_grid().axes()[axis], &layout.read_grid().axes()[axis]);
    let band = |(index, is_shown): (u64, bool)| {
        let span = objects.span(index)?;
        let within = chunks.chunks_in(span.clone());
        let marks = elided(within.end - within.start, most_chunks).map(|(_, is_shown)| is_shown);
        Some(Band { start: span.start, marks: if is_shown { marks.collect() } else { vec![false] } })
    };
    elided(objects.chunk_count(), most_objects).filter_map(band).collect()
}

/// At most `most` of so many indices: the first ones, one that stands for those left out, and the last.
fn elided(count: u64, most: u64) -> impl Iterator<Item = (u64, bool)> {
    (0..count.min(most))
        .map(move |i| if i + 1 == most { (count - 1, true) } else { (i, count <= most || i + 2 < most) })
}
