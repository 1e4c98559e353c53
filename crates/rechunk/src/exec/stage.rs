//! The two kinds of stage: writing a band to scratch, and sweeping a band of the target.

use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use zarr_array::driver::{Pipeline, Semaphore, Worker};

use super::arena::release_freed;
use super::batch::{Batch, Touched};
use super::buffers::{Buffers, Supply};
use super::scheduler::{Scheduler, Work};
use super::sink::Sink;
use crate::Result;
use crate::meter::{ALL_EIGHTHS, SPILL_EIGHTHS, Tally, WRITE_EIGHTHS};
use crate::plan::{ChunkSet, Concurrency, Method, PlanInput, Read, Schedule, Sweep, Wanted, volume};
use crate::scratch::{CacheUse, Contents, Scratch, ScratchLayout, Spiller, Written};
use crate::source::{AxisOrder, DecodedBox, ElementForm, Opening, RawChunks, SourceReader, Splitter};
use crate::spec::ArraySpec;
use crate::target::{ArrayTarget, TaskLog};

/// Copies that a worker may hold of one chunk's variable-length values: fetched, decompressed, decoded, laid
/// out, compressed, and stored.
const COPIES_PER_WORKER: u64 = 6;

/// The most bytes of variable-length values in one chunk. Workers share half of the heap, and buffers the rest.
pub(crate) fn chunk_limit(input: &PlanInput, schedule: &Schedule) -> Option<u64> {
    input.is_variable.then(|| schedule.heap_bytes / 2 / COPIES_PER_WORKER / schedule.sweep.workers as u64)
}

/// One array on its way: its two ends, and the plan between them.
pub(crate) struct Transfer<'a> {
    pub(crate) spec: &'a ArraySpec,
    pub(crate) source: &'a dyn SourceReader,
    pub(crate) opening: &'a Opening,
    pub(crate) target: &'a ArrayTarget,
    pub(crate) input: &'a PlanInput,
    pub(crate) schedule: &'a Schedule,
    /// The processors that it shares with the arrays beside it, if together they could take more.
    pub(crate) cores: Option<Arc<Semaphore>>,
    pub(crate) tally: &'a Tally<'a>,
}

impl Transfer<'_> {
    fn pipeline(&self, Concurrency { threads, workers, reserve }: Concurrency) -> Pipeline {
        Pipeline::new(threads, workers).with_reserve(reserve).sharing(self.cores.clone())
    }

    /// The part of the source that is worth reading, unless all is.
    fn to_read(&self) -> Option<Arc<ChunkSet>> {
        self.target.only.clone().or_else(|| self.source.present().filter(|_| self.spec.keeps_absence()))
    }

    /// The reader that takes least work, and how the axes lie in what it gives.
    fn reader(&self) -> (&dyn SourceReader, Option<&AxisOrder>) {
        self.source.untransposed().map_or((self.source, None), |(reader, order)| (reader, Some(order)))
    }

    fn contents<'a>(&'a self, to_read: Option<&'a ChunkSet>) -> Contents<'a> {
        let ((source, order), cache) = (self.reader(), CacheUse::of(self.source.inventory().bytes));
        Contents { source, order, fill: self.form().fill(), to_read, cache }
    }

    fn form(&self) -> ElementForm<'_> {
        ElementForm::of(self.spec.source.metadata())
    }
}

/// One pass over one band.
pub(crate) struct Stage {
    pub(crate) sweep: Arc<Sweep>,
    /// If it writes scratch, and not the target, its place among the schedule's spills.
    pub(crate) spill: Option<usize>,
    pub(crate) band: u128,
    tasks: u128,
    /// Its share of the work on a byte.
    share: f64,
}

impl Stage {
    pub(crate) fn new(schedule: &Schedule, number: u128) -> Self {
        let (band, pass) =
            (number / schedule.stages_per_band(), (number % schedule.stages_per_band()) as usize);
        let (sweep, spills) = (Sweep::new(schedule, band), schedule.spills.len());
        let spill = (pass < spills).then_some(pass);
        let tasks = spill.map_or_else(|| sweep.tasks(), |pass| ScratchLayout::tasks(schedule, &sweep, pass));
        let eighths = match spill {
            Some(_) => SPILL_EIGHTHS as f64 / spills as f64,
            None if spills > 0 => (ALL_EIGHTHS - SPILL_EIGHTHS) as f64,
            None => ALL_EIGHTHS as f64,
        };
        Self { sweep, spill, band, tasks, share: eighths / ALL_EIGHTHS as f64 }
    }

    pub(crate) fn tasks(&self) -> u128 {
        self.tasks
    }

    /// What it adds to a run's progress, in bytes.
    pub(crate) fn weight(&self, input: &PlanInput) -> f64 {
        volume(&self.sweep.region()) as f64 * input.item as f64 * self.share
    }

    /// Writes some tasks of scratch. With `keeps_sound`, objects that are already there and whole are kept.
    pub(crate) fn spill(
        &self,
        transfer: &Transfer<'_>,
        scratch: &Scratch,
        tasks: Range<u128>,
        keeps_sound: bool,
    ) -> Result<()> {
        let Transfer { input, schedule, tally, .. } = *transfer;
        let (Some(pass), to_read) = (self.spill, transfer.to_read()) else { return Ok(()) };
        let contents = transfer.contents(to_read.as_deref());
        if contents.cache.lets_go {
            // So much scratch reaches the disk in any case. In this pass the disk has time for it, and in the last none.
            scratch.store.expect_sync();
        }
        let layout_of = |pass| ScratchLayout::new(scratch, (schedule, &self.sweep, pass), contents);
        let (layout, earlier) = (layout_of(pass), pass.checked_sub(1).map(layout_of));
        let spiller = Spiller {
            layout: &layout,
            earlier: earlier.as_ref(),
            chunks: &input.source,
            compresses: input.compresses_scratch,
            tally,
        };
        let pipeline = transfer.pipeline(schedule.spills[pass].concurrency);
        let outcome =
            pipeline.run(layout.objects(tasks), |groups, worker| spiller.write(groups, keeps_sound, worker));
        drop(pipeline);
        release_freed();
        outcome
    }

    /// Writes some tasks of the target, and keeps `log` of how far that has got.
    pub(crate) fn sweep(
        &self,
        transfer: &Transfer<'_>,
        scratch: Option<&Scratch>,
        tasks: Range<u128>,
        log: &TaskLog,
    ) -> Result<()> {
        let Transfer { spec, opening, target, input, schedule, tally, .. } = *transfer;
        let (source, order) = transfer.reader();
        let (to_read, form, plan) = (transfer.to_read(), transfer.form(), (schedule, &*self.sweep));
        // What an earlier run left needs a visit too, as it must go where the source now has nothing.
        let wanted = match &to_read {
            Some(to_read) => Wanted::only([to_read].into_iter().chain(&target.leftovers).cloned()),
            None => Wanted::all(),
        };
        let supply = Supply {
            form,
            order,
            is_sparse: to_read.is_some(),
            keeps_absence: spec.keeps_absence(),
            opening,
        };
        let contents = scratch.map(|_| transfer.contents(to_read.as_deref()));
        let written = contents.is_some_and(|contents| contents.cache.lets_go).then(Written::default);
        let sweeper = Sweeper {
            source,
            raw: source.raw().filter(|_| schedule.geometry.method == Method::Copy),
            scratch: scratch.zip(contents).map(|(scratch, contents)| {
                ScratchLayout::new(scratch, (schedule, &self.sweep, schedule.spills.len() - 1), contents)
            }),
            buffers: Buffers::new(input, schedule, &target.stored, supply)?,
            sink: Sink {
                target,
                input,
                supply,
                checks_values: spec.checks_values,
                log,
                written,
                meter: tally.meter,
            },
            scheduler: Scheduler::new(self.sweep.reads(tasks.clone(), wanted), plan, target, log),
            item_bytes: input.item.into(),
            tally,
        };
        let outcome = transfer.pipeline(schedule.sweep).repeat(|worker| sweeper.step(worker));
        drop(sweeper);
        release_freed();
        outcome?;
        log.done_before(tasks.end);
        Ok(())
    }
}

struct Sweeper<'a> {
    source: &'a dyn SourceReader,
    /// Set where chunks move undecoded.
    raw: Option<&'a dyn RawChunks>,
    /// Set in a second pass, which reads this and not the source.
    scratch: Option<ScratchLayout<'a>>,
    buffers: Buffers<'a>,
    sink: Sink<'a>,
    scheduler: Scheduler<'a>,
    item_bytes: u128,
    tally: &'a Tally<'a>,
}

impl<'a> Sweeper<'a> {
    /// Does one piece of work. After an error or a panic the scheduler is told, or the others would wait for ever.
    fn step(&self, worker: &mut Worker<'_>) -> Result<ControlFlow<()>> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let Some(work) = self.scheduler.next()? else { return Ok(ControlFlow::Break(())) };
            self.tally.meter.check()?;
            match work {
                Work::Read(read, touched) => self.read(&read, &touched, worker)?,
                Work::Write(batch) => self.write(&batch, worker)?,
                Work::Finish(shard) => {
                    self.sink.finish(&shard, worker)?;
                    self.scheduler.finished(&shard);
                }
            }
            Ok(ControlFlow::Continue(()))
        }));
        if !matches!(outcome, Ok(Ok(_))) {
            self.scheduler.fail();
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn read(&self, read: &Read, touched: &Touched<'a>, worker: &mut Worker<'_>) -> Result<()> {
        // A copy has nothing to gather: it fetches when it writes.
        if self.raw.is_none() {
            touched.batches.iter().for_each(|batch| self.buffers.blank(batch));
            let mut splitter = Splitter::new(self.sink.supply.order);
            let mut place = |decoded: &DecodedBox<'_>| self.buffers.place(decoded, touched, &mut splitter);
            let mut eighths = ALL_EIGHTHS - WRITE_EIGHTHS;
            if let Some(scratch) = &self.scratch {
                let room = (&mut worker.input.bytes, &mut worker.permit);
                scratch.read((&read.tile.whole, &read.region), room, self.tally.meter, &mut place)?;
                eighths -= SPILL_EIGHTHS;
            } else {
                let fetched =
                    self.source.read(&read.region, &mut worker.input, &mut worker.permit, &mut place)?;
                self.tally.meter.count_read(fetched);
            }
            self.tally.advance(volume(&read.region) * self.item_bytes, eighths);
        }
        self.scheduler.read_ended(touched);
        Ok(())
    }

    fn write(&self, batch: &Batch<'a>, worker: &mut Worker<'_>) -> Result<()> {
        match self.raw {
            Some(raw) => self.sink.copy(raw, batch, worker)?,
            // SAFETY: the scheduler hands a batch out once, when its last read has ended.
            None => unsafe { self.sink.encode(&self.buffers, batch, worker)? },
        }
        self.scheduler.encoded(batch);
        self.sink.store(batch, &worker.output)?;
        let eighths = if self.raw.is_some() { ALL_EIGHTHS } else { WRITE_EIGHTHS };
        self.tally.advance(self.buffers.bytes_in(batch), eighths);
        self.scheduler.stored(batch);
        Ok(())
    }
}
