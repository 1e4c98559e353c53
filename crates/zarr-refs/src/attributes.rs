//! Attributes as JSON, in the forms that xarray gives them.

use half::f16;
use zarr_meta::json::{self, Value, json};
use zarr_meta::{Attributes, DataType};

use crate::element::{Element, StoredType, little_endian};
use crate::fault::{Result, too_large, unsupported};
use crate::limits::{MAX_ATTRIBUTE_TEXT, MAX_ATTRIBUTE_VALUES};

/// The attributes of a group or a variable.
#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) values: Attributes,
    /// The names of those that are 32-bit floats, which JSON can't tell from others.
    pub(crate) float32: Vec<String>,
}

impl Found {
    pub(crate) fn insert(&mut self, name: String, value: Value, stored: &StoredType) {
        if stored.size == 4 && matches!(stored.class, crate::element::Class::Float { .. }) {
            self.float32.push(name.clone());
        }
        self.values.insert(name, value);
    }
}

/// Counts the attributes of a file before they take memory.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    values: u64,
    text: u64,
}

impl Budget {
    pub(crate) fn spend(&mut self, values: u64, text: u64) -> Result<()> {
        self.values = self.values.saturating_add(values);
        self.text = self.text.saturating_add(text);
        if self.values > MAX_ATTRIBUTE_VALUES || self.text > MAX_ATTRIBUTE_TEXT {
            return Err(too_large!(
                "its attributes pass the limit of {MAX_ATTRIBUTE_VALUES} values or {MAX_ATTRIBUTE_TEXT} bytes of \
                 text; keep bulk data in variables"
            ));
        }
        Ok(())
    }
}

/// Text as netCDF4-python reads it: without zeros, and with U+FFFD for what isn't UTF-8.
pub(crate) fn text(bytes: &[u8]) -> Value {
    json!(String::from_utf8_lossy(bytes).replace('\0', ""))
}

/// The values of an attribute of numbers or records.
pub(crate) fn elements(stored: &StoredType, bytes: &[u8], budget: &mut Budget) -> Result<Vec<Value>> {
    let (data_type, element) = Element::new(stored)?;
    let count = (bytes.len() / element.stored_size) as u64;
    budget.spend(count.saturating_mul(value_count(&data_type)), bytes.len() as u64)?;
    let mut bytes = bytes.to_vec();
    element.convert(&mut bytes).chunks(element.size).map(|one| value(&data_type, one)).collect()
}

/// One element stands alone, and more are lists within lists.
pub(crate) fn shaped(mut values: Vec<Value>, shape: &[u64]) -> Value {
    if values.len() == 1 {
        return values.remove(0);
    }
    for &length in shape.iter().skip(1).rev() {
        let mut rest = values.into_iter().peekable();
        values = Vec::new();
        while rest.peek().is_some() {
            values.push(rest.by_ref().take(length as usize).collect());
        }
    }
    Value::Array(values)
}

fn value_count(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Struct(fields) => 1 + fields.iter().map(|field| value_count(&field.data_type)).sum::<u64>(),
        DataType::Complex64 | DataType::Complex128 => 3,
        _ => 1,
    }
}

fn value(data_type: &DataType, bytes: &[u8]) -> Result<Value> {
    let bits = || little_endian(bytes);
    Ok(match (data_type, data_type.kind()) {
        (DataType::Float16, _) => json::number(f16::from_bits(bits() as u16).to_f64()),
        (DataType::Float32, _) => json::number(f32::from_bits(bits() as u32).into()),
        (DataType::Float64, _) => json::number(f64::from_bits(bits())),
        (DataType::Complex64, _) => {
            bytes.chunks(4).map(|part| value(&DataType::Float32, part)).collect::<Result<_>>()?
        }
        (DataType::Complex128, _) => {
            bytes.chunks(8).map(|part| value(&DataType::Float64, part)).collect::<Result<_>>()?
        }
        (DataType::Struct(fields), _) => {
            let (mut values, mut rest) = (Vec::new(), bytes);
            for field in fields {
                let (first, later) = rest.split_at(field.size());
                values.push(value(&field.data_type, first)?);
                rest = later;
            }
            Value::Array(values)
        }
        (_, 'b') => json!(bytes[0] != 0),
        (_, 'u') => json!(bits()),
        (_, 'i') => {
            let unused = 64 - 8 * bytes.len();
            json!((bits() as i64) << unused >> unused)
        }
        (_, 'S') => text(bytes),
        _ => return Err(unsupported!("JSON has no form for {data_type}")),
    })
}
