//! Shard indexes, through whole and partial reads. They have no checksum here, so that damage gets in.
#![no_main]

use std::sync::Arc;

use zarr_array::store::{MemoryStore, PutMode, Store, StoreExt};
use zarr_array::{Array, CodecSpec, DataType};
use zarr_codecs::Chain;
use zarr_meta::Endian;
use zarr_meta::json::json;

fn sharding(chunks: [u64; 2], inner: CodecSpec, at_start: bool) -> CodecSpec {
    let settings = json!({
        "chunk_shape": chunks,
        "codecs": [inner.to_json()],
        "index_codecs": [CodecSpec::bytes(Endian::Little).to_json()],
        "index_location": if at_start { "start" } else { "end" },
    });
    CodecSpec::new("sharding_indexed", settings)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [flags, edits @ ..] = input else { return };
    let flag = |bit: u8| flags >> bit & 1 == 1;
    let bytes = CodecSpec::bytes(Endian::Little);
    let inner = if flag(0) { sharding([1, 2], bytes, flag(1)) } else { bytes };
    let transpose = flag(2).then(|| CodecSpec::transpose([1, 0]));
    let codecs = transpose.into_iter().chain([sharding([2, 2], inner, flag(3))]);

    let store = Arc::new(MemoryStore::new());
    let array = Array::builder([4, 5], DataType::UInt8).chunks([4, 6]).codecs(codecs);
    let array = array.create(store.clone(), "").unwrap();
    array.write((1..4, ..), &[7u8; 15]).unwrap();
    let mut shard = store.get("c/0/0", u64::MAX).unwrap().unwrap();
    zgrid_fuzz::damage(&mut shard, edits);
    store.put("c/0/0", &shard, PutMode::Replace).unwrap();

    let whole = zgrid_fuzz::decode(&Chain::for_array(&array.metadata()).unwrap(), &shard, &[4, 6]);
    if let (Some((whole, _)), Ok(part)) = (whole, array.read::<u8>((3, 2..5))) {
        assert_eq!(part, whole[20..23]);
    }
    let _ = array.read::<u8>(..);
    if array.write((0, 1), &[9u8]).is_ok() {
        assert_eq!(array.get::<u8>((0, 1)).unwrap(), 9);
    }
});
