//! A zip archive in another store, read in place.

mod archive;
mod directory;
mod member;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use self::archive::Archive;
use self::directory::{Directory, Member};
use self::member::{DEFLATED, INFLATE_MEMORY, MemberReader};
use super::key::{check_key, check_prefix, stem};
use super::{ByteRange, ObjectInfo, ObjectReader, Profile, Store, StoreResult, join_key};

/// The files in a zip archive, read only. Members may be stored or deflated, and the archive may be zip64.
///
/// A part of a stored member is read by range. A part of a deflated one costs inflating all that precedes it.
/// The archive's checksum is checked whenever all of a member has been read.
pub struct ZipStore {
    archive: Archive,
    directory: Directory,
    has_deflated: bool,
}

impl ZipStore {
    /// Reads the directory of the archive at `key`.
    ///
    /// # Errors
    /// If the archive is absent or damaged, or a name in it leads outside it.
    pub fn open(store: Arc<dyn Store>, key: &str) -> StoreResult<Self> {
        let (archive, directory) = Directory::read(store, key)?;
        let has_deflated = directory.under("").any(|(_, member)| member.method == DEFLATED);
        Ok(Self { archive, directory, has_deflated })
    }

    /// The prefix that a user means by `path`. Zipping a folder puts everything under that folder's name,
    /// which they may leave out.
    pub(super) fn find(&self, path: &str) -> String {
        let is_litter = |name: &str| name.starts_with("__MACOSX/") || name == ".DS_Store";
        let names = self.directory.under("").map(|(name, _)| name).filter(|name| !is_litter(name));
        let mut tops = names.map(|name| name.split_once('/').map(|(top, _)| top));
        let is_there = !path.is_empty() && self.directory.under(&stem(path)).next().is_some();
        match tops.next() {
            Some(Some(top)) if !is_there && tops.all(|other| other == Some(top)) => join_key(top, path),
            _ => path.to_owned(),
        }
    }

    fn member(&self, key: &str) -> StoreResult<Option<&Member>> {
        check_key(key, || self.describe(""))?;
        Ok(self.directory.get(key))
    }
}

impl fmt::Debug for ZipStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZipStore").field(&self.describe("")).finish()
    }
}

impl Store for ZipStore {
    fn describe(&self, key: &str) -> String {
        self.archive.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.reader(key)?.read(range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(MemberReader::new(&self.archive, key, self.member(key)?)))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        Ok(self.member(key)?.map(|member| ObjectInfo::new(member.len, None)))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        check_prefix(prefix, || self.describe(""))?;
        let _ = self.directory.under(&stem(prefix)).try_for_each(|(name, _)| visit(name));
        Ok(())
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&self.archive.store.canonical(&self.archive.key)?, key))
    }

    fn profile(&self) -> Profile {
        let mut profile = self.archive.store.profile();
        profile.fixed_bytes += self.directory.memory();
        if self.has_deflated {
            profile.request_buffer += INFLATE_MEMORY;
        }
        profile
    }
}
