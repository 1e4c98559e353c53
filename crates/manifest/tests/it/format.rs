//! The stored format. `tests/v1.repo` was written by version 1, and must stay readable for good.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use zarr_array::store::{LocalStore, MemoryStore, PutMode, Store, StoreExt};
use zarr_manifest::{CommitOptions, Error, Repository};

use crate::{assert_says, counting, ints, main_of, no_grace, open, values_at};

fn fixture() -> LocalStore {
    LocalStore::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v1.repo"))
}

fn large() -> Vec<u8> {
    (0..40_000u32).map(|at| (at % 251) as u8).collect()
}

/// Uses every part of the format: trees with branches and clips, every kind of value, an expiry, a horizon,
/// and refs that differ from a checkpoint.
fn write(store: Arc<dyn Store>) {
    let repo = Repository::create(store).unwrap();
    let session = main_of(&repo);
    let commit = |message: &str, day: u64| {
        let metadata = [("day".to_owned(), day.into())].into_iter().collect();
        let time = UNIX_EPOCH + Duration::from_secs(day * 86_400);
        session.commit(CommitOptions::new(message).time(time).metadata(metadata)).unwrap()
    };
    counting(&session, "grid", ints(&[30, 20]).chunks([1, 1]).codecs([]));
    commit("expired", 1);
    counting(&session, "g/months", ints(&[90]).chunk_edges([[31, 28, 31]]).codecs([]));
    counting(&session, "g/shards", ints(&[100]).chunks([10]).shards([40]).format(zarr_array::ZarrFormat::V3));
    session.put("large.bin", &large(), PutMode::Replace).unwrap();
    let filled = commit("filled", 2);
    session.shift_array("grid", &[3, -2]).unwrap();
    session.shift_array("g/months", &[-1]).unwrap();
    commit("shifted", 3);
    open(&session, "grid").fill((0, 0), 7).unwrap();
    commit("written", 4);
    repo.garbage_collect(&no_grace().expire_older_than(UNIX_EPOCH + Duration::from_secs(2 * 86_400)))
        .unwrap();
    (0..17).for_each(|nth| _ = repo.create_tag(&format!("v{nth}"), filled).unwrap());
    repo.delete_tag("v0").unwrap();
}

fn check(store: Arc<dyn Store>) {
    let repo = Repository::open(store).unwrap();
    assert_eq!((repo.verify().unwrap().problems, repo.tags().unwrap().len()), ([].into(), 16));
    let history: Vec<_> = repo.ancestry("main").unwrap().map(Result::unwrap).collect();
    let states = history.iter().map(|info| (info.message.as_str(), info.is_expired));
    assert_eq!(
        Vec::from_iter(states)[..4],
        [("written", false), ("shifted", false), ("filled", false), ("expired", true)]
    );
    assert_eq!(
        (history[0].time, &history[0].metadata["day"]),
        (UNIX_EPOCH + Duration::from_secs(4 * 86_400), &4.into())
    );
    assert_eq!(values_at(&repo, "v1", "grid"), Vec::from_iter(0..600));
    let shifted = (0..600).map(|at| if at >= 60 && at % 20 < 18 { at - 58 } else { -1 });
    assert_eq!(values_at(&repo, history[1].id, "grid"), Vec::from_iter(shifted.clone()));
    assert_eq!(values_at(&repo, "main", "grid"), Vec::from_iter([7].into_iter().chain(shifted.skip(1))));
    assert_eq!(values_at(&repo, "main", "g/months"), Vec::from_iter((31..90).chain([-1; 31])));
    assert_eq!(values_at(&repo, "main", "g/shards"), Vec::from_iter(0..100));
    assert!(repo.readonly_session("main").unwrap().get("large.bin", 1 << 20).unwrap() == Some(large()));
    assert_eq!(repo.diff("v1", "main").unwrap().arrays[1].shift, [3, -2]);
}

/// Takes a `uint` of the format off the front.
fn uint(bytes: &mut &[u8]) -> Option<usize> {
    let (number, rest) = bytes.split_at(bytes.iter().take(9).position(|byte| *byte < 0x80)? + 1);
    *bytes = rest;
    Some(number.iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)))
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// If `bytes` start with a block or with a value in an object, takes that off and gives its content.
fn take_value(bytes: &mut &[u8], store: &dyn Store) -> Option<Vec<u8>> {
    const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let (&kind, mut rest) = bytes.split_first().filter(|(kind, _)| **kind <= 2)?;
    let content = if kind == 0 {
        let len = uint(&mut rest)?;
        Some(rest.split_off(..len)?).filter(|content| content.starts_with(&ZSTD))?.to_vec()
    } else {
        let (folder, epoch) = (if kind == 1 { "data" } else { "index" }, uint(&mut rest)?);
        let object =
            store.get(&format!("{folder}/{epoch}-{}", hex(rest.split_off(..12)?)), 1 << 20).unwrap()?;
        let (offset, len) = (uint(&mut rest)?, uint(&mut rest)?);
        (0..len).map(|nth| object[offset + nth + 4 * (nth / 16_384)]).collect()
    };
    *bytes = rest;
    Some(if content.starts_with(&ZSTD) {
        expanded(&zstd::decode_all(&content[..]).unwrap(), store)
    } else {
        content
    })
}

/// The bytes with the content of each value in its place, since where a value lies depends on random ids.
fn expanded(mut bytes: &[u8], store: &dyn Store) -> Vec<u8> {
    let mut out = Vec::new();
    while !bytes.is_empty() {
        if let Some(content) = take_value(&mut bytes, store) {
            out.extend(content);
        } else if bytes[0] == 1 && out.trim_ascii_end().ends_with(b"}") {
            // An array's random id follows its document.
            bytes = &bytes[13..];
            out.extend(b"ID");
        } else {
            out.extend(bytes.split_off_first());
        }
    }
    out
}

/// Every log entry, then every commit with all that it leads to. What is random is left out: ids, the checksums over
/// them, and the time at which the repository was made.
fn records(store: Arc<dyn Store>) -> Vec<Vec<u8>> {
    let history = Repository::open(store.clone()).unwrap().ancestry("main").unwrap();
    let ids: Vec<_> = history.map(|info| info.unwrap().id.to_string()).collect();
    let read = |key: &str| {
        let mut bytes = store.get(key, 1 << 20).unwrap().unwrap();
        bytes.truncate(bytes.len() - 4);
        for at in 0..bytes.len() - 11 {
            if let Some(nth) = ids.iter().position(|id| *id == hex(&bytes[at..at + 12])) {
                bytes[at..at + 12].fill(b'A' + nth as u8);
            }
        }
        bytes
    };
    let mut records: Vec<_> = store.keys("log").unwrap().iter().map(|key| read(key)).collect();
    records.iter_mut().for_each(|entry| entry[9..21].fill(0));
    let mut commits: Vec<_> = ids.iter().map(|id| read(&format!("commits/{id}"))).collect();
    commits.last_mut().unwrap().drain(22..30);
    records.extend(commits.iter().map(|commit| expanded(commit, &*store)));
    records
}

#[test]
fn version_1_is_read() {
    check(Arc::new(fixture()));
}

#[test]
fn the_same_history_is_written_today() {
    let store = Arc::new(MemoryStore::new());
    write(store.clone());
    check(store.clone());
    let (today, then) = (records(store), records(Arc::new(fixture())));
    assert_eq!((today.len(), then.len()), (29, 29));
    for (nth, (today, then)) in today.iter().zip(&then).enumerate() {
        let same = today.iter().zip(then).take_while(|(ours, theirs)| ours == theirs).count();
        let near = |bytes: &[u8]| {
            bytes[same.saturating_sub(40)..bytes.len().min(same + 40)].escape_ascii().to_string()
        };
        assert!(today == then, "record {nth} differs at byte {same}:\n{}\n{}", near(today), near(then));
    }
    // The commits do lead to the chunks.
    assert!(then[26].windows(large().len()).any(|bytes| bytes == large()));
}

#[test]
#[ignore = "it made the fixture, and refuses to replace it"]
fn write_the_fixture() {
    write(Arc::new(fixture()));
}

fn change_first_entry(repo: &Repository, change: impl FnOnce(&mut Vec<u8>)) {
    let key = "log/00000000000000000000";
    let mut entry = repo.store().get(key, 999).unwrap().unwrap();
    entry.truncate(entry.len() - 4);
    change(&mut entry);
    entry.extend(crc32c::crc32c(&entry).to_le_bytes());
    repo.store().put(key, &entry, PutMode::Replace).unwrap();
}

#[test]
fn later_additions_are_skipped_or_bar_only_writers() {
    let repo = crate::repo();
    change_first_entry(&repo, |entry| {
        entry[21] = 1;
        entry.splice(entry.len() - 1.., [1, 9, 2, b'h', b'i']);
    });
    let repo = Repository::open(repo.store().clone()).unwrap();
    assert_eq!(repo.verify().unwrap().snapshots, 1);
    assert_says(repo.garbage_collect(&no_grace()), "which a writer must know");
}

#[test]
fn a_later_version_or_feature_is_refused() {
    for (at, byte, words) in [(6, 2, "version 2 of the repository format"), (7, 4, "features 0x4")] {
        let repo = crate::repo();
        change_first_entry(&repo, |entry| entry[at] = byte);
        let opened = Repository::open(repo.store().clone());
        assert!(matches!(opened, Err(Error::Unsupported(_))));
        assert_says(opened, words);
    }
}

#[test]
fn mutated_objects_panic_no_parser() {
    let (store, mut random, mut seeds) = (fixture(), fastrand::Rng::with_seed(9), Vec::new());
    for key in store.keys("").unwrap().into_iter().filter(|key| !key.starts_with("data/") && key != "head") {
        let bytes = store.get(&key, 1 << 20).unwrap().unwrap();
        if !key.starts_with("index/") {
            seeds.push(bytes[8..bytes.len() - 4].to_vec());
            continue;
        }
        let mut rest = &bytes[..];
        while let Ok(len) = zstd::zstd_safe::find_frame_compressed_size(rest).map(|len| len + 4)
            && !rest.is_empty()
        {
            seeds.push(zstd::decode_all(&rest[..len - 4]).unwrap());
            rest = &rest[len..];
        }
    }
    assert!(seeds.len() > 30);
    for _ in 0..3000 {
        let mut bytes = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.usize(1..4) {
            let reach = if random.bool() { bytes.len().min(30) } else { bytes.len() };
            bytes[random.usize(..reach)] = [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)];
        }
        zarr_manifest::fuzz_parsers(&bytes);
    }
}
