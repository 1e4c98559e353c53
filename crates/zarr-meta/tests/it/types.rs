//! Data types and fill values: the JSON, and the exact bytes that it means.

use zarr_meta::{DataType, Endian, FillValue};

use super::*;

fn hex(array: &ArrayMetadata) -> String {
    array.fill_value().as_bytes().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn configured(name: &str, configuration: Value) -> Value {
    json!({"name": name, "configuration": configuration})
}

fn sized(name: &str, bytes: u64) -> Value {
    configured(name, json!({"length_bytes": bytes}))
}

/// Checks the little-endian bytes of a v3 fill, and how it is written back.
#[track_caller]
fn assert_fill(data_type: impl Into<Value>, fill: Value, bytes: &str, written: Value) {
    let array = v3(json!({"data_type": data_type.into(), "fill_value": fill})).unwrap();
    assert_eq!((hex(&array).as_str(), &array.to_json()["fill_value"]), (bytes, &written));
    assert_round_trip(&array);
}

#[test]
fn every_type_has_its_fill_in_v3() {
    let seconds = configured("numpy.datetime64", json!({"unit": "s", "scale_factor": 10}));
    let micros = configured("numpy.timedelta64", json!({"unit": "μs", "scale_factor": 1}));
    let inner = configured("struct", json!({"fields": [{"name": "c", "data_type": "uint8"}]}));
    let fields = json!([{"name": "a", "data_type": "int16"}, {"name": "b", "data_type": inner}]);
    for (data_type, fill, bytes) in [
        (json!("bool"), json!(true), "01"),
        (json!("int8"), json!(-128), "80"),
        (json!("uint16"), json!(258), "0201"),
        (json!("uint64"), json!(u64::MAX), "ffffffffffffffff"),
        (json!("float16"), json!(-2.0), "00c0"),
        (json!("float32"), json!(-0.0), "00000080"),
        (json!("float64"), json!(0.1), "9a9999999999b93f"),
        (json!("r16"), json!([1, 255]), "01ff"),
        (json!("string"), json!("é"), "c3a9"),
        (json!("variable_length_bytes"), json!("AQI="), "0102"),
        (sized("fixed_length_utf32", 8), json!("€"), "ac20000000000000"),
        (sized("null_terminated_bytes", 3), json!("YQ=="), "610000"),
        (sized("raw_bytes", 2), json!("AQA="), "0100"),
        (seconds.clone(), json!(-1), "ffffffffffffffff"),
        (configured("struct", json!({"fields": fields})), json!({"a": -2, "b": {"c": 7}}), "feff07"),
    ] {
        assert_fill(data_type, fill.clone(), bytes, fill);
    }
    assert_fill(json!({"name": "int8"}), json!("7"), "07", json!(7));
    assert_fill("bool", json!(0), "00", json!(false));
    assert_fill("int32", json!(3.0), "03000000", json!(3));
    assert_fill("bytes", json!([1, 2]), "0102", json!("AQI="));
    assert_fill(seconds, json!("NaT"), "0000000000000080", json!(i64::MIN));
    assert_fill(micros, json!(1), "0100000000000000", json!(1));
    let legacy = configured("structured", json!({"fields": [["a", "int16"], ["b", "uint8"]]}));
    assert_fill(legacy, json!("/v8H"), "feff07", json!({"a": -2, "b": 7}));
}

#[test]
fn floats_round_to_nearest_and_ties_to_even() {
    assert_fill("float16", json!(2049), "0068", json!(2048.0));
    assert_fill("float16", json!(2051), "0268", json!(2052.0));
    assert_fill("float16", json!(2049.000001), "0168", json!(2050.0));
    assert_fill("float32", json!(16_777_217), "0000804b", json!(16_777_216.0));
}

#[test]
fn fills_that_the_type_cannot_hold_are_refused() {
    for (data_type, fill) in [
        (json!("int8"), json!(128)),
        (json!("uint8"), json!(-1)),
        (json!("int32"), json!(1.5)),
        (json!("int32"), json!("NaN")),
        (json!("int64"), json!(9_007_199_254_740_993.0)),
        (json!("bool"), json!(2)),
        (json!("float32"), json!("0x7fc0")),
        (json!("float32"), Value::Null),
        (json!("complex64"), json!([1.0])),
        (json!("r16"), json!([1])),
        (json!("string"), json!(0)),
        (sized("fixed_length_utf32", 4), json!("ab")),
    ] {
        assert_refused(
            v3(json!({"data_type": data_type, "fill_value": fill})),
            "is not a fill value of type",
        );
    }
}

#[test]
fn fills_that_are_not_finite_are_quoted_names() -> Result<()> {
    for (name, bytes) in [("NaN", "0000c07f"), ("Infinity", "0000807f"), ("-Infinity", "000080ff")] {
        assert_fill("float32", json!(name), bytes, json!(name));
        assert_fill("float32", json::parse(name.as_bytes())?, bytes, json!(name));
        let old = v2(json!({}))?.with_fill_value(FillValue::from_json(&json!(name), &DataType::Float32)?)?;
        assert_eq!((hex(&old).as_str(), &old.to_json()["fill_value"]), (bytes, &json!(name)));
    }
    Ok(())
}

#[test]
fn a_hex_fill_keeps_its_bits() {
    assert_fill("float32", json!("0x7fc00001"), "0100c07f", json!("0x7fc00001"));
    assert_fill("float32", json!("0x7fc00000"), "0000c07f", json!("NaN"));
    assert_fill("float16", json!("0x7c01"), "017c", json!("0x7c01"));
}

#[test]
fn complex_and_byte_fills_are_a_pair_and_base64() -> Result<()> {
    assert_fill("complex64", json!([1, 2]), "0000803f00000040", json!([1.0, 2.0]));
    let text = v2(json!({"dtype": "|S3"}))?;
    let text = text.clone().with_fill_value(FillValue::from_bytes(*b"abc", text.data_type())?)?;
    assert_eq!(text.to_json()["fill_value"], "YWJj");
    assert_round_trip(&text);
    Ok(())
}

#[test]
fn a_large_integer_fill_is_exact() {
    assert_fill("int64", json!(i64::MIN + 2), "0200000000000080", json!(i64::MIN + 2));
}

#[test]
fn types_and_fills_are_read_in_v2() -> Result<()> {
    let text = json!([{"id": "vlen-utf8"}]);
    for (dtype, fill, name, bytes) in [
        (json!("|b1"), json!(true), "bool", "01"),
        (json!("<u1"), Value::Null, "uint8", "00"),
        (json!(">i2"), json!(1), "int16", "0100"),
        (json!(">c8"), json!(["NaN", 0]), "complex64", "0000c07f00000000"),
        (json!("<M8[ns]"), Value::Null, "datetime64[ns]", "0000000000000080"),
        (json!("<m8[15m]"), json!(0), "timedelta64[15m]", "0000000000000000"),
        (json!(">U2"), json!("a"), "U2", "6100000000000000"),
        (json!("|S2"), json!(""), "S2", "0000"),
        (json!("|V2"), json!("AQI="), "V2", "0102"),
        (json!("|O"), json!(0), "string", ""),
        (
            json!([["a", ">u2"], ["b", "<u2", [2]]]),
            json!("AAECAAMA"),
            "struct(a: uint16, b: uint16[2])",
            "010002000300",
        ),
    ] {
        let filters = Some(&text).filter(|_| dtype == "|O");
        let array = v2(json!({"dtype": dtype, "fill_value": fill, "filters": filters}))?;
        assert_eq!((array.data_type().to_string().as_str(), hex(&array).as_str()), (name, bytes));
        assert_eq!((&array.to_json()["dtype"], &array.to_json()["fill_value"]), (&dtype, &fill));
        assert_round_trip(&array);
    }
    assert_refused(v2(json!({"dtype": "|O", "filters": [{"id": "pickle"}]})), "\"pickle\" are not supported");
    assert_refused(v2(json!({"dtype": "<f16"})), "\"<f16\" is not supported");
    Ok(())
}

#[test]
fn names_as_people_type_them() -> Result<()> {
    for (typed, numpy) in [("float32", "<f4"), ("i1", "|i1"), ("U7", "<U7"), ("datetime64[2D]", "<M8[2D]")] {
        assert_eq!(typed.parse::<DataType>()?.to_numpy(Endian::Little), numpy);
    }
    for unit in "Y M W D h m s ms us ns ps fs as generic".split(' ') {
        let time = configured("numpy.datetime64", json!({"unit": unit, "scale_factor": 1}));
        assert_eq!(DataType::from_json(&time)?.to_json(), time);
    }
    assert_refused("float".parse::<DataType>(), "try a name such as");
    Ok(())
}
