//! The superblock, and the messages that make up an object's header.

use std::collections::HashSet;
use std::sync::Arc;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::shared::{self, SharedMessage};
use hdf5_reader::messages::{MSG_CONTINUATION, MSG_NIL, MSG_SHARED_TABLE, shared_table};
use hdf5_reader::superblock::Superblock;

use super::Format;
use crate::fault::{Result, cut_off, damaged, unsupported};
use crate::object::Object;
use crate::reader::Reader;

/// The flag of a message whose bytes only say where the real one is.
pub(super) const SHARED: u8 = 2;

/// An HDF5 file whose superblock has been read.
pub(super) struct Hdf5<'a> {
    pub(super) object: &'a Arc<Object>,
    pub(super) reader: Reader<'a>,
    pub(super) format: Format,
    pub(super) root: u64,
    extension: Option<u64>,
}

pub(super) struct Message {
    pub(super) kind: u16,
    pub(super) flags: u8,
    /// For an attribute, when it was made, if that is tracked.
    pub(super) order: u32,
    pub(super) address: u64,
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Header {
    pub(super) messages: Vec<Message>,
    /// Whether the order of its attributes is tracked, as netCDF always has it.
    pub(super) tracks_order: bool,
}

impl Header {
    pub(super) fn find(&self, kind: u16) -> Option<&Message> {
        self.messages.iter().find(|message| message.kind == kind)
    }
}

impl<'a> Hdf5<'a> {
    pub(super) fn open(object: &'a Arc<Object>, reader: Reader<'a>) -> Result<Self> {
        // The smallest file that libhdf5 writes is longer.
        if reader.size() < 96 {
            return Err(cut_off(reader.size(), 96));
        }
        let superblock = Superblock::parse_from_storage(&reader)?;
        let Superblock { base_address: base, offset_size, length_size, .. } = superblock;
        if ![offset_size, length_size].iter().all(|size| matches!(size, 2 | 4 | 8)) {
            return Err(damaged!("its addresses and lengths have {offset_size} and {length_size} bytes"));
        }
        if superblock.eof_address > reader.size() {
            return Err(cut_off(reader.size(), superblock.eof_address));
        }
        // Earlier versions leave these bits set in files that are sound.
        if superblock.version >= 3 && superblock.consistency_flags & 0b101 != 0 {
            return Err(unsupported!(
                "it is still open for writing, or its writer was killed; wait for the writer, or check the file and \
                 run `h5clear -s` on it"
            ));
        }
        Ok(Self {
            object,
            reader: reader.with_base(base),
            format: Format { base, offset_size, length_size },
            root: superblock.root_object_header_address()?,
            extension: superblock.extension_address,
        })
    }

    /// The header of the object at `address`.
    pub(super) fn header(&self, address: u64) -> Result<Header> {
        let prefix = self.reader.at_most(address, 40)?;
        let mut cursor = Cursor::new(&prefix);
        let is_version_2 = prefix.starts_with(b"OHDR\x02");
        let mut header = Header { messages: Vec::new(), tracks_order: false };
        let len = if is_version_2 {
            cursor.skip(5)?;
            let flags = cursor.read_u8()?;
            header.tracks_order = flags & 4 != 0;
            // Four times, and two thresholds.
            cursor.skip(if flags & 0x20 != 0 { 16 } else { 0 } + if flags & 0x10 != 0 { 4 } else { 0 })?;
            cursor.read_uvar(1 << (flags & 3))?.saturating_add(4)
        } else if prefix.starts_with(&[1, 0]) {
            cursor.skip(8)?;
            let len = cursor.read_u32_le()?;
            cursor.skip(4)?;
            len.into()
        } else {
            return Err(damaged!("there is no object at address {address}"));
        };

        // Each block's address and length, and the bytes before its first message.
        let mut blocks = vec![(address, len.saturating_add(cursor.position()), cursor.position())];
        let mut seen = HashSet::new();
        while let Some((start, len, skipped)) = blocks.pop() {
            if !seen.insert(start) {
                return Err(damaged!("the header at address {address} leads back to itself"));
            }
            let block = self.reader.bytes(start, len)?;
            let mut cursor = Cursor::new(if is_version_2 { checked(&block, start)? } else { &block });
            cursor.skip(skipped as usize)?;
            while let Some(message) = next_message(&mut cursor, start, is_version_2, header.tracks_order)? {
                if message.kind == MSG_CONTINUATION {
                    let mut fields = Cursor::new(&message.bytes);
                    let next = fields.read_offset(self.format.offset_size)?;
                    let len = fields.read_length(self.format.length_size)?;
                    blocks.push((next, len, if is_version_2 { 4 } else { 0 }));
                } else {
                    header.messages.push(message);
                }
            }
        }
        Ok(header)
    }

    /// The bytes of a header's message of this kind, wherever they lie.
    pub(super) fn message(&self, header: &Header, kind: u16) -> Result<Option<Vec<u8>>> {
        let resolve = |message: &Message| self.resolve(kind, &message.bytes, message.flags & SHARED != 0);
        header.find(kind).map(resolve).transpose()
    }

    /// `bytes`, or the message that they point to.
    pub(super) fn resolve(&self, kind: u16, bytes: &[u8], is_shared: bool) -> Result<Vec<u8>> {
        if !is_shared {
            return Ok(bytes.to_vec());
        }
        let Format { offset_size, length_size, .. } = self.format;
        match shared::parse(&mut Cursor::new(bytes), kind, offset_size, length_size, bytes.len())? {
            SharedMessage::SharedInSohm { heap_id, .. } => self.shared_message(kind, &heap_id),
            SharedMessage::SharedInOhdr { address, .. } => match self.header(address)?.find(kind) {
                Some(message) if message.flags & SHARED == 0 => Ok(message.bytes.clone()),
                _ => Err(damaged!("the shared message at address {address} is missing")),
            },
        }
    }

    /// A message in one of the heaps that the whole file shares.
    pub(super) fn shared_message(&self, kind: u16, heap_id: &[u8]) -> Result<Vec<u8>> {
        let Format { offset_size, length_size, .. } = self.format;
        let missing = || damaged!("its table of shared messages is missing");
        let extension = self.header(self.extension.ok_or_else(missing)?)?;
        let bytes = &extension.find(MSG_SHARED_TABLE).ok_or_else(missing)?.bytes;
        let table = shared_table::parse(&mut Cursor::new(bytes), offset_size, length_size, bytes.len())?;
        let entry_len = 14 + 2 * u64::from(offset_size);
        let entries = self.reader.bytes(table.table_address, 8 + u64::from(table.num_indices) * entry_len)?;
        for entry in checked(&entries, table.table_address)?[4..].chunks(entry_len as usize) {
            if u16::from_le_bytes([entry[2], entry[3]]) >> kind & 1 == 1 {
                let heap = Cursor::new(&entry[14 + usize::from(offset_size)..]).read_offset(offset_size)?;
                return self.heap(heap)?.get(heap_id);
            }
        }
        Err(missing())
    }

    pub(super) fn heap(&self, address: u64) -> Result<Heap<'_>> {
        let Format { offset_size, length_size, .. } = self.format;
        let heap = FractalHeap::parse_at_storage(&self.reader, address, offset_size, length_size)?;
        Ok(Heap { file: self, heap, blocks: FractalHeapDirectBlockCache::default() })
    }

    /// The records of a B-tree of links or attributes.
    pub(super) fn records(&self, address: u64) -> Result<Vec<BTreeV2Record>> {
        let Format { offset_size, length_size, .. } = self.format;
        let tree = BTreeV2Header::parse_at_storage(&self.reader, address, offset_size, length_size)?;
        Ok(collect_btree_v2_records_storage(&self.reader, &tree, offset_size, length_size, None, &[], None)?)
    }
}

/// A fractal heap, which holds the links or attributes of an object that has many.
pub(super) struct Heap<'a> {
    file: &'a Hdf5<'a>,
    heap: FractalHeap,
    blocks: FractalHeapDirectBlockCache,
}

impl Heap<'_> {
    pub(super) fn get(&mut self, id: &[u8]) -> Result<Vec<u8>> {
        let (reader, Format { offset_size, length_size, .. }) = (&self.file.reader, self.file.format);
        let bytes =
            self.heap.get_object_storage_cached(id, reader, offset_size, length_size, &mut self.blocks)?;
        // A kept block is not read again, however many records point into it.
        reader.spend(bytes.len() as u64)?;
        Ok(bytes)
    }
}

/// A block without its checksum.
fn checked(block: &[u8], address: u64) -> Result<&[u8]> {
    match block.split_last_chunk() {
        Some((bytes, sum)) if jenkins_lookup3(bytes) == u32::from_le_bytes(*sum) => Ok(bytes),
        _ => Err(damaged!("the header at address {address} fails its checksum")),
    }
}

/// The next message that isn't padding, in the block at address `start`.
fn next_message(
    cursor: &mut Cursor<'_>,
    start: u64,
    is_version_2: bool,
    has_order: bool,
) -> Result<Option<Message>> {
    let prefix_len = match (is_version_2, has_order) {
        (false, _) => 8,
        (true, false) => 4,
        (true, true) => 6,
    };
    while cursor.remaining() >= prefix_len {
        let kind = if is_version_2 { cursor.read_u8()?.into() } else { cursor.read_u16_le()? };
        let (len, flags) = (cursor.read_u16_le()?, cursor.read_u8()?);
        let order = if has_order { cursor.read_u16_le()?.into() } else { 0 };
        cursor.skip(if is_version_2 { 0 } else { 3 })?;
        let (address, bytes) = (start + cursor.position(), cursor.read_bytes(len.into())?);
        if kind != MSG_NIL {
            return Ok(Some(Message { kind, flags, order, address, bytes: bytes.to_vec() }));
        }
    }
    Ok(None)
}
