//! Codecs as GDAL, netCDF-C and the drafts of v3 spell them, and as they are written again.

use super::*;

fn rewritten(array: &ArrayMetadata) -> Result<ArrayMetadata> {
    array.clone().with_codecs(array.codecs_for_copy(array.layout(), array.format()))
}

#[test]
fn other_writers_compressors_are_written_as_numcodecs_would() -> Result<()> {
    let blosc = |shuffle: Value| json!({"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": shuffle, "blocksize": 0});
    for (theirs, ours) in [
        (json!({"id": "zstd", "level": 13, "checksum": "NO"}), json!({"id": "zstd", "level": 13})),
        (
            json!({"id": "zstd", "level": "3", "checksum": "on"}),
            json!({"id": "zstd", "level": 3, "checksum": true}),
        ),
        (json!({"id": "zstd", "level": 4_294_967_293_u32}), json!({"id": "zstd", "level": -3})),
        (json!({"id": "zlib", "level": "4"}), json!({"id": "zlib", "level": 4})),
        (blosc(json!("NONE")), blosc(json!(0))),
        (blosc(json!("byte")), blosc(json!(1))),
        (blosc(json!("BIT")), blosc(json!(2))),
        (blosc(json!("2")), blosc(json!(2))),
        (json!({"id": "lzma", "preset": 6, "delta": 1}), json!({"id": "lzma", "preset": 6})),
        (json!({"id": "lz4", "acceleration": 1, "header": "YES"}), json!({"id": "lz4", "acceleration": 1})),
        (json!({"id": "shuffle", "elementsize": 0}), json!({"id": "shuffle", "elementsize": 8})),
        (json!({"id": "shuffle", "elementsize": "0"}), json!({"id": "shuffle", "elementsize": 8})),
        (json!({"id": "shuffle"}), json!({"id": "shuffle", "elementsize": 4})),
        (json!({"id": "example", "key": "007"}), json!({"id": "example", "key": "007"})),
    ] {
        let old = v2(json!({"dtype": "<f8", "compressor": theirs}))?;
        let new = rewritten(&old)?;
        assert_eq!((&old.to_json()["compressor"], &new.to_json()["compressor"]), (&theirs, &ours));
        assert!(new.shares_chunk_encoding(&old), "{theirs}");
    }
    Ok(())
}

#[test]
fn lz4_without_a_header_gains_one() -> Result<()> {
    let old = v2(json!({"compressor": {"id": "lz4", "header": "NO"}}))?;
    let new = rewritten(&old)?;
    assert_eq!(new.to_json()["compressor"], json!({"id": "lz4"}));
    assert!(!new.shares_chunk_encoding(&old));
    Ok(())
}

#[test]
fn draft_names_are_not_written_again() -> Result<()> {
    let old = v3(json!({"codecs": [
        {"name": "transpose", "configuration": {"order": "F"}},
        {"name": "endian", "configuration": {"endian": "big"}},
    ]}))?;
    let new = rewritten(&old)?;
    assert_eq!(chain(&new), "transpose(order=[1, 0]) bytes(endian=big)");
    assert!(new.shares_chunk_encoding(&old));
    Ok(())
}
