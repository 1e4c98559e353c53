//! How a band of decoded values lies in scratch.
//!
//! A *group* is a box of the band that is written at once. A *piece* is what a group shares with one tile, or with one
//! group of the next merge pass. Groups, their pieces and the elements of those are each in C order. An object holds a
//! run of groups, and is one task; under a sparse source, each group that has data is an object.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use zarr_array::driver::{ComputePermit, Worker, for_each_index, lock};
use zarr_array::store::{Store, join_key};

use super::cache::CacheUse;
use super::object::{Object, Piece, Tables};
use super::piece::PieceCodec;
use super::released::Released;
use crate::Result;
use crate::meter::Meter;
use crate::plan::{
    AxisPartition, Boxes, ChunkSet, Method, Schedule, Sweep, boxes_of, linear, overlap, unravel, volume,
};
use crate::source::{AxisOrder, DecodedBox, SourceReader, Values, Visit, as_laid};

/// Objects whose keys and sizes are kept, so that each piece need not find them again.
const KEPT_OBJECTS: usize = 1 << 12;

/// Where one band is kept between its stages.
pub(crate) struct Scratch {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) prefix: String,
    /// Whether it may hold [objects of record version 1](Released).
    pub(crate) may_be_released: bool,
}

/// What goes through scratch.
#[derive(Clone, Copy)]
pub(crate) struct Contents<'a> {
    pub(crate) source: &'a dyn SourceReader,
    /// How the axes lie in what it gives, and so in each piece.
    pub(crate) order: Option<&'a AxisOrder>,
    /// One element of the source's fill value.
    pub(crate) fill: &'a [u8],
    /// Under a sparse source, the part that is worth reading.
    pub(crate) to_read: Option<&'a ChunkSet>,
    pub(crate) cache: CacheUse,
}

/// The elements before a part of a box that is cut along every axis, with the parts in C order.
pub(super) fn offset_in(
    whole: &[Range<u64>],
    start: impl Fn(usize) -> u64,
    edge: impl Fn(usize) -> u64,
) -> u128 {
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

/// What one pass has in scratch.
pub(crate) struct ScratchLayout<'a> {
    scratch: &'a Scratch,
    pub(super) schedule: &'a Schedule,
    sweep: &'a Sweep,
    /// Its place among the schedule's spills.
    pass: usize,
    pub(super) source: &'a dyn SourceReader,
    pub(super) order: Option<&'a AxisOrder>,
    pub(super) fill: &'a [u8],
    pub(super) to_read: Option<&'a ChunkSet>,
    pub(super) cache: CacheUse,
    pub(super) codec: PieceCodec,
    region: Vec<Range<u64>>,
    pub(super) groups: Vec<Range<u64>>,
    groups_per_task: u128,
    /// By each object's first group: its key, and its size if it is there.
    found: Mutex<HashMap<u128, (String, Option<u64>)>>,
    tables: Tables,
}

impl<'a> ScratchLayout<'a> {
    pub(crate) fn new(
        scratch: &'a Scratch,
        (schedule, sweep, pass): (&'a Schedule, &'a Sweep, usize),
        Contents { source, order, fill, to_read, cache }: Contents<'a>,
    ) -> Self {
        let (region, groups, groups_per_task) = extent(schedule, sweep, pass);
        let (codec, found, tables) = (PieceCodec::new(fill.len()), Mutex::default(), Tables::default());
        Self {
            scratch,
            schedule,
            sweep,
            pass,
            source,
            order,
            fill,
            to_read,
            cache,
            codec,
            region,
            groups,
            groups_per_task,
            found,
            tables,
        }
    }

    /// The number of tasks that write a band in one pass.
    pub(crate) fn tasks(schedule: &Schedule, sweep: &Sweep, pass: usize) -> u128 {
        let (_, groups, groups_per_task) = extent(schedule, sweep, pass);
        volume(&groups).div_ceil(groups_per_task)
    }

    fn grid(&self) -> &[AxisPartition] {
        &self.schedule.spills[self.pass].groups
    }

    /// Which of the boxes that read this scratch holds an element, counted along one axis.
    fn reader_at(&self, axis: usize, element: u64) -> u64 {
        match self.schedule.spills.get(self.pass + 1) {
            Some(next) => next.groups[axis].locate(element),
            None => self.sweep.tile_at(axis, element),
        }
    }

    /// Where those boxes cut some elements of one axis: their start, each cut, and their end.
    pub(super) fn cuts_in(&self, axis: usize, elements: &Range<u64>) -> Vec<u64> {
        let start = |reader: u64| match self.schedule.spills.get(self.pass + 1) {
            Some(next) => next.groups[axis].start(reader),
            None => self.sweep.tile_start(axis, reader),
        };
        let inner =
            (self.reader_at(axis, elements.start) + 1..=self.reader_at(axis, elements.end - 1)).map(start);
        [elements.start].into_iter().chain(inner).chain([elements.end]).collect()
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

    pub(super) fn region_of(&self, groups: &[Range<u64>]) -> Vec<Range<u64>> {
        (0..groups.len()).map(|i| overlap(&self.grid()[i].span(&groups[i]), &self.region[i])).collect()
    }

    pub(super) fn bytes_in(&self, region: &[Range<u64>]) -> u128 {
        volume(region) * self.fill.len() as u128
    }

    /// The decoded bytes of the band before a group; all of them, past the last.
    fn start_of(&self, group: u128) -> u128 {
        let elements = if group < volume(&self.groups) {
            offset_of(&self.region, &self.region_of(&unravel(&self.groups, group)))
        } else {
            volume(&self.region)
        };
        elements * self.fill.len() as u128
    }

    pub(super) fn bytes_of(&self, groups: &Range<u128>) -> u128 {
        self.start_of(groups.end) - self.start_of(groups.start)
    }

    fn stem(&self, groups: &Range<u128>) -> String {
        let form = if self.to_read.is_some() { "group" } else { "run" };
        join_key(&self.scratch.prefix, &format!("{form}-{}", groups.start))
    }

    /// An object's name says which of the two forms it has, which pass wrote it, and which version of the source it
    /// holds. So none is ever read as another.
    pub(super) fn object(&self, groups: &Range<u128>) -> Object<'_> {
        let boxes = boxes_of(&self.groups, groups.clone());
        let versions = boxes.iter().map(|groups| self.source.version(&self.region_of(groups)));
        let key = format!("{}-{}-{:016x}", self.stem(groups), self.pass, versions.fold(0, u64::wrapping_add));
        Object { store: &*self.scratch.store, key }
    }

    /// An object, and its size if it is there.
    fn find(&self, groups: &Range<u128>) -> Result<(Object<'_>, Option<u64>)> {
        if let Some((key, size)) = lock(&self.found).get(&groups.start).cloned() {
            return Ok((Object { store: &*self.scratch.store, key }, size));
        }
        let object = self.object(groups);
        let (size, mut found) = (object.store.stat(&object.key)?.map(|info| info.size), lock(&self.found));
        if found.len() == KEPT_OBJECTS {
            found.clear();
        }
        found.insert(groups.start, (object.key.clone(), size));
        Ok((object, size))
    }

    fn released(&self, groups: &Range<u128>) -> Released<'_> {
        let object = Object { store: &*self.scratch.store, key: self.stem(groups) };
        Released { object, len: self.bytes_of(groups) as u64, item: self.fill.len() as u64 }
    }

    /// Whether an object is there, whole and unchanged. The worker has room to read it by groups.
    pub(super) fn holds(&self, groups: &Range<u128>, worker: &mut Worker<'_>, meter: &Meter) -> Result<bool> {
        let step = self.bytes_of(&(groups.start..groups.start + 1)).clamp(64 << 10, 8 << 20) as usize;
        let buffer = (&mut worker.output.bytes, step);
        match self.find(groups)? {
            (_, None) if self.scratch.may_be_released => self.released(groups).is_stored(buffer, meter),
            (_, None) => Ok(false),
            (object, Some(_)) => object.is_stored(None, buffer, meter),
        }
    }

    /// Gives the elements of `part`, which lies in one of the boxes that read this scratch: `whole`. Pieces without
    /// data are left out. Gives the stored bytes that it read.
    pub(crate) fn read(
        &self,
        (whole, part): (&[Range<u64>], &[Range<u64>]),
        (buffer, permit): (&mut Vec<u8>, &mut ComputePermit<'_>),
        meter: &Meter,
        visit: &mut Visit<'_>,
    ) -> Result<u64> {
        let touched: Vec<_> =
            self.grid().iter().zip(part).map(|(groups, side)| groups.covering(side)).collect();
        let mut stored = 0;
        for_each_index(&touched, |at| {
            meter.check()?;
            let group = self.region_of(&at.iter().map(|&index| index..index + 1).collect::<Vec<_>>());
            let piece: Vec<_> = group.iter().zip(whole).map(|(a, b)| overlap(a, b)).collect();
            let number = self.number(|axis| at[axis]);
            let groups = match self.to_read {
                Some(to_read) if !to_read.any(&piece) => return Ok(()),
                Some(_) => number..number + 1,
                None => self.groups_of(self.task_of(number)),
            };
            let region: Vec<_> = piece.iter().zip(part).map(|(a, b)| overlap(a, b)).collect();
            let shape: Vec<_> = piece.iter().map(|side| side.end - side.start).collect();
            let start: Vec<_> =
                piece.iter().zip(&region).map(|(piece, part)| part.start - piece.start).collect();
            let [shape, start] = [shape, start].map(|list| as_laid(self.order, list));
            let visit = |elements: &[u8]| {
                let values = Values { elements, heap: &[], shape: &shape, start: &start };
                visit(&DecodedBox { region: &region, values: Some(values) })
            };
            let len = self.bytes_in(&piece) as usize;
            match self.find(&groups)? {
                (object, Some(size)) => {
                    let piece = Piece {
                        group: ((number - groups.start) as u64, (groups.end - groups.start) as u64),
                        piece: self.piece_number(&group, &piece),
                        len,
                        row_bytes: self.codec.row_bytes(&shape),
                    };
                    let (wanted, how) =
                        ((size, &piece, (&self.tables, number)), (&self.codec, self.cache.reads_ahead));
                    stored += object.read(wanted, how, (buffer, permit), visit)?;
                    Ok(())
                }
                (_, None) if self.scratch.may_be_released => {
                    let start = self.bytes_of(&(groups.start..number))
                        + offset_of(&group, &piece) * self.fill.len() as u128;
                    self.released(&groups).read(
                        start as u64..start as u64 + len as u64,
                        (buffer, permit),
                        visit,
                    )
                }
                (object, None) => Err(object.damaged()),
            }
        })?;
        Ok(stored)
    }

    /// The place of a piece among those of its group, and how many they are.
    fn piece_number(&self, group: &[Range<u64>], piece: &[Range<u64>]) -> (u64, u64) {
        (0..group.len()).fold((0, 1), |(number, pieces), axis| {
            let [first, own, last] = [group[axis].start, piece[axis].start, group[axis].end - 1]
                .map(|at| self.reader_at(axis, at));
            (number * (last - first + 1) + own - first, pieces * (last - first + 1))
        })
    }
}

/// A band's elements, the groups of one pass, and the groups in a task.
fn extent(schedule: &Schedule, sweep: &Sweep, pass: usize) -> (Vec<Range<u64>>, Vec<Range<u64>>, u128) {
    let region = sweep.region();
    let groups = schedule.spills[pass].groups.iter().zip(&region).map(|(groups, side)| groups.covering(side));
    let groups = groups.collect();
    let groups_per_task = match sweep.geometry.method {
        Method::TwoPass { groups_per_object, .. } => groups_per_object,
        _ => 1,
    };
    (region, groups, groups_per_task.into())
}
