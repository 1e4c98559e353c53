//! What a chain accepts, refuses and promises.

use zarr_codecs::{Chain, Context, Error, Handle};
use zarr_meta::json::{Value, json};
use zarr_meta::{ArrayMetadata, ChunkGrid, ChunkLayout, CodecSpec, DataType, FillValue};

use crate::support::*;

fn with_fill(data_type: DataType, fill: &[u8], codecs: Value) -> Chain {
    let fill = FillValue::from_bytes(fill, &data_type).unwrap();
    Chain::new(&CodecSpec::list_from_json(&codecs).unwrap(), &data_type, &fill, 1).unwrap()
}

/// Stores each value as an inner chunk, so that one taken for the fill would be dropped.
fn assert_kept(fill: u32, other: u32) {
    let chain = with_fill(DataType::Float32, &fill.to_le_bytes(), json!([shard(&[1], json!(["bytes"]))]));
    let elements = [fill, fill, other].map(u32::to_le_bytes).concat();
    assert!(
        chain.is_fill(&elements[..8], &[])
            && !chain.is_fill(&elements, &[])
            && !chain.is_fill(&elements[8..], &[])
    );
    let stored = encode(&chain, &elements, &[3]);
    assert_eq!((stored.len(), decode(&chain, &stored, &[3]).unwrap()), (4 + 3 * 16 + 4, elements));
}

#[test]
fn nan_payloads_are_not_the_fill() {
    assert_kept(0x7fc0_0000, 0x7fc0_0001);
    assert_kept(0x7fc0_0000, 0x7f80_0001);
}

#[test]
fn negative_zero_is_not_the_fill() {
    assert_kept(0, 0x8000_0000);
}

#[test]
fn a_zstd_frame_need_not_state_its_size() {
    // No content size, the largest window, and one last block of 300 times `7`.
    let streamed = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 0x63, 0x09, 0, 7];
    let (chain, mut cx) = (chain("uint8", 1, json!(["bytes", "zstd"])), Context::default());
    assert_eq!(decode_in(&chain, &streamed, &[300], &mut cx).unwrap().0, [7; 300]);
    assert!(cx.held() <= chain.decode_memory(&[300]));
    // A single segment with a two-byte size, which counts from 256.
    assert_eq!(encode(&chain, &[7; 300], &[300])[4..7], [0x60, 44, 0]);
}

#[test]
fn a_chunk_too_big_for_its_codec_is_refused() {
    let build = |layout: ChunkLayout, codec: &str| {
        let array = ArrayMetadata::new(layout, DataType::Float32).unwrap();
        Chain::for_array(&array.with_codecs(vec![codec.parse().unwrap()]).unwrap())
    };
    let grid = ChunkGrid::regular(&[1 << 30], &[1 << 29]).unwrap();
    for layout in [grid.clone().into(), ChunkLayout::sharded(grid.clone(), &[1 << 29]).unwrap()] {
        let message = build(layout, "blosc").unwrap_err().to_string();
        assert!(message.contains("2147483648") && message.contains("2147483631"), "{message}");
    }
    assert!(matches!(build(grid.clone().into(), "lz4"), Err(Error::Limit(_))));
    build(grid.clone().into(), "zstd").unwrap();
    build(ChunkLayout::sharded(grid, &[1 << 20]).unwrap(), "blosc").unwrap();
}

#[test]
fn bad_chains_are_refused_with_their_cause() {
    let nested = (0..10).fold(json!(["bytes"]), |inner, _| json!([shard(&[1], inner)]));
    let index = |codecs| {
        codec("sharding_indexed", json!({"chunk_shape": [1], "codecs": ["bytes"], "index_codecs": codecs}))
    };
    let cases = [
        ("int32", json!([]), "such as `bytes`"),
        ("int32", json!(["zstd", "bytes"]), "must come after `bytes`"),
        ("int32", json!(["crc32c", "bytes"]), "must come after `bytes`"),
        ("int32", json!(["bytes", "bytes"]), "after they became bytes"),
        ("int32", json!(["vlen-utf8"]), "can't take elements of type int32"),
        ("string", json!(["bytes"]), "can't take elements of type string"),
        ("int32", json!(["numcodecs.blosc2"]), "\"numcodecs.blosc2\" is not supported"),
        ("bool", json!(["numcodecs.pcodec"]), "can't take elements of type bool"),
        ("int16", json!(["numcodecs.zfpy"]), "can't take elements of type int16"),
        ("int32", json!([codec("zfp", json!({"mode": 4}))]), "one of reversible"),
        ("int32", json!(["bytes", "scale_offset"]), "after they became bytes"),
        ("int32", json!([codec("scale_offset", json!({"scale": 0})), "bytes"]), "other than 0"),
        ("int32", json!([codec("scale_offset", json!({"scale": 0.5})), "bytes"]), "a value of type int32"),
        (
            "uint8",
            json!([codec("scale_offset", json!({"offset": 1})), "bytes"]),
            "the fill value can't be stored",
        ),
        ("int32", json!([codec("cast_value", json!({"data_type": "bool"})), "bytes"]), "type bool"),
        ("bool", json!(["packbits"]), "\"packbits\" is not supported"),
        (
            "int32",
            json!([codec("transpose", json!({"order": [1]})), "bytes"]),
            "order [1] must name each of 1 axes once",
        ),
        ("int32", json!([codec("bytes", json!({"endian": "BIG"}))]), "one of little, big"),
        (
            "int32",
            json!([codec("bytes", json!({"endian": "mixed", "big_endian": [[2, 4]]}))]),
            "`big_endian`",
        ),
        ("int32", json!(["bytes", codec("gzip", json!({"level": 10}))]), "from -1 to 9, but is 10"),
        ("int32", json!(["bytes", codec("blosc", json!({"cname": "lz5"}))]), "one of blosclz, lz4"),
        (
            "int32",
            json!([codec("numcodecs.delta", json!({"dtype": "i2"})), "bytes"]),
            "the type of the elements",
        ),
        ("int32", json!([codec("numcodecs.quantize", json!({"digits": 1})), "bytes"]), "only floats"),
        ("int32", json!([shard(&[0], json!(["bytes"]))]), "1 positive integers"),
        ("int32", json!([index(json!(["bytes", "zstd"]))]), "a fixed size"),
        ("int32", nested, "8 levels of shards"),
    ];
    for (data_type, codecs, cause) in cases {
        let message = try_chain(data_type, 1, codecs.clone()).unwrap_err().to_string();
        assert!(message.contains(cause), "{codecs}: {message}");
    }
}

#[test]
fn buffers_of_the_wrong_size_are_refused() {
    let chain = chain("int16", 2, json!(["bytes"]));
    assert!(chain.is_identity());
    assert!(matches!(try_encode(&chain, &[0; 10], &[], &[2, 3]), Err(Error::Invalid(_))));
    assert!(matches!(try_encode(&chain, &[0; 12], &[], &[6]), Err(Error::Invalid(_))));
}

#[test]
fn encoding_appends_within_its_bound() {
    for compressor in compressors() {
        let chain = chain("uint8", 1, json!(["bytes", "numcodecs.adler32", compressor, "crc32c"]));
        for len in [0, 1, 127, 5000, 70_000] {
            let (plain, shape) = (random(len, 1), [len as u64]);
            let mut out = Vec::with_capacity(3 + chain.max_encoded_len(&shape).unwrap() as usize);
            out.extend([1, 2, 3]);
            let capacity = out.capacity();
            chain.encode(&plain, &[], &shape, &mut out, &mut Context::default()).unwrap();
            assert_eq!((&out[..3], out.capacity()), (&[1, 2, 3][..], capacity), "{compressor}");
            assert!(decode(&chain, &out[3..], &shape).unwrap() == plain, "{compressor}");
        }
    }
}

#[test]
fn strings_keep_their_fill_and_share_a_heap() {
    let chain = with_fill(DataType::String, b"n/a", json!([shard(&[2], json!(["vlen-utf8", "zstd"]))]));
    let (mut elements, heap) = handles(["", "é", "n/a"]);
    elements.extend(Handle::FILL);
    assert!(chain.is_fill(&elements[32..], &heap) && !chain.is_fill(&elements[..16], &heap));
    let stored = try_encode(&chain, &elements, &heap, &[4]).unwrap();
    let (mut out, mut heap) = ([0; 64], b"kept".to_vec());
    chain.decode(&stored, &[4], &mut out, &mut heap, &mut Context::default()).unwrap();
    assert_eq!((&heap[..4], &out[32..48]), (&b"kept"[..], chain.fill()));
    Handle::rebase(&mut out, 2);
    let heap = [b"..", &heap[..]].concat();
    let values: Vec<_> = out.chunks(16).map(|handle| chain.value(handle, &heap)).collect();
    assert_eq!(values, ["", "é", "n/a", "n/a"].map(str::as_bytes));
}

#[test]
fn text_must_be_utf8_and_in_its_heap() {
    let (text, bytes) = (chain("string", 1, json!(["vlen-utf8"])), chain("bytes", 1, json!(["vlen-bytes"])));
    let (elements, heap) = handles([b"\xff"]);
    assert!(matches!(try_encode(&text, &elements, &heap, &[1]), Err(Error::Invalid(_))));
    assert!(matches!(try_encode(&bytes, &elements, &[], &[1]), Err(Error::Invalid(_))));
    let stored = try_encode(&bytes, &elements, &heap, &[1]).unwrap();
    assert!(matches!(decode(&text, &stored, &[1]), Err(Error::Corrupt(_))));
}

#[test]
fn filters_refuse_values_that_they_would_garble() {
    let floats = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
    let scaled = json!([
        codec("numcodecs.fixedscaleoffset", json!({"offset": 1000, "scale": 10, "astype": "u1"})),
        "bytes"
    ]);
    let scaled = chain("float32", 1, scaled);
    // The fill, 0, pads border chunks, so it passes.
    assert_eq!(encode(&scaled, &floats([1000.0, 1025.5, 0.0]), &[3])[..2], [0, 255]);
    let narrow = chain("int32", 1, json!([codec("numcodecs.delta", json!({"astype": "i1"})), "bytes"]));
    let cases = [
        (&scaled, floats([1000.0, 1026.0, 0.0]), "can't hold 1026"),
        (&scaled, floats([1000.0, f32::NAN, 0.0]), "can't hold NaN"),
        (&narrow, [1, 2, 200].map(i32::to_le_bytes).concat(), "a step of 198"),
        (
            &chain("float32", 1, json!(["numcodecs.delta", "bytes"])),
            floats([1.0, f32::NAN, 2.0]),
            "after a NaN",
        ),
    ];
    for (chain, elements, cause) in cases {
        let message = try_encode(chain, &elements, &[], &[3]).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn delta_carries_its_sum_through_a_long_chunk() {
    let chain = chain("int32", 1, json!([codec("numcodecs.delta", json!({"astype": "i1"})), "bytes"]));
    let elements: Vec<u8> = (1..=2000).flat_map(|x: i32| (3 * x).to_le_bytes()).collect();
    assert_eq!(encode(&chain, &elements, &[2000]), [3; 2000]);
    assert_eq!(decode(&chain, &[3; 2000], &[2000]).unwrap(), elements);
}

#[test]
fn bitround_keeps_nans_and_rounds_integers() {
    let rounding =
        |data_type, keep| chain(data_type, 1, json!([codec("bitround", json!({"keepbits": keep})), "bytes"]));
    let special = [0x7fc0_0000, 0xffff_ffff, 0x7f80_0001, 0xff80_0000].map(u32::to_le_bytes).concat();
    assert_eq!(encode(&rounding("float32", 0), &special, &[4]), special);
    assert_eq!(encode(&rounding("uint8", 3), &[0, 7, 9, 11, 100, 255], &[6]), [0, 7, 8, 12, 96, 224]);
    assert_eq!(encode(&rounding("int8", 3), &[-11i8 as u8, 127, 128], &[3]), [-12i8 as u8, 112, 128]);
}

#[test]
fn a_built_in_name_cannot_be_registered() {
    for name in ["zstd", "numcodecs.delta", "bytes", "crc32c"] {
        assert!(zarr_codecs::register(name, |_, _| unreachable!()).is_err(), "{name}");
    }
}

#[test]
fn limits_admit_their_own_value_and_refuse_the_next() {
    let list =
        |count: usize| try_chain("uint8", 1, [vec!["bytes"], vec!["crc32c"; count - 1]].concat().into());
    assert!(list(32).is_ok() && matches!(list(33), Err(Error::Limit(_))));
    for (name, most) in [("numcodecs.lz4", 2_113_929_216), ("blosc", (1 << 31) - 17)] {
        let for_len = |len: u64| {
            let array = ArrayMetadata::new(ChunkGrid::regular(&[len], &[len])?, "uint8".parse()?)?;
            Chain::for_array(&array.with_codecs(CodecSpec::list_from_json(&json!(["bytes", name]))?)?)
        };
        assert!(for_len(most).is_ok() && matches!(for_len(most + 1), Err(Error::Limit(_))), "{name}");
    }
}
