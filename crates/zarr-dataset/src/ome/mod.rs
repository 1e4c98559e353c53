//! What the metadata of OME-Zarr means: images and their levels, labels, wells and plates.
//!
//! Version 0.4 has it among a group's attributes, and 0.5 under `ome`. Both are read, and changed where they are.
//! A translation places the centre of the first pixel.

mod crop;
mod image;
mod levels;
mod members;

pub use image::{Image, Images, Positions};
pub use levels::{Growth, as_image};
pub use members::list_only;
use zarr_meta::Attributes;
use zarr_meta::json::Value as Json;

/// The OME metadata among a group's attributes.
fn metadata(attributes: &Attributes) -> &Attributes {
    attributes.get("ome").and_then(Json::as_object).unwrap_or(attributes)
}

fn metadata_mut(attributes: &mut Attributes) -> &mut Attributes {
    if !attributes.get("ome").is_some_and(Json::is_object) {
        return attributes;
    }
    attributes["ome"].as_object_mut().expect("it was an object just now")
}

/// The path of a node that a group's metadata names.
fn member(group: &str, name: &str) -> String {
    let names = group.split('/').chain(name.split('/'));
    Vec::from_iter(names.filter(|name| !matches!(*name, "" | "."))).join("/")
}
