//! What a job asks of its stores: the counts that its speed rests on.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rechunk::{Job, Options, Strategy};
use zarr_array::store::Profile;
use zarr_array::{Array, Group, Node};
use zarr_meta::{CodecSpec, DataType};
use zgrid_testkit::{FaultyStore, Op};

use crate::jobs::{disk, memory, run};

fn remote() -> FaultyStore {
    let (store, mut profile) = (FaultyStore::in_memory(), Profile::default());
    (profile.writer_buffer, profile.requests) = (0, 16);
    store.set_profile(profile);
    store
}

/// Waits until so many different names have come.
fn meet((names, changed): &(Mutex<BTreeSet<String>>, Condvar), name: &str, count: usize) {
    let mut names = names.lock().unwrap();
    names.insert(name.to_owned());
    changed.notify_all();
    let waited = changed.wait_timeout_while(names, Duration::from_secs(120), |all| all.len() < count);
    assert!(!waited.unwrap().1.timed_out());
}

#[test]
fn scratch_shrinks_where_values_differ_in_few_bits_and_never_grows_much() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (noise, shares) in [(0xff, 0.2..0.4), (u32::MAX, 1.0..1.001)] {
        let values: Vec<u32> =
            (0..64 * 300 * 301).map(|_| 0x4380_0000 ^ (rng.u32(..) & noise) << (noise % 7)).collect();
        let builder = Array::builder([64, 300, 301], DataType::UInt32).chunks([1, 300, 301]).codecs([]);
        let source = builder.create(memory(), "").unwrap();
        source.write(.., &values).unwrap();
        let scratch = disk();
        let options = Options::default().chunks([64, 60, 43]).max_mem(3 << 20).scratch(scratch.shared());
        let (copy, report) = run(&source, options.threads(2)).unwrap();
        let share = scratch.counts().bytes_written as f64 / (4 * values.len()) as f64;
        assert!(report.plan.strategy() == Strategy::TwoPass && shares.contains(&share), "{share}");
        assert_eq!(report.plan.scratch_bytes(), 4 * values.len() as u128);
        assert!(copy.read::<u32>(..).unwrap() == values);
    }
}

#[test]
fn the_small_arrays_of_a_remote_group_are_written_side_by_side() {
    let root = Group::create(memory(), "").unwrap();
    for nth in 0..12_u32 {
        let array = root.create_array(&format!("a{nth}"), Array::builder([6], DataType::UInt32).chunks([3]));
        array.unwrap().write(.., &[nth + 1; 6]).unwrap();
    }
    // No chunk is stored until four arrays are each storing one.
    let (target, waiting) = (remote(), Arc::new((Mutex::new(BTreeSet::new()), Condvar::new())));
    target.before_each(move |call| {
        if let (Op::Put(_), Some((array, _))) = (call.op, call.key.split_once("/c/")) {
            meet(&waiting, array, 4);
        }
    });
    let options = Options::default().chunks([6]).threads(1);
    let report = Job::new(&Node::Group(root), target.shared(), "", options).unwrap().run().unwrap();
    assert_eq!((report.target_writes, report.plan.threads()), (12, 1));
    for nth in 0..12_u32 {
        assert_eq!(
            Array::open(target.inner(), &format!("a{nth}")).unwrap().read::<u32>(..).unwrap(),
            [nth + 1; 6]
        );
    }
}

#[test]
fn small_chunks_are_fetched_many_at_once_however_large_the_shards_that_they_go_to() {
    let store = remote();
    let source = Array::builder([2048, 2048], DataType::UInt32).chunks([100, 100]).codecs([]);
    let source = source.create(store.shared(), "").unwrap();
    source.fill(.., 7_u32).unwrap();
    let waiting = Arc::new((Mutex::new(BTreeSet::new()), Condvar::new()));
    store.before_each(move |call| {
        if call.op == Op::Read && call.key.starts_with("c/") {
            meet(&waiting, &call.key, 16);
        }
    });
    let options = Options::default().chunks([64, 64]).shards([1024, 1024]).max_mem(32 << 20).threads(2);
    let (source, target) = (Node::Array(source), remote());
    Job::new(&source, target.shared(), "", options).unwrap().run().unwrap();
    assert!(Array::open(target.inner(), "").unwrap().read::<u32>(..).unwrap() == vec![7; 2048 * 2048]);
}

#[test]
fn the_inner_chunks_of_a_remote_shard_share_a_request() {
    let store = remote();
    let builder = Array::builder([600, 600], DataType::UInt32).shards([200, 200]).chunks([10, 10]);
    let (source, values) = (builder.create(store.shared(), "").unwrap(), Vec::from_iter(1..=360_000_u32));
    source.write(.., &values).unwrap();
    let source = Array::open(store.shared(), "").unwrap();
    store.reset();
    let (copy, report) = run(&source, Options::default().chunks([128, 128])).unwrap();
    let requests = store.log().iter().filter(|call| call.key.starts_with("c/")).count();
    assert!(report.source_reads == 3600 && requests <= 4 * 9, "{requests}");
    assert_eq!(copy.read::<u32>(..).unwrap(), values);
}

#[test]
fn scratch_that_is_asked_for_is_bounded_only_by_its_disk_and_that_is_said() {
    let source = Array::builder([256, 512, 512], DataType::Float32).chunks([1, 512, 512]);
    let source = Node::Array(source.codecs([CodecSpec::zstd(1)]).create(memory(), "").unwrap());
    let plan = |free: u64, asked: u64| {
        let scratch = disk();
        scratch.limit_space(free << 20);
        let options = Options::default().chunks([256, 16, 16]).max_mem(12 << 20).scratch(scratch.shared());
        let plan = Job::new(&source, memory(), "", options.max_scratch(asked << 20)).unwrap().plan().clone();
        (plan.scratch_bytes() >> 20, plan.warnings().iter().any(|warning| warning.contains("room for only")))
    };
    assert_eq!(plan(300, 1000), (256, false));
    assert!(matches!(plan(300, 100), (..=100, false)));
    assert!(matches!(plan(100, 1000), (..=90, true)));
}
