//! The global heap, where strings and sequences of any length lie.

use std::collections::HashMap;

use hdf5_reader::global_heap::GlobalHeapCollection;
use hdf5_reader::io::Cursor;
use zarr_codecs::Handle;

use super::Format;
use crate::element::{Padding, text_len};
use crate::fault::{Result, damaged, too_large, unsupported};
use crate::object::{Object, reserve};
use crate::reader::Reader;

/// Collections are kept until they hold this much. A writer fills one after another, so few are needed at once.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct GlobalHeap {
    /// By address, each with its objects by index.
    collections: HashMap<u64, HashMap<u16, Vec<u8>>>,
    bytes: usize,
}

impl GlobalHeap {
    /// Bytes in a reference: a count of elements, a collection's address and an index in it.
    pub(super) fn reference_len(format: Format) -> usize {
        8 + usize::from(format.offset_size)
    }

    /// The elements, each of `item_size` bytes, that a reference points to.
    pub(super) fn get(
        &mut self,
        reader: &Reader<'_>,
        format: Format,
        reference: &[u8],
        item_size: usize,
    ) -> Result<&[u8]> {
        let mut cursor = Cursor::new(reference);
        let (count, address, index) =
            (cursor.read_u32_le()?, format.address(&mut cursor)?, cursor.read_u32_le()?);
        let Some(address) = address.filter(|&address| address != 0 && count > 0) else { return Ok(&[]) };
        if !self.collections.contains_key(&address) {
            if self.bytes > KEPT_BYTES && self.collections.len() > 1 {
                *self = Self::default();
            }
            let found = GlobalHeapCollection::parse_at_storage(
                reader,
                address,
                format.offset_size,
                format.length_size,
            )?;
            self.bytes += found.objects.iter().map(|object| object.data.len() + 64).sum::<usize>();
            self.collections
                .insert(address, found.objects.into_iter().map(|one| (one.index, one.data)).collect());
        }
        let object = u16::try_from(index).ok().and_then(|index| self.collections[&address].get(&index));
        let bytes = object.and_then(|bytes| bytes.get(..(count as usize).checked_mul(item_size)?));
        bytes.ok_or_else(|| damaged!("string {index} of the heap at address {address} is missing"))
    }
}

/// Replaces `out` with a handle for each reference, and then the heap that they point into.
pub(crate) fn read_strings(
    file: &Object,
    format: Format,
    references: &[u8],
    out: &mut Vec<u8>,
    limit: u64,
) -> Result<()> {
    let reader = Reader::new(file, file.pages())?.with_base(format.base);
    let references: Vec<_> = references.chunks(GlobalHeap::reference_len(format)).collect();
    // In the order of their collections, so that each is read once.
    let mut order: Vec<usize> = (0..references.len()).collect();
    order.sort_by_key(|&nth| &references[nth][4..4 + usize::from(format.offset_size)]);

    let (mut global, mut heap) = (GlobalHeap::default(), Vec::new());
    out.clear();
    out.resize(references.len() * Handle::SIZE, 0);
    for nth in order {
        let text = global.get(&reader, format, references[nth], 1)?;
        let text = &text[..text_len(text, Padding::Terminator)];
        if str::from_utf8(text).is_err() {
            return Err(unsupported!(
                "the string {:?} is not UTF-8, which Zarr's must be; leave the variable out with --drop-vars",
                String::from_utf8_lossy(&text[..text.len().min(40)])
            ));
        }
        if (heap.len() + text.len()) as u64 > limit {
            return Err(too_large!(
                "the strings of one chunk take more than {limit} bytes; allow more memory"
            ));
        }
        out[nth * Handle::SIZE..][..Handle::SIZE].copy_from_slice(&Handle::push(&mut heap, text));
    }
    reserve(out, heap.len() as u64)?;
    out.extend_from_slice(&heap);
    Ok(())
}
