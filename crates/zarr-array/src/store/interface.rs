//! The [`Store`] trait and the values that it takes.

use std::fmt::Debug;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::SystemTime;

use super::lock::{Lock, LockMode};
use super::{StoreError, StoreErrorKind};

/// The result of a store call.
pub type StoreResult<T> = Result<T, StoreError>;

/// The bytes of an object to read. Each form bounds the memory that the read can take.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteRange {
    /// All of it; [`StoreErrorKind::TooLarge`] if that is more than `limit` bytes.
    Whole {
        /// The most bytes to accept.
        limit: u64,
    },
    /// These bytes, or as many of them as the object has.
    Span(Range<u64>),
    /// The last so many bytes, or the whole of a shorter object.
    Suffix(u64),
}

impl ByteRange {
    /// The bytes meant in an object of `size` bytes.
    ///
    /// # Errors
    /// [`StoreErrorKind::TooLarge`] at `place()`, if a whole object passes its limit.
    pub fn resolve(&self, size: u64, place: impl FnOnce() -> String) -> StoreResult<Range<u64>> {
        match *self {
            Self::Whole { limit } if size > limit => Err(StoreError::new(
                StoreErrorKind::TooLarge,
                place(),
                format!("holds {size} bytes, where at most {limit} are allowed"),
            )),
            Self::Whole { .. } => Ok(0..size),
            Self::Span(Range { start, end }) => Ok(start.min(size)..end.max(start).min(size)),
            Self::Suffix(len) => Ok(size.saturating_sub(len)..size),
        }
    }
}

/// How a write treats what is already there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PutMode {
    /// Readers see the old object or the new one, whole, even if the process dies.
    Replace,
    /// As `Replace`, but [`StoreErrorKind::AlreadyExists`] if the key is taken. After any failure the
    /// write may still have landed: read the key back to learn the outcome.
    Create,
    /// Nobody reads the key yet, so a store may skip the work of making the write atomic.
    Unpublished,
}

/// What a store knows of an object without reading it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ObjectInfo {
    /// Its length in bytes.
    pub size: u64,
    /// When it was written, by the store's clock.
    pub modified: Option<SystemTime>,
    /// Its ETag without quotes, in a store that has them.
    #[doc(hidden)]
    pub tag: Option<String>,
}

impl ObjectInfo {
    /// Describes an object.
    pub fn new(size: u64, modified: Option<SystemTime>) -> Self {
        Self { size, modified, tag: None }
    }
}

/// The names directly under a prefix, sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirListing {
    /// Names of objects.
    pub objects: Vec<String>,
    /// Names that have keys below them.
    pub folders: Vec<String>,
}

/// How a store performs, so that callers can size their requests and count its memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// Requests worth keeping in flight; 0 where a request is as cheap as a system call.
    pub requests: usize,
    /// Ranges closer than this are cheaper to read as one.
    pub merge_gap: u64,
    /// The most that one open [`ObjectWriter`] holds in memory; `u64::MAX` if it holds the whole object.
    pub writer_buffer: u64,
    /// Memory that each request holds while in flight, for sockets and TLS.
    pub request_buffer: u64,
    /// Memory that the store holds for itself, whatever the callers do.
    pub fixed_bytes: u64,
}

impl Default for Profile {
    fn default() -> Self {
        Self { requests: 0, merge_gap: 0, writer_buffer: u64::MAX, request_buffer: 0, fixed_bytes: 0 }
    }
}

impl Profile {
    /// The requests worth keeping in flight when each moves about `bytes`.
    #[doc(hidden)]
    pub fn requests_of(&self, bytes: u64) -> usize {
        // A stream from a cloud store gives 50 to 90 MB/s, so 32 large requests fill a 10 Gbit link.
        const LARGE: u64 = 1 << 20;
        self.requests.min((32 * LARGE / bytes.clamp(1, LARGE)) as usize)
    }

    /// Memory that a [`put`](Store::put) of `len` bytes holds while in flight. A store that sends requests
    /// keeps a copy of what it is sending, so that it can send it again.
    #[doc(hidden)]
    pub fn put_bytes(&self, len: u64) -> u64 {
        let copy = if self.requests == 0 { 0 } else { len.min(self.writer_buffer) };
        copy.saturating_add(self.request_buffer)
    }
}

/// What a caller knows of its next use of some bytes.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advice {
    /// It will read them soon, so the disk may start now.
    Soon,
    /// It is done with them, so they may leave the page cache.
    Done,
}

/// Reads one version of one object in several steps.
pub trait ObjectReader: Send + Sync {
    /// As [`Store::read`]. Fails with [`StoreErrorKind::Changed`] rather than mix two versions.
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>>;
    /// The version that the first read found, if the store can tell without a request.
    #[doc(hidden)]
    fn info(&self) -> Option<ObjectInfo> {
        None
    }
}

/// Writes one object piece by piece. Dropping it unfinished abandons the write.
pub trait ObjectWriter: Send {
    /// Adds bytes to the end.
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()>;
    /// Completes the object.
    fn finish(self: Box<Self>) -> StoreResult<()>;
    /// As `finish`, and gives the object's [tag](ObjectInfo::tag).
    #[doc(hidden)]
    fn finish_tagged(self: Box<Self>) -> StoreResult<Option<String>> {
        self.finish().map(|()| None)
    }
    /// Lets it hold so many bytes beyond [`Profile::writer_buffer`], to send parts side by side.
    #[doc(hidden)]
    fn allow(&mut self, _bytes: u64) {}
}

/// A place that holds objects under keys. A read-only store needs only `describe` and `read`.
///
/// A method fails with a [`StoreError`] if its key is not valid, the store can't do what is asked, or the disk
/// or the network fails. Methods that later versions add will have defaults.
///
/// ```
/// use zarr_array::store::{ByteRange, Store, StoreExt, StoreResult};
///
/// #[derive(Debug)]
/// struct Embedded(&'static [(&'static str, &'static [u8])]);
///
/// impl Store for Embedded {
///     fn describe(&self, key: &str) -> String {
///         format!("embedded:{key}")
///     }
///
///     fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
///         let Some((_, bytes)) = self.0.iter().find(|object| object.0 == key) else { return Ok(None) };
///         let span = range.resolve(bytes.len() as u64, || self.describe(key))?;
///         out.extend(&bytes[span.start as usize..span.end as usize]);
///         Ok(Some(bytes.len() as u64))
///     }
/// }
///
/// assert_eq!(Embedded(&[("c/0", &[1, 2])]).get("c/0", 100)?, Some(vec![1, 2]));
/// # Ok::<(), zarr_array::store::StoreError>(())
/// ```
pub trait Store: Debug + Send + Sync + 'static {
    /// The path or URL of `key`, for messages. It never holds credentials.
    fn describe(&self, key: &str) -> String;

    /// Appends `range` of the object to `out` and returns the size of the whole object, or `None` if
    /// there is no such object.
    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>>;

    /// Fills `out` with the bytes from `offset` on. Returns the size of the whole object as `read` does,
    /// and leaves `out` unspecified if the object ends early.
    fn read_into(&self, key: &str, offset: u64, out: &mut [u8]) -> StoreResult<Option<u64>> {
        let mut bytes = Vec::new();
        let size =
            self.read(key, ByteRange::Span(offset..offset.saturating_add(out.len() as u64)), &mut bytes)?;
        let len = bytes.len().min(out.len());
        out[..len].copy_from_slice(&bytes[..len]);
        Ok(size)
    }

    /// Starts reading an object in steps. It sends no request. The default can't tell versions apart, which
    /// suits only a store whose objects don't change.
    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Unpinned { store: self, key: key.to_owned() }))
    }

    /// The size and age of an object, or `None` if there is none.
    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        let size = self.read(key, ByteRange::Span(0..1), &mut Vec::new())?;
        Ok(size.map(|size| ObjectInfo::new(size, None)))
    }

    /// Stores an object. It is durable after the next [`sync`](Self::sync).
    fn put(&self, key: &str, _bytes: &[u8], _mode: PutMode) -> StoreResult<()> {
        Err(read_only(self.describe(key)))
    }

    /// Starts an object that is written piece by piece.
    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        if !self.is_writable() {
            return Err(read_only(self.describe(key)));
        }
        Ok(Box::new(Buffered { store: self, key: key.to_owned(), mode, bytes: Vec::new() }))
    }

    /// Removes an object. Removing an absent one succeeds.
    fn delete(&self, key: &str) -> StoreResult<()> {
        Err(read_only(self.describe(key)))
    }

    /// Removes every object under `prefix`, and what unfinished writes left there.
    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        if !self.is_writable() {
            return Err(read_only(self.describe(prefix)));
        }
        self.keys(prefix)?.iter().try_for_each(|key| self.delete(key))
    }

    /// Removes what killed writers left under `prefix`, which no listing shows. A write that is still running
    /// there fails.
    fn discard_unfinished(&self, _prefix: &str) -> StoreResult<()> {
        Ok(())
    }

    /// Calls `visit` with the full key of each object under `prefix`, in no set order, until it breaks.
    fn list(&self, prefix: &str, _visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        Err(StoreError::new(
            StoreErrorKind::Unsupported,
            self.describe(prefix),
            "this store can't be listed; name an array, or consolidate the group's metadata",
        ))
    }

    /// As [`list`](Self::list), with each object's size and age.
    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        let mut outcome = Ok(());
        self.list(prefix, &mut |key| match self.stat(key) {
            Ok(Some(info)) => visit(key, info),
            Ok(None) => ControlFlow::Continue(()),
            Err(error) => {
                outcome = Err(error);
                ControlFlow::Break(())
            }
        })?;
        outcome
    }

    /// The names directly under `prefix`.
    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        let (mut objects, mut folders) = (Vec::new(), std::collections::BTreeSet::new());
        self.list(prefix, &mut |key| {
            let rest = key.strip_prefix(prefix).unwrap_or(key).trim_start_matches('/');
            match rest.split_once('/') {
                Some((folder, _)) => drop(folders.insert(folder.to_owned())),
                None => objects.push(rest.to_owned()),
            }
            ControlFlow::Continue(())
        })?;
        objects.sort();
        Ok(DirListing { objects, folders: folders.into_iter().collect() })
    }

    /// Says that the writes to come will be synced, so that the store may start on that as they arrive.
    fn expect_sync(&self) {}

    /// Makes every finished write and delete survive a power cut.
    fn sync(&self) -> StoreResult<()> {
        Ok(())
    }

    /// Whether writes can succeed at all.
    fn is_writable(&self) -> bool {
        false
    }

    /// Whether this is a session of a repository, where nobody sees a write before its commit and chunks can
    /// move. Groups there get no consolidated metadata, and a rechunk into one keeps no record to resume from.
    fn is_versioned(&self) -> bool {
        false
    }

    /// Where `key` really is, with links resolved, as `/`-separated text that is equal for the same place
    /// reached in two ways. `None` for a place that no other store value can reach.
    fn canonical(&self, _key: &str) -> Option<String> {
        None
    }

    /// The store one folder up, and this one's name in it. An array opened at `sst.zarr/temp` finds through it
    /// the group whose consolidated metadata it must keep true.
    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        None
    }

    /// Bytes that can still be written, if that is known.
    fn free_space(&self) -> Option<u64> {
        None
    }

    /// How the store performs.
    fn profile(&self) -> Profile {
        Profile::default()
    }

    /// The folders of [`list_dir`](Self::list_dir), for a prefix that may also hold millions of objects.
    #[doc(hidden)]
    fn list_folders(&self, prefix: &str) -> StoreResult<Vec<String>> {
        Ok(self.list_dir(prefix)?.folders)
    }

    /// Removes what a killed process can leave directly in a folder, and no listing shows: unfinished writes, and
    /// those folders without an object whose names start with `start`. They do no harm, so it is no error if they stay.
    #[doc(hidden)]
    fn discard_unlisted(&self, _folder: &str, _start: &str) {}

    /// In a [versioned](Self::is_versioned) store, moves the chunks of an array by so many on each axis.
    #[doc(hidden)]
    fn shift_chunks(&self, path: &str, _by: &[i64]) -> StoreResult<()> {
        Err(StoreError::new(StoreErrorKind::Unsupported, self.describe(path), "this store can't move chunks"))
    }

    /// As [`put`](Self::put), and gives the object's [tag](ObjectInfo::tag).
    #[doc(hidden)]
    fn put_tagged(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<Option<String>> {
        self.put(key, bytes, mode).map(|()| None)
    }

    /// Replaces the object that has this [tag](ObjectInfo::tag). It fails with [`StoreErrorKind::Changed`] if
    /// another or none is there, and with [`StoreErrorKind::Unsupported`] in a store that can't compare.
    #[doc(hidden)]
    fn put_if_match(&self, key: &str, _bytes: &[u8], _tag: &str) -> StoreResult<()> {
        let message = "this store has no conditional write";
        Err(StoreError::new(StoreErrorKind::Unsupported, self.describe(key), message))
    }

    /// Takes the advisory lock of this `name` on a folder. No listing shows it, and it dies with its process.
    #[doc(hidden)]
    fn lock(&self, _folder: &str, _name: &str, _mode: LockMode) -> StoreResult<Lock> {
        Ok(Lock::Unsupported)
    }

    /// A view of the store that can be shut out: once the folder of the object `fence` has been removed, its
    /// writes and deletes fail with [`StoreErrorKind::Changed`]. `None` if the store has no way to do that.
    ///
    /// A file system fences fully, as each object is renamed out of that folder when it is whole. A bucket
    /// looks for `fence` before it replaces or deletes an object, but may still create an absent one.
    #[doc(hidden)]
    fn fenced(&self, _fence: &str) -> Option<Arc<dyn Store>> {
        None
    }

    /// A hint about the part of `range` that an object has. It changes nothing that a read gives.
    #[doc(hidden)]
    fn advise(&self, _key: &str, _range: Range<u64>, _advice: Advice) {}

    /// The store itself, where another crate needs to know its type again.
    #[doc(hidden)]
    fn as_any(&self) -> Option<&dyn std::any::Any> {
        None
    }

    /// Whether [`rename`](Self::rename) works.
    #[doc(hidden)]
    fn can_rename(&self) -> bool {
        false
    }

    /// Moves an object or a folder in one atomic step. It makes no folder: the answer is `false` if `from`, or
    /// the folder that is to hold `to`, doesn't exist.
    #[doc(hidden)]
    fn rename(&self, from: &str, _to: &str) -> StoreResult<bool> {
        Err(StoreError::new(StoreErrorKind::Unsupported, self.describe(from), "this store can't rename"))
    }
}

/// Conveniences on every [`Store`].
pub trait StoreExt: Store {
    /// A whole object of at most `limit` bytes.
    fn get(&self, key: &str, limit: u64) -> StoreResult<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        Ok(self.read(key, ByteRange::Whole { limit }, &mut bytes)?.map(|_| bytes))
    }

    /// Whether there is any key under `prefix`.
    fn has_keys(&self, prefix: &str) -> StoreResult<bool> {
        let mut found = false;
        self.list(prefix, &mut |_| {
            found = true;
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Every key under `prefix`, sorted.
    fn keys(&self, prefix: &str) -> StoreResult<Vec<String>> {
        let mut keys = Vec::new();
        self.list(prefix, &mut |key| {
            keys.push(key.to_owned());
            ControlFlow::Continue(())
        })?;
        keys.sort();
        Ok(keys)
    }
}

impl<S: Store + ?Sized> StoreExt for S {}

/// The key of `name` under `prefix`. Either may be empty.
pub fn join_key(prefix: &str, name: &str) -> String {
    if prefix.is_empty() || name.is_empty() { [prefix, name].concat() } else { [prefix, "/", name].concat() }
}

fn read_only(place: String) -> StoreError {
    StoreError::new(StoreErrorKind::ReadOnly, place, "the store is read-only; write to another location")
}

struct Unpinned<'a, S: ?Sized> {
    store: &'a S,
    key: String,
}

impl<S: Store + ?Sized> ObjectReader for Unpinned<'_, S> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.store.read(&self.key, range, out)
    }
}

struct Buffered<'a, S: ?Sized> {
    store: &'a S,
    key: String,
    mode: PutMode,
    bytes: Vec<u8>,
}

impl<S: Store + ?Sized> ObjectWriter for Buffered<'_, S> {
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()> {
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn finish(self: Box<Self>) -> StoreResult<()> {
        self.store.put(&self.key, &self.bytes, self.mode)
    }
}
