//! `zgrid info --json`. Scripts depend on these names.

use grid_introspect::dataset::Time;
use grid_introspect::meta::json::{self, Value, json};
use grid_introspect::{CodecSpec, GroupMetadata, Run};

use super::{Described, Member};

pub(super) fn array(array: &Described) -> Value {
    let (metadata, layout) = (&array.metadata, array.metadata.layout());
    let (read, write) = (layout.read_grid(), layout.write_grid());
    let listing = |axes: Vec<Vec<Run>>| -> Value {
        axes.iter()
            .map(|runs| runs.iter().map(|run| json!([run.edge, run.count])).collect::<Value>())
            .collect()
    };
    let fill = (!metadata.has_null_fill()).then(|| metadata.fill_value().to_json(metadata.data_type()));
    let mut document = json!({
        "node_type": "array",
        "zarr_format": metadata.format().number(),
        "shape": metadata.shape(),
        "dimension_names": metadata.dimension_names(),
        "data_type": metadata.data_type().to_string(),
        "fill_value": fill,
        "is_regular": layout.is_regular(),
        "is_sharded": layout.is_sharded(),
        "chunks": layout.chunks(),
        "shards": layout.shards(),
        "read_chunk_sizes": listing(layout.read_chunk_sizes()),
        "write_chunk_sizes": listing(layout.write_chunk_sizes()),
        "declared_read_chunk_sizes": listing(layout.declared_read_chunk_sizes()),
        "declared_write_chunk_sizes": listing(layout.declared_write_chunk_sizes()),
        "read_chunk_counts": read.chunk_counts(),
        "write_chunk_counts": write.chunk_counts(),
        "bytes": array.bytes().map(integer),
        "read_chunk_bytes": array.bytes_in(&read.max_chunk_shape()).map(integer),
        "write_chunk_bytes": array.bytes_in(&write.max_chunk_shape()).map(integer),
        "codecs": metadata.codecs().iter().map(CodecSpec::to_json).collect::<Value>(),
        "attributes": metadata.attributes(),
    });
    if !array.dates.is_empty() {
        let entry = |&(axis, [first, last]): &(usize, [Time; 2])| {
            let calendar = first.calendar().name();
            json!({"axis": axis, "first": first.to_string(), "last": last.to_string(), "calendar": calendar})
        };
        document["dates"] = array.dates.iter().map(entry).collect();
    }
    if let Some(stored) = array.stored {
        document["stored_objects"] = stored.objects.into();
        document["stored_bytes"] = stored.bytes.into();
    }
    document
}

pub(super) fn group(group: &GroupMetadata, members: &[(String, Member)]) -> Value {
    let member = |member: &Member| match member {
        Member::Array(described) => array(described),
        Member::Group(group) => json!({"node_type": "group", "attributes": group.attributes()}),
        Member::Unreadable(error) => json!({"error": error}),
    };
    let mut document = json!({
        "node_type": "group",
        "zarr_format": group.format().number(),
        "is_consolidated": group.is_consolidated(),
        "attributes": group.attributes(),
    });
    document["members"] = members.iter().map(|(path, one)| (path, member(one))).collect();
    document
}

/// A size may pass 64 bits, which only this crate's parser can hold.
fn integer(number: u128) -> Value {
    json::parse(number.to_string().as_bytes()).unwrap_or_default()
}
