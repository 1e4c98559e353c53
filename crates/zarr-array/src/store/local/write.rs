//! Writing files so that a reader never sees half of one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{PathPersistError, TempPath};

use super::entry::{DRAFT_PREFIX, LOCK_PREFIX, present};
use super::root::LocalStore;
use super::{sys, tree};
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
        let (target, name) = (store.file(key)?, key.rsplit('/').next().unwrap_or(key));
        if let Some(start) = [DRAFT_PREFIX, LOCK_PREFIX].into_iter().find(|start| name.starts_with(start)) {
            let message = format!("names that start with `{start}` are reserved; choose another");
            return Err(StoreError::new(StoreErrorKind::Invalid, store.describe(key), message));
        }
        let started = Self::create(store, target, mode)
            .and_then(|(mut draft, file)| draft.write(store, file, bytes).map(|()| draft));
        started.map_err(|error| store.failed("write", key, error))
    }

    fn create(store: &LocalStore, target: PathBuf, mode: PutMode) -> io::Result<(Self, File)> {
        if mode == PutMode::Unpublished && store.fence.is_none() {
            match create_file(store, &target) {
                Ok(file) => {
                    let path = TempPath::try_from_path(target)?;
                    return Ok((Self { path, target: None, mode, len: 0 }, file));
                }
                // Writing over it in place would also change whatever it is linked to.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        let draft = match &store.fence {
            Some(fence) => draft_names().make_in(fence, |path| File::create_new(path))?,
            None => draft_names()
                .make_in(target.parent().unwrap_or(&store.root), |path| create_file(store, path))?,
        };
        let (file, path) = draft.into_parts();
        Ok((Self { path, target: Some(target), mode, len: 0 }, file))
    }

    fn write(&mut self, store: &LocalStore, mut file: File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)?;
        let before = self.len;
        self.len += bytes.len() as u64;
        store.durability.file_grew(&file, before, self.len);
        sys::close(file)
    }

    pub(super) fn publish(self, store: &LocalStore, key: &str) -> StoreResult<()> {
        let mode = self.mode;
        self.take_name(store).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if mode == PutMode::Create => already_exists(store.describe(key)),
            _ => store.failed("write", key, error),
        })
    }

    fn take_name(self, store: &LocalStore) -> io::Result<()> {
        let Self { path, target, mode, len } = self;
        let Some(target) = target else { return store.durability.file_written(path.keep()?, len) };
        if mode == PutMode::Create {
            // A name that outlived its content in a power cut could never be created again.
            store.durability.before_rename(&path)?;
            rename_to_new(store, path, &target)?;
            return store.durability.entry_changed(&target);
        }
        if store.fence.is_none() {
            rename_over(path, &target)?;
        } else if let Err(PathPersistError { error, path }) = rename_to_new(store, path, &target) {
            // What is there may be synced and counted on, so a power cut must not leave less in its place.
            store.durability.before_rename(&path)?;
            match error.kind() {
                io::ErrorKind::CrossesDevices => copy_across(store, &path, &target)?,
                _ => rename_over(path, &target)?,
            }
        }
        store.durability.file_written(target, len)
    }
}

fn draft_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).rand_bytes(12);
    builder
}

/// Gives a draft a name, in place of any file that has it. On Windows, `TempPath::persist` fails if that is open.
fn rename_over(draft: TempPath, target: &Path) -> io::Result<()> {
    let draft = draft.keep()?;
    tree::rename_over(&draft, target).inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Gives a draft a name that nothing has yet. Missing folders are made, unless the draft is gone too.
fn rename_to_new(store: &LocalStore, draft: TempPath, target: &Path) -> Result<(), PathPersistError> {
    match (draft.persist_noclobber(target), target.parent()) {
        (Err(PathPersistError { error, path }), Some(folder))
            if error.kind() == io::ErrorKind::NotFound && path.exists() =>
        {
            match make_folder(store, folder) {
                Ok(()) => path.persist_noclobber(target),
                Err(error) => Err(PathPersistError { error, path }),
            }
        }
        (outcome, _) => outcome,
    }
}

/// For a target that a link has put on another disk than the fence, where no rename reaches.
fn copy_across(store: &LocalStore, draft: &Path, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(&store.root);
    let mut copy = draft_names().make_in(folder, |path| create_file(store, path))?;
    io::copy(&mut File::open(draft)?, &mut copy)?;
    store.durability.before_rename(copy.path())?;
    // This fails if the fence has gone meanwhile.
    fs::remove_file(draft)?;
    rename_over(copy.into_temp_path(), target)
}

/// Removes a file or a folder by way of the fence, and so only while that is there. `None` if it is absent.
pub(super) fn remove_through(fence: &Path, path: &Path) -> io::Result<Option<()>> {
    let bin = draft_names().tempdir_in(fence)?;
    match sys::rename(path, &bin.path().join("removed")) {
        Ok(()) => tree::remove_folder(bin.path()).map(Some),
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices && path.is_dir() => {
            tree::remove_folder(path).map(Some)
        }
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => present(fs::remove_file(path)),
        Err(error) if bin.path().exists() => present(Err(error)),
        Err(error) => Err(error),
    }
}

/// Creates a file, and its folders only once they prove to be missing.
fn create_file(store: &LocalStore, path: &Path) -> io::Result<File> {
    with_parent(store, path, &|| File::create_new(path))
}

pub(super) fn with_parent<T>(
    store: &LocalStore,
    path: &Path,
    make: &dyn Fn() -> io::Result<T>,
) -> io::Result<T> {
    match (make(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            make_folder(store, parent)?;
            make()
        }
        (made, _) => made,
    }
}

fn make_folder(store: &LocalStore, folder: &Path) -> io::Result<()> {
    match with_parent(store, folder, &|| fs::create_dir(folder)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => store.durability.entry_changed(folder),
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
