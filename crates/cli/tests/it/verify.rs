//! `zgrid verify`

use grid_introspect::array::Array;
use grid_introspect::{CodecSpec, DataType};
use insta::assert_snapshot;

use crate::harness::Dir;

/// The same values in `rows/t` and in `columns/t`.
fn twins() -> (Dir, Array) {
    let dir = Dir::new();
    let [_, columns] = [("rows", [1, 4]), ("columns", [3, 1])].map(|(name, chunks)| {
        let builder = Array::builder([3, 4], DataType::UInt8).chunks(chunks).codecs([CodecSpec::crc32c()]);
        let array = builder.create(dir.store(name), "t").unwrap();
        array.write(.., &Vec::from_iter(1..=12u8)).unwrap();
        array
    });
    (dir, columns)
}

#[test]
fn sound_and_equal_data_passes() {
    let (dir, _) = twins();
    assert_snapshot!(dir.run("verify rows"), @"ok: decoded 3 stored chunks (24 B) in 1 array");
    assert_snapshot!(dir.run("verify rows columns"), @"ok: the same 12 values in 1 array");
    assert_snapshot!(dir.run("verify rows/t columns/t --max-mem 8"), @"ok: the same 12 values in 1 array");
}

#[test]
fn differences_are_named() {
    let (dir, columns) = twins();
    columns.fill((2, 1), 0u8).unwrap();
    Array::builder([], DataType::Bool).create(dir.store("columns"), "odd\x1b[2J").unwrap();
    assert_snapshot!(dir.run("verify rows columns"), @r"
    odd\u{1b}[2J: only in the second
    t: the values differ at [2, 1]: 10 and 0
    FAILED: 2 problems
    [exit 1]
    ");
    assert_snapshot!(dir.run("verify rows/t columns"), @r"
    one is an array, and the other a group
    FAILED: 1 problem
    [exit 1]
    ");
}

#[test]
fn every_bad_chunk_is_named_with_one_location_or_two() {
    let (dir, _) = twins();
    dir.write("rows/t/c/0/0", "12345678");
    dir.write("rows/t/c/2/0", "");
    for line in ["verify rows", "verify columns rows"] {
        let transcript = dir.run(line).to_string();
        let places: Vec<_> = transcript.lines().map(|line| line.split(':').next().unwrap()).collect();
        assert_eq!(places, ["rows/t/c/0/0", "rows/t/c/2/0", "FAILED", "[exit 1]"], "{transcript}");
    }
}

#[test]
fn a_missing_location_is_an_error() {
    assert_snapshot!(twins().0.run("verify rows nowhere"), @r"
    error: nowhere: no array or group here; check the path
    [exit 1]
    ");
}
