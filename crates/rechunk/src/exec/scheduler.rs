//! Hands out the work of a sweep, so that memory is bounded and no worker waits at a barrier.
//!
//! Reads start in the sweep's order, each once there are buffers for the batches that it is first to touch. A
//! batch is written when no read is to come for it, and all that it had have ended. A shard is finished when no
//! batch is to come for it, and every chunk of those that it had is stored. These are counts, and only a worker's
//! report of success lowers them. So nothing that a failure has left half done is ever taken for whole.
//!
//! Writes go before reads, as they free buffers. The plan has at least the buffers that one worker needs, so when
//! nothing is in flight the next read can always start.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};

use zarr_array::driver::{ShardWriter, for_each_index, lock};

use super::batch::{Batch, Shard, Touched};
use super::open::Open;
use crate::plan::{OpenTile, Read, Schedule, Sweep, volume};
use crate::target::{ArrayTarget, TaskLog};
use crate::{Error, Result};

pub(super) enum Work<'a> {
    Read(Read, Arc<Touched<'a>>),
    /// No read uses this batch's buffer, or ever will.
    Write(Arc<Batch<'a>>),
    Finish(Arc<Shard<'a>>),
}

pub(super) struct Scheduler<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

/// The next read, and what it needs.
struct NextRead {
    read: Read,
    task: u128,
    batches: Vec<Range<u64>>,
    new_batches: u64,
    new_shards: u64,
}

struct ShardCount {
    /// Chunks of its batches that are not yet stored in it.
    chunks_left: u128,
    /// Whether no further batch is to come.
    is_closed: bool,
}

struct State<'a> {
    sweep: &'a Sweep,
    schedule: &'a Schedule,
    target: &'a ArrayTarget,
    log: &'a TaskLog,

    reads: Box<dyn Iterator<Item = Read> + Send + 'a>,
    next: Option<NextRead>,
    /// The batches of the last read, while the next has the same.
    touched: Option<Arc<Touched<'a>>>,
    touched_so_far: u64,
    open_batches: Open<Batch<'a>>,
    open_shards: Open<Shard<'a>>,

    /// For each `Touched`: its reads in flight, and one more while further reads may share it.
    reads_left: HashMap<u64, usize>,
    /// For the batch in each buffer: the `Touched` that have it, and one more while it is open.
    users: Vec<usize>,
    shard_counts: HashMap<u128, ShardCount>,
    /// For each task that isn't done: its batches and shards in hand, and one more for that of the next read.
    tasks_in_hand: BTreeMap<u128, usize>,

    /// Buffers that were used before, the warmest last.
    free_buffers: Vec<usize>,
    buffers_left: u64,
    shards_left: u64,
    ready: Vec<Work<'a>>,
    in_flight: usize,
    has_failed: bool,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(
        reads: impl Iterator<Item = Read> + Send + 'a,
        (schedule, sweep): (&'a Schedule, &'a Sweep),
        target: &'a ArrayTarget,
        log: &'a TaskLog,
    ) -> Self {
        let mut state = State {
            sweep,
            schedule,
            target,
            log,
            reads: Box::new(reads),
            next: None,
            touched: None,
            touched_so_far: 0,
            open_batches: Open::new(sweep.axes.iter().map(|axis| axis.batches.count()).collect()),
            open_shards: Open::new(sweep.axes.iter().map(|axis| axis.objects.count()).collect()),
            reads_left: HashMap::new(),
            users: Vec::new(),
            shard_counts: HashMap::new(),
            tasks_in_hand: BTreeMap::new(),
            free_buffers: Vec::new(),
            buffers_left: schedule.buffers,
            shards_left: schedule.open_shards,
            ready: Vec::new(),
            in_flight: 0,
            has_failed: false,
        };
        state.look_ahead(None);
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits until there is work. `None` once all is done, or some of it has failed.
    pub(super) fn next(&self) -> Result<Option<Work<'a>>> {
        let mut state = lock(&self.state);
        while !state.has_failed {
            if let Some(work) = state.ready.pop().or_else(|| state.start_read()) {
                state.in_flight += 1;
                if !state.ready.is_empty() || state.can_start_read() {
                    self.changed.notify_one();
                }
                return Ok(Some(work));
            }
            if state.in_flight == 0 {
                self.changed.notify_all();
                return state.check_done().map(|()| None);
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(None)
    }

    pub(super) fn read_ended(&self, touched: &Touched<'a>) {
        let mut state = lock(&self.state);
        state.release_touched(touched);
        state.in_flight -= 1;
        self.changed.notify_one();
    }

    /// Frees a batch's buffer, which may be before its chunks are stored.
    pub(super) fn encoded(&self, batch: &Batch<'a>) {
        let mut state = lock(&self.state);
        state.free_buffers.push(batch.buffer);
        state.buffers_left += 1;
        self.changed.notify_one();
    }

    pub(super) fn stored(&self, batch: &Batch<'a>) {
        let mut state = lock(&self.state);
        if let Some(shard) = &batch.shard {
            state.count_in_shard(shard, |count| count.chunks_left -= volume(&batch.chunks));
        }
        state.release_task(batch.task);
        state.in_flight -= 1;
        self.changed.notify_one();
    }

    pub(super) fn finished(&self, shard: &Shard<'a>) {
        let mut state = lock(&self.state);
        state.shards_left += 1;
        state.release_task(shard.task);
        state.in_flight -= 1;
        self.changed.notify_one();
    }

    /// Hands out no more work.
    pub(super) fn fail(&self) {
        lock(&self.state).has_failed = true;
        self.changed.notify_all();
    }
}

impl<'a> State<'a> {
    fn can_start_read(&self) -> bool {
        let fits =
            |next: &NextRead| next.new_batches <= self.buffers_left && next.new_shards <= self.shards_left;
        self.next.as_ref().is_some_and(fits)
    }

    fn start_read(&mut self) -> Option<Work<'a>> {
        if !self.can_start_read() {
            return None;
        }
        let NextRead { read, task, batches, .. } = self.next.take()?;
        let touched = match self.touched.clone() {
            Some(touched) => touched,
            None => self.touch(&read.tile, batches),
        };
        *self.reads_left.entry(touched.id).or_default() += 1;
        self.look_ahead(Some(&read.tile));
        self.release_task(task);
        Some(Work::Read(read, touched))
    }

    /// Looks at the read after one in `last_tile`, and closes what only earlier reads touch.
    fn look_ahead(&mut self, last_tile: Option<&Arc<OpenTile>>) {
        let (sweep, read) = (self.sweep, self.reads.next());
        // Reads are numbered within their tile, so another tile closes everything.
        let pair = read.as_ref().zip(last_tile);
        let in_tile = pair.filter(|(read, tile)| Arc::ptr_eq(&read.tile, tile)).map(|(read, _)| read.nth);
        let in_section =
            pair.filter(|(read, tile)| read.tile.section == tile.section).map(|(read, _)| read.nth);
        let sides = sweep.axes.iter().zip(read.iter().flat_map(|read| &read.region));
        let batches: Vec<_> = sides.clone().map(|(axis, side)| axis.batches.covering(side)).collect();

        if let Some(touched) = self.touched.take_if(|touched| in_tile.is_none() || touched.indices != batches)
        {
            self.release_touched(&touched);
        }
        let queued = self.ready.len();
        while let Some(batch) = self.open_batches.close_next(in_tile) {
            self.release_batch(&batch);
        }
        self.ready[queued..].reverse();
        while let Some(shard) = self.open_shards.close_next(in_section) {
            self.count_in_shard(&shard, |count| count.is_closed = true);
        }

        let (mut new_batches, mut new_shards) = (0, 0);
        if read.is_some() && self.touched.is_none() {
            new_batches = self.open_batches.missing(&batches);
        }
        if new_batches > 0 && self.target.stored.sharding().is_some() {
            let shards: Vec<_> = sides.map(|(axis, side)| axis.objects.covering(side)).collect();
            new_shards = self.open_shards.missing(&shards);
        }
        if let Some(read) = read {
            let task = sweep.task_of(&read.tile, &read.region);
            self.hold_task(task);
            self.next = Some(NextRead { read, task, batches, new_batches, new_shards });
        }
    }

    /// Takes a box of batches in hand, and opens those that are new.
    fn touch(&mut self, tile: &OpenTile, indices: Vec<Range<u64>>) -> Arc<Touched<'a>> {
        let mut batches = Vec::with_capacity(volume(&indices) as usize);
        let Ok(()) = for_each_index(&indices, |at| {
            let place = self.open_batches.place(at);
            let batch = self.open_batches.get(place).unwrap_or_else(|| self.open_batch(tile, at, place));
            self.users[batch.buffer] += 1;
            batches.push(batch);
            Ok::<_, Infallible>(())
        });
        self.touched_so_far += 1;
        self.reads_left.insert(self.touched_so_far, 1);
        self.touched.insert(Arc::new(Touched { id: self.touched_so_far, indices, batches })).clone()
    }

    fn open_batch(&mut self, tile: &OpenTile, at: &[u64], place: u128) -> Arc<Batch<'a>> {
        let sides = self.sweep.axes.iter().zip(at).map(|(axis, &at)| (&axis.batches, at..at + 1));
        let region: Vec<_> = sides.clone().map(|(batches, at)| batches.span(&at)).collect();
        let chunks: Vec<_> = sides.map(|(batches, at)| batches.chunks(&at)).collect();
        let buffer = self.free_buffers.pop().unwrap_or_else(|| {
            self.users.push(0);
            self.users.len() - 1
        });
        self.users[buffer] = 1;
        self.buffers_left -= 1;
        let (task, shard) = (self.sweep.task_of(tile, &region), self.shard_of(tile, &region));
        self.hold_task(task);
        if let Some(shard) = &shard {
            self.count_in_shard(shard, |count| count.chunks_left += volume(&chunks));
        }
        let batch = Batch { buffer, task, chunks, shard, heap: Mutex::default(), blanked: Once::new() };
        self.open_batches.insert(place, self.sweep.last_read(tile, &region), batch)
    }

    /// The shard of a batch's elements, opened if it is new. `None` in a target without shards.
    fn shard_of(&mut self, tile: &OpenTile, batch: &[Range<u64>]) -> Option<Arc<Shard<'a>>> {
        let (sweep, target) = (self.sweep, self.target);
        target.stored.sharding()?;
        let object: Vec<_> =
            sweep.axes.iter().zip(batch).map(|(axis, side)| axis.objects.locate(side.start)).collect();
        let place = self.open_shards.place(&object);
        if let Some(open) = self.open_shards.get(place) {
            return Some(open);
        }
        let region: Vec<_> =
            sweep.axes.iter().zip(&object).map(|(axis, &at)| axis.objects.span(&(at..at + 1))).collect();
        // A shard of several tiles stays open until its section ends.
        let last_read =
            if sweep.geometry.is_within_shard() { u128::MAX } else { sweep.last_read(tile, &region) };
        let writer =
            ShardWriter::new(&target.stored, &object, target.mode)?.allowing(self.schedule.shard_ahead);
        let task = sweep.task_of(tile, &region);
        self.hold_task(task);
        self.shards_left -= 1;
        self.shard_counts.insert(place, ShardCount { chunks_left: 0, is_closed: false });
        Some(self.open_shards.insert(
            place,
            last_read,
            Shard { place, task, object, writer: Mutex::new(Some(writer)) },
        ))
    }

    fn release_touched(&mut self, touched: &Touched<'a>) {
        let reads_left = self.reads_left.entry(touched.id).or_insert(1);
        *reads_left -= 1;
        if *reads_left == 0 {
            self.reads_left.remove(&touched.id);
            // Work is taken from the end.
            touched.batches.iter().rev().for_each(|batch| self.release_batch(batch));
        }
    }

    fn release_batch(&mut self, batch: &Arc<Batch<'a>>) {
        self.users[batch.buffer] -= 1;
        if self.users[batch.buffer] == 0 {
            self.ready.push(Work::Write(batch.clone()));
        }
    }

    /// Changes a shard's count, and queues the shard if that makes it whole.
    fn count_in_shard(&mut self, shard: &Arc<Shard<'a>>, change: impl FnOnce(&mut ShardCount)) {
        let Some(count) = self.shard_counts.get_mut(&shard.place) else { return };
        change(count);
        if count.is_closed && count.chunks_left == 0 {
            self.shard_counts.remove(&shard.place);
            self.ready.push(Work::Finish(shard.clone()));
        }
    }

    fn hold_task(&mut self, task: u128) {
        *self.tasks_in_hand.entry(task).or_default() += 1;
    }

    fn release_task(&mut self, task: u128) {
        let holds = self.tasks_in_hand.entry(task).or_insert(1);
        *holds -= 1;
        if *holds == 0 {
            self.tasks_in_hand.remove(&task);
            if let Some((&first, _)) = self.tasks_in_hand.first_key_value() {
                self.log.done_before(first);
            }
        }
    }

    /// With nothing ready and nothing in flight, all must be done. Anything else would be waited on for ever.
    fn check_done(&self) -> Result<()> {
        if self.tasks_in_hand.is_empty() {
            return Ok(());
        }
        let place = self.target.describe();
        Err(Error::Invalid(format!(
            "{place}: the plan has too few buffers, which is a fault in zgrid; try another --max-mem"
        )))
    }
}
