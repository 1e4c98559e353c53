//! Fetching boxes of chunks, with few requests and bounded memory.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use zarr_codecs::{ShardIndex, Sharding};

use super::{EncodedChunks, StoredArray, for_each_index, lock, open_file_limit};
use crate::store::{ByteRange, ObjectReader, StoreErrorKind};
use crate::{Error, Result};

/// Times that a shard may be replaced while one box is read from it.
const RETRIES: u32 = 8;

/// One version of a shard.
struct Shard<'a> {
    reader: Box<dyn ObjectReader + 'a>,
    index: ShardIndex,
    _file: Option<OpenFile>,
}

/// Counts a local shard that is open, among all the readers of the process.
struct OpenFile;

static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

impl OpenFile {
    fn count() -> Self {
        OPEN_FILES.fetch_add(1, Ordering::Relaxed);
        Self
    }

    /// Whether shards have their quarter of the files that the process may open.
    fn are_many() -> bool {
        static MOST: LazyLock<usize> = LazyLock::new(|| open_file_limit() / 4);
        OPEN_FILES.load(Ordering::Relaxed) >= *MOST
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Empty until its first user has fetched the index, which the others wait for. Then `None` if absent.
type Entry<'a> = Arc<Mutex<Option<Option<Arc<Shard<'a>>>>>>;

/// Fetches chunks during one operation. It keeps shard indexes, so it must not outlive a write to the array.
pub struct ChunkReader<'a> {
    stored: &'a StoredArray,
    /// The most recently used comes last.
    shards: Mutex<Vec<(Vec<u64>, Entry<'a>)>>,
    capacity: usize,
    limit_for: Option<u64>,
}

impl<'a> ChunkReader<'a> {
    /// The most indexes kept. Each may hold a file open, so fewer are kept while the process has many open.
    pub const MAX_SHARDS: usize = 128;

    /// A reader that keeps up to 16 MiB of shard indexes.
    pub fn new(stored: &'a StoredArray) -> Self {
        Self::with_limits(stored, ((16 << 20) / stored.index_bytes().max(1)) as usize, None)
    }

    /// A reader that keeps `shards` indexes. `limit` replaces [`StoredArray::encoded_limit`] for every fetch.
    pub fn with_limits(stored: &'a StoredArray, shards: usize, limit: Option<u64>) -> Self {
        Self {
            stored,
            shards: Mutex::default(),
            capacity: shards.clamp(1, Self::MAX_SHARDS),
            limit_for: limit,
        }
    }

    /// Replaces `out` with the chunks of a box that lies within the grid.
    pub fn fetch(&self, chunks: &[Range<u64>], out: &mut EncodedChunks) -> Result<()> {
        self.fetch_where(chunks, &|_| true, out)
    }

    /// As [`fetch`](Self::fetch), but chunks that aren't `wanted` cost nothing, and are given as absent.
    pub fn fetch_where(
        &self,
        chunks: &[Range<u64>],
        wanted: &dyn Fn(&[u64]) -> bool,
        out: &mut EncodedChunks,
    ) -> Result<()> {
        let count: u64 = chunks.iter().map(|range| range.end - range.start).product();
        let limit = self.limit_for.unwrap_or_else(|| self.stored.encoded_limit(count));
        out.clear();
        let Some(sharding) = self.stored.sharding() else {
            return for_each_index(chunks, |chunk| {
                let start = out.bytes.len();
                let found =
                    wanted(chunk) && self.fetch_object(chunk, limit - start as u64, &mut out.bytes)?;
                out.spans.push(found.then_some(start..out.bytes.len()));
                Ok(())
            });
        };
        out.spans.resize(count as usize, None);
        for_each_index(&self.stored.objects_of(chunks), |object| {
            let (start, mut retries) = (out.bytes.len(), 0);
            loop {
                match self.fetch_from_shard(sharding, object, chunks, wanted, limit, out) {
                    Err(Error::Store(error))
                        if error.kind() == StoreErrorKind::Changed && retries < RETRIES =>
                    {
                        lock(&self.shards).retain(|(at, _)| at != object);
                        out.bytes.truncate(start);
                        out.spans.iter_mut().for_each(|span| _ = span.take_if(|span| span.end > start));
                        retries += 1;
                    }
                    outcome => return outcome,
                }
            }
        })
    }

    fn fetch_object(&self, object: &[u64], limit: u64, out: &mut Vec<u8>) -> Result<bool> {
        match self.stored.store().read(&self.stored.key(object), ByteRange::Whole { limit }, out) {
            Err(error) if error.kind() == StoreErrorKind::TooLarge && self.limit_for.is_none() => {
                Err(self.corrupt(object, "it is larger than a chunk of this array can be".into()))
            }
            found => Ok(found?.is_some()),
        }
    }

    fn fetch_from_shard(
        &self,
        sharding: &Sharding,
        object: &[u64],
        chunks: &[Range<u64>],
        wanted: &dyn Fn(&[u64]) -> bool,
        limit: u64,
        out: &mut EncodedChunks,
    ) -> Result<()> {
        let (all, shape) = (self.stored.chunks_of(object), self.stored.object_shape(object));
        let both: Vec<_> =
            all.iter().zip(chunks).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect();
        if for_each_index(&both, |chunk| if wanted(chunk) { Err(()) } else { Ok(()) }).is_ok() {
            return Ok(());
        }
        let Some(shard) = self.shard(sharding, object, &shape)? else { return Ok(()) };
        let (mut stored, mut inner) = (Vec::new(), vec![0; all.len()]);
        for_each_index(&both, |chunk| {
            let mut nth = 0;
            for axis in 0..chunk.len() {
                inner[axis] = chunk[axis] - all[axis].start;
                nth = nth * (chunks[axis].end - chunks[axis].start) + chunk[axis] - chunks[axis].start;
            }
            let bytes = shard.index.get(sharding.position(&shape, &inner)).filter(|_| wanted(chunk));
            stored.extend(bytes.map(|bytes| (bytes, nth as usize)));
            Ok::<_, Error>(())
        })?;
        stored.sort_unstable_by_key(|(bytes, _)| bytes.start);

        let needed =
            stored.iter().fold(0, |sum: u64, (bytes, _)| sum.saturating_add(bytes.end - bytes.start));
        let Some(spare) = (limit - out.bytes.len() as u64).checked_sub(needed) else {
            let message = format!("its index gives {needed} bytes to chunks that can have only {limit}");
            return Err(match self.limit_for {
                Some(_) => self.store_error(object, StoreErrorKind::TooLarge, message),
                None => self.corrupt(object, message),
            });
        };
        // Gaps take memory that later shards of the box may need, so they get only this one's share.
        let share = self.stored.encoded_limit(stored.len() as u64).saturating_sub(needed + 4096);
        let (mut spare, merge_gap) = (spare.min(share), self.stored.store().profile().merge_gap);
        let mut rest = stored.as_slice();
        while let Some((first, _)) = rest.first() {
            let mut request = first.clone();
            let merged = rest.iter().take_while(|(bytes, _)| {
                let gap = bytes.start.saturating_sub(request.end);
                let joins = gap <= merge_gap.min(spare);
                if joins {
                    (spare, request.end) = (spare - gap, request.end.max(bytes.end));
                }
                joins
            });
            let (group, later) = rest.split_at(merged.count());
            let (base, len) = (out.bytes.len(), (request.end - request.start) as usize);
            if len > 0 && shard.reader.read(ByteRange::Span(request.clone()), &mut out.bytes)?.is_none() {
                return Err(self.store_error(
                    object,
                    StoreErrorKind::Changed,
                    "it was deleted while being read",
                ));
            }
            if out.bytes.len() != base + len {
                return Err(self.corrupt(object, "it ends before a chunk that its index lists".into()));
            }
            for (bytes, nth) in group {
                let at = |offset: u64| base + (offset - request.start) as usize;
                out.spans[*nth] = Some(at(bytes.start)..at(bytes.end));
            }
            rest = later;
        }
        Ok(())
    }

    fn shard(&self, sharding: &Sharding, object: &[u64], shape: &[u64]) -> Result<Option<Arc<Shard<'a>>>> {
        let mut shards = lock(&self.shards);
        let known = shards.iter().rposition(|(at, _)| at == object).map(|at| shards.remove(at));
        let is_local = self.stored.store().profile().requests == 0;
        while known.is_none()
            && (shards.len() >= self.capacity || !shards.is_empty() && is_local && OpenFile::are_many())
        {
            shards.remove(0);
        }
        let (at, entry) = known.unwrap_or_else(|| (object.to_vec(), Entry::default()));
        shards.push((at, entry.clone()));
        drop(shards);

        let mut entry = lock(&entry);
        if let Some(shard) = &*entry {
            return Ok(shard.clone());
        }
        let (len, mut bytes) = (sharding.index_len(shape), Vec::new());
        let range = if sharding.index_at_start() { ByteRange::Span(0..len) } else { ByteRange::Suffix(len) };
        let reader = self.stored.store().reader(&self.stored.key(object))?;
        let index = reader.read(range, &mut bytes)?.map(|size| sharding.decode_index(&bytes, shape, size));
        let index = index.transpose().map_err(|cause| Error::Codec { place: self.place(object), cause })?;
        let shard =
            index.map(|index| Arc::new(Shard { reader, index, _file: is_local.then(OpenFile::count) }));
        Ok(entry.insert(shard).clone())
    }

    fn place(&self, object: &[u64]) -> String {
        self.stored.store().describe(&self.stored.key(object))
    }

    fn corrupt(&self, object: &[u64], message: String) -> Error {
        Error::Corrupt { place: self.place(object), message }
    }

    fn store_error(&self, object: &[u64], kind: StoreErrorKind, message: impl Into<String>) -> Error {
        crate::store::StoreError::new(kind, self.place(object), message).into()
    }
}
