//! Reading files: open, size, read, close.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use super::entry::present;
use super::root::LocalStore;
use super::sys;
use crate::store::key::reserve;
use crate::store::{Advice, ByteRange, ObjectInfo, ObjectReader, Store, StoreResult};

pub(super) struct OpenFile {
    file: File,
    size: u64,
    modified: Option<SystemTime>,
}

impl OpenFile {
    /// `None` if nothing is there, or a folder is.
    pub(super) fn open(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = present(sys::open(path))? else { return Ok(None) };
        match file.metadata()? {
            found if found.is_file() => {
                Ok(Some(Self { file, size: found.len(), modified: found.modified().ok() }))
            }
            found if found.is_dir() => Ok(None),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    pub(super) fn read(
        &self,
        range: &ByteRange,
        out: &mut Vec<u8>,
        store: &LocalStore,
        key: &str,
    ) -> StoreResult<u64> {
        let span = range.resolve(self.size, || store.describe(key))?;
        let len = reserve(out, span.end - span.start, || store.describe(key))?;
        sys::append_at(&self.file, out, len, span.start).map_err(|error| store.failed("read", key, error))?;
        Ok(self.size)
    }

    pub(super) fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<u64> {
        let len = self.size.saturating_sub(offset).min(out.len() as u64) as usize;
        sys::read_exact_at(&self.file, &mut out[..len], offset)?;
        Ok(self.size)
    }

    #[cfg(target_os = "linux")]
    pub(super) fn advise(&self, range: Range<u64>, advice: Advice) {
        use rustix::fs::{Advice as Hint, fadvise};
        /// Linux cuts a longer request for read-ahead to the disk's largest transfer, which is rarely less.
        const AHEAD: u64 = 512 << 10;
        let (end, (hint, step)) = (
            range.end.min(self.size),
            match advice {
                Advice::Soon => (Hint::WillNeed, AHEAD),
                Advice::Done => (Hint::DontNeed, u64::MAX),
            },
        );
        for start in (range.start..end).step_by(step as usize) {
            let _ = fadvise(&self.file, start, std::num::NonZero::new(step.min(end - start)), hint);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn advise(&self, _: Range<u64>, _: Advice) {}
}

/// Keeps the file open from its first read, so a rename over it changes nothing.
pub(super) struct Pinned<'a> {
    store: &'a LocalStore,
    key: String,
    file: OnceLock<Option<OpenFile>>,
}

impl<'a> Pinned<'a> {
    pub(super) fn new(store: &'a LocalStore, key: &str) -> Self {
        Self { store, key: key.to_owned(), file: OnceLock::new() }
    }
}

impl ObjectReader for Pinned<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let opened = self.store.open(&self.key)?;
                self.file.get_or_init(|| opened)
            }
        };
        file.as_ref().map(|file| file.read(&range, out, self.store, &self.key)).transpose()
    }

    fn info(&self) -> Option<ObjectInfo> {
        self.file.get()?.as_ref().map(|file| ObjectInfo::new(file.size, file.modified))
    }
}

impl LocalStore {
    pub(super) fn open(&self, key: &str) -> StoreResult<Option<OpenFile>> {
        let path = self.file(key)?;
        let opened = OpenFile::open(&path).and_then(|file| match file {
            None => self.check_no_broken_link(&path).map(|()| None),
            file => Ok(file),
        });
        opened.map_err(|error| self.failed("read", key, error))
    }

    /// A file below a link to a disk that isn't mounted is not absent, though the system says so.
    fn check_no_broken_link(&self, missing: &Path) -> io::Result<()> {
        for folder in missing.ancestors().skip(1).take_while(|&folder| folder != self.root) {
            let Some(found) = present(fs::symlink_metadata(folder))? else { continue };
            if found.is_symlink() && present(fs::metadata(folder))?.is_none() {
                let name = folder.strip_prefix(&self.root).unwrap_or(folder).display();
                return Err(io::Error::other(format!(
                    "the folder {name} is a link whose target is missing; mount or restore that"
                )));
            }
            break;
        }
        Ok(())
    }
}
