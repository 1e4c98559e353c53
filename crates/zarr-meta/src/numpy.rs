//! Data types as NumPy spells them, which v2 and the numcodecs filters use.

use crate::data_type::{NUMBERS, record_units};
use crate::error::{invalid, unsupported};
use crate::json::{self, Value, json};
use crate::{DataType, Field, Result, TimeUnit};

/// A stored byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Endian {
    /// Lowest byte first. Also stands for types that have no byte order.
    Little,
    /// Highest byte first.
    Big,
}

impl DataType {
    /// Reads a NumPy string such as `>f4`, `f4`, `<M8[ns]` or `float32`.
    ///
    /// # Errors
    /// If it names no fixed-size type that zgrid supports.
    pub fn from_numpy(text: &str) -> Result<(Self, Endian)> {
        let endian = if text.starts_with('>') { Endian::Big } else { Endian::Little };
        let body = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
        let data_type =
            parse_body(body).ok_or_else(|| unsupported!("the data type {text:?} is not supported"))?;
        Ok((data_type.checked()?, endian))
    }

    /// The NumPy string: `|O` where lengths vary, and `|V…` for a record.
    pub fn to_numpy(&self, endian: Endian) -> String {
        let Some(size) = self.size() else { return "|O".to_owned() };
        let order = match endian {
            _ if size == 1 || matches!(self.kind(), 'S' | 'V') => '|',
            Endian::Little => '<',
            Endian::Big => '>',
        };
        let suffix = match self {
            Self::DateTime { unit, scale } | Self::TimeDelta { unit, scale } => match (unit, scale) {
                (TimeUnit::Generic, _) => "8".to_owned(),
                (_, 1) => format!("8[{}]", unit.name()),
                _ => format!("8[{scale}{}]", unit.name()),
            },
            Self::FixedUtf32(_) => (size / 4).to_string(),
            _ => size.to_string(),
        };
        format!("{order}{}{suffix}", self.kind())
    }

    /// The v2 `dtype` member: a NumPy string, or a list of `[name, dtype, shape?]` for a record.
    #[doc(hidden)]
    pub fn to_v2_json(&self, endian: Endian) -> Value {
        let Self::Struct(fields) = self else { return json!(self.to_numpy(endian)) };
        let field = |field: &Field| match field.shape.as_slice() {
            [] => json!([field.name, field.data_type.to_v2_json(endian)]),
            shape => json!([field.name, field.data_type.to_v2_json(endian), shape]),
        };
        fields.iter().map(field).collect()
    }

    /// Reads a v2 `dtype` member. Also gives those of its [`swap_units`](Self::swap_units) that are stored
    /// big-endian, since each field of a record has its own order.
    ///
    /// # Errors
    /// If it is malformed, or names no fixed-size type that zgrid supports.
    #[doc(hidden)]
    pub fn from_v2_json(value: &Value) -> Result<(Self, Vec<(usize, usize)>)> {
        if let Some(text) = value.as_str() {
            let (data_type, endian) = Self::from_numpy(text)?;
            let big = if endian == Endian::Big { data_type.swap_units() } else { Vec::new() };
            return Ok((data_type, big));
        }
        let malformed =
            || invalid!("`dtype` must be a NumPy string or a list of fields, not {}", json::quote(value));
        let (mut fields, mut big, mut size) = (Vec::new(), Vec::new(), 0usize);
        for item in value.as_array().ok_or_else(malformed)? {
            let (data_type, units) = Self::from_v2_json(item.get(1).ok_or_else(malformed)?)?;
            let mut field = Field::new(item.get(0).and_then(Value::as_str).ok_or_else(malformed)?, data_type);
            field.shape =
                item.get(2).map_or(Ok(Vec::new()), |shape| json::integers(shape, "a field's shape"))?;
            // Checked as it grows, so that many huge fields can't pile up their units.
            size = size.saturating_add(field.size().max(field.data_type.size().unwrap_or(0)));
            Self::RawBytes(size).checked()?;
            fields.push(field);
            big.push(units);
        }
        let big = record_units(fields.iter().zip(big));
        Ok((Self::Struct(fields).checked()?, big))
    }
}

fn parse_body(body: &str) -> Option<DataType> {
    if let Some(entry) = NUMBERS.iter().find(|entry| entry.1 == body) {
        return Some(entry.0.clone());
    }
    let mut letters = body.chars();
    let (kind, rest) = (letters.next()?, letters.as_str());
    if kind == 'M' || kind == 'm' {
        let (unit, scale) = parse_time(rest.strip_prefix('8')?)?;
        return Some(if kind == 'M' {
            DataType::DateTime { unit, scale }
        } else {
            DataType::TimeDelta { unit, scale }
        });
    }
    let size: usize = rest.parse().ok()?;
    match kind {
        'S' => Some(DataType::NullTerminatedBytes(size)),
        'U' => Some(DataType::FixedUtf32(size.checked_mul(4)?)),
        'V' => Some(DataType::RawBytes(size)),
        _ => NUMBERS.iter().find(|entry| (entry.2, entry.3) == (kind, size)).map(|entry| entry.0.clone()),
    }
}

fn parse_time(brackets: &str) -> Option<(TimeUnit, u32)> {
    if brackets.is_empty() {
        return Some((TimeUnit::Generic, 1));
    }
    let inside = brackets.strip_prefix('[')?.strip_suffix(']')?;
    let (scale, unit) = inside.split_at(inside.bytes().take_while(u8::is_ascii_digit).count());
    let scale = if scale.is_empty() { 1 } else { scale.parse().ok().filter(|&scale| scale > 0)? };
    Some((TimeUnit::from_name(unit)?, scale))
}

/// Reads a v3 name (`float32`), a NumPy string (`<f4`, `U7`) or `datetime64[ns]`.
impl std::str::FromStr for DataType {
    type Err = crate::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numpy = text.replace("datetime64", "M8").replace("timedelta64", "m8");
        Self::from_json(&json!(text)).or_else(|_| Self::from_numpy(&numpy).map(|parsed| parsed.0)).map_err(
            |_| {
                invalid!(
                    "{text:?} is not a data type; try a name such as int16, float32, string or datetime64[ns]"
                )
            },
        )
    }
}
