//! Stores by key, for zarr-python, and the places that locations lead to.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use grid_introspect::Location;
use grid_introspect::store::{self, ByteRange, MemoryStore, PutMode, StoreErrorKind, StoreExt};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::Result;
use crate::foreign::ForeignStore;
use crate::memory::Memory;
use crate::session::Session;
use crate::wait::{self, Effect};

/// The calls by key block without watching for signals: zarr-python makes them from a pool of threads.
#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Store(pub(crate) Arc<dyn store::Store>);

#[pymethods]
impl Store {
    #[staticmethod]
    fn open(py: Python<'_>, location: String, options: HashMap<String, String>) -> Result<Self> {
        wait::run(py, Effect::Reads, move || store::open(&location, &options.into_iter().collect())).map(Self)
    }

    #[staticmethod]
    fn memory() -> Self {
        Self(Arc::new(MemoryStore::new()))
    }

    /// A store of zarr-python's, behind the package's `Adapter`.
    #[staticmethod]
    fn adapted(adapter: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(ForeignStore::new(adapter)?)))
    }

    fn describe(&self, key: &str) -> String {
        grid_introspect::meta::text::escape(&self.0.describe(key)).into_owned()
    }

    fn is_remote(&self, py: Python<'_>) -> bool {
        py.detach(|| self.0.profile().requests > 0)
    }

    /// The bytes from `start` to `stop`, or without `start` the last `stop`.
    fn get<'py>(
        &self,
        py: Python<'py>,
        key: &str,
        start: Option<u64>,
        stop: Option<u64>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let range = match (start, stop) {
            (None, None) => ByteRange::Whole { limit: u64::MAX },
            (None, Some(count)) => ByteRange::Suffix(count),
            (Some(start), stop) => ByteRange::Span(start..stop.unwrap_or(u64::MAX)),
        };
        let mut bytes = Vec::new();
        Ok(py.detach(|| self.0.read(key, range, &mut bytes))?.map(|_| PyBytes::new(py, &bytes)))
    }

    fn put(&self, py: Python<'_>, key: &str, value: Memory, replace: bool) -> Result<()> {
        let mode = if replace { PutMode::Replace } else { PutMode::Create };
        match py.detach(|| self.0.put(key, value.bytes(), mode)) {
            Err(error) if !replace && error.kind() == StoreErrorKind::AlreadyExists => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn size(&self, py: Python<'_>, key: &str) -> Result<Option<u64>> {
        Ok(py.detach(|| self.0.stat(key))?.map(|info| info.size))
    }

    fn delete(&self, py: Python<'_>, key: &str) -> Result<()> {
        Ok(py.detach(|| self.0.delete(key))?)
    }

    fn delete_prefix(&self, py: Python<'_>, prefix: &str) -> Result<()> {
        Ok(py.detach(|| self.0.delete_prefix(prefix))?)
    }

    fn keys(&self, py: Python<'_>, prefix: &str) -> Result<Vec<String>> {
        Ok(py.detach(|| self.0.keys(prefix))?)
    }

    /// The names of the objects, and of the folders.
    fn list_dir(&self, py: Python<'_>, prefix: &str) -> Result<(Vec<String>, Vec<String>)> {
        let listing = py.detach(|| self.0.list_dir(prefix))?;
        Ok((listing.objects, listing.folders))
    }

    fn is_empty(&self, py: Python<'_>, prefix: &str) -> Result<bool> {
        Ok(!py.detach(|| self.0.has_keys(prefix))?)
    }

    fn size_below(&self, py: Python<'_>, prefix: &str) -> Result<u64> {
        let mut total = 0;
        let mut add = |_: &str, info: store::ObjectInfo| {
            total += info.size;
            ControlFlow::Continue(())
        };
        py.detach(|| self.0.list_info(prefix, &mut add))?;
        Ok(total)
    }
}

/// A store and a path in it. There need not be a node there.
#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Place(pub(crate) grid_introspect::Place);

#[pymethods]
impl Place {
    #[staticmethod]
    fn find(
        py: Python<'_>,
        location: String,
        options: HashMap<String, String>,
        reference: Option<String>,
        for_writing: bool,
    ) -> Result<Self> {
        let location = Location::new(location).with_options(options.into_iter().collect());
        let location = reference.into_iter().fold(location, Location::with_ref);
        let find = move || {
            if for_writing {
                return location.resolve_target();
            }
            // A server that forbids what it lacks can't say whether it holds a repository, but can serve a node.
            location.resolve().or_else(|error| {
                let plain = location.open().ok().filter(|node| !node.store().is_versioned());
                plain.map(|node| grid_introspect::Place::new(node.store().clone(), "")).ok_or(error)
            })
        };
        wait::run(py, Effect::Reads, find).map(Self)
    }

    #[staticmethod]
    fn in_store(store: &Store, path: &str) -> Self {
        Self(grid_introspect::Place::new(store.0.clone(), path))
    }

    #[staticmethod]
    fn in_session(session: &Session, path: &str) -> Self {
        Self(grid_introspect::Place::in_session(session.0.clone(), path))
    }

    fn path(&self) -> &str {
        &self.0.path
    }

    fn session(&self) -> Option<Session> {
        self.0.session.clone().map(Session)
    }
}
