use fastrand::Rng;
use zarr_meta::Run;

use super::*;

#[test]
fn figures_of_rechunkit() -> Result<()> {
    assert_eq!(calc_ideal_read_chunk_shape(&[6, 4], &[4, 6], None)?, [12, 12]);
    assert_eq!(calc_ideal_read_chunk_shape(&[6, 4], &[4, 6], Some(&[5, 0]))?, [6, 12]);
    assert_eq!(calc_ideal_read_chunk_mem(&[12, 12], 4), 576);
    assert_eq!(calc_source_read_chunk_shape(&[6, 4], &[4, 6], 4, 200, None, None)?, [6, 8]);
    assert_eq!(calc_n_chunks(&[100, 100], &[6, 4])?, 425);
    assert_eq!(calc_n_chunks(&[100, 100], &[4, 6])?, 425);
    assert_eq!(calc_n_reads_simple(&[31, 31, 31], &[5, 2, 4], &[4, 5, 3])?, 3952);
    Ok(())
}

#[test]
fn chunk_range_lists_chunks_in_c_order() -> Result<()> {
    let listed = |start: &[u64], stop: &[u64], step: &[u64], partial| -> Result<String> {
        Ok(chunk_range(start, stop, step, partial)?.map(|region| region.to_string()).collect())
    };
    assert_eq!(
        listed(&[0, 0], &[10, 10], &[4, 6], PartialChunks::Clip)?,
        "[0:4, 0:6][0:4, 6:10][4:8, 0:6][4:8, 6:10][8:10, 0:6][8:10, 6:10]"
    );
    assert_eq!(listed(&[3], &[10], &[4], PartialChunks::Clip)?, "[3:4][4:8][8:10]");
    assert_eq!(listed(&[3], &[10], &[4], PartialChunks::Keep)?, "[0:4][4:8][8:12]");
    assert_eq!(listed(&[3], &[10], &[4], PartialChunks::Skip)?, "[4:8]");
    assert_eq!(listed(&[1], &[3], &[4], PartialChunks::Skip)?, "");
    assert_eq!(listed(&[9], &[3], &[4], PartialChunks::Keep)?, "");
    assert_eq!(listed(&[], &[], &[], PartialChunks::Clip)?, "[]");
    Ok(())
}

#[test]
fn huge_numbers_neither_overflow_nor_take_time() -> Result<()> {
    let (a, b) = ((1 << 61) - 1, (1 << 31) - 1);
    assert!(calc_ideal_read_chunk_shape(&[a], &[b], None).is_err());
    assert!(calc_ideal_read_chunk_shape(&[7], &[a], None).is_err());
    assert_eq!(calc_ideal_read_chunk_shape(&[b], &[b + 1], None)?, [b * (b + 1)]);
    assert_eq!(calc_ideal_read_chunk_shape(&[b], &[a], Some(&[b + 1]))?, [2 * b]);
    assert_eq!(calc_source_read_chunk_shape(&[b], &[a], 1, 3 * b, None, None)?, [3 * b]);
    assert_eq!(calc_n_reads_simple(&[999_000_000_000_000], &[1000], &[999])?, 1_998_000_000_000);
    assert_eq!(calc_n_chunks(&[a, a], &[1, 1])?, u128::from(a).pow(2));
    assert_eq!(calc_ideal_read_chunk_mem(&[a, a, a], 8), u128::MAX);
    Ok(())
}

#[test]
fn bad_shapes_are_errors() {
    assert!(calc_n_chunks(&[4, 4], &[2]).is_err());
    assert!(calc_n_reads_simple(&[4], &[0], &[2]).is_err());
    assert!(calc_ideal_read_chunk_shape(&[4], &[2, 2], None).is_err());
    assert!(calc_source_read_chunk_shape(&[0], &[2], 1, 10, None, None).is_err());
    assert!(chunk_range(&[0], &[4, 4], &[2, 2], PartialChunks::Clip).is_err());
}

fn random_axis(rng: &mut Rng, length: u64) -> GridAxis {
    let mut runs = Vec::new();
    while runs.iter().map(|run: &Run| run.edge * run.count).sum::<u64>() < length {
        runs.push(Run::new(rng.u64(1..9), rng.u64(1..8)));
    }
    if rng.bool() { GridAxis::uniform(length, runs[0].edge) } else { GridAxis::listed(length, runs) }.unwrap()
}

#[test]
fn counts_and_blocks_agree_with_walking_the_chunks() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let shape = [rng.u64(1..90), rng.u64(1..12)];
        let mut grid = || ChunkGrid::from_axes(shape.map(|length| random_axis(&mut rng, length)));
        let (source, target) = (grid()?, grid()?);
        let targets = grid_chunk_range(&target, &Region::whole(&shape), PartialChunks::Clip)?;
        let reads: usize = targets.map(|region| source.chunks_in(&region).count()).sum();
        assert_eq!(grid_n_reads_simple(&source, &target)?, reads as u128);

        let (ours, theirs) = (&source.axes()[0], &target.axes()[0]);
        let mut cuts: Vec<_> = ours.boundaries().filter(|at| theirs.boundaries().any(|b| b == *at)).collect();
        *cuts.last_mut().unwrap() = ours.declared_span(ours.chunk_count() - 1).unwrap().end;
        let longest = cuts.windows(2).map(|pair| pair[1] - pair[0]).max();
        assert_eq!(Some(grid_ideal_read_shape(&source, &target)?[0]), longest);
    }
    Ok(())
}

#[test]
fn a_read_shape_fits_and_cannot_grow() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let [source, target] = [(); 2].map(|()| [(); 3].map(|()| rng.u64(1..13)));
        let budget = rng.u64(0..60_000);
        let ideal = calc_ideal_read_chunk_shape(&source, &target, None)?;
        let phase = source.map(|edge| if rng.bool() { rng.u64(..edge) } else { 0 });
        let buffer = |read: &[u64]| (0..3).map(|i| read[i] + phase[i]).product::<u64>() * 4;
        let read = calc_source_read_chunk_shape(&source, &target, 4, budget, None, Some(&phase))?;
        assert!(buffer(&read) <= budget || read == source);
        for i in 0..3 {
            assert!(read[i] % source[i] == 0 && read[i] <= ideal[i]);
            let mut grown = read.clone();
            grown[i] += source[i];
            assert!(read[i] == ideal[i] || buffer(&grown) > budget);
        }
    }
    Ok(())
}

#[test]
fn a_guess_has_highly_composite_edges_and_uses_its_target_without_passing_it() {
    // OEIS A002182.
    let composite = [1, 2, 4, 6, 12, 24, 36, 48, 60, 120, 180, 240, 360, 720, 840, 1260, 1680, 2520, 5040];
    let mut rng = Rng::with_seed(3);
    for _ in 0..500 {
        let shape: Vec<_> = (0..rng.usize(1..5)).map(|_| 1 + (rng.u64(..7000) >> rng.u32(..10))).collect();
        let (item, target) = (1 << rng.u32(..4), 8 + (rng.u64(..1 << 26) >> rng.u32(..20)));
        let guess = guess_chunk_shape(&shape, item, target);
        let bytes = calc_ideal_read_chunk_mem(&guess, item);
        assert!(bytes <= target.into() && (guess == shape || bytes * 2 > target.into()), "{guess:?}");
        assert!(guess.iter().zip(&shape).all(|(a, b)| a == b || a < b && composite.contains(a)), "{guess:?}");
    }
    assert_eq!(guess_chunk_shape(&[], 4, 100), [0u64; 0]);
    assert_eq!(guess_chunk_shape(&[0, 9], 400, 100), [1, 1]);
    assert_eq!(guess_chunk_shape(&[1 << 40], 1, 1 << 21), [1_441_440]);
    assert_eq!(guess_chunk_shape(&[u64::MAX], 0, u64::MAX), [u64::MAX]);
}
