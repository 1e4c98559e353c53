//! Folders, and the spelling of locations.

use std::fs;
use std::process::Stdio;

use zarr_array::store::{ByteRange, LocalStore, PutMode, Store, StoreErrorKind, StoreExt};

use super::{child, child_input, noise, open};

#[test]
fn a_killed_writer_leaves_the_old_object_or_the_new() {
    let versions = [noise(1 << 20, 1), noise(1 << 19, 2)];
    if let Some(folder) = child_input() {
        let store = LocalStore::new(folder);
        for bytes in versions.iter().cycle().take(20_000) {
            store.put("c/0", bytes, PutMode::Replace).unwrap();
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path());
    for reads in 0..5 {
        store.put("c/0", &versions[1], PutMode::Replace).unwrap();
        let mut writer = child(folder.path().to_str().unwrap()).stdout(Stdio::null()).spawn().unwrap();
        while store.stat("c/0").unwrap().unwrap().size == versions[1].len() as u64 {
            assert!(writer.try_wait().unwrap().is_none(), "the writer ended before it was seen at work");
        }
        // A reader sees whole objects too, and its reads move the moment of the kill.
        for _ in 0..reads {
            assert!(versions.contains(&store.get("c/0", u64::MAX).unwrap().unwrap()));
        }
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert!(versions.contains(&store.get("c/0", u64::MAX).unwrap().unwrap()));
        assert_eq!(store.keys("").unwrap(), ["c/0"]);
    }
    let mut unfinished = store.writer("c/1", PutMode::Replace).unwrap();
    unfinished.append(b"half").unwrap();
    store.discard_unfinished("").unwrap();
    assert_eq!(fs::read_dir(folder.path().join("c")).unwrap().count(), 1);
    assert!(unfinished.finish().is_err());
}

#[test]
fn a_file_is_replaced_while_it_is_being_read() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path());
    store.put("run/fence", b"", PutMode::Create).unwrap();
    for writer in [&store, &*store.fenced("run/fence").unwrap()] as [&dyn Store; 2] {
        writer.put("c/0", b"old bytes", PutMode::Replace).unwrap();
        let (reader, mut seen) = (store.reader("c/0").unwrap(), Vec::new());
        reader.read(ByteRange::Span(0..3), &mut seen).unwrap();
        writer.put("c/0", b"new", PutMode::Replace).unwrap();
        writer.sync().unwrap();
        reader.read(ByteRange::Span(3..9), &mut seen).unwrap();
        assert_eq!((seen, store.get("c/0", 9).unwrap().unwrap()), (b"old bytes".into(), b"new".into()));
    }
}

#[test]
fn a_folder_without_objects_makes_way_and_one_with_an_object_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path());
    for name in ["put", "moved", "full"] {
        fs::create_dir_all(folder.path().join(name).join("0/1")).unwrap();
        fs::write(folder.path().join(name).join("0/.zgrid-draft-left"), "half").unwrap();
    }
    store.put("full/0/1/2", b"old", PutMode::Replace).unwrap();
    store.put("new/0", b"new", PutMode::Replace).unwrap();

    assert!(store.put("full", b"new", PutMode::Replace).is_err() && store.rename("new", "full").is_err());
    store.put("put", b"new", PutMode::Replace).unwrap();
    assert!(store.rename("new", "moved").unwrap());
    assert_eq!(store.keys("").unwrap(), ["full/0/1/2", "moved/0", "put"]);
}

#[test]
fn a_folder_that_is_not_made_yet_knows_its_free_space() {
    let folder = tempfile::tempdir().unwrap();
    let free = LocalStore::new(folder.path().join("not/yet")).free_space().unwrap();
    assert!((1..1 << 60).contains(&free), "{free}");
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_never_deleted_through() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let [store, outside] = ["store", "outside"].map(|name| LocalStore::new(folder.path().join(name)));
    outside.put("0", b"far", PutMode::Replace).unwrap();
    store.put("a/zarr.json", b"{}", PutMode::Replace).unwrap();
    symlink(outside.root(), store.root().join("a/c")).unwrap();
    symlink(store.root(), store.root().join("a/loop")).unwrap();
    symlink("gone", store.root().join("a/broken")).unwrap();

    assert_eq!(store.keys("").unwrap(), ["a/broken", "a/c/0", "a/zarr.json"]);
    assert_eq!(store.canonical("a/c/new/1"), outside.canonical("new/1"));
    assert!(store.get("a/broken", 9).unwrap_err().to_string().contains("link whose target is missing"));
    store.delete_prefix("a").unwrap();
    assert_eq!(outside.keys("").unwrap(), ["0"]);
}

#[test]
fn a_path_may_be_a_file_url() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    open(&format!("{path}/sea ice%41/"), &[]).unwrap().put("k", b"v", PutMode::Replace).unwrap();
    assert_eq!(fs::read(folder.path().join("sea ice%41/k")).unwrap(), b"v");
    for start in ["file://", "FILE://localhost"] {
        assert_eq!(open(&format!("{start}{path}/sea%20ice%2541"), &[]).unwrap().keys("").unwrap(), ["k"]);
    }
}

#[test]
fn a_bad_location_names_its_fault() {
    for (location, fault) in [
        ("", "is empty"),
        ("ftp://me:hunter2@host/x", "ftp://host/x: this kind of URL is unknown"),
        ("zip::s3://bucket/x", "this kind of URL is unknown"),
        ("s3:/bucket/x", "two slashes"),
        ("no/such.zip", "no/such.zip: there is no such archive"),
    ] {
        let error = open(location, &[]).unwrap_err();
        assert!(error.kind() == StoreErrorKind::Invalid && error.to_string().contains(fault), "{error}");
    }
}
