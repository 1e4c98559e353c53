//! Metadata against the specifications and zarr-python's habits, and grids against a naive model.

mod alignment;
mod conversion;
mod documents;
mod grids;
mod introspection;
mod limits;
mod ome;
mod readers;
mod spellings;
mod text;
mod types;

use zarr_meta::json::{self, Value, json};
use zarr_meta::{ArrayMetadata, NodeMetadata, Result};

fn merged(mut document: Value, members: Value) -> Value {
    document.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    document
}

/// A plain `zarr.json`, with some members replaced.
fn v3_document(members: Value) -> Value {
    let plain = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4, 6], "data_type": "float32", "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2, 3]}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    });
    merged(plain, members)
}

fn v3(members: Value) -> Result<ArrayMetadata> {
    ArrayMetadata::from_v3_json(v3_document(members))
}

/// A plain `.zarray`, with some members replaced. The member `attributes` stands for its `.zattrs`.
fn v2(members: Value) -> Result<ArrayMetadata> {
    let plain = json!({
        "zarr_format": 2, "shape": [4, 6], "chunks": [2, 3], "dtype": "<f4", "fill_value": null,
        "order": "C", "filters": null, "compressor": null, "attributes": {},
    });
    let mut document = merged(plain, members);
    let attributes = document.as_object_mut().unwrap().shift_remove("attributes").unwrap();
    ArrayMetadata::from_v2_json(document, attributes.as_object().unwrap().clone())
}

/// The node as it is read back from the text of its documents.
fn reopened(node: impl Into<NodeMetadata>) -> NodeMetadata {
    let documents = node.into().documents();
    let parsed = |name| Some(json::parse(documents.iter().find(|d| d.0 == name)?.1.as_bytes()).unwrap());
    let node = match documents.last().unwrap().0 {
        "zarr.json" => NodeMetadata::from_v3_json(parsed("zarr.json").unwrap()),
        name => NodeMetadata::from_v2_json(name == ".zarray", parsed(name).unwrap(), parsed(".zattrs")),
    };
    match (node.unwrap(), parsed(".zmetadata")) {
        (NodeMetadata::Group(group), Some(summary)) => group.with_zmetadata(summary).unwrap().into(),
        (node, _) => node,
    }
}

#[track_caller]
fn assert_round_trip(array: &ArrayMetadata) {
    assert_eq!(reopened(array.clone()), array.clone().into());
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} doesn't say {cause:?}");
}

fn chain(array: &ArrayMetadata) -> String {
    array.codecs().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
