//! An object's attributes, and those by which netCDF and HDF5 tie axes to dimensions.

use hdf5_reader::btree_v2::BTreeV2Record;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::{
    MSG_ATTRIBUTE, MSG_ATTRIBUTE_INFO, MSG_DATASPACE, MSG_DATATYPE, attribute_info, dataspace,
};
use zarr_array::store::StoreErrorKind;
use zarr_meta::json::{Value, json};

use super::datatype::{self, SEQUENCES};
use super::header::{Hdf5, Header, SHARED};
use super::strings::GlobalHeap;
use crate::attributes::{self, Budget, Found};
use crate::element::{Class, Padding, StoredType, little_endian, text_len};
use crate::fault::{Fault, Result, damaged};

/// netCDF's own records, which it shows to nobody.
const HIDDEN: [&str; 5] =
    ["REFERENCE_LIST", "_NCProperties", "_nc3_strict", "_IsNetcdf4", "_SuperblockVersion"];
/// How the `NAME` of a dimension without a coordinate starts.
const ONLY_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

/// What an object says of dimensions.
#[derive(Debug, Default)]
pub(super) struct Scales {
    /// Whether it stands for a dimension, and whether for nothing more.
    pub(super) is_scale: bool,
    pub(super) is_only_dimension: bool,
    /// netCDF's number for that dimension.
    pub(super) id: Option<u64>,
    /// For each axis, the address of its dimension's dataset.
    pub(super) attached: Vec<Option<u64>>,
    /// For each axis, the number of its dimension.
    pub(super) ids: Vec<Option<u64>>,
}

/// Reads the attributes of one file's objects.
pub(super) struct AttributeReader<'a> {
    pub(super) file: &'a Hdf5<'a>,
    pub(super) heap: &'a mut GlobalHeap,
    pub(super) budget: &'a mut Budget,
}

struct Attribute<'a> {
    stored: StoredType,
    shape: Vec<u64>,
    bytes: &'a [u8],
}

impl AttributeReader<'_> {
    /// `warn` is told of each attribute that JSON can't hold.
    pub(super) fn read(&mut self, header: &Header, warn: &mut dyn FnMut(String)) -> Result<(Found, Scales)> {
        let (mut found, mut scales) = (Found::default(), Scales::default());
        for message in self.messages(header)? {
            let mut cursor = Cursor::new(&message);
            let (name, layout) = split_name(&mut cursor)?;
            self.budget.spend(1, name.len() as u64)?;
            if HIDDEN.contains(&&*name) {
                continue;
            }
            let outcome = self.parse(&mut cursor, layout).and_then(|attribute| {
                if name == "DIMENSION_LIST" && matches!(attribute.stored.class, Class::Other(SEQUENCES)) {
                    scales.attached = self.attached(&attribute)?;
                } else {
                    found.insert(
                        name.clone(),
                        self.value(&attribute, header.tracks_order)?,
                        &attribute.stored,
                    );
                }
                Ok(())
            });
            match outcome {
                Err(Fault::File(StoreErrorKind::Unsupported, why)) => {
                    warn(format!("the attribute {name:?} is left out: {why}"));
                }
                other => other?,
            }
        }
        take_scales(&mut found, &mut scales);
        Ok((found, scales))
    }

    /// The attribute messages, in the order in which they were made.
    fn messages(&self, header: &Header) -> Result<Vec<Vec<u8>>> {
        let (file, format) = (self.file, self.file.format);
        let mut messages = Vec::new();
        for message in header.messages.iter().filter(|message| message.kind == MSG_ATTRIBUTE) {
            messages.push((
                message.order,
                file.resolve(MSG_ATTRIBUTE, &message.bytes, message.flags & SHARED != 0)?,
            ));
        }
        if let Some(bytes) = file.message(header, MSG_ATTRIBUTE_INFO)? {
            let info = attribute_info::parse(
                &mut Cursor::new(&bytes),
                format.offset_size,
                format.length_size,
                bytes.len(),
            )?;
            if let Some(heap) = format.defined(info.fractal_heap_address) {
                let mut heap = file.heap(heap)?;
                for record in file.records(info.btree_name_index_address)? {
                    let BTreeV2Record::AttributeNameHash { flags, creation_order, heap_id, .. } = record
                    else {
                        return Err(damaged!("its index of attributes holds something else"));
                    };
                    let bytes = match flags & SHARED {
                        0 => heap.get(&heap_id)?,
                        _ => file.shared_message(MSG_ATTRIBUTE, &heap_id)?,
                    };
                    messages.push((creation_order, bytes));
                }
            }
        }
        messages.sort_by_key(|message| message.0);
        Ok(messages.into_iter().map(|message| message.1).collect())
    }

    fn parse<'b>(&self, cursor: &mut Cursor<'b>, layout: Layout) -> Result<Attribute<'b>> {
        let (file, format) = (self.file, self.file.format);
        let stored =
            file.resolve(MSG_DATATYPE, layout.take(cursor, layout.type_len)?, layout.flags & 1 != 0)?;
        let space =
            file.resolve(MSG_DATASPACE, layout.take(cursor, layout.space_len)?, layout.flags & 2 != 0)?;
        let space =
            dataspace::parse(&mut Cursor::new(&space), format.offset_size, format.length_size, space.len())?;
        let stored = datatype::parse(&stored)?;
        let count = space.num_elements().map_err(|error| damaged!("{error}"))?;
        let bytes =
            cursor.read_bytes(usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(stored.size))?;
        Ok(Attribute { stored, shape: space.dims, bytes })
    }

    fn value(&mut self, attribute: &Attribute<'_>, is_netcdf: bool) -> Result<Value> {
        let Attribute { stored, shape, bytes } = attribute;
        let (mut stored, mut shape) = (stored, shape.clone());
        while let Class::Array(base, within) = &stored.class {
            shape.extend(within);
            stored = base;
        }
        if bytes.len() % stored.size != 0 || (!bytes.is_empty() && shape.contains(&0)) {
            return Err(damaged!("an attribute's size doesn't suit its type"));
        }
        let values = match stored.class {
            Class::Text(_) if bytes.is_empty() && shape.is_empty() => vec![json!("")],
            // netCDF's text ends where its attribute does, even if it holds a zero.
            Class::Text(Padding::Terminator) if is_netcdf && shape.is_empty() => {
                self.budget.spend(0, bytes.len() as u64)?;
                vec![attributes::text(bytes)]
            }
            Class::String => {
                let mut texts = Vec::new();
                for reference in bytes.chunks(stored.size) {
                    let text = self.heap.get(&self.file.reader, self.file.format, reference, 1)?;
                    self.budget.spend(1, text.len() as u64)?;
                    texts.push(attributes::text(&text[..text_len(text, Padding::Terminator)]));
                }
                texts
            }
            _ => attributes::elements(stored, bytes, self.budget)?,
        };
        // Each level of nesting may take a list for each value.
        self.budget.spend((values.len() * shape.len().saturating_sub(1)) as u64, 0)?;
        Ok(attributes::shaped(values, &shape))
    }

    /// Of several scales on one axis, netCDF takes the last.
    fn attached(&mut self, attribute: &Attribute<'_>) -> Result<Vec<Option<u64>>> {
        let (format, mut attached) = (self.file.format, Vec::new());
        for reference in attribute.bytes.chunks(attribute.stored.size) {
            let scales = self.heap.get(&self.file.reader, format, reference, format.offset_size.into())?;
            attached.push(scales.rchunks(format.offset_size.into()).next().map(little_endian));
        }
        Ok(attached)
    }
}

/// How an attribute message goes on after its name.
#[derive(Clone, Copy)]
struct Layout {
    is_padded: bool,
    flags: u8,
    type_len: u16,
    space_len: u16,
}

impl Layout {
    fn take<'a>(self, cursor: &mut Cursor<'a>, len: u16) -> Result<&'a [u8]> {
        let len = usize::from(len);
        Ok(&cursor.read_bytes(if self.is_padded { len.next_multiple_of(8) } else { len })?[..len])
    }
}

fn split_name(cursor: &mut Cursor<'_>) -> Result<(String, Layout)> {
    let (version, flags, name_len) = (cursor.read_u8()?, cursor.read_u8()?, cursor.read_u16_le()?);
    if !(1..=3).contains(&version) {
        return Err(damaged!("an attribute has the unknown version {version}"));
    }
    let (type_len, space_len) = (cursor.read_u16_le()?, cursor.read_u16_le()?);
    let layout =
        Layout { is_padded: version == 1, flags: if version == 1 { 0 } else { flags }, type_len, space_len };
    cursor.skip(usize::from(version == 3))?;
    let name = layout.take(cursor, name_len)?;
    Ok((String::from_utf8_lossy(&name[..text_len(name, Padding::Terminator)]).into_owned(), layout))
}

/// Moves what describes dimensions out of the attributes. `CLASS` and `NAME` have other uses too, as in images.
fn take_scales(found: &mut Found, scales: &mut Scales) {
    let values = &mut found.values;
    if values.get("CLASS").is_some_and(|class| class == "DIMENSION_SCALE") {
        values.shift_remove("CLASS");
        let name = values.shift_remove("NAME").unwrap_or_default();
        scales.is_scale = true;
        scales.is_only_dimension = name.as_str().is_some_and(|name| name.starts_with(ONLY_A_DIMENSION));
    }
    scales.id = values.shift_remove("_Netcdf4Dimid").and_then(|id| id.as_u64());
    scales.ids = match values.shift_remove("_Netcdf4Coordinates") {
        Some(Value::Array(ids)) => ids.iter().map(Value::as_u64).collect(),
        one => one.iter().map(Value::as_u64).collect(),
    };
}
