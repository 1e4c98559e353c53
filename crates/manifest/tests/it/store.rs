//! A session against a plain store.

use std::sync::Arc;

use zarr_array::store::{ByteRange, MemoryStore, PutMode, Store, StoreErrorKind, StoreExt};
use zarr_manifest::Repository;
use zarr_meta::ChunkKeyEncoding;

use crate::{assert_says, bytes_under, counting, ints, main_of, repo, values};

#[test]
fn any_key_holds_any_bytes() {
    let repo = repo();
    let session = main_of(&repo);
    let items = [
        ("foo", &b"\x01"[..]),
        ("c/0", b""),
        ("zarr.json", b"not JSON"),
        ("a/zarr.json", b""),
        ("é #?/.zarray", b"{}"),
    ];
    items.iter().for_each(|(key, bytes)| session.put(key, bytes, PutMode::Create).unwrap());
    assert_eq!(session.put("foo", b"", PutMode::Create).unwrap_err().kind(), StoreErrorKind::AlreadyExists);
    assert_eq!(session.put("a/../b", b"", PutMode::Replace).unwrap_err().kind(), StoreErrorKind::Invalid);
    let reader = repo.readonly_session(session.commit("odd keys").unwrap()).unwrap();
    items.iter().for_each(|(key, bytes)| assert_eq!(reader.get(key, 9).unwrap().as_deref(), Some(*bytes)));
    for refused in [reader.put("foo", b"", PutMode::Create), reader.delete("x"), reader.delete_prefix("")] {
        assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::ReadOnly);
    }
}

#[test]
fn ranges_of_values_of_every_size() {
    let (repo, mut random) = (repo(), fastrand::Rng::with_seed(3));
    let session = main_of(&repo);
    for len in [1, 128, 129, 16383, 16384, 16385, 32768, 131072, 131073, 262144, 300_000] {
        let mut bytes = vec![0; len];
        random.fill(&mut bytes);
        session.put("whole", &bytes, PutMode::Replace).unwrap();
        let mut writer = session.writer("pieces", PutMode::Replace).unwrap();
        bytes.chunks(random.usize(1000..40_000)).for_each(|piece| writer.append(piece).unwrap());
        writer.finish().unwrap();
        let mut check = |store: &dyn Store| {
            for key in ["whole", "pieces"] {
                assert!(store.get(key, len as u64).unwrap().unwrap() == bytes);
                assert_eq!(store.get(key, len as u64 - 1).unwrap_err().kind(), StoreErrorKind::TooLarge);
                for _ in 0..8 {
                    let (start, mut out) = (random.usize(..=len), vec![7]);
                    let end = random.usize(start..len + 9);
                    let size =
                        store.reader(key).unwrap().read(ByteRange::Span(start as u64..end as u64), &mut out);
                    assert!(
                        size.unwrap() == Some(len as u64)
                            && out[0] == 7
                            && out[1..] == bytes[start..end.min(len)]
                    );
                }
            }
        };
        check(&session);
        check(&repo.readonly_session(session.commit("values").unwrap()).unwrap());
    }
}

#[test]
fn copies_in_any_order_list_like_a_plain_store() {
    let plain: Arc<dyn Store> = Arc::new(MemoryStore::new());
    let encodings =
        [ChunkKeyEncoding::DEFAULT, ChunkKeyEncoding::DEFAULT_DOTTED, ChunkKeyEncoding::V2_NESTED];
    for (path, encoding) in ["g/a", "g/a.b", "g0"].into_iter().zip(encodings) {
        let array =
            ints(&[3, 2, 2]).chunks([1, 1, 1]).key_encoding(encoding).create(plain.clone(), path).unwrap();
        array.fill(1.., 5).unwrap();
    }
    ints(&[]).create(plain.clone(), "scalar").unwrap().fill(.., 5).unwrap();
    plain.put("g/a/c/notes", b"stray", PutMode::Replace).unwrap();
    let (mut keys, repo) = (plain.keys("").unwrap(), repo());
    fastrand::Rng::with_seed(2).shuffle(&mut keys);
    let session = main_of(&repo);
    for (nth, key) in keys.iter().enumerate() {
        session.put(key, &plain.get(key, 1 << 20).unwrap().unwrap(), PutMode::Replace).unwrap();
        if nth == keys.len() / 2 {
            session.commit("half").unwrap();
        }
    }
    let prefixes = [
        "g/a/c/1/0/0",
        "g/a/c/2/1",
        "g/a/c/0",
        "g/a/c/9",
        "g0/1",
        "g/a/c",
        "g/a.b",
        "scalar",
        "g/a",
        "g0",
        "g",
        "",
    ];
    for deleted in prefixes {
        for prefix in prefixes {
            assert_eq!(
                session.keys(prefix).unwrap(),
                plain.keys(prefix).unwrap(),
                "{prefix} before {deleted}"
            );
            assert_eq!(
                session.list_dir(prefix).unwrap(),
                plain.list_dir(prefix).unwrap(),
                "{prefix} before {deleted}"
            );
        }
        session.delete_prefix(deleted).unwrap();
        plain.delete_prefix(deleted).unwrap();
    }
}

#[test]
fn chunks_that_came_first_move_with_their_array() {
    let session = main_of(&repo());
    session.put("a/c/1", &7i32.to_le_bytes(), PutMode::Replace).unwrap();
    session.put("a/c/2", &8i32.to_le_bytes(), PutMode::Replace).unwrap();
    let document = ints(&[2]).chunks([1]).codecs([]).metadata().unwrap().to_json().to_string();
    session.put("a/zarr.json", document.as_bytes(), PutMode::Replace).unwrap();
    session.shift_array("a", &[-1]).unwrap();
    assert_eq!(values(&session, "a"), [7, -1]);
    assert_says(session.put("a/c/2", b"late", PutMode::Replace), "a/c/2: this chunk lies outside its array");
    assert_says(session.put("a/b/zarr.json", document.as_bytes(), PutMode::Replace), "one in the other");
    assert_says(session.put("zarr.json", document.as_bytes(), PutMode::Replace), "one in the other");
}

#[test]
fn threads_write_and_commit_at_once() {
    // A store that wants many requests in flight, so that uploads and node reads overlap too.
    let (store, mut profile) =
        (zgrid_testkit::FaultyStore::in_memory(), zarr_array::store::Profile::default());
    profile.requests = 8;
    let repo = Repository::create(store.set_profile(profile).shared()).unwrap();
    let session = main_of(&repo);
    session.set_memory(16 << 10);
    ints(&[400]).chunks([1]).create(session.store(), "a").unwrap();
    let content = |chunk: usize| vec![chunk as u8; 1 + chunk * 53];
    std::thread::scope(|scope| {
        for first in 0..4 {
            let session = &session;
            scope.spawn(move || {
                for chunk in (first..400).step_by(4) {
                    session.put(&format!("a/c/{chunk}"), &content(chunk), PutMode::Replace).unwrap();
                    if chunk % 101 == 0 {
                        session.commit(zarr_manifest::CommitOptions::new("some").allow_empty(true)).unwrap();
                    }
                }
            });
        }
    });
    let id = session.commit(zarr_manifest::CommitOptions::new("all").allow_empty(true)).unwrap();
    let reader = repo.readonly_session(id).unwrap();
    assert!(
        (0..400).all(|chunk| reader.get(&format!("a/c/{chunk}"), 1 << 20).unwrap() == Some(content(chunk)))
    );
}

#[test]
fn a_linked_value_is_stored_once() {
    let repo = repo();
    let first = main_of(&repo);
    counting(&first, "a", ints(&[100]).codecs([]));
    first.commit("a").unwrap();
    let (stored, before) =
        (first.stored_value("a/c/0").unwrap().unwrap(), bytes_under(&**repo.store(), "data"));
    let second = main_of(&repo);
    ints(&[100]).codecs([]).create(second.store(), "b").unwrap();
    second.link("b/c/0", &stored).unwrap();
    second.commit("b").unwrap();
    assert_eq!((values(&second, "b"), bytes_under(&**repo.store(), "data")), (values(&first, "a"), before));
    assert_says(main_of(&crate::repo()).link("b", &stored), "same `Repository`");
}

#[test]
fn a_repository_needs_a_place_of_its_own() {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    assert_says(Repository::open(store.clone()), "no repository at memory://");
    store.put("zarr.json", b"{}", PutMode::Replace).unwrap();
    assert_says(Repository::open_or_create(store.clone()), "needs an empty place");
    store.delete("zarr.json").unwrap();
    assert!(!Repository::exists(&*store).unwrap());
    let first = Repository::open_or_create(store.clone()).unwrap().resolve("main").unwrap();
    assert_says(Repository::create(store.clone()), "already");
    assert_eq!(Repository::open_or_create(store).unwrap().resolve("main").unwrap(), first);
}

#[test]
fn the_last_element_of_a_ragged_shard_reads_back() {
    let repo = repo();
    let session = main_of(&repo);
    counting(&session, "a", ints(&[11]).chunks([2]).shards([10]));
    let reader = repo.readonly_session(session.commit("ragged").unwrap()).unwrap();
    assert_eq!(crate::open(&reader, "a").get::<i32>(10).unwrap(), 10);
}
