//! Tells the planner what an array's codecs and stores take.

use zarr_array::driver::StoredArray;
use zarr_array::store::Profile;
use zarr_meta::{ArrayMetadata, CodecSpec};

use super::nodes::Pair;
use crate::planner::{Problem, Ruler, Side};

/// Decoded bytes worth one item of work: on a local disk, where they should stay in a core's cache; and for
/// inner chunks of remote shards, which share a request.
const LOCAL_BATCH: u64 = 256 << 10;
const REMOTE_BATCH: u64 = 4 << 20;
/// Pieces of local scratch that are read as one item, so that many workers don't queue for their next.
const SCRATCH_BATCH: u64 = 2 << 20;
/// The smallest cell that is read in slabs, and the bytes that could be decoded while a slab is found.
const MIN_SLABBED_CELL: u64 = 2 << 20;
const SLAB_REQUEST_BYTES: u64 = 32 << 10;
/// Shard indexes kept, within the process's own allowance.
const KEPT_INDEX_BYTES: u64 = 4 << 20;
/// A smaller job is done before a second thread has started.
const PARALLEL_BYTES: u128 = 1 << 20;
/// Enough requests to keep a solid-state disk or a network file system busy; for a job of at least this size.
const RESERVE_WORKERS: usize = 14;
const RESERVE_BYTES: u128 = 16 << 20;
/// Variable-length values of unknown size get more room from fewer workers.
const VARIABLE_WORKERS: usize = 4;

fn index_bytes(chunks: &StoredArray) -> u64 {
    chunks.sharding().map_or(0, |sharding| sharding.index_len(&chunks.objects().max_chunk_shape()))
}

pub(super) fn kept_indexes(source: &StoredArray) -> usize {
    (KEPT_INDEX_BYTES / index_bytes(source).max(1)) as usize
}

pub(super) fn problem(
    pair: &Pair,
    (source, target): (&StoredArray, &StoredArray),
    scratch: Profile,
    threads: usize,
    checks_values: bool,
) -> Problem {
    let (reading, writing) = (source.chain(), target.chain());
    let shards = target.sharding().map(|_| target.objects());
    let mut problem =
        Problem::new(source.chunks(), &pair.selection, target.chunks(), shards, reading.item_size() as u64);
    problem.is_variable = reading.is_variable();
    problem.is_copy = problem.has_same_cells() && pair.source.shares_chunk_encoding(&pair.target);
    problem.cores = threads;
    problem.threads = if problem.total_bytes() < PARALLEL_BYTES { 1 } else { threads };
    let (from, to) = (source.store().profile(), target.store().profile());
    let workers = |wanted: usize| if reading.is_variable() { wanted.min(VARIABLE_WORKERS) } else { wanted };
    problem.threads = workers(problem.threads);
    if problem.total_bytes() >= RESERVE_BYTES && !reading.is_variable() {
        problem.reserve_workers = RESERVE_WORKERS;
    }
    let batch = |chunks: &StoredArray, profile: Profile| match profile.requests {
        _ if reading.is_variable() => 0,
        0 => LOCAL_BATCH,
        _ => chunks.sharding().map_or(0, |_| REMOTE_BATCH),
    };

    let requests = |profile: Profile, bytes: u64| workers(profile.requests_of(bytes));

    let (shape, cell) = (source.chunks().max_chunk_shape(), problem.bytes_of(&problem.source));
    if source.sharding().is_some() {
        let shards = source.objects().axes().iter().map(Ruler::whole).zip(&problem.source);
        problem.source_shard = shards.map(|(shards, cells)| shards.common_divisor(cells)).collect();
    }
    problem.read = Side {
        per_cell: if reading.is_identity() {
            cell
        } else {
            source.encoded_limit(2) - source.encoded_limit(1)
        },
        // An index as fetched and as parsed.
        per_worker: from.request_buffer + 2 * index_bytes(source),
        per_thread: if reading.is_identity() {
            0
        } else {
            cell.saturating_add(reading.decode_memory(&shape))
        },
        requests: requests(from, cell.max(batch(source, from))),
        batch: batch(source, from),
        byte_cost: decode_cost(&pair.source) + if from.requests > 0 { NETWORK_COST } else { 0.0 },
    };

    // Each slab takes requests of its own, which only a local disk gives for next to nothing.
    let overhead = if reading.is_identity() { Some(0) } else { reading.part_overhead(&shape) };
    problem.slab_overhead = (overhead.map(|overhead| overhead + SLAB_REQUEST_BYTES)).filter(|&overhead| {
        cell >= MIN_SLABBED_CELL.max(4 * overhead) && from.requests == 0 && source.sharding().is_none()
    });

    let (shape, cell) = (target.chunks().max_chunk_shape(), problem.bytes_of(&problem.cells));
    let encoded = writing.max_encoded_len(&shape);
    let checking = if checks_values { cell.saturating_add(writing.decode_memory(&shape)) } else { 0 };
    problem.write = Side {
        per_cell: if writing.is_identity() && shards.is_none() { 0 } else { encoded.unwrap_or(0) },
        per_worker: to.put_bytes(if shards.is_some() { 0 } else { encoded.unwrap_or(cell) }),
        per_thread: writing.encode_memory(&shape).saturating_add(checking),
        requests: requests(to, cell.max(batch(target, to))),
        // A shard gathers its own requests, and each worker holds a batch. A copy's batches are also what it fetches.
        batch: batch(target, to).min(if problem.is_copy { REMOTE_BATCH } else { LOCAL_BATCH }),
        byte_cost: 0.0,
    };
    if let Some(shards) = &problem.shards {
        let whole = encoded.unwrap_or(cell).saturating_mul(problem.bytes_of(shards) / cell.max(1));
        problem.open_shard = 2 * index_bytes(target) + whole.min(to.writer_buffer);
        problem.shard_ahead = if to.requests > 0 { whole.saturating_sub(to.writer_buffer) } else { 0 };
    }
    problem.scratch = Side {
        per_cell: u128::from(scratch.writer_buffer).min(problem.total_bytes() / 4).min(1 << 30) as u64,
        per_worker: scratch.request_buffer,
        requests: requests(scratch, REMOTE_BATCH),
        batch: if scratch.requests == 0 { SCRATCH_BATCH } else { 0 },
        ..Side::default()
    };
    problem.fixed = from.fixed_bytes + to.fixed_bytes + scratch.fixed_bytes;
    problem
}

/// Nanoseconds for each decoded byte that comes over a network.
const NETWORK_COST: f64 = 2.0;

/// Nanoseconds to read and decode a byte, as measured on noisy float fields, give or take a half.
fn decode_cost(array: &ArrayMetadata) -> f64 {
    let cost = |codec: &CodecSpec| {
        let inner = codec.configuration.get("cname").and_then(|name| name.as_str());
        match inner.unwrap_or(codec.id()) {
            "bytes" | "crc32c" => 0.1,
            "zstd" => 1.5,
            "gzip" | "zlib" => 2.5,
            "bz2" | "lzma" => 25.0,
            _ => 0.4,
        }
    };
    0.2 + array.chunk_codecs().iter().map(cost).sum::<f64>()
}
