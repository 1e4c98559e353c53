//! The options of a new array, and its fill value.

use zarr_array::meta::json::json;
use zarr_array::meta::{ChunkGrid, TimeUnit};
use zarr_array::store::StoreExt;
use zarr_array::{
    Array, ChunkKeyEncoding, CodecSpec, DataType, Error, Group, IndexLocation, Order, ZarrFormat,
};

use crate::support::*;

#[test]
fn the_defaults_are_one_plain_chunk_of_zeros_at_the_root() {
    let array = made(ints([4, 6]));
    let expected = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4, 6], "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 6]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": 0, "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}], "attributes": {},
    });
    assert_eq!(document(array.store(), "zarr.json"), expected);
    assert!(!made(Array::builder([], DataType::Bool)).get::<bool>(..).unwrap());
    assert_eq!(made(Array::builder([], DataType::String)).get::<String>(..).unwrap(), "");
    let time = DataType::DateTime { unit: TimeUnit::Second, scale: 1 };
    assert_eq!(made(Array::builder([], time)).get::<i64>(..).unwrap(), i64::MIN);
}

#[test]
fn every_option_reaches_the_store() {
    let store = memory();
    let array = Array::builder([1000, 2000], DataType::Float64)
        .chunks([100, 200])
        .shards([200, 200])
        .index_location(IndexLocation::Start)
        .codecs([CodecSpec::zstd(3)])
        .fill_value(f64::NAN)
        .attribute("description", "example")
        .dimension_names([Some("y"), None])
        .order(Order::F)
        .key_encoding(ChunkKeyEncoding::V2)
        .write_empty_chunks(true)
        .create(store.clone(), "/deep//data/")
        .unwrap();
    array.fill((0, 200), f64::NAN).unwrap();
    assert_eq!(
        store.keys("").unwrap(),
        ["deep/data/0.1", "deep/data/zarr.json", "deep/zarr.json", "zarr.json"]
    );
    let stored = document(&store, "deep/data/zarr.json");
    assert_eq!(stored["chunk_grid"]["configuration"]["chunk_shape"], json!([200, 200]));
    assert_eq!((&stored["fill_value"], &stored["dimension_names"]), (&json!("NaN"), &json!(["y", null])));
    assert_eq!(stored["attributes"], json!({"description": "example"}));
    let sharding = &stored["codecs"][0]["configuration"];
    assert_eq!(
        (&sharding["chunk_shape"], &sharding["index_location"]),
        (&json!([100, 200]), &json!("start"))
    );
    let names: Vec<_> = sharding["codecs"].as_array().unwrap().iter().map(|codec| &codec["name"]).collect();
    assert_eq!(names, ["transpose", "bytes", "zstd"]);
}

#[test]
fn contradicting_options_are_refused_and_store_nothing() {
    let store = memory();
    for (builder, expected) in [
        (ints([8]).chunks([3]).shards([8]), "not a multiple of the chunk edge 3"),
        (ints([8]).chunks([2, 2]), "has 2 entries, but the array has 1 axes"),
        (ints([8]).chunk_edges([[3, 4]]), "add up to 7"),
        (ints([8]).chunk_edges([[4, 4]]).shards([8]), "all have one shape"),
        (ints([8]).shards([8]).format(ZarrFormat::V2), "Zarr v2 has no shards"),
        (ints([8]).fill_value(0.5), "not a fill value of type int32"),
        (ints([8]).dimension_names(["x", "y"]), "`dimension_names` has 2 entries"),
        (ints([8]).codecs([CodecSpec::new("unheard-of", json!({}))]), "unheard-of"),
    ] {
        fails_with(builder.create(store.clone(), "g/a"), expected);
    }
    fails_with(ints([8]).create(store.clone(), "g/__a"), "two underscores");
    fails_with(ints([8]).create(store.clone(), "../a"), "holds `..`");
    assert_eq!(contents(&store), []);
}

#[test]
fn a_layout_carries_over_to_a_new_array() {
    let source = made(ints([10]).chunks([2]).shard_edges([[4, 6]]));
    assert_eq!(made(ints([10]).layout(source.layout())).layout(), source.layout());
    let grid = ChunkGrid::regular(&[5], &[100]).unwrap();
    assert_eq!(made(ints([7]).layout(grid)).layout().chunks(), Some(vec![100]));
}

#[test]
fn overwrite_replaces_one_node_and_spares_its_neighbour() {
    let store = memory();
    count_up(&ints([4]).chunks([2]).format(ZarrFormat::V2).create(store.clone(), "a").unwrap());
    let neighbour = ints([4]).create(store.clone(), "aa").unwrap();
    count_up(&neighbour);
    assert!(matches!(ints([4]).create(store.clone(), "a"), Err(Error::AlreadyExists { .. })));
    fails_with(ints([4]).chunks([0]).overwrite(true).create(store.clone(), "a"), "edge is 0");
    assert_eq!(Array::open(store.clone(), "a").unwrap().read::<i32>(..).unwrap(), [1, 2, 3, 4]);

    let new = ints([4]).chunks([2]).overwrite(true).create(store, "a").unwrap();
    assert_eq!(new.read::<i32>(..).unwrap(), [0; 4]);
    assert_eq!(neighbour.read::<i32>(..).unwrap(), [1, 2, 3, 4]);
}

#[test]
fn chunks_without_metadata_never_become_a_new_arrays_values() {
    let store = memory();
    put(&store, "c/0", [9; 4]);
    put(&store, "thesis.tex", "years of work");
    fails_with(ints([1]).create(store.clone(), ""), "chunks without metadata");
    assert_eq!(ints([1]).overwrite(true).create(store.clone(), "").unwrap().get::<i32>(0).unwrap(), 0);
    assert_eq!(store.keys("").unwrap(), ["thesis.tex", "zarr.json"]);
}

#[test]
fn a_node_takes_its_groups_version_and_never_lies_in_an_array() {
    let store = memory();
    ints([1]).format(ZarrFormat::V2).dimension_names(["x"]).create(store.clone(), "a").unwrap();
    assert_eq!(document(&store, "a/.zarray")["fill_value"], 0);
    assert_eq!(document(&store, "a/.zattrs"), json!({"_ARRAY_DIMENSIONS": ["x"]}));
    assert_eq!(ints([1]).create(store.clone(), "g/b").unwrap().metadata().format(), ZarrFormat::V2);
    fails_with(ints([1]).format(ZarrFormat::V3).create(store.clone(), "c"), "would miss a v3 member");
    assert!(matches!(Group::create(store, "a/inside"), Err(Error::NotAGroup { .. })));
}

#[test]
fn fills_that_are_not_finite_are_read_back() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        for fill in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let array =
                made(Array::builder([2], DataType::Float32).fill_value(f64::from(fill)).format(format));
            assert_eq!(reopened(&array).get::<f32>(1).unwrap().to_bits(), fill.to_bits());
        }
    }
}

#[test]
fn values_that_only_compare_like_the_fill_are_stored() {
    for (fill, other) in [(f32::NAN, f32::from_bits(0x7fc0_0123)), (0.0, -0.0)] {
        let array = made(Array::builder([4], DataType::Float32).chunks([2]).fill_value(fill));
        array.write(.., &[other, other, fill, fill]).unwrap();
        array.fill(1, other).unwrap();
        assert_eq!(chunk_keys(&array), ["c/0"]);
        let bits: Vec<_> = array.read::<f32>(..).unwrap().into_iter().map(f32::to_bits).collect();
        assert_eq!(bits, [other, other, fill, fill].map(f32::to_bits));
    }
}

#[test]
fn absent_chunks_read_as_the_exact_fill() {
    let scalar = |data_type| Array::builder([], data_type);
    let hex = made(scalar(DataType::Float32).fill_value("0x7fc00001"));
    assert_eq!(reopened(&hex).get::<f32>(..).unwrap().to_bits(), 0x7fc0_0001);
    let zero = made(scalar(DataType::Float64).fill_value(-0.0));
    assert!(reopened(&zero).get::<f64>(..).unwrap().is_sign_negative());
    let complex = made(scalar(DataType::Complex64).fill_value([1.0, 2.0]));
    assert_eq!(reopened(&complex).get::<[f32; 2]>(..).unwrap(), [1.0, 2.0]);
    let text = made(scalar(DataType::NullTerminatedBytes(3)).fill_value("abc").format(ZarrFormat::V2));
    assert_eq!(reopened(&text).get::<Vec<u8>>(..).unwrap(), b"abc");
    let large = made(scalar(DataType::Int64).fill_value(i64::MIN + 2));
    assert_eq!(reopened(&large).get::<i64>(..).unwrap(), i64::MIN + 2);
}

#[test]
fn an_empty_array_in_one_chunk_can_be_appended_to() {
    fails_with(ints([1, 2, 3]).chunks([1, 2, 0]).create(memory(), ""), "edge is 0");
    let array = made(ints([0, 2]));
    assert_eq!(array.append(0, &[1, 2, 3, 4]).unwrap(), 0..2);
    assert_eq!(reopened(&array).read::<i32>(..).unwrap(), [1, 2, 3, 4]);
}

#[test]
fn attributes_take_any_key_and_can_be_replaced() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let array = made(ints([1]).format(format));
        array.set_attribute("units", "mV").unwrap();
        reopened(&array).set_attribute("1 odd/key \"é\"\n", vec!["created", "cleaned"]).unwrap();
        array.set_attribute("", json!(null)).unwrap();
        let expected = json!({"units": "mV", "1 odd/key \"é\"\n": ["created", "cleaned"], "": null});
        assert_eq!(json!(reopened(&array).metadata().attributes()), expected);
        array.update_attributes(|all| *all = [("units".into(), "uV".into())].into_iter().collect()).unwrap();
        assert_eq!(json!(reopened(&array).metadata().attributes()), json!({"units": "uV"}));
    }
}

#[test]
fn an_attribute_that_could_not_be_read_back_is_refused() {
    let array = made(ints([1]));
    let nested = (0..200).fold(json!(0), |inner, _| json!([inner]));
    fails_with(array.set_attribute("deep", nested), "recursion limit");
    assert!(reopened(&array).metadata().attributes().is_empty() && array.metadata().attributes().is_empty());
}

#[test]
fn a_bare_nan_survives_a_change_of_another_attribute() {
    let array = made(ints([1]).format(ZarrFormat::V2));
    put(array.store(), ".zattrs", r#"{"missing": NaN, "text": "NaN"}"#);
    array.set_attribute("new", 1).unwrap();
    let text = String::from_utf8(object(array.store(), ".zattrs")).unwrap();
    assert!(text.contains(r#""missing": NaN"#) && text.contains(r#""text": "NaN""#), "{text}");
}
