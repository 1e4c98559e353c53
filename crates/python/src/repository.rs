//! Repositories. A version is text: a branch, a tag or a snapshot's id.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use grid_introspect::array::driver::lock;
use grid_introspect::meta::json::{Value, json, print_line};
use grid_introspect::repo::{self, ArrayDiff, GcOptions, SnapshotId};
use pyo3::prelude::*;

use crate::convert::{self, sides};
use crate::error::Result;
use crate::session::Session;
use crate::store::Store;
use crate::wait;
use crate::wait::Effect::{self, Reads, Writes};

type Inner = repo::Repository;

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Repository(pub(crate) Inner);

impl Repository {
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        effect: Effect,
        work: impl FnOnce(&Inner) -> repo::Result<T> + Send + 'static,
    ) -> Result<T> {
        let repository = self.0.clone();
        wait::run(py, effect, move || work(&repository))
    }
}

#[pymethods]
impl Repository {
    #[staticmethod]
    fn exists(py: Python<'_>, store: &Store) -> Result<bool> {
        let store = store.0.clone();
        wait::run(py, Reads, move || Inner::exists(&*store))
    }

    #[new]
    fn new(py: Python<'_>, store: &Store, may_open: bool, may_create: bool) -> Result<Self> {
        let (store, (effect, make)) = (
            store.0.clone(),
            match (may_open, may_create) {
                (true, true) => (Writes, Inner::open_or_create as fn(_) -> _),
                (false, true) => (Writes, Inner::create as fn(_) -> _),
                (_, false) => (Reads, Inner::open as fn(_) -> _),
            },
        );
        wait::run(py, effect, move || make(store)).map(Self)
    }

    fn store(&self) -> Store {
        Store(self.0.store().clone())
    }

    fn writable_session(&self, py: Python<'_>, branch: String) -> Result<Session> {
        self.run(py, Reads, move |repository| repository.writable_session(&branch)).map(Session)
    }

    fn readonly_session(&self, py: Python<'_>, version: String) -> Result<Session> {
        self.run(py, Reads, move |repository| repository.readonly_session(&*version)).map(Session)
    }

    fn restore_session(&self, py: Python<'_>, parcel: Vec<u8>) -> Result<Session> {
        self.run(py, Reads, move |repository| repository.restore_session(&parcel)).map(Session)
    }

    fn refs(&self, py: Python<'_>, tags: bool) -> Result<BTreeMap<String, String>> {
        let refs = self.run(py, Reads, if tags { Inner::tags } else { Inner::branches })?;
        Ok(refs.into_iter().map(|(name, id)| (name, id.to_string())).collect())
    }

    fn lookup(&self, py: Python<'_>, tag: bool, name: String) -> Result<String> {
        let lookup = if tag { Inner::lookup_tag } else { Inner::lookup_branch };
        Ok(self.run(py, Reads, move |repository| lookup(repository, &name))?.to_string())
    }

    fn create_ref(&self, py: Python<'_>, tag: bool, name: String, at: String) -> Result<()> {
        self.run(py, Writes, move |repository| match tag {
            true => repository.create_tag(&name, &*at).map(drop),
            false => repository.create_branch(&name, &*at).map(drop),
        })
    }

    fn delete_ref(&self, py: Python<'_>, tag: bool, name: String) -> Result<()> {
        let delete = if tag { Inner::delete_tag } else { Inner::delete_branch };
        self.run(py, Writes, move |repository| delete(repository, &name))
    }

    fn reset_branch(&self, py: Python<'_>, name: String, to: String, expected: Option<String>) -> Result<()> {
        self.run(py, Writes, move |repository| {
            // A whole id needn't be looked up, and may be of a snapshot that has been collected.
            let resolve = |text: String| text.parse::<SnapshotId>().or_else(|_| repository.resolve(text));
            repository.reset_branch(&name, &*to, expected.map(resolve).transpose()?).map(drop)
        })
    }

    fn revert(&self, py: Python<'_>, branch: String, commit: String, message: String) -> Result<String> {
        Ok(self.run(py, Writes, move |repository| repository.revert(&branch, commit, message))?.to_string())
    }

    fn ancestry(&self, py: Python<'_>, version: String) -> Result<Ancestry> {
        let ancestry = self.run(py, Reads, move |repository| repository.ancestry(&*version))?;
        Ok(Ancestry(Arc::new(Mutex::new(ancestry))))
    }

    fn diff(&self, py: Python<'_>, old: String, new: String) -> Result<String> {
        let diff = self.run(py, Reads, move |repository| repository.diff(&*old, &*new))?;
        let array = |array: &ArrayDiff| {
            json!({
                "path": array.path,
                "change": format!("{:?}", array.change).to_lowercase(),
                "shift": array.shift,
                "regions": array.regions.iter().map(|region| sides(region)).collect::<Vec<_>>(),
            })
        };
        let arrays: Value = diff.arrays.iter().map(array).collect();
        Ok(print_line(
            &json!({"added": diff.added, "removed": diff.removed, "changed": diff.changed, "arrays": arrays}),
        ))
    }

    fn expire_snapshots(&self, py: Python<'_>, older_than: u64) -> Result<Vec<String>> {
        let expired =
            self.run(py, Writes, move |repository| repository.expire_snapshots(convert::time(older_than)))?;
        Ok(expired.iter().map(ToString::to_string).collect())
    }

    fn garbage_collect(&self, py: Python<'_>, grace: Option<u64>, dry_run: bool) -> Result<String> {
        let options = GcOptions::default().dry_run(dry_run);
        let options = grace.map(Duration::from_micros).into_iter().fold(options, GcOptions::grace);
        let report = self.run(py, if dry_run { Reads } else { Writes }, move |repository| {
            repository.garbage_collect(&options)
        })?;
        Ok(print_line(&json!({
            "snapshots_kept": report.snapshots_kept,
            "snapshots_expired": report.snapshots_expired,
            "snapshots_deleted": report.snapshots_deleted,
            "chunks_deleted": report.data_objects_deleted,
            "manifests_deleted": report.index_objects_deleted,
            "bytes_deleted": report.bytes_deleted,
            "bytes_kept": report.bytes_kept,
        })))
    }

    fn verify(&self, py: Python<'_>) -> Result<Vec<String>> {
        Ok(self.run(py, Reads, Inner::verify)?.problems.into_iter().collect())
    }
}

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Ancestry(Arc<Mutex<repo::Ancestry>>);

#[pymethods]
impl Ancestry {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// The next snapshot, as JSON.
    fn __next__(&self, py: Python<'_>) -> Result<Option<String>> {
        let ancestry = self.0.clone();
        Ok(wait::run(py, Reads, move || lock(&ancestry).next().transpose())?.map(|info| {
            print_line(&json!({
                "id": info.id.to_string(),
                "parent_id": info.parent.map(|id| id.to_string()),
                "written_at": convert::micros(info.time),
                "message": info.message,
                "metadata": info.metadata,
                "is_expired": info.is_expired,
            }))
        }))
    }
}
