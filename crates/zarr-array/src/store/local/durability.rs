//! Remembering what a store wrote, in bounded memory, so that a sync flushes little else.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::entry::present;
use super::{flush, sys, tree};

/// Paths remembered between syncs. Past this, only their file systems are.
const MAX_PATHS: usize = 4096;

/// Each flush of a file costs a round trip to the disk, about as long as writing this much. Flushing the
/// whole file system costs one, but also writes other programs' data, and scratch that would never
/// have reached the disk.
const LARGE_FILE: u64 = 512 << 10;

/// So many round trips are cheap whatever the files' sizes.
const FEW_PATHS: usize = 128;

pub(super) struct Durability {
    enabled: bool,
    sync_expected: AtomicBool,
    pending: Mutex<Pending>,
    /// Held through a sync, so that a second one can't return while the first has its files in hand.
    /// It keeps the first failure: the kernel reports lost pages only once, so no later sync may succeed.
    failure: Mutex<Option<(io::ErrorKind, String)>>,
}

#[derive(Default)]
struct Pending {
    files: Vec<PathBuf>,
    bytes: u64,
    folders: HashSet<OsString>,
    /// File systems to flush whole, each with an open folder on it.
    volumes: HashMap<u64, File>,
    /// Some folders known to lie on `volumes`, to save asking again.
    covered: HashSet<OsString>,
}

impl Durability {
    pub(super) fn new(enabled: bool) -> Self {
        Self { enabled, sync_expected: false.into(), pending: Mutex::default(), failure: Mutex::default() }
    }

    pub(super) fn expect_sync(&self) {
        self.sync_expected.store(self.enabled, Ordering::Relaxed);
    }

    /// Lets the disk work while the caller computes, if it will have to in the end.
    pub(super) fn file_grew(&self, file: &File, from: u64, to: u64) {
        if from / LARGE_FILE != to / LARGE_FILE && self.sync_expected.load(Ordering::Relaxed) {
            sys::start_writeback(file);
        }
    }

    /// Makes sure that a name which the file gets next can't outlive its content.
    pub(super) fn before_rename(&self, path: &Path) -> io::Result<()> {
        if self.enabled { flush::before_rename(path) } else { Ok(()) }
    }

    pub(super) fn file_written(&self, path: PathBuf, len: u64) -> io::Result<()> {
        self.note(path.parent().unwrap_or(&path), Some((&path, len)))
    }

    /// Notes that the name `path` appeared or went.
    pub(super) fn entry_changed(&self, path: &Path) -> io::Result<()> {
        self.folder_changed(path.parent().unwrap_or(path))
    }

    /// Notes a move. Files that were written under the old name must have been synced before it.
    pub(super) fn renamed(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.entry_changed(from)?;
        self.entry_changed(to)
    }

    pub(super) fn folder_changed(&self, folder: &Path) -> io::Result<()> {
        self.note(folder, None)
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, folder: &Path, file: Option<(&Path, u64)>) -> io::Result<()> {
        if !self.enabled {
            return Ok(());
        }
        let mut pending = self.pending();
        let full = pending.files.len() + pending.folders.len() >= MAX_PATHS;
        if full && sys::CAN_SYNC_VOLUME {
            let covered = pending.covered.contains(folder.as_os_str());
            drop(pending);
            return if covered { Ok(()) } else { self.cover(folder) };
        }
        if !pending.folders.contains(folder.as_os_str()) {
            pending.folders.insert(folder.into());
        }
        if let Some((path, len)) = file {
            pending.files.push(path.to_owned());
            pending.bytes += len;
        }
        drop(pending);
        if full { self.sync() } else { Ok(()) }
    }

    /// Marks the folder's file system for flushing. A link may have put it on another than the root's.
    fn cover(&self, folder: &Path) -> io::Result<()> {
        let Some(found) = present(fs::metadata(folder))? else { return Ok(()) };
        let volume = sys::volume_id(&found);
        let mut pending = self.pending();
        if !pending.volumes.contains_key(&volume) {
            drop(pending);
            let Some(member) = present(File::open(folder))? else { return Ok(()) };
            pending = self.pending();
            pending.volumes.entry(volume).or_insert(member);
        }
        if pending.covered.len() >= MAX_PATHS {
            pending.covered.clear();
        }
        pending.covered.insert(folder.into());
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((kind, message)) = &*failure {
            return Err(io::Error::new(*kind, message.clone()));
        }
        let pending = std::mem::take(&mut *self.pending());
        pending.flush().inspect_err(|error| *failure = Some((error.kind(), error.to_string())))
    }
}

impl Pending {
    fn flush(mut self) -> io::Result<()> {
        let paths = self.files.len() + self.folders.len();
        let one_by_one =
            paths <= FEW_PATHS || self.bytes / LARGE_FILE >= self.files.len().max(paths / 4) as u64;
        let folders = self.folders.into_iter().map(PathBuf::from);
        if !sys::CAN_SYNC_VOLUME || (one_by_one && self.volumes.is_empty()) {
            // Flushes that wait together share a journal commit.
            let (all, batch) = (self.files.into_iter().chain(folders), flush::Batch::new());
            tree::waiting_threads(paths / 4).run(all, |path, _| present(batch.add(&path)).map(drop))?;
            return batch.finish();
        }
        for folder in folders {
            if let Some(found) = present(fs::metadata(&folder))?
                && !self.volumes.contains_key(&sys::volume_id(&found))
                && let Some(member) = present(File::open(&folder))?
            {
                self.volumes.insert(sys::volume_id(&found), member);
            }
        }
        self.volumes.values().try_for_each(sys::sync_volume)
    }
}
