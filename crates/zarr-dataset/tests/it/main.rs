//! Times against cftime, and the rest against what xarray reads.

mod copying;
mod encoding;
mod order;
mod roles;
mod time;

use zarr_meta::json::Value as Json;
use zarr_meta::{ArrayMetadata, Attributes, ChunkGrid, DataType};

fn attributes(members: Json) -> Attributes {
    members.as_object().unwrap().clone()
}

/// A v3 array in one chunk, from each dimension's name and length.
fn array(dimensions: &[(&str, u64)], data_type: DataType, members: Json) -> ArrayMetadata {
    let shape = Vec::from_iter(dimensions.iter().map(|(_, length)| *length));
    let names = dimensions.iter().map(|(name, _)| Some((*name).to_owned())).collect();
    let array = ArrayMetadata::new(ChunkGrid::regular(&shape, &shape).unwrap(), data_type).unwrap();
    let mut array = array.with_dimension_names(names).unwrap();
    *array.attributes_mut() = attributes(members);
    array
}
