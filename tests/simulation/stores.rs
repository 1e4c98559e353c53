//! The stores that a process sees. Each call waits for the process's turn, and may fail.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use grid_introspect::store::{
    ByteRange, DirListing, Lock, LockMode, MemoryStore, ObjectInfo, ObjectReader, ObjectWriter, Profile,
    PutMode, RemoteStore, Store, StoreError, StoreErrorKind, StoreExt, StoreResult,
};

use crate::bucket::Bucket;
use crate::medium::{Medium, Unsynced};
use crate::world::{Fate, Process};

#[derive(Clone)]
pub(crate) struct Simulated {
    inner: Arc<dyn Store>,
    name: String,
    /// `None` for a bucket, whose requests wait further down.
    process: Option<Process>,
    /// Set for a folder that is the target.
    medium: Option<Arc<Medium>>,
    is_fenced: bool,
}

impl Simulated {
    /// A source, or scratch.
    pub(crate) fn beside(name: &str, inner: Arc<dyn Store>, process: &Process) -> Arc<dyn Store> {
        Arc::new(Self {
            inner,
            name: name.to_owned(),
            process: Some(process.clone()),
            medium: None,
            is_fenced: false,
        })
    }

    /// The name is the process's own, so that it shares no lock in memory with the others.
    pub(crate) fn target(medium: &Arc<Medium>, process: &Process) -> Arc<dyn Store> {
        let name = format!("target-{:p}-{}", Arc::as_ptr(medium), process.id);
        Arc::new(match medium.bucket {
            Some(_) => {
                let inner = Arc::new(RemoteStore::new(Arc::new(Bucket {
                    medium: medium.clone(),
                    process: process.clone(),
                })));
                Self { inner, name, process: None, medium: None, is_fenced: false }
            }
            None => Self {
                inner: medium.store.clone(),
                name,
                process: Some(process.clone()),
                medium: Some(medium.clone()),
                is_fenced: false,
            },
        })
    }

    fn call<T>(&self, what: &str, key: &str, call: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
        let Some(process) = &self.process else { return call() };
        let request = process.request(what, &self.describe(key));
        let failure = || StoreError::new(StoreErrorKind::Io, self.describe(key), "simulated failure");
        match request.fate {
            Fate::Done => call(),
            Fate::Refused => Err(failure()),
            Fate::ReplyLost => call().and(Err(failure())),
        }
    }

    fn write<T>(&self, key: &str, mode: PutMode, write: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
        self.call("puts", key, || {
            let Some((medium, process)) = self.medium.as_ref().zip(self.process.as_ref()) else {
                return write();
            };
            let before = medium.get(key);
            let written = write()?;
            // A file is synced before it is created under a condition, or replaces another behind a fence.
            let may_tear = mode != PutMode::Create && !(self.is_fenced && before.is_some());
            medium.past().unsynced.push(Unsynced::Put {
                process: process.id,
                key: key.to_owned(),
                before,
                may_tear,
            });
            medium.changed(key);
            Ok(written)
        })
    }

    fn remove(&self, key: &str, remove: impl FnOnce() -> StoreResult<()>) -> StoreResult<()> {
        self.call("deletes", key, || {
            let Some(medium) = &self.medium else { return remove() };
            let keys = medium.store.keys(key)?.into_iter().chain([key.to_owned()]);
            let objects = keys.filter_map(|key| Some((key.clone(), medium.get(&key)?))).collect();
            remove()?;
            medium.moved(key, None);
            medium.past().unsynced.push(Unsynced::Deleted(objects));
            medium.changed(key);
            Ok(())
        })
    }
}

impl fmt::Debug for Simulated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Store for Simulated {
    fn describe(&self, key: &str) -> String {
        format!("{}/{key}", self.name.split('-').next().unwrap_or_default())
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.reader(key)?.read(range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Reader { store: self, key: key.to_owned(), inner: OnceLock::new() }))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        self.call("looks at", key, || self.inner.stat(key))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.put_tagged(key, bytes, mode).map(drop)
    }

    fn put_tagged(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<Option<String>> {
        let mut writer = self.writer(key, mode)?;
        writer.append(bytes)?;
        writer.finish_tagged()
    }

    fn put_if_match(&self, key: &str, bytes: &[u8], tag: &str) -> StoreResult<()> {
        self.inner.put_if_match(key, bytes, tag)
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        Ok(Box::new(Writer { store: self, key: key.to_owned(), mode, inner: self.inner.writer(key, mode)? }))
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.remove(key, || self.inner.delete(key))
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        self.remove(prefix, || self.inner.delete_prefix(prefix))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        let keys = self.call("lists", prefix, || self.inner.keys(prefix))?;
        let _ = keys.iter().try_for_each(|key| visit(key));
        Ok(())
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        let mut objects = Vec::new();
        self.call("lists with sizes", prefix, || {
            self.inner.list_info(prefix, &mut |key, info| {
                objects.push((key.to_owned(), info));
                ControlFlow::Continue(())
            })?;
            self.medium.iter().for_each(|medium| medium.listed(prefix));
            Ok(())
        })?;
        let _ = objects.into_iter().try_for_each(|(key, info)| visit(&key, info));
        Ok(())
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        self.call("lists the folder", prefix, || self.inner.list_dir(prefix))
    }

    fn sync(&self) -> StoreResult<()> {
        self.call("syncs", "", || {
            if let Some((medium, process)) = self.medium.as_ref().zip(self.process.as_ref()) {
                medium.synced(process.id);
            }
            Ok(())
        })
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(format!("simulated://{}/{key}", self.name))
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::default();
        profile.writer_buffer = 0;
        profile
    }

    /// Waiting for a lock would keep the turn from its holder, so that kind is left out.
    fn lock(&self, folder: &str, name: &str, mode: LockMode) -> StoreResult<Lock> {
        if self.medium.as_ref().is_none_or(|medium| !medium.has_locks) || mode == LockMode::Wait {
            return Ok(Lock::Unsupported);
        }
        self.call("locks", name, || self.inner.lock(folder, name, mode))
    }

    fn fenced(&self, fence: &str) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { inner: self.inner.fenced(fence)?, is_fenced: true, ..self.clone() }))
    }

    fn can_rename(&self) -> bool {
        self.inner.can_rename()
    }

    fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        self.call("moves", &format!("{from} to {to}"), || {
            let is_moved = self.inner.rename(from, to)?;
            if let Some(medium) = self.medium.as_ref().filter(|_| is_moved) {
                medium.moved(from, Some(to));
                medium.past().unsynced.push(Unsynced::Renamed { from: from.to_owned(), to: to.to_owned() });
                medium.observe();
            }
            Ok(is_moved)
        })
    }
}

struct Reader<'a> {
    store: &'a Simulated,
    key: String,
    /// Opened by the first request, when that has its turn.
    inner: OnceLock<Box<dyn ObjectReader + 'a>>,
}

impl ObjectReader for Reader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.store.call("reads", &self.key, || {
            let opened = self.store.inner.reader(&self.key)?;
            self.inner.get_or_init(|| opened).read(range, out)
        })
    }

    fn info(&self) -> Option<ObjectInfo> {
        self.inner.get()?.info()
    }
}

struct Writer<'a> {
    store: &'a Simulated,
    key: String,
    mode: PutMode,
    inner: Box<dyn ObjectWriter + 'a>,
}

impl ObjectWriter for Writer<'_> {
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()> {
        self.store.call("drafts", &self.key, || self.inner.append(bytes))
    }

    fn finish(self: Box<Self>) -> StoreResult<()> {
        self.finish_tagged().map(drop)
    }

    fn finish_tagged(self: Box<Self>) -> StoreResult<Option<String>> {
        let Self { store, key, mode, inner } = *self;
        store.write(&key, mode, || inner.finish_tagged())
    }
}

/// A source that looks empty while it is away, as the folder of an unmounted disk does.
#[derive(Debug)]
pub(crate) struct Mounted {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) is_away: Arc<AtomicBool>,
}

impl Mounted {
    fn now(&self) -> &dyn Store {
        static EMPTY: LazyLock<MemoryStore> = LazyLock::new(MemoryStore::new);
        if self.is_away.load(Ordering::SeqCst) { &*EMPTY } else { &*self.store }
    }
}

impl Store for Mounted {
    fn describe(&self, key: &str) -> String {
        self.store.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.now().read(key, range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        self.now().reader(key)
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        self.now().stat(key)
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.now().list(prefix, visit)
    }
}
