//! netCDF's classic formats: CDF-1, CDF-2 (64-bit offsets) and CDF-5 (64-bit data).
//!
//! The header lists dimensions, attributes and variables. Fixed variables follow, each in one piece, and then the
//! records, each with one step of every variable along the unlimited dimension. All numbers are big-endian.

use std::collections::HashSet;
use std::sync::Arc;

use hdf5_reader::StorageBuffer;
use zarr_meta::limits::MAX_RANK;

use crate::File;
use crate::attributes::{self, Budget, Found};
use crate::contents::{Contents, Plain, Storage, byte_len};
use crate::element::{Class, Element, Padding, StoredType};
use crate::fault::{Result, cut_off, damaged, too_large};
use crate::file::check_name;
use crate::limits::MAX_NODES;
use crate::object::Object;
use crate::reader::Reader;
use crate::variable::Description;

const DIMENSIONS: u64 = 10;
const VARIABLES: u64 = 11;
const ATTRIBUTES: u64 = 12;

/// The length that marks the unlimited dimension.
const UNLIMITED: u64 = 0;

struct Declaration {
    name: String,
    dimensions: Vec<String>,
    shape: Vec<u64>,
    attributes: Found,
    stored: StoredType,
    offset: u64,
}

impl Declaration {
    /// Its bytes in each record, unpadded; `None` for a fixed variable.
    fn record_len(&self) -> Option<u64> {
        (self.shape.first() == Some(&UNLIMITED)).then(|| byte_len(&self.shape[1..], self.stored.size))
    }
}

pub(crate) fn read(object: &Arc<Object>, reader: &Reader<'_>, file: &mut File) -> Result<()> {
    let version = reader.bytes(3, 1)?[0];
    let mut header = Header { reader, position: 4, version, budget: Budget::default() };
    let stated_records = header.count()?;
    let dimensions = header.list(DIMENSIONS, |header| Ok((header.name()?, header.count()?)))?;
    file.groups.push((String::new(), header.attributes()?.values));
    let variables = header.list(VARIABLES, |header| header.variable(&dimensions))?;

    let record_len = record_len(&variables);
    let first_record =
        variables.iter().filter(|variable| variable.record_len().is_some()).map(|v| v.offset).min();
    // A writer that streams can't know the count, and sets all its bits. A record that was begun counts, so that a
    // file which ends inside it is found to be cut off.
    let records = match stated_records == u64::MAX >> (64 - 8 * header.count_len()) {
        true if record_len == 0 => 0,
        true => reader.size().saturating_sub(first_record.unwrap_or(0)).div_ceil(record_len),
        false => stated_records,
    };

    let mut names = HashSet::new();
    for variable in variables {
        let record_len = variable.record_len().map(|_| record_len);
        let Declaration { name, dimensions, mut shape, attributes, stored, offset } = variable;
        if record_len.is_some() {
            shape[0] = records;
        }
        let plain = Plain { object: Arc::clone(object), offset, record_len };
        let end = plain.end(&shape, stored.size);
        if end > reader.size() {
            return Err(cut_off(reader.size(), end));
        }
        if !names.insert(name.clone()) {
            return Err(damaged!("two variables are named {name:?}"));
        }
        if end > 0 && offset < header.position {
            return Err(damaged!("the values of {name:?} lie within the header"));
        }
        let (data_type, element) = Element::new(&stored)?;
        let (path, storage) = (name.clone(), Storage::Plain(plain));
        let contents = Contents { file: Arc::clone(object), path, shape, element, storage, strings: None };
        let description = check_name(&name).map(|()| Description {
            data_type,
            dimensions,
            attributes,
            enum_members: Vec::new(),
            contents,
        });
        file.describe(object, name, description)?;
    }
    Ok(())
}

/// Each variable's part of a record is padded to 4 bytes, unless it is the only one.
fn record_len(variables: &[Declaration]) -> u64 {
    match &variables.iter().filter_map(Declaration::record_len).collect::<Vec<_>>()[..] {
        [only] => *only,
        several => several.iter().fold(0, |total: u64, &len| total.saturating_add(padded(len))),
    }
}

fn padded(len: u64) -> u64 {
    len.checked_next_multiple_of(4).unwrap_or(u64::MAX)
}

struct Header<'a> {
    reader: &'a Reader<'a>,
    position: u64,
    version: u8,
    budget: Budget,
}

impl Header<'_> {
    fn bytes(&mut self, len: u64) -> Result<StorageBuffer> {
        let bytes = self.reader.bytes(self.position, len)?;
        self.position += padded(len);
        Ok(bytes)
    }

    fn number(&mut self, len: u64) -> Result<u64> {
        Ok(self.bytes(len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count_len(&self) -> u64 {
        if self.version == 5 { 8 } else { 4 }
    }

    fn count(&mut self) -> Result<u64> {
        self.number(self.count_len())
    }

    fn name(&mut self) -> Result<String> {
        let len = self.count()?;
        self.budget.spend(0, len)?;
        let bytes = self.bytes(len)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }

    fn list<T>(&mut self, tag: u64, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (found, count) = (self.number(4)?, self.count()?);
        if found != tag && (found, count) != (0, 0) {
            return Err(damaged!("its header has the tag {found} where {tag} belongs"));
        }
        if count > MAX_NODES as u64 {
            return Err(too_large!("its header has a list of {count} names, and the limit is {MAX_NODES}"));
        }
        (0..count).map(|_| item(self)).collect()
    }

    fn stored_type(&mut self) -> Result<StoredType> {
        let float = |size| StoredType { size, class: Class::Float { is_big_endian: true } };
        let integer = |size, is_signed| StoredType::integer(size, is_signed, true);
        Ok(match self.number(4)? {
            1 => integer(1, true),
            2 => StoredType { size: 1, class: Class::Text(Padding::Zeros) },
            3 => integer(2, true),
            4 => integer(4, true),
            5 => float(4),
            6 => float(8),
            7 => integer(1, false),
            8 => integer(2, false),
            9 => integer(4, false),
            10 => integer(8, true),
            11 => integer(8, false),
            other => return Err(damaged!("its header names the unknown type {other}")),
        })
    }

    fn attributes(&mut self) -> Result<Found> {
        let mut found = Found::default();
        self.list(ATTRIBUTES, |header| {
            let (name, stored, count) = (header.name()?, header.stored_type()?, header.count()?);
            let len = count.saturating_mul(stored.size as u64);
            header.budget.spend(1, len)?;
            let bytes = header.bytes(len)?;
            let value = match stored.class {
                Class::Text(_) => attributes::text(&bytes),
                _ => attributes::shaped(attributes::elements(&stored, &bytes, &mut header.budget)?, &[count]),
            };
            found.insert(name, value, &stored);
            Ok(())
        })?;
        Ok(found)
    }

    fn variable(&mut self, known: &[(String, u64)]) -> Result<Declaration> {
        let (name, rank) = (self.name()?, self.count()?);
        if rank > MAX_RANK as u64 {
            return Err(too_large!("{name:?} has {rank} dimensions, and the limit is {MAX_RANK}"));
        }
        let (mut dimensions, mut shape) = (Vec::new(), Vec::new());
        for axis in 0..rank {
            let dimension = usize::try_from(self.count()?).ok().and_then(|id| known.get(id));
            let Some((dimension, length)) = dimension.filter(|(_, length)| axis == 0 || *length != UNLIMITED)
            else {
                return Err(damaged!("axis {axis} of {name:?} is no dimension that it can have"));
            };
            self.budget.spend(0, dimension.len() as u64)?;
            dimensions.push(dimension.clone());
            shape.push(*length);
        }
        let (attributes, stored) = (self.attributes()?, self.stored_type()?);
        // The stated size is wrong past 4 GiB, so it is computed instead.
        self.count()?;
        let offset = self.number(if self.version == 1 { 4 } else { 8 })?;
        Ok(Declaration { name, dimensions, shape, attributes, stored, offset })
    }
}
