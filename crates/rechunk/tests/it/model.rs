//! Random jobs give the values of a naive copy, and the counts of their plans.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use fastrand::Rng;
use rechunk::{Error, IfExists, Part, Strategy};
use zarr_array::Array;
use zarr_array::store::{Profile, StoreExt};
use zgrid_testkit::{FaultyStore, Op, cases};

use crate::cases::Case;

/// A store in memory that the planner takes for a local disk, or for a remote one with several lanes.
pub(crate) fn store(rng: &mut Rng) -> FaultyStore {
    let (store, mut profile) = (FaultyStore::in_memory(), Profile::default());
    (profile.writer_buffer, profile.requests) = (0, [0, 0, 3][rng.usize(..3)]);
    store.set_profile(profile);
    store
}

fn setting(seed: u64) -> (Case, FaultyStore, FaultyStore, u64, Rng) {
    let mut rng = Rng::with_seed(seed);
    let (mut case, target, scratch) = (Case::random(&mut rng), store(&mut rng), store(&mut rng));
    case.options = case.options.clone().scratch(scratch.shared());
    let limit = case.limit_memory(&target.shared(), &mut rng);
    (case, target, scratch, limit, rng)
}

#[test]
fn a_run_agrees_with_a_naive_copy_and_with_its_plan() {
    let mut strategies = BTreeMap::<_, u32>::new();
    for seed in cases(400) {
        let (case, target, scratch, limit, _) = setting(seed);
        let job = case.job(target.shared(), case.options.clone()).unwrap();
        let (plan, report) = (job.plan(), job.run().unwrap_or_else(|error| panic!("seed {seed}: {error}")));
        case.check(&target.shared(), seed);
        *strategies.entry((plan.strategy(), plan.stages() > 2)).or_default() += 1;

        let counted = (u128::from(report.source_reads), u128::from(report.target_writes));
        let planned = (plan.source_reads(), plan.target_writes());
        assert!(counted.0 <= planned.0 && counted.1 <= planned.1, "seed {seed}");
        assert!(counted == planned || !case.is_dense, "seed {seed}: {counted:?} against {planned:?}");
        assert_eq!(target.inner().keys("").unwrap().len() as u64, report.target_writes + 1, "seed {seed}");
        assert!(plan.peak_bytes() <= limit, "seed {seed}");
        assert_eq!(scratch.inner().keys("").unwrap(), [""; 0], "seed {seed}");
        let spilled = scratch.counts().bytes_written > 0;
        assert!(
            spilled == (plan.strategy() == Strategy::TwoPass) || !spilled && !case.is_dense,
            "seed {seed}"
        );
    }
    let least = if cases(400).end >= 400 { 3 } else { 1 };
    assert!(strategies.len() == 4 && strategies.values().all(|&count| count >= least), "{strategies:?}");
}

#[test]
fn a_job_that_fails_anywhere_does_not_open_and_resumes() {
    for seed in cases(120) {
        let (case, target, scratch, _, mut rng) = setting(seed);
        let run = |if_exists| case.job(target.shared(), case.options.clone().if_exists(if_exists))?.run();
        run(IfExists::Refuse).unwrap();
        let calls = [target.counts().calls, scratch.counts().calls];
        target.inner().delete_prefix("").unwrap();
        for _ in 0..3 {
            let which = rng.usize(..2);
            [&target, &scratch][which].reset().fail_call(rng.usize(..=calls[which])).stay_down();
            let outcome = run(IfExists::Resume);
            for store in [&target, &scratch] {
                store.heal();
            }
            if let Ok(copy) = Array::open(target.shared(), "") {
                assert!(copy.read::<u16>(..).unwrap() == case.expected, "seed {seed}: it opens with holes");
                // A finished copy of a selection has no record left that could show whose it is.
                if target.inner().stat("zgrid-job.json").unwrap().is_none() {
                    target.inner().delete_prefix("").unwrap();
                }
            } else {
                assert!(outcome.is_err(), "seed {seed}");
            }
        }
        run(IfExists::Resume).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        case.check(&target.shared(), seed);
        assert_eq!(scratch.inner().keys("").unwrap(), [""; 0], "seed {seed}");
    }
}

#[test]
fn parts_write_each_object_once_and_may_be_repeated() {
    for seed in cases(120) {
        let (case, target, _scratch, _, mut rng) = setting(seed);
        // Each part is a process of its own, and may have other limits than the first.
        let job = |threads| case.job(target.shared(), case.options.clone().threads(threads)).unwrap();
        let (stages, count) = (job(1).start().unwrap().stages, rng.u64(1..5));
        if stages > 12 {
            continue;
        }
        let mut reads = 0;
        for stage in 0..stages {
            assert!(matches!(job(1).finish(None), Err(Error::Incomplete(_))), "seed {seed}");
            let mut order: Vec<_> = (0..count).chain([rng.u64(..count)]).collect();
            rng.shuffle(&mut order);
            for index in order {
                let part = Part::new(stage, index, count).unwrap();
                let report = job(rng.usize(1..4)).run_part(part, None, |_| ControlFlow::Continue(()));
                reads +=
                    u128::from(report.unwrap_or_else(|error| panic!("seed {seed}: {error}")).source_reads);
            }
            assert!(Array::open(target.shared(), "").is_err(), "seed {seed}");
        }
        let plan = job(1).finish(None).unwrap().plan;
        case.check(&target.shared(), seed);
        let chunks = target
            .log()
            .into_iter()
            .filter(|call| matches!(call.op, Op::Put(_)) && call.key.starts_with('c'));
        let mut keys: Vec<_> = chunks.map(|call| call.key).collect();
        keys.sort();
        assert!(keys.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}: an object has two writers");
        assert!(plan.strategy() != Strategy::TwoPass || reads <= plan.source_reads(), "seed {seed}");
    }
}

#[test]
fn many_threads_share_a_tight_limit() {
    for seed in cases(4) {
        let mut rng = Rng::with_seed(seed);
        let shape = [rng.u64(60..90), rng.u64(90..120), rng.u64(100..130)];
        let chunks =
            |rng: &mut Rng| shape.map(|length| [rng.u64(2..5), rng.u64(10..30), length][rng.usize(..3)]);
        let from = chunks(&mut rng);
        let builder = Array::builder(shape, zarr_meta::DataType::UInt16)
            .layout(crate::cases::random_layout(&mut rng, &shape, &from));
        let source = builder.codecs([]).create(Arc::new(zarr_array::store::MemoryStore::new()), "").unwrap();
        let expected: Vec<_> = (0..shape.iter().product::<u64>()).map(|nth| (nth % 65_521) as u16).collect();
        source.write(.., &expected).unwrap();
        let to = chunks(&mut rng);
        let mut options = rechunk::Options::default().chunks(to).threads(8).scratch(store(&mut rng).shared());
        if rng.bool() {
            options = options.shards(to.map(|edge| edge * 3));
        }
        let (mut case, target) = (Case { source, options, expected, is_dense: true }, store(&mut rng));
        case.limit_memory(&target.shared(), &mut rng);
        let job = case.job(target.shared(), case.options.clone()).unwrap();
        assert_eq!(u128::from(job.run().unwrap().source_reads), job.plan().source_reads(), "seed {seed}");
        case.check(&target.shared(), seed);
    }
}
