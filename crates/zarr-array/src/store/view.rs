//! Narrower views of another store.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::key::{check_key, check_prefix, stem};
use super::{
    Advice, ByteRange, DirListing, Lock, LockMode, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode,
    Store, StoreResult, join_key,
};

/// The part of another store that lies under a prefix.
#[derive(Debug, Clone)]
pub struct Prefixed {
    inner: Arc<dyn Store>,
    prefix: String,
}

impl Prefixed {
    /// A store whose key `k` is the key `prefix/k` of `inner`.
    pub fn new(inner: Arc<dyn Store>, prefix: &str) -> Self {
        Self { inner, prefix: prefix.trim_matches('/').to_owned() }
    }

    fn key(&self, key: &str) -> StoreResult<String> {
        check_key(key, || self.describe(""))?;
        Ok(join_key(&self.prefix, key))
    }

    fn folder(&self, prefix: &str) -> StoreResult<String> {
        check_prefix(prefix, || self.describe(""))?;
        Ok(join_key(&self.prefix, prefix))
    }
}

impl Store for Prefixed {
    fn describe(&self, key: &str) -> String {
        self.inner.describe(&join_key(&self.prefix, key))
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.inner.read(&self.key(key)?, range, out)
    }

    fn read_into(&self, key: &str, offset: u64, out: &mut [u8]) -> StoreResult<Option<u64>> {
        self.inner.read_into(&self.key(key)?, offset, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        self.inner.reader(&self.key(key)?)
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        self.inner.stat(&self.key(key)?)
    }

    fn advise(&self, key: &str, range: Range<u64>, advice: Advice) {
        self.inner.advise(&join_key(&self.prefix, key), range, advice);
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.inner.put(&self.key(key)?, bytes, mode)
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        self.inner.writer(&self.key(key)?, mode)
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.inner.delete(&self.key(key)?)
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        self.inner.delete_prefix(&self.folder(prefix)?)
    }

    fn discard_unfinished(&self, prefix: &str) -> StoreResult<()> {
        self.inner.discard_unfinished(&self.folder(prefix)?)
    }

    fn discard_unlisted(&self, folder: &str, start: &str) {
        self.inner.discard_unlisted(&join_key(&self.prefix, folder), start);
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        let stem = stem(&self.prefix);
        self.inner.list(&self.folder(prefix)?, &mut |key| visit(key.strip_prefix(&stem).unwrap_or(key)))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        let (stem, folder) = (stem(&self.prefix), self.folder(prefix)?);
        self.inner.list_info(&folder, &mut |key, info| visit(key.strip_prefix(&stem).unwrap_or(key), info))
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        self.inner.list_dir(&self.folder(prefix)?)
    }

    fn expect_sync(&self) {
        self.inner.expect_sync();
    }

    fn sync(&self) -> StoreResult<()> {
        self.inner.sync()
    }

    fn is_writable(&self) -> bool {
        self.inner.is_writable()
    }

    fn is_versioned(&self) -> bool {
        self.inner.is_versioned()
    }

    fn canonical(&self, key: &str) -> Option<String> {
        self.inner.canonical(&join_key(&self.prefix, key))
    }

    fn free_space(&self) -> Option<u64> {
        self.inner.free_space()
    }

    fn put_tagged(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<Option<String>> {
        self.inner.put_tagged(&self.key(key)?, bytes, mode)
    }

    fn put_if_match(&self, key: &str, bytes: &[u8], tag: &str) -> StoreResult<()> {
        self.inner.put_if_match(&self.key(key)?, bytes, tag)
    }

    fn lock(&self, folder: &str, name: &str, mode: LockMode) -> StoreResult<Lock> {
        self.inner.lock(&self.folder(folder)?, name, mode)
    }

    fn fenced(&self, fence: &str) -> Option<Arc<dyn Store>> {
        let inner = self.inner.fenced(&join_key(&self.prefix, fence))?;
        Some(Arc::new(Self { inner, prefix: self.prefix.clone() }))
    }

    fn can_rename(&self) -> bool {
        self.inner.can_rename()
    }

    fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        self.inner.rename(&self.key(from)?, &self.key(to)?)
    }

    fn profile(&self) -> Profile {
        self.inner.profile()
    }
}

/// Another store, with every write refused.
#[derive(Debug, Clone)]
pub struct ReadOnly(Arc<dyn Store>);

impl ReadOnly {
    /// Guards `inner` against writes.
    pub fn new(inner: Arc<dyn Store>) -> Self {
        Self(inner)
    }
}

impl Store for ReadOnly {
    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.0.read(key, range, out)
    }

    fn read_into(&self, key: &str, offset: u64, out: &mut [u8]) -> StoreResult<Option<u64>> {
        self.0.read_into(key, offset, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        self.0.reader(key)
    }

    fn advise(&self, key: &str, range: Range<u64>, advice: Advice) {
        self.0.advise(key, range, advice);
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        self.0.stat(key)
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.0.list(prefix, visit)
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        self.0.list_info(prefix, visit)
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        self.0.list_dir(prefix)
    }

    fn is_versioned(&self) -> bool {
        self.0.is_versioned()
    }

    fn canonical(&self, key: &str) -> Option<String> {
        self.0.canonical(key)
    }

    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        self.0.parent().map(|(parent, name)| (Arc::new(Self(parent)) as _, name))
    }

    fn profile(&self) -> Profile {
        self.0.profile()
    }
}
