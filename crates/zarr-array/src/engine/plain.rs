//! Uncompressed chunks, whose stored bytes are their elements. With no codec to wait for, the cost is that of
//! copying, so they move straight between the store and the values, or in slabs that stay in the cache.

use std::ops::Range;

use zarr_codecs::strided::SharedSlice;
use zarr_meta::{Region, text};

use super::{Job, Mapping};
use crate::store::{ByteRange, PutMode, StoreError, StoreErrorKind};
use crate::{Error, Result};

/// A fraction of any current processor's second-level cache.
const SLAB_BYTES: usize = 256 << 10;

impl Job<'_> {
    pub(super) fn is_plain(&self) -> bool {
        self.stored.chain().is_identity() && self.stored.sharding().is_none()
    }

    /// Cuts a chunk across its first long axis, into pieces that hold picked elements. Gives each piece's
    /// elements and bytes. A remote chunk stays in one piece, as a request costs more than a copy.
    fn slabs(&self, chunk: &Region) -> impl Iterator<Item = (Region, Range<u64>)> {
        let shape = chunk.shape();
        let axis = shape.iter().position(|&edge| edge > 1).unwrap_or(0);
        let (picks, rows, row) =
            (&self.selected.axes[axis], &chunk[axis], self.byte_len(&shape[axis + 1..]) as u64);
        let at_once = if self.is_local { (SLAB_BYTES as u64 / row).max(1) } else { shape[axis] };
        let mut next = rows.start;
        std::iter::from_fn(move || {
            let (first, mut slab) = (picks.first_at(next).filter(|&first| first < rows.end)?, chunk.clone());
            slab[axis] = picks.bounds(first..rows.end.min(first + at_once));
            next = slab[axis].end;
            Some((slab, (first - rows.start) * row..(next - rows.start) * row))
        })
    }

    /// Reads the picked rows of a chunk, and returns whether it is stored.
    ///
    /// # Safety
    /// Nothing else may use the places of this chunk's elements meanwhile.
    pub(super) unsafe fn read_plain(
        &self,
        chunk: &[u64],
        extent: &[u64],
        out: &SharedSlice<'_>,
        buffer: &mut Vec<u8>,
    ) -> Result<bool> {
        let (store, key, region) = (self.stored.store(), self.stored.key(chunk), self.declared(chunk));
        let (size, len) = (self.stored.chain().item_size(), self.byte_len(&region.shape()) as u64);
        let is_stored = |found: Option<u64>| match found {
            Some(found) if found != len => Err(Error::Corrupt {
                place: store.describe(&key),
                message: format!(
                    "it holds {}, but a chunk has {}",
                    text::plural(found, "byte"),
                    text::count(len)
                ),
            }),
            _ => Ok(found.is_some()),
        };
        // A scalar always ends here, so there is an axis to cut below.
        if let Some(bytes) = Mapping::new(self.selected, extent, &region).contiguous(size) {
            // SAFETY: by the caller's word.
            return is_stored(store.read_into(&key, 0, unsafe { out.slice_mut(bytes) })?);
        }
        let reader = store.reader(&key)?;
        for (slab, bytes) in self.slabs(&region) {
            buffer.clear();
            if !is_stored(reader.read(ByteRange::Span(bytes.clone()), buffer)?)? {
                return Ok(false);
            }
            if buffer.len() as u64 != bytes.end - bytes.start {
                let message = "it ended before the bytes asked for";
                return Err(StoreError::new(StoreErrorKind::TooShort, store.describe(&key), message).into());
            }
            // SAFETY: by the caller's word.
            unsafe { Mapping::new(self.selected, extent, &slab).copy_out(buffer, out, size) };
        }
        Ok(true)
    }

    /// Writes a large plain chunk that the values replace whole. Returns `false`, with nothing done, for any
    /// other chunk, and for one that starts with fill and so may not need storing.
    pub(super) fn write_plain(
        &self,
        chunk: &[u64],
        values: &[u8],
        extent: &[u64],
        buffer: &mut Vec<u8>,
    ) -> Result<bool> {
        if !self.is_plain() {
            return Ok(false);
        }
        let (store, chain, region) = (self.stored.store(), self.stored.chain(), self.declared(chunk));
        if let Some(bytes) = Mapping::new(self.selected, extent, &region).contiguous(chain.item_size()) {
            let is_kept = !chain.is_fill(&values[bytes.clone()], &[]);
            is_kept
                .then(|| store.put(&self.stored.key(chunk), &values[bytes], PutMode::Replace))
                .transpose()?;
            return Ok(is_kept);
        }
        if !self.is_local
            || self.byte_len(&region.shape()) <= SLAB_BYTES
            || !self.selected.covers_region(&region)
        {
            return Ok(false);
        }
        let mut writer = store.writer(&self.stored.key(chunk), PutMode::Replace)?;
        for (slab, bytes) in self.slabs(&region) {
            let elements = self.sized(buffer, (bytes.end - bytes.start) as usize)?;
            Mapping::new(self.selected, extent, &slab).copy_in(values, elements, chain.item_size());
            if bytes.start == 0 && chain.is_fill(elements, &[]) {
                return Ok(false);
            }
            writer.append(elements)?;
        }
        writer.finish()?;
        Ok(true)
    }
}
