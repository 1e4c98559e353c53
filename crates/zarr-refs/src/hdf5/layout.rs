//! The layout message, which says where a dataset's values are.

use hdf5_reader::io::Cursor;

use super::Format;
use super::header::Message;
use crate::fault::{Result, damaged, unsupported};

const COMPACT: u8 = 0;
const CONTIGUOUS: u8 = 1;
const CHUNKED: u8 = 2;
const VIRTUAL: u8 = 3;

pub(super) enum Layout {
    /// Compact values are contiguous too, within the message. There is no address if none was written.
    Contiguous {
        address: Option<u64>,
        len: Option<u64>,
    },
    Chunked(ChunkedLayout),
}

#[derive(Debug)]
pub(super) struct ChunkedLayout {
    pub(super) chunk_shape: Vec<u32>,
    pub(super) item_size: u64,
    pub(super) kind: IndexKind,
    pub(super) address: Option<u64>,
    /// Whether chunks that cross the dataset's edge passed no filter.
    pub(super) has_raw_edges: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum IndexKind {
    BTree1,
    /// With its length and filter mask, if it is filtered.
    Single(Option<(u64, u32)>),
    /// Every chunk is there, unfiltered and in order.
    Implicit,
    FixedArray,
    ExtensibleArray,
    BTree2,
}

pub(super) fn parse(message: &Message, format: Format) -> Result<Layout> {
    let cursor = &mut Cursor::new(&message.bytes);
    let compact = |cursor: &mut Cursor<'_>, len: u64| {
        let address = Some(message.address + cursor.position());
        Layout::Contiguous { address, len: Some(len.min(cursor.remaining())) }
    };
    let version = cursor.read_u8()?;
    if let 1 | 2 = version {
        let (rank, class) = (cursor.read_u8()?, cursor.read_u8()?);
        cursor.skip(5)?;
        let address = if class == COMPACT { None } else { format.address(cursor)? };
        let edges = read_edges(cursor, rank, 4)?;
        return match class {
            COMPACT => cursor.read_u32_le().map(|len| compact(cursor, len.into())).map_err(Into::into),
            CONTIGUOUS => Ok(Layout::Contiguous { address, len: None }),
            _ => chunked(edges, IndexKind::BTree1, address, false),
        };
    }
    match (version, cursor.read_u8()?) {
        (3..=5, COMPACT) => cursor.read_u16_le().map(|len| compact(cursor, len.into())).map_err(Into::into),
        (3..=5, CONTIGUOUS) => {
            let address = format.address(cursor)?;
            Ok(Layout::Contiguous { address, len: Some(cursor.read_length(format.length_size)?) })
        }
        (3, CHUNKED) => {
            let (rank, address) = (cursor.read_u8()?, format.address(cursor)?);
            chunked(read_edges(cursor, rank, 4)?, IndexKind::BTree1, address, false)
        }
        (4 | 5, CHUNKED) => {
            let (flags, rank, edge_len) = (cursor.read_u8()?, cursor.read_u8()?, cursor.read_u8()?);
            let edges = read_edges(cursor, rank, edge_len)?;
            // An index repeats its settings in its own header, so they are skipped here.
            let (kind, settings_len) = match cursor.read_u8()? {
                1 if flags & 2 == 0 => (IndexKind::Single(None), 0),
                1 => (
                    IndexKind::Single(Some((cursor.read_length(format.length_size)?, cursor.read_u32_le()?))),
                    0,
                ),
                2 => (IndexKind::Implicit, 0),
                3 => (IndexKind::FixedArray, 1),
                4 => (IndexKind::ExtensibleArray, 5),
                5 => (IndexKind::BTree2, 6),
                other => return Err(unsupported!("its chunk index is of the unknown kind {other}")),
            };
            cursor.skip(settings_len)?;
            chunked(edges, kind, format.address(cursor)?, flags & 1 != 0)
        }
        (4 | 5, VIRTUAL) => Err(unsupported!(
            "it is a virtual dataset; name the files that it draws on, or make it real with `h5repack -l CONTI`"
        )),
        (_, class) => Err(unsupported!("its layout is of the unknown version {version} or class {class}")),
    }
}

fn read_edges(cursor: &mut Cursor<'_>, count: u8, len: u8) -> Result<Vec<u32>> {
    let edge = |_| {
        u32::try_from(cursor.read_uvar(len.into())?).map_err(|_| unsupported!("a chunk's edge passes 2^32"))
    };
    (0..count).map(edge).collect()
}

/// The last edge is the size of an element.
fn chunked(
    mut edges: Vec<u32>,
    kind: IndexKind,
    address: Option<u64>,
    has_raw_edges: bool,
) -> Result<Layout> {
    let item_size = edges.pop().ok_or_else(|| damaged!("its chunks have no shape"))?.into();
    Ok(Layout::Chunked(ChunkedLayout { chunk_shape: edges, item_size, kind, address, has_raw_edges }))
}
