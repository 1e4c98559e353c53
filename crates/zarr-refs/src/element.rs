//! Elements as files store them, and their conversion to Zarr's: little-endian and packed.

use zarr_codecs::swap_all;
use zarr_meta::{DataType, Field};

use crate::fault::{Result, damaged, unsupported};

/// A type in a file, of `size` bytes.
#[derive(Debug, Clone)]
pub(crate) struct StoredType {
    pub(crate) size: usize,
    pub(crate) class: Class,
}

#[derive(Debug, Clone)]
pub(crate) enum Class {
    /// The value lies in `precision` bits from bit `shift` on.
    Integer {
        is_signed: bool,
        is_big_endian: bool,
        shift: u32,
        precision: u32,
    },
    Float {
        is_big_endian: bool,
    },
    Text(Padding),
    Opaque,
    /// Each field's name and offset.
    Compound(Vec<(String, usize, StoredType)>),
    /// Each member's name and number.
    Enum(Box<StoredType>, Vec<(String, u64)>),
    Array(Box<StoredType>, Vec<u64>),
    /// A reference to text in the global heap.
    String,
    /// What Zarr has no type for, in words.
    Other(&'static str),
}

/// What follows a text that is shorter than its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    Zeros,
    /// One zero, and then anything.
    Terminator,
    Spaces,
}

impl StoredType {
    pub(crate) fn integer(size: usize, is_signed: bool, is_big_endian: bool) -> Self {
        Self {
            size,
            class: Class::Integer { is_signed, is_big_endian, shift: 0, precision: 8 * size as u32 },
        }
    }

    /// Whether it is the enum by which h5py stores a bool.
    pub(crate) fn is_bool(&self) -> bool {
        matches!(&self.class, Class::Enum(_, members) if self.size == 1 && members.iter().map(|(name, _)| name).eq(["FALSE", "TRUE"]))
    }

    /// The members of every enum within it, other than bools, in an order that doesn't depend on the file's.
    pub(crate) fn enum_members(&self) -> Vec<(String, u64)> {
        match &self.class {
            Class::Enum(_, members) if !self.is_bool() => {
                let mut members = members.clone();
                members.sort();
                members
            }
            Class::Array(base, _) => base.enum_members(),
            Class::Compound(fields) => fields.iter().flat_map(|(_, _, field)| field.enum_members()).collect(),
            _ => Vec::new(),
        }
    }
}

/// How to turn stored elements into decoded ones, which are never larger.
#[derive(Debug, Clone)]
pub(crate) struct Element {
    pub(crate) stored_size: usize,
    pub(crate) size: usize,
    /// In the order of the decoded element.
    parts: Vec<Part>,
}

/// A number or a text within an element.
#[derive(Debug, Clone, Copy)]
struct Part {
    offset: usize,
    len: usize,
    change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Change {
    None,
    Swap,
    Bool,
    Bits { is_signed: bool, is_big_endian: bool, shift: u32, precision: u32 },
    Text(Padding),
}

impl Element {
    /// For bytes that are already as Zarr holds them.
    pub(crate) fn unchanged(size: usize) -> Self {
        Self { stored_size: size, size, parts: vec![Part { offset: 0, len: size, change: Change::None }] }
    }

    /// The Zarr type of a stored one, and the conversion to it.
    pub(crate) fn new(stored: &StoredType) -> Result<(DataType, Self)> {
        let mut parts = Vec::new();
        let data_type = describe(stored, 0, &mut parts)?;
        let size = parts.iter().map(|part| part.len).sum();
        let is_within = |part: &Part| part.offset.saturating_add(part.len) <= stored.size;
        if size == 0 || size > stored.size || !parts.iter().all(is_within) {
            return Err(damaged!("the fields of a type don't fit in its {} bytes", stored.size));
        }
        Ok((data_type, Self { stored_size: stored.size, size, parts }))
    }

    /// Converts in place, and returns the decoded elements, which start where the stored ones did.
    pub(crate) fn convert<'a>(&self, bytes: &'a mut [u8]) -> &'a mut [u8] {
        let count = bytes.len() / self.stored_size;
        match self.parts[..] {
            [Part { change: Change::None, len, .. }] if len == self.stored_size => {}
            [Part { change: Change::Swap, len, .. }] if len == self.stored_size => swap_all(bytes, len),
            _ => {
                let mut stored = vec![0; self.stored_size.min(bytes.len())];
                for nth in 0..count {
                    stored.copy_from_slice(&bytes[nth * self.stored_size..][..self.stored_size]);
                    let mut position = nth * self.size;
                    for part in &self.parts {
                        let value = &mut bytes[position..][..part.len];
                        value.copy_from_slice(&stored[part.offset..][..part.len]);
                        part.change.apply(value);
                        position += part.len;
                    }
                }
            }
        }
        &mut bytes[..count * self.size]
    }
}

/// The Zarr type of what lies at `offset` in an element. Its numbers and texts are added to `parts`.
fn describe(stored: &StoredType, offset: usize, parts: &mut Vec<Part>) -> Result<DataType> {
    let len = stored.size;
    let order = |is_big_endian: bool| if is_big_endian && len > 1 { Change::Swap } else { Change::None };
    let (data_type, change) = match &stored.class {
        &Class::Integer { is_signed, is_big_endian, shift, precision } => {
            let data_type = match (len, is_signed) {
                (1, true) => DataType::Int8,
                (2, true) => DataType::Int16,
                (4, true) => DataType::Int32,
                (8, true) => DataType::Int64,
                (1, false) => DataType::UInt8,
                (2, false) => DataType::UInt16,
                (4, false) => DataType::UInt32,
                (8, false) => DataType::UInt64,
                _ => return Err(unsupported!("Zarr has no integers of {len} bytes")),
            };
            if precision == 0 || shift + precision > 8 * len as u32 {
                return Err(damaged!("an integer of {len} bytes has {precision} bits from bit {shift}"));
            }
            let bits = Change::Bits { is_signed, is_big_endian, shift, precision };
            (data_type, if precision == 8 * len as u32 { order(is_big_endian) } else { bits })
        }
        &Class::Float { is_big_endian } => match len {
            2 => (DataType::Float16, order(is_big_endian)),
            4 => (DataType::Float32, order(is_big_endian)),
            _ => (DataType::Float64, order(is_big_endian)),
        },
        &Class::Text(padding) => {
            let is_ready = padding == Padding::Zeros || (padding == Padding::Terminator && len == 1);
            (DataType::NullTerminatedBytes(len), if is_ready { Change::None } else { Change::Text(padding) })
        }
        Class::Opaque => (DataType::RawBytes(len), Change::None),
        Class::Enum(..) if stored.is_bool() => (DataType::Bool, Change::Bool),
        Class::Enum(base, _) => return describe(base, offset, parts),
        Class::Compound(fields) => {
            let mut described = Vec::new();
            for (name, within, field) in fields {
                described.push(Field::new(name, describe(field, offset.saturating_add(*within), parts)?));
            }
            return Ok(complex_or_record(described));
        }
        Class::Array(..) => return Err(unsupported!("Zarr v3 has no record fields that are arrays")),
        Class::String => {
            return Err(unsupported!("Zarr has no record fields that are strings of any length"));
        }
        Class::Other(what) => return Err(unsupported!("Zarr has no type for {what}")),
    };
    parts.push(Part { offset, len, change });
    Ok(data_type)
}

/// h5py stores a complex number as a record of `r` and `i`.
fn complex_or_record(fields: Vec<Field>) -> DataType {
    if let [real, imaginary] = &fields[..]
        && (real.name == "r" && imaginary.name == "i")
    {
        match (&real.data_type, &imaginary.data_type) {
            (DataType::Float32, DataType::Float32) => return DataType::Complex64,
            (DataType::Float64, DataType::Float64) => return DataType::Complex128,
            _ => {}
        }
    }
    DataType::Struct(fields)
}

impl Change {
    fn apply(self, value: &mut [u8]) {
        match self {
            Self::None => {}
            Self::Swap => value.reverse(),
            Self::Bool => value[0] = u8::from(value[0] != 0),
            Self::Bits { is_signed, is_big_endian, shift, precision } => {
                if is_big_endian {
                    value.reverse();
                }
                let at_top = little_endian(value) << (64 - shift - precision);
                let unused = 64 - precision;
                let number = if is_signed { (at_top as i64 >> unused) as u64 } else { at_top >> unused };
                value.copy_from_slice(&number.to_le_bytes()[..value.len()]);
            }
            Self::Text(padding) => {
                let len = text_len(value, padding);
                value[len..].fill(0);
            }
        }
    }
}

/// The length of a text without its padding.
pub(crate) fn text_len(text: &[u8], padding: Padding) -> usize {
    let up_to_last_other = |pad: u8| text.iter().rposition(|&byte| byte != pad).map_or(0, |last| last + 1);
    match padding {
        Padding::Zeros => up_to_last_other(0),
        Padding::Spaces => up_to_last_other(b' '),
        Padding::Terminator => text.iter().position(|&byte| byte == 0).unwrap_or(text.len()),
    }
}

/// A number of at most 8 bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}
