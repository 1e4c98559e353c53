//! The array handle. Its reads, writes and resizes are in the modules below.

mod blocks;
mod builder;
#[cfg(feature = "ndarray")]
mod ndarray;
mod raw;
mod resize;
mod typed;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use zarr_meta::json::Value;
use zarr_meta::{ArrayMetadata, Attributes, ChunkLayout, DataType, NodeMetadata};

pub(crate) use self::blocks::{Blocks, item_bytes};
pub use self::builder::{ArrayBuilder, Order};
use crate::documents::Summaries;
use crate::driver::{StoredArray, lock};
use crate::engine::{Hook, Job, least_memory};
use crate::locks::{self, NodeId};
use crate::store::{Store, StoreError, StoreErrorKind};
use crate::{Error, Node, Progress, Result, Selected, Selection, hierarchy};

/// A handle on an array of any grid, sharded or not, in Zarr v3 or v2.
///
/// Clones are cheap and share their metadata. Every method may be called from many threads at once, and
/// writes to one chunk or shard take turns within a process, so none is lost.
///
/// ```
/// use std::sync::Arc;
/// use zarr_array::{Array, CodecSpec, DataType, store::MemoryStore};
///
/// let array = Array::builder([4, 6], DataType::Float32)
///     .chunks([2, 3])
///     .codecs([CodecSpec::zstd(3)])
///     .fill_value(-1)
///     .create(Arc::new(MemoryStore::new()), "temp")?;
///
/// array.write((0, 0..3), &[1.0f32, 2.0, 3.0])?;
/// array.fill((.., -1), 9.0f32)?;
/// assert_eq!(array.read::<f32>((0, 2..))?, [3.0, -1.0, -1.0, 9.0]);
///
/// array.append(0, &[0.5f32; 6])?;
/// assert_eq!(array.shape(), [5, 6]);
/// assert_eq!(array.get::<f32>((-1, 0))?, 0.5);
/// # Ok::<(), zarr_array::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    shared: Arc<Shared>,
    writes_empty_chunks: bool,
    hook: Option<Arc<Hook>>,
    /// What the workers of a read may hold, if that is limited.
    worker_memory: Option<u64>,
}

struct Shared {
    store: Arc<dyn Store>,
    path: String,
    id: OnceLock<NodeId>,
    state: Mutex<Arc<State>>,
    /// The epoch at which the state was last known to be true.
    known_at: AtomicU64,
}

/// The array at one moment. An operation keeps to the state in which it began.
pub(crate) struct State {
    pub(crate) metadata: Arc<ArrayMetadata>,
    /// Made on first use, so that an array with an unknown codec can still be described.
    stored: OnceLock<StoredArray>,
}

impl State {
    fn new(metadata: ArrayMetadata) -> Arc<Self> {
        Arc::new(Self { metadata: Arc::new(metadata), stored: OnceLock::new() })
    }
}

impl Array {
    pub(crate) fn new(store: Arc<dyn Store>, path: String, metadata: ArrayMetadata, known_at: u64) -> Self {
        let state = Mutex::new(State::new(metadata));
        let shared = Shared { store, path, id: OnceLock::new(), state, known_at: known_at.into() };
        Self { shared: Arc::new(shared), writes_empty_chunks: false, hook: None, worker_memory: None }
    }

    /// Opens the array at `path`, which is `""` for the store's root. It may be Zarr v3 or v2.
    ///
    /// # Errors
    /// As [`Node::open`], and [`Error::NotAnArray`] for a group.
    pub fn open(store: Arc<dyn Store>, path: &str) -> Result<Self> {
        Node::open(store, path)?.into_array()
    }

    /// Starts to describe a new array. An empty shape makes a scalar.
    pub fn builder(shape: impl Into<Vec<u64>>, data_type: DataType) -> ArrayBuilder {
        ArrayBuilder::new(shape.into(), data_type)
    }

    /// A handle on the same array that stores chunks of nothing but fill too, or doesn't.
    #[must_use]
    pub fn with_write_empty_chunks(&self, store_them: bool) -> Self {
        Self { writes_empty_chunks: store_them, ..self.clone() }
    }

    /// A handle on the same array that calls `hook` as its operations advance, from any of their threads.
    ///
    /// A `Break` stops the operation with [`Error::Cancelled`]. Each chunk or shard of a cancelled write is
    /// either old or new, and whole.
    #[must_use]
    pub fn with_progress(&self, hook: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        self.with_hook(Some(Arc::new(hook)))
    }

    pub(crate) fn with_hook(&self, hook: Option<Arc<Hook>>) -> Self {
        Self { hook, ..self.clone() }
    }

    /// A handle whose reads hold at most so many bytes beside their results, or what one chunk takes if that is more.
    pub(crate) fn with_worker_memory(&self, bytes: u64) -> Self {
        Self { worker_memory: Some(bytes), ..self.clone() }
    }

    /// What reading one chunk at a time takes, beside the values of strings. It is 0 if no chunk can be read.
    pub(crate) fn least_memory(&self) -> u64 {
        self.stored(&self.state()).map_or(0, least_memory)
    }

    /// The store that holds it.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.shared.store
    }

    /// Its path in the store, without outer slashes.
    pub fn path(&self) -> &str {
        &self.shared.path
    }

    /// Its metadata, as last read or written through this handle or a clone.
    pub fn metadata(&self) -> Arc<ArrayMetadata> {
        self.state().metadata.clone()
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<u64> {
        self.metadata().shape().into()
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.metadata().data_type().clone()
    }

    /// Its chunks and shards, which answer every question about the grid.
    pub fn layout(&self) -> ChunkLayout {
        self.metadata().layout().clone()
    }

    /// Reads the metadata again, to see what another handle or process has changed.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn refresh(&self) -> Result<()> {
        let _held = self.id().share_metadata();
        self.adopt(self.stored_metadata()?);
        Ok(())
    }

    /// Sets one attribute. Any text is a valid key.
    ///
    /// # Errors
    /// If the store fails.
    pub fn set_attribute(&self, key: impl Into<String>, value: impl Into<Value>) -> Result<()> {
        self.update_attributes(|attributes| drop(attributes.insert(key.into(), value.into())))
    }

    /// Changes the attributes as they are stored now, in one write.
    ///
    /// # Errors
    /// If the store fails.
    pub fn update_attributes(&self, change: impl FnOnce(&mut Attributes)) -> Result<()> {
        self.edit(|old, summaries| {
            let mut metadata = ArrayMetadata::clone(&old.metadata);
            change(metadata.attributes_mut());
            self.publish(old, &State::new(metadata), summaries)
        })
    }

    pub(crate) fn place(&self) -> String {
        self.store().describe(self.path())
    }

    pub(crate) fn state(&self) -> Arc<State> {
        let held = lock(&self.shared.state).clone();
        // A shift in a versioned store moves listed edges, and the old ones would name the wrong elements.
        // The document is in memory there. If it is gone, the operation itself will find out.
        if !held.metadata.layout().is_regular()
            && self.store().is_versioned()
            && let Ok(NodeMetadata::Array(stored)) = hierarchy::load(&**self.store(), self.path())
            && stored.layout() != held.metadata.layout()
        {
            let state = State::new(stored);
            *lock(&self.shared.state) = state.clone();
            return state;
        }
        held
    }

    fn id(&self) -> NodeId {
        *self.shared.id.get_or_init(|| NodeId::new(self.store(), self.path()))
    }

    pub(crate) fn stored<'a>(&self, state: &'a State) -> Result<&'a StoredArray> {
        if let Some(stored) = state.stored.get() {
            return Ok(stored);
        }
        let stored = StoredArray::new(self.store().clone(), self.path(), &state.metadata)?;
        Ok(state.stored.get_or_init(|| stored))
    }

    pub(crate) fn job<'a>(&'a self, state: &'a State, selected: &'a Selected) -> Result<Job<'a>> {
        let job = Job::new(self.stored(state)?, selected, self.hook.as_deref());
        Ok(self.worker_memory.into_iter().fold(job, Job::within))
    }

    fn resolve(&self, state: &State, selection: impl Into<Selection>) -> Result<Selected> {
        selection
            .into()
            .resolve(&state.metadata)
            .map_err(|cause| Error::Selection { place: self.place(), cause })
    }

    fn mismatch(&self, message: String) -> Error {
        Error::Mismatch { place: self.place(), message }
    }

    /// A write that happens to change no object must fail all the same.
    fn check_writable(&self) -> Result<()> {
        if self.store().is_writable() {
            return Ok(());
        }
        let message = "the store is read-only; open it for writing, or write to another location";
        Err(StoreError::new(StoreErrorKind::ReadOnly, self.place(), message).into())
    }

    /// Runs a write, during which the metadata stays as it is.
    fn writing<R>(&self, write: impl FnOnce(&State) -> Result<R>) -> Result<R> {
        self.check_writable()?;
        let _held = self.id().share_metadata();
        // By an old shape, a write would take what another handle has appended for overhang, and blank it.
        // In a versioned store, a roll, a merge or a rebase changes the shape without any handle.
        if self.store().is_versioned()
            || self.id().is_reshaped_since(self.shared.known_at.load(Ordering::SeqCst))
        {
            self.reload_alike()?;
        }
        let state = lock(&self.shared.state).clone();
        write(&state)
    }

    /// The caller holds the metadata's lock.
    fn adopt(&self, metadata: ArrayMetadata) -> Arc<State> {
        let mut state = lock(&self.shared.state);
        if *state.metadata != metadata {
            *state = State::new(metadata);
        }
        self.shared.known_at.store(locks::epoch(), Ordering::SeqCst);
        state.clone()
    }

    fn stored_metadata(&self) -> Result<ArrayMetadata> {
        match hierarchy::load(&**self.store(), self.path())? {
            NodeMetadata::Array(stored) => Ok(stored),
            NodeMetadata::Group(_) => Err(Error::NotAnArray { place: self.place(), members: Vec::new() }),
        }
    }

    /// Reloads ahead of a change, whose values have been checked against the old type.
    fn reload_alike(&self) -> Result<Arc<State>> {
        let stored = self.stored_metadata()?;
        let held = lock(&self.shared.state).clone();
        match stored.data_type() {
            same if same == held.metadata.data_type() => Ok(self.adopt(stored)),
            other => {
                Err(self.mismatch(format!("it has been replaced by an array of {other}; open it again")))
            }
        }
    }

    /// Changes the metadata as it is stored now, with no write and no other change under way in this process.
    fn edit<R>(&self, change: impl FnOnce(&State, &Summaries) -> Result<R>) -> Result<R> {
        self.check_writable()?;
        let _held = self.id().lock_metadata();
        change(&*self.reload_alike()?, &Summaries::above(self.store(), self.path())?)
    }

    /// Stores new metadata, and takes it back if a summary above can't be made to agree.
    fn publish(&self, old: &State, new: &State, summaries: &Summaries) -> Result<()> {
        // Ahead of the write, which may land even if it fails.
        if new.metadata.shape() != old.metadata.shape() {
            self.id().mark_reshaped();
        }
        let store = |state: &State| -> Result<NodeMetadata> {
            let node = ArrayMetadata::clone(&state.metadata).into();
            crate::documents::write(&**self.store(), self.path(), &node)?;
            self.adopt(ArrayMetadata::clone(&state.metadata));
            Ok(node)
        };
        let outcome = summaries.update(Some(&store(new)?));
        // A versioned store has dropped what a shrink cut off, so the old shape would show holes.
        if outcome.is_err() && !self.store().is_versioned() {
            // The first failure is the one to report.
            let _ = store(old).and_then(|node| summaries.update(Some(&node)));
        }
        outcome
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let metadata = self.metadata();
        (f.debug_struct("Array").field("place", &self.place()).field("shape", &metadata.shape()))
            .field("data_type", metadata.data_type())
            .finish_non_exhaustive()
    }
}
