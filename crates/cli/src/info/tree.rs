//! The page of a group.

use std::collections::HashMap;

use grid_introspect::meta::text;
use grid_introspect::{ChunkGrid, GroupMetadata};

use super::{Described, Member, attributes_section};
use crate::dates;
use crate::table::Table;

/// `members` come by relative path, each group before its own.
pub(super) fn page(place: &str, group: &GroupMetadata, members: &[(String, Member)]) -> String {
    let arrays =
        members.iter().filter_map(|(_, m)| if let Member::Array(array) = m { Some(array) } else { None });
    let arrays: Vec<_> = arrays.collect();
    let size = arrays.iter().filter_map(|array| array.bytes()).fold(0, u128::saturating_add);
    let stored = arrays.iter().map(|array| Some(u128::from(array.stored?.bytes))).sum::<Option<u128>>();
    let summary = if group.is_consolidated() { ", consolidated" } else { "" };
    let mut facts = Table::default();
    facts
        .field("group", place)
        .field("format", format_args!("Zarr v{}{summary}", group.format().number()))
        .field(
            "holds",
            format_args!("{} ({})", text::plural(arrays.len() as u64, "array"), text::bytes(size)),
        );
    if let Some(bytes) = stored.filter(|_| !arrays.is_empty()) {
        facts.field("stored", text::bytes(bytes));
    }
    let tree = if members.is_empty() { String::new() } else { format!("\n{}", tree(members, &arrays)) };
    format!("{facts}{tree}{}", attributes_section(group.attributes()))
}

fn tree(members: &[(String, Member)], arrays: &[&Described]) -> Table {
    // A column that no array fills is left out.
    let cells: Vec<_> = arrays.iter().map(|array| cells(array)).collect();
    let used: Vec<_> = (0..HEADINGS.len()).filter(|&i| cells.iter().any(|row| !row[i].is_empty())).collect();
    let is_number = |column: &usize| matches!(HEADINGS[used[column - 1]], "size" | "stored");
    let mut table = Table::with_numbers((1..=used.len()).filter(is_number));
    table.row(["."].into_iter().chain(used.iter().map(|&i| HEADINGS[i])));

    let split = |path| str::rsplit_once(path, '/').unwrap_or(("", path));
    let last_child: HashMap<_, _> = members.iter().map(|(path, _)| split(path)).collect();
    let (mut indents, mut cells) = (HashMap::<&str, String>::new(), cells.iter());
    for (path, member) in members {
        let (parent, name) = split(path);
        let indent = indents.get(parent).cloned().unwrap_or_default();
        let (branch, below) =
            if last_child[parent] == name { ("└── ", "    ") } else { ("├── ", "│   ") };
        let name = format!("{indent}{branch}{name}");
        indents.insert(path, indent + below);
        match member {
            Member::Group(_) => table.row([name + "/"]),
            Member::Unreadable(error) => table.row([name, format!("can't be opened: {error}")]),
            Member::Array(_) => {
                let cells = cells.next().into_iter().flat_map(|row| used.iter().map(|&i| &row[i]));
                table.row([&name].into_iter().chain(cells))
            }
        };
    }
    table
}

const HEADINGS: [&str; 9] =
    ["type", "dimensions", "shape", "chunks", "shards", "size", "stored", "in", "dates"];

fn cells(array: &Described) -> [String; HEADINGS.len()] {
    let (metadata, layout) = (&array.metadata, array.metadata.layout());
    let shape =
        |grid: &ChunkGrid| grid.chunk_shape().map_or("rectilinear".into(), |shape| text::shape(&shape));
    let names = Some(metadata.dimension_names()).filter(|names| names.iter().any(Option::is_some));
    let names: Vec<_> = names.into_iter().flatten().map(|name| name.unwrap_or("-")).collect();
    [
        metadata.data_type().to_string(),
        names.join(", "),
        text::shape(metadata.shape()),
        shape(layout.read_grid()),
        if layout.is_sharded() { shape(layout.write_grid()) } else { String::new() },
        array.bytes().map(text::bytes).unwrap_or_default(),
        array.stored.map(|stored| text::bytes(stored.bytes)).unwrap_or_default(),
        array.stored.map(|stored| array.stored_share(stored)).unwrap_or_default(),
        array.dates.first().map(|&(_, ends)| dates::span(ends)).unwrap_or_default(),
    ]
}
