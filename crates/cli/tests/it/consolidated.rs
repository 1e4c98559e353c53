//! Whatever a command puts in a group, readers of its consolidated metadata see.

use std::sync::Arc;

use grid_introspect::repo::Repository;
use grid_introspect::store::{self, Store};
use grid_introspect::{Array, DataType, Group, GroupMetadata, Node, ZarrFormat};
use insta::assert_snapshot;

use crate::harness::Dir;

/// The paths in a group's summary, which must agree with what is stored.
#[track_caller]
fn summarised(dir: &Dir, name: &str) -> Vec<String> {
    let group = Group::open(dir.store(name), "").unwrap();
    let summary = group.metadata().consolidated().unwrap();
    let mut stored = Vec::from_iter(group.descendants().unwrap().into_iter().map(|(path, _)| path));
    stored.sort();
    assert_eq!(Vec::from_iter(summary.keys().cloned()), stored);
    for (path, node) in summary {
        if let Ok(array) = group.array(&path) {
            assert_eq!(node.unwrap(), Node::Array(array).metadata());
        }
    }
    stored
}

fn group(dir: &Dir, name: &str, format: ZarrFormat) {
    let group = Node::create(dir.store(name), "", GroupMetadata::new(format).into(), false).unwrap();
    let group = group.into_group().unwrap();
    group.create_array("t", Array::builder([4], DataType::Int32)).unwrap().fill(.., 7).unwrap();
    group.consolidate().unwrap();
}

#[test]
fn a_group_that_is_copied_into_another_is_listed_with_its_members() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let (dir, number) = (Dir::new(), format.number());
        group(&dir, "in", format);
        group(&dir, "all", format);
        dir.run(&format!("rechunk in all/a/b --zarr-format {number}")).ok();
        dir.run("repo import in r/g").ok();
        dir.run("repo export r/g all/c/d").ok();
        assert_eq!(summarised(&dir, "all"), ["a", "a/b", "a/b/t", "c", "c/d", "c/d/t", "t"]);
    }
}

#[test]
fn a_member_of_the_other_version_is_refused() {
    let dir = Dir::new();
    group(&dir, "old", ZarrFormat::V2);
    group(&dir, "new", ZarrFormat::V3);
    dir.run("repo import new r").ok();
    let lines = ["rechunk old/t old/u", "repo export r old/a/b", "repo import old r/old"];
    assert_snapshot!(lines.map(|line| dir.run(line).to_string()).join("\n"), @r"
    error: old: readers of this Zarr v2 group would miss a v3 member; use v2, or a place outside it
    [exit 1]
    error: old: readers of this Zarr v2 group would miss a v3 member; use v2, or a place outside it
    [exit 1]
    error: r: readers of this Zarr v3 group would miss a v2 member; use v3, or a place outside it
    [exit 1]
    ");
    assert!(!dir.path("old/u").exists() && !dir.path("old/a").exists());
}

#[test]
fn a_plain_copy_of_a_repository_has_summaries_that_follow_updates() {
    for number in [2, 3] {
        let dir = Dir::new();
        let session = Repository::create(dir.store("r")).unwrap().writable_session("main").unwrap();
        let create = |path| Array::builder([4], DataType::Int32).create(session.store(), path).unwrap();
        let (kept, _) = (create("sea/t"), create("land/deep/t"));
        let update = |number| dir.run(&format!("rechunk r copy --chunks 2 --update --zarr-format {number}"));
        session.commit("Two arrays").unwrap();
        update(number).ok();
        assert_eq!(summarised(&dir, "copy"), ["land", "land/deep", "land/deep/t", "sea", "sea/t"]);

        Group::open(dir.store("copy"), "sea").unwrap().consolidate().unwrap();
        kept.append(0, &[1]).unwrap();
        session.delete_node("land").unwrap();
        session.commit("A day more, a group less").unwrap();
        assert!(update(5 - number).stderr.contains(&format!("update it with --zarr-format {number}")));
        update(number).ok();
        assert_eq!(summarised(&dir, "copy"), ["sea", "sea/t"]);
        assert_eq!(summarised(&dir, "copy/sea"), ["t"]);
        dir.run("verify r copy").ok();
    }
}

/// Starts a job for each of eight variables at once, and checks that the group's summary lists them all.
fn race_into(dir: &Dir, location: &str, store: Arc<dyn Store>, options: &[String], format: ZarrFormat) {
    let all = Node::create(store.clone(), "", GroupMetadata::new(format).into(), true).unwrap();
    all.into_group().unwrap().consolidate().unwrap();
    let names = Vec::from_iter((0..8).map(|nth| format!("v{nth}")));
    std::thread::scope(|scope| {
        for name in &names {
            let line = format!(
                "rechunk in/t {location}/{name} --zarr-format {} {}",
                format.number(),
                options.join(" ")
            );
            scope.spawn(move || drop(dir.run(&line).ok().to_owned()));
        }
    });
    let summary = Group::open(store, "").unwrap().metadata().consolidated().unwrap();
    assert_eq!(Vec::from_iter(summary.into_keys()), names);
}

#[test]
fn jobs_that_end_at_once_are_all_listed() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let dir = Dir::new();
        group(&dir, "in", format);
        for _ in 0..4 {
            race_into(&dir, "all", dir.store("all"), &[], format);
        }
        if let Some(place) = zgrid_testkit::s3_place() {
            let bucket = store::open(&place.location, &place.options().into_iter().collect()).unwrap();
            race_into(&dir, &place.location, bucket, &place.arguments(), format);
        }
    }
}
