//! How a band of decoded values lies in scratch.
//!
//! A *group* is a box of source chunks that is written at once, and a *piece* is what a group shares with one tile.
//! The band is its groups in C order, a group is its pieces in C order, and a piece is its elements in C order. So
//! each offset is a sum over the axes, and there is no index. An object holds a run of groups, and is one task;
//! under a sparse source, each group that has data is an object.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use zarr_array::driver::{Worker, for_each_index, lock};
use zarr_array::store::{Store, join_key};
use zarr_codecs::strided::SharedSlice;

use super::object::Object;
use crate::Result;
use crate::meter::{SPILL_EIGHTHS, Tally};
use crate::plan::{
    AxisPartition, Boxes, ChunkSet, Method, Read, Schedule, Sweep, boxes_of, linear, overlap, unravel, volume,
};
use crate::source::{AxisOrder, DecodedBox, Extent, SourceReader, Splitter, Values, Visit, as_laid, sized};

/// Keys that are kept, so that each piece need not work out its object's version.
const KEPT_KEYS: usize = 1 << 12;

/// Where one band is kept between its two stages.
pub(crate) struct Scratch {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) prefix: String,
    /// Whether an object's name has the version of the source that it holds. Record version 1 had none.
    pub(crate) names_versions: bool,
}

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

pub(crate) struct ScratchLayout<'a> {
    scratch: &'a Scratch,
    schedule: &'a Schedule,
    sweep: &'a Sweep,
    source: &'a dyn SourceReader,
    /// How the axes lie in what it gives, and so in each piece.
    order: Option<&'a AxisOrder>,
    /// One element of the source's fill value.
    fill: &'a [u8],
    /// Under a sparse source, the part that is worth reading.
    to_read: Option<&'a ChunkSet>,
    region: Vec<Range<u64>>,
    groups: Vec<Range<u64>>,
    groups_per_task: u128,
    /// By each object's first group.
    keys: Mutex<HashMap<u128, String>>,
}

impl<'a> ScratchLayout<'a> {
    pub(crate) fn new(
        scratch: &'a Scratch,
        (schedule, sweep): (&'a Schedule, &'a Sweep),
        (source, order): (&'a dyn SourceReader, Option<&'a AxisOrder>),
        fill: &'a [u8],
        to_read: Option<&'a ChunkSet>,
    ) -> Self {
        let ((region, groups, groups_per_task), keys) = (extent(sweep), Mutex::default());
        Self { scratch, schedule, sweep, source, order, fill, to_read, region, groups, groups_per_task, keys }
    }

    /// The number of tasks that write a band.
    pub(crate) fn tasks(sweep: &Sweep) -> u128 {
        let (_, groups, groups_per_task) = extent(sweep);
        volume(&groups).div_ceil(groups_per_task)
    }

    fn task_of(&self, group: u128) -> u128 {
        group / self.groups_per_task
    }

    fn groups_of(&self, task: u128) -> Range<u128> {
        task * self.groups_per_task..volume(&self.groups).min((task + 1) * self.groups_per_task)
    }

    /// The objects of some tasks, each as a run of groups.
    pub(crate) fn objects(&'a self, tasks: Range<u128>) -> Box<dyn Iterator<Item = Range<u128>> + Send + 'a> {
        let Some(to_read) = self.to_read else { return Box::new(tasks.map(|task| self.groups_of(task))) };
        let keep = move |groups: &[Range<u64>]| {
            let first = self.task_of(self.number(|axis| groups[axis].start));
            let last = self.task_of(self.number(|axis| groups[axis].end - 1));
            first < tasks.end && last >= tasks.start && to_read.any(&self.region_of(groups))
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
        let elements = if group < volume(&self.groups) {
            offset_of(&self.region, &self.region_of(&unravel(&self.groups, group)))
        } else {
            volume(&self.region)
        };
        elements * self.fill.len() as u128
    }

    /// An object's name says which of the two forms it has, and which version of the source it holds. So none
    /// is ever read as another.
    fn key(&self, groups: &Range<u128>) -> String {
        let mut keys = lock(&self.keys);
        if keys.len() == KEPT_KEYS {
            keys.clear();
        }
        let name = || {
            let form = if self.to_read.is_some() { "group" } else { "run" };
            let mut name = format!("{form}-{}", groups.start);
            if self.scratch.names_versions {
                let boxes = boxes_of(&self.groups, groups.clone());
                let versions = boxes.iter().map(|groups| self.source.version(&self.region_of(groups)));
                name += &format!("-{:016x}", versions.fold(0, u64::wrapping_add));
            }
            join_key(&self.scratch.prefix, &name)
        };
        keys.entry(groups.start).or_insert_with(name).clone()
    }

    fn object(&self, groups: &Range<u128>) -> Object<'_> {
        Object {
            store: &*self.scratch.store,
            key: self.key(groups),
            len: self.bytes_of(groups) as u64,
            packing: self.schedule.packs_scratch.then_some(self.fill.len() as u64),
        }
    }

    pub(crate) fn bytes_of(&self, groups: &Range<u128>) -> u128 {
        self.start_of(groups.end) - self.start_of(groups.start)
    }

    /// Whether an object is there, whole and unchanged. The worker has room to read it by groups.
    pub(crate) fn holds(
        &self,
        groups: &Range<u128>,
        worker: &mut Worker<'_>,
        tally: &Tally<'_>,
    ) -> Result<bool> {
        let step = self.bytes_of(&(groups.start..groups.start + 1)).clamp(64 << 10, 8 << 20);
        self.object(groups).is_stored(&mut worker.output.bytes, step as usize, tally.meter)
    }

    /// Writes an object from a source that has these chunks on each axis.
    pub(crate) fn write(
        &self,
        groups: Range<u128>,
        chunks: &[AxisPartition],
        worker: &mut Worker<'_>,
        tally: &Tally<'_>,
    ) -> Result<()> {
        let object = self.object(&groups);
        let mut writer = object.writer()?;
        for group in groups {
            let region = self.region_of(&unravel(&self.groups, group));
            let len = volume(&region) as usize * self.fill.len();
            self.gather(&region, chunks, worker, tally)?;
            writer.append(&mut worker.output.bytes[..len], &mut worker.permit)?;
            tally.advance(len as u128, SPILL_EIGHTHS);
        }
        writer.finish()
    }

    /// Lays out one group in the worker's output.
    fn gather(
        &self,
        region: &[Range<u64>],
        chunks: &[AxisPartition],
        worker: &mut Worker<'_>,
        tally: &Tally<'_>,
    ) -> Result<()> {
        let (Worker { input, output, permit }, meter) = (worker, tally.meter);
        let buffer = sized(&mut output.bytes, volume(region) as usize * self.fill.len())?;
        let cuts: Vec<_> =
            region.iter().enumerate().map(|(axis, side)| self.sweep.cuts_in(axis, side)).collect();
        meter.check()?;

        // Pieces that are cut only along the slowest axis lie as the group itself does.
        let laid = as_laid(self.order, Vec::from_iter(0..region.len()));
        let slowest = laid.into_iter().find(|&axis| region[axis].end - region[axis].start > 1);
        if cuts.iter().enumerate().all(|(axis, cuts)| cuts.len() == 2 || Some(axis) == slowest)
            && let Some(fetched) = self.source.read_into(region, input, permit, buffer)?
        {
            meter.count_read(fetched);
            return Ok(());
        }

        let list_pieces = |axis: usize, elements: &Range<u64>, extents: &mut Vec<Extent>| {
            let later = &cuts[axis][cuts[axis].partition_point(|&cut| cut <= elements.start) - 1..];
            let pieces = later.windows(2).take_while(|piece| piece[0] < elements.end);
            extents.extend(pieces.map(|piece| Extent {
                id: piece[0],
                start: piece[0],
                edge: piece[1] - piece[0],
            }));
        };
        let mut splitter = Splitter::new(self.order);
        let mut place = |decoded: &DecodedBox<'_>| {
            splitter.split(decoded, list_pieces, |piece| {
                let elements_before = offset_in(region, |axis| piece.ids[axis], |axis| piece.edges[axis]);
                let destination = SharedSlice::new(&mut buffer[elements_before as usize * self.fill.len()..]);
                // SAFETY: the buffer is borrowed whole, so nothing else uses it.
                unsafe { piece.copy(decoded.values, self.fill, destination) };
                Ok(())
            })
        };
        let per_fetch = self.schedule.spill.as_ref().map_or(&[][..], |(_, chunks)| chunks);
        let touched: Vec<_> = chunks.iter().zip(region).map(|(chunks, side)| chunks.covering(side)).collect();
        let fetches: Vec<_> =
            touched.iter().zip(per_fetch).map(|(all, &n)| 0..(all.end - all.start).div_ceil(n)).collect();
        for_each_index(&fetches, |at| {
            let side = |axis: usize| {
                let first = touched[axis].start + at[axis] * per_fetch[axis];
                overlap(&chunks[axis].span(&(first..first + per_fetch[axis])), &region[axis])
            };
            meter.check()?;
            let fetch: Vec<_> = (0..at.len()).map(side).collect();
            meter.count_read(self.source.read(&fetch, input, permit, &mut place)?);
            Ok(())
        })
    }

    /// Gives the pieces of a read.
    pub(crate) fn read(
        &self,
        read: &Read,
        worker: &mut Worker<'_>,
        tally: &Tally<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let item = self.fill.len() as u128;
        for_each_index(&read.pieces, |at| {
            tally.meter.check()?;
            let group = self.region_of(&at.iter().map(|&index| index..index + 1).collect::<Vec<_>>());
            let piece: Vec<_> = group.iter().zip(&read.tile.whole).map(|(a, b)| overlap(a, b)).collect();
            let number = self.number(|axis| at[axis]);
            let groups = match self.to_read {
                Some(to_read) if !to_read.any(&piece) => return Ok(()),
                Some(_) => number..number + 1,
                None => self.groups_of(self.task_of(number)),
            };
            let offset = (offset_of(&self.region, &group) + offset_of(&group, &piece)) * item;
            let offset = (offset - self.start_of(groups.start)) as u64;
            let bytes = offset..offset + (volume(&piece) * item) as u64;
            let region: Vec<_> = piece.iter().zip(&read.region).map(|(a, b)| overlap(a, b)).collect();
            let shape: Vec<_> = piece.iter().map(|side| side.end - side.start).collect();
            let start: Vec<_> =
                piece.iter().zip(&region).map(|(piece, part)| part.start - piece.start).collect();
            let [shape, start] = [shape, start].map(|list| as_laid(self.order, list));
            self.object(&groups).read(bytes, (&mut worker.input.bytes, &mut worker.permit), |elements| {
                let values = Values { elements, heap: &[], shape: &shape, start: &start };
                visit(&DecodedBox { region: &region, values: Some(values) })
            })
        })
    }
}

/// A band's elements, its groups, and the groups in a task.
fn extent(sweep: &Sweep) -> (Vec<Range<u64>>, Vec<Range<u64>>, u128) {
    let region = sweep.region();
    let groups = sweep.axes.iter().zip(&region).map(|(axis, side)| axis.feed.covering(side)).collect();
    let groups_per_task = match sweep.geometry.method {
        Method::TwoPass { groups_per_object, .. } => groups_per_object,
        _ => 1,
    };
    (region, groups, groups_per_task.into())
}
