//! Cropping OME-Zarr images, and what a rechunk can't do for them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;

use zarr_array::documents::{OME_XML, has_ome_xml};
use zarr_array::store::join_key;
use zarr_dataset::Value;
use zarr_dataset::ome::{Images, Positions};
use zarr_meta::{DataType, Region, ZarrFormat, text};

use super::array::{ArraySpec, Nodes};
use super::labels::{self, Kind};
use super::sel::Term;
use crate::Result;
use crate::source::Origin;

/// Positions that are searched at a time.
const BLOCK: u64 = 1 << 16;

/// The pixels whose centres, or the channels whose labels, some terms pick along an axis of this length.
pub(super) fn runs(positions: &Positions, length: u64, terms: &[Term]) -> Result<Vec<Range<u64>>, String> {
    let (first, step, unit) = match positions {
        Positions::Regular { first, step, unit } => (first, step, unit),
        Positions::Names(names) => {
            let names =
                Vec::from_iter(names.iter().map(|name| name.clone().map_or(Value::Missing, Value::Text)));
            let known = Vec::from_iter(names.iter().map(Value::to_string)).join(", ");
            let Ok(runs) = labels::find(terms, &Kind::Text, [Ok::<_, Infallible>(names)].into_iter());
            return runs.map_err(|problem| format!("{problem}. The channels are {known}"));
        }
    };
    // Twelve digits make 3 × 0.1 the 0.3 that a user types.
    let centre = |pixel: u64| {
        format!("{:.11e}", first + pixel as f64 * step).parse().map_or(Value::Missing, Value::Float)
    };
    let block = |start: u64| Ok::<_, Infallible>((start..length.min(start + BLOCK)).map(centre).collect());
    let blocks = (0..length).step_by(BLOCK as usize).map(block);
    let Ok(runs) = labels::find(terms, &Kind::Number(DataType::Float64), blocks);
    let runs = runs.map_err(|problem| match unit {
        Some(unit) => format!("whose unit is {}, {problem}", text::escape(unit)),
        None => problem,
    })?;
    if runs.len() > 1 {
        return Err("an image's pixels lie at even steps; pick one range of them, as FROM..TO".into());
    }
    Ok(runs)
}

/// Makes the metadata of images follow the boxes of their levels, and warns of what can't.
pub(super) fn follow_selection(nodes: &mut Nodes, arrays: &[ArraySpec], origin: &dyn Origin) -> Vec<String> {
    let images = Images::new(nodes);
    let is_cut = |array: &ArraySpec| {
        array.selection != Region::whole(array.original.shape()) || !array.steps.lists.is_empty()
    };
    if !arrays.iter().any(|array| is_cut(array) && images.has_level(&array.path)) {
        return Vec::new();
    }
    let by_path: HashMap<_, _> = arrays.iter().map(|array| (array.path.as_str(), array)).collect();
    let mut misplaced = None;
    for image in images.all() {
        let Ok(group) = nodes.binary_search_by(|(path, _)| path.cmp(&image.group)) else { continue };
        let channels = by_path[image.finest()].steps.lists.first().map(|(_, runs)| &runs[..]);
        if !image.follow(nodes[group].1.attributes_mut(), |level| &by_path[level].selection, channels) {
            misplaced.get_or_insert(&image.group);
        }
    }
    let misplaced = misplaced.map(|group| {
        format!(
            "{} isn't placed by a scale and a translation, as in OME-Zarr 0.4 and 0.5, so the crop is placed where \
             the whole image started; correct that in the copy",
            origin.describe(group)
        )
    });
    let described = nodes.iter().find(|(_, node)| has_ome_xml(node.attributes())).map(|(path, _)| {
        let document = origin.describe(&join_key(path, OME_XML));
        format!("{document} is copied as it is, with the sizes and channels of the whole images; correct it in the copy")
    });
    misplaced.into_iter().chain(described).collect()
}

pub(super) fn warnings(origin: &dyn Origin, nodes: &Nodes, arrays: &[ArraySpec]) -> Vec<String> {
    let old_image = unconverted_image(nodes, arrays).map(|path| {
        format!(
            "{} is OME-Zarr from before 0.4, which viewers read only as Zarr v2; for them, use --zarr-format 2",
            origin.describe(path)
        )
    });
    let pyramid = unevenly_selected(nodes, arrays).map(|name| {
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

/// A dimension that the selection cuts, and whose length differs between arrays that are no levels of an image.
fn unevenly_selected<'a>(nodes: &Nodes, arrays: &'a [ArraySpec]) -> Option<&'a str> {
    let (images, mut seen) = (Images::new(nodes), HashMap::new());
    for array in arrays.iter().filter(|array| !images.has_level(&array.path)) {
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
