//! `zgrid repo`, and the other commands on a repository.

use grid_introspect::store::StoreExt;
use grid_introspect::{Array, DataType, Group, ZarrFormat};

use crate::harness::Dir;

/// Writes a dataset of these days, in which day `d` holds `10 d` and `10 d + 1`.
fn dataset(dir: &Dir, name: &str, days: std::ops::Range<i32>, units: &str) {
    let (group, len) = (Group::create(dir.store(name), "").unwrap(), days.len() as u64);
    let builder = |shape: &[u64]| Array::builder(shape, DataType::Int32).fill_value(-1).codecs([]);
    let t =
        group.create_array("t", builder(&[len, 2]).chunks([1, 2]).dimension_names(["time", "x"])).unwrap();
    t.write(.., &Vec::from_iter(days.clone().flat_map(|day| [10 * day, 10 * day + 1]))).unwrap();
    let time = builder(&[len]).chunks([100]).dimension_names(["time"]).attribute("units", units);
    group.create_array("time", time).unwrap().write(.., &Vec::from_iter(days)).unwrap();
    group.consolidate().unwrap();
}

fn imported() -> Dir {
    let dir = Dir::new();
    dataset(&dir, "in.zarr", 0..4, "days");
    dir.run("repo import in.zarr r").ok();
    dir
}

/// The commands with what they printed, less what differs from run to run.
fn transcript(dir: &Dir, lines: &[&str]) -> String {
    let steady = |word: &str| match word.trim_end_matches(',') {
        id if id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => word.replace(id, "ID"),
        time if time.len() == 20 && time.ends_with('Z') => "TIME".to_owned(),
        _ => word.to_owned(),
    };
    let all = String::from_iter(
        lines.iter().map(|line| format!("$ {line}\n{}\n", dir.run(line).to_string().trim_end())),
    );
    Vec::from_iter(all.lines().map(|line| Vec::from_iter(line.split(' ').map(steady)).join(" "))).join("\n")
}

#[test]
fn a_rolling_window() {
    let dir = Dir::new();
    dataset(&dir, "in.zarr", 0..4, "days");
    dataset(&dir, "new.zarr", 4..5, "days");
    insta::assert_snapshot!(transcript(&dir, &[
        "repo import in.zarr r",
        "repo tag r v1",
        "repo roll r --dim time --from new.zarr",
        "read r/time",
        "read r/t --select :,1",
        "read r/t --select :,1 --ref v1",
        "repo diff r",
        "repo shift r t --by time=1 -m Back",
        "repo shift r/t --by -2,0",
        "repo diff r v1 v1",
        "repo log r",
        "repo verify r",
    ]), @r"
    $ repo import in.zarr r
    Imported 2 arrays: 5 objects, 432 B
    Committed ID to main
    $ repo tag r v1
    Made tag v1 at ID
    $ repo roll r --dim time --from new.zarr
    Shifted 1 array and rewrote 1; time 3:4 holds new.zarr
    Committed ID to main
    $ read r/time
    1
    2
    3
    4
    $ read r/t --select :,1
    11
    21
    31
    41
    $ read r/t --select :,1 --ref v1
    1
    11
    21
    31
    $ repo diff r
    edited  /t     shifted by [-1, 0]; 1 chunk in [3:4, 0:2]
    edited  /time  1 chunk in [0:4]
    [exit 1]
    $ repo shift r t --by time=1 -m Back
    Shifted /t by [1, 0] elements
    Committed ID to main
    $ repo shift r/t --by -2,0
    Shifted /t by [-2, 0] elements
    Committed ID to main
    $ repo diff r v1 v1
    No differences
    $ repo log r
    ID  TIME  Shift /t by [-2, 0] elements (main)
    ID  TIME  Back
    ID  TIME  Roll: time 3:4 holds new.zarr
    ID  TIME  Import in.zarr (v1)
    ID  TIME  Create the repository
    $ repo verify r
    ok: checked 5 snapshots with 800 B of chunks
    ");
}

#[test]
fn branches_and_tags() {
    insta::assert_snapshot!(transcript(&imported(), &[
        "repo branch r trial",
        "repo roll r --dim time --by -1 --ref trial",
        "repo branch r",
        "verify r r --to-ref trial",
        "repo branch r main --reset --ref trial",
        "repo branch r trial --delete",
        "repo tag r main",
        "repo tag r v1 --ref mian",
        "repo branch r main -d",
    ]), @r#"
    $ repo branch r trial
    Made branch trial at ID
    $ repo roll r --dim time --by -1 --ref trial
    Shifted 1 array and rewrote 1; time 3:4 holds the fill value
    Committed ID to trial
    $ repo branch r
    main   ID
    trial  ID
    $ verify r r --to-ref trial
    t: the values differ at [0, 0]: 0 and 10
    time: the values differ at [0]: 0 and 1
    FAILED: 2 problems
    [exit 1]
    $ repo branch r main --reset --ref trial
    Moved branch main from ID to ID
    $ repo branch r trial --delete
    Deleted branch trial, which was at ID
    $ repo tag r main
    error: there is a branch "main" already; delete it, or choose another name
    [exit 1]
    $ repo tag r v1 --ref mian
    error: there is no branch, tag or snapshot "mian"; did you mean "main"?
    [exit 1]
    $ repo branch r main -d
    error: the branch "main" can't be deleted; reset it to another snapshot
    [exit 1]
    "#);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let dir = imported();
    dataset(&dir, "two.zarr", 4..6, "days");
    dataset(&dir, "hours.zarr", 4..5, "hours");
    let before = dir.store("").keys("").unwrap();
    insta::assert_snapshot!(transcript(&dir, &[
        "repo roll r --dim time --from hours.zarr",
        "repo roll r --dim time --by -1 --from two.zarr",
        "repo roll r --dim day --by -1",
        "repo shift r t --by 1",
        "repo shift r t --by day=1",
        "repo import two.zarr r",
        "repo import two.zarr two.zarr/r",
        "repo export r two.zarr",
        "repo export r r/copy",
        "repo init r/inner",
        "repo init in.zarr",
        "repo log in.zarr",
        "repo gc r/t",
        "repo gc r --expire 3m",
        "info r/tmie",
        "rechunk r --chunks time=-1 x=1",
        "info in.zarr --ref main",
        "rechunk r/t . --chunks 2,2 --overwrite",
        "rechunk r/t r/u --chunks 2,2 --stage 0 --part 0/2",
    ]), @r#"
    $ repo roll r --dim time --from hours.zarr
    error: hours.zarr/time has units "hours", but "time" needs "days"; write it with the repository's encoding
    [exit 1]
    $ repo roll r --dim time --by -1 --from two.zarr
    error: two.zarr/t has the shape [2, 2], but "t" needs [1, 2]; roll by its length, or give that as the new edges
    [exit 1]
    $ repo roll r --dim day --by -1
    error: no array under "/" has the dimension "day"; those there are ["time", "x"]
    [exit 1]
    $ repo shift r t --by 1
    error: "t" has 2 dimensions, but the shift is for 1; give one entry for each
    [exit 1]
    $ repo shift r t --by day=1
    error: the array has no dimension "day"; its names are ["time", "x"]
    [exit 1]
    $ repo import two.zarr r
    error: r holds data; replace it with --overwrite, or import to a path below
    [exit 1]
    $ repo import two.zarr two.zarr/r
    error: two.zarr and the repository two.zarr/r lie one in the other; give each a place of its own
    [exit 1]
    $ repo export r two.zarr
    error: two.zarr is not empty; export to a new place
    [exit 1]
    $ repo export r r/copy
    error: r/copy is in a repository; copy to it with `zgrid repo import`
    [exit 1]
    $ repo init r/inner
    error: there is a repository at r already; choose a place outside it
    [exit 1]
    $ repo init in.zarr
    error: in.zarr holds "zarr.json", and a repository needs an empty place; choose one, and import into it
    [exit 1]
    $ repo log in.zarr
    error: in.zarr is plain Zarr; copy it into a repository with `zgrid repo import`
    [exit 1]
    $ repo gc r/t
    error: this command takes a whole repository; name r, without "t"
    [exit 1]
    $ repo gc r --expire 3m
    error: invalid value '3m' for '--expire <AGE|DATE>': `m` could be minutes or months; write min or months

    For more information, try '--help'.
    [exit 2]
    $ info r/tmie
    error: r/tmie: no array or group here; did you mean "time"?
    [exit 1]
    $ rechunk r --chunks time=-1 x=1
    error: the target "x=1" looks like chunks; join those with commas and no space, or write ./x=1
    [exit 2]
    $ info in.zarr --ref main
    error: in.zarr is not in a repository, so it has no version "main"; leave the ref out
    [exit 1]
    $ rechunk r/t . --chunks 2,2 --overwrite
    error: . and the repository r lie one in the other; give each a place of its own
    [exit 1]
    $ rechunk r/t r/u --chunks 2,2 --stage 0 --part 0/2
    error: r/u: parts can't share a commit; write to a plain store, or use Dask from Python
    [exit 1]
    "#);
    assert_eq!(dir.store("").keys("").unwrap(), before);
}

#[test]
fn an_export_equals_its_import() {
    let dir = imported();
    let v2 = Array::builder([3 << 20], DataType::Int32).chunks([3 << 20]).format(ZarrFormat::V2).codecs([]);
    v2.create(dir.store("v2.zarr"), "").unwrap().write(..3, &[1, 2, 3]).unwrap();
    dir.write("v2.zarr/notes/read me.txt", "kept");
    dir.write("v2.zarr/7", "left by a shrink");
    dir.run("repo import v2.zarr old").ok();
    dir.run("repo import in.zarr/t r/deep/er/t").ok();
    for (repo, source) in [("r/deep/er/t", "in.zarr/t"), ("old", "v2.zarr")] {
        let (copy, source) = (repo.replace('/', "-") + ".zarr", dir.store(source));
        dir.run(&format!("repo export {repo} {copy}")).ok();
        let (copy, mut keys) = (dir.store(&copy), source.keys("").unwrap());
        keys.retain(|key| key != "7");
        assert_eq!(copy.keys("").unwrap(), keys);
        assert!(keys.iter().all(|key| copy.get(key, 1 << 30).unwrap() == source.get(key, 1 << 30).unwrap()));
    }
    dir.run("repo import in.zarr r --overwrite").ok();
    dir.run("repo export r all.zarr").ok();
    dir.run("verify all.zarr in.zarr").ok();
    assert!(Group::open(dir.store("all.zarr"), "").unwrap().metadata().is_consolidated());
}

#[test]
fn a_rechunk_in_place_is_one_commit() {
    let dir = imported();
    dir.run("repo tag r before").ok();
    assert!(dir.run("rechunk r/t r/t --chunks 4,1").stderr.contains("--overwrite"));
    let report = dir.run("rechunk r r --chunks time=-1,x=1 --overwrite --max-mem 16MiB --json").json();
    let log = dir.run("repo log r --json").json();
    assert_eq!((log.as_array().unwrap().len(), &log[0]["id"]), (3, &report["snapshot_id"]));
    assert_eq!(dir.run("info r/t --json").json()["chunks"].to_string(), "[4,1]");
    assert_eq!(dir.run("info r/t --json --ref before").json()["chunks"].to_string(), "[1,2]");
    dir.run("verify r in.zarr").ok();
    dir.run("rechunk r/t out.zarr --chunks 2,2 --ref before").ok();
    dir.run("verify out.zarr in.zarr/t").ok();
}

#[test]
fn collection_and_damage() {
    let dir = imported();
    dir.run("repo roll r --dim time --by -1").ok();
    let gc = |options: &str| dir.run(&format!("repo gc r --json {options}")).json();
    assert_eq!(gc("--expire 2001-02-03 --grace 0s")["snapshots_expired"], 0);
    assert_eq!(gc("--expire 0s --grace 0s --dry-run")["data_objects_deleted"], 1);
    assert_eq!(dir.store("r").keys("data").unwrap().len(), 2);
    assert!(dir.run("repo gc r --expire 0s --grace 0s").ok().contains("only the records of 2 expired"));
    assert_eq!(dir.run("repo log r --json -n 2").json()[1]["is_expired"], true);

    let [key] = &dir.store("r").keys("data").unwrap()[..] else { panic!("one object should be left") };
    dir.write(&format!("r/{key}"), [0; 404]);
    for ran in [dir.run("repo verify r"), dir.run("read r/time")] {
        assert!(
            ran.code == Some(1) && ran.to_string().contains(&format!("{key}: fails its checksum")),
            "{ran}"
        );
    }
}

#[test]
#[cfg(feature = "all")]
fn a_web_server_can_be_imported_from_and_can_serve_a_repository() {
    let dir = Dir::new();
    dataset(&dir, "in.zarr", 0..4, "days");
    let server = zgrid_testkit::Server::folder(dir.path(""));
    assert!(dir.run(&format!("repo import {}/in.zarr r", server.url())).ok().contains("2 arrays: 5 objects"));
    dir.run(&format!("verify in.zarr {}/r", server.url())).ok();
    assert_eq!(dir.run(&format!("read {}/r/t --select 3,1", server.url())).ok(), "31\n");
}

#[test]
fn a_shift_by_name_moves_every_axis_of_that_name() {
    let dir = Dir::new();
    let square = Array::builder([2, 2], DataType::Int32).chunks([1, 1]).dimension_names(["i", "i"]);
    square.create(dir.store("in.zarr"), "").unwrap().write(.., &[1, 2, 3, 4]).unwrap();
    dir.run("repo import in.zarr r").ok();
    dir.run("repo shift r --by (i=-1)").ok();
    assert_eq!(dir.run("read r").ok(), "4 0\n0 0\n");
}

#[test]
fn a_roll_refuses_another_grid_and_times_out_of_order() {
    let dir = Dir::new();
    let write = |name: &str, days, x: [f64; 2]| {
        dataset(&dir, name, days, "days since 2026-01-01");
        let builder = Array::builder([2], DataType::Float64).dimension_names(["x"]);
        builder.create(dir.store(name), "x").unwrap().write(.., &x).unwrap();
    };
    write("in.zarr", 0..4, [-0.1, 0.1]);
    write("flipped.zarr", 4..5, [0.1, -0.1]);
    write("today.zarr", 4..5, [-0.1_f32, 0.1].map(f64::from));
    Array::builder([1], DataType::Int32)
        .dimension_names(["time"])
        .create(dir.store("today.zarr"), "extra")
        .unwrap();
    dir.run("repo import in.zarr r").ok();
    let rolls =
        ["flipped", "today", "today"].map(|name| format!("repo roll r --dim time --from {name}.zarr"));
    insta::assert_snapshot!(transcript(&dir, &rolls.each_ref().map(String::as_str)), @r#"
    $ repo roll r --dim time --from flipped.zarr
    error: flipped.zarr/x differs from the coordinate "x": it has 0.1 at [0], not -0.1; put the new data on that grid
    [exit 1]
    $ repo roll r --dim time --from today.zarr
    Shifted 1 array and rewrote 1; time 3:4 (2026-01-05) holds today.zarr
    Committed ID to main
    warning: today.zarr/extra is left out, as the repository has no such array
    $ repo roll r --dim time --from today.zarr
    error: today.zarr/time doesn't go on from "time": 2026-01-05 would follow 2026-01-05; add each step once, and in order
    [exit 1]
    "#);
    assert_eq!(dir.run("read r/time").ok(), "1\n2\n3\n4\n");
}

#[test]
fn a_job_from_a_snapshot_runs_in_parts_and_resumes() {
    let dir = imported();
    dir.run("repo tag r v1").ok();
    dir.run("rechunk r/t copy --chunks 2,1 --stage 0 --part 0/2").ok();
    dir.run("repo shift r t --by -1,0").ok();
    assert!(dir.run("rechunk r/t copy --chunks 2,1 --resume").stderr.contains("has been rewritten since"));
    dir.run("rechunk r/t copy --chunks 2,1 --stage 0 --part 1/2 --ref v1").ok();
    dir.run("rechunk r/t copy --chunks 2,1 --resume --ref v1").ok();
    dir.run("verify in.zarr/t copy").ok();
}

#[test]
fn revert_undoes_a_commit_unless_a_later_one_builds_on_it() {
    let dir = Dir::new();
    let array = Array::builder([3], DataType::Int32).chunks([1]).create(dir.store("in"), "").unwrap();
    array.write(.., &[1, 2, 3]).unwrap();
    dir.run("repo init r").ok();
    dir.run("repo import in r/a").ok();
    dir.run("repo shift r a --by -1").ok();
    let read =
        |reference: &str| dir.run(&format!("read r/a --format json --ref {reference}")).json().to_string();
    let refused = dir.run("repo revert r main~1");
    assert!(refused.code == Some(1) && refused.stderr.contains("revert that one first"), "{refused}");
    assert!(dir.run("repo revert r").ok().starts_with("Reverted "));
    assert_eq!([read("main"), read("main~1")], ["[1,2,3]", "[2,3,0]"]);
}
