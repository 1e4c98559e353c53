//! A folder on a local or mounted disk, reached by plain system calls.

mod durability;
mod entry;
mod flush;
mod list;
mod lock;
mod read;
mod root;
mod sys;
mod tree;
mod write;

use std::ops::{ControlFlow, Range};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use self::entry::{DRAFT_PREFIX, LOCK_PREFIX, info, present};
use self::read::Pinned;
pub use self::root::LocalStore;
use self::write::{Draft, FileWriter};
use super::key::check_key;
use super::{
    Advice, ByteRange, DirListing, Lock, LockMode, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode,
    Store, StoreExt, StoreResult, join_key,
};

/// Copying this much from the page cache costs about what one more system call does.
const MERGE_GAP: u64 = 4096;

/// Links followed in one path before it counts as a loop, as in Linux.
const MAX_LINKS: u32 = 40;

impl Store for LocalStore {
    fn describe(&self, key: &str) -> String {
        let shown = self.shown.to_string_lossy();
        if shown.ends_with('/') { [&shown, key].concat() } else { join_key(&shown, key) }
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.open(key)?.map(|file| file.read(&range, out, self, key)).transpose()
    }

    fn read_into(&self, key: &str, offset: u64, out: &mut [u8]) -> StoreResult<Option<u64>> {
        let size = self.open(key)?.map(|file| file.read_into(offset, out)).transpose();
        size.map_err(|error| self.failed("read", key, error))
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        check_key(key, || self.describe(""))?;
        Ok(Box::new(Pinned::new(self, key)))
    }

    fn advise(&self, key: &str, range: Range<u64>, advice: Advice) {
        if cfg!(target_os = "linux")
            && let Ok(Some(file)) = self.open(key)
        {
            file.advise(range, advice);
        }
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        let found =
            present(fs::metadata(self.file(key)?)).map_err(|error| self.failed("read", key, error))?;
        Ok(found.filter(fs::Metadata::is_file).as_ref().map(info))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        Draft::start(self, key, mode, bytes)?.publish(self, key)
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        check_key(key, || self.describe(""))?;
        Ok(Box::new(FileWriter::new(self, key, mode)))
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        let path = self.file(key)?;
        let removed = match &self.fence {
            Some(fence) if !path.is_dir() => write::remove_through(fence, &path),
            _ => present(fs::remove_file(&path)),
        };
        match removed {
            Ok(Some(())) => self.durability.entry_changed(&path),
            Err(error) if !path.is_dir() => Err(error),
            _ => Ok(()),
        }
        .map_err(|error| self.failed("delete", key, error))
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        let path = self.folder(prefix)?;
        if !path.is_dir() {
            return Ok(());
        }
        let removed = if let Some(fence) = &self.fence {
            write::remove_through(fence, &path).and_then(|_| self.durability.entry_changed(&path))
        } else if prefix.is_empty() {
            // The root may be a link or a mount point. Then it is emptied, and stays.
            tree::empty_folder(&path).and_then(|()| match fs::remove_dir(&path) {
                Ok(()) => self.durability.entry_changed(&path),
                Err(_) => self.durability.folder_changed(&path),
            })
        } else {
            tree::remove_folder(&path).and_then(|()| self.durability.entry_changed(&path))
        };
        removed.map_err(|error| self.failed("delete", prefix, error))
    }

    fn discard_unfinished(&self, prefix: &str) -> StoreResult<()> {
        tree::remove_drafts(self.folder(prefix)?).map_err(|error| self.failed("clean up", prefix, error))
    }

    fn discard_unlisted(&self, folder: &str, start: &str) {
        let Ok(Ok(entries)) = self.folder(folder).map(fs::read_dir) else { return };
        for entry in entries.flatten() {
            let Ok(name) = entry.file_name().into_string() else { continue };
            let is_hollow =
                || entry.path().is_dir() && matches!(self.has_keys(&join_key(folder, &name)), Ok(false));
            if name.starts_with(DRAFT_PREFIX) || name.starts_with(start) && is_hollow() {
                let _ = tree::remove_entry(&entry, tree::remove_folder);
            }
        }
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        list::keys(self, prefix, visit)
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        list::keys_with_info(self, prefix, visit)
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        let mut objects = Vec::new();
        let folders = list::names(self, prefix, |name| objects.push(name.to_owned()))?;
        objects.sort();
        Ok(DirListing { objects, folders })
    }

    fn list_folders(&self, prefix: &str) -> StoreResult<Vec<String>> {
        list::names(self, prefix, |_| {})
    }

    fn expect_sync(&self) {
        self.durability.expect_sync();
    }

    fn sync(&self) -> StoreResult<()> {
        self.durability.sync().map_err(|error| self.failed("save to disk", "", error))
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn canonical(&self, key: &str) -> Option<String> {
        let path = resolve_links(&self.locate(key), &mut MAX_LINKS.clone());
        Some(path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
    }

    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        let name = self.root.file_name()?;
        let mut parent = Self { durability: self.durability.clone(), ..Self::new(self.root.parent()?) };
        if let Some(shown) = self.shown.parent().filter(|_| self.shown.file_name() == Some(name)) {
            parent.shown = shown.to_owned();
        }
        Some((Arc::new(parent), name.to_str()?.to_owned()))
    }

    fn free_space(&self) -> Option<u64> {
        self.root.ancestors().find_map(|folder| fs4::available_space(folder).ok())
    }

    fn profile(&self) -> Profile {
        Profile { merge_gap: MERGE_GAP, writer_buffer: 0, ..Profile::default() }
    }

    fn lock(&self, folder: &str, name: &str, mode: LockMode) -> StoreResult<Lock> {
        let path = self.folder(folder)?.join(format!("{LOCK_PREFIX}{name}"));
        lock::take(self, path, mode).map_err(|error| self.failed("write", folder, error))
    }

    fn fenced(&self, fence: &str) -> Option<Arc<dyn Store>> {
        let fence = Some(self.locate(fence).parent()?.to_owned());
        let (root, shown) = (self.root.clone(), self.shown.clone());
        Some(Arc::new(Self { root, shown, durability: self.durability.clone(), fence }))
    }

    fn can_rename(&self) -> bool {
        true
    }

    fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        let (old, new) = (self.file(from)?, self.file(to)?);
        let moved = match tree::rename_over(&old, &new) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            moved => moved.and_then(|()| self.durability.renamed(&old, &new)),
        };
        moved.map(|()| true).map_err(|error| self.failed("move", from, error))
    }
}

/// Where an absolute path leads, or will lead once its missing folders are made.
fn resolve_links(path: &Path, links_left: &mut u32) -> PathBuf {
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        let next = real.join(component);
        real = match (fs::canonicalize(&next), fs::read_link(&next)) {
            (Ok(found), _) if matches!(component, Component::Normal(_) | Component::RootDir) => found,
            (Err(_), Ok(target)) if *links_left > 0 => {
                *links_left -= 1;
                resolve_links(&real.join(target), links_left)
            }
            _ => next,
        };
    }
    real
}
