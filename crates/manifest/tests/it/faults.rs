//! Stores that fail, lose replies and damage objects.

use std::sync::Arc;

use zarr_array::Array;
use zarr_array::store::{self, MemoryStore, PutMode, Store, StoreExt};
use zarr_manifest::{CommitOptions, Error, Repository, Roll, Session};
use zgrid_testkit::{FaultyStore, Op};

use crate::{assert_says, counting, ints, keep_tips, main_of, values, values_at};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Two arrays along `time`, with packed chunks in a tree that is stored apart from the catalog.
fn seeded() -> Arc<dyn Store> {
    let repo = crate::repo();
    let session = main_of(&repo);
    counting(&session, "a", ints(&[39, 50]).chunks([2, 25]).codecs([]).dimension_names(["time", "x"]));
    counting(&session, "time", ints(&[39]).codecs([]).dimension_names(["time"]));
    session.commit("seed").unwrap();
    repo.store().clone()
}

fn copy(store: &dyn Store) -> FaultyStore {
    let copy = MemoryStore::new();
    for key in store.keys("").unwrap() {
        copy.put(&key, &store.get(&key, u64::MAX).unwrap().unwrap(), PutMode::Replace).unwrap();
    }
    FaultyStore::new(Arc::new(copy))
}

fn state(store: Arc<dyn Store>) -> (Vec<i32>, Vec<i32>, usize) {
    let repo = Repository::open(store).unwrap();
    assert_eq!(repo.verify().unwrap().problems, [].into());
    (values_at(&repo, "main", "a"), values_at(&repo, "main", "time"), repo.ancestry("main").unwrap().count())
}

fn rolled(store: Arc<dyn Store>) -> Outcome<Session> {
    let session = Repository::open(store)?.writable_session("main")?;
    session.roll(&Roll::new("time", -2))?;
    Array::open(session.store(), "a")?.fill(37.., 7)?;
    session.put("large", &[1; 140_000], PutMode::Replace)?;
    Ok(session)
}

/// Runs `work` with each call in turn refused or unanswered, once and for good.
fn under_each_fault(start: &dyn Store, mut work: impl FnMut(&FaultyStore)) {
    for (lose_reply, stay_down) in [(false, false), (false, true), (true, false), (true, true)] {
        for nth in 0.. {
            let (store, mut calls) = (copy(start), 0..);
            let rule = move |_: &_| calls.next() == Some(nth);
            _ = if lose_reply { store.lose_reply_when(rule) } else { store.fail_when(rule) };
            if stay_down {
                store.stay_down();
            }
            let seen = Arc::new(std::sync::atomic::AtomicUsize::new(0));
            let counter = seen.clone();
            store.before_each(move |_| _ = counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
            work(&store);
            if seen.load(std::sync::atomic::Ordering::Relaxed) <= nth {
                assert!(nth > 3);
                break;
            }
        }
    }
}

#[test]
fn every_fault_leaves_the_old_state_or_the_new() {
    let start = seeded();
    let finished = copy(&*start).inner();
    rolled(finished.clone()).unwrap().commit("roll").unwrap();
    let (before, after) = (state(start.clone()), state(finished));
    under_each_fault(&*start, |store| {
        let Ok(session) = rolled(store.shared()) else { return assert_eq!(state(store.inner()), before) };
        let (outcome, seen) = (session.commit("roll"), state(store.inner()));
        match outcome {
            Ok(_) => return assert_eq!(seen, after),
            Err(Error::InDoubt(_)) => assert!(seen == before || seen == after),
            Err(_) => assert_eq!(seen, before),
        }
        store.heal();
        let id = session.commit("roll").unwrap();
        assert_eq!(
            (state(store.inner()), session.repository().resolve("main").unwrap()),
            (after.clone(), id)
        );
    });
}

#[test]
fn every_fault_of_a_collection_keeps_what_is_kept() {
    let start = seeded();
    rolled(start.clone()).unwrap().commit("roll").unwrap();
    let before = state(start.clone());
    under_each_fault(&*start, |store| {
        let _ = Repository::open(store.shared()).and_then(|repo| repo.garbage_collect(&keep_tips()));
        assert_eq!(state(store.inner()), before);
    });
}

#[test]
fn every_fault_of_a_create_can_be_retried() {
    under_each_fault(&MemoryStore::new(), |store| {
        let created = Repository::create(store.shared());
        assert!(created.is_err() || Repository::exists(&*store.inner()).unwrap());
        assert_eq!(Repository::open_or_create(store.inner()).unwrap().verify().unwrap().snapshots, 1);
    });
}

#[test]
fn a_commit_whose_reply_is_lost_lands_once() {
    let store = copy(&*seeded());
    let session = rolled(store.shared()).unwrap();
    store.lose_reply_when(|call| call.op == Op::Put(PutMode::Create));
    let id = session.commit("once").unwrap();
    assert_eq!(
        (store.faults(), state(store.inner()).2, session.repository().resolve("main").unwrap()),
        (1, 3, id)
    );
}

#[test]
fn a_commit_in_doubt_is_not_a_conflict_with_itself() {
    let store = copy(&*seeded());
    let session = rolled(store.shared()).unwrap();
    store.lose_reply_when(|call| call.op == Op::Put(PutMode::Create)).stay_down();
    assert_says(session.commit("first"), "may or may not");
    store.heal();
    let other = main_of(&Repository::open(store.inner()).unwrap());
    counting(&other, "b", ints(&[2]));
    other.commit("other").unwrap();
    session.shift_array("a", &[-1, 0]).unwrap();
    session.commit(CommitOptions::new("second").rebase(true)).unwrap();
    assert_eq!((values(&session, "a")[0], values(&session, "b").len(), state(store.inner()).2), (200, 2, 5));
}

#[test]
fn damage_is_an_error_and_never_fill() {
    let start = seeded();
    let (expected, mut random) = (state(start.clone()), fastrand::Rng::with_seed(5));
    let read = |store: &FaultyStore| -> Outcome<_> {
        let session = Repository::open(store.shared())?.readonly_session("main")?;
        Ok((
            Array::open(session.store(), "a")?.read::<i32>(..)?,
            Array::open(session.store(), "time")?.read::<i32>(..)?,
        ))
    };
    for key in start.keys("").unwrap() {
        let bytes = start.get(&key, u64::MAX).unwrap().unwrap();
        let mut flipped = bytes.clone();
        flipped[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
        for damaged in [Some(flipped), Some(bytes[..bytes.len() - 1].to_vec()), None] {
            // Losing the newest entry is a return to the one before it, which only a backup can show.
            if damaged.is_none() && key.starts_with("log/") && key.ends_with('1') {
                continue;
            }
            let store = copy(&*start);
            damaged
                .map_or_else(|| store.delete(&key), |bytes| store.put(&key, &bytes, PutMode::Replace))
                .unwrap();
            match read(&store) {
                Ok((a, time)) => assert!((a, time) == (expected.0.clone(), expected.1.clone()), "{key}"),
                Err(error) => assert!(error.to_string().contains(&key), "{error}"),
            }
            let found = Repository::open(store.shared()).and_then(|repo| repo.verify());
            assert_eq!(found.is_ok_and(|report| report.problems.is_empty()), key == "head", "{key}");
        }
    }
}

#[test]
fn a_collection_deletes_nothing_if_a_kept_tree_is_damaged() {
    let store = seeded();
    store.delete_prefix("index").unwrap();
    let before = store.keys("data").unwrap();
    assert_says(Repository::open(store.clone()).unwrap().garbage_collect(&keep_tips()), "is missing");
    assert_eq!(store.keys("data").unwrap(), before);
}

#[test]
fn a_copy_that_lacks_part_of_its_log_is_not_collected_or_made_anew() {
    let store = seeded();
    let repo = Repository::open(store.clone()).unwrap();
    ["a", "b"].iter().for_each(|name| _ = repo.create_tag(name, "main").unwrap());
    ["head", "log/00000000000000000001"].iter().for_each(|key| store.delete(key).unwrap());
    assert_says(
        Repository::open(store.clone()).unwrap().garbage_collect(&keep_tips()),
        "missing from the log",
    );
    store.delete_prefix("log").unwrap();
    assert_says(Repository::open_or_create(store), "needs an empty place");
}

/// As a server that ignores `If-None-Match`.
#[derive(Debug, Default)]
struct Unconditional(MemoryStore);

impl Store for Unconditional {
    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }

    fn read(&self, key: &str, range: store::ByteRange, out: &mut Vec<u8>) -> store::StoreResult<Option<u64>> {
        self.0.read(key, range, out)
    }

    fn put(&self, key: &str, bytes: &[u8], _: PutMode) -> store::StoreResult<()> {
        self.0.put(key, bytes, PutMode::Replace)
    }

    fn list_dir(&self, prefix: &str) -> store::StoreResult<store::DirListing> {
        self.0.list_dir(prefix)
    }
}

#[test]
fn a_store_without_create_if_absent_is_refused() {
    let store = Arc::new(Unconditional::default());
    assert_says(Repository::create(store.clone()), "conditional writes");
    assert!(!Repository::exists(&*store).unwrap());
}
