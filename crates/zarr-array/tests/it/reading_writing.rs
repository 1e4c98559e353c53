//! Values of every type, in and out, and what is stored for them.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier};

use zarr_array::meta::json::json;
use zarr_array::meta::{Endian, Field};
use zarr_array::store::{LocalStore, Profile};
use zarr_array::{Array, CodecSpec, DataType, Error, Index, Order, Raw, ZarrFormat, f16};
use zgrid_testkit::{FaultyStore, Op};

use crate::support::*;

fn le(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn regions_and_scalars_are_assigned() {
    let array = made(ints([4, 6]).chunks([2, 3]));
    count_up(&array);
    array.fill([0..2, 0..3], -1).unwrap();
    array.fill(2, 7).unwrap();
    array.write([1..3, 3..6], &[0; 6]).unwrap();
    let mut out = [9; 18];
    array.read_into(..3, &mut out).unwrap();
    assert_eq!(out, [-1, -1, -1, 4, 5, 6, -1, -1, -1, 0, 0, 0, 7, 7, 7, 0, 0, 0]);
}

#[test]
fn chunks_of_only_fill_are_not_stored_unless_asked_for() {
    let array = made(Array::builder([4, 4], DataType::Float64).chunks([2, 2]).fill_value(f64::NAN));
    array.write([0..2, 0..2], &[1.0, 3.0, 4.0, 2.0]).unwrap();
    assert!(array.read::<f64>(2..).unwrap().iter().all(|value| value.is_nan()));
    assert_eq!(chunk_keys(&array), ["c/0/0"]);
    array.write(.., &[f64::NAN; 16]).unwrap();
    assert_eq!(chunk_keys(&array), [""; 0]);
    array.with_write_empty_chunks(true).fill(0, f64::NAN).unwrap();
    assert_eq!(chunk_keys(&array), ["c/0/0", "c/0/1"]);
}

#[test]
fn under_a_null_fill_zeros_are_stored() {
    let store = memory();
    let zarray = json!({"zarr_format": 2, "shape": [4], "chunks": [2], "dtype": "<i4", "order": "C",
        "compressor": null, "filters": null, "fill_value": null});
    put(&store, ".zarray", zarray.to_string());
    let array = Array::open(store, "").unwrap();
    array.fill(..2, 0).unwrap();
    array.append(0, &[0, 0]).unwrap();
    assert_eq!(chunk_keys(&array), ["0", "2"]);
    assert!(reopened(&array).metadata().has_null_fill());
}

#[test]
fn values_that_do_not_fit_are_refused_and_write_nothing() {
    let array = made(ints([4]));
    fails_with(
        array.write(vec![true, true, false, false], &[1, 2, 3, 4]),
        "has 2 elements (shape [2]), but the buffer has 4",
    );
    fails_with(array.write(.., &[1.0f32; 4]), "the elements are int32; use i32, not f32");
    fails_with(array.read::<u32>(..), "use i32, not u32");
    fails_with(array.read_into(.., &mut [0; 5]), "the buffer has 5");
    fails_with(array.get::<i32>(..), "not one element");
    fails_with(array.write_raw(.., Raw::Packed(&[0; 15])), "not a whole number");
    fails_with(array.write_raw(.., Raw::Repeat(&[1; 3])), "of 3 bytes, is not an element of type int32");
    assert_eq!(chunk_keys(&array), [""; 0]);

    fails_with(made(Array::builder([2], DataType::FixedUtf32(8))).write(.., &["ok", "long"]), "value 1");
    let text = made(Array::builder([1], DataType::String));
    fails_with(text.write_raw(.., Raw::Items(&[b"\xff"])), "not an element of type string");
    fails_with(text.read_raw_into(.., &mut [0; 16]), "vary in length");
}

#[test]
fn every_kind_of_element_comes_back() {
    fn check<T: zarr_array::Element + PartialEq + std::fmt::Debug>(data_type: DataType, values: [T; 3]) {
        for format in [ZarrFormat::V2, ZarrFormat::V3] {
            let array = made(Array::builder([3], data_type.clone()).chunks([2]).format(format));
            array.write(.., &values).unwrap();
            assert_eq!(reopened(&array).read::<T>(..).unwrap(), values);
        }
    }
    check(DataType::Bool, [true, false, true]);
    check(DataType::UInt64, [u64::MAX, 0, 1]);
    check(DataType::Float16, [f16::MAX, f16::ZERO, f16::NEG_ONE]);
    check(DataType::Complex128, [[1.0, -2.0], [0.0, 0.0], [0.5, 9.0]]);
    check(DataType::String, ["", "a\0", "größer"].map(String::from));
    check(DataType::FixedUtf32(12), ["", "a\0b", "日本"].map(String::from));
    check(DataType::Bytes, [vec![], vec![0, 0], vec![255]]);
    check(DataType::RawBytes(2), [vec![1, 0], vec![0, 0], vec![0, 2]]);
    let record = DataType::Struct(vec![Field::new("a", DataType::UInt8), Field::new("b", DataType::Int16)]);
    check(record, [vec![1, 2, 3], vec![0, 0, 0], vec![4, 5, 6]]);
}

#[test]
fn empty_and_scalar_arrays_are_written_and_read() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let empty = made(ints([3, 0]).format(format));
        empty.write::<i32>(.., &[]).unwrap();
        empty.fill(.., 1).unwrap();
        assert_eq!(reopened(&empty).read_raw(..).unwrap().shape(), [3, 0]);
        assert_eq!(chunk_keys(&empty), [""; 0]);
        for codecs in [vec![], vec![CodecSpec::gzip(1)]] {
            let scalar = made(Array::builder([], DataType::Float64).format(format).codecs(codecs));
            scalar.write(.., &[std::f64::consts::PI]).unwrap();
            scalar.resize([]).unwrap();
            assert_eq!(reopened(&scalar).get::<f64>(..).unwrap(), std::f64::consts::PI);
            assert_eq!(chunk_keys(&scalar), [if format == ZarrFormat::V2 { "0" } else { "c" }]);
        }
    }
}

#[test]
fn column_major_v2_is_stored_by_columns() {
    let builder = ints([2, 3]).order(Order::F).format(ZarrFormat::V2);
    let (plain, packed) = (made(builder.clone()), made(builder.codecs([CodecSpec::zstd(1)])));
    for array in [&plain, &packed] {
        let values = count_up(array);
        assert_eq!(document(array.store(), ".zarray")["order"], "F");
        assert_eq!(reopened(array).read::<i32>(..).unwrap(), values);
    }
    assert_eq!(object(plain.store(), "0.0"), le(&[1, 4, 2, 5, 3, 6]));
    let by_rows = made(ints([6]).codecs([CodecSpec::zstd(1)]));
    put(by_rows.store(), "c/0", object(packed.store(), "0.0"));
    assert_eq!(by_rows.read::<i32>(..).unwrap(), [1, 4, 2, 5, 3, 6]);
}

#[test]
fn big_endian_numbers_and_fields_read_the_same_in_v2_and_v3() {
    for (dtype, stored, expected) in [
        (json!(">i4"), &[0, 0, 1, 2][..], &[2, 1, 0, 0][..]),
        (json!([["a", ">i4"], ["b", "|u1"]]), &[0, 0, 1, 2, 7], &[2, 1, 0, 0, 7]),
    ] {
        let store = memory();
        let zarray = json!({"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": dtype, "order": "C"});
        put(&store, ".zarray", zarray.to_string());
        put(&store, "0", stored);
        let v2 = Array::open(store.clone(), "").unwrap();
        assert_eq!(v2.read_raw(..).unwrap().as_packed(), Some(expected));
        let v3 = Arc::unwrap_or_clone(v2.metadata()).into_format(ZarrFormat::V3).unwrap();
        zarr_array::documents::write(&*store, "", &v3.into()).unwrap();
        assert_eq!(reopened(&v2).metadata().format(), ZarrFormat::V3);
        assert_eq!(reopened(&v2).read_raw(..).unwrap().as_packed(), Some(expected));
    }
    let array = made(ints([1]).codecs([CodecSpec::bytes(Endian::Big)]));
    array.fill(.., 258).unwrap();
    assert_eq!(object(array.store(), "c/0"), [0, 0, 1, 2]);
}

#[test]
fn a_rotating_transpose_stores_what_the_specification_says() {
    let array = made(ints([2, 3, 4]).codecs([CodecSpec::transpose([1, 2, 0])]));
    let values = count_up(&array);
    let rotated: Vec<i32> = (1..=12).flat_map(|value| [value, value + 12]).collect();
    assert_eq!(object(array.store(), "c/0/0/0"), le(&rotated));
    assert_eq!(array.read::<i32>(..).unwrap(), values);
}

#[test]
fn a_zstd_frame_may_lack_its_size_but_ours_state_it() {
    let array = made(ints([2]).codecs([CodecSpec::zstd(3)]));
    // The magic number, a header with only a window size, and one last raw block of 8 bytes.
    put(array.store(), "c/0", [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0, 8 << 3 | 1, 0, 0][..], &le(&[5, 6])].concat());
    assert_eq!(array.read::<i32>(..).unwrap(), [5, 6]);
    array.fill(0, 1).unwrap();
    // A single segment, whose size follows in one byte.
    assert_eq!(object(array.store(), "c/0")[4..6], [0x20, 8]);
}

#[test]
fn a_chunk_too_large_for_blosc_is_refused_at_creation() {
    let builder = ints([1 << 29]).codecs([CodecSpec::blosc("lz4", 5, "shuffle")]);
    let message = builder.create(memory(), "").unwrap_err().to_string().replace(',', "");
    assert!(message.contains("2147483648") && message.contains("2147483631"), "{message}");
}

#[test]
fn threads_that_write_into_one_chunk_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Arc::new(LocalStore::new(folder.path()));
    let (array, start) = (ints([4, 4]).create(open(), "").unwrap(), Barrier::new(4));
    std::thread::scope(|scope| {
        for (y, x) in [(0, 0), (0, 2), (2, 0), (2, 2)] {
            // Some share a handle, and some have their own store.
            let (array, start) =
                (if x == 0 { array.clone() } else { Array::open(open(), "").unwrap() }, &start);
            scope.spawn(move || {
                start.wait();
                for round in 1..=40 {
                    let before = array.get::<i32>((y, x)).unwrap();
                    array.fill([y..y + 2, x..x + 2], before + round).unwrap();
                }
            });
        }
    });
    assert_eq!(array.read::<i32>(..).unwrap(), [820; 16]);
}

#[test]
fn an_uncompressed_chunk_is_read_only_where_it_is_selected() {
    let store = FaultyStore::in_memory();
    let array = ints([600, 300]).chunks([600, 200]).create(store.shared(), "").unwrap();
    let values = count_up(&array);
    assert_eq!(array.read::<i32>(..).unwrap(), values);
    let expected: Vec<_> = values.iter().copied().skip(7).step_by(300).rev().step_by(7).collect();
    assert_eq!(array.read::<i32>((Index::stepped(.., -7), 7)).unwrap(), expected);
    store.reset();
    assert_eq!(array.read::<i32>((vec![599, 0], 1)).unwrap(), [179_702, 2]);
    assert_eq!(store.counts().bytes_read, 2 * 800);
}

#[test]
fn large_uncompressed_chunks_are_stored_unless_they_are_fill_to_the_end() {
    let array = made(ints([400, 600]).chunks([400, 200]));
    let mut values = vec![0; 400 * 600];
    (values[0], values[399 * 600 + 200]) = (1, 2);
    count_up(&array);
    array.write(.., &values).unwrap();
    assert_eq!(chunk_keys(&array), ["c/0/0", "c/0/1"]);
    assert_eq!(array.read::<i32>(..).unwrap(), values);
    let flipped = (Index::stepped(.., -1), Index::stepped(.., -1));
    array.write(flipped, &Vec::from_iter(1..=240_000)).unwrap();
    assert_eq!(array.read::<i32>(..).unwrap(), Vec::from_iter((1..=240_000).rev()));
}

#[test]
fn damage_and_failure_are_errors_and_never_fill() {
    for codecs in [vec![], vec![CodecSpec::zstd(1)]] {
        let store = FaultyStore::in_memory();
        let array = ints([4, 4]).chunks([4, 2]).codecs(codecs).create(store.shared(), "a").unwrap();
        count_up(&array);
        let whole = object(array.store(), "a/c/0/1");
        for damaged in [&[][..], &whole[..whole.len() - 1], &[&whole[..], &[1]].concat()] {
            put(array.store(), "a/c/0/1", damaged);
            fails_with(array.read::<i32>(..), "a/c/0/1");
            fails_with(array.read::<i32>((.., 2..)), "a/c/0/1");
            fails_with(array.get::<i32>((0, 2)), "a/c/0/1");
            fails_with(array.fill((0, 2), 1), "a/c/0/1");
        }
        array.fill((.., 2..), 5).unwrap();
        assert_eq!(array.read::<i32>(0).unwrap(), [1, 2, 5, 5]);
        store.fail_when(|call| call.op == Op::Read && call.key == "a/c/0/0");
        fails_with(array.read::<i32>(..), "injected fault");
    }
}

#[test]
fn a_remote_store_gets_many_requests_at_once() {
    let store = FaultyStore::in_memory();
    let mut profile = Profile::default();
    profile.requests = 8;
    store.set_profile(profile);
    let array = ints([8]).chunks([1]).create(store.shared(), "").unwrap();
    // It opens only when all eight are waiting.
    let together = Barrier::new(8);
    store.before_each(move |_| _ = together.wait());
    let values = count_up(&array);
    assert_eq!(array.read::<i32>(..).unwrap(), values);
}

#[test]
fn a_hook_follows_the_work_and_can_stop_it() {
    let array = made(ints([1000]).chunks([1]));
    let reached = Arc::new(AtomicU64::new(0));
    let seen = reached.clone();
    let watched = array.with_progress(move |progress| {
        assert_eq!(progress.total, 1000);
        seen.fetch_max(progress.done, Ordering::Relaxed);
        ControlFlow::Continue(())
    });
    watched.read::<i32>(..).unwrap();
    assert_eq!(reached.load(Ordering::Relaxed), 1000);

    let impatient =
        array.with_progress(|p| if p.done > 9 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
    assert!(matches!(impatient.fill(.., 1), Err(Error::Cancelled)));
    assert_eq!(chunk_keys(&array).len(), 9);
    assert!(matches!(impatient.read::<i32>(..), Err(Error::Cancelled)));
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_of_any_layout_are_written_broadcast_and_appended() {
    use zarr_array::ndarray::{Array1, Array2, ArrayD, Ix1, array, s};

    let table = made(ints([2, 3]).chunks([2, 2]));
    table.write_ndarray(.., &array![[1, 4], [2, 5], [3, 6]].t()).unwrap();
    table.write_ndarray((.., ..2), &array![7, 0, 8].slice(s![..;2])).unwrap();
    assert_eq!(table.append_ndarray(1, &array![[9], [10]]).unwrap(), 3..4);
    let all: Array2<i32> = table.read_ndarray(..).unwrap();
    assert_eq!(all, array![[7, 8, 3, 9], [7, 8, 6, 10]]);
    let column: Array1<i32> = table.read_ndarray((.., -1)).unwrap();
    assert_eq!(column, array![9, 10]);
    let point: ArrayD<i32> = table.read_ndarray((0, 0)).unwrap();
    assert_eq!(point.ndim(), 0);
    fails_with(table.read_ndarray::<i32, Ix1>(..), "the shape [2, 4]");
    fails_with(table.write_ndarray((0, ..2), &all), "but the values have [2, 4]");
    fails_with(table.append_ndarray(0, &all.t()), "the other axes must agree");
}

#[test]
fn values_that_were_read_go_only_into_their_own_type() {
    let make = |data_type| Array::builder([2], data_type).create(memory(), "").unwrap();
    let text = make(DataType::String);
    text.write(0, &["sea"]).unwrap();
    text.write_values(1, &text.read_raw(0).unwrap()).unwrap();
    assert_eq!(text.read::<String>(..).unwrap(), ["sea", "sea"]);
    let refused = make(DataType::Float32).write_values(.., &make(DataType::Int32).read_raw(..).unwrap());
    assert!(matches!(refused, Err(Error::Mismatch { .. })));
}
