//! Fetching and decoding the source's cells.

use std::ops::Range;

use zarr_array::driver::{ChunkReader, ComputePermit, EncodedChunks, StoredArray, Workspace, for_each_index};
use zarr_array::store::{ByteRange, StoreErrorKind};

use super::arena::{reserve, sized};
use super::block::{Block, Values};
use super::{Meter, Transfer};
use crate::Result;
use crate::planner::{Ruler, Wanted, volume};

pub(super) struct Source<'a> {
    pub(super) chunks: &'a StoredArray,
    transfer: &'a Transfer<'a>,
    rulers: &'a [Ruler],
    reader: ChunkReader<'a>,
    wanted: Wanted,
    slabs: Option<(usize, u64)>,
    meter: &'a Meter,
}

impl<'a> Source<'a> {
    pub(super) fn new(transfer: &'a Transfer<'a>) -> Self {
        let chunks = transfer.source;
        Self {
            chunks,
            transfer,
            rulers: &transfer.problem.source,
            reader: ChunkReader::with_limits(chunks, transfer.kept_indexes, transfer.chunk_limit()),
            wanted: transfer.wanted(),
            slabs: transfer.problem.slabs(),
            meter: transfer.meter,
        }
    }

    /// The indices, in the source's grid, of a box of selected cells.
    pub(super) fn cells(&self, selected: &[Range<u64>]) -> Vec<Range<u64>> {
        self.rulers.iter().zip(selected).map(|(ruler, cells)| ruler.cells(cells)).collect()
    }

    pub(super) fn fetch(&self, cells: &[Range<u64>], out: &mut EncodedChunks) -> Result<()> {
        self.meter.check()?;
        out.clear();
        if !self.chunks.chain().is_variable() {
            reserve(&mut out.bytes, self.chunks.encoded_limit(volume(cells) as u64))?;
        }
        let is_listed = |cell: &[u64]| {
            let span = |(ruler, &cell): (&Ruler, _)| ruler.cell_part(cell, &(0..ruler.length())).0;
            self.wanted
                .as_ref()
                .is_none_or(|wanted| wanted(&self.rulers.iter().zip(cell).map(span).collect::<Vec<_>>()))
        };
        self.reader.fetch_where(cells, &is_listed, out).map_err(|error| self.explained(error))?;
        self.meter.source_reads.add(out.spans.iter().flatten().count() as u64);
        self.meter.bytes_read.add(out.bytes.len() as u64);
        Ok(())
    }

    /// Decodes a cell into `out`, which has its size.
    pub(super) fn decode_into(
        &self,
        cell: (&[u64], &[u64]),
        encoded: &[u8],
        out: &mut [u8],
        (heap, context): (&mut Vec<u8>, &mut zarr_codecs::Context),
    ) -> Result<()> {
        heap.clear();
        if let Some(limit) = self.transfer.chunk_limit() {
            context.set_limit(limit);
        }
        self.chunks.decode(cell, encoded, out, heap, context).map_err(|error| self.explained(error))
    }

    /// Gives the part of each selected cell that lies in `within`.
    pub(super) fn read(
        &self,
        selected: &[Range<u64>],
        within: &[Range<u64>],
        (input, permit): (&mut EncodedChunks, &mut ComputePermit<'_>),
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let cells = self.cells(selected);
        if let Some((axis, _)) = self.slabs.filter(|_| volume(&cells) == 1)
            && self.read_slab(&cells, axis, within, (input, permit), &mut visit)?
        {
            return Ok(());
        }
        self.fetch(&cells, input)?;
        let (chain, mut nth) = (self.chunks.chain(), 0);
        let (mut region, mut start) = (within.to_vec(), vec![0; within.len()]);
        permit.compute(|Workspace { context, elements, heap }| {
            for_each_index(&cells, |cell| {
                for (axis, ruler) in self.rulers.iter().enumerate() {
                    (region[axis], start[axis]) = ruler.cell_part(cell[axis], &within[axis]);
                }
                nth += 1;
                let Some(encoded) = input.get(nth - 1) else {
                    return visit(&Block { region: &region, values: None });
                };
                let shape = self.chunks.chunk_shape(cell);
                let len = shape.iter().product::<u64>() as usize * chain.item_size();
                let elements = match chain.is_identity() {
                    true if encoded.len() == len => encoded,
                    _ => {
                        let elements = sized(elements, len)?;
                        self.decode_into((cell, &shape), encoded, elements, (heap, context))?;
                        elements
                    }
                };
                visit(&Block {
                    region: &region,
                    values: Some(Values { elements, heap, shape: &shape, start: &start }),
                })
            })
        })
    }

    /// Reads only the rows of one cell that lie in `within`. It declines where that saves little, or anything
    /// is unusual: a whole read then gives the values, or the error.
    fn read_slab(
        &self,
        cells: &[Range<u64>],
        axis: usize,
        within: &[Range<u64>],
        (input, permit): (&mut EncodedChunks, &mut ComputePermit<'_>),
        visit: &mut impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<bool> {
        let cell: Vec<_> = cells.iter().map(|range| range.start).collect();
        let parts = (0..cell.len()).map(|i| self.rulers[i].cell_part(cell[i], &within[i]));
        let ((region, mut start), shape): ((Vec<_>, Vec<_>), _) =
            (parts.unzip(), self.chunks.chunk_shape(&cell));
        let (chain, rows) = (self.chunks.chain(), region[axis].end - region[axis].start);
        let row = shape[axis + 1..].iter().product::<u64>() * chain.item_size() as u64;
        let wanted = start[axis] * row..(start[axis] + rows) * row;
        if rows > shape[axis] - shape[axis] / 8 - 1 {
            return Ok(false);
        }
        self.meter.check()?;
        input.clear();
        let (object, bytes) = (self.chunks.store().reader(&self.chunks.key(&cell))?, &mut input.bytes);
        let head = if chain.is_identity() { wanted.clone() } else { 0..chain.part_head_len(&shape) };
        let size = object.read(ByteRange::Span(head), bytes)?;
        let Some(size) = size.filter(|&size| size <= self.chunks.encoded_limit(1)) else { return Ok(false) };
        let (head_len, mut body_start) = (bytes.len(), 0);
        if !chain.is_identity() {
            let Ok(Some(body)) = chain.locate_part(bytes, size, &shape, wanted.clone()) else {
                return Ok(false);
            };
            body_start = body.start;
            object.read(ByteRange::Span(body), bytes)?;
        } else if size != shape[axis] * row {
            return Ok(false);
        }
        self.meter.source_reads.add(1);
        self.meter.bytes_read.add(bytes.len() as u64);
        let mut slab = shape.clone();
        (slab[axis], start[axis]) = (rows, 0);
        permit.compute(|Workspace { context, elements, .. }| {
            let elements = if chain.is_identity() {
                &bytes[..]
            } else {
                let ((head, body), elements) =
                    (bytes.split_at(head_len), sized(elements, (rows * row) as usize)?);
                let decoded = chain.decode_part(head, body, body_start, &shape, wanted, elements, context);
                decoded.map_err(|cause| self.chunks.failed(&cell, cause))?;
                elements
            };
            let values = Values { elements, heap: &[], shape: &slab, start: &start };
            visit(&Block { region: &region, values: Some(values) }).map(|()| true)
        })
    }

    /// Where the limit that was passed is the user's, it says so.
    fn explained(&self, error: zarr_array::Error) -> crate::Error {
        let place = match &error {
            _ if self.transfer.chunk_limit().is_none() => return error.into(),
            zarr_array::Error::Store(error) if error.kind() == StoreErrorKind::TooLarge => error.place(),
            zarr_array::Error::Codec { place, cause: zarr_codecs::Error::Limit(_), .. } => place,
            _ => return error.into(),
        };
        self.transfer.too_long(place)
    }
}
