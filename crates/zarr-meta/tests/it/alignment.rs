//! The alignment check against comparing every pair.

use std::collections::BTreeSet;

use fastrand::Rng;
use zarr_meta::{ChunkCoord, ChunkGrid, ChunkLayout, GridAxis, Region, Run};

use super::grids::random_axis;
use super::*;

#[test]
fn collisions_are_the_pairs_that_share_an_object() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let shape: Vec<_> = (0..rng.usize(0..4)).map(|_| rng.u64(1..30)).collect();
        let grid = ChunkGrid::from_axes(shape.iter().map(|&length| random_axis(&mut rng, length).0))?;
        let count = rng.usize(0..12);
        let mut side = |&length: &u64| {
            let start = rng.u64(0..length);
            start..length.min(start + rng.u64(0..10))
        };
        let regions: Vec<Region> = (0..count).map(|_| shape.iter().map(&mut side).collect()).collect();
        let touched: Vec<BTreeSet<_>> =
            regions.iter().map(|region| grid.chunks_in(region).collect()).collect();
        let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b)));
        let shared = pairs.map(|(a, b)| ((a, b), &touched[a] & &touched[b]));
        let expected: Vec<_> = shared.filter(|(_, chunks)| !chunks.is_empty()).collect();

        let alignment = ChunkLayout::from(grid).check_writes(regions)?;
        let found =
            alignment.collisions().map(|found| (found.regions, ChunkCoord::walk(found.chunks).collect()));
        assert_eq!(found.collect::<Vec<_>>(), expected);
        assert_eq!(alignment.is_safe(), expected.is_empty());
    }
    Ok(())
}

#[test]
fn a_grid_of_writers_is_judged_as_its_regions_are() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let shape = [rng.u64(0..60), rng.u64(0..6)];
        let mut grid = || ChunkGrid::from_axes(shape.map(|length| random_axis(&mut rng, length).0));
        let (layout, writers) = (ChunkLayout::from(grid()?), grid()?);
        let regions = writers.chunks_in(&Region::whole(&shape)).filter_map(|c| writers.chunk_region(&c));
        let alignment = layout.check_writes(regions)?;
        assert_eq!(layout.misaligned_cuts(&writers)?.collect::<Vec<_>>(), alignment.cuts());
        assert_eq!(alignment.is_safe(), alignment.cuts().is_empty());
    }
    Ok(())
}

#[test]
fn the_shard_is_the_unit_of_alignment() -> Result<()> {
    let layout = ChunkLayout::sharded(ChunkGrid::regular(&[90; 3], &[50; 3])?, &[25; 3])?;
    let cuts = |edge| layout.misaligned_cuts(&ChunkGrid::regular(&[90; 3], &[edge, 50, 100])?);
    let nearest: Vec<_> = cuts(25)?.map(|cut| (cut.axis, cut.at, cut.chunk, cut.below, cut.above)).collect();
    assert_eq!(nearest, [(0, 25, 0, 0, 50), (0, 75, 1, 50, 90)]);
    assert_eq!(cuts(50)?.count(), 0);
    Ok(())
}

#[test]
fn overlaps_and_regions_outside_the_array_are_told_apart() -> Result<()> {
    let layout = ChunkLayout::from(ChunkGrid::regular(&[8], &[4])?);
    let overlaps: Vec<_> =
        layout.check_writes([[0..2], [2..6], [5..8]])?.collisions().map(|c| c.overlap).collect();
    assert_eq!(overlaps, [None, Some([5..6].into())]);
    assert_refused(layout.check_writes([[0..9]]), "[0:9] doesn't lie within the array, which is [0:8]");
    assert_refused(layout.check_writes([[0..1, 0..1]]), "doesn't lie within");
    Ok(())
}

#[test]
fn very_many_writers_need_no_comparison_of_pairs() -> Result<()> {
    let layout = ChunkLayout::from(ChunkGrid::regular(&[300, 300], &[2, 2])?);
    let grid = layout.write_grid();
    let regions = grid.chunks_in(&Region::whole(&[300, 300])).filter_map(|chunk| grid.chunk_region(&chunk));
    assert!(layout.check_writes(regions)?.is_safe());

    let huge = ChunkLayout::from(ChunkGrid::regular(&[(1 << 50) + 2], &[2])?);
    let writers = GridAxis::listed((1 << 50) + 2, [Run::new(4, 1 << 48), Run::new(1, 2)])?;
    let cuts = huge.misaligned_cuts(&ChunkGrid::rectilinear([writers])?)?;
    assert_eq!(cuts.map(|cut| cut.at).collect::<Vec<_>>(), [(1 << 50) + 1]);
    Ok(())
}
