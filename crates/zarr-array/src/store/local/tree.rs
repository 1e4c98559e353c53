//! Listing and removing trees of folders.

use std::fs::{self, DirEntry};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{io, thread};

use super::{DRAFT_PREFIX, LocalStore, present};
use crate::store::{DirListing, StoreResult, join_key};

/// These threads mostly wait for the disk or a file server, so the cores don't bound them.
const MAX_THREADS: usize = 8;

/// Entries of one folder, a subfolder counting as 16, past which threads pay for their start.
const PARALLEL_WEIGHT: usize = 256;

enum Kind {
    Object,
    Folder,
    LinkedFolder,
}

/// Calls `visit` on what a folder holds, but for drafts and for names that no key could spell.
fn scan(
    store: &LocalStore,
    prefix: &str,
    mut visit: impl FnMut(&str, Kind) -> ControlFlow<()>,
) -> StoreResult<ControlFlow<()>> {
    let failed = |error| store.failed("list", prefix, error);
    for entry in present(fs::read_dir(store.folder(prefix)?)).map_err(failed)?.into_iter().flatten() {
        let entry = entry.map_err(failed)?;
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| !name.starts_with(DRAFT_PREFIX)) else { continue };
        let kind = match present(entry.file_type()).map_err(failed)? {
            Some(kind) if kind.is_dir() => Kind::Folder,
            Some(kind) if kind.is_symlink() && entry.path().is_dir() => Kind::LinkedFolder,
            // A broken link is listed, so that reading it reports the fault.
            Some(_) => Kind::Object,
            None => continue,
        };
        if visit(name, kind).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

pub(super) fn list(
    store: &LocalStore,
    prefix: &str,
    visit: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> StoreResult<()> {
    // Each folder goes with the real places from which links led to it.
    let mut folders = vec![(prefix.to_owned(), Vec::new())];
    while let Some((folder, trail)) = folders.pop() {
        let mut key = crate::store::key::stem(&folder);
        let stem = key.len();
        let flow = scan(store, &folder, |name, kind| {
            key.truncate(stem);
            key.push_str(name);
            match kind {
                Kind::Object => return visit(&key),
                Kind::Folder => folders.push((key.clone(), trail.clone())),
                Kind::LinkedFolder => folders.extend(follow(store, &key, &trail).map(|t| (key.clone(), t))),
            }
            ControlFlow::Continue(())
        })?;
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

/// The trail after following the link at `key`, or `None` if it leads back to where the walk has been.
fn follow(store: &LocalStore, key: &str, trail: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let link = store.locate(key);
    let (target, from) = (fs::canonicalize(&link).ok()?, fs::canonicalize(link.parent()?).ok()?);
    let trail = [trail, &[from]].concat();
    (!trail.iter().any(|place| place.starts_with(&target))).then_some(trail)
}

pub(super) fn list_dir(store: &LocalStore, prefix: &str) -> StoreResult<DirListing> {
    let mut listing = DirListing::default();
    let _ = scan(store, prefix, |name, kind| {
        match kind {
            Kind::Object => listing.objects.push(name.to_owned()),
            Kind::LinkedFolder if follow(store, &join_key(prefix, name), &[]).is_none() => {}
            Kind::Folder | Kind::LinkedFolder => listing.folders.push(name.to_owned()),
        }
        ControlFlow::Continue(())
    })?;
    // As in an object store, a folder exists only through its keys. An unreadable one may have some.
    listing.folders.retain(|name| {
        let mut occupied = false;
        let listed = list(store, &join_key(prefix, name), &mut |_| {
            occupied = true;
            ControlFlow::Break(())
        });
        occupied || listed.is_err()
    });
    listing.objects.sort();
    listing.folders.sort();
    Ok(listing)
}

/// Removes the drafts in a folder and below it. Links are not followed.
pub(super) fn remove_drafts(path: PathBuf) -> io::Result<()> {
    let mut folders = vec![path];
    while let Some(folder) = folders.pop() {
        for entry in present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
                present(fs::remove_file(entry.path()))?;
            } else if present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Removes a folder and all in it. A link is removed, never followed.
pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    if !path.is_symlink() {
        empty_folder(path)?;
    }
    present(fs::remove_dir_all(path)).map(drop)
}

pub(super) fn empty_folder(path: &Path) -> io::Result<()> {
    let Some(mut entries) = present(fs::read_dir(path))? else { return Ok(()) };
    let (mut first, mut weight) = (Vec::new(), 0);
    while weight < PARALLEL_WEIGHT {
        let Some(entry) = entries.next().transpose()? else {
            return first.iter().try_for_each(|entry| remove_entry(entry, remove_folder));
        };
        weight += if entry.file_type().is_ok_and(|kind| kind.is_dir()) { 16 } else { 1 };
        first.push(entry);
    }
    let all = first.into_iter().map(Ok).chain(entries);
    in_parallel(all, MAX_THREADS, |entry| remove_entry(&entry?, |path| fs::remove_dir_all(path)))
}

fn remove_entry(entry: &DirEntry, remove_folder: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let path = entry.path();
    let removed = (entry.file_type()).and_then(|kind| {
        if kind.is_file() || !path.is_dir() { fs::remove_file(&path) } else { remove_folder(&path) }
    });
    present(removed).map(drop)
}

/// Runs `work` on every item, on up to `threads` threads that include the caller's.
pub(super) fn in_parallel<T>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let items = Mutex::new(items.fuse());
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || std::iter::from_fn(next).try_for_each(&work);
    thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(MAX_THREADS))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, drain).ok())
            .collect();
        helpers.into_iter().fold(drain(), |outcome, helper| {
            outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}
