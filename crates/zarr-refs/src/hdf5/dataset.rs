//! A dataset's shape, type and layout.

use std::sync::Arc;

use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::dataspace::{self, DataspaceType, UNLIMITED};
use hdf5_reader::messages::{
    MSG_DATA_LAYOUT, MSG_DATASPACE, MSG_DATATYPE, MSG_EXTERNAL_FILES, MSG_FILL_VALUE, MSG_FILL_VALUE_OLD,
    MSG_FILTER_PIPELINE, external_files, fill_value, filter_pipeline,
};
use zarr_meta::DataType;
use zarr_meta::limits::MAX_RANK;

use super::attributes::Scales;
use super::header::{Hdf5, Header};
use super::layout::{self, Layout};
use super::strings::GlobalHeap;
use super::{ChunkIndex, Format, datatype};
use crate::References;
use crate::attributes::Found;
use crate::contents::{Chunked, Contents, Decoder, Locator, Plain, Storage, byte_len, slab_shape};
use crate::element::{Class, Element, StoredType};
use crate::fault::{Fault, Result, cut_off, damaged, unsupported};
use crate::filters::Filters;
use crate::index::{CachedIndex, Numbering};
use crate::variable::{Description, default_fill};

/// The dimension along an axis.
#[derive(Debug, Clone)]
pub(super) struct Dimension {
    pub(super) name: String,
    pub(super) length: u64,
    pub(super) is_unlimited: bool,
}

/// The size of the chunks that a contiguous dataset is read in, if it was never written.
const UNWRITTEN_SLAB_BYTES: u64 = 1 << 20;

pub(super) struct Dataset {
    pub(super) scales: Scales,
    attributes: Found,
    space: Space,
    enum_members: Vec<(String, u64)>,
    /// Its type and its values. If they can't be read, it may still be a dimension of others.
    values: Result<(DataType, Contents)>,
}

#[derive(Clone)]
struct Space {
    shape: Vec<u64>,
    max_shape: Vec<u64>,
}

impl Dataset {
    pub(super) fn read(
        file: &Hdf5<'_>,
        header: &Header,
        (attributes, scales): (Found, Scales),
        references: &References,
        warn: &mut dyn FnMut(String),
    ) -> Result<Self> {
        let mut space = read_space(file, header, warn)?;
        let mut enum_members = Vec::new();
        let values = match read_values(file, header, &mut space, &mut enum_members, references, warn) {
            Err(fault) if !fault.is_local() => return Err(fault),
            values => values,
        };
        Ok(Self { scales, attributes, space, enum_members, values })
    }

    /// The length of each axis, and whether it is unlimited.
    pub(super) fn axes(&self) -> impl Iterator<Item = (u64, bool)> {
        self.space.shape.iter().zip(&self.space.max_shape).map(|(&length, &most)| (length, most == UNLIMITED))
    }

    pub(super) fn can_grow(&self) -> bool {
        !matches!(self.values, Ok((_, Contents { storage: Storage::Plain(_), .. })))
    }

    pub(super) fn item_size(&self) -> usize {
        self.values.as_ref().map_or(0, |(_, contents)| contents.element.stored_size)
    }

    /// The variable that it is, along these dimensions.
    pub(super) fn describe(self, path: &str, dimensions: Vec<Dimension>) -> Result<Description> {
        let (data_type, mut contents) = self.values?;
        contents.path = path.to_owned();
        if let Storage::Chunked(_) = contents.storage {
            contents.shape = dimensions.iter().map(|dimension| dimension.length).collect();
        }
        let dimensions = dimensions.into_iter().map(|dimension| dimension.name).collect();
        Ok(Description {
            data_type,
            dimensions,
            attributes: self.attributes,
            enum_members: self.enum_members,
            contents,
        })
    }
}

fn required(file: &Hdf5<'_>, header: &Header, kind: u16) -> Result<Vec<u8>> {
    file.message(header, kind)?.ok_or_else(|| damaged!("a dataset lacks its message of type {kind}"))
}

fn read_space(file: &Hdf5<'_>, header: &Header, warn: &mut dyn FnMut(String)) -> Result<Space> {
    let Format { offset_size, length_size, .. } = file.format;
    let bytes = required(file, header, MSG_DATASPACE)?;
    let space = dataspace::parse(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?;
    if space.dataspace_type == DataspaceType::Null {
        warn("it has neither shape nor values, and becomes an array of length 0".into());
        return Ok(Space { shape: vec![0], max_shape: vec![0] });
    }
    let widened = |&most: &u64| if Cursor::is_undefined_offset(most, length_size) { UNLIMITED } else { most };
    let max_shape: Vec<u64> = space.max_dims.as_ref().unwrap_or(&space.dims).iter().map(widened).collect();
    if space.dims.len() > MAX_RANK || space.dims.iter().zip(&max_shape).any(|(length, most)| length > most) {
        return Err(damaged!("a dataset has the shape {:?}, of at most {max_shape:?}", space.dims));
    }
    Ok(Space { shape: space.dims, max_shape })
}

fn read_values(
    file: &Hdf5<'_>,
    header: &Header,
    space: &mut Space,
    enum_members: &mut Vec<(String, u64)>,
    references: &References,
    warn: &mut dyn FnMut(String),
) -> Result<(DataType, Contents)> {
    let whole = datatype::parse(&required(file, header, MSG_DATATYPE)?)?;
    *enum_members = whole.enum_members();
    // As in h5py, elements that are arrays add their axes to the dataset's.
    let (mut stored, mut inner) = (&whole, Vec::new());
    while let Class::Array(base, shape) = &stored.class {
        inner.extend(shape);
        stored = base;
    }
    if byte_len(&inner, stored.size) != whole.size as u64 || inner.len() + space.shape.len() > MAX_RANK {
        return Err(damaged!("an array type of {} bytes has the shape {inner:?}", whole.size));
    }
    let (data_type, element, strings) = read_element(stored, file.format, warn)?;
    let own = space.clone();
    space.shape.extend(&inner);
    space.max_shape.extend(&inner);

    let fill = read_fill(file, header, stored, &element)?;
    let chunked = |chunk_shape: Vec<u64>, locator, filters| -> Result<Storage> {
        let zero = || vec![0; element.size];
        Ok(Storage::Chunked(Box::new(Chunked {
            numbering: Numbering::new(&space.shape, &chunk_shape)?,
            chunk_shape,
            extent: space.shape.clone(),
            objects: vec![Arc::clone(file.object)],
            locator,
            decoder: Decoder::Hdf5(filters),
            unwritten: fill.clone().unwrap_or_else(zero),
            beyond: fill.clone().or_else(|| default_fill(&data_type)).unwrap_or_else(zero),
            omits_unwritten: false,
        })))
    };
    let unwritten = || Locator::Listed(Arc::default());
    let len = byte_len(&space.shape, stored.size);
    let message = header.find(MSG_DATA_LAYOUT).ok_or_else(|| damaged!("a dataset has no layout"))?;
    let storage = match layout::parse(message, file.format)? {
        _ if let Some(bytes) = file.message(header, MSG_EXTERNAL_FILES)? => {
            Storage::Plain(read_external(file, &bytes, len, references)?)
        }
        Layout::Contiguous { address: Some(address), len: stated } if len > 0 => {
            if stated.is_some_and(|stated| stated < len) {
                return Err(damaged!("its values take {len} bytes, but fewer are stored"));
            }
            let offset = address.saturating_add(file.format.base);
            if offset.saturating_add(len) > file.reader.size() {
                return Err(cut_off(file.reader.size(), offset.saturating_add(len)));
            }
            Storage::Plain(Plain { object: Arc::clone(file.object), offset, record_len: None })
        }
        Layout::Contiguous { .. } => chunked(
            slab_shape(&space.shape, stored.size, UNWRITTEN_SLAB_BYTES),
            unwritten(),
            Filters::default(),
        )?,
        Layout::Chunked(layout) => {
            if layout.chunk_shape.len() != own.shape.len() || layout.item_size != whole.size as u64 {
                return Err(damaged!("chunks of {:?} don't suit its shape or type", layout.chunk_shape));
            }
            let chunk_shape = layout.chunk_shape.iter().map(|&edge| edge.into()).chain(inner).collect();
            let locator = match ChunkIndex::new(layout, file.format, own.max_shape) {
                Some(index) if len > 0 => Locator::Hdf5(index, CachedIndex::default()),
                _ => unwritten(),
            };
            chunked(chunk_shape, locator, read_filters(file, header)?)?
        }
    };
    let (file, shape) = (Arc::clone(file.object), space.shape.clone());
    Ok((data_type, Contents { file, path: String::new(), shape, element, storage, strings }))
}

fn read_element(
    stored: &StoredType,
    format: Format,
    warn: &mut dyn FnMut(String),
) -> Result<(DataType, Element, Option<Format>)> {
    match &stored.class {
        Class::String if stored.size == GlobalHeap::reference_len(format) => {
            return Ok((DataType::String, Element::unchanged(stored.size), Some(format)));
        }
        Class::Enum(..) if !stored.is_bool() => {
            warn("it is an enum; its numbers are kept, but not their names".into())
        }
        _ => {}
    }
    let (data_type, element) = Element::new(stored)?;
    Ok((data_type, element, None))
}

/// The decoded element that unwritten chunks read as, if the writer chose one.
fn read_fill(
    file: &Hdf5<'_>,
    header: &Header,
    stored: &StoredType,
    element: &Element,
) -> Result<Option<Vec<u8>>> {
    let Format { offset_size, length_size, .. } = file.format;
    let message = match (file.message(header, MSG_FILL_VALUE)?, file.message(header, MSG_FILL_VALUE_OLD)?) {
        (Some(bytes), _) => {
            fill_value::parse_new(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?
        }
        (_, Some(bytes)) => {
            fill_value::parse_old(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?
        }
        _ => return Ok(None),
    };
    let Some(mut bytes) = message.value else { return Ok(None) };
    if bytes.len() % stored.size != 0 {
        return Err(damaged!("its fill value has {} bytes", bytes.len()));
    }
    if bytes.chunks(stored.size).any(|one| one != &bytes[..stored.size]) {
        return Err(unsupported!("Zarr has no fill value that is an array"));
    }
    Ok(Some(element.convert(&mut bytes[..stored.size]).to_vec()))
}

fn read_filters(file: &Hdf5<'_>, header: &Header) -> Result<Filters> {
    let Format { offset_size, length_size, .. } = file.format;
    let Some(bytes) = file.message(header, MSG_FILTER_PIPELINE)? else { return Ok(Filters::default()) };
    Filters::new(
        filter_pipeline::parse(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?.filters,
    )
}

/// Values that lie in a raw file beside this one.
fn read_external(file: &Hdf5<'_>, message: &[u8], len: u64, references: &References) -> Result<Plain> {
    let Format { offset_size, length_size, .. } = file.format;
    let list = external_files::parse(&mut Cursor::new(message), offset_size, length_size, message.len())?;
    let Some(slot) =
        list.slots.first().filter(|slot| slot.size >= len && slot.offset.checked_add(len).is_some())
    else {
        return Err(unsupported!(
            "its values are spread over several raw files; join them with `h5repack -l CONTI`"
        ));
    };
    let heap = LocalHeap::parse_at_storage(&file.reader, list.heap_address, offset_size, length_size)?;
    let name = heap.get_string_storage(slot.name_offset, &file.reader).map_err(Fault::from)?;
    Ok(Plain { object: file.object.beside(&name, references)?, offset: slot.offset, record_len: None })
}
