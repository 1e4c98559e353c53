//! Shards: what is fetched, what is kept, and unusual chains.

use zarr_array::meta::Endian;
use zarr_array::meta::json::json;
use zarr_array::{Array, CodecSpec, DataType, Index, IndexLocation};
use zgrid_testkit::FaultyStore;

use crate::support::*;

fn sharding(chunk_shape: &[u64], inner: &[CodecSpec]) -> CodecSpec {
    CodecSpec::sharding(chunk_shape, inner, IndexLocation::End)
}

fn plain() -> [CodecSpec; 1] {
    [CodecSpec::bytes(Endian::Little)]
}

/// Checks whole and partial reads, and a partial write, of a two-dimensional array.
#[track_caller]
fn works_whole_and_in_part(array: &Array) {
    let (mut values, width) = (count_up(array), array.shape()[1] as usize);
    array.fill((3, 5), -1).unwrap();
    values[3 * width + 5] = -1;
    assert_eq!(reopened(array).read::<i32>(..).unwrap(), values);
    let part: Vec<_> = values.chunks(width).skip(2).flat_map(|row| &row[3..9]).copied().collect();
    assert_eq!(array.read::<i32>((2.., 3..9)).unwrap(), part);
}

#[test]
fn threads_that_write_chunks_of_one_shard_lose_nothing() {
    let array = made(Array::builder([50; 3], DataType::UInt8).chunks([25; 3]).shards([50; 3]));
    let corner = |nth: u8| [4, 2, 1].map(|bit| if nth & bit == 0 { 0..25 } else { 25..50 });
    std::thread::scope(|scope| {
        for nth in 0..8 {
            let array = array.clone();
            scope.spawn(move || (1..=4).for_each(|round| array.fill(corner(nth), 10 * round + nth).unwrap()));
        }
    });
    (0..8).for_each(|nth| assert_eq!(array.read::<u8>(corner(nth)).unwrap(), [40 + nth; 15_625]));
}

#[test]
fn an_index_may_lack_a_checksum() {
    let mut codec = sharding(&[2, 5], &plain());
    codec.configuration["index_codecs"] = json!([plain()[0].to_json()]);
    let array = made(ints([4, 10]).codecs([codec]));
    works_whole_and_in_part(&array);
    assert_eq!(object(array.store(), "c/0/0").len(), 40 * 4 + 4 * 16);
}

#[test]
fn a_transpose_may_come_before_sharding() {
    let array = made(ints([15, 32]).codecs([CodecSpec::transpose([1, 0]), sharding(&[16, 5], &plain())]));
    assert_eq!(array.layout().chunks(), Some(vec![5, 16]));
    works_whole_and_in_part(&array);
}

#[test]
fn shards_may_nest_or_be_compressed_whole() {
    works_whole_and_in_part(&made(
        ints([5, 10]).shards([4, 8]).chunks([2, 4]).codecs([sharding(&[1, 2], &plain())]),
    ));
    works_whole_and_in_part(&made(
        ints([5, 10]).chunks([4, 8]).codecs([sharding(&[2, 4], &plain()), CodecSpec::gzip(1)]),
    ));
}

#[test]
fn a_partial_read_fetches_the_index_and_only_the_chunks_needed() {
    let store = FaultyStore::in_memory();
    let array = ints([11]).chunks([2]).shards([10]).create(store.shared(), "").unwrap();
    count_up(&array);
    let cost = |index: Index, expected: &[i32]| {
        store.reset();
        assert_eq!(array.read::<i32>(index).unwrap(), expected);
        (store.counts().calls, store.counts().bytes_read)
    };
    const INDEX: u64 = 5 * 16 + 4;
    assert_eq!(cost((-1).into(), &[11]), (2, INDEX + 8));
    assert_eq!(cost((3..6).into(), &[4, 5, 6]), (2, INDEX + 16));
    assert_eq!(cost(vec![9, 0].into(), &[10, 1]), (3, INDEX + 16));
}

#[test]
fn a_scalar_may_be_sharded() {
    let array = made(ints([]).shards([]));
    assert!(array.layout().is_sharded());
    array.fill(.., 5).unwrap();
    assert_eq!(reopened(&array).get::<i32>(..).unwrap(), 5);
}

#[test]
fn a_partial_write_moves_untouched_chunks_without_decoding_them() {
    let array = made(ints([6]).chunks([2]).shards([6]).codecs([CodecSpec::crc32c()]));
    count_up(&array);
    let mut shard = object(array.store(), "c/0");
    shard[0] ^= 1;
    put(array.store(), "c/0", &shard);
    array.fill(3, -1).unwrap();
    assert_eq!(object(array.store(), "c/0")[..12], shard[..12]);
    assert_eq!(array.read::<i32>(2..).unwrap(), [3, -1, 5, 6]);
    fails_with(array.get::<i32>(0), "c/0, inner chunk [0]");
}

#[test]
fn a_whole_shard_is_written_without_a_read_and_an_empty_one_is_deleted() {
    let store = FaultyStore::in_memory();
    let array = ints([7]).chunks([2]).shards([4]).create(store.shared(), "").unwrap();
    store.reset();
    count_up(&array);
    assert_eq!((store.counts().reads, store.counts().puts), (0, 2));
    array.write(4..6, &[0, 0]).unwrap();
    array.write(6, &[0]).unwrap();
    assert_eq!(chunk_keys(&array), ["c/0"]);
}

#[test]
fn one_shard_of_many_batches_is_written_and_read() {
    for index in [IndexLocation::Start, IndexLocation::End] {
        let array = made(ints([70, 130]).chunks([1, 1]).shards([80, 130]).index_location(index));
        works_whole_and_in_part(&array);
    }
}
