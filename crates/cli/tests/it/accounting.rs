//! A job accounts for everything under its source, and so does `verify`.

use std::fs;

use grid_introspect::store::StoreExt;
use grid_introspect::{Array, DataType, Group, ZarrFormat};
use insta::assert_snapshot;

use crate::harness::Dir;

/// A group `in` with an array of four rows at `path`, whose last row is absent.
pub(crate) fn with_rows(path: &str) -> Dir {
    let dir = Dir::new();
    let builder = Array::builder([4, 4], DataType::UInt8).chunks([1, 4]).codecs([]);
    let rows = Group::create(dir.store("in"), "").unwrap().create_array(path, builder).unwrap();
    rows.write(0..3, &Vec::from_iter(1..=12_u8)).unwrap();
    dir
}

#[test]
fn arrays_below_a_folder_without_metadata_are_copied_imported_and_verified() {
    let dir = with_rows("B/3/0");
    for group in ["B", "B/3"] {
        fs::remove_file(dir.path(&format!("in/{group}/zarr.json"))).unwrap();
    }
    assert_eq!(dir.run("rechunk in out --chunks 4,2").stderr, "");
    dir.run("repo import in repo").ok();
    for copy in ["out", "repo"] {
        assert!(dir.run(&format!("verify in {copy}")).ok().contains("16 values in 1 array"));
    }
    assert_eq!(Group::open(dir.store("out"), "").unwrap().descendants().unwrap().len(), 3);

    Group::create(dir.store("empty"), "").unwrap();
    assert_snapshot!(dir.run("verify in empty"), @r"
    B: only in the first
    FAILED: 1 problem
    [exit 1]
    ");
    assert!(dir.run("verify empty empty").stderr.contains("holds no array, so no value was checked"));
}

#[test]
fn other_files_are_counted_and_named_or_copied() {
    let dir = with_rows("t");
    for key in ["ro-crate.json", "shapes/cells.parquet", "t/notes.txt", ".DS_Store", "t/c/._0"] {
        dir.write(&format!("in/{key}"), key);
    }
    let ran = dir.run("rechunk in out --json");
    let counts = ["source_documents", "source_objects", "absent_objects", "other_files"]
        .map(|kind| ran.json()[kind].clone());
    assert_eq!(counts, [2, 3, 1, 3]);
    assert!(
        ran.stderr.contains(
            "3 files that are not Zarr (in/ro-crate.json, in/shapes/cells.parquet, in/t/notes.txt)"
        )
    );
    assert!(dir.run("verify in out").stderr.contains("not checked: 3 files"));

    assert_eq!(dir.run("rechunk in skipped --other-files skip").stderr, "");
    assert_eq!(dir.run("rechunk in copied --other-files copy").stderr, "");
    dir.run("rechunk in copied --other-files copy --resume").ok();
    assert_eq!(dir.run("rechunk in skipped --other-files copy --resume").code, Some(1));
    let extra = |key: &String| !key.contains("/c/") && !key.ends_with("zarr.json");
    let extras = |name| Vec::from_iter(dir.store(name).keys("").unwrap().into_iter().filter(extra));
    assert_eq!(extras("skipped"), [""; 0]);
    assert_eq!(extras("copied"), ["ro-crate.json", "shapes/cells.parquet", "t/notes.txt"]);
    assert_eq!(fs::read(dir.path("copied/t/notes.txt")).unwrap(), b"t/notes.txt");
}

#[test]
fn chunks_under_another_separator_are_refused_by_every_command() {
    let dir = Dir::new();
    let builder = Array::builder([2, 2], DataType::UInt8).chunks([1, 2]).codecs([]).format(ZarrFormat::V2);
    builder.create(dir.store("in"), "").unwrap();
    dir.write("in/1/0", [3, 4]);
    for line in ["rechunk in out", "repo import in repo", "verify in"] {
        let ran = dir.run(line);
        assert!(ran.code == Some(1) && ran.to_string().contains("set \"dimension_separator\""), "{ran}");
    }
    assert!(Array::open(dir.store("out"), "").is_err());
}

#[cfg(unix)]
#[test]
fn a_link_to_a_missing_disk_is_never_fill() {
    for link in ["in/t/c", "in/t/c/1", "in/t"] {
        let dir = with_rows("t");
        fs::remove_dir_all(dir.path(link)).unwrap();
        std::os::unix::fs::symlink(dir.path("unmounted"), dir.path(link)).unwrap();
        for line in ["rechunk in out --chunks 4,1", "verify in", "repo import in repo"] {
            let ran = dir.run(line);
            assert!(ran.code == Some(1) && ran.to_string().contains("target is missing"), "{link}: {ran}");
        }
        assert_eq!(dir.run("read in/t").code, Some(1));
    }
}

#[test]
fn an_empty_file_in_place_of_a_folder_of_chunks_is_named() {
    let dir = with_rows("t");
    fs::remove_dir_all(dir.path("in/t/c/1")).unwrap();
    dir.write("in/t/c/1", "");
    for line in ["rechunk in out --chunks 4,2", "verify in"] {
        let ran = dir.run(line);
        assert!(ran.stderr.contains("1 file that is not Zarr (in/t/c/1)"), "{ran}");
    }
}

#[test]
fn a_finished_copy_of_a_source_that_has_changed_is_refused_with_the_difference() {
    let dir = with_rows("t");
    dir.run("rechunk in out --chunks 4,2").ok();
    Array::open(dir.store("in"), "t").unwrap().fill((1, 2), 99_u8).unwrap();
    let ran = dir.run("rechunk in out --chunks 4,2 --resume");
    assert!(
        ran.code == Some(1) && ran.stderr.contains("(t: the values differ at [1, 2]: 99 and 7)"),
        "{ran}"
    );
}

#[cfg(unix)]
#[test]
fn a_target_behind_a_broken_link_is_refused_as_that() {
    let dir = with_rows("t");
    std::os::unix::fs::symlink("nowhere", dir.path("out")).unwrap();
    let ran = dir.run("rechunk in out --chunks 4,2");
    assert!(ran.code == Some(1) && ran.stderr.contains("a link whose target is missing"), "{ran}");
}

#[test]
fn a_plain_chunk_of_the_wrong_length_is_not_moved_undecoded() {
    for bytes in [&[][..], &[1, 2], &[0; 5]] {
        let dir = with_rows("t");
        dir.write("in/t/c/1/0", bytes);
        let ran = dir.run("rechunk in out --shards 4,4");
        assert!(ran.code == Some(1) && ran.stderr.contains("in/t/c/1/0"), "{ran}");
        assert!(!dir.path("out/t/c").exists(), "a shard with a hole was stored");
        let ran = dir.run("repo import in repo");
        assert!(ran.code == Some(1) && ran.stderr.contains("in/t/c/1/0"), "{ran}");
    }
}

#[test]
fn after_a_repair_or_a_change_only_that_part_is_done_again() {
    let dir = with_rows("t");
    let job = "rechunk in out --chunks 1,2 --max-mem 12 --threads 1";
    let part = |index| dir.run(&format!("{job} --stage 0 --part {index}/4 --json"));
    dir.write("in/t/c/2/0", "bad");
    assert_eq!([0, 1, 2, 3].map(|index| part(index).code.unwrap()), [0, 0, 1, 0]);
    dir.write("in/t/c/2/0", [7; 4]);
    assert_eq!([0, 1, 2, 3].map(|index| part(index).json()["source_reads"].clone()), [0, 0, 1, 0]);

    fs::remove_file(dir.path("in/t/c/0/0")).unwrap();
    assert!(dir.run(&format!("{job} --finish")).stderr.contains("have changed since parts read them"));
    part(0).ok();
    dir.run(&format!("{job} --finish")).ok();
    dir.run("verify in out").ok();
}
