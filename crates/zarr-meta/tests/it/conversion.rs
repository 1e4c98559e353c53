//! Between v2 and v3, with the same chunks and the same meaning to xarray.

use zarr_meta::ZarrFormat::{V2, V3};
use zarr_meta::{ChunkGrid, ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, Endian, GridAxis};

use super::*;

#[test]
fn chunks_of_v2_keep_their_bytes_and_keys() -> Result<()> {
    let blosc = |shuffle: i32| json!({"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": shuffle});
    let narrowed = json!([{"id": "delta", "dtype": "<i4", "astype": "<i2"}]);
    for (members, expected) in [
        (json!({"dtype": ">f4", "order": "F"}), "transpose(order=[1, 0]) bytes(endian=big)"),
        (
            json!({"dtype": "|O", "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "zstd"}}),
            "vlen-utf8 zstd(level=0)",
        ),
        (json!({"filters": [{"id": "fletcher32"}]}), "bytes(endian=little) numcodecs.fletcher32"),
        (json!({"compressor": blosc(0)}), "shuffle=noshuffle, blocksize=0, typesize=4)"),
        (json!({"compressor": blosc(2)}), "shuffle=bitshuffle, blocksize=0, typesize=4)"),
        (json!({"compressor": blosc(-1)}), "shuffle=shuffle, blocksize=0, typesize=4)"),
        (json!({"compressor": blosc(-1), "dtype": "|u1"}), "shuffle=bitshuffle, blocksize=0, typesize=1)"),
        (
            json!({"dtype": "<i4", "filters": narrowed}),
            "numcodecs.delta(dtype=<i4, astype=<i2) bytes(endian=little)",
        ),
        (json!({"dtype": "<i4", "filters": narrowed, "compressor": blosc(1)}), "typesize=2)"),
    ] {
        let old = v2(merged(members, json!({"dimension_separator": "/"})))?;
        let new = old.clone().into_format(V3)?;
        assert!(chain(&new).ends_with(expected), "{}", chain(&new));
        assert_eq!(new.key_encoding(), ChunkKeyEncoding::V2_NESTED);
        let back = new.clone().into_format(V2)?;
        assert!(new.shares_chunk_encoding(&old) && old.shares_chunk_encoding(&new));
        assert!(back.shares_chunk_encoding(&old), "{}", chain(&back));
        assert_round_trip(&new);
        assert_round_trip(&back);
    }
    Ok(())
}

#[test]
fn what_v3_cannot_spell_is_encoded_afresh() -> Result<()> {
    for members in [
        json!({"dtype": ">i4", "filters": [{"id": "delta", "dtype": ">i4"}]}),
        json!({"dtype": "<i4", "filters": [{"id": "delta", "dtype": "|u1"}]}),
        json!({"dtype": [["a", ">i4"], ["b", "<i4"]]}),
    ] {
        let old = v2(members)?;
        let new = old.clone().into_format(V3)?;
        assert_eq!(chain(&new), "bytes(endian=little)");
        assert!(old.shares_chunk_encoding(&old) && !new.shares_chunk_encoding(&old));
    }
    assert_refused(v2(json!({"dtype": [["a", "<i4", [2]]]}))?.into_format(V3), "keep this array in Zarr v2");
    Ok(())
}

#[test]
fn what_v2_cannot_spell_is_refused() -> Result<()> {
    let sharded = ChunkLayout::sharded(ChunkGrid::regular(&[4], &[4])?, &[2])?;
    for layout in [sharded, ChunkGrid::rectilinear([GridAxis::from_edges(&[1, 3])?])?.into()] {
        assert_refused(
            ArrayMetadata::new(layout, DataType::Int8)?.into_format(V2),
            "no shards or rectilinear",
        );
    }
    assert_refused(v3(json!({"fill_value": "0x7fc00001"}))?.into_format(V2), "can't hold the NaN");
    Ok(())
}

#[test]
fn a_record_fill_survives_a_change_of_byte_order() -> Result<()> {
    let big = v2(json!({"dtype": [["a", ">u2"]], "fill_value": "AAE="}))?;
    let little = big.clone().with_codecs(vec![CodecSpec::bytes(Endian::Little)])?;
    assert_eq!(little.to_json()["fill_value"], "AQA=");
    assert_eq!(big.into_format(V3)?.to_json()["fill_value"], json!({"a": 1}));
    Ok(())
}

#[test]
fn xarray_keeps_its_dimensions_and_its_mask() -> Result<()> {
    let named = json!({"_ARRAY_DIMENSIONS": ["y", "x"]});
    for (dtype, fill, mask) in [
        ("<f4", json!("NaN"), json!("AAAAAAAA+H8=")),
        ("<f2", json!(1.5), json!("AAAAAAAA+D8=")),
        ("<c8", json!([0.0, 1.5]), json!(["AAAAAAAAAAA=", "AAAAAAAA+D8="])),
        ("<i2", json!(-999), json!(-999)),
        ("|u1", json!(0), json!(0)),
        ("|b1", json!(true), json!(true)),
        ("<U2", json!("no"), json!("no")),
        ("<M8[s]", json!(0), Value::Null),
        ("<i2", Value::Null, Value::Null),
    ] {
        let old = v2(json!({"dtype": dtype, "fill_value": fill, "attributes": named}))?;
        let new = old.clone().into_format(V3)?;
        assert_eq!(new.to_json()["dimension_names"], json!(["y", "x"]));
        assert_eq!(
            json!(new.attributes()),
            if mask.is_null() { json!({}) } else { json!({"_FillValue": mask}) }
        );
        assert_eq!(new.fill_value(), old.fill_value());
        assert_eq!(new.into_format(V2)?, old);
    }
    assert!(v2(json!({"fill_value": 1}))?.into_format(V3)?.attributes().is_empty());
    Ok(())
}

#[test]
fn a_mask_in_a_v2_attribute_is_respelled() -> Result<()> {
    for (plain, mask) in [("NaN", "AAAAAAAA+H8="), ("Infinity", "AAAAAAAA8H8=")] {
        let old = v2(json!({"attributes": {"_ARRAY_DIMENSIONS": ["y", "x"], "_FillValue": plain}}))?;
        assert_eq!(old.into_format(V3)?.attributes()["_FillValue"], mask);
    }
    Ok(())
}

#[test]
fn a_scalar_zero_is_not_masked_in_v2() -> Result<()> {
    let grid = json!({"name": "regular", "configuration": {"chunk_shape": []}});
    let crs = v3(json!({"shape": [], "chunk_grid": grid, "data_type": "int64"}))?;
    assert!(crs.into_format(V2)?.has_null_fill());
    Ok(())
}

#[test]
fn a_fill_that_is_no_mask_in_v3_masks_nothing_in_v2() -> Result<()> {
    for (data_type, fill, in_v2) in [
        ("uint8", json!(255), Value::Null),
        ("float32", json!(-9999.0), Value::Null),
        ("float32", json!("NaN"), json!("NaN")),
        ("bool", json!(true), Value::Null),
    ] {
        let members = json!({"data_type": data_type, "fill_value": fill});
        let named = v3(merged(members.clone(), json!({"dimension_names": ["y", "x"]})))?;
        assert_eq!(named.into_format(V2)?.to_json()["fill_value"], in_v2);
        assert_eq!(v3(members)?.into_format(V2)?.to_json()["fill_value"], fill);
    }
    Ok(())
}

#[test]
fn zero_as_the_fill_of_text_is_no_fill_and_no_mask() -> Result<()> {
    let named = json!({"_ARRAY_DIMENSIONS": ["y", "x"]});
    let text =
        v2(json!({"dtype": "|O", "filters": [{"id": "vlen-utf8"}], "fill_value": 0, "attributes": named}))?;
    assert!(text.has_null_fill());
    assert!(text.into_format(V3)?.attributes().is_empty());
    assert!(!v2(json!({"fill_value": 0}))?.has_null_fill());
    Ok(())
}

#[test]
fn filters_take_the_places_that_zarr_python_wants_in_v3() -> Result<()> {
    let quantize = json!({"id": "quantize", "digits": 2, "dtype": "<f8", "astype": "<f4"});
    for (members, expected) in [
        (json!({"dtype": "|b1", "filters": [{"id": "packbits"}]}), "numcodecs.packbits bytes"),
        (json!({"dtype": "<f8", "filters": [quantize]}), "numcodecs.quantize numcodecs.astype bytes"),
        (json!({"compressor": {"id": "pcodec"}}), "numcodecs.pcodec"),
        (json!({"order": "F", "compressor": {"id": "zfpy"}}), "transpose numcodecs.zfpy"),
    ] {
        let old = v2(members)?;
        let new = old.clone().into_format(V3)?;
        assert_eq!(
            new.codecs().iter().map(|codec| codec.name.as_str()).collect::<Vec<_>>().join(" "),
            expected
        );
        assert!(new.shares_chunk_encoding(&old) && old.shares_chunk_encoding(&new), "{expected}");
        let back = new.into_format(V2)?;
        assert!(back.shares_chunk_encoding(&old), "{expected}");
        assert_eq!(back.to_json()["compressor"], old.to_json()["compressor"]);
    }
    Ok(())
}

#[test]
fn a_copy_keeps_its_codecs_unless_they_lose_values_or_cannot_be_stored() -> Result<()> {
    let copied = |codecs: Value, chunks: &[u64], format| -> Result<String> {
        let (array, layout) = (v3(json!({"codecs": codecs}))?, ChunkGrid::regular(&[4, 6], chunks)?.into());
        let codecs = array.codecs_for_copy(&layout, format);
        Ok(chain(&array.with_encoding(layout, codecs, Default::default())?.into_format(format)?))
    };
    let lossy = json!([{"name": "zfp", "configuration": {"mode": "fixed_rate", "rate": 8}}]);
    assert_eq!(copied(lossy.clone(), &[2, 3], V3)?, "zfp(mode=fixed_rate, rate=8)");
    assert_eq!(copied(lossy.clone(), &[4, 3], V3)?, "zfp(mode=reversible)");
    assert!(copied(lossy, &[2, 3], V2)?.ends_with("numcodecs.zfpy(mode=4, tolerance=-1)"));
    let packed = json!(["scale_offset", {"name": "cast_value", "configuration": {"data_type": "uint8"}}, "bytes", "gzip"]);
    assert_eq!(copied(packed.clone(), &[4, 3], V2)?, "bytes(endian=little) gzip(level=1)");
    assert_refused(v3(json!({"codecs": packed}))?.into_format(V2), "v2 has no codec \"scale_offset\"");
    // A codec that zgrid doesn't know may be the serializer, so none is added.
    assert_eq!(copied(json!(["example.jpeg"]), &[2, 3], V3)?, "example.jpeg");
    Ok(())
}
