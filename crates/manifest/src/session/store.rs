//! A session as a store.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use zarr_array::store::{
    ByteRange, DirListing, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode, Store, StoreError,
    StoreErrorKind, StoreResult, join_key,
};

use super::Session;
use crate::Result;
use crate::objects::{MAX_PACKED, PackKind, STAGED_BYTES, Stream, Value};

/// Nodes and lists that moving edits into a tree holds beside the edits themselves.
const REWRITE_BYTES: u64 = 1 << 20;

impl Session {
    fn at<T>(&self, key: &str, outcome: Result<T>) -> StoreResult<T> {
        outcome.map_err(|error| error.at(|| self.describe(key)))
    }

    fn read_value(
        &self,
        key: &str,
        value: Option<&Value>,
        range: &ByteRange,
        out: &mut Vec<u8>,
    ) -> StoreResult<Option<u64>> {
        let Some(value) = value else { return Ok(None) };
        let span = range.resolve(value.len(), || self.describe(key))?;
        self.at(key, self.objects().read(value, span, out)).map(|()| Some(value.len()))
    }

    /// Runs a write, for [`PutMode::Create`] only if the key is free. Creates take turns, so one wins.
    fn write(&self, key: &str, mode: PutMode, write: impl FnOnce() -> Result<()>) -> StoreResult<()> {
        self.at(key, self.check_writable())?;
        let _turn = (mode == PutMode::Create).then(|| crate::lock(&self.0.creating));
        if mode == PutMode::Create && self.stat(key)?.is_some() {
            return Err(StoreError::new(StoreErrorKind::AlreadyExists, self.describe(key), "already exists"));
        }
        self.at(key, write())
    }
}

impl Store for Session {
    fn describe(&self, key: &str) -> String {
        self.objects().store.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.read_value(key, self.at(key, self.find(key))?.as_ref(), &range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        self.at(key, self.check_key(key))?;
        Ok(Box::new(Reader { session: self, key: key.to_owned(), value: OnceLock::new() }))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        Ok(self.at(key, self.find(key))?.map(|value| ObjectInfo::new(value.len(), None)))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.write(key, mode, || self.set(key, bytes))
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        let pack_kind = self.at(key, self.pack_kind(key))?;
        Ok(Box::new(Writer {
            session: self,
            key: key.to_owned(),
            mode,
            pack_kind,
            body: Body::Small(Vec::new()),
        }))
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.at(key, self.remove(key))
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        self.at(prefix, self.remove_all(prefix))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.at(prefix, self.visit(prefix, &mut |key, _| visit(key)))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        self.at(prefix, self.visit(prefix, &mut |key, size| visit(key, ObjectInfo::new(size, None))))
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        self.at(prefix, self.names(prefix))
    }

    fn expect_sync(&self) {
        self.objects().store.expect_sync();
    }

    fn is_writable(&self) -> bool {
        !self.is_read_only()
    }

    fn shift_chunks(&self, path: &str, by: &[i64]) -> StoreResult<()> {
        self.at(path, self.shift_array(path, by)).map(drop)
    }

    fn is_versioned(&self) -> bool {
        true
    }

    /// Each session is a place of its own: what one writes, no other sees.
    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&format!("session://{:p}", Arc::as_ptr(&self.0)), key))
    }

    fn free_space(&self) -> Option<u64> {
        self.objects().store.free_space()
    }

    fn profile(&self) -> Profile {
        let (mut profile, memory) = (self.objects().store.profile(), self.state().memory as u64);
        profile.fixed_bytes += match self.is_read_only() {
            true => memory / 2,
            false => memory + REWRITE_BYTES + self.objects().pack_memory(),
        };
        // A large put stages frames, and a read fetches up to two more than it was asked for.
        profile.request_buffer += STAGED_BYTES;
        profile.writer_buffer = profile.writer_buffer.saturating_add(STAGED_BYTES + MAX_PACKED as u64);
        profile
    }
}

struct Reader<'a> {
    session: &'a Session,
    key: String,
    value: OnceLock<Option<Value>>,
}

impl ObjectReader for Reader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let Self { session, key, value } = self;
        let found = if value.get().is_none() { session.at(key, session.find(key))? } else { None };
        session.read_value(key, value.get_or_init(|| found).as_ref(), &range, out)
    }
}

struct Writer<'a> {
    session: &'a Session,
    key: String,
    mode: PutMode,
    /// `None` for a document, which is parsed whole.
    pack_kind: Option<PackKind>,
    body: Body<'a>,
}

enum Body<'a> {
    Small(Vec<u8>),
    Large(Stream<'a>),
    Failed,
}

impl<'a> Writer<'a> {
    fn extended(&mut self, bytes: &[u8]) -> Result<Body<'a>> {
        let mut stream = match (std::mem::replace(&mut self.body, Body::Failed), self.pack_kind) {
            (Body::Small(held), Some(pack_kind)) if held.len() + bytes.len() > MAX_PACKED => {
                let mut stream = self.session.objects().stream(pack_kind)?;
                stream.append(&held).map(|()| stream)?
            }
            (Body::Small(mut held), _) => {
                if held.capacity() < held.len() + bytes.len() {
                    held.reserve_exact((held.len() + bytes.len()).next_power_of_two() - held.len());
                }
                held.extend_from_slice(bytes);
                return Ok(Body::Small(held));
            }
            (Body::Large(stream), _) => stream,
            (Body::Failed, _) => return Err(broken()),
        };
        stream.append(bytes).map(|()| Body::Large(stream))
    }
}

fn broken() -> crate::Error {
    crate::error::invalid!("an earlier piece of this object failed; write it again from the start")
}

impl ObjectWriter for Writer<'_> {
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()> {
        let body = self.extended(bytes);
        self.body = self.session.at(&self.key, body)?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> StoreResult<()> {
        let Self { session, key, mode, body, .. } = *self;
        session.write(&key, mode, || match body {
            Body::Small(bytes) => session.set(&key, &bytes),
            Body::Large(stream) => session.insert(&key, Value::Stored(stream.finish()?)),
            Body::Failed => Err(broken()),
        })
    }

    fn allow(&mut self, bytes: u64) {
        if let Body::Large(stream) = &mut self.body {
            stream.allow(bytes);
        }
    }
}
