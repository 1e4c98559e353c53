//! OME-Zarr, whose version follows Zarr's: 0.4 is Zarr v2, and 0.5 is Zarr v3.
//!
//! 0.5 moves the attributes under `ome`, states the version once, and wants the axes' names on each array.

use std::collections::BTreeMap;

use crate::json::{Attributes, Value, json};
use crate::{NodeMetadata, ZarrFormat};

/// The members that state their own version in 0.4.
const VERSIONED: [&str; 5] = ["multiscales", "omero", "image-label", "plate", "well"];

/// Readies the nodes of a hierarchy, by path, for `into_format(format)`, so that OME-Zarr images, labels and
/// plates among them stay valid for their readers.
///
/// The attributes of groups move between versions 0.4 and 0.5, and each pyramid level takes its
/// [dimension names](crate::ArrayMetadata::dimension_names) from its image's axes. Other versions and other
/// attributes are left as they are.
pub fn adapt_ome<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a mut NodeMetadata)>, format: ZarrFormat) {
    let mut nodes: Vec<_> = nodes.into_iter().collect();
    let groups = nodes.iter().filter(|(_, node)| matches!(node, NodeMetadata::Group(_)));
    let axes: BTreeMap<_, _> = groups.flat_map(|(path, group)| levels(path, group.attributes())).collect();
    for (path, node) in &mut nodes {
        match node {
            NodeMetadata::Array(array) => {
                let names = axes.get(&normal(path)).filter(|names| names.len() == array.shape().len());
                array.image_axes = names.cloned();
            }
            _ if node.format() == format => {}
            _ if format == ZarrFormat::V3 => nest(node.attributes_mut(), path, !axes.is_empty()),
            _ => flatten(node.attributes_mut()),
        }
    }
}

fn normal(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The path and the axes' names of each array of a group's pyramids.
fn levels(group: &str, attributes: &Attributes) -> Vec<(String, Vec<String>)> {
    let pyramids = attributes.get("multiscales").or_else(|| attributes.get("ome")?.get("multiscales"));
    let levels = |pyramid: &Value| {
        let names = pyramid["axes"].as_array()?.iter().map(|axis| Some(axis["name"].as_str()?.to_owned()));
        let names: Vec<String> = names.take(crate::limits::MAX_RANK + 1).collect::<Option<_>>()?;
        let paths = pyramid["datasets"].as_array()?.iter().filter_map(|level| level["path"].as_str());
        Some(paths.map(|path| (normal(&format!("{group}/{path}")), names.clone())).collect::<Vec<_>>())
    };
    pyramids.and_then(Value::as_array).into_iter().flatten().filter_map(levels).flatten().collect()
}

/// The objects in a member that may state a version.
fn versioned(member: &mut Value) -> Vec<&mut Attributes> {
    match member {
        Value::Array(items) => items.iter_mut().filter_map(Value::as_object_mut).collect(),
        other => other.as_object_mut().into_iter().collect(),
    }
}

/// From 0.4 to 0.5. Names like `labels` and `well` have other uses, so a member must also look the part.
fn nest(attributes: &mut Attributes, path: &str, has_images: bool) {
    let is_image = !levels(path, attributes).is_empty();
    let group = path.rsplit('/').next().unwrap_or(path);
    let belongs = |key: &str, value: &Value| match key {
        "multiscales" | "omero" | "image-label" => is_image,
        "plate" => value["wells"].is_array(),
        "well" => value["images"].is_array(),
        "bioformats2raw.layout" => has_images,
        "labels" => has_images && value.is_array() && (group == "labels" || path.is_empty() && !is_image),
        "series" => has_images && value.is_array() && group == "OME",
        _ => false,
    };
    let (mut ome, mut others): (Attributes, Attributes) =
        attributes.clone().into_iter().partition(|(key, value)| belongs(key, value));
    let mut is_current = !ome.is_empty() && !others.contains_key("ome");
    for (key, member) in ome.iter_mut().filter(|(key, _)| VERSIONED.contains(&key.as_str())) {
        for part in versioned(member) {
            // Writers often leave an older number on the other members of a 0.4 image.
            let version = part.shift_remove("version").filter(|_| key == "multiscales" || !is_image);
            is_current &= version.is_none_or(|version| version == "0.4");
        }
    }
    if is_current {
        ome.shift_insert(0, "version".into(), json!("0.5"));
        others.shift_insert(0, "ome".into(), ome.into());
        *attributes = others;
    }
}

/// From 0.5 to 0.4.
fn flatten(attributes: &mut Attributes) {
    let Some(Value::Object(mut ome)) = attributes.get("ome").cloned() else { return };
    let is_current = match ome.shift_remove("version") {
        Some(version) => version == "0.5",
        // ome-zarr-py states none on the group that lists an image's labels.
        None => ome.len() == 1 && ome.get("labels").is_some_and(Value::is_array),
    };
    if !is_current {
        return;
    }
    for (_, member) in ome.iter_mut().filter(|(key, _)| VERSIONED.contains(&key.as_str())) {
        versioned(member).into_iter().for_each(|part| drop(part.insert("version".into(), json!("0.4"))));
    }
    attributes.shift_remove("ome");
    attributes.extend(ome);
}
