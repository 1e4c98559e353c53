//! The few values that the target's metadata depends on, read while the job is planned.

use std::ops::Range;
use std::sync::Mutex;

use zarr_array::driver::{Pipeline, Worker, lock};
use zarr_dataset::{Encoding, Value};
use zarr_meta::Region;

use crate::source::{ArraySource, DecodedBox, ElementForm, Opening, Values};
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

/// Labels that are held at a time, unless a chunk has more.
const LABEL_BLOCK: u64 = 1 << 16;

/// All the labels of an index coordinate, in blocks. Text may have any length, or be spelled along a second axis.
pub(super) fn labels<'a>(
    source: &'a dyn ArraySource,
    encoding: &'a Encoding,
) -> Result<impl Iterator<Item = Result<Vec<Value>>> + 'a> {
    let (opening, grid) = (Opening::whole(source), source.grid().clipped()?);
    let reader = (!opening.region.is_void()).then(|| source.open(&opening)).transpose()?;
    let (form, length) = (ElementForm::of(source.metadata()), grid.shape()[0]);
    let (step, width) = (LABEL_BLOCK.max(grid.axes()[0].max_edge()), grid.shape().get(1).copied());
    let pipeline = Pipeline::new(1, 1 + source.costs().profile.requests);
    Ok((0..length).step_by(step as usize).map(move |first| {
        let Some(reader) = &reader else { return Ok(Vec::new()) };
        let mut block = opening.region.clone();
        block[0] = first..length.min(first + step);
        let blank = source.metadata().fill_value().as_bytes().repeat(width.unwrap_or(1) as usize);
        let items = Mutex::new(vec![blank; (block[0].end - first) as usize]);
        let parts = grid.chunks_in(&block).filter_map(|chunk| grid.chunk_region(&chunk)?.intersect(&block));
        pipeline.run(parts, |part, Worker { input, permit, .. }| {
            let mut visit = |DecodedBox { region, values }: &DecodedBox<'_>| {
                let Some(Values { elements, heap, shape, start }) = *values else { return Ok(()) };
                for (item, row) in lock(&items)
                    [(region[0].start - first) as usize..(region[0].end - first) as usize]
                    .iter_mut()
                    .zip(start[0]..)
                {
                    if let Some(letters) = region.get(1) {
                        let item = &mut item[letters.start as usize..letters.end as usize];
                        item.copy_from_slice(&elements[(row * shape[1] + start[1]) as usize..][..item.len()]);
                    } else {
                        let element = &elements[row as usize * form.size()..][..form.size()];
                        *item = if form.is_variable { form.value(element, heap) } else { element }.to_vec();
                    }
                }
                Ok(())
            };
            reader.read(&part, input, permit, &mut visit).map(drop)
        })?;
        let decode = |item: &Vec<u8>| match width {
            Some(_) => Ok(Value::Text(String::from_utf8_lossy(item).trim_end_matches('\0').to_owned())),
            None => encoding
                .decode(item)
                .map_err(|cause| Error::Invalid(format!("{}: {cause}", source.describe()))),
        };
        lock(&items).iter().map(decode).collect()
    }))
}
