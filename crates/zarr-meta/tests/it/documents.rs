//! The members of `zarr.json`, `.zarray`, groups and consolidated metadata.

use zarr_meta::{CodecSpec, GroupMetadata, IndexLocation, ZarrFormat, check_node_name};

use super::*;

#[test]
fn each_required_member_is_missed_by_name() {
    for name in v3_document(json!({})).as_object().unwrap().keys() {
        let mut document = v3_document(json!({}));
        document.as_object_mut().unwrap().shift_remove(name);
        assert_refused(NodeMetadata::from_v3_json(document), &format!("`{name}` is missing"));
    }
    assert_refused(v3(json!({"zarr_format": 4})), "`zarr_format` is 4");
    assert_refused(v3(json!({"shape": [4.5, 6]})), "whole numbers");
    assert_refused(v3(json!({"codecs": []})), "turns elements into bytes");
    assert_refused(v3(json!({"dimension_names": ["y"]})), "has 1 entries");
    assert_refused(v2(json!({"order": "K"})), "`order` must be");
    assert_refused(v2(json!({"dimension_separator": "-"})), "separator");
}

#[test]
fn optional_members_may_be_missing_or_null() -> Result<()> {
    let plain = v3(json!({}))?;
    assert!(plain.attributes().is_empty());
    assert_eq!(v3(json!({"attributes": null, "dimension_names": null, "storage_transformers": []}))?, plain);
    assert_eq!(v3(json!({"dimension_names": [null, "x"]}))?.dimension_names(), [None, Some("x")]);
    let group = json!({"zarr_format": 3, "node_type": "group", "consolidated_metadata": null});
    assert_eq!(NodeMetadata::from_v3_json(group)?, GroupMetadata::new(ZarrFormat::V3).into());
    Ok(())
}

#[test]
fn unknown_members_must_say_that_they_can_be_ignored() -> Result<()> {
    let ignorable = json!({"name": "new", "must_understand": false});
    assert_eq!(v3(json!({"new": ignorable}))?.to_json()["new"], ignorable);
    assert_refused(v3(json!({"new": {"name": "new"}})), "\"new\" is unknown");
    assert_refused(v3(json!({"storage_transformers": [{"name": "new"}]})), "not supported");
    for member in ["data_type", "chunk_grid", "chunk_key_encoding"] {
        assert_refused(v3(json!({member: ignorable})), "\"new\" is not supported");
    }
    assert_eq!(v2(json!({"new": 1}))?.to_json()["new"], 1);
    Ok(())
}

#[test]
fn extensions_are_written_in_the_forms_that_zarr_python_reads() -> Result<()> {
    let members = json!({"data_type": {"name": "uint8"}, "chunk_key_encoding": "default", "codecs": ["bytes", "crc32c"]});
    let written = v3(members)?.to_json();
    assert_eq!(written["data_type"], "uint8");
    assert_eq!(
        written["chunk_key_encoding"],
        json!({"name": "default", "configuration": {"separator": "/"}})
    );
    assert_eq!(written["codecs"], json!([{"name": "bytes"}, {"name": "crc32c"}]));
    Ok(())
}

#[test]
fn bare_tokens_in_attributes_survive_and_text_stays_text() -> Result<()> {
    let text =
        r#"{"a": NaN, "b": "NaN", "c": [-Infinity, Infinity], "d\"NaN": 123456789012345678901234567890}"#;
    let attributes = json::parse(text.as_bytes())?;
    assert!(json::as_f64(&attributes["a"]).unwrap().is_nan());
    assert_eq!(attributes["b"], "NaN");
    for array in [v2(json!({"attributes": attributes}))?, v3(json!({"attributes": attributes}))?] {
        assert_eq!(json::print_line(&reopened(array).attributes().clone().into()), text);
    }
    Ok(())
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_are_read() -> Result<()> {
    assert_eq!(json::parse("\u{feff}{\r\n\"a\": 1\r\n}\r\n".as_bytes())?, json!({"a": 1}));
    assert_refused(json::parse(b"{\"a\": \"\xe9\"}"), "not valid UTF-8 JSON");
    assert_refused(json::parse(b"{\"a\": \"\\"), "not valid UTF-8 JSON");
    assert_refused(json::parse(b"\r\n"), "the file is empty");
    Ok(())
}

#[test]
fn the_inner_shape_follows_a_transpose_before_sharding() -> Result<()> {
    let sharding =
        CodecSpec::sharding(&[3, 2, 5], &[CodecSpec::new("bytes", Value::Null)], IndexLocation::End);
    let array = v3(json!({
        "shape": [5, 9, 4],
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [5, 9, 4]}},
        "codecs": [CodecSpec::transpose([1, 2, 0]).to_json(), sharding.to_json(), "crc32c"],
    }))?;
    assert_eq!(array.layout().chunks(), Some(vec![5, 3, 2]));
    let names: Vec<_> = array.chunk_codecs().into_iter().map(|codec| codec.name).collect();
    assert_eq!(names, ["transpose", "bytes", "crc32c"]);
    Ok(())
}

#[test]
fn codecs_as_people_type_them() -> Result<()> {
    let typed = |text| v3(json!({}))?.with_codecs(CodecSpec::parse_chain(text)?).map(|array| chain(&array));
    assert_eq!(typed("None")?, "bytes(endian=little)");
    assert_eq!(typed(" ZSTD:9 + crc32c")?, "bytes(endian=little) zstd(level=9) crc32c");
    assert_eq!(typed(r#"{"name": "gzip", "configuration": {"level": 1}}"#)?, typed("gzip:1")?);
    assert!(
        typed("blosc:zstd:3")?.ends_with("(cname=zstd, clevel=3, shuffle=shuffle, blocksize=0, typesize=4)")
    );
    assert_refused(typed("gzip:10"), "not a level from 0 to 9");
    assert_refused(typed("zip"), "is not a codec");
    Ok(())
}

#[test]
fn forbidden_node_names() {
    for name in ["", ".", "...", "a/b", "__x", "zarr.json", ".zattrs"] {
        assert_refused(check_node_name(name), "choose another");
    }
    assert!(
        ["_x", "__xarray_dataarray_variable__", ".a", "Zarr.json", "a b%é"]
            .into_iter()
            .all(|name| check_node_name(name).is_ok())
    );
}

#[test]
fn consolidated_metadata_round_trips_in_both_formats() -> Result<()> {
    let attributes = json!({"attributes": {"units": "K"}});
    for array in [v2(attributes.clone())?, v3(attributes)?] {
        let mut root = GroupMetadata::new(array.format());
        let nodes = [("a", root.clone().into()), ("a/b", NodeMetadata::from(array))];
        root.consolidate(nodes.iter().map(|(path, node)| (*path, node)));
        let NodeMetadata::Group(read) = reopened(root.clone()) else { panic!("not a group") };
        assert!(read.consolidated()?.into_iter().eq(nodes.map(|(path, node)| (path.to_owned(), Ok(node)))));

        let documents = NodeMetadata::from(root).documents();
        let (_, text) =
            documents.iter().find(|(name, _)| ["zarr.json", ".zmetadata"].contains(name)).unwrap();
        let stored = json::parse(text.as_bytes())?;
        if read.format() == ZarrFormat::V2 {
            assert_eq!(stored["zarr_consolidated_format"], 1);
            assert_eq!(stored["metadata"]["a/b/.zattrs"]["units"], "K");
            assert_eq!(stored["metadata"][".zgroup"], json!({"zarr_format": 2}));
        } else {
            assert_eq!(stored["consolidated_metadata"]["must_understand"], false);
            assert_eq!(stored["consolidated_metadata"]["metadata"]["a/b"]["attributes"]["units"], "K");
        }
    }
    Ok(())
}

#[test]
fn the_members_of_a_group_stay_together_in_a_summary() -> Result<()> {
    let (mut root, group) = (GroupMetadata::new(ZarrFormat::V3), GroupMetadata::new(ZarrFormat::V3).into());
    root.consolidate(["a", "a/x", "b", "b/x"].map(|path| (path, &group)));
    root.update_consolidated("a/y", Some(&group));
    let stored = json::parse(NodeMetadata::from(root).documents()[0].1.as_bytes())?;
    let paths = stored["consolidated_metadata"]["metadata"].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(paths), ["a", "a/x", "a/y", "b", "b/x"]);
    Ok(())
}

#[test]
fn a_summary_cannot_lead_outside_and_one_bad_entry_spoils_no_other() -> Result<()> {
    let summary = |key: &str| {
        let entries = json!({key: {"zarr_format": 2}, "bad/.zarray": {"zarr_format": 2}});
        GroupMetadata::new(ZarrFormat::V2).with_zmetadata(json!({"metadata": entries}))?.consolidated()
    };
    for key in ["../.zgroup", "/etc/.zgroup", "a//b/.zgroup", "a/../../b/.zgroup"] {
        assert_refused(summary(key), "leads outside the group");
    }
    let nodes = summary("good/.zgroup")?;
    assert!(nodes["good"].is_ok() && nodes["bad"].is_err());
    Ok(())
}
