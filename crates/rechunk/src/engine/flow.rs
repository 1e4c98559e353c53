//! Hands out the work of a sweep, so that memory is bounded and no lane waits at a barrier.
//!
//! Reads start in the sweep's order, each once there are slots for the units that it is first to touch. A
//! unit closes when its last read has started, and is ready to write when its reads have ended. Writes go
//! before reads, as they free slots. The plan has at least the slots that one lane needs, so when nothing
//! is in flight the next read can always start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};

use zarr_array::driver::{ShardWriter, for_each_index, lock};

use super::Transfer;
use super::slot::{Shard, Slot};
use crate::planner::{OpenTile, Read, Sweep};

pub(super) enum Work<'a> {
    /// A read, the box of units that it touches, and their slots in C order.
    Read(Read, Vec<Range<u64>>, Vec<Arc<Slot<'a>>>),
    Write(Slot<'a>),
    Finish(Shard<'a>),
    /// The plan had too few slots: a fault of the planner, reported rather than waited on for ever.
    Stuck,
}

/// The rows that have work in hand, and so the first that isn't done.
#[derive(Default)]
pub(super) struct Rows {
    open: BTreeMap<u128, usize>,
}

impl Rows {
    pub(super) fn hold(&mut self, row: u128) {
        *self.open.entry(row).or_default() += 1;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Gives the first row that is held, if this changes it.
    pub(super) fn release(&mut self, row: u128) -> Option<u128> {
        let holders = self.open.get_mut(&row)?;
        *holders -= 1;
        if *holders > 0 {
            return None;
        }
        self.open.remove(&row);
        self.open.keys().next().copied().filter(|&first| first > row)
    }
}

struct State<'a> {
    /// Slots that were used before, the warmest last; and how many there have been.
    free: Vec<usize>,
    used: usize,
    slots_left: u64,
    shards_left: u64,
    ready: Vec<Work<'a>>,
    in_flight: usize,
    rows: Rows,
    failed: bool,
}

pub(super) struct Flow<'a> {
    transfer: &'a Transfer<'a>,
    sweep: &'a Sweep,
    /// Hears of each row before which all is stored.
    reached: &'a (dyn Fn(u128) + Sync),
    state: Mutex<State<'a>>,
    changed: Condvar,
}

/// Marks an item as ended when dropped, and the sweep as failed unless it was told otherwise.
pub(super) struct InFlight<'f, 'a> {
    flow: &'f Flow<'a>,
    succeeded: bool,
}

impl InFlight<'_, '_> {
    pub(super) fn succeed(mut self) -> crate::Result<()> {
        self.succeeded = true;
        Ok(())
    }
}

impl Drop for InFlight<'_, '_> {
    fn drop(&mut self) {
        self.flow.change(|state| {
            state.in_flight -= 1;
            state.failed |= !self.succeeded;
        });
    }
}

impl<'a> Flow<'a> {
    pub(super) fn new(
        transfer: &'a Transfer<'a>,
        sweep: &'a Sweep,
        reached: &'a (dyn Fn(u128) + Sync),
    ) -> Self {
        let state = State {
            free: Vec::new(),
            used: 0,
            slots_left: transfer.schedule.slots,
            shards_left: transfer.schedule.open_shards,
            ready: Vec::new(),
            in_flight: 0,
            rows: Rows::default(),
            failed: false,
        };
        Self { transfer, sweep, reached, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// The work that these reads lead to. Asking for an item waits until there is one.
    pub(super) fn work<R: Iterator<Item = Read>>(&self, reads: R) -> Dispatcher<'_, 'a, R> {
        let mut dispatcher = Dispatcher {
            flow: self,
            reads,
            next: None,
            tile: None,
            front: None,
            slots: Open::default(),
            shards: Open::default(),
        };
        dispatcher.advance();
        dispatcher
    }

    fn change(&self, change: impl FnOnce(&mut State<'a>)) {
        change(&mut lock(&self.state));
        self.changed.notify_one();
    }

    fn release(&self, state: &mut State<'a>, row: u128) {
        state.rows.release(row).inspect(|&first| (self.reached)(first));
    }

    /// Lets go of slots, and queues those that nobody else holds.
    pub(super) fn leave(&self, slots: impl IntoIterator<Item = Arc<Slot<'a>>>) {
        let ready: Vec<_> = slots.into_iter().filter_map(Arc::into_inner).map(Work::Write).collect();
        if !ready.is_empty() {
            self.change(|state| state.ready.extend(ready.into_iter().rev()));
        }
    }

    /// Frees a slot's bytes, which may be before they are stored.
    pub(super) fn free(&self, slot: &Slot<'a>) {
        self.change(|state| {
            state.free.push(slot.index);
            state.slots_left += 1;
        });
    }

    /// Notes that a slot is stored. Gives its shard, if that is now complete.
    pub(super) fn stored(&self, slot: Slot<'a>) -> Option<Shard<'a>> {
        self.release(&mut lock(&self.state), slot.row);
        slot.shard.and_then(Arc::into_inner)
    }

    /// Notes that the shard of a row is stored.
    pub(super) fn finished(&self, row: u128) {
        self.change(|state| {
            state.shards_left += 1;
            self.release(state, row);
        });
    }
}

/// The units, or the shards, that reads are still to come for.
struct Open<T> {
    by_place: HashMap<u128, Arc<T>>,
    by_last_read: BinaryHeap<Reverse<(u128, u128)>>,
}

impl<T> Default for Open<T> {
    fn default() -> Self {
        Self { by_place: HashMap::new(), by_last_read: BinaryHeap::new() }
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

/// The next read, and what it needs.
struct Pending {
    read: Read,
    units: Vec<Range<u64>>,
    new_slots: u64,
    new_shards: u64,
}

pub(super) struct Dispatcher<'f, 'a, R> {
    flow: &'f Flow<'a>,
    reads: R,
    next: Option<Pending>,
    tile: Option<Arc<OpenTile>>,
    /// The row of the next read, which is held so that it doesn't count as done.
    front: Option<u128>,
    slots: Open<Slot<'a>>,
    shards: Open<Shard<'a>>,
}

impl<'a, R: Iterator<Item = Read>> Dispatcher<'_, 'a, R> {
    fn counts(&self) -> (Vec<u64>, Vec<u64>) {
        self.flow.sweep.axes.iter().map(|axis| (axis.units.count(), axis.blocks.count())).unzip()
    }

    /// Looks at the next read, and closes what only earlier ones touch.
    fn advance(&mut self) {
        let (Flow { sweep, transfer, .. }, read) = (self.flow, self.reads.next());
        let earlier = std::mem::replace(&mut self.tile, read.as_ref().map(|read| read.tile.clone()));
        let pair = read.as_ref().zip(earlier.as_ref());
        let in_tile = pair.filter(|(read, tile)| Arc::ptr_eq(&read.tile, tile)).map(|(read, _)| read.nth);
        let in_task = pair.filter(|(read, tile)| read.tile.task == tile.task).map(|(read, _)| read.nth);
        self.flow.leave(self.slots.close(in_tile));
        let complete: Vec<_> =
            self.shards.close(in_task).filter_map(Arc::into_inner).map(Work::Finish).collect();
        let front = read.as_ref().map(|read| sweep.row_of(&read.tile, &read.region));
        let earlier = std::mem::replace(&mut self.front, front);
        let mut state = lock(&self.flow.state);
        state.ready.extend(complete);
        front.inspect(|&row| state.rows.hold(row));
        earlier.inspect(|&row| self.flow.release(&mut state, row));
        drop(state);

        let (unit_counts, shard_counts) = self.counts();
        self.next = read.map(|read| {
            let touched = sweep.axes.iter().zip(&read.region);
            let (units, shards): (Vec<_>, Vec<_>) =
                touched.map(|(axis, side)| (axis.units.covering(side), axis.blocks.covering(side))).unzip();
            let is_sharded = transfer.problem.shards.is_some();
            let new_shards = if is_sharded { self.shards.missing(&shards, &shard_counts) } else { 0 };
            Pending { new_slots: self.slots.missing(&units, &unit_counts), new_shards, read, units }
        });
    }

    /// Gives a read its slots, from `indices` where they are new.
    fn start(&mut self, Pending { read, units, .. }: Pending, mut indices: Vec<usize>) -> Work<'a> {
        let (sweep, (unit_counts, shard_counts)) = (self.flow.sweep, self.counts());
        let (mut slots, mut rows) = (Vec::new(), Vec::new());
        let Ok(()) = for_each_index(&units, |unit| {
            let place = place(unit, &unit_counts);
            let slot = self.slots.by_place.get(&place).cloned().unwrap_or_else(|| {
                let sides = sweep
                    .axes
                    .iter()
                    .zip(unit)
                    .map(|(axis, &at)| (axis.units.span(&(at..at + 1)), axis.units.cells(&(at..at + 1))));
                let (region, cells): (Vec<_>, Vec<_>) = sides.unzip();
                let row = sweep.row_of(&read.tile, &region);
                let shard = self.shard(&read.tile, &region, &shard_counts, &mut rows);
                rows.push(row);
                let index = indices.pop().unwrap_or(usize::MAX);
                let slot = Slot { index, row, cells, shard, heap: Mutex::default(), blanked: Once::new() };
                self.slots.insert(place, sweep.last_read(&read.tile, &region), slot)
            });
            slots.push(slot);
            Ok::<_, Infallible>(())
        });
        let mut state = lock(&self.flow.state);
        rows.into_iter().for_each(|row| state.rows.hold(row));
        drop(state);
        self.advance();
        Work::Read(read, units, slots)
    }

    /// The shard of a unit, opened if it is new.
    fn shard(
        &mut self,
        tile: &OpenTile,
        unit: &[Range<u64>],
        counts: &[u64],
        rows: &mut Vec<u128>,
    ) -> Option<Arc<Shard<'a>>> {
        let Flow { sweep, transfer, .. } = self.flow;
        transfer.problem.shards.as_ref()?;
        let object: Vec<_> =
            sweep.axes.iter().zip(unit).map(|(axis, side)| axis.blocks.locate(side.start)).collect();
        if let Some(open) = self.shards.by_place.get(&place(&object, counts)) {
            return Some(open.clone());
        }
        let region: Vec<_> =
            sweep.axes.iter().zip(&object).map(|(axis, &at)| axis.blocks.span(&(at..at + 1))).collect();
        // A shard of several tiles stays open until its task ends.
        let last_read =
            if sweep.geometry.is_within_shard() { u128::MAX } else { sweep.last_read(tile, &region) };
        let (row, writer) =
            (sweep.row_of(tile, &region), ShardWriter::new(transfer.target, &object, transfer.mode)?);
        rows.push(row);
        Some(self.shards.insert(
            place(&object, counts),
            last_read,
            Shard { row, object: object.clone(), writer: Mutex::new(writer) },
        ))
    }
}

impl<'f, 'a, R: Iterator<Item = Read>> Iterator for Dispatcher<'f, 'a, R> {
    type Item = (Work<'a>, InFlight<'f, 'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let flow = self.flow;
        let mut state = lock(&flow.state);
        let work = loop {
            let fits = |next: &mut Pending| {
                next.new_slots <= state.slots_left && next.new_shards <= state.shards_left
            };
            if state.failed {
                return None;
            } else if !state.ready.is_empty() {
                break Ok(state.ready.pop()?);
            } else if let Some(next) = self.next.take_if(fits) {
                break Err(next);
            } else if state.in_flight == 0 {
                break Ok(self.next.take().map(|_| Work::Stuck)?);
            }
            state = flow.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        state.in_flight += 1;
        let work = match work {
            Ok(work) => work,
            Err(next) => {
                state.slots_left -= next.new_slots;
                state.shards_left -= next.new_shards;
                let reused = state.free.len().min(next.new_slots as usize);
                let (kept, used) = (state.free.len() - reused, state.used);
                state.used += next.new_slots as usize - reused;
                let indices = (used..state.used).rev().chain(state.free.drain(kept..)).collect();
                drop(state);
                self.start(next, indices)
            }
        };
        Some((work, InFlight { flow, succeeded: false }))
    }
}
