//! The page of one array.

use grid_introspect::meta::json::print_line;
use grid_introspect::meta::text;
use grid_introspect::{ChunkCoord, ChunkGrid, GridAxis, StoredSize};

use super::{Described, attributes_section, picture, shortened};
use crate::dates;
use crate::output::axis_name;
use crate::table::Table;

pub(super) fn page(place: &str, array: &Described) -> String {
    let metadata = &array.metadata;
    let sections = [facts(place, array).to_string(), axes(array).to_string(), picture::draw(metadata)];
    let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
    sections.join("\n") + &attributes_section(metadata.attributes())
}

fn facts(place: &str, array: &Described) -> Table {
    let (metadata, layout) = (&array.metadata, array.metadata.layout());
    let size = array.bytes().map(|bytes| format!(" ({})", text::bytes(bytes))).unwrap_or_default();
    let fill = shortened(&print_line(&metadata.fill_value().to_json(metadata.data_type())));
    let fill = if metadata.data_type().kind() == 'f' { fill.trim_matches('"') } else { &fill };
    let codecs: Vec<_> = metadata.chunk_codecs().iter().map(ToString::to_string).collect();
    let mut table = Table::default();
    table
        .field("array", place)
        .field("format", format_args!("Zarr v{}", metadata.format().number()))
        .field("shape", text::shape(metadata.shape()) + &size)
        .field("type", metadata.data_type())
        .field(
            "fill",
            if metadata.has_null_fill() { format!("null, read as {fill}") } else { fill.to_owned() },
        )
        .field("chunks", pieces(array, layout.read_grid(), "chunk"))
        .field(
            "shards",
            if layout.is_sharded() { pieces(array, layout.write_grid(), "shard") } else { "none".into() },
        )
        .field("codecs", codecs.join(" → "))
        .field("first key", metadata.key_encoding().key(&ChunkCoord::from(vec![0; metadata.shape().len()])));
    for &(axis, ends) in &array.dates {
        let steps = format!("{} 0:{}", axis_name(metadata, axis), metadata.shape()[axis]);
        table.field(
            "dates",
            format_args!("{steps} is {}, in the {} calendar", dates::span(ends), ends[0].calendar()),
        );
    }
    if let Some(stored @ StoredSize { bytes, .. }) = array.stored {
        let share = array.bytes().filter(|&all| all > 0).map(|all| 100.0 * bytes as f64 / all as f64);
        let share = share.map(|share| format!(" ({share:.1}% of its size)")).unwrap_or_default();
        table
            .field("stored", format_args!("{} in {}{share}", text::bytes(bytes), array.stored_share(stored)));
    }
    table
}

/// `1 × 36 × 72 (10.1 KiB), regular, 28 chunks`
fn pieces(array: &Described, grid: &ChunkGrid, noun: &str) -> String {
    let largest = grid.max_chunk_shape();
    let size = array.bytes_in(&largest).map(|bytes| format!(" ({})", text::bytes(bytes))).unwrap_or_default();
    let (bound, kind) =
        if grid.chunk_shape().is_some() { ("", "regular") } else { ("up to ", "rectilinear") };
    format!("{bound}{}{size}, {kind}, {}", text::shape(&largest), text::plural(grid.chunk_count(), noun))
}

/// How the chunks and shards cut each axis, clipped to its length.
fn axes(array: &Described) -> Table {
    const SHOWN_RUNS: usize = 6;
    let layout = array.metadata.layout();
    let columns = if layout.is_sharded() { 6 } else { 4 };
    let cut = |axis: &GridAxis| {
        let sizes = axis.sizes();
        let more = if sizes.len() > SHOWN_RUNS { "+…" } else { "" };
        [text::count(axis.chunk_count()), text::edges(&sizes[..sizes.len().min(SHOWN_RUNS)]) + more]
    };
    let mut table = Table::with_numbers([1, 2, 4]);
    if !layout.shape().is_empty() {
        table.row(&["axis", "length", "chunks", "edges", "shards", "edges"][..columns]);
    }
    for (i, (read, write)) in layout.read_grid().axes().iter().zip(layout.write_grid().axes()).enumerate() {
        let head = [axis_name(&array.metadata, i), text::count(read.length())];
        table.row(&[head, cut(read), cut(write)].concat()[..columns]);
    }
    table
}
