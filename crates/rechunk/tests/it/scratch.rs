//! Jobs that go through scratch: merge passes, parts over many bands, and damage.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rechunk::{IfExists, Job, Options, Part, Strategy};
use zarr_array::store::{PutMode, Store, StoreExt};
use zarr_array::{Array, Node};
use zarr_meta::DataType;
use zgrid_testkit::{FaultyStore, Op};

use crate::jobs::{disk, memory};

/// Maps of random values, and those values. With `is_sparse` most of the maps are not stored.
fn maps(shape: [u64; 3], is_sparse: bool) -> (Array, Vec<u32>) {
    let (mut rng, map) = (fastrand::Rng::with_seed(1), shape[1] * shape[2]);
    let value = |at: u64| if is_sparse && at / map % 100 >= 30 { 0 } else { rng.u32(1..5000) };
    let values: Vec<_> = (0..shape[0] * map).map(value).collect();
    let builder = Array::builder(shape, DataType::UInt32).chunks([1, shape[1], shape[2]]).codecs([]);
    let array = builder.create(memory(), "").unwrap();
    array.write(.., &values).unwrap();
    (array, values)
}

fn job(source: &Array, target: &Arc<dyn Store>, options: &Options) -> Job {
    Job::new(&Node::Array(source.clone()), target.clone(), "", options.clone()).unwrap()
}

fn values_of(target: &Arc<dyn Store>) -> Vec<u32> {
    Array::open(target.clone(), "").unwrap().read(..).unwrap()
}

/// Runs every part of every stage, the last first, and gives the source chunks that each part read.
fn run_in_parts(job: &Job, count: u64) -> Vec<u64> {
    let mut reads = vec![0; count as usize];
    for stage in 0..job.start().unwrap().stages {
        for index in (0..count).rev() {
            let part = Part::new(stage, index, count).unwrap();
            reads[index as usize] +=
                job.run_part(part, None, |_| ControlFlow::Continue(())).unwrap().source_reads;
        }
    }
    job.finish(None).unwrap();
    reads
}

fn piece_reads(scratch: &FaultyStore) -> usize {
    scratch.log().iter().filter(|call| call.op == Op::Read).count()
}

#[test]
fn a_merge_pass_saves_most_reads_of_scratch_and_changes_no_value() {
    if zgrid_testkit::skips_slow() {
        return;
    }
    for is_sparse in [false, true] {
        let ((source, values), scratch) = (maps([900, 41, 50], is_sparse), disk());
        let options =
            Options::default().chunks([900, 3, 4]).threads(1).max_mem(200 << 10).scratch(scratch.shared());
        let [whole, in_parts, resumed] = [(); 3].map(|()| disk().shared());

        let report = job(&source, &whole, &options).run().unwrap();
        assert!(
            report.plan.stages() > 2 && report.plan.reason().contains("merge pass"),
            "{}",
            report.plan.reason()
        );
        assert_eq!(report.source_reads, if is_sparse { 270 } else { 900 });
        // Without one, each of 182 target chunks would take a piece from each of at least 36 groups.
        assert!(piece_reads(&scratch) < 182 * 36 / 2, "{}", piece_reads(&scratch));

        run_in_parts(&job(&source, &in_parts, &options), 3);

        scratch.fail_when(|call| call.op.is_write() && call.key.rsplit('-').nth(1) == Some("1"));
        assert!(job(&source, &resumed, &options).run().is_err());
        scratch.heal();
        let report = job(&source, &resumed, &options.clone().if_exists(IfExists::Resume)).run().unwrap();
        assert_eq!(report.source_reads, 0);

        assert!([whole, in_parts, resumed].iter().all(|target| values_of(target) == values));
        assert_eq!(scratch.inner().keys("").unwrap(), [""; 0]);
    }
}

#[test]
fn damaged_scratch_is_an_error_and_is_written_again_on_resuming() {
    let ((source, values), scratch, target) = (maps([64, 120, 130], false), disk(), disk());
    let options =
        Options::default().chunks([64, 30, 20]).threads(1).max_mem(600 << 10).scratch(scratch.shared());
    let (stored, is_damaged) = (scratch.inner(), AtomicBool::new(false));
    scratch.before_each(move |call| {
        if call.op == Op::Read && !is_damaged.swap(true, Ordering::Relaxed) {
            let mut bytes = stored.get(&call.key, u64::MAX).unwrap().unwrap();
            bytes[100] ^= 4;
            stored.put(&call.key, &bytes, PutMode::Replace).unwrap();
        }
    });
    let error = job(&source, &target.shared(), &options).run().unwrap_err().to_string();
    assert!(error.contains("scratch object is missing or damaged"), "{error}");

    let report = job(&source, &target.shared(), &options.if_exists(IfExists::Resume)).run().unwrap();
    assert!(report.plan.strategy() == Strategy::TwoPass && (1..64).contains(&report.source_reads));
    assert!(values_of(&target.shared()) == values);
}
