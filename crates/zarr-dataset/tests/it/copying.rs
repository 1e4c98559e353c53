use zarr_dataset::copy::{Crop, RegionIndex, Spared, without_harm};
use zarr_dataset::{Dataset, Role};
use zarr_meta::json::{Value as Json, json};
use zarr_meta::{CodecSpec, DataType, FillValue, GroupMetadata, Region, ZarrFormat};

use crate::{array, attributes};

/// The attributes of a map, its grid mapping and its group after `y=10:15,x=20:30`, and those left stale.
fn cropped(members: [Json; 3], y_ascends: bool) -> ([Json; 3], Vec<&'static str>) {
    let [of_map, of_mapping, of_group] = members;
    let map = array(&[("x", 40), ("y", 30), ("band", 3)], DataType::Int16, of_map);
    let (mapping, y) =
        (array(&[], DataType::Int8, of_mapping), array(&[("y", 30)], DataType::Float64, json!({})));
    let dataset = Dataset::new([("h", &map), ("crs", &mapping), ("y", &y)]);
    let (region, ascends) = (Region::from_iter([20..30, 10..15, 0..3]), |_: &str| Some(y_ascends));
    let crop = Crop::new(&dataset, [("h", &region)], &ascends);
    let (mut of_map, mut of_mapping) = (map.attributes().clone(), mapping.attributes().clone());
    let mut group = GroupMetadata::new(ZarrFormat::V2);
    *group.attributes_mut() = attributes(of_group);
    let stale = [
        crop.adjust_array("h", &mut of_map),
        crop.adjust_array("crs", &mut of_mapping),
        crop.adjust_group("", &mut group),
    ];
    ([of_map, of_mapping, group.attributes().clone()].map(Json::from), stale.concat())
}

#[test]
fn a_crop_keeps_its_place_on_the_map() {
    let map = json!({
        "grid_mapping": "crs", "spatial:transform": [10, 0, 500, 0, -10, 4000], "spatial:shape": [30, 40],
        "spatial:bbox": [500, 3700, 900, 4000],
    });
    let members = [
        map,
        json!({"GeoTransform": "500 10 0 4000 0 -10 "}),
        json!({"proj:transform": [1, 2, 0, 3, 4, 0, 0, 0, 1]}),
    ];
    let ([map, mapping, group], stale) = cropped(members.clone(), false);
    assert_eq!(map["spatial:transform"], json!([10, 0, 700.0, 0, -10, 3900.0]));
    assert_eq!(map["spatial:shape"], json!([5, 10]));
    assert_eq!(map["spatial:bbox"], json!([700.0, 3850.0, 800.0, 3900.0]));
    assert_eq!(mapping["GeoTransform"], "700.0 10 0 3900.0 0 -10");
    assert_eq!(group["proj:transform"], json!([1, 2, 40.0, 3, 4, 100.0, 0, 0, 1]));
    assert!(stale.is_empty());
    // Stored from the bottom up, rows 10 to 15 are 15 rows below the top.
    assert_eq!(cropped(members, true).0[1]["GeoTransform"], "700.0 10 0 3850.0 0 -10");
}

#[test]
fn what_cannot_follow_is_named() {
    let map = json!({"spatial:bbox": [0, 0, 1, 1], "transform": "log"});
    assert_eq!(
        cropped([map, json!({"GeoTransform": "unknown"}), json!({})], false).1,
        ["spatial:bbox", "GeoTransform"]
    );
}

#[test]
fn nczarr_lengths_follow() {
    let declared = |x, y| json!({"_nczarr_group": {"dimensions": {"x": x, "y": {"size": y, "unlimited": 1}, "band": 3}}});
    assert_eq!(cropped([json!({}), json!({}), declared(40, 30)], false).0[2], declared(10, 5));
}

#[test]
fn lossy_codecs_touch_only_unmasked_float_data() {
    let round = CodecSpec::new("numcodecs.bitround", json!({"keepbits": 7}));
    let pack = CodecSpec::new(
        "numcodecs.fixedscaleoffset",
        json!({"scale": 10, "offset": 0, "dtype": "<f4", "astype": "<i2"}),
    );
    let spared = |codec: &CodecSpec, data_type, members, role| {
        let asked = [codec.clone(), CodecSpec::zstd(1)];
        let (codecs, reason) = without_harm(&array(&[("x", 2)], data_type, members), role, &asked);
        assert_eq!(codecs, asked[usize::from(reason.is_some())..]);
        reason
    };
    let (data, nan) = (Some(Role::Data), json!({"_FillValue": "AAAAAAAA+H8="}));
    assert_eq!(spared(&round, DataType::Float32, nan.clone(), data), None);
    assert_eq!(spared(&round, DataType::Float32, json!({}), Some(Role::Auxiliary)), Some(Spared::NotData));
    assert_eq!(
        spared(&round, DataType::Float64, json!({"units": "days since 2000-1-1"}), data),
        Some(Spared::NotData)
    );
    assert_eq!(spared(&round, DataType::Int16, json!({}), data), Some(Spared::NotFloat));
    assert_eq!(spared(&round, DataType::Float32, json!({"missing_value": -9999}), None), Some(Spared::Mask));
    assert_eq!(spared(&pack, DataType::Float32, nan.clone(), data), Some(Spared::Nan));
    assert_eq!(spared(&pack, DataType::Float32, nan, None), None);
    let fill = FillValue::from_json(&json!(-9999), &DataType::Float32).unwrap();
    let filled = array(&[("x", 2)], DataType::Float32, json!({})).with_fill_value(fill).unwrap();
    assert_eq!(without_harm(&filled, data, &[round]), (vec![], Some(Spared::Mask)));
}

#[test]
fn a_region_index_has_a_row_for_each_contig_of_each_chunk() {
    let mut index = RegionIndex::default();
    for (chunk, contig, position, length) in [(0, 0, 10, 50), (0, 0, 20, 1), (0, 1, 5, 2), (1, 1, 9, 1)] {
        index.push(chunk, contig, position, length);
    }
    assert_eq!(index.rows(), [[0, 0, 10, 20, 59, 2], [0, 1, 5, 5, 6, 1], [1, 1, 9, 9, 9, 1]]);
}
