//! Reaching inner chunks by byte range.

use zarr_codecs::strided::copy_box;
use zarr_codecs::{Chain, Error};
use zarr_meta::json::json;
use zarr_meta::{ArrayMetadata, ChunkGrid, ChunkLayout, DataType, Region};

use crate::support::*;
use crate::vectors;

/// Reads a shard one inner chunk at a time, at every level, as a partial read would.
fn read_by_ranges(chain: &Chain, stored: &[u8], shape: &[u64]) -> Vec<u8> {
    let Some(sharding) = chain.sharding() else { return decode(chain, stored, shape).unwrap() };
    let (index_len, inner) = (sharding.index_len(shape) as usize, sharding.chunk_shape());
    let at = if sharding.index_at_start() { 0 } else { stored.len() - index_len };
    let index = sharding.decode_index(&stored[at..][..index_len], shape, stored.len() as u64).unwrap();
    let mut out = chain.fill().repeat(shape.iter().product::<u64>() as usize);
    for coord in ChunkGrid::regular(shape, inner).unwrap().chunks_in(&Region::whole(shape)) {
        if let Some(bytes) = index.get(sharding.position(shape, &coord)) {
            let chunk =
                read_by_ranges(sharding.inner(), &stored[bytes.start as usize..bytes.end as usize], inner);
            let start: Vec<_> = coord.iter().zip(inner).map(|(at, edge)| at * edge).collect();
            copy_box(&chunk, inner, &vec![0; shape.len()], &mut out, shape, &start, inner, chain.item_size());
        }
    }
    out
}

#[test]
fn ranges_give_what_a_whole_read_gives() {
    let mut seen = Vec::new();
    for vector in
        vectors::all().filter(|vector| vector.chain.sharding().is_some() && !vector.chain.is_variable())
    {
        let whole = decode(&vector.chain, &vector.stored, &vector.shape).unwrap();
        assert_eq!(read_by_ranges(&vector.chain, &vector.stored, &vector.shape), whole, "{}", vector.name);
        seen.push(vector.name);
    }
    assert_eq!(
        seen,
        ["plain-index", "shard index first", "transposed-shard", "transposed-shard cycle", "nested-shards"]
    );
}

#[test]
fn a_scalar_may_be_sharded() {
    let chain = chain("int16", 0, json!([shard(&[], json!(["bytes", "zstd"]))]));
    let stored = encode(&chain, &[1, 2], &[]);
    assert_eq!(decode(&chain, &stored, &[]).unwrap(), [1, 2]);
    assert_eq!(read_by_ranges(&chain, &stored, &[]), [1, 2]);
}

#[test]
fn a_shard_may_hold_its_chunks_in_any_order_with_gaps() {
    let chain = chain("uint8", 1, json!([shard(&[2], json!(["bytes"]))]));
    let (sharding, mut stored) = (chain.sharding().unwrap(), vec![5, 6, 9, 9, 1, 2]);
    let mut index = sharding.empty_index(&[6]);
    [(0, 4..6), (1, 2..4), (2, 0..2)].into_iter().for_each(|(position, bytes)| index.set(position, bytes));
    index.remove(1);
    sharding.encode_index(&index, &[6], &mut stored).unwrap();
    assert_eq!(decode(&chain, &stored, &[6]).unwrap(), [1, 2, 0, 0, 5, 6]);
}

#[test]
fn an_index_that_points_outside_the_data_is_refused() {
    let chain = chain("uint8", 1, json!([shard(&[2], json!(["bytes"]))]));
    let sharding = chain.sharding().unwrap();
    for bytes in [1..3, 50..52, 0..u64::MAX, u64::MAX..u64::MAX] {
        let (mut index, mut stored) = (sharding.empty_index(&[2]), Vec::new());
        index.set(0, bytes.clone());
        sharding.encode_index(&index, &[2], &mut stored).unwrap();
        assert!(matches!(sharding.decode_index(&stored, &[2], 22), Err(Error::Corrupt(_))), "{bytes:?}");
    }
}

#[test]
fn an_index_past_the_limit_is_refused() {
    let layout = ChunkLayout::sharded(ChunkGrid::regular(&[1 << 40], &[1 << 40]).unwrap(), &[1]).unwrap();
    let array = ArrayMetadata::new(layout, DataType::UInt8).unwrap();
    assert!(matches!(Chain::for_array(&array), Err(Error::Limit(_))));
}

#[test]
fn inner_chunks_divide_the_transposed_shape() {
    let (transpose, sharding) =
        (codec("transpose", json!({"order": [1, 0]})), shard(&[16, 5], json!(["bytes"])));
    let (both, plain) = (chain("uint8", 2, json!([transpose, sharding])), random(15 * 32, 1));
    let transposed: Vec<u8> = (0..15 * 32).map(|at| plain[at % 15 * 32 + at / 15]).collect();
    let stored = encode(&chain("uint8", 2, json!([sharding])), &transposed, &[32, 15]);
    assert_eq!(both.sharding().unwrap().chunk_shape(), [5, 16]);
    assert_eq!(encode(&both, &plain, &[15, 32]), stored);
    assert_eq!(read_by_ranges(&both, &stored, &[15, 32]), plain);
}
