//! Storing values in another encoding: exactly, or not at all.

use std::cmp::Ordering;

use zarr_meta::DataType;

use super::value::{Number, Storage};
use super::{Encoding, Packing, Quantity, Value};
use crate::{Error, Result};

impl Encoding {
    /// The element that stands for just this value.
    ///
    /// # Errors
    /// If there is none: the value lies between two elements, is out of range, or would be taken for missing.
    pub fn encode(&self, value: &Value) -> Result<Vec<u8>> {
        let reads_back = |item: &Vec<u8>| match self.decode(item) {
            Ok(Value::Missing) => *value == Value::Missing,
            Ok(back) => back.compare(value) == Some(Ordering::Equal),
            Err(_) => false,
        };
        self.nearest(value).filter(reads_back).ok_or_else(|| self.cannot_hold(value))
    }

    /// The elements that mean in `to` what `packed` means here. Both have a fixed size, and follow one another.
    ///
    /// # Errors
    /// If `to` can't hold one of the values, or the two count different things.
    pub fn convert(&self, packed: &[u8], to: &Self) -> Result<Vec<u8>> {
        if self.difference(to).is_none() {
            return Ok(packed.to_vec());
        }
        self.check_convertible(to)?;
        let mut converted = Vec::new();
        for item in packed.chunks(self.item_size()?) {
            converted.extend(to.encode(&self.decode(item)?)?);
        }
        Ok(converted)
    }

    /// Fails if no value can be converted, whatever it is.
    pub(crate) fn check_convertible(&self, to: &Self) -> Result<()> {
        if self.difference(to).is_none() {
            return Ok(());
        }
        // What can't be read must be the same in both, and then only the numbers need to stay.
        let is_unread_alike = self.unread == to.unread && self.packing == to.packing;
        if !is_unread_alike {
            self.check()?;
            to.check()?;
        }
        let is_alike = match (self.quantity, to.quantity) {
            (Quantity::Plain, Quantity::Plain) => self.units == to.units,
            (Quantity::Time(_), Quantity::Time(_)) | (Quantity::Duration(_), Quantity::Duration(_)) => true,
            _ => false,
        };
        if !is_alike {
            let [from, to] = [self, to].map(|encoding| encoding.units().unwrap_or_default());
            return Err(Error::Inexact(format!("the units {from:?} can't be converted to {to:?}")));
        }
        Ok(())
    }

    /// An encoding that holds all of these times or durations: this one if it can, else a 64-bit type, in the
    /// coarsest unit that will do, since the same date.
    ///
    /// # Errors
    /// If there is none, as for times of another calendar.
    pub fn widened_for(&self, values: &[Value]) -> Result<Self> {
        self.check()?;
        let mut candidates = vec![self.clone()];
        let is_float = self.storage.is_some_and(Storage::is_float);
        if is_float {
            candidates.push(self.bare(DataType::Float64));
        }
        match self.quantity {
            Quantity::Time(units) => {
                for (unit, _) in units.unit().into_iter().flat_map(|unit| unit.and_finer()) {
                    let finer = units.with_unit(unit);
                    let text =
                        self.units.clone().filter(|_| finer == units).unwrap_or_else(|| finer.to_string());
                    let wide = self.bare(DataType::Int64);
                    candidates.push(Self { quantity: Quantity::Time(finer), units: Some(text), ..wide });
                }
            }
            Quantity::Duration(unit) => {
                for (unit, name) in unit.and_finer() {
                    let wide = self.bare(DataType::Int64);
                    candidates.push(Self {
                        quantity: Quantity::Duration(unit),
                        units: Some(name.into()),
                        ..wide
                    });
                }
            }
            Quantity::Plain => {}
        }
        let mut failure = None;
        for candidate in candidates {
            match values.iter().find(|value| !candidate.holds_for_any_reader(value)) {
                Some(value) => failure = Some(candidate.cannot_hold(value)),
                None => return Ok(candidate),
            }
        }
        Err(failure.unwrap_or_else(|| self.cannot_hold(&Value::Missing)))
    }

    /// Readers round a float such as a 24th of a day in their own ways, but agree on halves and quarters.
    fn holds_for_any_reader(&self, value: &Value) -> bool {
        let is_plain = |item: Vec<u8>| match (self.storage, value) {
            (Some(storage @ Storage::Float(_)), Value::Time(_) | Value::Duration(_)) => {
                (storage.read(&item).as_f64() * 128.0).fract() == 0.0
            }
            _ => true,
        };
        self.encode(value).is_ok_and(is_plain)
    }

    /// The same quantity in another type, with no masks and no packing.
    pub(super) fn bare(&self, data_type: DataType) -> Self {
        Self { storage: Storage::of(&data_type), data_type, masks: Vec::new(), packing: None, ..self.clone() }
    }

    /// The best element for a value, which may not be good enough.
    fn nearest(&self, value: &Value) -> Option<Vec<u8>> {
        let Some(storage) = self.storage else { return self.nearest_other(value) };
        let is_whole = !storage.is_float() && self.packing.is_none();
        let mut number = match (value, self.quantity) {
            (Value::Missing, _) if !self.masks.is_empty() => return self.masks.first().cloned(),
            (Value::Missing, _) if storage.is_float() => return storage.write(Number::Float(f64::NAN)),
            (Value::Missing, _) => return storage.write(Number::Integer(i64::MIN.into())),
            (&Value::Integer(number), _) => Number::Integer(number),
            (&Value::Float(number), _) => Number::Float(number),
            (&Value::Time(time), Quantity::Time(units)) if is_whole => {
                Number::Integer(units.integer_count(time)?)
            }
            (&Value::Time(time), Quantity::Time(units)) => Number::Float(units.float_count(time)?),
            (&Value::Duration(length), Quantity::Duration(unit)) if is_whole => {
                Number::Integer(unit.integer_count(length)?)
            }
            (&Value::Duration(length), Quantity::Duration(unit)) => Number::Float(unit.float_count(length)),
            _ => return None,
        };
        if let Some(Packing { scale, offset }) = self.packing {
            let packed = (number.as_f64() - offset) / scale;
            number = Number::Float(if storage.is_float() { packed } else { packed.round() });
        }
        let is_beyond_bool = self.data_type == DataType::Bool && number.as_f64() > 1.0;
        storage.write(number).filter(|_| !is_beyond_bool)
    }

    fn nearest_other(&self, value: &Value) -> Option<Vec<u8>> {
        let mut item: Vec<u8> = match (value, self.data_type.kind()) {
            (Value::Text(text), 'U') => {
                text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect()
            }
            (Value::Text(text), _) => text.as_bytes().into(),
            (Value::Bytes(bytes), _) => bytes.clone(),
            _ => return None,
        };
        item.resize(self.data_type.size().unwrap_or(item.len()), 0);
        Some(item)
    }

    pub(crate) fn cannot_hold(&self, value: &Value) -> Error {
        if let (Value::Time(time), Some(units)) = (value, self.time_units())
            && time.in_calendar(units.calendar()).is_none()
        {
            let (from, to) = (time.calendar(), units.calendar());
            return Error::Inexact(format!(
                "{time} of the {from} calendar is not a time of the {to} calendar"
            ));
        }
        if *value != Value::Missing && self.nearest(value).is_some_and(|item| self.masks.contains(&item)) {
            return Error::Inexact(format!("{value} can't be stored, as it would read as missing"));
        }
        let mut stored = self.data_type.to_string();
        if let Some(units) = self.units().filter(|_| self.quantity != Quantity::Plain) {
            stored += &format!(" in {units:?}");
        }
        if let Some(Packing { scale, offset }) = self.packing {
            stored += &format!(" with scale_factor {scale} and add_offset {offset}");
        }
        Error::Inexact(format!("{value} can't be stored as {stored}"))
    }
}
