//! The few values that the target's metadata depends on, read while the job is planned.

use std::ops::Range;
use std::sync::Mutex;

use zarr_array::driver::{Pipeline, Worker, lock};
use zarr_dataset::{Encoding, Value};
use zarr_meta::Region;

use crate::source::{ArraySource, DecodedBox, Opening};
use crate::{Error, Result};

/// Some elements of a source of one dimension and a fixed size, as `encoding` reads them.
pub(super) fn read(source: &dyn ArraySource, range: Range<u64>, encoding: &Encoding) -> Result<Vec<Value>> {
    let fill = source.metadata().fill_value().as_bytes();
    let place = |side: &Range<u64>, first: u64| {
        (side.start - first) as usize * fill.len()..(side.end - first) as usize * fill.len()
    };
    let region = Region::from_iter([range.clone()]);
    let reader = source.open(&Opening { region: region.clone(), ..Opening::whole(source) })?;
    let packed = Mutex::new(fill.repeat((range.end - range.start) as usize));
    // A reader takes a few chunks at a time.
    let grid = source.grid().clipped()?;
    let parts = grid.chunks_in(&region).filter_map(|chunk| grid.chunk_region(&chunk));
    let parts = Vec::from_iter(parts.map(|part| part[0].start.max(range.start)..part[0].end.min(range.end)));
    Pipeline::new(1, 1).run(parts.into_iter(), |part, worker| {
        let Worker { input, permit, .. } = worker;
        let mut visit = |decoded: &DecodedBox<'_>| {
            if let Some(values) = decoded.values {
                let to = place(&decoded.region[0], range.start);
                let from = &values.elements[values.start[0] as usize * fill.len()..][..to.len()];
                lock(&packed)[to].copy_from_slice(from);
            }
            Ok(())
        };
        reader.read(&[part], input, permit, &mut visit).map(drop)
    })?;
    encoding
        .decode_all(&lock(&packed))
        .map_err(|cause| Error::Invalid(format!("{}: {cause}", source.describe())))
}

/// Whether a coordinate's second value is above its first; `None` if it has no two numbers that can be read.
pub(super) fn ascends(source: &dyn ArraySource) -> Option<bool> {
    let metadata = source.metadata();
    if !matches!(metadata.shape(), [length] if *length >= 2) || metadata.data_type().size().is_none() {
        return None;
    }
    let first = read(source, 0..2, &Encoding::of(metadata)).ok()?;
    Some(first[0].as_f64()? < first[1].as_f64()?)
}
