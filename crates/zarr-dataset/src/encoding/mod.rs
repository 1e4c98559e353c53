//! What a stored number means: xarray's decoding of masks, `_Unsigned`, packing and times, in that order.

mod attributes;
mod cast;
mod conversion;
mod convert;
mod unpack;
mod valid_range;
mod value;

use zarr_meta::DataType;
use zarr_meta::json::Value as Json;

pub use self::conversion::Conversion;
pub use self::valid_range::ValidRange;
pub use self::value::Value;
use self::value::{Number, Storage};
use crate::error::invalid;
use crate::time::Unit;
use crate::{Error, Result, TimeUnits};

/// How an array's elements stand for values: its type, and the attributes that say how to read it.
///
/// ```
/// use zarr_dataset::{Encoding, Value};
/// use zarr_meta::{DataType, json::json};
///
/// let attributes = json!({"scale_factor": 0.5, "add_offset": 270.0, "_FillValue": -1});
/// let encoding = Encoding::new(DataType::Int16, attributes.as_object().unwrap());
/// assert_eq!(encoding.decode(&7i16.to_le_bytes())?, Value::Float(273.5));
/// assert_eq!(encoding.decode(&(-1i16).to_le_bytes())?, Value::Missing);
/// assert!(encoding.encode(&Value::Float(273.25)).is_err());
/// # Ok::<(), zarr_dataset::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Encoding {
    data_type: DataType,
    /// With `_Unsigned` applied. `None` for elements that are not real numbers.
    storage: Option<Storage>,
    /// The stored elements that mean "missing", `_FillValue` first. A NaN always does, and is not listed.
    masks: Vec<Vec<u8>>,
    packing: Option<Packing>,
    quantity: Quantity,
    units: Option<String>,
    /// Attributes that can't be read. Arrays that spell them alike still mean the same by a number.
    unread: Vec<(&'static str, Json)>,
    problem: Option<Error>,
}

/// A stored number stands for `stored * scale + offset`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Packing {
    /// The attribute `scale_factor`, or 1.
    pub scale: f64,
    /// The attribute `add_offset`, or 0.
    pub offset: f64,
}

/// What the unpacked numbers count.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Quantity {
    Plain,
    Time(TimeUnits),
    Duration(Unit),
}

impl Encoding {
    /// The stored type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The stored elements that mean "missing", other than NaN: `_FillValue`, then each `missing_value`.
    pub fn masks(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.masks.iter().map(Vec::as_slice)
    }

    /// The packing, if there is any.
    pub fn packing(&self) -> Option<Packing> {
        self.packing
    }

    /// The `units` attribute.
    pub fn units(&self) -> Option<&str> {
        self.units.as_deref()
    }

    /// What the numbers count, if they are dates that can be read.
    pub fn time_units(&self) -> Option<TimeUnits> {
        match self.quantity {
            Quantity::Time(units) => Some(units),
            _ => None,
        }
    }

    /// Whether the numbers are meant as dates, even in units that can't be read.
    pub fn is_time(&self) -> bool {
        self.data_type.kind() == 'M'
            || (self.storage.is_some() && self.units().is_some_and(TimeUnits::is_meant))
    }

    /// Whether the numbers are lengths of time: a `timedelta64`, or what xarray stores for one.
    pub fn is_duration(&self) -> bool {
        matches!(self.quantity, Quantity::Duration(_))
    }

    /// Reads `units` such as `hours` as a length of time. Older xarray marks a `timedelta64` in no other way.
    #[doc(hidden)]
    pub fn assume_duration(&mut self) {
        if let (Quantity::Plain, Some(unit)) = (self.quantity, self.units().and_then(Unit::named)) {
            self.quantity = Quantity::Duration(unit);
        }
    }

    /// Says why an attribute can't be read. [`decode`](Self::decode) goes on without such an attribute.
    ///
    /// # Errors
    /// If the time units, the calendar or the packing can't be read.
    pub fn check(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), Err)
    }

    /// The first thing in which the two differ: `data_type`, or an attribute's name. `None` if every stored
    /// element means the same in both, so that it can be copied as it is.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let calendar = |encoding: &Self| encoding.time_units().map(TimeUnits::calendar);
        let scale = |encoding: &Self| encoding.packing.map_or(1.0, |packing| packing.scale);
        let offset = |encoding: &Self| encoding.packing.map_or(0.0, |packing| packing.offset);
        let lacks_mask = |a: &Self, b: &Self| a.masks.iter().any(|mask| !b.masks.contains(mask));
        let unread =
            |a: &Self, b: &Self| a.unread.iter().find(|entry| !b.unread.contains(entry)).map(|entry| entry.0);
        if let Some(key) = unread(self, other).or(unread(other, self)) {
            Some(key)
        } else if calendar(self).zip(calendar(other)).is_some_and(|(ours, theirs)| ours != theirs) {
            Some("calendar")
        } else if self.quantity != other.quantity
            || (self.quantity == Quantity::Plain && self.units != other.units)
        {
            Some("units")
        } else if scale(self) != scale(other) {
            Some("scale_factor")
        } else if offset(self) != offset(other) {
            Some("add_offset")
        } else if self.data_type != other.data_type {
            Some("data_type")
        } else if self.storage != other.storage {
            Some("_Unsigned")
        } else if lacks_mask(self, other) || lacks_mask(other, self) {
            Some(if self.masks.first() == other.masks.first() { "missing_value" } else { "_FillValue" })
        } else {
            None
        }
    }

    /// What one element means. It is little-endian, and text of any length is UTF-8.
    ///
    /// # Errors
    /// If it has the wrong size, or is a time that is billions of years away.
    pub fn decode(&self, item: &[u8]) -> Result<Value> {
        if self.data_type.size().is_some_and(|size| size != item.len()) {
            return Err(invalid!("{} bytes are not an element of type {}", item.len(), self.data_type));
        }
        let Some(storage) = self.storage else { return Ok(self.decode_other(item)) };
        let mut number = storage.read(item);
        let is_not_a_time = self.quantity != Quantity::Plain && number == Number::Integer(i64::MIN.into());
        if number.as_f64().is_nan() || is_not_a_time || self.masks().any(|mask| storage.read(mask) == number)
        {
            return Ok(Value::Missing);
        }
        if let Some(Packing { scale, offset }) = self.packing {
            number = Number::Float(number.as_f64() * scale + offset);
        }
        match (self.quantity, number) {
            (Quantity::Plain, Number::Integer(number)) => Ok(Value::Integer(number)),
            (Quantity::Plain, Number::Float(number)) => Ok(Value::Float(number)),
            (Quantity::Time(units), Number::Integer(count)) => units.time_of_integer(count).map(Value::Time),
            (Quantity::Time(units), Number::Float(count)) => units.time_of_float(count).map(Value::Time),
            (Quantity::Duration(unit), count) => {
                let length = match count {
                    Number::Integer(count) => unit.length_of_integer(count),
                    Number::Float(count) => unit.length_of_float(count),
                };
                length
                    .map(Value::Duration)
                    .ok_or_else(|| invalid!("{:?} is not a length of time", count.as_f64()))
            }
        }
    }

    /// What each of some elements of a fixed size means, given one after another.
    ///
    /// # Errors
    /// As [`decode`](Self::decode), and if the type has no fixed size.
    pub fn decode_all(&self, packed: &[u8]) -> Result<Vec<Value>> {
        packed.chunks(self.item_size()?).map(|item| self.decode(item)).collect()
    }

    fn item_size(&self) -> Result<usize> {
        let size = self.data_type.size().filter(|&size| size > 0);
        size.ok_or_else(|| invalid!("elements of type {} have no fixed size", self.data_type))
    }

    fn decode_other(&self, item: &[u8]) -> Value {
        let text = match self.data_type.kind() {
            'T' | 'S' => str::from_utf8(item).ok().map(str::to_owned),
            'U' => {
                item.as_chunks().0.iter().map(|letter| char::from_u32(u32::from_le_bytes(*letter))).collect()
            }
            _ => None,
        };
        match text {
            Some(text) if self.data_type.size().is_some() => Value::Text(text.trim_end_matches('\0').into()),
            Some(text) => Value::Text(text),
            None => Value::Bytes(item.into()),
        }
    }
}
