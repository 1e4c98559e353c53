//! Removing trees of folders.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use super::entry::{DRAFT_PREFIX, present};
use super::sys;
use crate::workers::Pipeline;

/// These threads mostly wait for the disk or a file server, so the cores don't bound them.
pub(super) const MAX_THREADS: usize = 8;

/// Entries of one folder, a subfolder counting as 16, past which threads pay for their start.
const PARALLEL_WEIGHT: usize = 256;

/// A loop on about so many threads that wait for the disk.
pub(super) fn waiting_threads(wanted: usize) -> Pipeline {
    let threads = if wanted > 1 { MAX_THREADS } else { 1 };
    Pipeline::new(threads, threads)
}

/// Removes the drafts in a folder and below it. Links are not followed.
pub(super) fn remove_drafts(path: PathBuf) -> io::Result<()> {
    let mut folders = vec![path];
    while let Some(folder) = folders.pop() {
        for entry in present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
                remove_entry(&entry, remove_folder)?;
            } else if present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Renames a file or a folder. A folder without objects is nothing to a store, so one that is in the way goes.
pub(super) fn rename_over(from: &Path, to: &Path) -> io::Result<()> {
    match sys::rename(from, to) {
        Err(_) if from.exists() && to.is_dir() && remove_if_vacant(to)? => sys::rename(from, to),
        outcome => outcome,
    }
}

/// Removes a folder if it holds only drafts and other such folders, and tells whether it did.
fn remove_if_vacant(path: &Path) -> io::Result<bool> {
    let (mut folders, mut drafts, mut next) = (vec![path.to_owned()], Vec::new(), 0);
    while let Some(folder) = folders.get(next) {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
                drafts.push(entry);
            } else if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else {
                return Ok(false);
            }
        }
        next += 1;
    }
    if path.is_symlink() {
        return remove_folder(path).map(|()| true);
    }
    drafts.iter().try_for_each(|draft| remove_entry(draft, remove_folder))?;
    // This fails on an object that has come meanwhile.
    folders.iter().rev().try_for_each(fs::remove_dir).map(|()| true)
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
    waiting_threads(MAX_THREADS).run(all, |entry, _| remove_entry(&entry?, |path| fs::remove_dir_all(path)))
}

pub(super) fn remove_entry(entry: &DirEntry, remove_folder: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let path = entry.path();
    let removed = (entry.file_type()).and_then(|kind| {
        if kind.is_file() || !path.is_dir() { fs::remove_file(&path) } else { remove_folder(&path) }
    });
    present(removed).map(drop)
}
