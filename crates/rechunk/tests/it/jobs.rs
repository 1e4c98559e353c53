//! Jobs with something particular about them.

use std::ops::ControlFlow;
use std::sync::Arc;

use rechunk::{Error, IfExists, Job, Options, Report, Strategy};
use zarr_array::store::{MemoryStore, Profile, Store, StoreExt};
use zarr_array::{Array, ArrayBuilder, Group, Node};
use zarr_meta::json::json;
use zarr_meta::{CodecSpec, DataType, ZarrFormat};
use zgrid_testkit::{FaultyStore, Op};

pub(crate) fn memory() -> Arc<dyn Store> {
    Arc::new(MemoryStore::new())
}

/// A store in memory that the planner takes for a disk.
pub(crate) fn disk() -> FaultyStore {
    let (store, mut profile) = (FaultyStore::in_memory(), Profile::default());
    profile.writer_buffer = 0;
    store.set_profile(profile);
    store
}

pub(crate) fn run(source: &Array, options: Options) -> rechunk::Result<(Array, Report)> {
    let target = memory();
    let report = Job::new(&Node::Array(source.clone()), target.clone(), "", options)?.run()?;
    Ok((Array::open(target, "")?, report))
}

fn counting(builder: ArrayBuilder) -> Array {
    let array = builder.create(memory(), "").unwrap();
    let values: Vec<u32> = (1..=array.shape().iter().product::<u64>() as u32).collect();
    array.write(.., &values).unwrap();
    array
}

#[test]
fn the_fill_is_kept_and_a_huge_sparse_source_is_listed_not_probed() {
    let store = FaultyStore::in_memory();
    let builder =
        Array::builder([10_000_000, 10_000_000], DataType::Float32).chunks([10, 10]).fill_value(1.0_f32);
    let source = builder.create(store.shared(), "").unwrap();
    source.fill((7_654_321, 1_234_567), 5.0_f32).unwrap();
    for chunks in [[7, 13], [10, 10], [1, 10_000]] {
        store.reset();
        let (copy, report) =
            run(&source, Options::default().chunks(chunks).scratch(disk().shared())).unwrap();
        assert_eq!(report.target_writes, 1);
        assert!(store.counts().calls < 10, "{:?}", store.counts());
        assert_eq!(copy.read::<f32>((7_654_321, 1_234_566..1_234_569)).unwrap(), [1.0, 5.0, 1.0]);
    }
}

#[test]
fn attributes_and_codecs_reach_every_level() {
    let root = Group::create(memory(), "").unwrap();
    let middle = root.create_group("middle").unwrap();
    middle.set_attribute("source", "buoy 7").unwrap();
    let builder = Array::builder([6, 4], DataType::UInt8)
        .chunks([1, 4])
        .codecs([CodecSpec::gzip(7)])
        .attribute("units", "K");
    middle.create_array("t", builder).unwrap().fill(.., 3_u8).unwrap();
    middle.create_array("empty", Array::builder([0, 4], DataType::UInt8).chunks([1, 4])).unwrap();
    for format in [ZarrFormat::V3, ZarrFormat::V2] {
        let target = memory();
        let options = Options::default().chunks([6, 2]).format(format);
        Job::new(&Node::Group(root.clone()), target.clone(), "deep/copy", options).unwrap().run().unwrap();
        let copy = Group::open(target, "").unwrap().group("deep/copy/middle").unwrap();
        assert_eq!(copy.metadata().attributes()["source"], "buoy 7");
        let array = copy.array("t").unwrap();
        let codec = array.metadata().codecs().last().unwrap().clone();
        assert_eq!((codec.id(), &codec.configuration["level"]), ("gzip", &json!(7)));
        assert_eq!(
            (&array.metadata().attributes()["units"], array.read::<u8>(..).unwrap()),
            (&json!("K"), vec![3; 24])
        );
        assert_eq!(copy.array("empty").unwrap().shape(), [0, 4]);
    }
}

#[test]
fn planes_become_columns_through_few_scratch_objects() {
    let source = counting(Array::builder([300, 24, 24], DataType::UInt32).chunks([1, 24, 24]).codecs([]));
    let scratch = disk();
    let options = Options::default().chunks([300, 1, 1]).max_mem(40_000).scratch(scratch.shared());
    let (copy, report) = run(&source, options).unwrap();
    assert_eq!((report.plan.strategy(), report.source_reads), (Strategy::TwoPass, 300));
    assert!(scratch.counts().puts <= 12, "{:?}", scratch.counts());
    assert_eq!(copy.read::<u32>(..).unwrap(), source.read::<u32>(..).unwrap());
}

#[test]
fn a_shard_larger_than_the_limit_streams() {
    let source = counting(Array::builder([64, 64, 64], DataType::UInt32).chunks([5, 7, 9]).codecs([]));
    let (target, options) =
        (disk(), Options::default().chunks([8, 8, 8]).shards([64, 64, 64]).max_mem(60_000).max_scratch(0));
    let job = Job::new(&Node::Array(source.clone()), target.shared(), "", options).unwrap();
    assert_eq!((job.run().unwrap().target_writes, job.plan().peak_bytes() <= 60_000), (1, true));
    assert_eq!(
        Array::open(target.shared(), "").unwrap().read::<u32>(..).unwrap(),
        source.read::<u32>(..).unwrap()
    );
}

#[test]
fn absent_chunks_are_written_where_the_target_has_no_fill() {
    let builder = Array::builder([40], DataType::Int16).chunks([2]).dimension_names(["x"]);
    let source = builder.create(memory(), "").unwrap();
    source.fill(3, 9_i16).unwrap();
    for chunks in [[2], [5]] {
        let (copy, report) = run(&source, Options::default().chunks(chunks).format(ZarrFormat::V2)).unwrap();
        assert!(copy.metadata().has_null_fill());
        assert_eq!(
            (report.target_writes, copy.read::<i16>(..).unwrap()),
            (40 / chunks[0], source.read(..).unwrap())
        );
    }
}

#[test]
fn strings_are_rechunked_or_refused_by_the_limit() {
    let builder = Array::builder([30, 20], DataType::String).chunks([4, 20]).fill_value("none");
    let source = builder.create(memory(), "").unwrap();
    let values: Vec<_> = (0..400).map(|nth| "é".repeat(nth * 13 % 700)).collect();
    source.write(8..28, &values).unwrap();
    for options in [
        Options::default().chunks([30, 3]),
        Options::default().chunks([7, 7]).shards([14, 7]),
        Options::default().select(0..10),
    ] {
        let (copy, _) = run(&source, options).unwrap();
        assert_eq!(copy.read::<String>(..).unwrap(), source.read::<String>(0..copy.shape()[0]).unwrap());
    }
    let long = Array::builder([8], DataType::String).chunks([4]).create(memory(), "").unwrap();
    long.fill(.., "x".repeat(1 << 20)).unwrap();
    let error = run(&long, Options::default().chunks([3]).max_mem(16 << 20)).unwrap_err();
    assert!(
        matches!(error, Error::OutOfMemory(_)) && error.to_string().contains("raise --max-mem"),
        "{error}"
    );
}

#[test]
fn a_filter_that_would_round_differently_is_refused() {
    let delta = CodecSpec::new("numcodecs.delta", json!({"dtype": "<f4"}));
    let source =
        Array::builder([4], DataType::Float32).chunks([2]).codecs([delta]).create(memory(), "").unwrap();
    let values = [1e20_f32, 1e20, 1.0, 2.0];
    source.write(.., &values).unwrap();
    let error = run(&source, Options::default().chunks([4])).unwrap_err();
    assert!(error.to_string().contains("--codec"), "{error}");
    let (copy, _) = run(&source, Options::default().chunks([4]).codecs([CodecSpec::zstd(1)])).unwrap();
    assert_eq!(copy.read::<f32>(..).unwrap(), values);
}

#[test]
fn a_job_that_stops_near_its_end_redoes_little() {
    let source = counting(Array::builder([200, 40, 40], DataType::UInt32).chunks([1, 40, 40]).codecs([]));
    for (chunks, strategy) in
        [([200, 2, 4], Strategy::TwoPass), ([3, 20, 20], Strategy::OnePass), ([1, 40, 40], Strategy::Copy)]
    {
        let (target, scratch) = (disk(), disk());
        let options = Options::default()
            .chunks(chunks)
            .max_mem(80_000)
            .threads(1)
            .scratch(scratch.shared())
            .if_exists(IfExists::Resume);
        let job = Job::new(&Node::Array(source.clone()), target.shared(), "", options).unwrap();
        let (reads, writes) = (job.plan().source_reads() as u64, job.plan().target_writes() as u64);
        let mut stored = 0;
        target.fail_when(move |call| {
            stored += u64::from(matches!(call.op, Op::Put(_)) && call.key.starts_with("c/"));
            stored > writes * 9 / 10 && call.key.starts_with("c/")
        });
        assert!(job.run().is_err() && job.can_resume() && job.plan().strategy() == strategy);
        target.heal();
        let report = job.run().unwrap();
        assert!(
            report.resumed && report.target_writes <= writes / 4 && report.source_reads <= reads / 4,
            "{strategy}: {report:?}"
        );
        assert_eq!(
            Array::open(target.shared(), "").unwrap().read::<u32>(..).unwrap(),
            source.read::<u32>(..).unwrap()
        );
    }
}

#[test]
fn a_full_disk_stops_the_job_and_overwriting_clears_its_scratch() {
    let source = counting(Array::builder([100, 20, 20], DataType::UInt32).chunks([1, 20, 20]).codecs([]));
    let (target, scratch) = (disk(), disk());
    let options = Options::default().chunks([100, 1, 2]).max_mem(20_000).scratch(scratch.shared());
    let job = |options| Job::new(&Node::Array(source.clone()), target.shared(), "", options).unwrap();
    target.limit_space(50_000);
    assert!(job(options.clone()).run().is_err());
    assert!(!scratch.inner().keys("").unwrap().is_empty());
    target.heal();
    let mut last = None;
    let again = job(options.chunks([100, 20, 20]).max_mem(1 << 20).if_exists(IfExists::Overwrite));
    let note = |progress| {
        last = Some(progress);
        ControlFlow::Continue(())
    };
    again.run_with(note).unwrap();
    assert_eq!(last.map(|progress| (progress.done, progress.total)), Some((160_000, 160_000)));
    assert_eq!(target.inner().keys("").unwrap(), ["c/0/0/0", "zarr.json"]);
    assert!(scratch.inner().keys("").unwrap().is_empty());
}

#[test]
fn large_chunks_that_can_be_read_in_slabs_need_no_scratch() {
    for codecs in [vec![], vec![CodecSpec::blosc("lz4", 5, "shuffle")]] {
        let store = disk();
        let builder = Array::builder([5, 700, 1001], DataType::UInt32).chunks([1, 710, 1001]).codecs(codecs);
        let source = builder.create(store.shared(), "").unwrap();
        let values: Vec<u32> = (0..4 * 700 * 1001).collect();
        source.write(0..4, &values).unwrap();
        let stored = store.counts().bytes_written;
        store.reset();
        let options =
            Options::default().chunks([5, 50, 100]).select((.., 3.., 1..)).max_mem(13 << 20).threads(1);
        let (copy, report) =
            run(&source, options.clone().max_mem(if stored > 10 << 20 { 7 << 20 } else { 14 << 20 }))
                .unwrap();
        assert!(report.plan.strategy() == Strategy::OnePass && report.source_reads >= 3 * 4, "{report:?}");
        assert!(store.counts().bytes_read < 2 * stored);
        assert!(copy.read::<u32>(..).unwrap() == source.read::<u32>((.., 3.., 1..)).unwrap());

        let chunk = store.inner().get("c/2/0/0", u64::MAX).unwrap().unwrap();
        store.inner().put("c/2/0/0", &chunk[..chunk.len() - 4], zarr_array::store::PutMode::Replace).unwrap();
        assert!(run(&source, options.select((.., 0..100))).unwrap_err().to_string().contains("c/2/0/0"));
    }
}
