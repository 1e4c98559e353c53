//! Plans from layouts alone.

use std::collections::HashSet;

use fastrand::Rng;
use rechunk::{Plan, Step, Strategy};
use zarr_meta::{ChunkGrid, Region};

const GB: u64 = 1_000_000_000;

fn plan(shape: &[u64], from: &[u64], to: &[u64], max_mem: u64, max_scratch: u64) -> rechunk::Result<Plan> {
    let [from, to] = [from, to].map(|chunks| ChunkGrid::regular(shape, chunks).unwrap().into());
    Plan::for_layouts(&from, &Region::whole(shape), &to, 4, max_mem, max_scratch)
}

#[test]
fn the_awkward_cube_needs_about_half_of_rechunkits_reads() {
    let tight = plan(&[31; 3], &[5, 2, 4], &[4, 5, 3], 2000, 0).unwrap();
    assert!(tight.source_reads() <= 1216 && tight.peak_bytes() <= 2000, "{}", tight.source_reads());
    assert_eq!((tight.least_reads(), tight.target_writes()), (896, 616));
    let once = tight.read_once_bytes();
    assert_eq!(tight.with_max_mem(once).unwrap().source_reads(), 896);
    assert!(tight.with_max_mem(once - 1 - once / 1000).unwrap().source_reads() > 896);
}

fn random_case(rng: &mut Rng) -> ([u64; 3], [u64; 3], [u64; 3], u64) {
    let [shape, from, to] = [20..=60, 2..=12, 2..=12].map(|range| [(); 3].map(|()| rng.u64(range.clone())));
    (shape, from, to, 4 * (from.iter().product::<u64>() + to.iter().product::<u64>()))
}

#[test]
fn more_memory_never_costs_more() {
    let mut rng = Rng::with_seed(3);
    for case in 0..60 {
        let (mut shape, mut from, mut to, _) = random_case(&mut rng);
        let max_scratch = [0, u64::MAX, 1 << 24][case % 3];
        if max_scratch > 0 {
            shape = shape.map(|length| length * 10);
            (from, to) = ([from[0], shape[1], shape[2] / from[2]], [shape[0], to[1], to[2]]);
        }
        let least = 4 * (from.iter().product::<u64>() + to.iter().product::<u64>());
        let limits = std::iter::successors(Some(least), |limit| Some(limit + limit / 3)).take(18);
        let plans: Vec<_> =
            limits.map(|limit| plan(&shape, &from, &to, limit, max_scratch).unwrap()).collect();
        for pair in plans.windows(2) {
            assert!(pair[1].cost() <= pair[0].cost(), "{shape:?} {from:?} {to:?} {}", pair[1].max_mem());
            assert!(max_scratch > 0 || pair[1].source_reads() <= pair[0].source_reads());
            assert!(
                pair[0].peak_bytes() <= pair[0].max_mem() && pair[0].scratch_bytes() <= max_scratch.into()
            );
        }
    }
}

#[test]
fn the_steps_of_a_plan_keep_to_its_counts_and_its_memory() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..25 {
        let (shape, from, to, least) = random_case(&mut rng);
        let shape = shape.map(|length| length / 2);
        let plan = plan(&shape, &from, &to, least * rng.u64(1..9), 0).unwrap();
        let grid = ChunkGrid::regular(&shape, &to).unwrap();
        let (mut open, mut written, mut reads, mut elements) = (HashSet::new(), HashSet::new(), 0, 0);
        for step in plan.steps().unwrap() {
            match step {
                Step::Read { target, .. } => {
                    (reads, elements) = (reads + 1, elements + target.element_count());
                    open.extend(grid.chunks_in(&target).inspect(|chunk| assert!(!written.contains(chunk))));
                    let held = from.iter().product::<u64>() + open.len() as u64 * to.iter().product::<u64>();
                    assert!(4 * held <= plan.peak_bytes());
                }
                Step::Write(region) => {
                    written.extend(grid.chunks_in(&region).inspect(|chunk| assert!(open.remove(chunk))))
                }
                _ => unreachable!(),
            }
        }
        assert_eq!((reads, written.len() as u128), (plan.source_reads(), plan.target_writes()));
        assert_eq!(elements, Region::whole(&shape).element_count());
    }
}

#[test]
fn r2_r3_large_jobs_keep_to_the_limit_and_decode_the_source_once() {
    let jobs = [
        ([175_320, 721, 1440], [24, 721, 1440], [21_915, 103, 10], 12 * GB),
        ([394_488, 778, 706], [24, 778, 706], [43_800, 5, 5], 5 * GB),
        ([176, 226, 55_115], [20, 20, 55_115], [80, 60, 365], 3 * GB),
    ];
    for (shape, from, to, max_mem) in jobs {
        let plan = plan(&shape, &from, &to, max_mem, u64::MAX).unwrap();
        assert!(plan.peak_bytes() <= max_mem);
        assert_eq!(plan.source_reads(), plan.least_reads());
    }
}

#[test]
fn scratch_past_its_limit_goes_in_bands() {
    let plan = plan(&[720, 721, 1440], &[1, 721, 1440], &[720, 16, 32], 64 << 20, GB).unwrap();
    assert_eq!((plan.strategy(), plan.stages(), plan.source_reads()), (Strategy::TwoPass, 6, 3 * 720));
    assert!(plan.scratch_bytes() <= GB.into());
}

#[test]
fn a_trillion_chunks_are_planned_by_arithmetic() {
    let line = plan(&[999_000_000_000_000], &[1000], &[999], 20_000, u64::MAX).unwrap();
    assert_eq!((line.strategy(), line.source_reads()), (Strategy::OnePass, 999_000_000_000));
    let square = plan(&[999_000_000; 2], &[1000; 2], &[999; 2], 256 << 20, u64::MAX).unwrap();
    assert_eq!((square.strategy(), square.target_writes()), (Strategy::OnePass, 1_000_000_000_000));
    assert!(square.source_reads() < square.least_reads() * 102 / 100);
}

#[test]
fn an_array_that_fits_or_keeps_its_chunks_needs_no_scratch() {
    let (shape, maps) = ([100, 200, 300], [1, 200, 300]);
    let fitting = plan(&shape, &maps, &[100, 10, 10], 25_000_000, u64::MAX).unwrap();
    assert_eq!(
        (fitting.strategy(), fitting.source_reads(), fitting.scratch_bytes()),
        (Strategy::OnePass, 100, 0)
    );
    let same = plan(&shape, &maps, &maps, 1 << 20, u64::MAX).unwrap();
    assert_eq!((same.strategy(), same.source_reads(), same.scratch_bytes()), (Strategy::Copy, 100, 0));
}

#[test]
fn huge_jobs_read_the_source_once_and_scratch_in_large_pieces_in_a_few_stages() {
    let (hourly, fine) = ([721, 1440], [3600, 7200]);
    // 1 TiB and 100 TiB, each into whole series and into years.
    let jobs = [
        (265_000, hourly, [265_000, 8, 8]),
        (265_000, hourly, [265_000, 16, 32]),
        (265_000, hourly, [8760, 16, 32]),
        (1_061_000, fine, [1_061_000, 4, 4]),
        (26_500_000, hourly, [8760, 16, 32]),
    ];
    for (steps, [rows, columns], to) in jobs {
        let plan = plan(&[steps, rows, columns], &[1, rows, columns], &to, 2 << 30, u64::MAX).unwrap();
        assert_eq!(plan.source_reads(), steps.into());
        assert!(plan.peak_bytes() <= 2 << 30 && plan.stages() <= 4, "{to:?}: {}", plan.stages());
        assert!(plan.to_json()["scratch_read_bytes"].as_u64().unwrap() >= 1 << 20, "{to:?}");
    }
}
