//! Writing files so that a reader never sees half of one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{DRAFT_PREFIX, LocalStore};
use crate::store::key::already_exists;
use crate::store::{ObjectWriter, PutMode, Store, StoreError, StoreErrorKind, StoreResult};

/// A file being written. Dropping it removes the file.
pub(super) struct Draft {
    path: TempPath,
    /// The name to take when it is complete; `None` if it is written in place.
    target: Option<PathBuf>,
    mode: PutMode,
    len: u64,
}

impl Draft {
    pub(super) fn start(store: &LocalStore, key: &str, mode: PutMode, bytes: &[u8]) -> StoreResult<Self> {
        let target = store.file(key)?;
        if key.rsplit('/').next().is_some_and(|name| name.starts_with(DRAFT_PREFIX)) {
            let message = format!("names that start with `{DRAFT_PREFIX}` are reserved; choose another");
            return Err(StoreError::new(StoreErrorKind::Invalid, store.describe(key), message));
        }
        let started = Self::create(store, target, mode)
            .and_then(|(mut draft, file)| draft.write(store, file, bytes).map(|()| draft));
        started.map_err(|error| store.failed("write", key, error))
    }

    fn create(store: &LocalStore, target: PathBuf, mode: PutMode) -> io::Result<(Self, File)> {
        if mode == PutMode::Unpublished {
            match create_file(store, &target) {
                Ok(file) => {
                    return Ok((
                        Self { path: TempPath::try_from_path(target)?, target: None, mode, len: 0 },
                        file,
                    ));
                }
                // Writing over it in place would also change whatever it is linked to.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        let folder = target.parent().unwrap_or(&store.root);
        let (file, path) = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .rand_bytes(12)
            .make_in(folder, |path| create_file(store, path))?
            .into_parts();
        Ok((Self { path, target: Some(target), mode, len: 0 }, file))
    }

    fn write(&mut self, store: &LocalStore, mut file: File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)?;
        let before = self.len;
        self.len += bytes.len() as u64;
        store.durability.file_grew(&file, before, self.len);
        Ok(())
    }

    pub(super) fn publish(self, store: &LocalStore, key: &str) -> StoreResult<()> {
        let mode = self.mode;
        self.take_name(store).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if mode == PutMode::Create => already_exists(store.describe(key)),
            _ => store.failed("write", key, error),
        })
    }

    fn take_name(self, store: &LocalStore) -> io::Result<()> {
        match self.target {
            None => store.durability.file_written(self.path.keep()?, self.len),
            Some(target) if self.mode == PutMode::Create => {
                // A name that outlived its content in a power cut could never be created again.
                store.durability.sync_now(&self.path)?;
                self.path.persist_noclobber(&target)?;
                store.durability.entry_changed(&target)
            }
            Some(target) => {
                self.path.persist(&target)?;
                store.durability.file_written(target, self.len)
            }
        }
    }
}

/// Creates a file, and its folders only once they prove to be missing.
fn create_file(store: &LocalStore, path: &Path) -> io::Result<File> {
    with_parent(store, path, &|| File::create_new(path))
}

fn with_parent<T>(store: &LocalStore, path: &Path, make: &dyn Fn() -> io::Result<T>) -> io::Result<T> {
    match (make(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            match with_parent(store, parent, &|| fs::create_dir(parent)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => store.durability.entry_changed(parent)?,
            }
            make()
        }
        (made, _) => made,
    }
}

/// Opens the file for each append, so that thousands of writers need no descriptors.
pub(super) struct FileWriter<'a> {
    store: &'a LocalStore,
    key: String,
    mode: PutMode,
    state: State,
}

enum State {
    Empty,
    Writing(Draft),
    Failed,
}

impl<'a> FileWriter<'a> {
    pub(super) fn new(store: &'a LocalStore, key: &str, mode: PutMode) -> Self {
        Self { store, key: key.to_owned(), mode, state: State::Empty }
    }

    /// Takes the draft with `bytes` added. After a failure part of them may be there, so it is dropped.
    fn extended(&mut self, bytes: &[u8]) -> StoreResult<Draft> {
        let extended = match std::mem::replace(&mut self.state, State::Failed) {
            State::Empty => return Draft::start(self.store, &self.key, self.mode, bytes),
            State::Writing(draft) if bytes.is_empty() => Ok(draft),
            State::Writing(mut draft) => (OpenOptions::new().append(true).open(&draft.path))
                .and_then(|file| draft.write(self.store, file, bytes))
                .map(|()| draft),
            State::Failed => Err(io::Error::other("an earlier piece failed")),
        };
        extended.map_err(|error| self.store.failed("write", &self.key, error))
    }
}

impl ObjectWriter for FileWriter<'_> {
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()> {
        self.state = State::Writing(self.extended(bytes)?);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> StoreResult<()> {
        self.extended(&[])?.publish(self.store, &self.key)
    }
}
