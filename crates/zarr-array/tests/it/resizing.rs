//! Resizing and appending.

use std::sync::Arc;

use zarr_array::meta::Run;
use zarr_array::store::{ReadOnly, Store};
use zarr_array::{Array, ArrayBuilder, DataType};
use zgrid_testkit::FaultyStore;

use crate::support::*;

#[test]
fn an_append_grows_an_axis_and_a_shrink_deletes_chunks() {
    let array = made(ints([2, 3]).chunks([2, 2]));
    array.fill(.., 1).unwrap();
    assert_eq!(array.append(1, &[2; 4]).unwrap(), 3..5);
    assert_eq!(reopened(&array).read::<i32>(..).unwrap(), [1, 1, 1, 2, 2, 1, 1, 1, 2, 2]);
    fails_with(array.append(1, &[2; 3]), "takes 2 values, and 3 is not a multiple");
    fails_with(array.append(2, &[2; 4]), "there is no axis 2");
    fails_with(array.resize([2]), "the new shape has 1 entries");
    array.resize([2, 3]).unwrap();
    assert_eq!(array.read::<i32>(..).unwrap(), [1; 6]);
    assert_eq!(chunk_keys(&array), ["c/0/0", "c/0/1"]);
}

#[test]
fn shrink_then_grow_shows_only_what_was_kept() {
    for builder in [ints([4, 6]).chunks([2, 3]), ints([4, 6]).chunks([2, 3]).shards([4, 6])] {
        let array = made(builder);
        array.fill(.., 1).unwrap();
        array.resize([1, 1]).unwrap();
        reopened(&array).resize([4, 6]).unwrap();
        assert_eq!(reopened(&array).read::<i32>(..).unwrap(), [&[1][..], &[0; 23]].concat());
    }
}

#[test]
fn a_border_chunk_is_padded_with_the_fill_and_growing_leaves_it_alone() {
    let store = FaultyStore::in_memory();
    let array = ints([5]).chunks([2]).fill_value(7).create(store.shared(), "").unwrap();
    count_up(&array);
    assert_eq!(object(array.store(), "c/2"), [5, 0, 0, 0, 7, 0, 0, 0]);
    store.reset();
    array.resize([6]).unwrap();
    assert_eq!((store.counts().puts, array.get::<i32>(5).unwrap()), (1, 7));
}

#[test]
fn edges_may_reach_past_the_end() {
    let array = made(ints([25]).chunk_edges([[5, 10, 10]]));
    let values = count_up(&array);
    for length in [18, 4] {
        array.resize([length]).unwrap();
        let copy = made(ints([length]).layout(reopened(&array).layout()));
        copy.write(.., &reopened(&array).read::<i32>(..).unwrap()).unwrap();
        assert_eq!(copy.read::<i32>(..).unwrap(), values[..length as usize]);
        assert_eq!(copy.layout().declared_write_chunk_sizes(), [[Run::new(5, 1), Run::new(10, 2)]]);
    }
}

#[test]
fn growing_a_listed_axis_leaves_its_chunks_as_they_are() {
    let array = made(ints([24]).chunk_edges([[10, 10, 4]]));
    count_up(&array);
    let last = object(array.store(), "c/2");
    array.append(0, &[25, 26, 27]).unwrap();
    assert_eq!(
        reopened(&array).layout().write_chunk_sizes(),
        [[Run::new(10, 2), Run::new(4, 1), Run::new(3, 1)]]
    );
    assert_eq!(object(array.store(), "c/2"), last);
}

#[test]
fn the_cost_follows_the_stored_chunks_and_not_the_grid() {
    let store = FaultyStore::in_memory();
    let array = ints([3, 200_000_000]).chunks([2, 1]).create(store.shared(), "").unwrap();
    array.fill((.., 77), 1).unwrap();
    array.resize([4, 200_000_000]).unwrap();
    array.resize([9, 200_000_001]).unwrap();
    array.resize([1, 200_000_000]).unwrap();
    assert_eq!((array.blank_overhang([0, 1]).unwrap(), array.blank_overhang([0, 1]).unwrap()), (1, 0));
    assert!(store.counts().calls < 100, "{:?}", store.counts());
    assert_eq!(
        (chunk_keys(&array), object(array.store(), "c/0/77")),
        (vec!["c/0/77".into()], vec![1, 0, 0, 0, 0, 0, 0, 0])
    );
}

#[test]
fn a_refused_resize_changes_neither_store_nor_handle() {
    let writable = made(ints([4]).chunks([1]));
    let values = count_up(&writable);
    let before = contents(writable.store());
    let array = Array::open(Arc::new(ReadOnly::new(writable.store().clone())), "").unwrap();
    fails_with(array.resize([1]), "read-only");
    fails_with(array.append(0, &[1]), "read-only");
    fails_with(array.fill(0..0, 0), "read-only");
    assert_eq!((array.read::<i32>(..).unwrap(), contents(array.store())), (values, before));
}

#[test]
fn appends_from_many_handles_all_land() {
    let array = made(ints([0]).chunks([4]));
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            let array = if thread % 2 == 0 { array.clone() } else { reopened(&array) };
            scope.spawn(move || {
                for _ in 0..10 {
                    let added = array.append(0, &[thread; 3]).unwrap();
                    assert_eq!(array.read::<i32>(added).unwrap(), [thread; 3]);
                }
            });
        }
    });
    array.refresh().unwrap();
    let mut values = array.read::<i32>(..).unwrap();
    values.sort_unstable();
    assert_eq!(values, [[1; 30], [2; 30], [3; 30], [4; 30]].concat());
}

#[test]
fn a_stale_handle_does_not_undo_a_resize() {
    let stale = made(ints([1]));
    reopened(&stale).append(0, &[5]).unwrap();
    stale.set_attribute("seen", true).unwrap();
    assert_eq!(reopened(&stale).read::<i32>(..).unwrap(), [0, 5]);
}

#[test]
fn a_stale_handle_does_not_blank_what_another_appended() {
    for builder in [ints([3]).chunks([4]), ints([3]).chunks([1]).shards([4])] {
        let stale = made(builder);
        reopened(&stale).append(0, &[4]).unwrap();
        stale.write(0..3, &[1, 2, 3]).unwrap();
        assert_eq!(reopened(&stale).read::<i32>(..).unwrap(), [1, 2, 3, 4]);
    }
}

#[test]
fn a_handle_on_a_replaced_array_writes_nothing_of_the_old_type() {
    let stale = made(ints([1]));
    let new =
        Array::builder([1], DataType::Float32).overwrite(true).create(stale.store().clone(), "").unwrap();
    fails_with(stale.fill(.., 1), "replaced by an array of float32");
    fails_with(stale.append(0, &[1]), "replaced by an array of float32");
    assert_eq!(reopened(&new).read::<f32>(..).unwrap(), [0.0]);
}

/// Stops `change` at each call in turn. The array must be as before or as after, also once it has grown.
fn survives_every_interruption(builder: &ArrayBuilder, change: fn(&Array) -> zarr_array::Result<()>) {
    let seen = |store: Arc<dyn Store>| {
        let array = Array::open(store, "").unwrap();
        let now = (array.shape(), array.read::<i32>(..).unwrap());
        array.resize([8, 8]).unwrap();
        (now, array.read::<i32>(..).unwrap())
    };
    let fresh = || {
        let store = FaultyStore::in_memory();
        let array = builder.clone().create(store.shared(), "").unwrap();
        count_up(&array);
        (store, array)
    };
    let (before, (store, array)) = (seen(fresh().0.inner()), fresh());
    change(&array).unwrap();
    let after = seen(store.inner());
    for nth in 0.. {
        let (store, array) = fresh();
        store.fail_call(nth).stay_down();
        let (outcome, state) = (change(&array), seen(store.inner()));
        assert!(state == after || (outcome.is_err() && state == before), "call {nth}: {state:?}");
        if outcome.is_ok() {
            return assert!(nth > 2);
        }
    }
}

#[test]
fn an_interrupted_resize_or_append_leaves_the_old_array_or_the_new() {
    for builder in [ints([3, 5]).chunks([2, 2]), ints([3, 5]).chunks([1, 2]).shard_edges([[2, 2], [2, 4]])] {
        survives_every_interruption(&builder, |array| array.resize([6, 1]));
        survives_every_interruption(&builder, |array| array.append(0, &[-1; 15]).map(drop));
    }
}
