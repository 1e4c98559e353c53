//! A stored Zarr array, and what reading it costs.

use std::sync::Arc;

use zarr_array::driver::StoredArray;
use zarr_array::store::Store;
use zarr_meta::{ArrayMetadata, CodecSpec, Region};

use super::listing::Listing;
use super::reader::ZarrReader;
use crate::Result;
use crate::plan::Slabs;
use crate::source::array::{ArraySource, Opening, ReadCosts, SourceGrid, SourceReader};

/// The smallest chunk that is read in slabs, and the bytes that could be decoded while a slab is found.
const MIN_SLABBED_CHUNK: u64 = 2 << 20;
const SLAB_REQUEST_BYTES: u64 = 32 << 10;

/// A Zarr array in a store.
#[derive(Debug)]
pub struct ZarrSource {
    stored: StoredArray,
    metadata: ArrayMetadata,
}

impl ZarrSource {
    /// The array at `path`. It reads nothing.
    ///
    /// # Errors
    /// If its codecs can't be set up.
    pub fn new(store: Arc<dyn Store>, path: &str, metadata: ArrayMetadata) -> Result<Self> {
        Ok(Self { stored: StoredArray::undecoded(store, path, &metadata)?, metadata })
    }

    fn chunk_bytes(&self) -> u64 {
        let edges = self.stored.chunks().max_chunk_shape();
        edges.into_iter().fold(self.stored.chain().item_size() as u64, u64::saturating_mul)
    }

    /// Each slab takes requests of its own, which only a local disk gives for next to nothing.
    fn slabs(&self) -> Option<Slabs> {
        let (chain, shape) = (self.stored.chain(), self.stored.chunks().max_chunk_shape());
        let overhead =
            SLAB_REQUEST_BYTES + if chain.is_identity() { 0 } else { chain.part_overhead(&shape)? };
        let is_worth_it = self.chunk_bytes() >= MIN_SLABBED_CHUNK.max(4 * overhead)
            && self.stored.store().profile().requests == 0
            && self.stored.sharding().is_none();
        let axis = shape.iter().position(|&edge| edge > 1)?;
        is_worth_it.then_some(Slabs { axis, overhead })
    }
}

impl ArraySource for ZarrSource {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.stored.store().describe(self.stored.path())
    }

    fn grid(&self) -> SourceGrid {
        SourceGrid {
            chunks: self.stored.chunks().clone(),
            shards: self.stored.sharding().map(|_| self.stored.objects().clone()),
            window: Region::whole(self.metadata.shape()),
        }
    }

    fn costs(&self) -> ReadCosts {
        let (stored, chain, decoded) = (&self.stored, self.stored.chain(), self.chunk_bytes());
        let (chunk_bytes, thread_bytes) = if chain.is_identity() {
            (decoded, 0)
        } else {
            let working = chain.decode_memory(&stored.chunks().max_chunk_shape());
            (stored.encoded_limit(2) - stored.encoded_limit(1), decoded.saturating_add(working))
        };
        ReadCosts {
            profile: stored.store().profile(),
            chunk_bytes,
            // An index as fetched and as parsed.
            worker_bytes: 2 * stored.index_bytes(),
            thread_bytes,
            byte_cost: decode_cost(&self.metadata.chunk_codecs()),
            slabs: self.slabs(),
        }
    }

    fn has_raw_chunks(&self) -> bool {
        true
    }

    fn check_codecs(&self) -> Result<()> {
        if self.stored.chain().unknown_codec().is_some() {
            StoredArray::new(self.stored.store().clone(), self.stored.path(), &self.metadata)?;
        }
        Ok(())
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let listing = Listing::take(&self.stored, &self.metadata, opening)?;
        Ok(Box::new(ZarrReader::new(&self.stored, listing, self.slabs(), opening.clone())))
    }
}

/// Nanoseconds to read and decode a byte with these codecs, as measured on noisy float fields, give or take a half.
pub fn decode_cost(codecs: &[CodecSpec]) -> f64 {
    let cost = |codec: &CodecSpec| {
        let inner = codec.configuration.get("cname").and_then(|name| name.as_str());
        match inner.unwrap_or(codec.id()) {
            "bytes" | "crc32c" => 0.1,
            "zstd" => 1.5,
            "gzip" | "zlib" => 2.5,
            "bz2" | "lzma" => 25.0,
            _ => 0.4,
        }
    };
    0.2 + codecs.iter().map(cost).sum::<f64>()
}
