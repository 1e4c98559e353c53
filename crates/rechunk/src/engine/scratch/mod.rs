//! A band of decoded values in scratch.
//!
//! The band is its groups in C order, a group is its pieces in C order, and a piece is its elements in C
//! order. So each offset is a sum over the axes, and there is no index. An object holds a run of groups;
//! under a sparse source, each group that has data is an object.

mod frame;
mod object;

use std::ops::Range;

use zarr_array::driver::{Worker, Workspace, for_each_index};
use zarr_array::store::join_key;
use zarr_codecs::strided::SharedSlice;

use self::object::Object;
use super::arena::sized;
use super::block::{Block, Side, Splitter, Values};
use super::source::Source;
use super::{Scratch, Transfer};
use crate::Result;
use crate::planner::{Boxes, Method, Read, Sweep, linear, overlap, product, unravel, volume};

/// The elements before a part of a box that is cut along every axis, with the parts in C order.
fn offset_in(whole: &[Range<u64>], start: impl Fn(usize) -> u64, edge: impl Fn(usize) -> u64) -> u128 {
    let (mut offset, mut before) = (0, 1);
    for (axis, side) in whole.iter().enumerate() {
        offset = offset * u128::from(side.end - side.start) + before * u128::from(start(axis) - side.start);
        before *= u128::from(edge(axis));
    }
    offset
}

fn offset_of(whole: &[Range<u64>], part: &[Range<u64>]) -> u128 {
    offset_in(whole, |axis| part[axis].start, |axis| part[axis].end - part[axis].start)
}

pub(super) struct Band<'a> {
    transfer: &'a Transfer<'a>,
    sweep: &'a Sweep,
    scratch: &'a Scratch<'a>,
    region: Vec<Range<u64>>,
    groups: Vec<Range<u64>>,
    /// Groups in a row, which is an object unless the source is sparse.
    per_row: u128,
}

impl<'a> Band<'a> {
    pub(super) fn new(transfer: &'a Transfer<'a>, sweep: &'a Sweep, scratch: &'a Scratch<'a>) -> Self {
        let (region, groups, per_row) = extent(sweep);
        Self { transfer, sweep, scratch, region, groups, per_row }
    }

    pub(super) fn rows(sweep: &Sweep) -> u128 {
        let (_, groups, per_row) = extent(sweep);
        volume(&groups).div_ceil(per_row)
    }

    pub(super) fn row_of(&self, group: u128) -> u128 {
        group / self.per_row
    }

    /// The objects of some rows, each as a run of groups.
    pub(super) fn objects(&'a self, rows: Range<u128>) -> Box<dyn Iterator<Item = Range<u128>> + Send + 'a> {
        let Some(presence) = &self.transfer.presence else {
            let count = volume(&self.groups);
            return Box::new(rows.map(move |row| row * self.per_row..count.min((row + 1) * self.per_row)));
        };
        let keep = move |groups: &[Range<u64>]| {
            let (first, last) =
                (self.number(|axis| groups[axis].start), self.number(|axis| groups[axis].end - 1));
            self.row_of(first) < rows.end
                && self.row_of(last) >= rows.start
                && presence.any(&self.region_of(groups))
        };
        let groups = Boxes::new(self.groups.clone(), (0..self.groups.len()).collect(), keep);
        Box::new(groups.map(|group| self.number(|axis| group[axis].start)).map(|number| number..number + 1))
    }

    fn number(&self, index: impl Fn(usize) -> u64) -> u128 {
        linear(
            self.groups.iter().enumerate().map(|(axis, all)| (index(axis) - all.start, all.end - all.start)),
        )
    }

    fn region_of(&self, groups: &[Range<u64>]) -> Vec<Range<u64>> {
        (0..groups.len())
            .map(|i| overlap(&self.sweep.axes[i].feed.span(&groups[i]), &self.region[i]))
            .collect()
    }

    /// The byte at which a group starts in the band; its size, past the last.
    fn start_of(&self, group: u128) -> u128 {
        let elements = match group < volume(&self.groups) {
            true => offset_of(&self.region, &self.region_of(&unravel(&self.groups, group))),
            false => volume(&self.region),
        };
        elements * u128::from(self.transfer.problem.item)
    }

    /// Its name says which of the two forms it has, so that neither is ever read as the other.
    fn object(&self, groups: &Range<u128>) -> Object<'_> {
        let Transfer { presence, problem, schedule, .. } = self.transfer;
        let form = if presence.is_some() { "group" } else { "run" };
        Object {
            store: self.scratch.store,
            key: join_key(&self.scratch.prefix, &format!("{form}-{}", groups.start)),
            len: self.bytes_of(groups) as u64,
            packing: schedule.packs_scratch.then_some(problem.item),
        }
    }

    pub(super) fn bytes_of(&self, groups: &Range<u128>) -> u128 {
        self.start_of(groups.end) - self.start_of(groups.start)
    }

    /// Whether an object is there, whole and unchanged. The worker has room to read it by groups.
    pub(super) fn holds(&self, groups: &Range<u128>, worker: &mut Worker<'_>) -> Result<bool> {
        let step = self.bytes_of(&(groups.start..groups.start + 1)).clamp(64 << 10, 8 << 20);
        self.object(groups).is_stored(&mut worker.output.bytes, step as usize, self.transfer.meter)
    }

    /// Writes an object from the source.
    pub(super) fn write(
        &self,
        source: &Source<'_>,
        groups: Range<u128>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let object = self.object(&groups);
        let mut writer = object.writer()?;
        for group in groups {
            let region = self.region_of(&unravel(&self.groups, group));
            let len = (volume(&region) * u128::from(self.transfer.problem.item)) as usize;
            self.gather(source, &region, len, worker)?;
            writer.append(&mut worker.output.bytes[..len], &mut worker.permit)?;
            self.transfer.tally.advance(len as u128, super::stage::SPILL_EIGHTHS);
        }
        writer.finish()
    }

    /// Lays out one group in the worker's output.
    fn gather(
        &self,
        source: &Source<'_>,
        region: &[Range<u64>],
        len: usize,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (Worker { input, output, permit }, problem) = (worker, self.transfer.problem);
        let buffer = sized(&mut output.bytes, len)?;
        let cuts: Vec<_> =
            region.iter().enumerate().map(|(axis, side)| self.sweep.cuts_in(axis, side)).collect();
        let cells: Vec<_> =
            problem.source.iter().zip(region).map(|(ruler, side)| ruler.covering(side)).collect();

        // A whole cell that is cut only along its slowest axis is laid out as it decodes.
        let stored = source.cells(&cells);
        let cell: Vec<_> = stored.iter().map(|range| range.start).collect();
        let (shape, slowest) =
            (source.chunks.chunk_shape(&cell), region.iter().position(|side| side.end - side.start > 1));
        if volume(&cells) == 1
            && product(shape.iter().copied()) == volume(region)
            && cuts.iter().enumerate().all(|(axis, cuts)| cuts.len() == 2 || Some(axis) == slowest)
        {
            source.fetch(&stored, input)?;
            let Some(encoded) = input.get(0) else {
                zarr_codecs::strided::fill_box(
                    buffer,
                    &shape,
                    &vec![0; shape.len()],
                    &shape,
                    source.chunks.chain().fill(),
                );
                return Ok(());
            };
            return permit.compute(|Workspace { context, heap, .. }| {
                source.decode_into((&cell, &shape), encoded, buffer, (heap, context))
            });
        }

        let list = |axis: usize, elements: &Range<u64>, sides: &mut Vec<Side>| {
            let later = &cuts[axis][cuts[axis].partition_point(|&cut| cut <= elements.start) - 1..];
            let pieces = later.windows(2).take_while(|piece| piece[0] < elements.end);
            sides.extend(pieces.map(|piece| Side {
                id: piece[0],
                start: piece[0],
                edge: piece[1] - piece[0],
            }));
        };
        let (mut splitter, fill) = (Splitter::default(), source.chunks.chain().fill());
        let per_fetch = self.transfer.schedule.spill.as_ref().map_or(&[][..], |(_, cells)| cells);
        let fetches: Vec<_> =
            cells.iter().zip(per_fetch).map(|(all, &n)| 0..(all.end - all.start).div_ceil(n)).collect();
        for_each_index(&fetches, |at| {
            let side = |i: usize| {
                cells[i].start + at[i] * per_fetch[i]
                    ..cells[i].end.min(cells[i].start + (at[i] + 1) * per_fetch[i])
            };
            source.read(&(0..at.len()).map(side).collect::<Vec<_>>(), region, (input, permit), |block| {
                splitter.split(block, list, |piece| {
                    let offset = offset_in(region, |axis| piece.ids[axis], |axis| piece.shape[axis]) as usize
                        * fill.len();
                    // SAFETY: the buffer is borrowed whole, so nothing else uses it.
                    unsafe { piece.copy(block.values, fill, SharedSlice::new(&mut buffer[offset..])) };
                    Ok(())
                })
            })
        })
    }

    /// Gives the pieces of a read.
    pub(super) fn read(
        &self,
        read: &Read,
        worker: &mut Worker<'_>,
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let item = u128::from(self.transfer.problem.item);
        for_each_index(&read.pieces, |at| {
            self.transfer.meter.check()?;
            let group = self.region_of(&at.iter().map(|&index| index..index + 1).collect::<Vec<_>>());
            let piece: Vec<_> = group.iter().zip(&read.tile.whole).map(|(a, b)| overlap(a, b)).collect();
            let number = self.number(|axis| at[axis]);
            let groups = match &self.transfer.presence {
                Some(presence) if !presence.any(&piece) => return Ok(()),
                Some(_) => number..number + 1,
                None => self.row_of(number) * self.per_row..(self.row_of(number) + 1) * self.per_row,
            };
            let offset = (offset_of(&self.region, &group) + offset_of(&group, &piece)) * item;
            let offset = (offset - self.start_of(groups.start)) as u64;
            let bytes = offset..offset + (volume(&piece) * item) as u64;
            let region: Vec<_> = piece.iter().zip(&read.region).map(|(a, b)| overlap(a, b)).collect();
            let sides = piece
                .iter()
                .zip(&region)
                .map(|(piece, part)| (piece.end - piece.start, part.start - piece.start));
            let (shape, start): (Vec<_>, Vec<_>) = sides.unzip();
            self.object(&groups).read(bytes, (&mut worker.input.bytes, &mut worker.permit), |elements| {
                let values = Values { elements, heap: &[], shape: &shape, start: &start };
                visit(&Block { region: &region, values: Some(values) })
            })
        })
    }
}

/// A band's elements, its groups, and the groups in a row.
fn extent(sweep: &Sweep) -> (Vec<Range<u64>>, Vec<Range<u64>>, u128) {
    let region = sweep.region();
    let groups = sweep.axes.iter().zip(&region).map(|(axis, side)| axis.feed.covering(side)).collect();
    let per_row = match sweep.geometry.method {
        Method::TwoPass { groups_per_object, .. } => groups_per_object,
        _ => 1,
    };
    (region, groups, per_row.into())
}
