//! A session under Zarr's keys.

use std::any::Any;
use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use icechunk_format::manifest::ChunkPayload;
use zarr_array::documents::SOURCE_NOTE;
use zarr_array::driver::lock;
use zarr_array::store::{
    ByteRange, DirListing, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode, Store, StoreError,
    StoreErrorKind, StoreResult, join_key,
};

use super::Session;
use super::edit::owner;
use crate::node::DOCUMENT;

impl Session {
    /// Where the bytes of a key are. A document is in memory, like an inline chunk.
    fn find(&self, key: &str) -> StoreResult<Option<ChunkPayload>> {
        if let Some(path) = owner(key, DOCUMENT) {
            let document = lock(&self.entries).get(path).map(|entry| entry.node.document.clone());
            return Ok(document.map(ChunkPayload::Inline));
        }
        let Some((array, rest)) = self.array_over(key) else { return Ok(None) };
        if let Some(path) = owner(key, SOURCE_NOTE).filter(|_| rest == SOURCE_NOTE) {
            return Ok(self.note(path, &array)?.map(|note| ChunkPayload::Inline(note.into())));
        }
        match array.node.index_of(rest) {
            Some(index) => self.chunk(&array, &index),
            None => Ok(None),
        }
    }

    fn read_found(
        &self,
        key: &str,
        payload: Option<&ChunkPayload>,
        range: &ByteRange,
        out: &mut Vec<u8>,
    ) -> StoreResult<Option<u64>> {
        let Some(payload) = payload else { return Ok(None) };
        let span = range.resolve(payload.length(), || self.describe(key))?;
        self.payloads.read(key, payload, self.base.time, span, out)?;
        Ok(Some(payload.length()))
    }

    fn check_mode(&self, key: &str, mode: PutMode) -> StoreResult<()> {
        if mode == PutMode::Create && self.find(key)?.is_some() {
            return Err(StoreError::new(StoreErrorKind::AlreadyExists, self.describe(key), "already exists"));
        }
        Ok(())
    }
}

impl Store for Session {
    fn describe(&self, key: &str) -> String {
        self.repository.store.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.read_found(key, self.find(key)?.as_ref(), &range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Reader { session: self, key: key.to_owned(), payload: OnceLock::new() }))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        Ok(self.find(key)?.map(|payload| ObjectInfo::new(payload.length(), None)))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.check_mode(key, mode)?;
        self.set(key, bytes)
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        self.check_mode(key, mode)?;
        self.chunk_writer(key)
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.remove(key)
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        self.remove_all(prefix)
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.visit(prefix, &mut |key, _| visit(key))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        self.visit(prefix, &mut |key, size| visit(key, ObjectInfo::new(size, None)))
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        self.names(prefix)
    }

    fn expect_sync(&self) {
        self.repository.store.expect_sync();
    }

    fn is_writable(&self) -> bool {
        self.branch.is_some()
    }

    fn is_versioned(&self) -> bool {
        true
    }

    /// Each session is a place of its own: what one writes, no other sees.
    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&format!("icechunk://{self:p}"), key))
    }

    fn free_space(&self) -> Option<u64> {
        self.repository.store.free_space()
    }

    fn profile(&self) -> Profile {
        let mut profile =
            if self.is_writable() { self.repository.store.profile() } else { self.payloads.profile };
        profile.fixed_bytes = profile.fixed_bytes.saturating_add(self.reserved_bytes.load(Ordering::Relaxed));
        profile
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

/// Looks its key up once, however many parts of a shard it reads.
struct Reader<'a> {
    session: &'a Session,
    key: String,
    payload: OnceLock<Option<ChunkPayload>>,
}

impl ObjectReader for Reader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let Self { session, key, payload } = self;
        let found = if payload.get().is_none() { session.find(key)? } else { None };
        session.read_found(key, payload.get_or_init(|| found).as_ref(), &range, out)
    }
}
