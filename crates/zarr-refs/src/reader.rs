//! Small reads of a file's metadata, served from a few large ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hdf5_reader::{Storage, StorageBuffer};

use crate::fault::{Result, cut_off, too_large};
use crate::limits;
use crate::object::{Object, Pages, Pinned};

pub(crate) struct Reader<'a> {
    file: Pinned<'a>,
    pages: Arc<Pages>,
    size: u64,
    /// Where address 0 lies: after an HDF5 file's user block.
    base: u64,
    allowance: u64,
    spent: AtomicU64,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(object: &'a Object, pages: Arc<Pages>) -> Result<Self> {
        let file = object.pin()?;
        if object.known_size().is_none() {
            pages.get(0, &file)?;
        }
        let size = object.known_size().unwrap_or(0);
        Ok(Self {
            file,
            pages,
            size,
            base: 0,
            allowance: limits::header_bytes(size),
            spent: AtomicU64::new(0),
        })
    }

    pub(crate) fn with_base(self, base: u64) -> Self {
        Self { base, ..self }
    }

    /// The size of the whole file.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Counts bytes against the limit on what is read.
    pub(crate) fn spend(&self, len: u64) -> Result<()> {
        if self.spent.fetch_add(len, Ordering::Relaxed).saturating_add(len) > self.allowance {
            return Err(too_large!(
                "its header or a chunk index takes more than {} bytes to read, which is the limit; if the file is \
                 sound, split it or write it with larger chunks",
                self.allowance
            ));
        }
        Ok(())
    }

    /// Exactly `len` bytes.
    pub(crate) fn bytes(&self, address: u64, len: u64) -> Result<StorageBuffer> {
        let start = address.saturating_add(self.base);
        let end = start.saturating_add(len);
        if end > self.size {
            return Err(cut_off(self.size, end));
        }
        self.spend(len)?;
        let page_len = self.pages.page_len;
        let mut bytes = Vec::new();
        if len == 0 || len > page_len {
            self.file.read_exactly(start..end, &mut bytes)?;
            return Ok(StorageBuffer::from_vec(bytes));
        }
        let (page, within) = (self.pages.get(start / page_len, &self.file)?, (start % page_len) as usize);
        if within as u64 + len <= page_len {
            return Ok(StorageBuffer::from_shared_owner(page, within, len as usize)?);
        }
        let next = self.pages.get(start / page_len + 1, &self.file)?;
        bytes.extend(page.iter().skip(within).chain(next.iter()).take(len as usize));
        match bytes.len() as u64 == len {
            true => Ok(StorageBuffer::from_vec(bytes)),
            false => Err(cut_off(self.size, end)),
        }
    }

    /// As many of `len` bytes as there are.
    pub(crate) fn at_most(&self, address: u64, len: u64) -> Result<StorageBuffer> {
        self.bytes(address, len.min(self.len().saturating_sub(address)))
    }
}

impl Storage for Reader<'_> {
    fn len(&self) -> u64 {
        self.size.saturating_sub(self.base)
    }

    fn read_range(&self, offset: u64, len: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        self.bytes(offset, len as u64).map_err(|fault| std::io::Error::other(fault).into())
    }
}
