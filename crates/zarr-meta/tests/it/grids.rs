//! Grids against a model that lists every chunk.

use std::ops::Range;

use fastrand::Rng;
use zarr_meta::{ChunkCoord, ChunkGrid, ChunkKeyEncoding, ChunkLayout, DataType, GridAxis, Region, Run};

use super::*;

/// An axis, and the declared span of each of its chunks.
pub(crate) fn random_axis(rng: &mut Rng, length: u64) -> (GridAxis, Vec<Range<u64>>) {
    let (mut spans, mut runs, mut end) = (Vec::new(), Vec::new(), 0);
    let uniform = rng.bool().then(|| rng.u64(1..9));
    while end < length || uniform.is_none() && rng.u8(..4) == 0 {
        let run = uniform.map_or(Run::new(rng.u64(1..9), rng.u64(1..6)), |edge| Run::new(edge, 1));
        spans.extend((0..run.count).map(|i| end + i * run.edge..end + (i + 1) * run.edge));
        end += run.edge * run.count;
        runs.push(run);
    }
    let axis = uniform.map_or_else(|| GridAxis::listed(length, runs), |edge| GridAxis::uniform(length, edge));
    (axis.unwrap(), spans)
}

fn expanded(runs: Vec<Run>) -> Vec<u64> {
    assert!(runs.windows(2).all(|pair| pair[0].edge != pair[1].edge), "{runs:?} could be shorter");
    runs.iter().flat_map(|run| vec![run.edge; run.count as usize]).collect()
}

#[test]
fn an_axis_agrees_with_the_model() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1000 {
        let length = rng.u64(0..50);
        let (axis, declared) = random_axis(&mut rng, length);
        let within = |range: &Range<u64>| {
            let clip = |span: &Range<u64>| span.start.max(range.start)..span.end.min(range.end).min(length);
            declared.iter().map(clip).zip(0u64..).filter(|(span, _)| !span.is_empty()).unzip()
        };
        let lengths = |spans: &[Range<u64>]| spans.iter().map(|s| s.end - s.start).collect::<Vec<_>>();
        let (clipped, _): (Vec<_>, Vec<_>) = within(&(0..length));
        assert_eq!(axis.chunk_count(), clipped.len() as u64);
        assert_eq!(expanded(axis.sizes()), lengths(&clipped));
        assert_eq!(expanded(axis.declared_sizes()), lengths(&declared));
        assert!(axis.boundaries().eq([0].into_iter().chain(clipped.iter().map(|span| span.end))));
        for at in 0..length + 9 {
            assert_eq!(axis.chunk_of(at), clipped.iter().position(|s| s.contains(&at)).map(|i| i as u64));
            assert_eq!(axis.span(at).as_ref(), clipped.get(at as usize));
            assert_eq!(axis.declared_span(at).as_ref(), declared.get(at as usize));
        }
        let range = rng.u64(0..60)..rng.u64(0..60);
        let (pieces, indices) = within(&range);
        assert_eq!(expanded(axis.sizes_in(range.clone())), lengths(&pieces));
        assert!(axis.chunks_in(range).eq(indices));

        let other = random_axis(&mut rng, length).0;
        let shared: Vec<_> = axis.boundaries().filter(|at| other.boundaries().any(|b| b == *at)).collect();
        let blocks: Vec<_> = shared.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert_eq!(expanded(axis.common_sizes(&other)), blocks);
    }
}

#[test]
fn chunks_tile_the_array_and_survive_storing_and_resizing() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..200 {
        let shape: Vec<_> = (0..rng.usize(0..4)).map(|_| rng.u64(0..14)).collect();
        let grid = ChunkGrid::from_axes(shape.iter().map(|&length| random_axis(&mut rng, length).0))?;
        let whole = Region::whole(&shape);
        let chunks: Vec<_> = grid.chunks_in(&whole).collect();
        assert!(chunks.is_sorted_by(|a, b| a < b) && chunks.len() as u128 == grid.chunk_count());
        let regions: Vec<_> = chunks.iter().map(|chunk| grid.chunk_region(chunk).unwrap()).collect();
        assert_eq!(regions.iter().map(Region::element_count).sum::<u128>(), whole.element_count());

        let array = ArrayMetadata::new(grid.clone(), DataType::Int8)?;
        assert_round_trip(&array);
        let grown = array.with_shape(&shape.iter().map(|len| len + rng.u64(0..30)).collect::<Vec<_>>())?;
        for (chunk, region) in chunks.iter().zip(&regions) {
            assert_eq!(grid.chunk_of(&region.start()).as_ref(), Some(chunk));
            let after = grown.layout().write_grid().declared_chunk_region(chunk);
            assert_eq!(after, grid.declared_chunk_region(chunk));
        }
    }
    Ok(())
}

fn rectilinear(shape: Value, edges: Value) -> Result<ArrayMetadata> {
    let grid = json!({"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": edges}});
    v3(json!({"shape": shape, "chunk_grid": grid}))
}

fn edges(array: ArrayMetadata) -> Value {
    array.to_json()["chunk_grid"]["configuration"]["chunk_shapes"].take()
}

#[test]
fn rectilinear_edges_repeat_or_are_listed_or_run() -> Result<()> {
    let array = rectilinear(json!([12, 9, 13, 14]), json!([5, [2, 7], [[3, 4], 1], [[2, 7]]]))?;
    let sizes: Vec<_> = array.layout().read_chunk_sizes().into_iter().map(expanded).collect();
    assert_eq!(sizes, [vec![5, 5, 2], vec![2, 7], vec![3, 3, 3, 3, 1], vec![2; 7]]);
    assert_eq!(edges(array), json!([5, [2, 7], [[3, 4], 1], [[2, 7]]]));
    for (bad, cause) in [
        (json!([[2, 2]]), "add up to 4, short of the axis length 5"),
        (json!([[5, 0]]), "edge is 0"),
        (json!([[5, [1, 0]]]), "count of 0"),
        (json!([[[5]]]), "is not an edge"),
        (json!([-5]), "is not an edge"),
        (json!([5, 5]), "has 2 entries"),
    ] {
        assert_refused(rectilinear(json!([5]), bad), cause);
    }
    let no_kind = json!({"name": "rectilinear", "configuration": {"chunk_shapes": [4, 6]}});
    assert_refused(v3(json!({"chunk_grid": no_kind})), "`kind` is missing");
    Ok(())
}

#[test]
fn resizing_keeps_every_edge_and_adds_one_for_a_gap() -> Result<()> {
    let array = rectilinear(json!([10, 4]), json!([[2, 2, 2, 4], 3]))?;
    assert_eq!(edges(array.clone().with_shape(&[25, 25])?), json!([[[2, 3], 4, 15], 3]));
    assert_eq!(edges(array.with_shape(&[1, 0])?), json!([[[2, 3], 4], 3]));

    let shards = ChunkGrid::rectilinear([GridAxis::from_edges(&[4, 8])?])?;
    assert_refused(ChunkLayout::sharded(shards.clone(), &[8]), "shard edge 4 is not a multiple");
    let sharded = ArrayMetadata::new(ChunkLayout::sharded(shards, &[2])?, DataType::Int8)?;
    assert_eq!(edges(sharded.clone().with_shape(&[17])?), json!([[4, 8, 6]]));
    assert_eq!(sharded.with_shape(&[0])?.layout().write_grid().max_chunk_shape(), [4]);
    Ok(())
}

#[test]
fn a_chunk_edge_of_zero_is_refused_unless_a_stored_axis_is_empty() {
    assert_refused(ChunkGrid::regular(&[4, 4, 0], &[1, 2, 0]), "edge is 0");
    assert_refused(v2(json!({"shape": [4, 4, 1], "chunks": [1, 2, 0]})), "edge is 0");
    let empty = v2(json!({"shape": [4, 0, 0], "chunks": [true, false, 0]})).unwrap();
    assert_eq!(empty.to_json()["chunks"], json!([1, 1, 1]));
    let grid = json!({"name": "regular", "configuration": {"chunk_shape": [0, 6]}});
    let shards =
        json!([{"name": "sharding_indexed", "configuration": {"chunk_shape": [2, 3], "codecs": ["bytes"]}}]);
    let empty = v3(json!({"shape": [0, 6], "chunk_grid": grid, "codecs": shards})).unwrap();
    assert_eq!(empty.layout().shards(), Some(vec![2, 6]));
    let grid = json!({"name": "regular", "configuration": {"chunk_shape": [2, 0]}});
    assert_refused(v3(json!({"chunk_grid": grid})), "edge is 0");
}

#[test]
fn regular_looking_edges_stay_rectilinear() -> Result<()> {
    let array =
        ArrayMetadata::new(ChunkGrid::from_axes([GridAxis::from_edges(&[10, 10, 4])?])?, DataType::Int8)?;
    assert_eq!(edges(array.with_shape(&[30])?), json!([[[10, 2], 4, 6]]));
    Ok(())
}

#[test]
fn grids_that_older_zarr_python_misspelled_are_read_as_it_reads_them() -> Result<()> {
    let array = |name, configuration| {
        v3(json!({"shape": [6, 9], "chunk_grid": {"name": name, "configuration": configuration}}))
    };
    let mixed = array("regular", json!({"chunk_shape": [2, [4, 5]]}))?;
    assert_eq!(mixed, array("rectilinear", json!({"kind": "inline", "chunk_shapes": [2, [[4.0, 1], 5.0]]}))?);
    assert_eq!(edges(mixed), json!([2, [4, 5]]));
    assert!(array("rectilinear", json!({"kind": "inline", "chunk_shapes": [2, [4.5, 5]]})).is_err());
    Ok(())
}

#[test]
fn keys_are_spelled_and_read_in_all_four_encodings() -> Result<()> {
    for (encoding, key, scalar) in [
        (json!("default"), "c/1/23", "c"),
        (json!({"name": "default", "configuration": {"separator": "."}}), "c.1.23", "c"),
        (json!({"name": "v2"}), "1.23", "0"),
        (json!({"name": "v2", "configuration": {"separator": "/"}}), "1/23", "0"),
    ] {
        let array = v3(json!({"chunk_key_encoding": encoding}))?;
        assert_round_trip(&array);
        for (chunk, key) in [(ChunkCoord::from([1, 23]), key), (ChunkCoord::default(), scalar)] {
            assert_eq!(array.key_encoding().key(&chunk), key);
            assert_eq!(array.key_encoding().parse(key, chunk.len()), Some(chunk));
        }
    }
    for stray in ["c/1", "c/1/2/3", "c/01/2", "c/+1/2", "c/1/", "c1/2", "zarr.json", "c/1/2.tmp"] {
        assert_eq!(ChunkKeyEncoding::DEFAULT.parse(stray, 2), None);
    }
    Ok(())
}
