//! What every store must do.

use std::ops::ControlFlow;
use std::sync::{Arc, Barrier};

use zarr_array::store::{
    ByteRange, MemoryStore, Prefixed, PutMode, ReadOnly, Store, StoreErrorKind, StoreExt,
};

use super::{noise, open};

/// Objects for [`reads`] and [`listings`], with names that a careless store would escape or merge.
pub(super) fn objects() -> Vec<(&'static str, Vec<u8>)> {
    let names = ["a/c/0", "a/c/1", "a/zarr.json", "aa/x", "a.b", "té mp/50%41+#?&=;[~*]", "one"];
    let mut objects: Vec<_> =
        names.into_iter().zip(1..).map(|(key, n)| (key, noise(n * 1000, n as u64))).collect();
    objects.extend([("empty", Vec::new()), ("byte", vec![7]), ("zeros", vec![0; 200_000])]);
    objects
}

pub(super) fn fill(store: &dyn Store) {
    objects().iter().for_each(|(key, bytes)| store.put(key, bytes, PutMode::Replace).unwrap());
}

pub(super) fn reads(store: &dyn Store) {
    for (key, bytes) in objects() {
        let size = bytes.len() as u64;
        let cut = |start: u64, end: u64| &bytes[start.min(size) as usize..end.min(size) as usize];
        let spans = [
            (0, 1),
            (3, 900),
            (5, 5),
            (size / 2, size + 9),
            (size, size + 1),
            (size + 5, u64::MAX),
            (1, u64::MAX),
        ];
        let mut cases: Vec<_> =
            spans.map(|(start, end)| (ByteRange::Span(start..end), cut(start, end))).into();
        cases.extend(
            [0, 1, 1500, u64::MAX].map(|len| (ByteRange::Suffix(len), cut(size.saturating_sub(len), size))),
        );
        cases.push((ByteRange::Whole { limit: size }, &bytes));
        let reader = store.reader(key).unwrap();
        for (range, expected) in cases {
            let (mut direct, mut stepwise) = (b"kept".to_vec(), b"kept".to_vec());
            assert_eq!(store.read(key, range.clone(), &mut direct).unwrap(), Some(size), "{key} {range:?}");
            assert_eq!(reader.read(range.clone(), &mut stepwise).unwrap(), Some(size), "{key} {range:?}");
            assert!(direct == [b"kept", expected].concat() && stepwise == direct, "{key} {range:?}");
        }
        let mut part = vec![0; cut(2, 10).len()];
        assert_eq!(store.read_into(key, 2, &mut part).unwrap(), Some(size));
        assert_eq!(part, cut(2, 10));
        assert_eq!(store.stat(key).unwrap().unwrap().size, size);
    }
    let error = store.get("one", 6999).unwrap_err();
    assert_eq!((error.kind(), error.place()), (StoreErrorKind::TooLarge, &*store.describe("one")));
    for absent in ["none", "a/c/2", "on"] {
        for range in [
            ByteRange::Whole { limit: 9 },
            ByteRange::Span(0..0),
            ByteRange::Span(1..4),
            ByteRange::Suffix(4),
        ] {
            assert_eq!(store.read(absent, range, &mut Vec::new()).unwrap(), None);
        }
        assert_eq!(store.stat(absent).unwrap(), None);
    }
    for key in ["", "/one", "one/", "a//c", "../one", "a/../one", "./one", "o\0ne"] {
        assert_eq!(store.get(key, 9).unwrap_err().kind(), StoreErrorKind::Invalid, "{key:?}");
    }
}

pub(super) fn listings(store: &dyn Store) {
    let mut expected: Vec<_> =
        objects().into_iter().map(|(key, bytes)| (key.to_owned(), bytes.len() as u64)).collect();
    let mut listed = Vec::new();
    store
        .list_info("", &mut |key, info| {
            assert!(store.stat(key).unwrap().is_some(), "a visitor may use the store");
            listed.push((key.to_owned(), info.size));
            ControlFlow::Continue(())
        })
        .unwrap();
    expected.sort();
    listed.sort();
    assert_eq!(listed, expected);
    assert_eq!(store.keys("a").unwrap(), ["a/c/0", "a/c/1", "a/zarr.json"]);
    assert_eq!(store.keys("té mp").unwrap(), ["té mp/50%41+#?&=;[~*]"]);
    assert!(store.keys("none").unwrap().is_empty() && store.keys("one").unwrap().is_empty());
    assert_eq!(store.keys("..").unwrap_err().kind(), StoreErrorKind::Invalid);

    let (top, a) = (store.list_dir("").unwrap(), store.list_dir("a").unwrap());
    assert_eq!(top.folders, ["a", "aa", "té mp"]);
    assert_eq!(top.objects, ["a.b", "byte", "empty", "one", "zeros"]);
    assert_eq!((a.folders, a.objects), (vec!["c".to_owned()], vec!["zarr.json".to_owned()]));
    let mut visits = 0;
    let mut stop = |_: &str| {
        visits += 1;
        ControlFlow::Break(())
    };
    store.list("", &mut stop).unwrap();
    assert_eq!(visits, 1);
}

pub(super) fn refuses_writes(store: &dyn Store) {
    assert!(!store.is_writable());
    let writer = store.writer("new", PutMode::Replace).map(drop);
    for outcome in
        [store.put("new", b"", PutMode::Replace), writer, store.delete("one"), store.delete_prefix("a")]
    {
        assert_eq!(outcome.unwrap_err().kind(), StoreErrorKind::ReadOnly);
    }
}

fn writes(store: &dyn Store) {
    let get = |key| store.get(key, 99).unwrap();
    for mode in [PutMode::Create, PutMode::Replace, PutMode::Unpublished] {
        let before = get("w/pieces");
        let mut abandoned = store.writer("w/pieces", mode).unwrap();
        abandoned.append(b"lost").unwrap();
        drop(abandoned);
        assert_eq!(get("w/pieces"), before);

        let text = format!("{mode:?}");
        let mut writer = store.writer("w/pieces", mode).unwrap();
        text.as_bytes().chunks(3).for_each(|piece| writer.append(piece).unwrap());
        writer.finish().unwrap();
        store.put("w/whole", text.as_bytes(), mode).unwrap();
        assert_eq!((get("w/pieces"), get("w/whole")), (Some(text.clone().into()), Some(text.into())));
    }
    let again = store.writer("w/whole", PutMode::Create).unwrap().finish();
    for outcome in [store.put("w/whole", b"second", PutMode::Create), again] {
        assert_eq!(outcome.unwrap_err().kind(), StoreErrorKind::AlreadyExists);
    }
    assert_eq!(get("w/whole").unwrap(), b"Unpublished");
    assert_eq!(store.put("../out", b"", PutMode::Replace).unwrap_err().kind(), StoreErrorKind::Invalid);

    let reader = store.reader("w/whole").unwrap();
    let mut seen = Vec::new();
    reader.read(ByteRange::Span(0..2), &mut seen).unwrap();
    store.put("w/whole", b"Other bytes", PutMode::Replace).unwrap();
    match reader.read(ByteRange::Span(2..11), &mut seen) {
        Ok(_) => assert_eq!(seen, b"Unpublished"),
        Err(error) => assert_eq!((error.kind(), &seen[..]), (StoreErrorKind::Changed, &b"Un"[..])),
    }

    store.delete("w/whole").unwrap();
    store.delete("w/whole").unwrap();
    store.sync().unwrap();
    assert_eq!(store.keys("w").unwrap(), ["w/pieces"]);
}

fn one_creator_wins(store: &dyn Store) {
    const RIVALS: u8 = 8;
    for round in 0..10 {
        let (key, start) = (format!("log/{round}"), Barrier::new(RIVALS.into()));
        let create = |id: u8| {
            start.wait();
            let outcome = store.put(&key, &[id; 100], PutMode::Create);
            outcome.map(|()| id).map_err(|error| assert_eq!(error.kind(), StoreErrorKind::AlreadyExists)).ok()
        };
        let winners: Vec<_> = std::thread::scope(|scope| {
            let rivals: Vec<_> = (0..RIVALS).map(|id| scope.spawn(move || create(id))).collect();
            rivals.into_iter().filter_map(|rival| rival.join().unwrap()).collect()
        });
        assert_eq!(winners.len(), 1);
        assert_eq!(store.get(&key, 100).unwrap().unwrap(), [winners[0]; 100]);
    }
}

fn deletes_by_prefix(store: &dyn Store) {
    fill(store);
    store.delete_prefix("a").unwrap();
    store.delete_prefix("none").unwrap();
    store.delete_prefix("one").unwrap();
    assert_eq!(
        store.keys("").unwrap(),
        ["a.b", "aa/x", "byte", "empty", "one", "té mp/50%41+#?&=;[~*]", "zeros"]
    );
    store.delete_prefix("").unwrap();
    assert!(store.keys("").unwrap().is_empty());
}

/// Runs `test` on an empty store of each writable kind.
fn on_every_store(test: impl Fn(&dyn Store)) {
    let folder = tempfile::tempdir().unwrap();
    test(&MemoryStore::new());
    test(&Prefixed::new(Arc::new(MemoryStore::new()), "deep/down"));
    test(&*open(folder.path().join("new.zarr").to_str().unwrap(), &[]).unwrap());
    #[cfg(feature = "object-store")]
    test(&zarr_array::store::RemoteStore::new(Arc::new(
        zarr_array::store::object_store::memory::InMemory::new(),
    )));
    #[cfg(feature = "cloud")]
    if let Some(place) = zgrid_testkit::s3_place() {
        test(&*super::s3::open_at(&place, "odd %41 #?", &[]));
    }
}

#[test]
fn every_store_reads_and_lists() {
    on_every_store(|store| {
        fill(store);
        reads(store);
        listings(store);
    });
}

#[test]
fn every_store_writes() {
    on_every_store(writes);
}

#[test]
fn every_store_lets_one_creator_win() {
    on_every_store(one_creator_wins);
}

#[test]
fn deleting_a_prefix_spares_its_neighbours() {
    on_every_store(deletes_by_prefix);
}

/// The whole suite, and what only buckets have: uploads in parts, and writes on a condition.
#[cfg(feature = "cloud")]
fn passes_in_a_cloud(new_place: fn() -> zgrid_testkit::CloudPlace) {
    let reads_and_lists = |store: &dyn Store| {
        fill(store);
        reads(store);
        listings(store);
    };
    for test in
        [reads_and_lists, writes, one_creator_wins, deletes_by_prefix, uploads_parts, keeps_conditions]
    {
        let place = new_place();
        let options = place.options.iter().map(|(key, value)| (*key, value.as_str()));
        let options = Vec::from_iter(options.chain([("part_size", "5MiB")]));
        test(&*open(&format!("{}/odd %41 #?", place.location), &options).unwrap());
    }
}

#[cfg(feature = "cloud")]
fn uploads_parts(store: &dyn Store) {
    let bytes = noise((10 << 20) + 5, 3);
    let tag = store.put_tagged("shard", &bytes, PutMode::Replace).unwrap();
    let mut abandoned = store.writer("shard", PutMode::Replace).unwrap();
    abandoned.append(&bytes[1..6 << 20]).unwrap();
    drop(abandoned);
    assert!(store.get("shard", u64::MAX).unwrap().unwrap() == bytes);
    assert_eq!(store.stat("shard").unwrap().unwrap().tag, tag);
    assert_eq!(store.keys("").unwrap(), ["shard"]);
}

#[cfg(feature = "cloud")]
fn keeps_conditions(store: &dyn Store) {
    let first = store.put_tagged("k", b"first", PutMode::Create).unwrap().unwrap();
    let mut listed = Vec::new();
    let mut note = |_: &str, info: zarr_array::store::ObjectInfo| {
        listed.extend(info.tag);
        std::ops::ControlFlow::Continue(())
    };
    store.list_info("", &mut note).unwrap();
    assert_eq!(listed, [&*first]);
    store.put_if_match("k", b"second", &first).unwrap();
    assert_eq!(store.put_if_match("k", b"late", &first).unwrap_err().kind(), StoreErrorKind::Changed);

    store.put("run/fence", b"", PutMode::Create).unwrap();
    let fenced = store.fenced("run/fence").unwrap();
    fenced.put("k", b"third", PutMode::Unpublished).unwrap();
    store.delete("run/fence").unwrap();
    assert_eq!(fenced.put("k", b"late", PutMode::Replace).unwrap_err().kind(), StoreErrorKind::Changed);
    assert_eq!(store.get("k", 9).unwrap().unwrap(), b"third");
}

#[cfg(feature = "cloud")]
#[test]
fn the_suite_passes_on_a_stand_in_for_google() {
    passes_in_a_cloud(zgrid_testkit::CloudPlace::google);
}

#[cfg(feature = "cloud")]
#[test]
#[ignore = "`cargo xtask azurite` runs it"]
fn the_suite_passes_on_azurite() {
    passes_in_a_cloud(zgrid_testkit::CloudPlace::azurite);
}

#[test]
fn a_read_only_view_reads_and_refuses() {
    let inner = Arc::new(MemoryStore::new());
    fill(&*inner);
    let store = ReadOnly::new(inner);
    refuses_writes(&store);
    reads(&store);
    listings(&store);
}
