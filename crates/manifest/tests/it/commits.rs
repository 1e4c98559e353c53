//! Commits, refs, conflicts, forks and diffs.

use std::time::{Duration, UNIX_EPOCH};

use zarr_array::store::{PutMode, Store, StoreExt};
use zarr_manifest::{ArrayChange, CommitOptions, ConflictKind, Error, Repository, Session};
use zarr_meta::Region;

use crate::moves::put_shape;
use crate::{assert_says, counting, ints, main_of, open, repo, values, values_at};

fn rebasing() -> CommitOptions {
    CommitOptions::new("rebased").rebase(true)
}

fn seeded() -> Repository {
    let repo = repo();
    let session = main_of(&repo);
    ints(&[4]).chunks([1]).create(session.store(), "g/a").unwrap().write(..3, &[0, 1, 2]).unwrap();
    session.commit("seed").unwrap();
    repo
}

type Edit = fn(&Session);

const WRITE_0: Edit = |session| open(session, "g/a").write(0, &[10]).unwrap();
const WRITE_3: Edit = |session| open(session, "g/a").write(3, &[13]).unwrap();
const BLANK_3: Edit = |session| session.delete("g/a/c/3").unwrap();
const SHIFT: Edit = |session| drop(session.shift_array("g/a", &[-1]).unwrap());
const REINDEX: Edit = |session| session.reindex_array("g/a", |at| Some([3 - at[0]].into())).unwrap();
const SHRINK: Edit = |session| put_shape(session, "g/a", &[3]);
const GROW: Edit = |session| open(session, "g/a").append(0, &[14]).map(drop).unwrap();
const LABEL: Edit = |session| open(session, "g/a").set_attribute("units", "K").unwrap();
const REPLACE: Edit = |session| drop(counting(session, "g/a", ints(&[2]).overwrite(true)));
const MOVE: Edit = |session| session.move_node("g", "h").unwrap();
const DELETE: Edit = |session| session.delete_node("g").unwrap();
const ADD: Edit = |session| drop(counting(session, "g/b", ints(&[2])));

/// Joins two writers in each way there is, and gives each outcome.
fn joined(first: Edit, second: Edit) -> Vec<Result<Session, Error>> {
    let mut outcomes = Vec::new();
    for (first, second) in [(first, second), (second, first)] {
        let repo = seeded();
        let (one, other, parent) = (main_of(&repo), main_of(&repo), main_of(&repo));
        let forks = [first, second].map(|edit| {
            let fork = repo.restore_session(&parent.fork().unwrap().to_bytes().unwrap()).unwrap();
            edit(&fork);
            repo.restore_session(&fork.to_bytes().unwrap()).unwrap()
        });
        let merged = parent.merge(&forks);
        assert_eq!(parent.has_uncommitted_changes(), merged.is_ok());
        outcomes.push(merged.map(|()| parent));
        first(&one);
        second(&other);
        one.commit("first").unwrap();
        assert!(matches!(other.commit("second"), Err(Error::BranchMoved { .. })));
        outcomes.push(other.commit(rebasing()).and_then(|id| repo.readonly_session(id)));
    }
    outcomes
}

#[test]
fn disjoint_changes_join() {
    let cases: [(Edit, Edit, &[i32]); 5] = [
        (WRITE_0, WRITE_3, &[10, 1, 2, 13]),
        (WRITE_0, GROW, &[10, 1, 2, -1, 14]),
        (WRITE_3, LABEL, &[0, 1, 2, 13]),
        (LABEL, LABEL, &[0, 1, 2, -1]),
        (SHIFT, ADD, &[1, 2, -1, -1]),
    ];
    for (first, second, expected) in cases {
        joined(first, second)
            .into_iter()
            .for_each(|session| assert_eq!(values(&session.unwrap(), "g/a"), expected));
    }
}

#[test]
fn a_recreated_array_and_a_new_neighbour_rebase_over_each_other() {
    for session in joined(REPLACE, ADD).into_iter().map(Result::unwrap) {
        assert_eq!((values(&session, "g/a"), values(&session, "g/b")), (vec![0, 1], vec![0, 1]));
    }
}

#[test]
fn overlapping_changes_conflict() {
    let mut cases = vec![
        (WRITE_0, WRITE_0, ConflictKind::Chunks),
        (WRITE_3, BLANK_3, ConflictKind::Chunks),
        (LABEL, GROW, ConflictKind::Document),
        (ADD, ADD, ConflictKind::Node),
        (ADD, DELETE, ConflictKind::Node),
    ];
    for whole in [SHIFT, REINDEX, SHRINK, REPLACE, MOVE, DELETE] {
        cases.extend([WRITE_0, GROW, SHIFT].map(|other| (whole, other, ConflictKind::Node)));
    }
    for (nth, (first, second, kind)) in cases.into_iter().enumerate() {
        for outcome in joined(first, second) {
            let is_told =
                matches!(&outcome, Err(Error::Conflict(all)) if all.iter().any(|one| one.kind == kind));
            assert!(is_told, "case {nth}: {outcome:?}");
        }
    }
}

#[test]
fn forks_see_and_respect_their_session() {
    let repo = seeded();
    let session = main_of(&repo);
    SHIFT(&session);
    let (one, other, late) = (session.fork().unwrap(), session.fork().unwrap(), session.fork().unwrap());
    WRITE_0(&one);
    WRITE_3(&other);
    open(&session, "g/a").write(1, &[11]).unwrap();
    one.merge([&other]).unwrap();
    session.merge([&one, &other]).unwrap();
    assert_eq!(values(&session, "g/a"), [10, 11, -1, 13]);
    open(&late, "g/a").write(1, &[0]).unwrap();
    assert_says(session.merge([&late]), "the same chunks of /g/a");
    assert_says(one.commit("fork"), "merge it into its session");

    let copy = repo.restore_session(&session.to_bytes().unwrap()).unwrap();
    assert_eq!(values(&copy, "g/a"), [10, 11, -1, 13]);
    assert_says(copy.put("x", b"", PutMode::Replace), "read-only");
    assert_says(session.merge([&copy]), "only a fork");
    assert_says(crate::repo().restore_session(&one.to_bytes().unwrap()), "no snapshot");
    assert_says(repo.restore_session(b"ZGRID"), "not a session");
    session.commit("all").unwrap();
    assert_says(session.merge([&one]), "before a commit or a rebase");
}

#[test]
fn history_keeps_what_a_commit_said() {
    let repo = seeded();
    let (session, time) = (main_of(&repo), UNIX_EPOCH - Duration::from_micros(1_500_001));
    assert!(matches!(session.commit("nothing"), Err(Error::NoChanges)));
    WRITE_0(&session);
    session.discard_changes().unwrap();
    let metadata = zarr_meta::Attributes::from_iter([("run".to_owned(), 7.into())]);
    let options = CommitOptions::new("línea\n2").time(time).metadata(metadata.clone());
    let id = session.commit(options.allow_empty(true)).unwrap();
    let history: Vec<_> = repo.ancestry(id.to_string().as_str()).unwrap().map(Result::unwrap).collect();
    assert_eq!(
        Vec::from_iter(history.iter().map(|info| &info.message)),
        ["línea\n2", "seed", "Create the repository"]
    );
    assert_eq!(
        (history[0].time, &history[0].metadata, history[0].parent),
        (time, &metadata, Some(history[1].id))
    );
    assert!(repo.diff(history[1].id, id).unwrap().is_empty());
}

#[test]
fn branches_and_tags() {
    let repo = seeded();
    let seed = repo.create_branch("dev", "main").unwrap();
    let (dev, main) = (repo.writable_session("dev").unwrap(), main_of(&repo));
    WRITE_0(&dev);
    WRITE_0(&main);
    // Enough names for several checkpoints, each read back through a fresh handle.
    for nth in 0..40 {
        repo.create_tag(&format!("v{nth}"), seed).unwrap();
        assert_eq!(Repository::open(repo.store().clone()).unwrap().tags().unwrap().len(), nth + 1);
    }
    let tip = dev.commit("on dev").unwrap();
    repo.delete_tag("v0").unwrap();
    assert_eq!(Repository::open(repo.store().clone()).unwrap().tags().unwrap().len(), 39);
    assert_eq!((values_at(&repo, "dev", "g/a")[0], values_at(&repo, "v7", "g/a")[0]), (10, 0));
    assert_says(repo.create_tag("dev", seed), "there is a branch \"dev\" already");
    assert_says(repo.create_tag(&seed.to_string(), seed), "reads as a snapshot id");
    assert_says(repo.writable_session("v1"), "\"v1\" is a tag");
    assert_says(repo.readonly_session("mian"), "did you mean \"main\"");
    assert_says(repo.delete_branch("main"), "can't be deleted");
    assert_says(repo.reset_branch("dev", seed, Some(seed)), "has moved");
    repo.reset_branch("dev", seed, Some(tip)).unwrap();
    WRITE_3(&dev);
    assert_says(dev.commit(rebasing()), "was reset");
    repo.delete_branch("dev").unwrap();
    assert_says(dev.commit("gone"), "no branch \"dev\"");
    main.commit("others took many numbers, but not this branch").unwrap();
}

#[test]
fn a_diff_gives_the_net_shift_and_the_written_boxes() {
    let repo = repo();
    let session = main_of(&repo);
    let array = counting(&session, "a", ints(&[80, 59]).chunks([2, 2]));
    counting(&session, "gone", ints(&[1]));
    let before = session.commit("fill").unwrap();
    for day in 0..3 {
        session.shift_array("a", &[-1, 0]).unwrap();
        array.fill(78.., day).unwrap();
        session.commit("roll").unwrap();
    }
    array.fill((0..2, 2..4), -1).unwrap();
    session.move_node("gone", "new").unwrap();
    let diff = repo.diff(before, session.commit("edit").unwrap()).unwrap();
    assert_eq!((diff.added, diff.removed), (vec!["new/zarr.json".into()], vec!["gone/zarr.json".into()]));
    let changes = Vec::from_iter(diff.arrays.iter().map(|array| array.change));
    assert_eq!(changes, [ArrayChange::Edited, ArrayChange::Removed, ArrayChange::Added]);
    let rolled = &diff.arrays[0];
    assert_eq!((&rolled.shift, &rolled.chunk_shift, rolled.chunk_count()), (&vec![-6, 0], &vec![-3, 0], 91));
    assert_eq!(rolled.regions, [Region::from([0..2, 2..4]), Region::from([74..80, 0..59])]);
}

#[test]
fn many_nodes_and_chunks_read_back() {
    let repo = repo();
    let session = main_of(&repo);
    session.set_memory(256 << 10);
    ints(&[20_000]).chunks([1]).create(session.store(), "a").unwrap();
    session.commit("empty").unwrap();
    let scattered = (0..20_000).step_by(2).map(|chunk| format!("a/c/{chunk}"));
    let mut keys: Vec<_> = scattered.chain((0..3000).map(|nth| format!("files/{nth}"))).collect();
    keys.iter().for_each(|key| session.put(key, key.as_bytes(), PutMode::Replace).unwrap());
    let reader = repo.readonly_session(session.commit("many").unwrap()).unwrap();
    assert!(keys.iter().step_by(7).all(|key| reader.get(key, 99).unwrap().unwrap() == key.as_bytes()));
    keys.extend(["zarr.json".into(), "a/zarr.json".into()]);
    keys.sort();
    assert!(reader.keys("").unwrap() == keys);

    let nested = (0..200).fold(0.into(), |inner, _| {
        zarr_meta::json::Value::from(vec![inner; 1] as Vec<zarr_meta::json::Value>)
    });
    let options = CommitOptions::new("deep").metadata([("a".to_owned(), nested)].into_iter().collect());
    assert_says(session.commit(options.allow_empty(true)), "nested too deeply");
}

#[test]
fn a_file_in_the_place_of_a_deleted_node_is_carried_over() {
    let replace: Edit = |session| {
        DELETE(session);
        session.put("g", b"file", PutMode::Replace).unwrap();
    };
    for session in joined(replace, |session| session.put("other", b"", PutMode::Replace).unwrap()) {
        assert_eq!(session.unwrap().keys("").unwrap(), ["g", "other", "zarr.json"]);
    }
}

#[test]
fn a_grow_conflicts_with_a_write_whose_overhang_it_would_show() {
    let repo = repo();
    let grower = main_of(&repo);
    ints(&[3]).chunks([2]).codecs([]).create(grower.store(), "a").unwrap();
    grower.commit("empty").unwrap();
    let copier = main_of(&repo);
    copier.put("a/c/1", &[7; 8], PutMode::Replace).unwrap();
    put_shape(&grower, "a", &[4]);
    grower.commit("grow").unwrap();
    assert_says(copier.rebase(), "the same chunks of /a");
}
