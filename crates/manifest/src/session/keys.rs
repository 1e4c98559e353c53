//! Finding, setting and deleting the value under one key.

use std::sync::Arc;

use super::{Session, State};
use crate::catalog::Target;
use crate::error::invalid;
use crate::manifest::document_format;
use crate::objects::{Objects, PackKind, Value};
use crate::path::{is_key, split};
use crate::{Result, tree};

/// Bytes that a repository already holds, which any number of keys and snapshots can share.
#[doc(hidden)]
#[derive(Clone)]
pub struct StoredValue {
    value: Value,
    /// It may not have sent the bytes to the store yet.
    writer: Arc<Objects>,
}

impl std::fmt::Debug for StoredValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

impl Session {
    /// A handle on what is stored under a key, for [`link`](Self::link) in this session or a later one.
    ///
    /// # Errors
    /// If the key is invalid, or the store fails.
    #[doc(hidden)]
    pub fn stored_value(&self, key: &str) -> Result<Option<StoredValue>> {
        Ok(self.find(key)?.map(|value| StoredValue { value, writer: Arc::clone(&self.0.objects) }))
    }

    /// Sets a key to bytes that the repository already holds, without copying them. For collection, the
    /// session then counts as being as old as the one that wrote them. Bytes that a collection has passed are copied.
    ///
    /// # Errors
    /// As [`put`](zarr_array::store::Store::put), and if the value is another repository's.
    #[doc(hidden)]
    pub fn link(&self, key: &str, stored: &StoredValue) -> Result<()> {
        if !Arc::ptr_eq(&stored.writer.store, &self.objects().store) {
            return Err(invalid!(
                "{key:?} can be linked only to a value from the same `Repository`; copy the bytes"
            ));
        }
        if !Arc::ptr_eq(&stored.writer, &self.0.objects) {
            stored.writer.flush()?;
        }
        let is_old =
            stored.value.object().is_some_and(|object| object.epoch < self.0.repository.log.known_horizon());
        match self.pack_kind(key)? {
            Some(_) if !is_old => self.insert(key, stored.value.clone()),
            _ => self.set(key, &self.objects().get(&stored.value)?),
        }
    }

    pub(super) fn check_key(&self, key: &str) -> Result<()> {
        let problem =
            || invalid!("{key:?} is not a valid key; use names joined by `/`, none empty, `.` or `..`");
        is_key(key).then_some(()).ok_or_else(problem)
    }

    pub(super) fn find(&self, key: &str) -> Result<Option<Value>> {
        self.check_key(key)?;
        let state = self.state();
        let (manifest, point) = match state.catalog.locate(self.objects(), key)? {
            Target::File => return Ok(state.catalog.files.get(key).cloned()),
            Target::Outside { .. } => return Ok(None),
            Target::Chunk { array, point } => (state.catalog.manifest(array)?, point),
        };
        match (manifest.edit(&point), manifest.root.clone()) {
            (None, Some(root)) => {
                drop(state);
                tree::get(self.objects(), &root, &point)
            }
            (edit, _) => Ok(edit.flatten()),
        }
    }

    /// Where the bytes for a key are packed; `None` for what may be an array's document.
    pub(super) fn pack_kind(&self, key: &str) -> Result<Option<PackKind>> {
        self.check_writable()?;
        self.check_key(key)?;
        if document_format(split(key).1).is_some() {
            return Ok(None);
        }
        let state = self.state();
        Ok(Some(match state.catalog.locate(self.objects(), key)? {
            Target::File => PackKind::Files,
            Target::Chunk { array, .. } => PackKind::Array(state.catalog.manifest(array)?.id),
            Target::Outside { array } => return Err(state.outside(self.objects(), array)),
        }))
    }

    pub(super) fn set(&self, key: &str, bytes: &[u8]) -> Result<()> {
        match self.pack_kind(key)? {
            None => self.set_document(key, bytes),
            Some(PackKind::Files) if split(key).1.starts_with(".z") => {
                self.insert(key, self.document(bytes, None)?)
            }
            Some(pack_kind) => self.insert(key, self.objects().put(pack_kind, bytes)?),
        }
    }

    /// The key is looked up anew, as the array may have changed while the bytes were being stored.
    pub(super) fn insert(&self, key: &str, value: Value) -> Result<()> {
        self.writing()?.edit(self.objects(), key, Some(value))
    }

    pub(super) fn remove(&self, key: &str) -> Result<()> {
        self.check_key(key)?;
        let mut state = self.writing()?;
        let path = split(key).0;
        // Chunks mean nothing without their array, and there may be millions to keep otherwise.
        if state.catalog.arrays.get(path).is_some_and(|manifest| manifest.document_key(path) == key) {
            let other = self.other_document(&state.catalog, key)?;
            match other {
                Some(metadata) => state.hand_over(self.objects(), path, metadata)?,
                None => drop(state.catalog.arrays.remove(path)),
            }
            state.changes.claim(path);
        }
        state.edit(self.objects(), key, None)
    }
}

impl State {
    pub(super) fn edit(&mut self, objects: &Objects, key: &str, value: Option<Value>) -> Result<()> {
        match self.catalog.locate(objects, key)? {
            Target::File => self.edit_file(key, value),
            Target::Outside { .. } if value.is_none() => {}
            Target::Outside { array } => return Err(self.outside(objects, array)),
            Target::Chunk { array, point } => {
                if self.edit_bytes > self.edit_budget() {
                    self.catalog.spill(objects)?;
                    self.edit_bytes = 0;
                }
                self.depend_on(value.as_ref());
                self.changes.touch_chunks(array, tree::Bounds::point(&point));
                let manifest = self.catalog.manifest_mut(array)?;
                let before = manifest.edit_bytes();
                manifest.set(point, value);
                self.edit_bytes += manifest.edit_bytes() - before;
            }
        }
        Ok(())
    }

    pub(super) fn edit_file(&mut self, key: &str, value: Option<Value>) {
        self.depend_on(value.as_ref());
        self.changes.files.insert(key.to_owned());
        match value {
            Some(value) => self.catalog.files.insert(key.to_owned(), value),
            None => self.catalog.files.remove(key),
        };
    }

    /// A write that began before the last commit has an object that is older than the session.
    fn depend_on(&mut self, value: Option<&Value>) {
        self.epoch = value.and_then(Value::object).map_or(self.epoch, |object| object.epoch.min(self.epoch));
    }

    fn outside(&self, objects: &Objects, array: &str) -> crate::Error {
        match self.catalog.metadata(objects, array) {
            Ok(metadata) => invalid!(
                "this chunk lies outside its array, whose shape is now {:?}; open the array again, or resize it first",
                metadata.shape()
            ),
            Err(error) => error,
        }
    }
}
