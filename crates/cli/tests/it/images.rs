//! Resharding OME-Zarr pyramids.

use grid_introspect::meta::json::json;
use grid_introspect::{Array, DataType, Group};
use insta::assert_snapshot;

use crate::harness::Dir;

/// Two levels in Zarr v2, as bioformats2raw lays them out.
fn pyramid(version: &str) -> Dir {
    let dir = Dir::new();
    let axes = if version == "0.4" { json!([{"name": "y"}, {"name": "x"}]) } else { json!(["y", "x"]) };
    let scales = json!([{"version": version, "axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}]);
    dir.write("in/.zgroup", r#"{"zarr_format": 2}"#);
    dir.write("in/.zattrs", json!({"multiscales": scales, "bioformats2raw.layout": 3}).to_string());
    dir.write("in/OME/METADATA.ome.xml", "<OME/>");
    let image = Group::open(dir.store("in"), "").unwrap();
    for (level, edge) in [("0", 16), ("1", 8)] {
        let builder = Array::builder([edge, edge], DataType::UInt8).chunks([4, 4]);
        image.create_array(level, builder).unwrap().fill(.., 7_u8).unwrap();
    }
    dir
}

#[test]
fn an_image_keeps_its_xml_and_shows_its_axes() {
    let dir = pyramid("0.4");
    assert_eq!(dir.run("info in --json").json()["members"]["1"]["dimension_names"], json!(["y", "x"]));
    dir.run("repo init repo").ok();
    assert_eq!(dir.run("rechunk in repo --shards y=8,x=8").stderr, "");
    assert_eq!(dir.run("rechunk repo out --shards keep").stderr, "");
    assert_eq!(std::fs::read(dir.path("out/OME/METADATA.ome.xml")).unwrap(), b"<OME/>");
    assert_eq!(dir.run("info out/0 --json").json()["shards"], json!([8, 8]));
    dir.run("verify in out").ok();
}

#[test]
fn an_old_image_in_zarr_v3_is_warned_of() {
    let dir = pyramid("0.3");
    let (planned, ran) = (dir.run("plan in --shards 8,8"), dir.run("rechunk in out --shards 8,8 --json"));
    assert_snapshot!(ran.stderr, @"warning: in is OME-Zarr from before 0.4, which viewers read only as Zarr v2; for them, use --zarr-format 2");
    assert_eq!((&planned.stderr, ran.json()["warnings"].as_array().unwrap().len()), (&ran.stderr, 1));
    assert_eq!(dir.run("rechunk in same --chunks 8,8 --zarr-format 2").stderr, "");
}

#[test]
fn a_selection_cuts_each_level_in_proportion() {
    let dir = pyramid("0.4");
    assert_snapshot!(dir.run("rechunk in out --select y=:4").stderr, @"warning: in/OME/METADATA.ome.xml is copied as it is, with the sizes and channels of the whole images; correct it in the copy");
    assert_eq!(dir.run("info out/1 --json").json()["shape"], json!([2, 8]));
}
