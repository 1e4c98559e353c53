//! The names in a group.

use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::btree_v2::BTreeV2Record;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::{MSG_LINK, MSG_LINK_INFO, MSG_SYMBOL_TABLE, link_info, symbol_table_msg};
use hdf5_reader::symbol_table::SymbolTableNode;

use super::Format;
use super::header::{Hdf5, Header};
use crate::element::{Padding, little_endian, text_len};
use crate::fault::{Result, damaged};

/// The kind of an old group's entry that is a soft link.
const SOFT_LINK: u32 = 2;

pub(super) fn is_group(header: &Header) -> bool {
    header.messages.iter().any(|message| matches!(message.kind, MSG_LINK | MSG_LINK_INFO | MSG_SYMBOL_TABLE))
}

/// A group's links, sorted by name.
pub(super) fn read(file: &Hdf5<'_>, header: &Header) -> Result<Vec<LinkMessage>> {
    let Format { offset_size, length_size, .. } = file.format;
    let parse = |bytes: &[u8]| link::parse(&mut Cursor::new(bytes), offset_size, length_size, bytes.len());
    let mut links = Vec::new();
    for message in header.messages.iter().filter(|message| message.kind == MSG_LINK) {
        links.push(parse(&message.bytes)?);
    }
    if let Some(bytes) = file.message(header, MSG_LINK_INFO)? {
        let info = link_info::parse(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?;
        if let Some(heap) = file.format.defined(info.fractal_heap_address) {
            let mut heap = file.heap(heap)?;
            for record in file.records(info.btree_name_index_address)? {
                let BTreeV2Record::LinkNameHash { heap_id, .. } = record else {
                    return Err(damaged!("its index of links holds something else"));
                };
                links.push(parse(&heap.get(&heap_id)?)?);
            }
        }
    }
    if let Some(bytes) = file.message(header, MSG_SYMBOL_TABLE)? {
        read_symbol_table(file, &bytes, &mut links)?;
    }
    links.sort_by(|a, b| a.name.cmp(&b.name));
    match links.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(damaged!("a group has two members named {:?}", pair[0].name)),
        None => Ok(links),
    }
}

/// The form of groups before HDF5 1.8, which h5py still writes by default.
fn read_symbol_table(file: &Hdf5<'_>, message: &[u8], links: &mut Vec<LinkMessage>) -> Result<()> {
    let (reader, Format { offset_size, length_size, .. }) = (&file.reader, file.format);
    let table = symbol_table_msg::parse(&mut Cursor::new(message), offset_size, length_size, message.len())?;
    let heap = LocalHeap::parse_at_storage(reader, table.heap_address, offset_size, length_size)?;
    let names = reader.bytes(heap.data_segment_address, heap.data_segment_size)?;
    let name = |offset: u64| -> Result<String> {
        let rest = usize::try_from(offset).ok().and_then(|offset| names.get(offset..));
        let rest = rest.ok_or_else(|| damaged!("a name lies outside its heap"))?;
        let len = text_len(rest, Padding::Terminator);
        reader.spend(len as u64)?;
        Ok(String::from_utf8_lossy(&rest[..len]).into_owned())
    };
    let nodes = collect_btree_v1_leaves_storage(
        reader,
        table.btree_address,
        offset_size,
        length_size,
        None,
        &[],
        None,
    )?;
    for (_, address) in nodes {
        let count = little_endian(&reader.bytes(address, 8)?[6..]);
        let bytes = reader.bytes(address, 8 + count * (24 + 2 * u64::from(offset_size)))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&bytes), offset_size, length_size)?.entries {
            let target = match entry.cache_type {
                SOFT_LINK => LinkTarget::Soft { path: name(little_endian(&entry.scratch[..4]))? },
                _ => LinkTarget::Hard { address: entry.object_header_address },
            };
            links.push(LinkMessage { name: name(entry.link_name_offset)?, target, creation_order: None });
        }
    }
    Ok(())
}
