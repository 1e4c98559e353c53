//! Chains with a codec that zgrid doesn't have.

use zarr_codecs::{Chain, Error};
use zarr_meta::json::{Value, json};
use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType};

use crate::support::*;

fn array(data_type: DataType, codecs: Value) -> ArrayMetadata {
    let plain = ArrayMetadata::new(ChunkGrid::regular(&[4], &[4]).unwrap(), data_type).unwrap();
    plain.with_codecs(CodecSpec::list_from_json(&codecs).unwrap()).unwrap()
}

#[test]
fn an_unknown_codec_fails_only_when_it_is_run() {
    let stored = encode(&chain("uint8", 1, json!(["bytes", "crc32c"])), &[1, 2, 3], &[3]);
    for (data_type, codecs) in [
        (DataType::Int16, json!(["example.unknown", "bytes", "zstd", "crc32c"])),
        (DataType::String, json!(["vlen-utf8", "example.unknown", "crc32c"])),
    ] {
        let array = array(data_type, codecs);
        assert!(matches!(Chain::for_array(&array), Err(Error::Unsupported(_))));
        let chain = Chain::for_array_or_opaque(&array).unwrap();
        assert_eq!(chain.unknown_codec(), Some("example.unknown"));
        assert!(!chain.is_identity());
        assert_eq!(chain.check_chunk(&stored, &[4]), Ok(()));
        assert!(matches!(chain.check_chunk(&stored[1..], &[4]), Err(Error::Checksum { .. })));
        assert!(matches!(decode(&chain, &stored, &[4]), Err(Error::Unsupported(_))));
        let zeros = vec![0; 4 * chain.item_size()];
        assert!(matches!(try_encode(&chain, &zeros, &[], &[4]), Err(Error::Unsupported(_))));
    }
}

#[test]
fn its_chunks_can_still_be_found_in_a_shard() {
    let sharded = array(DataType::Int16, json!([shard(&[2], json!(["example.unknown"]))]));
    let chain = Chain::for_array_or_opaque(&sharded).unwrap();
    assert_eq!(chain.unknown_codec(), Some("example.unknown"));
    assert_eq!(chain.sharding().unwrap().chunk_shape(), [2]);
}
