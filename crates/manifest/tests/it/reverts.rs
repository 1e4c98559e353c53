//! Undoing one commit with another.

use std::sync::atomic::{AtomicUsize, Ordering};

use zarr_array::Group;
use zarr_manifest::{Error, Repository, Session, SnapshotId};
use zgrid_testkit::FaultyStore;

use crate::{assert_says, counting, ints, keep_tips, main_of, open, repo, values_at};

type Edit = fn(&Session);

fn commit(repo: &Repository, edit: Edit) -> SnapshotId {
    let session = main_of(repo);
    edit(&session);
    session.commit("edit").unwrap()
}

/// Its chunks are too large to lie in the manifest.
const MAKE: Edit = |session| drop(counting(session, "a", ints(&[200]).chunks([100]).codecs([])));
const WRITE: Edit = |session| open(session, "a").fill(0, 7).unwrap();
const GROW: Edit = |session| open(session, "a").resize([300]).unwrap();

#[test]
fn each_kind_of_commit_is_undone_and_later_work_stands() {
    let edits: [Edit; 6] = [
        WRITE,
        GROW,
        |session| open(session, "a").resize([50]).unwrap(),
        |session| drop(session.shift_array("a", &[-1]).unwrap()),
        |session| session.delete_node("a").unwrap(),
        |session| session.move_node("a", "moved").unwrap(),
    ];
    for edit in edits {
        let repo = repo();
        let made = commit(&repo, MAKE);
        commit(&repo, edit);
        commit(&repo, |session| drop(counting(session, "b", ints(&[2]))));
        repo.revert("main", "main~1", "").unwrap();
        let diff = repo.diff(made, "main").unwrap();
        assert_eq!((diff.added, diff.changed, diff.arrays.len()), (vec!["b/zarr.json".into()], vec![], 1));

        repo.garbage_collect(&keep_tips()).unwrap();
        assert_eq!(repo.verify().unwrap().problems, [].into());
        assert_eq!(values_at(&repo, "main", "a"), Vec::from_iter(0..200));
        assert_eq!(values_at(&repo, "main", "b"), [0, 1]);
    }
}

#[test]
fn a_commit_that_later_work_builds_on_is_not_undone() {
    let pairs: [(Edit, Edit); 4] = [
        (WRITE, |session| open(session, "a").fill(1, 8).unwrap()),
        (WRITE, |session| drop(session.shift_array("a", &[1]).unwrap())),
        (GROW, |session| open(session, "a").fill(250, 8).unwrap()),
        (
            |session| drop(Group::create(session.store(), "g").unwrap()),
            |session| drop(counting(session, "g/b", ints(&[2]))),
        ),
    ];
    for (first, second) in pairs {
        let repo = repo();
        let ids = [MAKE, first, second].map(|edit| commit(&repo, edit));
        assert!(matches!(repo.revert("main", ids[1], ""), Err(Error::Conflict(_))));
        assert_eq!(repo.resolve("main").unwrap(), ids[2]);
    }
}

#[test]
fn a_commit_of_another_branch_or_without_a_past_is_refused() {
    let repo = repo();
    assert_says(repo.revert("main", "main", ""), "nothing to revert");
    commit(&repo, MAKE);
    repo.create_branch("old", "main").unwrap();
    commit(&repo, WRITE);
    assert_says(repo.revert("old", "main", ""), "not in the history of \"old\"");
    repo.delete_branch("old").unwrap();
    repo.garbage_collect(&keep_tips()).unwrap();
    assert_says(repo.revert("main", "main", ""), "has expired");
}

#[test]
fn a_revert_beside_a_collection_is_whole_or_refused() {
    let mut refusals = 0;
    for moment in 0.. {
        let store = FaultyStore::in_memory();
        let rival = Repository::create(store.inner()).unwrap();
        commit(&rival, MAKE);
        commit(&rival, WRITE);
        let (repo, calls, collector) =
            (Repository::open(store.shared()).unwrap(), AtomicUsize::new(0), rival.clone());
        store.before_each(move |_| {
            if calls.fetch_add(1, Ordering::Relaxed) == moment {
                collector.garbage_collect(&keep_tips()).unwrap();
            }
        });
        let outcome = repo.revert("main", "main", "");
        assert_eq!(rival.verify().unwrap().problems, [].into(), "moment {moment}");
        assert_eq!(values_at(&rival, "main", "a")[0], if outcome.is_ok() { 0 } else { 7 });
        if outcome.is_ok() {
            break;
        }
        refusals += 1;
    }
    assert!(refusals > 0);
}
