use zarr_dataset::{Encoding, Value};
use zarr_meta::json::{Value as Json, json};
use zarr_meta::{Attributes, DataType, TimeUnit, ZarrFormat};

use crate::{array, attributes};

fn encoding(data_type: DataType, members: Json) -> Encoding {
    Encoding::new(data_type, &attributes(members))
}

#[test]
fn a_mask_means_the_same_in_v2_and_v3() {
    // xarray's spelling of -999.0.
    let v3 =
        array(&[("x", 2)], DataType::Float32, json!({"_FillValue": "AAAAAAA4j8A=", "missing_value": [1e20]}));
    let v2 = v3.clone().into_format(ZarrFormat::V2).unwrap();
    assert!(!v2.attributes().contains_key("_FillValue"));
    for encoding in [Encoding::of(&v3), Encoding::of(&v2)] {
        let values = encoding.decode_all([-999.0, 1e20, f32::NAN, 0.0].map(f32::to_le_bytes).as_flattened());
        assert_eq!(values.unwrap(), [Value::Missing, Value::Missing, Value::Missing, Value::Float(0.0)]);
        assert_eq!(encoding.difference(&Encoding::of(&v3)), None);
    }
}

#[test]
fn unsigned_bytes_are_read_as_such_and_never_wrap() {
    let signed = encoding(DataType::Int8, json!({}));
    for mask in [-1, 255] {
        let unsigned = encoding(DataType::Int8, json!({"_Unsigned": "true", "_FillValue": mask}));
        assert_eq!(unsigned.decode_all(&[200, 255]).unwrap(), [Value::Integer(200), Value::Missing]);
        assert_eq!(unsigned.difference(&signed), Some("_Unsigned"));
        assert_eq!(unsigned.convert(&[100], &signed).unwrap(), [100]);
        assert_eq!(unsigned.convert(&[200], &signed).unwrap_err().to_string(), "200 can't be stored as int8");
        assert!(unsigned.encode(&Value::Integer(255)).is_err());
    }
}

#[test]
fn unpacking_a_block_agrees_with_decoding_each_element() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in
        ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float32", "float64"]
    {
        let members =
            json!({"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": 0, "_Unsigned": "true"});
        let encoding = encoding(name.parse().unwrap(), members);
        let size = encoding.data_type().size().unwrap();
        let mut packed = Vec::from_iter((0..100 * size).map(|_| rng.u8(..)));
        packed[..size].fill(0);
        let mut out = vec![0; 800];
        encoding.unpack(&packed, &encoding.unpacked_type(), &mut out).unwrap();
        let unpacked = encoding.unpacked(DataType::Float64).decode_all(&out).unwrap();
        assert_eq!(unpacked, encoding.decode_all(&packed).unwrap(), "{name}");
        assert_eq!(unpacked[0], Value::Missing);
    }
    let encoding = encoding(DataType::Int16, json!({"scale_factor": 0.1, "add_offset": 5}));
    let mut out = [0; 4];
    encoding.unpack(&7i16.to_le_bytes(), &DataType::Float32, &mut out).unwrap();
    assert_eq!(f32::from_le_bytes(out), 7.0 * 0.1f32 + 5.0);
    assert!(encoding.unpack(&[0; 4], &DataType::Float32, &mut out).is_err());
}

#[test]
fn times_are_rebased_exactly_or_refused() {
    let time = |data_type, units: &str| encoding(data_type, json!({"units": units, "calendar": "noleap"}));
    let new = time(DataType::Int64, "hours since 2020-03-01");
    let hours = [0i64, 6].map(i64::to_le_bytes);
    let convert = |to: Encoding| new.convert(hours.as_flattened(), &to);
    assert_eq!(convert(time(DataType::UInt8, "hours since 2020-02-28")).unwrap(), [24, 30]);
    let days = convert(time(DataType::Float32, "days since 2020-01-01")).unwrap();
    assert_eq!(days, [59.0, 59.25].map(f32::to_le_bytes).as_flattened());
    assert!(convert(time(DataType::Int32, "days since 2020-01-01")).is_err());
    assert!(convert(time(DataType::Int32, "seconds since 1900-01-01")).is_err());
    assert!(convert(time(DataType::UInt32, "hours since 2021-01-01")).is_err());
    assert!(convert(time(DataType::Float32, "seconds since 0001-01-01")).is_err());
    let error = convert(encoding(DataType::Int64, json!({"units": "hours since 2020-01-01"}))).unwrap_err();
    assert!(error.to_string().contains("noleap"), "{error}");
}

#[test]
fn a_float_stands_for_the_roundest_time() {
    let days = encoding(DataType::Float64, json!({"units": "days since 1850-01-01"}));
    let hours = encoding(DataType::Int32, json!({"units": "hours since 1850-01-01"}));
    for hour in 1_500_000..1_500_048i32 {
        let day = (f64::from(hour) / 24.0).to_le_bytes();
        assert_eq!(days.convert(&day, &hours).unwrap(), hour.to_le_bytes());
        assert_eq!(hours.convert(&hour.to_le_bytes(), &days).unwrap(), day);
    }
}

#[test]
fn the_type_and_the_unit_widen_when_they_must() {
    let days = encoding(DataType::Int16, json!({"units": "days since 2000-1-1", "calendar": "360_day"}));
    let hours = encoding(DataType::Int32, json!({"units": "hours since 2000-01-01", "calendar": "360_day"}));
    let widened = |hour: i32| {
        let wide = days.widened_for(&[hours.decode(&hour.to_le_bytes()).unwrap()]).unwrap();
        let mut written = Attributes::new();
        wide.write_attributes(&mut written);
        assert_eq!(Encoding::new(wide.data_type().clone(), &written).difference(&wide), None);
        format!("{} {}", wide.data_type(), wide.units().unwrap())
    };
    assert_eq!(widened(48), "int16 days since 2000-1-1");
    assert_eq!(widened(2_400_000), "int64 days since 2000-1-1");
    assert_eq!(widened(6), "int64 hours since 2000-01-01 00:00:00");
}

#[test]
fn numpy_times_and_xarray_durations_convert_too() {
    let months = encoding(DataType::DateTime { unit: TimeUnit::Month, scale: 1 }, json!({}));
    let days = encoding(DataType::Int64, json!({"units": "days since 1970-01-01"}));
    let stored = |counts: [i64; 2]| counts.map(i64::to_le_bytes).as_flattened().to_vec();
    assert_eq!(months.convert(&stored([2, i64::MIN]), &days).unwrap(), stored([59, i64::MIN]));
    assert_eq!(days.convert(&stored([59, 0]), &months).unwrap(), stored([2, 0]));
    assert!(days.convert(&stored([60, 0]), &months).is_err());
    let duration = |units| encoding(DataType::Int64, json!({"units": units, "dtype": "timedelta64[ns]"}));
    assert_eq!(duration("days").convert(&stored([1, 2]), &duration("hours")).unwrap(), stored([24, 48]));
}

#[test]
fn attributes_that_cannot_be_read_block_a_conversion_but_not_a_copy() {
    let months = |year| encoding(DataType::UInt8, json!({"units": format!("months since {year}-01-01")}));
    assert!(months(2000).is_time() && months(2000).time_units().is_none());
    assert_eq!(months(2000).convert(&[3], &months(2000)).unwrap(), [3]);
    assert!(months(2000).convert(&[3], &months(2001)).unwrap_err().to_string().contains("no fixed length"));
    let units = |units| encoding(DataType::UInt8, json!({"units": units}));
    assert!(units("K").convert(&[3], &units("degC")).is_err());
}
