//! The stated memory bounds, against what is really allocated.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use zarr_codecs::{Chain, Context};
use zarr_meta::json::json;

use crate::support::*;

struct Counting;

thread_local! {
    /// Bytes in use, their peak, and the number of allocations.
    static USE: Cell<(i64, i64, u64)> = const { Cell::new((0, 0, 0)) };
}

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (now, peak, count) = USE.get();
        USE.set((now + layout.size() as i64, peak.max(now + layout.size() as i64), count + 1));
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let (now, peak, count) = USE.get();
        USE.set((now - layout.size() as i64, peak, count));
        // SAFETY: the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The peak, with what the C libraries hold at the end, and the number of allocations.
fn measure(cx: &mut Context, work: impl FnOnce(&mut Context)) -> (u64, u64) {
    USE.set((0, 0, 0));
    work(cx);
    let (now, peak, count) = USE.get();
    ((peak - now) as u64 + cx.held(), count)
}

/// Returns the allocations of a second round.
fn assert_within_bounds(chain: &Chain, shape: &[u64]) -> u64 {
    let plain = wandering(shape.iter().product::<u64>() as usize * chain.item_size(), 4, 20);
    let (mut stored, mut back) =
        (Vec::with_capacity(chain.max_encoded_len(shape).unwrap() as usize), plain.clone());
    let (mut writer, mut reader, mut allocations) = (Context::default(), Context::default(), 0);
    for _ in 0..2 {
        stored.clear();
        let encoding = measure(&mut writer, |cx| chain.encode(&plain, &[], shape, &mut stored, cx).unwrap());
        let decoding =
            measure(&mut reader, |cx| chain.decode(&stored, shape, &mut back, &mut Vec::new(), cx).unwrap());
        assert!(
            encoding.0 <= chain.encode_memory(shape),
            "{encoding:?} {} {chain:?}",
            chain.encode_memory(shape)
        );
        assert!(
            decoding.0 <= chain.decode_memory(shape),
            "{decoding:?} {} {chain:?}",
            chain.decode_memory(shape)
        );
        allocations = encoding.1 + decoding.1;
    }
    assert!(plain == back);
    allocations
}

#[test]
fn every_compressor_stays_within_its_bounds() {
    for compressor in compressors() {
        for len in [50, 40_000] {
            assert_within_bounds(&chain("int32", 1, json!(["bytes", compressor])), &[len]);
        }
    }
}

#[test]
fn pcodec_and_zfp_stay_within_their_bounds() {
    let lookback = codec("numcodecs.pcodec", json!({"delta_spec": "try_lookback", "level": 12}));
    for serializer in [json!("numcodecs.pcodec"), lookback, json!("numcodecs.zfpy")] {
        for shape in [[1, 5], [300, 201]] {
            assert_within_bounds(&chain("float64", 2, json!([serializer])), &shape);
        }
    }
}

#[test]
fn zstd_stays_within_its_bounds_at_every_level() {
    for level in [-5, 1, 3, 6, 12, 16, 22] {
        let chain = chain("int32", 1, json!(["bytes", codec("zstd", json!({"level": level}))]));
        let lens = [10, 4096, 4097, 32_768, 32_769, 65_536, 65_537];
        assert!(lens.map(|len| chain.encode_memory(&[len])).is_sorted(), "{level}");
        lens.into_iter().for_each(|len| _ = assert_within_bounds(&chain, &[len]));
    }
}

#[test]
fn long_chains_stay_within_their_bounds() {
    let (transpose, big) =
        (codec("transpose", json!({"order": [1, 0]})), codec("bytes", json!({"endian": "big"})));
    let wider = codec("numcodecs.delta", json!({"astype": "i8"}));
    let inner = shard(&[50, 100], json!([shard(&[1, 2], json!([big]))]));
    for codecs in [
        json!([transpose, "bytes"]),
        json!([transpose, wider, transpose, big, "numcodecs.shuffle", "crc32c", "numcodecs.lz4"]),
        json!(["bytes", "blosc", "numcodecs.lz4"]),
        json!([transpose, inner]),
        json!([wider, inner, "numcodecs.lz4"]),
    ] {
        assert_within_bounds(&chain("int32", 2, codecs), &[200, 100]);
    }
}

#[test]
fn the_usual_chains_allocate_nothing_once_warm() {
    for codecs in [json!(["bytes", "zstd", "crc32c"]), json!(["bytes", "blosc"]), json!(["bytes", "gzip"])] {
        assert_eq!(assert_within_bounds(&chain("int32", 2, codecs), &[100, 100]), 0);
    }
}
