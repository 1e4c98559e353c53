//! Which store and folder scratch goes to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use zarr_array::store::{LocalStore, Store, join_key};

use crate::Result;

/// The folder of a store that is a plain local one.
fn local_folder(store: &dyn Store, path: &str) -> Option<String> {
    store.canonical(path).filter(|place| !store.is_versioned() && Path::new(place).is_absolute())
}

/// Whether a folder is on a tmpfs or a ramfs, or will be once it is made.
#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    let found = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
    found.is_some_and(|found| matches!(found.f_type as u32, TMPFS | RAMFS))
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}

#[derive(Debug, Clone)]
pub(crate) struct ScratchPlace {
    /// Inside a target, its root is the target's.
    pub(crate) store: Arc<dyn Store>,
    pub(crate) is_in_target: bool,
    /// Whether other machines may reach it, as far as can be told.
    pub(crate) is_shared: bool,
    is_usable: bool,
}

impl ScratchPlace {
    pub(super) const PREFIX: &str = "zgrid-scratch-";

    /// A local target's own disk is the default, as the temporary folder is often small. It gets a store of its own,
    /// so that syncing the target leaves scratch in the page cache. A folder in memory is never chosen, as it would
    /// pass the memory limit.
    pub(crate) fn new(chosen: Option<Arc<dyn Store>>, target: &dyn Store, path: &str) -> Self {
        if let Some(store) = chosen {
            return Self { store, is_in_target: false, is_shared: true, is_usable: true };
        }
        let in_target = local_folder(target, path).map(PathBuf::from).filter(|folder| !is_in_memory(folder));
        let temporary =
            || [std::env::temp_dir(), "/var/tmp".into()].into_iter().find(|folder| !is_in_memory(folder));
        let (is_in_target, folder) = (in_target.is_some(), in_target.or_else(temporary));
        Self {
            is_usable: folder.is_some(),
            store: Arc::new(LocalStore::new(folder.unwrap_or_else(std::env::temp_dir))),
            is_in_target,
            is_shared: is_in_target,
        }
    }

    /// The most to put there, where the user has allowed `asked`. On the target's disk the target needs room too,
    /// unless the user has named a limit.
    pub(crate) fn room(&self, asked: u64) -> u64 {
        let is_shared = self.is_in_target && asked == u64::MAX;
        let share = |free: u64| if is_shared { free / 2 } else { free - free / 10 };
        if self.is_usable { self.store.free_space().map_or(u64::MAX, share).min(asked) } else { 0 }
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_memory_is_used_only_if_it_is_named() {
        let memory = Path::new("/dev/shm");
        assert!(is_in_memory(memory) && is_in_memory(&memory.join("not/made/yet")));
        let target = LocalStore::new(memory.join("target"));
        let found = ScratchPlace::new(None, &target, "");
        assert!(!found.is_in_target);
        assert!(found.room(1000) == 0 || !is_in_memory(Path::new(&found.local_folder().unwrap())));
        let named = ScratchPlace::new(Some(Arc::new(LocalStore::new(memory))), &target, "");
        assert_eq!(named.room(1000), 1000);
    }
}
