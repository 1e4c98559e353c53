//! A store in this process's memory.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, ControlFlow};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::SystemTime;

use super::key::{already_exists, check_key, check_prefix, reserve, stem};
use super::{ByteRange, ObjectInfo, ObjectReader, PutMode, Store, StoreResult};

/// Keys copied out for each hold of the lock, which is released so that a visitor may use the store.
const LIST_PAGE: usize = 256;

/// A store in memory. Clones share their objects.
///
/// ```
/// use zarr_array::store::{MemoryStore, PutMode, Store, StoreExt};
///
/// let store = MemoryStore::new();
/// store.put("a/b", b"bytes", PutMode::Replace)?;
/// assert_eq!(store.get("a/b", 100)?.as_deref(), Some(&b"bytes"[..]));
/// assert_eq!(store.get("a/c", 100)?, None);
/// # Ok::<(), zarr_array::store::StoreError>(())
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore {
    objects: Arc<RwLock<Objects>>,
}

type Objects = BTreeMap<String, Object>;

#[derive(Clone)]
struct Object {
    bytes: Arc<[u8]>,
    modified: SystemTime,
}

impl Object {
    fn info(&self) -> ObjectInfo {
        ObjectInfo::new(self.bytes.len() as u64, Some(self.modified))
    }

    fn read(&self, range: &ByteRange, out: &mut Vec<u8>, place: impl Fn() -> String) -> StoreResult<u64> {
        let size = self.bytes.len() as u64;
        let span = range.resolve(size, &place)?;
        let len = reserve(out, span.end - span.start, &place)?;
        out.extend_from_slice(&self.bytes[span.start as usize..][..len]);
        Ok(size)
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn shared(&self) -> RwLockReadGuard<'_, Objects> {
        self.objects.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn exclusive(&self) -> RwLockWriteGuard<'_, Objects> {
        self.objects.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn object(&self, key: &str) -> StoreResult<Option<Object>> {
        check_key(key, || self.describe(""))?;
        Ok(self.shared().get(key).cloned())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("objects", &self.shared().len()).finish()
    }
}

impl Store for MemoryStore {
    fn describe(&self, key: &str) -> String {
        format!("memory://{key}")
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.object(key)?.map(|object| object.read(&range, out, || self.describe(key))).transpose()
    }

    fn read_into(&self, key: &str, offset: u64, out: &mut [u8]) -> StoreResult<Option<u64>> {
        Ok(self.object(key)?.map(|Object { bytes, .. }| {
            let rest = &bytes[offset.min(bytes.len() as u64) as usize..];
            let len = rest.len().min(out.len());
            out[..len].copy_from_slice(&rest[..len]);
            bytes.len() as u64
        }))
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        check_key(key, || self.describe(""))?;
        Ok(Box::new(Pinned { store: self, key: key.to_owned(), object: OnceLock::new() }))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        Ok(self.object(key)?.as_ref().map(Object::info))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        check_key(key, || self.describe(""))?;
        let object = Object { bytes: bytes.into(), modified: SystemTime::now() };
        let mut objects = self.exclusive();
        if mode == PutMode::Create && objects.contains_key(key) {
            return Err(already_exists(self.describe(key)));
        }
        objects.insert(key.to_owned(), object);
        Ok(())
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        check_key(key, || self.describe(""))?;
        self.exclusive().remove(key);
        Ok(())
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.list_info(prefix, &mut |key, _| visit(key))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        check_prefix(prefix, || self.describe(""))?;
        let stem = stem(prefix);
        let mut after = stem.clone();
        loop {
            let page: Vec<_> = (self.shared().range((Bound::Excluded(after), Bound::Unbounded)))
                .take_while(|(key, _)| key.starts_with(&stem))
                .take(LIST_PAGE)
                .map(|(key, object)| (key.clone(), object.info()))
                .collect();
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = last.clone();
            if page.into_iter().try_for_each(|(key, info)| visit(&key, info)).is_break() {
                return Ok(());
            }
        }
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(super::join_key(&format!("memory://{:p}", Arc::as_ptr(&self.objects)), key))
    }
}

struct Pinned<'a> {
    store: &'a MemoryStore,
    key: String,
    object: OnceLock<Option<Object>>,
}

impl ObjectReader for Pinned<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let object = self.object.get_or_init(|| self.store.shared().get(&self.key).cloned());
        object.as_ref().map(|object| object.read(&range, out, || self.store.describe(&self.key))).transpose()
    }

    fn info(&self) -> Option<ObjectInfo> {
        self.object.get()?.as_ref().map(Object::info)
    }
}
