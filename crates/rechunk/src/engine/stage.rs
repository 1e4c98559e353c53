//! The two kinds of stage: writing a band to scratch, and sweeping a band of the target.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use zarr_array::driver::{Pipeline, Semaphore, StoredArray, Worker, lock};
use zarr_array::store::{PutMode, Store};
use zarr_meta::{ChunkGrid, text};

use super::arena::release_freed;
use super::block::Splitter;
use super::dispatcher::Dispatcher;
use super::flow::{Flow, InFlight, Rows, Work};
use super::meter::Tally;
use super::scratch::Band;
use super::sink::Sink;
use super::slot::{Shard, Slots};
use super::source::Source;
use super::{Meter, Presence};
use crate::planner::{Method, Problem, Schedule, Sweep, Wanted, Width, volume};
use crate::{Error, Result};

/// The shares of the work, in eighths. Writing the target is a half, or all of a copy.
pub(super) const SPILL_EIGHTHS: u128 = 3;
const WRITE_EIGHTHS: u128 = 4;

/// Copies that a worker may hold of one chunk's variable-length values: fetched, decompressed, decoded, laid
/// out, compressed, and stored.
const COPIES_PER_WORKER: u64 = 6;

/// One array on its way.
pub(crate) struct Transfer<'a> {
    pub(crate) source: &'a StoredArray,
    pub(crate) target: &'a StoredArray,
    pub(crate) selection: &'a [Range<u64>],
    pub(crate) problem: &'a Problem,
    pub(crate) schedule: &'a Schedule,
    pub(crate) max_mem: u64,
    /// Whether a chunk that the source lacks may be absent in the target too.
    pub(crate) keeps_absence: bool,
    /// What is worth reading: the source's objects, where absence is kept; or the target's, in an update.
    pub(crate) presence: Option<Arc<Presence>>,
    /// Whether only the target's objects in `presence` are written, over older ones.
    pub(crate) is_update: bool,
    /// Whether the target's codecs may lose what the user hasn't agreed to lose.
    pub(crate) checks_values: bool,
    pub(crate) kept_indexes: usize,
    pub(crate) mode: PutMode,
    /// What it shares with the arrays that run beside it, if together they could take more.
    pub(crate) cores: Option<Arc<Semaphore>>,
    pub(crate) meter: &'a Meter,
    pub(crate) tally: Tally<'a>,
}

impl Transfer<'_> {
    fn pipeline(&self, width: Width) -> Pipeline {
        Pipeline::new(width.threads, width.workers).with_reserve(width.reserve).sharing(self.cores.clone())
    }

    pub(super) fn wanted(&self) -> Wanted {
        let presence = self.presence.clone()?;
        Some(Arc::new(move |region| presence.any(region)))
    }

    /// Whether an update must leave this piece of a target grid alone. It may have had only some of its reads.
    pub(super) fn spares(&self, grid: &ChunkGrid, at: &[u64]) -> bool {
        let changed = self.presence.as_ref().filter(|_| self.is_update);
        changed
            .is_some_and(|changed| grid.chunk_region(&at.into()).is_none_or(|region| !changed.any(&region)))
    }

    /// The most bytes of variable-length values in one chunk. Workers share half of the heap, and slots the rest.
    pub(super) fn chunk_limit(&self) -> Option<u64> {
        let Schedule { heap_bytes, sweep, .. } = self.schedule;
        self.problem.is_variable.then(|| heap_bytes / 2 / COPIES_PER_WORKER / sweep.workers as u64)
    }

    pub(super) fn too_long(&self, place: &str) -> Error {
        Error::OutOfMemory(format!(
            "{place}: the variable-length values here don't fit in {} of memory; raise --max-mem, \
             lower --threads or choose smaller chunks",
            text::bytes(self.max_mem)
        ))
    }
}

/// Where one band is kept between its two stages.
pub(crate) struct Scratch<'a> {
    pub(crate) store: &'a dyn Store,
    pub(crate) prefix: String,
}

pub(crate) struct Stage {
    sweep: Arc<Sweep>,
    /// Whether it writes scratch, and not the target.
    pub(crate) spills: bool,
    pub(crate) band: u128,
}

impl Stage {
    pub(crate) fn new(schedule: &Schedule, number: u128) -> Self {
        let (spills, band) = (schedule.spill.is_some() && number.is_multiple_of(2), number / 2);
        Self { sweep: Sweep::new(schedule, band), spills, band }
    }

    pub(crate) fn rows(&self) -> u128 {
        if self.spills { Band::rows(&self.sweep) } else { self.sweep.rows() }
    }

    /// What it adds to [`Meter::done`].
    pub(crate) fn weight(&self, problem: &Problem) -> f64 {
        let eighths = match self.sweep.geometry.method {
            Method::TwoPass { .. } if self.spills => SPILL_EIGHTHS,
            Method::TwoPass { .. } => 8 - SPILL_EIGHTHS,
            _ => 8,
        };
        volume(&self.sweep.region()) as f64 * problem.item as f64 * eighths as f64 / 8.0
    }

    /// Writes some rows of scratch. If the job is `resumed`, sound objects that are already there are kept.
    pub(crate) fn spill(
        &self,
        transfer: &Transfer<'_>,
        scratch: &Scratch<'_>,
        rows: Range<u128>,
        resumed: bool,
        reached: &(dyn Fn(u128) + Sync),
    ) -> Result<()> {
        let Some((width, _)) = &transfer.schedule.spill else { return Ok(()) };
        let (source, band) = (Source::new(transfer), Band::new(transfer, &self.sweep, scratch));
        let open = Mutex::new(Rows::default());
        let objects = band.objects(rows).inspect(|groups| lock(&open).hold(band.row_of(groups.start)));
        let outcome = transfer.pipeline(*width).run(objects, |groups, worker| {
            let row = band.row_of(groups.start);
            if resumed && band.holds(&groups, worker)? {
                transfer.tally.skip((band.bytes_of(&groups) * SPILL_EIGHTHS / 8) as u64);
            } else {
                band.write(&source, groups, worker)?;
            }
            let mut open = lock(&open);
            reached(open.release(row).or_else(|| open.is_empty().then_some(row)).unwrap_or(0));
            Ok(())
        });
        release_freed();
        outcome
    }

    /// Writes some rows of the target.
    pub(crate) fn sweep(
        &self,
        transfer: &Transfer<'_>,
        scratch: &Scratch<'_>,
        rows: Range<u128>,
        reached: &(dyn Fn(u128) + Sync),
    ) -> Result<()> {
        let schedule = transfer.schedule;
        let sweeper = Sweeper {
            transfer,
            source: Source::new(transfer),
            band: schedule.spill.is_some().then(|| Band::new(transfer, &self.sweep, scratch)),
            slots: Slots::new(transfer)?,
            sink: Sink { transfer },
            flow: Flow::new(transfer, &self.sweep, reached),
        };
        let work = Dispatcher::new(&sweeper.flow, self.sweep.reads(rows, transfer.wanted()));
        let outcome = transfer
            .pipeline(schedule.sweep)
            .run(work, |(work, item), worker| sweeper.run(work, item, worker));
        release_freed();
        outcome
    }
}

struct Sweeper<'a> {
    transfer: &'a Transfer<'a>,
    source: Source<'a>,
    band: Option<Band<'a>>,
    slots: Slots<'a>,
    sink: Sink<'a>,
    flow: Flow<'a>,
}

impl<'a> Sweeper<'a> {
    fn run(&self, work: Work<'a>, item: InFlight<'_, 'a>, worker: &mut Worker<'_>) -> Result<()> {
        let Transfer { meter, tally, problem, schedule, .. } = self.transfer;
        let is_copy = schedule.geometry.method == Method::Copy;
        // Parameters are dropped from the last, so a failure is known before `work` lets go of its slots.
        meter.check()?;
        match work {
            // A copy has nothing to gather: it fetches when it writes.
            Work::Read(_, touched) if is_copy => self.flow.leave_read(touched),
            Work::Read(read, touched) => {
                // Dropped before `touched` for the same reason: another worker would take a half-filled one for done.
                let item = item;
                touched.slots.iter().for_each(|slot| self.slots.blank(slot));
                let mut splitter = Splitter::default();
                let place =
                    |block: &super::block::Block<'_>| self.slots.place(block, &touched, &mut splitter);
                match &self.band {
                    Some(band) => band.read(&read, worker, place)?,
                    None => self.source.read(
                        &read.pieces,
                        &read.region,
                        (&mut worker.input, &mut worker.permit),
                        place,
                    )?,
                }
                let eighths = 8 - WRITE_EIGHTHS - if self.band.is_some() { SPILL_EIGHTHS } else { 0 };
                tally.advance(volume(&read.region) * u128::from(problem.item), eighths);
                self.flow.leave_read(touched);
                return item.succeed();
            }
            Work::Write(slot) => {
                if is_copy {
                    self.sink.copy(&self.source, &slot.cells, worker)?;
                } else {
                    // SAFETY: the slot is owned, so every read that held it has ended.
                    unsafe { self.sink.encode(&self.slots, &slot, worker)? };
                }
                self.flow.free(&slot);
                self.sink.store(&slot, &worker.output)?;
                tally.advance(self.slots.bytes_in(&slot), if is_copy { 8 } else { WRITE_EIGHTHS });
                self.flow.stored(slot).map(|shard| self.finish(shard)).transpose()?;
            }
            Work::Finish(shard) => self.finish(shard)?,
            Work::Stuck => {
                let place = self.transfer.target.store().describe(self.transfer.target.path());
                return Err(Error::Invalid(format!(
                    "{place}: the plan has too few buffers, which is a fault in zgrid; try another --max-mem"
                )));
            }
        }
        item.succeed()
    }

    fn finish(&self, shard: Shard<'_>) -> Result<()> {
        self.sink.finish(&shard.object, shard.writer.into_inner().unwrap_or_else(PoisonError::into_inner))?;
        self.flow.finished(shard.row);
        Ok(())
    }
}
