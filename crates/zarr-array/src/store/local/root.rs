//! Where a local store is, and the path of each key.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::durability::Durability;
use crate::store::key::{FENCED_OUT, check_key, check_prefix};
use crate::store::{Store, StoreError, StoreErrorKind, StoreResult};

/// A folder in which each object is a file. The first write makes the folder.
///
/// ```
/// use zarr_array::store::{LocalStore, PutMode, Store};
///
/// let folder = tempfile::tempdir()?;
/// let store = LocalStore::new(folder.path().join("new.zarr"));
/// store.put("c/0/0", b"chunk", PutMode::Replace)?;
/// store.sync()?;
/// assert_eq!(std::fs::read(folder.path().join("new.zarr/c/0/0"))?, b"chunk");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LocalStore {
    /// Absolute, so that the store stays put when the working folder changes.
    pub(super) root: PathBuf,
    /// The root as the user wrote it, for messages.
    pub(super) shown: PathBuf,
    /// Shared with its views and with the stores above it, so that one sync serves them all.
    pub(super) durability: Arc<Durability>,
    /// In a fenced view, the folder in which every file is drafted.
    pub(super) fence: Option<PathBuf>,
}

impl LocalStore {
    /// The store at `path`. It touches nothing yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        // Collecting the components drops a trailing slash, which would make a link act as its target.
        let mut shown: PathBuf = path.as_ref().components().collect();
        if shown.as_os_str().is_empty() {
            shown.push(".");
        }
        let root = std::path::absolute(&shown).unwrap_or_else(|_| shown.clone());
        Self { root, shown, durability: Arc::new(Durability::new(true)), fence: None }
    }

    /// With `false`, nothing is ever forced to disk: for scratch data, or a disk that keeps its cache
    /// through a power cut.
    #[must_use]
    pub fn with_sync(self, sync: bool) -> Self {
        Self { durability: Arc::new(Durability::new(sync)), ..self }
    }

    /// The folder, as an absolute path.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn file(&self, key: &str) -> StoreResult<PathBuf> {
        check_key(key, || self.describe(""))?;
        Ok(self.locate(key))
    }

    pub(super) fn folder(&self, prefix: &str) -> StoreResult<PathBuf> {
        check_prefix(prefix, || self.describe(""))?;
        Ok(self.locate(prefix))
    }

    pub(super) fn locate(&self, key: &str) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + key.len() + 1);
        path.push(&self.root);
        if !key.is_empty() {
            path.push(key);
        }
        path
    }

    pub(super) fn failed(&self, verb: &str, key: &str, error: io::Error) -> StoreError {
        if self.fence.as_ref().is_some_and(|fence| !fence.exists()) {
            return StoreError::new(StoreErrorKind::Changed, self.describe(key), FENCED_OUT)
                .with_cause(error);
        }
        let is_broken_link = |path: &Path| path.is_symlink() && !path.exists();
        let cure = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free space, or use another disk",
            io::ErrorKind::ReadOnlyFilesystem => "; mount the disk for writing, or use another",
            io::ErrorKind::NotADirectory => "; a file stands where a folder is needed",
            io::ErrorKind::NotFound if self.locate(key).ancestors().any(is_broken_link) => {
                "; it lies behind a link whose target is missing, so mount or make that"
            }
            _ => "",
        };
        let kind = match error.kind() {
            io::ErrorKind::PermissionDenied => StoreErrorKind::Denied,
            _ => StoreErrorKind::Io,
        };
        StoreError::new(kind, self.describe(key), format!("can't {verb}: {error}{cure}")).with_cause(error)
    }
}

impl std::fmt::Debug for LocalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LocalStore").field(&self.root).finish()
    }
}
