//! Tells the planner what an array's source, codecs and stores take.

use zarr_array::driver::StoredArray;
use zarr_array::store::Profile;

use crate::plan::{AxisPartition, IoCost, PlanInput, Views};
use crate::scratch::PieceCodec;
use crate::source::{ElementForm, ReadCosts};
use crate::spec::{ArraySpec, Tail};
use crate::target::Border;

/// Decoded bytes worth one item of work: on a local disk, where they should stay in a core's cache; and for
/// inner chunks of remote shards, which share a request.
const LOCAL_BATCH: u64 = 256 << 10;
const REMOTE_BATCH: u64 = 4 << 20;
/// Pieces of local scratch that are read as one item, so that many workers don't queue for their next.
const SCRATCH_BATCH: u64 = 2 << 20;
/// Smaller scratch stays in the page cache, where compressing it costs more than it saves.
const COMPRESSED_SCRATCH_BYTES: u128 = 4 << 30;
/// A smaller job is done before a second thread has started.
const PARALLEL_BYTES: u128 = 1 << 20;
/// Enough requests to keep a solid-state disk or a network file system busy; for a job of at least this size.
const RESERVE_WORKERS: usize = 14;
const RESERVE_BYTES: u128 = 16 << 20;
/// Variable-length values of unknown size get more room from fewer workers.
const VARIABLE_WORKERS: usize = 4;
/// Nanoseconds for each decoded byte that comes over a network.
const NETWORK_COST: f64 = 2.0;

pub(super) fn plan_input(
    array: &ArraySpec,
    target: &StoredArray,
    scratch: Profile,
    threads: usize,
) -> PlanInput {
    let (source, grid, costs) = (array.source.metadata(), array.source.grid(), array.source.costs());
    let (form, shards) = (ElementForm::of(source), target.sharding().map(|_| target.objects()));
    let mut input = PlanInput::new(&grid.chunks, &grid.window, target.chunks(), shards, form.size() as u64);
    input.is_variable = form.is_variable;
    input.is_copy = array.source.has_raw_chunks()
        && input.has_same_chunks()
        && source.shares_chunk_encoding(&array.target);
    input.cores = threads;
    input.threads = workers(&input, if input.total_bytes() < PARALLEL_BYTES { 1 } else { threads });
    if input.total_bytes() >= RESERVE_BYTES && !input.is_variable {
        input.reserve_workers = RESERVE_WORKERS;
    }
    if let Some(shards) = &grid.shards {
        let shards = shards.axes().iter().map(AxisPartition::whole).zip(&input.source);
        input.source_shard = shards.map(|(shards, chunks)| shards.common_divisor(chunks)).collect();
    }
    input.slabs = costs.slabs;
    input.read = reading(&input, &costs, grid.shards.is_some());
    input.write = writing(&input, target, array);
    if array.tail.as_ref().is_some_and(Tail::has_border) {
        Border::add_costs(target, &mut input);
    }
    let to = target.store().profile();
    if let Some(shards) = &input.shards {
        let chunk = input.bytes_of(&input.chunks);
        let encoded = target.chain().max_encoded_len(&target.chunks().max_chunk_shape()).unwrap_or(chunk);
        let whole = encoded.saturating_mul(input.bytes_of(shards) / chunk.max(1));
        input.open_shard = 2 * target.index_bytes() + whole.min(to.writer_buffer);
        // Only an append meets a shard whose index comes first. It is held until it is whole.
        if target.sharding().is_some_and(|sharding| sharding.index_at_start()) {
            input.open_shard = input.open_shard.saturating_add(whole.saturating_mul(2));
        }
        input.shard_ahead = if to.requests > 0 { whole.saturating_sub(to.writer_buffer) } else { 0 };
    }
    input.compresses_scratch = input.total_bytes() >= COMPRESSED_SCRATCH_BYTES;
    input.scratch = IoCost {
        per_thread: if input.compresses_scratch {
            PieceCodec::new(form.size()).compression_memory()
        } else {
            0
        },
        per_chunk: u128::from(scratch.writer_buffer).min(input.total_bytes() / 4).min(1 << 30) as u64,
        per_worker: scratch.request_buffer,
        requests: workers(&input, scratch.requests_of(REMOTE_BATCH)),
        batch_bytes: if scratch.requests == 0 { SCRATCH_BATCH } else { 0 },
        ..IoCost::default()
    };
    input.fixed = costs.profile.fixed_bytes + to.fixed_bytes + scratch.fixed_bytes;
    input
}

/// The axes of a map and of a time series.
pub(super) fn views(array: &ArraySpec) -> Option<Views> {
    let places = array.steps.turned(&Vec::from_iter(0..array.original.shape().len()));
    let names = array.target.dimension_names();
    let item = ElementForm::of(&array.original).size() as u64;
    let mut views = Views::of(&names, &places, item)?;
    views.is_picked = !array.steps.lists.is_empty();
    Some(views)
}

fn workers(input: &PlanInput, wanted: usize) -> usize {
    if input.is_variable { wanted.min(VARIABLE_WORKERS) } else { wanted }
}

fn batch_bytes(input: &PlanInput, profile: Profile, is_sharded: bool) -> u64 {
    match profile.requests {
        _ if input.is_variable => 0,
        0 => LOCAL_BATCH,
        _ if is_sharded => REMOTE_BATCH,
        _ => 0,
    }
}

fn reading(input: &PlanInput, costs: &ReadCosts, is_sharded: bool) -> IoCost {
    let batch_bytes = batch_bytes(input, costs.profile, is_sharded);
    IoCost {
        per_chunk: costs.chunk_bytes,
        per_worker: costs.profile.request_buffer.saturating_add(costs.worker_bytes),
        per_thread: costs.thread_bytes,
        requests: workers(input, costs.profile.requests_of(input.bytes_of(&input.source).max(batch_bytes))),
        batch_bytes,
        byte_cost: costs.byte_cost + if costs.profile.requests > 0 { NETWORK_COST } else { 0.0 },
    }
}

fn writing(input: &PlanInput, target: &StoredArray, array: &ArraySpec) -> IoCost {
    let (chain, profile, is_sharded) = (target.chain(), target.store().profile(), input.shards.is_some());
    let (shape, decoded) = (target.chunks().max_chunk_shape(), input.bytes_of(&input.chunks));
    let (encoded, batch_bytes) = (chain.max_encoded_len(&shape), batch_bytes(input, profile, is_sharded));
    let checking = if array.checks_values { decoded.saturating_add(chain.decode_memory(&shape)) } else { 0 };
    let turning = if array.steps.order.is_some() { decoded } else { 0 };
    IoCost {
        per_chunk: if chain.is_identity() && !is_sharded && turning == 0 { 0 } else { encoded.unwrap_or(0) },
        per_worker: profile.put_bytes(if is_sharded { 0 } else { encoded.unwrap_or(decoded) }),
        per_thread: chain.encode_memory(&shape).saturating_add(checking).saturating_add(turning),
        requests: workers(input, profile.requests_of(decoded.max(batch_bytes))),
        // A shard gathers its own requests, and each worker holds a batch. A copy's batches are also what it fetches.
        batch_bytes: batch_bytes.min(if input.is_copy { REMOTE_BATCH } else { LOCAL_BATCH }),
        byte_cost: 0.0,
    }
}
