//! Listing trees of folders.

use std::fs::{self, DirEntry};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::{io, mem, thread};

use super::entry::{DRAFT_PREFIX, LOCK_PREFIX, info, present};
use super::root::LocalStore;
use super::tree::waiting_threads;
use crate::store::key::stem;
use crate::store::{ObjectInfo, StoreResult};
use crate::workers::lock;

/// From so many folders side by side, threads pay for their start.
const MANY_FOLDERS: usize = 16;
/// Objects that a thread hands over at a time.
const PAGE: usize = 256;

/// A folder that is still to be read.
struct Folder {
    key: String,
    /// The real places from which links led to it.
    trail: Vec<PathBuf>,
}

impl Folder {
    fn new(key: &str) -> Self {
        Self { key: key.to_owned(), trail: Vec::new() }
    }

    /// Calls `visit` on each object, and adds each folder to `below`. Drafts and locks are left out. A link
    /// that is broken counts as an object, so that reading it reports the fault.
    fn scan(
        &self,
        store: &LocalStore,
        below: &mut Vec<Self>,
        mut visit: impl FnMut(&str, &DirEntry) -> io::Result<ControlFlow<()>>,
    ) -> StoreResult<ControlFlow<()>> {
        let failed = |error| store.failed("list", &self.key, error);
        let mut key = stem(&self.key);
        let stem_len = key.len();
        let entries = present(fs::read_dir(store.folder(&self.key)?)).map_err(failed)?;
        for entry in entries.into_iter().flatten() {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name();
            // No key can spell a name that isn't UTF-8.
            let Some(name) = name.to_str() else { continue };
            if name.starts_with(DRAFT_PREFIX) || name.starts_with(LOCK_PREFIX) {
                continue;
            }
            let Some(kind) = present(entry.file_type()).map_err(failed)? else { continue };
            key.truncate(stem_len);
            key.push_str(name);
            if kind.is_dir() {
                below.push(Self { key: key.clone(), trail: self.trail.clone() });
            } else if kind.is_symlink() && entry.path().is_dir() {
                below.extend(self.follow(store, &key));
            } else if visit(&key, &entry).map_err(failed)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The folder behind the link at `key`, or `None` if that leads back to where the walk has been.
    fn follow(&self, store: &LocalStore, key: &str) -> Option<Self> {
        let link = store.locate(key);
        let (target, from) = (fs::canonicalize(&link).ok()?, fs::canonicalize(link.parent()?).ok()?);
        let trail = [&self.trail[..], &[from]].concat();
        let is_loop = trail.iter().any(|place| place.starts_with(&target));
        (!is_loop).then(|| Self { key: key.to_owned(), trail })
    }

    /// As [`scan`](Self::scan), with each object's size and age.
    fn scan_with_info(
        &self,
        store: &LocalStore,
        below: &mut Vec<Self>,
        mut visit: impl FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<ControlFlow<()>> {
        self.scan(store, below, |key, entry| {
            let Some(mut found) = present(entry.metadata())? else { return Ok(ControlFlow::Continue(())) };
            if found.is_symlink() {
                found = fs::metadata(entry.path()).unwrap_or(found);
            }
            Ok(visit(key, info(&found)))
        })
    }
}

pub(super) fn keys(
    store: &LocalStore,
    prefix: &str,
    visit: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> StoreResult<()> {
    let mut folders = vec![Folder::new(prefix)];
    while let Some(folder) = folders.pop() {
        if folder.scan(store, &mut folders, |key, _| Ok(visit(key)))?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Each object takes a system call, which on a file server is a round trip. So folders are read side by side.
pub(super) fn keys_with_info(
    store: &LocalStore,
    prefix: &str,
    visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
) -> StoreResult<()> {
    let mut folders = vec![Folder::new(prefix)];
    loop {
        let flow = if folders.len() >= MANY_FOLDERS {
            scan_side_by_side(store, &mut folders, visit)?
        } else if let Some(folder) = folders.pop() {
            folder.scan_with_info(store, &mut folders, &mut *visit)?
        } else {
            ControlFlow::Break(())
        };
        if flow.is_break() {
            return Ok(());
        }
    }
}

/// Scans all of `folders`, and leaves those below them in their place.
fn scan_side_by_side(
    store: &LocalStore,
    folders: &mut Vec<Folder>,
    visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
) -> StoreResult<ControlFlow<()>> {
    let (level, below) = (mem::take(folders), Mutex::new(folders));
    let (sender, pages) = mpsc::sync_channel::<Vec<(String, ObjectInfo)>>(16);
    // The error is `None` once the visitor has had enough, and takes no more pages.
    let scan_all = move || {
        waiting_threads(level.len()).run(level.iter(), |folder, _| {
            let (mut page, mut found) = (Vec::new(), Vec::new());
            let flow = folder.scan_with_info(store, &mut found, |key, info| {
                page.push((key.to_owned(), info));
                let is_refused = page.len() == PAGE && sender.send(mem::take(&mut page)).is_err();
                if is_refused { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if flow.map_err(Some)?.is_break() || !page.is_empty() && sender.send(page).is_err() {
                return Err(None);
            }
            lock(&below).append(&mut found);
            Ok(())
        })
    };
    thread::scope(|scope| {
        let scanner = thread::Builder::new().spawn_scoped(scope, scan_all);
        let scanner = scanner.map_err(|error| store.failed("list", "", error))?;
        let flow = pages.into_iter().flatten().try_for_each(|(key, info)| visit(&key, info));
        match scanner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Err(Some(error)) => Err(error),
            _ => Ok(flow),
        }
    })
}

/// Calls `visit` with the name of each object in one folder, and gives the names of its folders, sorted.
pub(super) fn names(
    store: &LocalStore,
    prefix: &str,
    mut visit: impl FnMut(&str),
) -> StoreResult<Vec<String>> {
    let (mut names, mut folders, stem_len) = (Vec::new(), Vec::new(), stem(prefix).len());
    let _ = Folder::new(prefix).scan(store, &mut folders, |key, _| {
        visit(&key[stem_len..]);
        Ok(ControlFlow::Continue(()))
    })?;
    for folder in folders {
        // As in an object store, a folder exists only through its keys. An unreadable one may have some.
        let mut is_occupied = false;
        let listed = keys(store, &folder.key, &mut |_| {
            is_occupied = true;
            ControlFlow::Break(())
        });
        if is_occupied || listed.is_err() {
            names.push(folder.key[stem_len..].to_owned());
        }
    }
    names.sort();
    Ok(names)
}
