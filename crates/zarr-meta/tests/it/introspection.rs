//! Every question about a layout, in all four configurations. The figures are zarr-python's, where it has any.

use zarr_meta::{ChunkGrid, ChunkLayout, DataType, GridAxis, GridKind, Run};

use super::*;

fn regular(length: u64, edge: u64) -> ChunkGrid {
    ChunkGrid::regular(&[length], &[edge]).unwrap()
}

fn listed(edges: &[u64]) -> ChunkGrid {
    ChunkGrid::rectilinear([GridAxis::from_edges(edges).unwrap()]).unwrap()
}

/// Regular, regular and sharded, rectilinear, rectilinear and sharded.
fn four() -> [ChunkLayout; 4] {
    let sharded = |shards| ChunkLayout::sharded(shards, &[10]).unwrap();
    [
        regular(100, 30).into(),
        sharded(regular(100, 60)),
        listed(&[10, 20, 30]).into(),
        sharded(listed(&[60, 40, 20])),
    ]
}

fn expanded(sizes: Vec<Vec<Run>>) -> Vec<u64> {
    sizes[0].iter().flat_map(|run| vec![run.edge; run.count as usize]).collect()
}

#[test]
fn kind_and_sharding_are_plain_predicates() {
    assert_eq!(four().map(|layout| layout.is_regular()), [true, true, false, false]);
    assert_eq!(four().map(|layout| layout.kind() == GridKind::Rectilinear), [false, false, true, true]);
    assert_eq!(four().map(|layout| layout.is_sharded()), [false, true, false, true]);
}

#[test]
fn declared_shapes_include_the_inner_one_under_rectilinear_shards() {
    assert_eq!(four().map(|layout| layout.chunks()), [Some(vec![30]), Some(vec![10]), None, Some(vec![10])]);
    assert_eq!(four().map(|layout| layout.shards()), [None, Some(vec![60]), None, None]);
}

#[test]
fn listings_are_clipped_or_declared() {
    assert_eq!(
        four().map(|layout| expanded(layout.read_chunk_sizes())),
        [vec![30, 30, 30, 10], vec![10; 10], vec![10, 20, 30], vec![10; 12]]
    );
    assert_eq!(
        four().map(|layout| expanded(layout.write_chunk_sizes())),
        [vec![30, 30, 30, 10], vec![60, 40], vec![10, 20, 30], vec![60, 40, 20]]
    );
    assert_eq!(
        four().map(|layout| expanded(layout.declared_read_chunk_sizes())),
        [vec![30; 4], vec![10; 10], vec![10, 20, 30], vec![10; 12]]
    );
    assert_eq!(
        four().map(|layout| expanded(layout.declared_write_chunk_sizes())),
        [vec![30; 4], vec![60, 60], vec![10, 20, 30], vec![60, 40, 20]]
    );
    let short = ChunkLayout::from(regular(5, 100));
    assert_eq!(expanded(short.read_chunk_sizes()), [5]);
    assert_eq!(expanded(short.declared_read_chunk_sizes()), [100]);
}

#[test]
fn boundaries_counts_and_the_chunk_of_an_element() {
    assert_eq!(
        four().map(|layout| layout.write_grid().axes()[0].boundaries().collect::<Vec<_>>()),
        [vec![0, 30, 60, 90, 100], vec![0, 60, 100], vec![0, 10, 30, 60], vec![0, 60, 100, 120]]
    );
    assert_eq!(four().map(|layout| layout.read_grid().chunk_counts()[0]), [4, 10, 3, 12]);
    assert_eq!(four().map(|layout| layout.write_grid().chunk_counts()[0]), [4, 2, 3, 3]);
    let chunk_of = |grid: &ChunkGrid| grid.chunk_of(&[60].into()).map(|chunk| chunk[0]);
    assert_eq!(four().map(|layout| chunk_of(layout.read_grid())), [Some(2), Some(6), None, Some(6)]);
    assert_eq!(four().map(|layout| chunk_of(layout.write_grid())), [Some(2), Some(1), None, Some(1)]);
    assert_eq!(regular(9, 3).chunk_of(&[1, 1].into()), None);
}

#[test]
fn a_shard_of_one_chunk_is_still_a_shard() -> Result<()> {
    let layout = ChunkLayout::sharded(regular(100, 10), &[10])?;
    assert_eq!(layout.read_chunk_sizes(), layout.write_chunk_sizes());
    assert!(layout.is_sharded());
    Ok(())
}

#[test]
fn a_captured_layout_makes_the_same_declaration() -> Result<()> {
    let overhanging = ChunkGrid::rectilinear([GridAxis::listed(7, [Run::new(5, 4)])?])?;
    let uniform = ChunkGrid::rectilinear([GridAxis::uniform(7, 5)?])?;
    for layout in four().into_iter().chain([regular(5, 100), overhanging, uniform].map(Into::into)) {
        let first =
            ArrayMetadata::from_v3_json(ArrayMetadata::new(layout.clone(), DataType::Int32)?.to_json())?;
        let second = ArrayMetadata::new(first.layout().clone(), DataType::String)?;
        assert_eq!(second.layout(), &layout);
        assert_eq!(second.to_json()["chunk_grid"], first.to_json()["chunk_grid"]);
    }
    Ok(())
}

#[test]
fn a_million_million_chunks_are_not_expanded() -> Result<()> {
    let axis = GridAxis::listed(3_000_000_000_001, [Run::new(3, 1_000_000_000_000), Run::new(7, 1)])?;
    let array = ArrayMetadata::new(ChunkGrid::rectilinear([axis])?, DataType::UInt8)?;
    assert_eq!(array.layout().read_chunk_sizes(), [[Run::new(3, 1_000_000_000_000), Run::new(1, 1)]]);
    assert_eq!(array.layout().read_grid().chunk_count(), 1_000_000_000_001);
    assert_round_trip(&array.with_shape(&[4_000_000_000])?);
    Ok(())
}
