//! The lists in which a group names its levels, labels, fields, wells or series.

use zarr_meta::Attributes;
use zarr_meta::json::Value as Json;

use super::{member, metadata_mut};
use crate::dataset::name;

/// Takes out of a group's lists what a copy leaves out. `is_kept` says whether an array is left at a path, or below
/// it. A group with no level, field or well left is no longer an image, a well or a plate.
pub fn list_only(group: &str, attributes: &mut Attributes, is_kept: impl Fn(&str) -> bool) {
    let is_nested = attributes.contains_key("ome");
    let ome = metadata_mut(attributes);
    // Gives whether the list has lost its last entry.
    let empties = |list: Option<&mut Json>, base: &str| {
        let Some(list) = list.and_then(Json::as_array_mut).filter(|list| !list.is_empty()) else {
            return false;
        };
        list.retain(|entry| {
            entry["path"].as_str().or(entry.as_str()).is_none_or(|path| is_kept(&member(base, path)))
        });
        list.is_empty()
    };
    let mut gone = Vec::new();
    if let Some(pyramids) = ome.get_mut("multiscales").and_then(Json::as_array_mut) {
        pyramids.retain_mut(|pyramid| !empties(pyramid.get_mut("datasets"), group));
        if pyramids.is_empty() {
            gone.extend(["multiscales", "omero", "image-label"]);
        }
    }
    for (key, list) in [("plate", "wells"), ("well", "images")] {
        if empties(ome.get_mut(key).and_then(|entry| entry.get_mut(list)), group) {
            gone.push(key);
        }
    }
    // These names have other uses in other groups.
    if name(group) == "labels" {
        empties(ome.get_mut("labels"), group);
    }
    if name(group) == "OME" {
        empties(ome.get_mut("series"), crate::dataset::parent(group));
    }
    ome.retain(|key, _| !gone.contains(&key.as_str()));
    if is_nested && !gone.is_empty() && ome.keys().all(|key| key == "version") {
        attributes.shift_remove("ome");
    }
}
