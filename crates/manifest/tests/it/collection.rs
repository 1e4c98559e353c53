//! Expiry and garbage collection.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use zarr_array::store::{PutMode, Store, StoreExt};
use zarr_manifest::{CommitOptions, Error, GcOptions, Repository, Session, SnapshotId};
use zgrid_testkit::FaultyStore;

use crate::{assert_says, bytes_under, ints, keep_tips, main_of, no_grace, open, repo, values_at};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Overwrites an array of one chunk that is too large to lie in its manifest.
fn set(session: &Session, value: i32) {
    let builder = ints(&[100]).codecs([]).overwrite(true);
    builder.create(session.store(), "a").unwrap().fill(.., value).unwrap();
}

fn commit(repo: &Repository, value: i32, time: SystemTime) -> SnapshotId {
    let session = main_of(repo);
    set(&session, value);
    session.commit(CommitOptions::new(value.to_string()).time(time)).unwrap()
}

fn daily(repo: &Repository, days: u32) -> (Vec<SnapshotId>, impl Fn(u32) -> SystemTime + use<>) {
    let start = SystemTime::now() - DAY * 100;
    ((0..days).map(|day| commit(repo, day as i32, start + DAY * day)).collect(), move |day| start + DAY * day)
}

#[test]
fn a_collection_spares_recent_readers_and_writers() {
    let store = FaultyStore::in_memory();
    store.set_clock(SystemTime::now() - DAY * 30);
    let repo = Repository::create(store.shared()).unwrap();
    _ = daily(&repo, 3);
    store.set_clock(SystemTime::now());
    let (writer, reader) = (main_of(&repo), repo.readonly_session("main").unwrap());
    writer.put("uploaded", &[7; 200_000], PutMode::Replace).unwrap();
    commit(&repo, 9, SystemTime::now());

    let report = repo.garbage_collect(&keep_tips().grace(DAY * 7)).unwrap();
    assert_eq!(report.data_objects_deleted, 2);
    assert_eq!(crate::values(&reader, "a"), [2; 100]);
    let id = writer.commit(CommitOptions::new("late").rebase(true)).unwrap();
    assert_eq!(repo.readonly_session(id).unwrap().get("uploaded", 1 << 20).unwrap().unwrap(), [7; 200_000]);
}

#[test]
fn a_commit_or_tag_at_any_moment_of_a_collection_is_whole_or_refused() {
    let (mut committed, mut tagged, mut moments) = (0, 0, 0);
    for moment in 0.. {
        let store = FaultyStore::in_memory();
        let rival = Repository::create(store.inner()).unwrap();
        let (ids, _) = daily(&rival, 3);
        let writer = main_of(&rival);
        writer.put("uploaded", &[7; 200_000], PutMode::Replace).unwrap();
        rival.reset_branch("main", ids[2], None).unwrap();
        let (collector, calls, acting) =
            (Repository::open(store.shared()).unwrap(), AtomicUsize::new(0), rival.clone());
        store.before_each(move |_| {
            if calls.fetch_add(1, Ordering::Relaxed) == moment {
                let outcomes = [writer.commit("old session"), acting.create_tag("kept", ids[0])];
                assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(_) | Err(Error::Expired(_)))));
                let fresh = main_of(&acting);
                fresh.put("fresh", &[8; 200], PutMode::Replace).unwrap();
                fresh.commit("new session").unwrap();
            }
        });
        collector.garbage_collect(&keep_tips()).unwrap();
        let main = rival.readonly_session("main").unwrap();
        if main.stat("fresh").unwrap().is_none() {
            break;
        }
        assert_eq!(rival.verify().unwrap().problems, [].into(), "moment {moment}");
        committed += usize::from(main.stat("uploaded").unwrap().is_some());
        tagged +=
            usize::from(rival.lookup_tag("kept").is_ok_and(|id| values_at(&rival, id, "a") == [0; 100]));
        moments += 1;
    }
    assert!(
        (1..moments).contains(&committed) && (1..moments).contains(&tagged),
        "{committed} {tagged} {moments}"
    );
}

#[test]
fn collection_keeps_ancestry() {
    let repo = repo();
    let (ids, day) = daily(&repo, 5);
    repo.reset_branch("main", ids[1], None).unwrap();
    let report = repo.garbage_collect(&no_grace().expire_older_than(day(3))).unwrap();
    assert_eq!((report.snapshots_deleted, report.data_objects_deleted), (3, 4));
    let history =
        repo.ancestry("main").unwrap().map(|info| info.map(|info| (info.message, info.is_expired)).unwrap());
    assert_eq!(Vec::from_iter(history)[..2], [("1".into(), false), ("0".into(), true)]);
    assert_eq!(values_at(&repo, "main", "a"), [1; 100]);
    assert_says(repo.readonly_session(ids[0]), "has expired");
    assert_says(repo.create_branch("back", ids[4]), "no snapshot");
}

#[test]
fn expiry_goes_by_the_writers_clock_and_grace_by_the_stores() {
    let now = SystemTime::now();
    for (writer, store_time) in
        [(now - DAY * 20, now), (now, now - DAY * 20), (now - DAY * 20, now - DAY * 20)]
    {
        let store = FaultyStore::in_memory();
        store.set_clock(store_time);
        let repo = Repository::create(store.shared()).unwrap();
        let id = commit(&repo, 1, writer);
        commit(&repo, 2, now);
        store.set_clock(now);
        let report = repo.garbage_collect(&GcOptions::default().expire_older_than(now - DAY * 10)).unwrap();
        assert_eq!(report.data_objects_deleted, u64::from(writer.max(store_time) < now));
        match writer < now {
            true => assert_says(repo.readonly_session(id), "has expired"),
            false => assert_eq!(values_at(&repo, id, "a"), [1; 100]),
        }
    }
}

#[test]
fn expiry_spares_tagged_snapshots_and_later_commits() {
    let repo = repo();
    let (ids, day) = daily(&repo, 3);
    repo.create_tag("tip", "main").unwrap();
    assert_eq!(repo.expire_snapshots(day(50)).unwrap(), [ids[1], ids[0]]);
    // An import of old history after the expiry is not caught by it.
    let later = commit(&repo, 3, day(0));
    commit(&repo, 4, day(0));
    repo.garbage_collect(&no_grace()).unwrap();
    assert_eq!((values_at(&repo, "tip", "a"), values_at(&repo, later, "a")), (vec![2; 100], vec![3; 100]));
    assert_says(repo.create_tag("old", ids[0]), "has expired");
    assert_says(repo.create_tag("unknown", "0123456789abcdef01234567"), "no snapshot");
    assert_eq!(Vec::from_iter(repo.tags().unwrap().into_keys()), ["tip"]);
}

#[test]
fn a_dry_run_says_what_would_go() {
    let repo = repo();
    _ = daily(&repo, 4);
    repo.store().put("data/notes.txt", b"not ours", PutMode::Replace).unwrap();
    let before = repo.store().keys("").unwrap();
    let planned = repo.garbage_collect(&keep_tips().dry_run(true)).unwrap();
    assert_eq!(repo.store().keys("").unwrap(), before);
    assert_eq!((planned.snapshots_kept, planned.snapshots_expired, planned.data_objects_deleted), (1, 4, 3));
    assert_eq!(repo.garbage_collect(&keep_tips()).unwrap(), planned);
    assert_eq!(bytes_under(&**repo.store(), "data"), 404 + 8);
}

#[test]
fn snapshots_that_see_different_parts_of_one_node_keep_them_all() {
    let repo = repo();
    let session = main_of(&repo);
    let array = ints(&[5, 100]).chunks([1, 100]).codecs([]).create(session.store(), "a").unwrap();
    for row in 0..5 {
        array.fill(row, row).unwrap();
        session.commit("row").unwrap();
    }
    for (branch, offset) in [("late", -3), ("early", 3)] {
        repo.create_branch(branch, "main").unwrap();
        let session = repo.writable_session(branch).unwrap();
        session.shift_array("a", &[offset, 0]).unwrap();
        session.commit("shift").unwrap();
    }
    repo.reset_branch("main", "late", None).unwrap();
    assert_eq!(repo.garbage_collect(&keep_tips()).unwrap().data_objects_deleted, 1);
    let column = |branch| open(&repo.readonly_session(branch).unwrap(), "a").read::<i32>((.., 0)).unwrap();
    assert_eq!((column("late"), column("early")), (vec![3, 4, -1, -1, -1], vec![-1, -1, -1, 0, 1]));
}

#[test]
fn a_rebase_over_a_collected_commit_says_so() {
    let repo = repo();
    repo.create_branch("dev", "main").unwrap();
    let dev = repo.writable_session("dev").unwrap();
    // Enough keys that the commit's changes need an object.
    let mut random = fastrand::Rng::with_seed(1);
    (0..40).for_each(|_| dev.put(&random.u64(..).to_string(), b"x", PutMode::Replace).unwrap());
    dev.commit("many").unwrap();
    dev.delete_prefix("").unwrap();
    dev.commit("none").unwrap();
    repo.garbage_collect(&keep_tips()).unwrap();
    let late = main_of(&repo);
    late.put("note", b"x", PutMode::Replace).unwrap();
    repo.reset_branch("main", "dev", None).unwrap();
    assert!(matches!(late.rebase(), Err(Error::Expired(_))));
}

#[test]
fn what_a_collection_deletes_meanwhile_is_no_damage_to_another_or_to_verify() {
    let tasks: [fn(&Repository); 3] = [
        |repo| _ = repo.garbage_collect(&GcOptions::default()).unwrap(),
        |repo| _ = repo.garbage_collect(&GcOptions::default().dry_run(true)).unwrap(),
        |repo| assert_eq!(repo.verify().unwrap().problems, [].into()),
    ];
    for task in tasks {
        for moment in 0.. {
            let store = FaultyStore::in_memory();
            let rival = Repository::create(store.inner()).unwrap();
            let (ids, _) = daily(&rival, 3);
            rival.reset_branch("main", ids[1], None).unwrap();
            let (slow, calls, faster) =
                (Repository::open(store.shared()).unwrap(), AtomicUsize::new(0), rival.clone());
            store.before_each(move |_| {
                if calls.fetch_add(1, Ordering::Relaxed) == moment {
                    faster.garbage_collect(&keep_tips()).unwrap();
                }
            });
            task(&slow);
            assert_eq!(values_at(&rival, "main", "a"), [1; 100]);
            if rival.readonly_session(ids[0]).is_ok() {
                assert!(moment > 5);
                break;
            }
        }
    }
}
