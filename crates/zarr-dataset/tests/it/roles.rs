use zarr_dataset::{Dataset, Role};
use zarr_meta::json::json;
use zarr_meta::{ArrayMetadata, DataType};

use crate::{array, attributes};

fn model_output() -> Vec<(&'static str, ArrayMetadata)> {
    let on = |names: &[&str], members| {
        array(&Vec::from_iter(names.iter().map(|&name| (name, 2))), DataType::Float64, members)
    };
    vec![
        (
            "time",
            on(
                &["time"],
                json!({"bounds": "time_bnds", "units": "days since 2000-1-1", "calendar": "noleap"}),
            ),
        ),
        ("time_bnds", on(&["time", "nv"], json!({}))),
        ("lat", on(&["y", "x"], json!({}))),
        ("height", on(&[], json!({}))),
        ("crs", on(&[], json!({}))),
        ("member", on(&["run"], json!({}))),
        ("station", array(&[("station", 2), ("letter", 8)], DataType::NullTerminatedBytes(1), json!({}))),
        (
            "tas",
            on(&["time", "y", "x"], json!({"coordinates": "lat  height gone", "grid_mapping": "crs: x y"})),
        ),
        ("rain", on(&["time", "station"], json!({}))),
        ("ocean/sst", on(&["time", "y", "x"], json!({"coordinates": "../lat", "grid_mapping": "/crs"}))),
    ]
}

#[test]
fn each_array_has_its_role_and_its_companions() {
    let (arrays, top) = (model_output(), attributes(json!({"coordinates": "member"})));
    let dataset = Dataset::new(arrays.iter().map(|(path, array)| (*path, array))).with_groups([("", &top)]);
    let roles = Vec::from_iter(arrays.iter().map(|(path, _)| dataset.role(path)));
    use Role::*;
    assert_eq!(roles, [Index, Bounds, Auxiliary, Scalar, GridMapping, Auxiliary, Index, Data, Data, Data]);
    assert_eq!(dataset.companions("tas"), ["crs", "height", "lat", "time", "time_bnds"]);
    assert_eq!(dataset.companions("rain"), ["height", "station", "time", "time_bnds"]);
    assert_eq!(dataset.companions("ocean/sst"), ["crs", "lat", "time", "time_bnds"]);
    assert_eq!(dataset.index("ocean/sst", "time"), Some("time"));
    assert_eq!(dataset.index("tas", "x"), None);
    let bounds = dataset.encoding("time_bnds").unwrap();
    assert_eq!(bounds.decode(&59f64.to_le_bytes()).unwrap().to_string(), "2000-03-01");
}
