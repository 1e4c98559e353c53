//! Shifts, reindexes, resizes and moves of nodes.

use zarr_array::store::{PutMode, Store, StoreExt};
use zarr_array::{Array, DataType, Group, ZarrFormat};
use zarr_manifest::{Error, Session};
use zarr_meta::{ChunkCoord, Run};

use crate::{assert_says, counting, ints, main_of, open, repo, values, values_at};

/// Runs a move on uncommitted chunks and on committed ones, and checks the result before and after a commit.
#[track_caller]
fn check(make: impl Fn(&Session), step: impl Fn(&Session), expected: &[i32]) {
    for commit_first in [false, true] {
        let repo = repo();
        let session = main_of(&repo);
        make(&session);
        if commit_first {
            session.commit("before").unwrap();
        }
        step(&session);
        assert_eq!(values(&session, "arr"), expected);
        assert_eq!(values_at(&repo, session.commit("after").unwrap(), "arr"), expected);
    }
}

fn counted(shape: &'static [u64], chunks: &'static [u64]) -> impl Fn(&Session) {
    move |session| drop(counting(session, "arr", ints(shape).chunks(chunks)))
}

fn holding(held: &'static [i32]) -> impl Fn(&Session) {
    move |session| {
        let array = ints(&[held.len() as u64]).chunks([1]).create(session.store(), "arr").unwrap();
        array.write(.., held).unwrap();
    }
}

fn shift(offsets: &'static [i64]) -> impl Fn(&Session) {
    move |session| drop(session.shift_array("/arr", offsets).unwrap())
}

fn by(offset: i64, count: u64) -> impl Fn(&ChunkCoord) -> Option<ChunkCoord> {
    move |at| at[0].checked_add_signed(offset).filter(|&to| to < count).map(|to| [to].into())
}

#[test]
fn a_shift_discards_and_clears() {
    check(counted(&[10], &[2]), shift(&[-2]), &[4, 5, 6, 7, 8, 9, -1, -1, -1, -1]);
    check(counted(&[6, 4], &[2, 2]), shift(&[1, 0]), &Vec::from_iter([-1; 8].into_iter().chain(0..16)));
}

#[test]
fn a_resize_makes_room_for_a_shift() {
    let step = |session: &Session| {
        open(session, "arr").resize([14]).unwrap();
        session.shift_array("/arr", &[2]).unwrap();
    };
    check(counted(&[10], &[2]), step, &Vec::from_iter([-1; 4].into_iter().chain(0..10)));
}

#[test]
fn a_week_of_hours_rolls_by_a_day() {
    let step = |session: &Session| {
        let moved = session.shift_array("/arr", &[-1]).unwrap();
        assert_eq!(moved, [-24]);
        open(session, "arr").write(moved[0].., &Vec::from_iter(168..192)).unwrap();
    };
    check(counted(&[168], &[24]), step, &Vec::from_iter(24..192));
}

#[test]
fn a_forward_rule_leaves_its_sources() {
    let step =
        |offset, count| move |session: &Session| session.reindex_array("/arr", by(offset, count)).unwrap();
    check(counted(&[10], &[2]), step(-2, 5), &[4, 5, 6, 7, 8, 9, 6, 7, 8, 9]);
    check(holding(&[1, -1, 3]), step(1, 3), &[1, 1, 3]);
}

#[test]
fn a_backward_rule_clears_them() {
    let step = |session: &Session| {
        let (mut forward, mut backward) = (|at: &_| Ok(by(1, 3)(at)), |at: &_| Ok(by(-1, 3)(at)));
        session.try_reindex_array::<Error>("/arr", &mut forward, Some(&mut backward)).unwrap();
    };
    check(holding(&[1, -1, 3]), step, &[-1, 1, -1]);
}

#[test]
fn chunks_move_all_at_once() {
    let reverse = |session: &Session| session.reindex_array("/arr", |at| Some([4 - at[0]].into())).unwrap();
    check(counted(&[10], &[2]), reverse, &[8, 9, 6, 7, 4, 5, 2, 3, 0, 1]);
    let swap =
        |session: &Session| session.reindex_array("/arr", |at| Some([1 - at[0], 1 - at[1]].into())).unwrap();
    check(counted(&[4, 4], &[2, 2]), swap, &[10, 11, 8, 9, 14, 15, 12, 13, 2, 3, 0, 1, 6, 7, 4, 5]);
}

#[test]
fn a_bad_reindex_changes_nothing() {
    let session = main_of(&repo());
    counting(&session, "arr", ints(&[5]).chunk_edges([[2, 2, 1]]));
    session.commit("fill").unwrap();
    let to = |places: [u64; 3]| session.reindex_array("arr", move |at| Some([places[at[0] as usize]].into()));
    assert_says(to([1, 1, 2]), "chunks [0] and [1] would both move to [1]");
    assert_says(to([1, 3, 2]), "outside the grid of [3] chunks");
    assert_says(to([2, 1, 0]), "move it to one of its size");
    assert_says(session.reindex_array("arr", |_| Some([0, 0].into())), "outside the grid");
    assert_says(session.shift_array("ar", &[1]), "such as \"arr\"");
    assert_says(session.shift_array("arr", &[1, 0]), "has 1 dimension, but the shift is for 2");
    assert!(!session.has_uncommitted_changes());
}

#[test]
fn a_shift_moves_absent_chunks_too() {
    check(holding(&[-1, 2, -1]), shift(&[1]), &[-1, -1, 2]);
}

#[test]
fn edges_move_with_their_chunks() {
    let make = |session: &Session| drop(counting(session, "arr", ints(&[3]).chunk_edges([[1, 2]])));
    check(make, shift(&[-1]), &[1, 2, -1]);
    check(make, shift(&[1]), &[-1, -1, 0]);
    let next_month = |session: &Session| {
        assert_eq!(session.shift_array_with_edges("arr", &[-1], &[Some(&[3])]).unwrap(), [-1]);
        assert_eq!(open(session, "arr").layout().write_chunk_sizes(), [[Run::new(2, 1), Run::new(3, 1)]]);
    };
    check(make, next_month, &[1, 2, -1, -1, -1]);
}

#[test]
fn a_shift_does_not_bring_back_what_a_shrink_cut_off() {
    let shrunk = |session: &Session| {
        holding(&[1, 2, 3])(session);
        open(session, "arr").resize([2]).unwrap();
    };
    check(shrunk, shift(&[-1]), &[2, -1]);
}

#[test]
fn a_shift_past_the_end_empties_the_array() {
    for offset in [3, 4, i64::MAX, -3, -4, i64::MIN] {
        let step = |session: &Session| {
            assert_eq!(session.shift_array("arr", &[offset]).unwrap(), [5 * offset.signum()])
        };
        check(counted(&[5], &[2]), step, &[-1; 5]);
    }
    let session = main_of(&repo());
    ints(&[i64::MAX as u64]).chunks([1]).create(session.store(), "vast").unwrap();
    assert_says(session.shift_array("vast", &[-(1 << 62)]), "more than 2^63 chunks");
}

#[test]
fn an_impossible_move_is_refused_with_its_reason() {
    let session = main_of(&repo());
    counting(&session, "g/a", ints(&[2]));
    counting(&session, "b", ints(&[2]));
    assert_says(session.move_node("g", "g/h"), "lies inside it");
    assert_says(session.move_node("/", "/h"), "lies inside it");
    assert_says(session.move_node("g", "b/g"), "inside the array \"b\"");
    assert_says(session.move_node("g", "x/g"), "no group \"x\"");
    assert_says(session.move_node("g", "b"), "is taken");
    assert_says(session.move_node("g", "/"), "is taken");
    assert_says(session.move_node("x", "y"), "no array or group");
    assert_says(session.move_node("g", "../g"), "not a valid key");
    session.move_node("/g", "/h").unwrap();
    session.move_node("b", "h/b").unwrap();
    let names: Vec<_> = Group::open(session.store(), "").unwrap().descendants().unwrap();
    assert_eq!(Vec::from_iter(names.into_iter().map(|(path, _)| path)), ["h", "h/a", "h/b"]);
    assert_eq!(values(&session, "h/a"), [0, 1]);
    session.delete_node("h").unwrap();
    assert_eq!(session.keys("").unwrap(), ["zarr.json"]);
}

#[test]
fn a_value_that_left_never_shows_again() {
    for (format, sharded) in [(ZarrFormat::V3, false), (ZarrFormat::V3, true), (ZarrFormat::V2, false)] {
        let builder = || if sharded { ints(&[6]).chunks([2]).shards([4]) } else { ints(&[6]).chunks([4]) };
        let pushed_out = |session: &Session| {
            counting(session, "arr", builder().format(format));
            session.shift_array("arr", &[1]).unwrap();
        };
        check(pushed_out, shift(&[-1]), &[0, 1, -1, -1, -1, -1]);
        let back = |session: &Session| session.reindex_array("arr", by(-1, 2)).unwrap();
        check(pushed_out, back, &[0, 1, -1, -1, 0, 1]);
    }
}

/// Overwrites the document and nothing else, as zarr-python does.
pub(crate) fn put_shape(session: &Session, path: &str, shape: &[u64]) {
    let metadata = (*open(session, path).metadata()).clone().with_shape(shape).unwrap();
    session
        .put(&format!("{path}/zarr.json"), metadata.to_json().to_string().as_bytes(), PutMode::Replace)
        .unwrap();
}

#[test]
fn a_new_document_clips_and_blanks() {
    let shrunk = |session: &Session| {
        counted(&[6], &[2])(session);
        put_shape(session, "arr", &[3]);
    };
    check(shrunk, |session| put_shape(session, "arr", &[6]), &[0, 1, 2, -1, -1, -1]);
}

#[test]
fn a_document_that_would_garble_chunks_is_refused() {
    let session = main_of(&repo());
    counting(&session, "arr", ints(&[3]).chunk_edges([[1, 2]]));
    let stale = session.get("arr/zarr.json", 1 << 20).unwrap().unwrap();
    session.shift_array("arr", &[-1]).unwrap();
    let put = |document: &[u8]| session.put("arr/zarr.json", document, PutMode::Replace);
    let text = |builder: zarr_array::ArrayBuilder| builder.metadata().unwrap().to_json().to_string();
    assert_says(put(&stale), "changes the chunk edges");
    assert_says(
        put(text(Array::builder([3], DataType::Float32).chunk_edges([[2, 1]])).as_bytes()),
        "the data type",
    );
    let zipped = ints(&[3]).chunk_edges([[2, 1]]).codecs([zarr_meta::CodecSpec::gzip(1)]);
    assert_says(put(text(zipped).as_bytes()), "the codecs");
    assert_says(put(b"{}"), "the kind");
    assert_eq!(values(&session, "arr"), [1, 2, -1]);
    // No chunk lies in the last place, so that may be cut anew.
    put(text(ints(&[6]).chunk_edges([[2, 4]])).as_bytes()).unwrap();
    assert_eq!(values(&session, "arr"), [1, 2, -1, -1, -1, -1]);
}

#[test]
fn a_migration_from_v2_keeps_its_chunks() {
    let make = |session: &Session| {
        counting(session, "arr", ints(&[4]).chunks([2]).codecs([]).format(ZarrFormat::V2));
        session.shift_array("arr", &[1]).unwrap();
    };
    let migrate = |session: &Session| {
        let v3 = ints(&[4])
            .chunks([2])
            .codecs([])
            .key_encoding(zarr_meta::ChunkKeyEncoding::V2)
            .metadata()
            .unwrap();
        session.put("arr/zarr.json", v3.to_json().to_string().as_bytes(), PutMode::Replace).unwrap();
    };
    for dropped in ["arr/.zarray", "arr/zarr.json"] {
        let step = |session: &Session| {
            migrate(session);
            assert_says(session.shift_array("arr", &[-1]), "both a zarr.json and a .zarray");
            session.delete(dropped).unwrap();
            session.shift_array("arr", &[-1]).unwrap();
        };
        check(make, step, &[0, 1, -1, -1]);
    }
}

#[test]
fn a_handle_follows_the_edges_of_a_shift() {
    let session = main_of(&repo());
    let array = counting(&session, "arr", ints(&[5]).chunk_edges([[1, 2, 2]]));
    session.shift_array("arr", &[-1]).unwrap();
    array.write(1..3, &[8, 9]).unwrap();
    assert_eq!(
        (array.read::<i32>(..).unwrap(), values(&session, "arr")),
        (vec![1, 8, 9, 4, -1], vec![1, 8, 9, 4, -1])
    );
}
