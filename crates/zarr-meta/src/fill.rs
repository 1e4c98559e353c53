//! The value of elements that were never written.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use half::f16;

use crate::error::invalid;
use crate::json::{self, Value, json};
use crate::{DataType, Result};

/// The exact bits of one element: little-endian for a fixed-size type, else the content.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FillValue(Vec<u8>);

impl FillValue {
    /// Zero, false or empty; "not a time" for the time types.
    pub fn default_for(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::DateTime { .. } | DataType::TimeDelta { .. } => i64::MIN.to_le_bytes().into(),
            _ => vec![0; data_type.size().unwrap_or(0)],
        })
    }

    /// An element from its bytes. Text and bytes of a fixed width are padded with zeros.
    ///
    /// # Errors
    /// If the bytes are no element of this type.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>, data_type: &DataType) -> Result<Self> {
        let mut bytes = bytes.into();
        let size = data_type.size().unwrap_or(bytes.len());
        if matches!(data_type.kind(), 'S' | 'U') && bytes.len() < size {
            bytes.resize(size, 0);
        }
        let is_valid = bytes.len() == size
            && match data_type.kind() {
                'b' => bytes[0] <= 1,
                'T' => str::from_utf8(&bytes).is_ok(),
                'U' => utf32(&bytes).all(|letter| letter.is_some()),
                _ => true,
            };
        match is_valid {
            true => Ok(Self(bytes)),
            false => Err(invalid!("these {} bytes are not a fill value of type {data_type}", bytes.len())),
        }
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Reads a `fill_value` member: `0`, `"NaN"`, `"0x7fc00001"`, `[1.0, 2.0]`, text, base64…
    ///
    /// # Errors
    /// If the type can't hold the value.
    pub fn from_json(value: &Value, data_type: &DataType) -> Result<Self> {
        let bytes = parse(value, data_type).and_then(|bytes| Self::from_bytes(bytes, data_type).ok());
        bytes.ok_or_else(|| invalid!("{} is not a fill value of type {data_type}", json::quote(value)))
    }

    /// The v3 `fill_value` member. Null if the value is not of this type.
    pub fn to_json(&self, data_type: &DataType) -> Value {
        print(&self.0, data_type).unwrap_or(Value::Null)
    }
}

pub(crate) fn base64(bytes: &[u8]) -> Value {
    json!(BASE64_STANDARD.encode(bytes))
}

pub(crate) fn from_base64(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}

fn parse(value: &Value, data_type: &DataType) -> Option<Vec<u8>> {
    let size = data_type.size().unwrap_or(0);
    match (data_type.kind(), value) {
        ('b', Value::Bool(flag)) => Some(vec![u8::from(*flag)]),
        ('b' | 'u', _) => parse_integer(value, size, false),
        ('M' | 'm', _) if value == "NaT" => Some(i64::MIN.to_le_bytes().into()),
        ('i' | 'M' | 'm', _) => parse_integer(value, size, true),
        ('f', _) => parse_float(value, size),
        ('c', Value::Array(pair)) if pair.len() == 2 => {
            Some([parse_float(&pair[0], size / 2)?, parse_float(&pair[1], size / 2)?].concat())
        }
        ('c', _) => Some([parse_float(value, size / 2)?, vec![0; size / 2]].concat()),
        ('T', Value::String(text)) => Some(text.as_bytes().into()),
        ('U', Value::String(text)) => {
            Some(text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect())
        }
        ('S' | 'V' | 'O', Value::String(_)) => from_base64(value),
        ('S' | 'V' | 'O', Value::Array(bytes)) => {
            bytes.iter().map(|byte| byte.as_u64()?.try_into().ok()).collect()
        }
        (_, Value::Object(members)) if let DataType::Struct(fields) = data_type => {
            let field =
                |field: &crate::Field| FillValue::from_json(members.get(&field.name)?, &field.data_type).ok();
            Some(fields.iter().map(|one| Some(field(one)?.0)).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

fn parse_integer(value: &Value, size: usize, signed: bool) -> Option<Vec<u8>> {
    // Some writers spell 0 as 0.0. Past 2^53 a float may already have lost digits, so it is refused.
    let exact_float =
        || value.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < 2f64.powi(53)).map(|x| x as i128);
    // zarr-python also takes a quoted integer.
    let number = value.as_number().and_then(|number| number.as_i128()).or_else(exact_float);
    let number = number.or_else(|| value.as_str()?.parse().ok())?;
    let span = 1i128 << (8 * size);
    let range = if signed { -span / 2..span / 2 } else { 0..span };
    range.contains(&number).then(|| number.to_le_bytes()[..size].into())
}

/// The NaN that the specification calls `"NaN"`.
fn plain_nan(size: usize) -> Vec<u8> {
    let bits: u64 = match size {
        2 => 0x7e00,
        4 => 0x7fc0_0000,
        _ => 0x7ff8_0000_0000_0000,
    };
    bits.to_le_bytes()[..size].into()
}

fn parse_float(value: &Value, size: usize) -> Option<Vec<u8>> {
    let number = match value.as_str() {
        Some(text) if let Some(digits) = text.strip_prefix("0x") => {
            let bits = u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 * size)?;
            return Some(bits.to_le_bytes()[..size].into());
        }
        Some(text) => text.parse().ok()?,
        None => json::as_f64(value)?,
    };
    Some(match size {
        _ if number.is_nan() => plain_nan(size),
        2 => {
            // `half` drops the low 32 bits before it rounds, which would make a tie of a number just above one.
            let sticky = u64::from(number.to_bits() as u32 != 0) << 32;
            f16::from_f64_const(f64::from_bits(number.to_bits() | sticky)).to_le_bytes().into()
        }
        4 => (number as f32).to_le_bytes().into(),
        _ => number.to_le_bytes().into(),
    })
}

fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(crate) fn float_value(bytes: &[u8]) -> f64 {
    match bytes.len() {
        2 => f16::from_bits(bits(bytes) as u16).to_f64(),
        4 => f32::from_bits(bits(bytes) as u32).into(),
        _ => f64::from_bits(bits(bytes)),
    }
}

fn print_float(bytes: &[u8]) -> Value {
    match float_value(bytes) {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        number if !number.is_nan() => json!(number),
        _ if bytes == plain_nan(bytes.len()) => json!("NaN"),
        _ => json!(format!("0x{:01$x}", bits(bytes), 2 * bytes.len())),
    }
}

fn utf32(bytes: &[u8]) -> impl Iterator<Item = Option<char>> {
    bytes.chunks(4).map(|letter| char::from_u32(bits(letter) as u32))
}

fn print(bytes: &[u8], data_type: &DataType) -> Option<Value> {
    if bytes.len() != data_type.size().unwrap_or(bytes.len()) {
        return None;
    }
    Some(match (data_type.kind(), data_type) {
        ('b', _) => json!(bytes[0] != 0),
        ('u', _) => json!(bits(bytes)),
        ('i' | 'M' | 'm', _) => {
            let unused = 64 - 8 * bytes.len();
            json!((bits(bytes) as i64) << unused >> unused)
        }
        ('f', _) => print_float(bytes),
        ('c', _) => bytes.chunks(bytes.len() / 2).map(print_float).collect(),
        ('T', _) => json!(str::from_utf8(bytes).ok()?),
        ('U', _) => json!(utf32(bytes).collect::<Option<String>>()?.trim_end_matches('\0')),
        ('S', _) => base64(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]),
        (_, DataType::Raw(_)) => json!(bytes),
        (_, DataType::Struct(fields)) => {
            let mut rest = bytes;
            let members = fields.iter().map(|field| {
                Some((field.name.clone(), print(rest.split_off(..field.size())?, &field.data_type)?))
            });
            members.collect::<Option<_>>().map_or_else(|| base64(bytes), Value::Object)
        }
        _ => base64(bytes),
    })
}
