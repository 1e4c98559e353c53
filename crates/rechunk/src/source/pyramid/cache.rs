//! Decoded chunks that wait in a file without a name, which the system removes however the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use zarr_array::driver::lock;
use zarr_meta::{ChunkGrid, Region};

use crate::plan::linear;
use crate::source::{ArraySource, ElementForm};
use crate::{Error, Result};

/// The most chunks that a cache lists in memory.
const MAX_CHUNKS: u128 = 1 << 24;

/// The cache of one array. It holds nothing outside a run.
#[derive(Debug)]
pub(super) struct ChunkCache {
    pub(super) grid: ChunkGrid,
    pub(super) item: usize,
    folder: Mutex<Option<PathBuf>>,
    current: Mutex<Option<Arc<CacheFile>>>,
}

/// The chunks of one version of the array.
#[derive(Debug)]
pub(super) struct CacheFile {
    version: u64,
    folder: PathBuf,
    counts: Vec<u64>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    file: File,
    len: u64,
    /// By each chunk's place in C order.
    entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Missing,
    /// The array stores nothing there.
    Fill,
    /// Its elements start at this byte, in C order and cut to the array.
    At(u64),
}

impl ChunkCache {
    pub(super) fn of(source: &dyn ArraySource) -> Result<Self> {
        let (grid, item) = (source.grid().clipped()?, ElementForm::of(source.metadata()).size());
        Ok(Self { grid, item, folder: Mutex::default(), current: Mutex::default() })
    }

    /// Its size when it is full. With too many chunks it is more than any disk has.
    pub(super) fn bytes(&self) -> u128 {
        if self.grid.chunk_count() > MAX_CHUNKS {
            return u128::MAX;
        }
        Region::whole(self.grid.shape()).element_count().saturating_mul(self.item as u128)
    }

    /// The memory of its list of chunks.
    pub(super) fn list_bytes(&self) -> u64 {
        let count = self.grid.chunk_count();
        if count > MAX_CHUNKS { 0 } else { count as u64 * size_of::<Entry>() as u64 }
    }

    pub(super) fn chunk_bytes(&self) -> u64 {
        self.grid.max_chunk_shape().into_iter().fold(self.item as u64, u64::saturating_mul)
    }

    pub(super) fn start(&self, folder: &Path) {
        *lock(&self.folder) = Some(folder.to_owned());
    }

    pub(super) fn end(&self) {
        *lock(&self.folder) = None;
        *lock(&self.current) = None;
    }

    /// The chunks of this version of the array; `None` outside a run.
    pub(super) fn open(&self, version: u64) -> Result<Option<Arc<CacheFile>>> {
        let Some(folder) = lock(&self.folder).clone() else { return Ok(None) };
        let mut current = lock(&self.current);
        if current.as_ref().is_none_or(|file| file.version != version) {
            let file = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
            let file = file.map_err(|cause| failed(&folder, &cause))?;
            let state =
                State { file, len: 0, entries: vec![Entry::Missing; self.grid.chunk_count() as usize] };
            let counts = self.grid.chunk_counts();
            *current = Some(Arc::new(CacheFile { version, folder, counts, state: Mutex::new(state) }));
        }
        Ok(current.clone())
    }
}

fn failed(folder: &Path, cause: &io::Error) -> Error {
    let message = format!(
        "{}: can't keep levels in scratch here ({cause}); choose another place with --scratch, or do without it \
         with --max-scratch 0",
        folder.display()
    );
    Error::Source(Box::new(io::Error::new(cause.kind(), message)))
}

impl CacheFile {
    fn place(&self, chunk: &[u64]) -> usize {
        linear(chunk.iter().copied().zip(self.counts.iter().copied())) as usize
    }

    pub(super) fn entry(&self, chunk: &[u64]) -> Entry {
        lock(&self.state).entries[self.place(chunk)]
    }

    /// Keeps a chunk, unless another worker has. `None` is a chunk of nothing but fill.
    pub(super) fn put(&self, chunk: &[u64], elements: Option<&[u8]>) -> Result<()> {
        let (place, mut state) = (self.place(chunk), lock(&self.state));
        let State { file, len, entries } = &mut *state;
        if entries[place] != Entry::Missing {
            return Ok(());
        }
        let Some(elements) = elements else {
            entries[place] = Entry::Fill;
            return Ok(());
        };
        let written = file.seek(SeekFrom::Start(*len)).and_then(|_| file.write_all(elements));
        written.map_err(|cause| failed(&self.folder, &cause))?;
        entries[place] = Entry::At(*len);
        *len += elements.len() as u64;
        Ok(())
    }

    /// Reads some bytes of the chunk that starts at `start` into their place in `chunk`.
    pub(super) fn read(&self, start: u64, bytes: Range<usize>, chunk: &mut [u8]) -> Result<()> {
        let file = &mut lock(&self.state).file;
        let found = file.seek(SeekFrom::Start(start + bytes.start as u64));
        found.and_then(|_| file.read_exact(&mut chunk[bytes])).map_err(|cause| failed(&self.folder, &cause))
    }
}
