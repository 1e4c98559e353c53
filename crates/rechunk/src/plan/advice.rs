//! What a plan tells its user beyond its figures: what is wasteful and how to cure it, and what reads will cost.

use zarr_meta::json::{Value, json};
use zarr_meta::text;

use super::array::{ArrayPlan, Request};
use super::partition::AxisPartition;
use super::search;
use super::walk::product;

/// Reading a source this often is heavy, if it comes to this many bytes. Fewer take about a second.
const HEAVY_PASSES: f64 = 4.0;
const HEAVY_BYTES: f64 = (1_u64 << 30) as f64;
/// So many objects below this size are slow to list, copy and delete, in a folder and in a bucket.
const MANY_OBJECTS: u128 = 1_000_000;
const TINY_BYTES: u64 = 1 << 20;
/// A chunk that is so many times its share of the selection, and at least this large, is mostly padding.
const PADDED_TIMES: u128 = 8;
const PADDED_BYTES: u64 = 1 << 20;

/// One warning of each kind, for the largest array that has the fault.
pub(super) fn warnings<'a>(arrays: impl Iterator<Item = &'a ArrayPlan>, is_append: bool) -> Vec<String> {
    let mut arrays = Vec::from_iter(arrays.filter(|array| array.schedule.is_some()));
    arrays.sort_by_key(|array| std::cmp::Reverse(array.request.input.total_bytes()));
    let first = |check: fn(&ArrayPlan) -> Option<String>| {
        let (Request { place, path, .. }, problem) =
            arrays.iter().find_map(|array| Some((&array.request, check(array)?)))?;
        let separator = if path.is_empty() || place.ends_with('/') { "" } else { "/" };
        Some(format!("{place}{separator}{}: {problem}", text::escape(path)))
    };
    // Later appends fill the chunks that this one leaves mostly empty.
    let padded = first(padded_chunks).filter(|_| !is_append);
    [first(rereading), first(tiny_chunks), padded].into_iter().flatten().collect()
}

fn rereading(array: &ArrayPlan) -> Option<String> {
    let (Request { input, max_mem, .. }, passes) = (&array.request, array.schedule.as_ref()?.passes);
    if passes < HEAVY_PASSES || passes * (input.total_bytes() as f64) < HEAVY_BYTES {
        return None;
    }
    let cure = match search::choose(input, *max_mem, u64::MAX) {
        Ok(free) if free.uses_scratch() && 2.0 * free.passes <= passes => format!(
            "to read it {}, name a place with {} free in --scratch, and allow that much with --max-scratch",
            if free.passes < 1.05 { "once".to_owned() } else { format!("{:.1} times", free.passes) },
            text::bytes_up(free.scratch_bytes)
        ),
        _ if input.slabs().is_some() && passes < 2.0 * HEAVY_PASSES => return None,
        _ => {
            format!("to read it once, raise --max-mem to {}", text::bytes_up(search::read_once_memory(input)))
        }
    };
    Some(format!("this plan reads it {passes:.0} times over; {cure}"))
}

fn tiny_chunks(array: &ArrayPlan) -> Option<String> {
    let input = &array.request.input;
    let (objects, bytes) =
        (input.target_objects(), input.bytes_of(input.shards.as_ref().unwrap_or(&input.chunks)));
    let (noun, cure) = match input.shards {
        Some(_) => ("shards", "make them larger, as with --shards auto"),
        None => {
            ("chunks", "make them larger with --chunks auto, or store many in one object with --shards auto")
        }
    };
    (objects >= MANY_OBJECTS && bytes < TINY_BYTES).then(|| {
        format!("the copy gets {} {noun} of {} each; {cure}", text::count(objects), text::bytes(bytes))
    })
}

fn padded_chunks(array: &ArrayPlan) -> Option<String> {
    let Request { input, selection, source, .. } = &array.request;
    let (declared, used) = (
        input.bytes_of(&input.chunks),
        product(input.chunks.iter().map(AxisPartition::max_span).chain([input.item])),
    );
    let is_selected = selection.shape() != source.shape();
    (is_selected && declared >= PADDED_BYTES && u128::from(declared) >= PADDED_TIMES * used).then(|| {
        let fitted = Vec::from_iter(input.chunks.iter().map(|axis| axis.max_span().to_string()));
        format!(
            "a chunk takes {}, of which the selection fills {}; fit them to it with --chunks, which would be {}",
            text::bytes(declared),
            text::bytes(used),
            fitted.join(",")
        )
    })
}

/// The chunks and the decoded bytes that one map and one time series take, in the source and in the target.
pub(super) fn access(request: &Request) -> Option<Value> {
    let (Request { input, path, .. }, views) = (request, request.views.as_ref()?);
    let cost = |chunks: &[AxisPartition], whole: &[usize], chunk_bytes: u128| {
        let chunks = product(whole.iter().map(|&axis| chunks[axis].count()));
        json!({"chunks": count(chunks), "bytes": count(chunks.saturating_mul(chunk_bytes))})
    };
    // The metadata of joined files may show longer chunks than any one file has.
    let edges = match views.is_picked {
        true => request.source.read_grid().max_chunk_shape(),
        false => input.source.iter().map(AxisPartition::max_edge).collect(),
    };
    let source_bytes = product(edges.into_iter().chain([views.source_item]));
    let both = |whole: &[usize]| {
        json!({
            "before": cost(&input.source, whole, source_bytes),
            "after": cost(&input.chunks, whole, input.bytes_of(&input.chunks).into()),
        })
    };
    Some(json!({"path": path, "map": both(&views.map), "series": both(&[views.series])}))
}

/// JSON integers end at 64 bits in most readers, and in ours.
pub(crate) fn count(number: u128) -> Value {
    u64::try_from(number).map_or_else(|_| json!(number as f64), |number| json!(number))
}
