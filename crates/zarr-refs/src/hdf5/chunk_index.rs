//! Reading any of HDF5's six kinds of chunk index.

use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::chunk_index::ChunkEntry;
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;

use super::Format;
use super::layout::{ChunkedLayout, IndexKind};
use crate::contents::{Chunked, Decoder, byte_len};
use crate::fault::{Result, cut_off, damaged};
use crate::index::{Entry, Index, Numbering};
use crate::reader::Reader;

/// The way to a dataset's index.
#[derive(Debug)]
pub(crate) struct ChunkIndex {
    layout: ChunkedLayout,
    address: u64,
    format: Format,
    max_shape: Vec<u64>,
}

impl ChunkIndex {
    /// `None` if no chunk was ever written.
    pub(super) fn new(layout: ChunkedLayout, format: Format, max_shape: Vec<u64>) -> Option<Self> {
        Some(Self { address: layout.address?, layout, format, max_shape })
    }

    pub(crate) fn read(&self, chunked: &Chunked) -> Result<Index> {
        let file = &chunked.objects[0];
        let reader = Reader::new(file, file.pages())?.with_base(self.format.base);
        // Axes that come from the type are no part of the index.
        let rank = self.max_shape.len();
        let (extent, chunk_shape) = (&chunked.extent[..rank], &chunked.chunk_shape[..rank]);
        let raw_len = byte_len(chunk_shape, self.layout.item_size as usize);
        let is_filtered = matches!(&chunked.decoder, Decoder::Hdf5(filters) if !filters.is_empty());

        let (mut entries, mut chunk) = (Vec::new(), vec![0; chunked.extent.len()]);
        for found in self.entries(&reader, extent, chunk_shape, raw_len)? {
            let Some(start) = found.offsets.get(..rank) else {
                return Err(damaged!("a chunk has too few axes"));
            };
            let mut crosses_edge = false;
            for axis in 0..rank {
                if start[axis] % chunk_shape[axis] != 0 {
                    return Err(damaged!("a chunk starts at {start:?}, which is off its grid"));
                }
                chunk[axis] = start[axis] / chunk_shape[axis];
                crosses_edge |= start[axis].saturating_add(chunk_shape[axis]) > extent[axis];
            }
            // A dataset that has shrunk may keep chunks outside its extent.
            let Some(number) = chunked.numbering.number(&chunk) else { continue };
            let is_raw = !is_filtered || (crosses_edge && self.layout.has_raw_edges);
            let (len, mask) = if is_raw { (raw_len, u32::MAX) } else { (found.size, found.filter_mask) };
            let offset = found.address.saturating_add(self.format.base);
            if offset.saturating_add(len) > reader.size() {
                return Err(cut_off(reader.size(), offset.saturating_add(len)));
            }
            entries.push(Entry { number, offset, len, object: 0, mask });
        }
        Index::new(entries)
    }

    fn entries(
        &self,
        reader: &Reader<'_>,
        extent: &[u64],
        chunk_shape: &[u64],
        raw_len: u64,
    ) -> Result<Vec<ChunkEntry>> {
        let Format { offset_size, length_size, .. } = self.format;
        let (address, edges, rank) = (self.address, &self.layout.chunk_shape[..], Some(extent.len() as u32));
        let entry =
            |address, (size, filter_mask), offsets| ChunkEntry { address, size, filter_mask, offsets };
        let mismatch = || damaged!("its chunk index holds something else");
        match self.layout.kind {
            IndexKind::Single(filtered) => {
                Ok(vec![entry(address, filtered.unwrap_or((raw_len, 0)), vec![0; extent.len()])])
            }
            IndexKind::Implicit => {
                let numbering = Numbering::new(&self.max_shape, chunk_shape)?;
                let end = numbering.count().saturating_mul(raw_len).saturating_add(address);
                if end > reader.size() {
                    return Err(cut_off(reader.size(), end));
                }
                reader.spend(numbering.count().saturating_mul(8))?;
                let nth_entry = |number: u64| {
                    let mut start = vec![0; extent.len()];
                    numbering.chunk(number, &mut start);
                    start.iter_mut().zip(chunk_shape).for_each(|(index, edge)| *index *= edge);
                    entry(address + number * raw_len, (raw_len, 0), start)
                };
                Ok((0..numbering.count()).map(nth_entry).collect())
            }
            // HDF5 lays this array out by the largest shape that the dataset may get.
            IndexKind::FixedArray => {
                Numbering::new(&self.max_shape, chunk_shape)?;
                let most = &self.max_shape;
                Ok(collect_fixed_array_chunk_entries_storage(
                    reader,
                    address,
                    offset_size,
                    length_size,
                    most,
                    edges,
                    None,
                )?)
            }
            IndexKind::ExtensibleArray => Ok(collect_extensible_array_chunk_entries_storage(
                reader,
                address,
                offset_size,
                length_size,
                extent,
                Some(&self.max_shape),
                edges,
                None,
            )?),
            IndexKind::BTree1 => {
                let leaves = collect_btree_v1_leaves_storage(
                    reader,
                    address,
                    offset_size,
                    length_size,
                    rank,
                    edges,
                    None,
                )?;
                let leaf_entry = |(key, address)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        Ok(entry(address, (chunk_size.into(), filter_mask), offsets))
                    }
                    BTreeV1Key::Group { .. } => Err(mismatch()),
                };
                leaves.into_iter().map(leaf_entry).collect()
            }
            IndexKind::BTree2 => {
                let tree = BTreeV2Header::parse_at_storage(reader, address, offset_size, length_size)?;
                let records = collect_btree_v2_records_storage(
                    reader,
                    &tree,
                    offset_size,
                    length_size,
                    rank,
                    edges,
                    None,
                )?;
                let record_entry = |record| match record {
                    BTreeV2Record::ChunkedNonFiltered { address, offsets } => {
                        Ok(entry(address, (raw_len, 0), offsets))
                    }
                    BTreeV2Record::ChunkedFiltered { address, chunk_size, filter_mask, offsets } => {
                        Ok(entry(address, (chunk_size, filter_mask), offsets))
                    }
                    _ => Err(mismatch()),
                };
                records.into_iter().map(record_entry).collect()
            }
        }
    }
}
