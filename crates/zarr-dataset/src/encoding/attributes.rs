//! An encoding from attributes, and back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use zarr_meta::json::{self, Value as Json, json};
use zarr_meta::{ArrayMetadata, Attributes, DataType, ZarrFormat};

use super::value::{Number, Storage};
use super::{Encoding, Packing, Quantity};
use crate::error::invalid;
use crate::time::Unit;
use crate::{Calendar, Error, Result, TimeUnits};

/// The attributes that say how a number is stored, whatever it counts.
const STORAGE_KEYS: [&str; 5] = ["_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"];

impl Encoding {
    /// The encoding of an array on its own. Bounds take their units from their coordinate, so for an array of a
    /// group ask [`Dataset::encoding`](crate::Dataset::encoding).
    pub fn of(array: &ArrayMetadata) -> Self {
        Self::with_attributes(array, array.attributes())
    }

    /// The encoding of an array, were these its attributes.
    pub(crate) fn with_attributes(array: &ArrayMetadata, attributes: &Attributes) -> Self {
        // In v2 xarray masks by the fill value. It can't open an array whose axes have no names.
        let masks_by_fill = array.format() == ZarrFormat::V2
            && !array.has_null_fill()
            && array.dimension_names().iter().all(Option::is_some);
        let fill = masks_by_fill.then(|| array.fill_value().as_bytes());
        Self::read(array.data_type().clone(), attributes, fill)
    }

    /// The encoding that a type and attributes make, as in Zarr v3 or netCDF. `_FillValue` is a plain number, or
    /// spelled as xarray does in Zarr v3.
    pub fn new(data_type: DataType, attributes: &Attributes) -> Self {
        Self::read(data_type, attributes, None)
    }

    fn read(data_type: DataType, attributes: &Attributes, fill: Option<&[u8]>) -> Self {
        let mut encoding = Self {
            storage: Storage::of(&data_type),
            data_type,
            masks: Vec::new(),
            packing: None,
            quantity: Quantity::Plain,
            units: attributes.get("units").and_then(Json::as_str).map(str::to_owned),
            unread: Vec::new(),
            problem: None,
        };
        let Some(declared) = encoding.storage else { return encoding };
        let storage = match (declared, attributes.get("_Unsigned").and_then(Json::as_str)) {
            (Storage::Signed(size), Some("true")) => Storage::Unsigned(size),
            (Storage::Unsigned(size), Some("false")) => Storage::Signed(size),
            _ => declared,
        };
        encoding.storage = Some(storage);

        // Under `_Unsigned`, files give a mask as either of the two numbers that its bits can be.
        let listed = |key: &str| {
            let numbers = attributes.get(key).map_or(&[][..], one_or_many).iter().filter_map(number);
            Vec::from_iter(numbers.filter_map(|mask| declared.write(mask).or_else(|| storage.write(mask))))
        };
        let mut masks = fill.map_or_else(|| listed("_FillValue"), |fill| vec![fill.to_vec()]);
        masks.extend(listed("missing_value"));
        masks.retain(|mask| !storage.read(mask).as_f64().is_nan());
        masks.dedup();
        encoding.masks = masks;

        match read_packing(attributes) {
            Ok(packing) => encoding.packing = packing,
            Err(error) => encoding.give_up_on(["scale_factor", "add_offset"], attributes, error),
        }
        match encoding.read_quantity(attributes) {
            Ok(quantity) => encoding.quantity = quantity,
            Err(error) => encoding.give_up_on(["units", "calendar"], attributes, error),
        }
        encoding
    }

    fn read_quantity(&self, attributes: &Attributes) -> Result<Quantity> {
        let unreadable = || invalid!("{} doesn't count in whole nanoseconds", self.data_type);
        let text = |key: &str| attributes.get(key).and_then(Json::as_str);
        match (&self.data_type, self.units()) {
            (&DataType::DateTime { unit, scale }, _) => {
                TimeUnits::of_numpy(unit, scale).map(Quantity::Time).ok_or_else(unreadable)
            }
            (&DataType::TimeDelta { unit, scale }, _) => {
                Unit::of_numpy(unit, scale).map(Quantity::Duration).ok_or_else(unreadable)
            }
            (_, Some(units)) if TimeUnits::is_meant(units) => {
                let calendar = text("calendar").map_or(Ok(Calendar::Standard), str::parse)?;
                TimeUnits::parse(units, calendar).map(Quantity::Time)
            }
            (_, Some(units)) if text("dtype").is_some_and(|name| name.starts_with("timedelta64")) => {
                Ok(Unit::named(units).map_or(Quantity::Plain, Quantity::Duration))
            }
            _ => Ok(Quantity::Plain),
        }
    }

    fn give_up_on(&mut self, keys: [&'static str; 2], attributes: &Attributes, error: Error) {
        self.unread.extend(keys.into_iter().filter_map(|key| Some((key, attributes.get(key)?.clone()))));
        self.problem.get_or_insert(error);
    }

    /// Makes `attributes` say this encoding, as xarray spells it in Zarr v3. The array's type must be
    /// [`data_type`](Self::data_type). Other attributes stay.
    pub fn write_attributes(&self, attributes: &mut Attributes) {
        let (Some(declared), Some(storage)) = (Storage::of(&self.data_type), self.storage) else { return };
        let plain = |mask: &[u8]| match declared.read(mask) {
            Number::Integer(mask) => i64::try_from(mask).map_or_else(|_| json!(mask as u64), Json::from),
            Number::Float(mask) => json::number(mask),
        };
        let mut entries = Attributes::new();
        if storage.is_float() {
            let mask = self.masks().next().map_or(f64::NAN, |mask| storage.read(mask).as_f64());
            entries.insert("_FillValue".into(), json!(BASE64_STANDARD.encode(mask.to_le_bytes())));
        } else if let Some(mask) = self.masks().next() {
            entries.insert("_FillValue".into(), plain(mask));
        }
        if self.masks.len() > 1 {
            entries.insert("missing_value".into(), self.masks().skip(1).map(plain).collect());
        }
        if let Some(Packing { scale, offset }) = self.packing {
            entries.insert("scale_factor".into(), json!(scale));
            entries.insert("add_offset".into(), json!(offset));
        }
        if storage != declared {
            entries.insert("_Unsigned".into(), json!(matches!(storage, Storage::Unsigned(_)).to_string()));
        }
        entries.extend(self.units().map(|units| ("units".into(), json!(units))));
        entries.extend(self.unread.iter().map(|(key, value)| ((*key).into(), value.clone())));
        attributes.retain(|key, _| !STORAGE_KEYS.contains(&key.as_str()) || entries.contains_key(key));
        attributes.extend(entries);

        let said =
            attributes.get("calendar").and_then(Json::as_str).map_or(Ok(Calendar::Standard), str::parse);
        if let Some(units) = self.time_units().filter(|_| self.units.is_some())
            && said != Ok(units.calendar())
        {
            attributes.insert("calendar".into(), json!(units.calendar().name()));
        }
    }
}

fn one_or_many(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A number, the same in quotes, or xarray's base64 of a float's eight bytes.
fn number(value: &Json) -> Option<Number> {
    if let Some(integer) = value.as_number().and_then(|number| number.as_i128()) {
        return Some(Number::Integer(integer));
    }
    let float = match value.as_str() {
        Some(text) if text.ends_with('=') => {
            f64::from_le_bytes(BASE64_STANDARD.decode(text).ok()?.try_into().ok()?)
        }
        Some(text) => text.trim().parse().ok()?,
        None => json::as_f64(value)?,
    };
    Some(Number::Float(float))
}

fn read_packing(attributes: &Attributes) -> Result<Option<Packing>> {
    let read = |key: &str| {
        let Some(value) = attributes.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let found = match one_or_many(value) {
            [only] => number(only).map(Number::as_f64).filter(|number| number.is_finite()),
            _ => None,
        };
        found.map(Some).ok_or_else(|| invalid!("the attribute {key} is not one finite number"))
    };
    Ok(match (read("scale_factor")?, read("add_offset")?) {
        (None, None) => None,
        (scale, offset) => Some(Packing { scale: scale.unwrap_or(1.0), offset: offset.unwrap_or(0.0) }),
    })
}
