//! One file in a store, and the reading of byte ranges from it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use zarr_array::driver::lock;
use zarr_array::store::{ByteRange, MemoryStore, ObjectReader, PutMode, Store, StoreError, StoreErrorKind};

use crate::References;
use crate::fault::{Fault, Result, cut_off, too_large};

/// A file in a store. Every read checks that it still has the size that it first had.
#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) key: String,
    /// Whether another file led here.
    pub(crate) is_referred: bool,
    size: OnceLock<u64>,
    /// What was read for the header, while the `File` lives. Small variables often lie within it.
    header: OnceLock<Weak<Pages>>,
}

impl Object {
    pub(crate) fn new(store: Arc<dyn Store>, key: &str) -> Arc<Self> {
        Arc::new(Self::unread(store, key.to_owned(), false))
    }

    /// The file at a location that another file names, if it is allowed.
    pub(crate) fn referred(location: &str, references: &References) -> Result<Arc<Self>> {
        let (store, key) = references.follow(location).map_err(|error| match error.kind() {
            // It is a fault of the variable that has the reference, and leaves the others readable.
            StoreErrorKind::Denied => Fault::File(error.kind(), error.message().to_owned()),
            _ => Fault::Store(error),
        })?;
        Ok(Arc::new(Self::unread(store, key, true)))
    }

    /// The file that `name` means, as this one names it.
    pub(crate) fn beside(&self, name: &str, references: &References) -> Result<Arc<Self>> {
        let place = self.place();
        let location = match place.rsplit_once('/') {
            Some((folder, _)) if !std::path::Path::new(name).is_absolute() && !name.contains("://") => {
                format!("{folder}/{}", name.trim_start_matches("./"))
            }
            _ => name.to_owned(),
        };
        Self::referred(&location, references)
    }

    fn unread(store: Arc<dyn Store>, key: String, is_referred: bool) -> Self {
        Self { store, key, is_referred, size: OnceLock::new(), header: OnceLock::new() }
    }

    /// Bytes that are already at hand, to be read like a file.
    pub(crate) fn inline(bytes: &[u8]) -> Result<Arc<Self>> {
        let store = MemoryStore::new();
        store.put("inline", bytes, PutMode::Replace)?;
        Ok(Self::new(Arc::new(store), "inline"))
    }

    pub(crate) fn place(&self) -> String {
        self.store.describe(&self.key)
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.store.profile().requests > 0
    }

    pub(crate) fn known_size(&self) -> Option<u64> {
        self.size.get().copied()
    }

    /// Pages for reading the header. A request costs about as much as half a megabyte does, and most files have
    /// all their metadata within that.
    pub(crate) fn header_pages(&self) -> Arc<Pages> {
        let pages = if self.is_remote() { Pages::new(512 << 10, 16) } else { Pages::new(32 << 10, 64) };
        let _ = self.header.set(Arc::downgrade(&pages));
        pages
    }

    /// Pages for reading a chunk index or strings: the header's if they are still there.
    pub(crate) fn pages(&self) -> Arc<Pages> {
        let fresh = || if self.is_remote() { Pages::new(256 << 10, 4) } else { Pages::new(8 << 10, 8) };
        self.header.get().and_then(Weak::upgrade).unwrap_or_else(fresh)
    }

    /// The most bytes between wanted ranges that one request may also fetch.
    pub(crate) fn spare_bytes(&self) -> u64 {
        if self.is_remote() { 1 << 20 } else { 64 << 10 }
    }

    /// Starts a series of reads from one version of the file.
    pub(crate) fn pin(&self) -> Result<Pinned<'_>> {
        Ok(Pinned { object: self, reader: self.store.reader(&self.key)? })
    }
}

pub(crate) struct Pinned<'a> {
    pub(crate) object: &'a Object,
    reader: Box<dyn ObjectReader + 'a>,
}

impl Pinned<'_> {
    /// Appends as much of `range` as there is, and returns the file's size.
    pub(crate) fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> Result<u64> {
        let failed = |kind, message: &str| StoreError::new(kind, self.object.place(), message).into();
        match self.reader.read(range, out)? {
            Some(size) if size == *self.object.size.get_or_init(|| size) => Ok(size),
            Some(_) => Err(failed(
                StoreErrorKind::Changed,
                "the file changed while it was being read; run again once its writer has finished",
            )),
            None => {
                Err(failed(StoreErrorKind::Corrupt, "there is no such file; restore it, or check the path"))
            }
        }
    }

    /// Appends all of `span`.
    pub(crate) fn read_exactly(&self, span: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let header = self.object.header.get().and_then(Weak::upgrade);
        if span.is_empty() || header.is_some_and(|pages| pages.copy(&span, out)) {
            return Ok(());
        }
        match self.read(ByteRange::Span(span.clone()), out)? {
            size if size < span.end => Err(cut_off(size, span.end)),
            _ => Ok(()),
        }
    }

    /// Appends the spans one after another. Those that lie close together, in rising order, share a request.
    pub(crate) fn read_spans(
        &self,
        spans: impl Iterator<Item = Range<u64>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (merge_gap, spare) = (self.object.store.profile().merge_gap, self.object.spare_bytes());
        let (mut request, mut wasted): (Vec<Range<u64>>, u64) = (Vec::new(), 0);
        for span in spans {
            match request.last_mut().map(|last| (span.start.checked_sub(last.end), last)) {
                Some((Some(0), last)) => last.end = span.end,
                Some((Some(gap), _)) if gap <= merge_gap && wasted + gap <= spare => {
                    wasted += gap;
                    request.push(span);
                }
                _ => {
                    self.read_as_one(&request, out)?;
                    request.clear();
                    request.push(span);
                    wasted = 0;
                }
            }
        }
        self.read_as_one(&request, out)
    }

    /// Reads from the first span to the last, and closes the gaps.
    fn read_as_one(&self, spans: &[Range<u64>], out: &mut Vec<u8>) -> Result<()> {
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return Ok(()) };
        let start = out.len();
        self.read_exactly(first.start..last.end, out)?;
        let position = |offset: u64| start + (offset - first.start) as usize;
        let mut end = position(first.end);
        for span in &spans[1..] {
            out.copy_within(position(span.start)..position(span.end), end);
            end += (span.end - span.start) as usize;
        }
        out.truncate(end);
        Ok(())
    }
}

/// Makes room for `len` more bytes, where the length came from a file.
pub(crate) fn reserve(out: &mut Vec<u8>, len: u64) -> Result<()> {
    match usize::try_from(len).is_ok_and(|len| out.try_reserve_exact(len).is_ok()) {
        true => Ok(()),
        false => Err(too_large!("{len} bytes don't fit in memory; read less at a time")),
    }
}

/// The most recently used pages of a file.
#[derive(Debug)]
pub(crate) struct Pages {
    pub(crate) page_len: u64,
    most: usize,
    /// Each with its number, the most recent first.
    kept: Mutex<VecDeque<(u64, Arc<Vec<u8>>)>>,
}

impl Pages {
    fn new(page_len: u64, most: usize) -> Arc<Self> {
        Arc::new(Self { page_len, most, kept: Mutex::default() })
    }

    fn kept(&self, number: u64) -> Option<Arc<Vec<u8>>> {
        let mut kept = lock(&self.kept);
        let position = kept.iter().position(|page| page.0 == number)?;
        let page = kept.remove(position)?;
        kept.push_front(page.clone());
        Some(page.1)
    }

    /// A page, which is short at the end of the file.
    pub(crate) fn get(&self, number: u64, file: &Pinned<'_>) -> Result<Arc<Vec<u8>>> {
        if let Some(page) = self.kept(number) {
            return Ok(page);
        }
        let (start, mut bytes) = (number * self.page_len, Vec::new());
        file.read(ByteRange::Span(start..start.saturating_add(self.page_len)), &mut bytes)?;
        let (page, mut kept) = (Arc::new(bytes), lock(&self.kept));
        kept.truncate(self.most - 1);
        kept.push_front((number, Arc::clone(&page)));
        Ok(page)
    }

    /// Appends `span` if one kept page holds all of it.
    fn copy(&self, span: &Range<u64>, out: &mut Vec<u8>) -> bool {
        let Some(page) = self.kept(span.start / self.page_len) else { return false };
        let rest = page.get((span.start % self.page_len) as usize..).unwrap_or_default();
        let bytes = usize::try_from(span.end - span.start).ok().and_then(|len| rest.get(..len));
        bytes.inspect(|bytes| out.extend_from_slice(bytes)).is_some()
    }
}
