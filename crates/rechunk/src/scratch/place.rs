//! Which store and folder scratch goes to.

use std::path::Path;
use std::sync::Arc;

use zarr_array::store::{LocalStore, Store, join_key};

use crate::Result;

/// The folder of a store that is a plain local one.
fn local_folder(store: &dyn Store, path: &str) -> Option<String> {
    store.canonical(path).filter(|place| !store.is_versioned() && Path::new(place).is_absolute())
}

#[derive(Debug, Clone)]
pub(crate) struct ScratchPlace {
    /// Inside a target, its root is the target's.
    pub(crate) store: Arc<dyn Store>,
    pub(crate) is_in_target: bool,
    /// Whether other machines may reach it, as far as can be told.
    pub(crate) is_shared: bool,
}

impl ScratchPlace {
    pub(super) const PREFIX: &str = "zgrid-scratch-";

    /// A local target's own disk is the default, as the temporary folder is often small, or in memory. It
    /// gets a store of its own, so that syncing the target leaves scratch in the page cache.
    pub(crate) fn new(chosen: Option<Arc<dyn Store>>, target: &dyn Store, path: &str) -> Self {
        let local = |folder: &Path| Arc::new(LocalStore::new(folder));
        match (chosen, local_folder(target, path)) {
            (Some(store), _) => Self { store, is_in_target: false, is_shared: true },
            (None, Some(folder)) => {
                Self { store: local(folder.as_ref()), is_in_target: true, is_shared: true }
            }
            (None, None) => {
                Self { store: local(&std::env::temp_dir()), is_in_target: false, is_shared: false }
            }
        }
    }

    /// The most to put there. On the target's disk, the target needs room too.
    pub(crate) fn room(&self) -> u64 {
        let share = |free: u64| if self.is_in_target { free / 2 } else { free - free / 10 };
        self.store.free_space().map_or(u64::MAX, share)
    }

    /// Its folder, if it is a local one.
    pub(crate) fn local_folder(&self) -> Option<String> {
        local_folder(&*self.store, "")
    }

    /// The local folder that holds the folders of jobs, unless they are in their targets.
    pub(crate) fn parent(&self) -> Option<String> {
        self.local_folder().filter(|_| !self.is_in_target)
    }

    /// The name of a job's folder.
    pub(crate) fn folder(job: u64) -> String {
        format!("{}{job:016x}", Self::PREFIX)
    }

    /// The name of the folder of one band.
    pub(crate) fn band(job_folder: &str, array: usize, band: u128) -> String {
        join_key(job_folder, &format!("{array}-{band}"))
    }

    /// Deletes a job's scratch outside its target: here, and where its record says that it was.
    pub(crate) fn delete(&self, job: u64, recorded_parent: Option<&str>) -> Result<()> {
        if !self.is_in_target {
            self.store.delete_prefix(&Self::folder(job))?;
        }
        if let Some(parent) = recorded_parent {
            LocalStore::new(parent).delete_prefix(&Self::folder(job))?;
        }
        Ok(())
    }
}
