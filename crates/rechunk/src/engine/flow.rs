//! Hands out the work of a sweep, so that memory is bounded and no worker waits at a barrier.
//!
//! Reads start in the sweep's order, each once there are slots for the units that it is first to touch. A
//! unit closes when its last read has started, and is ready to write when its reads have ended. Writes go
//! before reads, as they free slots. The plan has at least the slots that one worker needs, so when nothing
//! is in flight the next read can always start.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use zarr_array::driver::lock;

use super::Transfer;
use super::slot::{Shard, Slot};
use crate::planner::{Read, Sweep};

pub(super) enum Work<'a> {
    Read(Read, Arc<Touched<'a>>),
    Write(Slot<'a>),
    Finish(Shard<'a>),
    /// The plan had too few slots: a fault of the planner, reported rather than waited on for ever.
    Stuck,
}

/// A box of units, and their slots in C order. Reads in a row that touch the same units share it.
pub(super) struct Touched<'a> {
    pub(super) units: Vec<Range<u64>>,
    pub(super) slots: Vec<Arc<Slot<'a>>>,
}

pub(super) enum Next<'a> {
    Ready(Work<'a>),
    /// The next read, with the indices of the slots that it is first to touch.
    Read(Vec<usize>),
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
    pub(super) transfer: &'a Transfer<'a>,
    pub(super) sweep: &'a Sweep,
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

    /// Waits until there is work. `read` is the new slots and shards that the next read needs, if there is one.
    pub(super) fn next(&self, read: Option<(u64, u64)>) -> Option<(Next<'a>, InFlight<'_, 'a>)> {
        let mut state = lock(&self.state);
        let next = loop {
            let fitting =
                read.filter(|&(slots, shards)| slots <= state.slots_left && shards <= state.shards_left);
            if state.failed {
                return None;
            } else if let Some(work) = state.ready.pop() {
                break Next::Ready(work);
            } else if let Some((slots, shards)) = fitting {
                state.slots_left -= slots;
                state.shards_left -= shards;
                let reused = state.free.len().min(slots as usize);
                let (kept, used) = (state.free.len() - reused, state.used);
                state.used += slots as usize - reused;
                break Next::Read((used..state.used).rev().chain(state.free.drain(kept..)).collect());
            } else if state.in_flight == 0 {
                break read.map(|_| Next::Ready(Work::Stuck))?;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        };
        state.in_flight += 1;
        Some((next, InFlight { flow: self, succeeded: false }))
    }

    /// Holds some rows, lets go of another, and queues shards that are complete.
    pub(super) fn move_on(&self, held: &[u128], released: Option<u128>, complete: Vec<Work<'a>>) {
        let mut state = lock(&self.state);
        state.ready.extend(complete);
        held.iter().for_each(|&row| state.rows.hold(row));
        released.inspect(|&row| self.release(&mut state, row));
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

    /// Lets go of a read's slots.
    pub(super) fn leave_read(&self, touched: Arc<Touched<'a>>) {
        self.leave(Arc::into_inner(touched).into_iter().flat_map(|touched| touched.slots));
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
