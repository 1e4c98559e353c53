//! A store of zarr-python's, as one of the engine's.
//!
//! Each call goes to the package's `Adapter`, which hands a coroutine to zarr-python's event loop and waits for it
//! without the GIL. So the loop never waits for the engine, and the engine's threads keep many requests in flight.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use grid_introspect::store::{
    ByteRange, ObjectInfo, ObjectReader, Profile, PutMode, Store, StoreError, StoreErrorKind, StoreResult,
    join_key,
};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::callback::call;
use crate::memory::Memory;

/// One request costs about as much as this many bytes more from a bucket.
const MERGE_GAP: u64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct ForeignStore {
    adapter: Py<PyAny>,
    facts: Facts,
}

#[derive(Debug, FromPyObject)]
struct Facts {
    name: String,
    canonical: String,
    is_writable: bool,
    is_versioned: bool,
    requests: usize,
}

impl ForeignStore {
    pub(crate) fn new(adapter: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { facts: adapter.extract()?, adapter: adapter.unbind() })
    }

    fn ask<T>(&self, key: &str, ask: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> StoreResult<T> {
        call(|py| ask(self.adapter.bind(py))).map_err(|raised| {
            StoreError::new(StoreErrorKind::Io, self.describe(key), raised.to_string()).with_cause(raised)
        })
    }

    /// zarr-python's `get` doesn't tell an object's size, so after a part of one it is asked for, once for `size`.
    fn read_sized(
        &self,
        key: &str,
        range: &ByteRange,
        out: &mut Vec<u8>,
        size: &OnceLock<u64>,
    ) -> StoreResult<Option<u64>> {
        let known = || match size.get() {
            Some(&size) => Ok(Some(size)),
            None => self.stat(key).map(|info| info.map(|info| *size.get_or_init(|| info.size))),
        };
        let span = match range {
            ByteRange::Whole { .. } => None,
            // Stores differ on a range that passes the end, so none is asked for.
            _ => match known()? {
                Some(size) => Some((range.resolve(size, || self.describe(key))?, size)),
                None => return Ok(None),
            },
        };
        if let Some((_, size)) = span.as_ref().filter(|(span, _)| span.is_empty()) {
            return Ok(Some(*size));
        }
        let sides = span.as_ref().map(|(span, _)| (span.start, span.end));
        let got =
            self.ask(key, |adapter| adapter.call_method1("get", (key, sides))?.extract::<Option<Memory>>())?;
        let Some(got) = got else { return Ok(None) };
        let length = got.bytes().len() as u64;
        let size = match span {
            None => range.resolve(length, || self.describe(key))?.end,
            Some((span, size)) if length == span.end - span.start => size,
            Some(_) => {
                let message = "the store gave other bytes than were asked for; let its writer finish";
                return Err(StoreError::new(StoreErrorKind::Changed, self.describe(key), message));
            }
        };
        out.extend_from_slice(got.bytes());
        Ok(Some(size))
    }

    /// Lists page by page. Without `sizes`, each is 0.
    fn each_page(
        &self,
        prefix: &str,
        sizes: bool,
        visit: &mut dyn FnMut(&str, u64) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        let next =
            self.ask(prefix, |adapter| Ok(adapter.call_method1("lister", (prefix, sizes))?.unbind()))?;
        loop {
            let page: Option<Vec<(String, u64)>> =
                self.ask(prefix, |adapter| next.bind(adapter.py()).call0()?.extract())?;
            let Some(page) = page else { return Ok(()) };
            if page.iter().try_for_each(|(key, size)| visit(key, *size)).is_break() {
                return Ok(());
            }
        }
    }

    fn check_writable(&self, key: &str) -> StoreResult<()> {
        if self.facts.is_writable {
            return Ok(());
        }
        let message = "the store is read-only; open it for writing";
        Err(StoreError::new(StoreErrorKind::ReadOnly, self.describe(key), message))
    }
}

impl Store for ForeignStore {
    fn describe(&self, key: &str) -> String {
        join_key(&self.facts.name, key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.read_sized(key, &range, out, &OnceLock::new())
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Reader { store: self, key: key.to_owned(), size: OnceLock::new() }))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        let size: Option<u64> = self.ask(key, |adapter| adapter.call_method1("size", (key,))?.extract())?;
        Ok(size.map(|size| ObjectInfo::new(size, None)))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.check_writable(key)?;
        // `set_if_not_exists` doesn't tell who won. Whoever needs to know reads the key back.
        if mode == PutMode::Create && self.stat(key)?.is_some() {
            return Err(StoreError::new(StoreErrorKind::AlreadyExists, self.describe(key), "already exists"));
        }
        self.ask(key, |adapter| {
            adapter.call_method1("put", (key, PyBytes::new(adapter.py(), bytes))).map(drop)
        })
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.check_writable(key)?;
        self.ask(key, |adapter| adapter.call_method1("delete", (key,)).map(drop))
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        self.check_writable(prefix)?;
        self.ask(prefix, |adapter| adapter.call_method1("delete_prefix", (prefix,)).map(drop))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.each_page(prefix, false, &mut |key, _| visit(key))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        self.each_page(prefix, true, &mut |key, size| visit(key, ObjectInfo::new(size, None)))
    }

    fn is_writable(&self) -> bool {
        self.facts.is_writable
    }

    fn is_versioned(&self) -> bool {
        self.facts.is_versioned
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&self.facts.canonical, key))
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::default();
        (profile.requests, profile.merge_gap) = (self.facts.requests, MERGE_GAP);
        profile
    }
}

struct Reader<'a> {
    store: &'a ForeignStore,
    key: String,
    size: OnceLock<u64>,
}

impl ObjectReader for Reader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.store.read_sized(&self.key, &range, out, &self.size)
    }
}
