//! `zgrid check`

use grid_introspect::meta::json::{self, json};
use grid_introspect::{Array, DataType};
use insta::assert_snapshot;

use crate::harness::Dir;

fn sharded() -> Dir {
    let dir = Dir::new();
    let array = Array::builder([100, 40], DataType::Int8).chunks([10, 10]).shards([60, 20]);
    array.dimension_names(["time", "x"]).create(dir.store("a"), "").unwrap();
    dir
}

#[test]
fn writers_on_shard_boundaries_are_safe() {
    assert_snapshot!(sharded().run("check a time=:60 60:,:20 60:70,25"), @r"safe: among 3 writers, no two touch the same shard");
    assert_snapshot!(sharded().run("check a --chunks -1,20"), @r"safe: among 2 writers, no two touch the same shard");
}

#[test]
fn collisions_come_with_the_nearest_aligned_cuts() {
    assert_snapshot!(sharded().run("check a 0:50 50:100 90:,30:"), @r"
    unsafe: among 3 writers, some touch the same shard, so data could be lost

    region          and region       shared shards   shared elements
    [0:50, 0:40]    [50:100, 0:40]   c/0/0 to c/0/1
    [50:100, 0:40]  [90:100, 30:40]  c/1/1           [90:100, 30:40]

    axis  cut at  splits shard  nearest aligned cuts
    time      50             0  0 or 60
    time      90             1  60 or 100
    x         30             1  20 or 40
    [exit 1]
    ");
    assert_snapshot!(sharded().run("check a --chunks 25,40 --limit 2"), @r"
    unsafe: among 4 writers, some touch the same shard, so data could be lost

    axis  cut at  splits shard  nearest aligned cuts
    time      25             0  0 or 60
    time      50             0  0 or 60

    There are more; raise --limit to list them.
    [exit 1]
    ");
}

#[test]
fn json_keeps_the_exit_code() {
    let ran = sharded().run("check a 0:50,:20 50:,:20 --json");
    let expected = json!({
        "is_safe": false,
        "collisions": [{"regions": [0, 1], "chunks": [[0, 1], [0, 1]], "overlap": null}],
        "cuts": [{"axis": 0, "at": 50, "chunk": 0, "below": 0, "above": 60}],
        "is_complete": true,
    });
    assert_eq!((json::parse(&ran.stdout).unwrap(), ran.code), (expected, Some(1)));
}

#[test]
fn a_closed_pipe_does_not_turn_the_verdict() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let dir = sharded();
    let output = dir.command().args(["check", "a", "0:5", "5:9"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}

#[test]
fn a_region_must_be_a_box_within_the_array() {
    assert_snapshot!(sharded().run("check a 0:10 ::2"), @r"
    error: region 2: it has steps or gaps; give a box such as 0:10,5:20
    [exit 1]
    ");
    assert_snapshot!(sharded().run("check a 0:101"), @r#"
    error: region 1: on axis 0 ("time") of length 100, a range that reaches 101 is out of bounds; leave that end open
    [exit 1]
    "#);
}
