//! A parallel loop in which waiting for a store and computing are bounded separately.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use rayon::{Scope, ThreadPool, ThreadPoolBuilder};
use zarr_codecs::Context;

use super::scaler::WorkerScaler;
use super::{EncodedChunks, Semaphore, lock};

/// What computing needs, reused from item to item. There are as many as threads.
#[derive(Default)]
pub struct Workspace {
    /// Codec contexts.
    pub context: Context,
    /// Decoded elements. It keeps its length between uses, so that it isn't zeroed again.
    pub elements: Vec<u8>,
    /// The values of variable-length elements.
    pub heap: Vec<u8>,
}

/// A thread's buffers for one request, and its way to a processor.
pub struct Worker<'a> {
    /// Bytes from a store.
    pub input: EncodedChunks,
    /// Bytes for a store.
    pub output: EncodedChunks,
    /// Runs the work between the two.
    pub permit: ComputePermit<'a>,
}

/// Lends out a [`Workspace`].
pub struct ComputePermit<'a> {
    pipeline: &'a Pipeline,
    /// Kept for the whole run where workers don't outnumber threads, which saves the lock.
    own: Option<Workspace>,
}

impl ComputePermit<'_> {
    /// Runs `work` once a processor is free. It should not wait for a remote store or another worker.
    pub fn compute<R>(&mut self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        let pipeline = self.pipeline;
        let _turn = self.own.is_none().then(|| pipeline.cores.take(1));
        let _shared_turn = pipeline.shared_cores.as_ref().map(|cores| cores.take(1));
        if let Some(workspace) = &mut self.own {
            return work(workspace);
        }
        let mut workspace = lock(&pipeline.spare).workspaces.pop().unwrap_or_default();
        let result = work(&mut workspace);
        lock(&pipeline.spare).workspaces.push(workspace);
        result
    }
}

#[derive(Default)]
struct Spare {
    workspaces: Vec<Workspace>,
    buffers: Vec<(EncodedChunks, EncodedChunks)>,
}

/// Runs items on workers, of which only `threads` compute at once. It keeps their buffers between runs, and
/// several threads may run on it at once.
pub struct Pipeline {
    threads: usize,
    workers: usize,
    reserve_workers: usize,
    spare: Mutex<Spare>,
    cores: Semaphore,
    shared_cores: Option<Arc<Semaphore>>,
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pipeline({} threads, {} workers)", self.threads, self.workers)
    }
}

impl Pipeline {
    /// The processors that this process may use.
    pub fn default_threads() -> usize {
        static THREADS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        *THREADS
    }

    /// At most `workers` items in hand, and `threads` of them computing.
    pub fn new(threads: usize, workers: usize) -> Self {
        let workers = workers.max(1);
        let threads = threads.clamp(1, workers);
        let cores = Semaphore::new(threads as u64);
        Self { threads, workers, reserve_workers: 0, spare: Mutex::default(), cores, shared_cores: None }
    }

    /// Also takes turns on `cores`, which other pipelines share.
    #[must_use]
    pub fn sharing(self, cores: Option<Arc<Semaphore>>) -> Self {
        Self { shared_cores: cores, ..self }
    }

    /// Allows so many more workers, each with a workspace of its own, while the first leave processors idle. It has
    /// no effect where workers already outnumber threads.
    #[must_use]
    pub fn with_reserve(self, workers: usize) -> Self {
        Self { reserve_workers: if self.workers == self.threads { workers } else { 0 }, ..self }
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Frees the kept buffers that are larger than `bytes`.
    pub fn trim(&self, bytes: usize) {
        let mut spare = lock(&self.spare);
        spare
            .workspaces
            .retain(|workspace| workspace.elements.capacity() + workspace.heap.capacity() <= bytes);
        spare.buffers.retain(|(input, output)| input.bytes.capacity() + output.bytes.capacity() <= bytes);
    }

    /// Calls `work` on each item, until the first error. Items are taken in order, each only when a worker is
    /// free for it. A single item, as the iterator's size hint tells, runs on the calling thread alone.
    pub fn run<I, E>(
        &self,
        items: I,
        work: impl Fn(I::Item, &mut Worker<'_>) -> Result<(), E> + Sync,
    ) -> Result<(), E>
    where
        I: Iterator + Send,
        E: Send,
    {
        let mut items = items.fuse();
        let Some(first) = items.next() else { return Ok(()) };
        let helpers = self.workers - 1 + self.reserve_workers;
        let alone = helpers == 0 || items.size_hint().1 == Some(0);
        let run = Run {
            pipeline: self,
            queue: Mutex::new(Queue {
                items,
                unstarted: self.workers - 1,
                scaler: WorkerScaler::new(self.threads, self.reserve_workers),
            }),
            work: &work,
            stopped: AtomicBool::new(false),
            failure: Mutex::new(None),
        };
        match (!alone).then(|| Pool::borrow(helpers)).flatten() {
            Some(pool) => {
                pool.threads.in_place_scope(|scope| {
                    run.recruit(&mut lock(&run.queue).unstarted, scope);
                    run.worker(Some(first), Some(scope));
                });
                pool.give_back();
            }
            None => run.worker(Some(first), None),
        }
        lock(&run.failure).take().map_or(Ok(()), Err)
    }

    /// Has every worker call `step` again and again, until one call breaks or fails. It suits work that a
    /// scheduler hands out, where a step may wait for the steps of other workers.
    pub fn repeat<E: Send>(
        &self,
        step: impl Fn(&mut Worker<'_>) -> Result<ControlFlow<()>, E> + Sync,
    ) -> Result<(), E> {
        let has_ended = AtomicBool::new(false);
        let turns = std::iter::repeat(()).take_while(|()| !has_ended.load(Ordering::Relaxed));
        self.run(turns, |(), worker| {
            if step(worker)?.is_break() {
                has_ended.store(true, Ordering::Relaxed);
            }
            Ok(())
        })
    }
}

type Work<'a, T, E> = dyn Fn(T, &mut Worker<'_>) -> Result<(), E> + Sync + 'a;

struct Queue<I> {
    items: I,
    /// Workers that may start.
    unstarted: usize,
    scaler: Option<WorkerScaler>,
}

struct Run<'a, I: Iterator, E> {
    pipeline: &'a Pipeline,
    queue: Mutex<Queue<I>>,
    work: &'a Work<'a, I::Item, E>,
    stopped: AtomicBool,
    failure: Mutex<Option<E>>,
}

impl<I: Iterator + Send, E: Send> Run<'_, I, E> {
    /// Workers start as items turn up, so a read of three chunks doesn't wake sixty threads.
    fn recruit<'s>(&'s self, unstarted: &mut usize, scope: &Scope<'s>) {
        for _ in 0..2.min(*unstarted) {
            *unstarted -= 1;
            scope.spawn(|scope| self.worker(None, Some(scope)));
        }
    }

    fn next<'s>(&'s self, scope: Option<&Scope<'s>>) -> Option<I::Item> {
        let Queue { items, unstarted, scaler } = &mut *lock(&self.queue);
        if let Some(scaler) = scaler.as_mut().filter(|_| scope.is_some()) {
            // With no unstarted worker to call off, this one ends.
            *unstarted = unstarted.checked_add_signed(scaler.change())?;
        }
        let item = (!self.stopped.load(Ordering::Relaxed)).then(|| items.next())??;
        scope.inspect(|scope| self.recruit(unstarted, scope));
        Some(item)
    }

    fn worker<'s>(&'s self, first: Option<I::Item>, scope: Option<&Scope<'s>>) {
        let mut item = first.or_else(|| self.next(scope));
        if item.is_none() {
            return;
        }
        let pipeline = self.pipeline;
        let mut spare = lock(&pipeline.spare);
        let (input, output) = spare.buffers.pop().unwrap_or_default();
        let own = (pipeline.workers == pipeline.threads).then(|| spare.workspaces.pop().unwrap_or_default());
        drop(spare);
        let mut worker = Worker { input, output, permit: ComputePermit { pipeline, own } };
        while let Some(taken) = item {
            if let Err(error) = (self.work)(taken, &mut worker) {
                self.stopped.store(true, Ordering::Relaxed);
                lock(&self.failure).get_or_insert(error);
            }
            item = self.next(scope);
        }
        let mut spare = lock(&pipeline.spare);
        spare.buffers.push((worker.input, worker.output));
        spare.workspaces.extend(worker.permit.own);
    }
}

/// Threads that one run has to itself. Workers block, so sharing a pool, or the caller's, could deadlock.
struct Pool {
    threads: ThreadPool,
    process: u32,
}

static IDLE_POOLS: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

impl Pool {
    const KEPT: usize = 2;

    /// `None` if the system has no threads to give; the caller then works alone.
    fn borrow(size: usize) -> Option<Self> {
        let process = std::process::id();
        // Never waits: after a fork, the lock may belong to a thread that no longer exists.
        if let Ok(mut idle) = IDLE_POOLS.try_lock() {
            idle.extract_if(.., |pool| pool.process != process).for_each(std::mem::forget);
            if let Some(at) = idle.iter().position(|pool| pool.threads.current_num_threads() == size) {
                return Some(idle.remove(at));
            }
        }
        let builder = ThreadPoolBuilder::new().num_threads(size).thread_name(|i| format!("zgrid-worker-{i}"));
        Some(Self { threads: builder.build().ok()?, process })
    }

    fn give_back(self) {
        if let Ok(mut idle) = IDLE_POOLS.try_lock() {
            idle.insert(0, self);
            idle.truncate(Self::KEPT);
        }
    }
}
