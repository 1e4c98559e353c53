//! What a rechunk can't do for an OME-Zarr image.

use std::collections::HashMap;

use zarr_array::store::join_key;
use zarr_meta::ZarrFormat;

use super::array::{ArraySpec, Nodes};
use crate::source::Origin;

pub(super) fn warnings(origin: &dyn Origin, nodes: &Nodes, arrays: &[ArraySpec]) -> Vec<String> {
    let old_image = unconverted_image(nodes, arrays).map(|path| {
        format!(
            "{} is OME-Zarr from before 0.4, which viewers read only as Zarr v2; for them, use --zarr-format 2",
            origin.describe(path)
        )
    });
    let pyramid = unevenly_selected(arrays).map(|name| {
        format!(
            "the dimension {name:?} has several lengths, as in a pyramid, and the same indices are selected in \
             each; to cut them in proportion, copy each array by itself"
        )
    });
    let copies = arrays.iter().map(|array| (origin.describe(&array.path), &array.original, &array.target));
    let readers =
        zarr_meta::reader_warnings(copies, nodes.iter().map(|(path, node)| (origin.describe(path), node)));
    old_image.into_iter().chain(pyramid).chain(readers).collect()
}

/// A pyramid that becomes Zarr v3 while its attributes stay where Zarr v2 has them.
fn unconverted_image<'a>(nodes: &'a Nodes, arrays: &[ArraySpec]) -> Option<&'a str> {
    nodes.iter().find_map(|(path, node)| {
        let level = join_key(path, node.attributes().get("multiscales")?[0]["datasets"][0]["path"].as_str()?);
        let level = &arrays[arrays.binary_search_by(|array| array.path.cmp(&level)).ok()?];
        let formats = (level.original.format(), level.target.format());
        (formats == (ZarrFormat::V2, ZarrFormat::V3)).then_some(path.as_str())
    })
}

/// A dimension that the selection cuts, and whose length differs between arrays.
fn unevenly_selected(arrays: &[ArraySpec]) -> Option<&str> {
    let mut seen = HashMap::new();
    for array in arrays {
        let axes = array.original.dimension_names().into_iter().zip(array.original.shape());
        for ((name, &length), side) in axes.zip(array.selection.iter()) {
            let Some(name) = name else { continue };
            let (first, is_uneven, is_cut) = seen.entry(name).or_insert((length, false, false));
            *is_uneven |= *first != length;
            *is_cut |= *side != (0..length);
            if *is_uneven && *is_cut {
                return Some(name);
            }
        }
    }
    None
}
