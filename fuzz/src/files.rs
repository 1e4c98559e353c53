//! netCDF, HDF5 and kerchunk files: their headers, their indexes, and a corner of each variable.
#![no_main]

use std::sync::Arc;

use zarr_array::store::{MemoryStore, PutMode, Store};
use zarr_meta::{ArrayMetadata, Region};
use zarr_refs::{File, References};

/// A job would refuse a larger chunk for its memory limit, before it read any.
const MAX_CHUNK_BYTES: u64 = 1 << 22;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let store = Arc::new(MemoryStore::new());
    store.put("file", input, PutMode::Replace).unwrap();
    let Ok(file) = File::open(store, "file", &References::default()) else { return };
    for variable in file.variables.iter().filter_map(|(_, variable)| variable.as_ref().ok()).take(32) {
        ArrayMetadata::from_v3_json(variable.metadata.to_json()).unwrap();
        let (shape, item_size) = (variable.metadata.shape(), variable.contents.item_size());
        if variable.contents.costs().decoding > MAX_CHUNK_BYTES || item_size > 1 << 12 {
            continue;
        }
        let side =
            |(axis, &length): (usize, &u64)| length.saturating_sub(if axis < 3 { 4 } else { 1 })..length;
        let corner: Region = shape.iter().enumerate().map(side).collect();
        let mut elements = Vec::new();
        if variable.read(&corner, &mut elements, &mut Vec::new()).is_ok() {
            assert_eq!(elements.len() as u128, corner.element_count() * item_size as u128);
        }
    }
});
