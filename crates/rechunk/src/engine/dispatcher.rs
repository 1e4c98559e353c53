//! Turns a sweep's reads into work, in order. Only one worker is here at a time, so what is done for each item
//! bounds how many cores a job can use.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::convert::Infallible;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use zarr_array::driver::{ShardWriter, for_each_index};

use super::flow::{Flow, InFlight, Next, Touched, Work};
use super::slot::{Shard, Slot};
use crate::planner::{OpenTile, Read, volume};

/// The units, or the shards, that reads are still to come for.
struct Open<T> {
    by_place: HashMap<u128, Arc<T>, BuildHasherDefault<PlaceHasher>>,
    by_last_read: BinaryHeap<Reverse<(u128, u128)>>,
}

impl<T> Default for Open<T> {
    fn default() -> Self {
        Self { by_place: HashMap::default(), by_last_read: BinaryHeap::new() }
    }
}

impl<T> Open<T> {
    fn insert(&mut self, place: u128, last_read: u128, item: T) -> Arc<T> {
        self.by_last_read.push(Reverse((last_read, place)));
        self.by_place.entry(place).or_insert(Arc::new(item)).clone()
    }

    /// Takes those whose last read is before `read`; all, without one.
    fn close(&mut self, read: Option<u128>) -> impl Iterator<Item = Arc<T>> {
        std::iter::from_fn(move || {
            self.by_last_read.peek().filter(|Reverse((last, _))| read.is_none_or(|read| *last < read))?;
            self.by_place.remove(&self.by_last_read.pop()?.0.1)
        })
    }

    fn missing(&self, ranges: &[Range<u64>], counts: &[u64]) -> u64 {
        let mut missing = 0;
        let Ok(()) = for_each_index(ranges, |at| {
            missing += u64::from(!self.by_place.contains_key(&place(at, counts)));
            Ok::<_, Infallible>(())
        });
        missing
    }
}

/// It may wrap on a grid of over 2¹²⁸ places, but not between two that are open at once.
fn place(at: &[u64], counts: &[u64]) -> u128 {
    at.iter().zip(counts).fold(0, |sum: u128, (&index, &count)| {
        sum.wrapping_mul((count | 1).into()).wrapping_add(index.into())
    })
}

/// Places are the sweep's own numbers, so one multiplication spreads them well enough.
#[derive(Default)]
struct PlaceHasher(u64);

impl Hasher for PlaceHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &word in bytes.as_chunks().0 {
            self.0 = (self.0 ^ u64::from_ne_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The next read, and what it needs.
struct Pending {
    read: Read,
    units: Vec<Range<u64>>,
    new_slots: u64,
    new_shards: u64,
}

/// The work that some reads lead to. Asking for an item waits until there is one.
pub(super) struct Dispatcher<'f, 'a, R> {
    flow: &'f Flow<'a>,
    reads: R,
    unit_counts: Vec<u64>,
    shard_counts: Vec<u64>,
    next: Option<Pending>,
    tile: Option<Arc<OpenTile>>,
    /// The slots of the last read, while the next has the same.
    touched: Option<Arc<Touched<'a>>>,
    /// The row of the next read, which is held so that it doesn't count as done.
    front: Option<u128>,
    /// Rows of slots and shards that were just opened, and are still to be held.
    opened: Vec<u128>,
    slots: Open<Slot<'a>>,
    shards: Open<Shard<'a>>,
}

impl<'f, 'a, R: Iterator<Item = Read>> Dispatcher<'f, 'a, R> {
    pub(super) fn new(flow: &'f Flow<'a>, reads: R) -> Self {
        let counts = flow.sweep.axes.iter().map(|axis| (axis.units.count(), axis.blocks.count()));
        let (unit_counts, shard_counts) = counts.unzip();
        let mut dispatcher = Self {
            flow,
            reads,
            unit_counts,
            shard_counts,
            next: None,
            tile: None,
            touched: None,
            front: None,
            opened: Vec::new(),
            slots: Open::default(),
            shards: Open::default(),
        };
        dispatcher.advance();
        dispatcher
    }

    /// Looks at the next read, and closes what only earlier ones touch.
    fn advance(&mut self) {
        let (flow @ Flow { sweep, transfer, .. }, read) = (self.flow, self.reads.next());
        let earlier = std::mem::replace(&mut self.tile, read.as_ref().map(|read| read.tile.clone()));
        let pair = read.as_ref().zip(earlier.as_ref());
        let in_tile = pair.filter(|(read, tile)| Arc::ptr_eq(&read.tile, tile)).map(|(read, _)| read.nth);
        let in_task = pair.filter(|(read, tile)| read.tile.task == tile.task).map(|(read, _)| read.nth);
        let front = read.as_ref().map(|read| sweep.row_of(&read.tile, &read.region));
        let complete = self.shards.close(in_task).filter_map(Arc::into_inner).map(Work::Finish).collect();
        self.opened.extend(front);
        flow.move_on(&self.opened, std::mem::replace(&mut self.front, front), complete);
        self.opened.clear();

        let sides = sweep.axes.iter().zip(read.iter().flat_map(|read| &read.region));
        let units: Vec<_> = sides.clone().map(|(axis, side)| axis.units.covering(side)).collect();
        if let Some(touched) = self.touched.take_if(|touched| in_tile.is_none() || touched.units != units) {
            flow.leave_read(touched);
        }
        flow.leave(self.slots.close(in_tile));
        let (mut new_slots, mut new_shards) = (0, 0);
        if read.is_some() && self.touched.is_none() {
            new_slots = self.slots.missing(&units, &self.unit_counts);
            if new_slots > 0 && transfer.problem.shards.is_some() {
                let shards: Vec<_> = sides.map(|(axis, side)| axis.blocks.covering(side)).collect();
                new_shards = self.shards.missing(&shards, &self.shard_counts);
            }
        }
        self.next = read.map(|read| Pending { read, units, new_slots, new_shards });
    }

    /// The slots of a box of units, from `indices` where they are new.
    fn touch(&mut self, tile: &OpenTile, units: Vec<Range<u64>>, mut indices: Vec<usize>) -> Touched<'a> {
        let (sweep, mut region) = (self.flow.sweep, Vec::new());
        let mut slots = Vec::with_capacity(volume(&units) as usize);
        let Ok(()) = for_each_index(&units, |unit| {
            let place = place(unit, &self.unit_counts);
            let slot = self.slots.by_place.get(&place).cloned().unwrap_or_else(|| {
                let sides = sweep.axes.iter().zip(unit).map(|(axis, &at)| (&axis.units, at..at + 1));
                region.clear();
                region.extend(sides.clone().map(|(units, at)| units.span(&at)));
                let cells = sides.map(|(units, at)| units.cells(&at)).collect();
                let (row, shard) = (sweep.row_of(tile, &region), self.shard(tile, &region));
                self.opened.push(row);
                let index = indices.pop().unwrap_or(usize::MAX);
                let slot = Slot { index, row, cells, shard, heap: Mutex::default(), blanked: Once::new() };
                self.slots.insert(place, sweep.last_read(tile, &region), slot)
            });
            slots.push(slot);
            Ok::<_, Infallible>(())
        });
        Touched { units, slots }
    }

    /// The shard of a unit, opened if it is new.
    fn shard(&mut self, tile: &OpenTile, unit: &[Range<u64>]) -> Option<Arc<Shard<'a>>> {
        let Flow { sweep, transfer, .. } = self.flow;
        transfer.problem.shards.as_ref()?;
        let object: Vec<_> =
            sweep.axes.iter().zip(unit).map(|(axis, side)| axis.blocks.locate(side.start)).collect();
        let place = place(&object, &self.shard_counts);
        if let Some(open) = self.shards.by_place.get(&place) {
            return Some(open.clone());
        }
        let region: Vec<_> =
            sweep.axes.iter().zip(&object).map(|(axis, &at)| axis.blocks.span(&(at..at + 1))).collect();
        // A shard of several tiles stays open until its task ends.
        let last_read =
            if sweep.geometry.is_within_shard() { u128::MAX } else { sweep.last_read(tile, &region) };
        let writer = ShardWriter::new(transfer.target, &object, transfer.mode)?;
        let (row, writer) = (sweep.row_of(tile, &region), writer.allowing(transfer.schedule.shard_ahead));
        self.opened.push(row);
        Some(self.shards.insert(place, last_read, Shard { row, object, writer: Mutex::new(writer) }))
    }
}

impl<'f, 'a, R: Iterator<Item = Read>> Iterator for Dispatcher<'f, 'a, R> {
    type Item = (Work<'a>, InFlight<'f, 'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (indices, item) =
            match self.flow.next(self.next.as_ref().map(|next| (next.new_slots, next.new_shards)))? {
                (Next::Ready(work), item) => return Some((work, item)),
                (Next::Read(indices), item) => (indices, item),
            };
        let Pending { read, units, .. } = self.next.take()?;
        let touched = self.touched.take().unwrap_or_else(|| Arc::new(self.touch(&read.tile, units, indices)));
        self.touched = Some(touched.clone());
        self.advance();
        Some((Work::Read(read, touched), item))
    }
}
