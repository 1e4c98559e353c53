//! Element types, and their v3 names.

use std::fmt;

use crate::error::{invalid, unsupported};
use crate::json::{self, Value, json};
use crate::limits::{MAX_ITEM_BYTES, MAX_NESTING};
use crate::{Error, Result};

/// The type of an array's elements. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the plain numbers explain themselves")]
pub enum DataType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    /// Two `f32`: real, then imaginary.
    Complex64,
    /// Two `f64`: real, then imaginary.
    Complex128,
    /// Opaque bytes, named `r8`, `r16`… in the core specification.
    Raw(usize),
    /// Opaque bytes, NumPy's `V`.
    RawBytes(usize),
    /// Bytes padded with zeros, NumPy's `S`.
    NullTerminatedBytes(usize),
    /// Text padded with zeros, 4 bytes a character, NumPy's `U`.
    FixedUtf32(usize),
    /// UTF-8 text of any length.
    String,
    /// Bytes of any length.
    Bytes,
    /// An `i64` count of `scale` units since 1970; `i64::MIN` is "not a time".
    DateTime {
        unit: TimeUnit,
        scale: u32,
    },
    /// An `i64` count of `scale` units.
    TimeDelta {
        unit: TimeUnit,
        scale: u32,
    },
    /// Fixed-size fields, packed in order.
    Struct(Vec<Field>),
}

/// A field of a record.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type, which has a fixed size.
    pub data_type: DataType,
    /// The shape of a field that is itself an array, which only v2 allows. Empty for a single value.
    pub shape: Vec<u64>,
}

impl Field {
    /// A field that holds one value.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, shape: Vec::new() }
    }

    /// Bytes in the field, saturating.
    pub fn size(&self) -> usize {
        let count = usize::try_from(crate::region::product(self.shape.iter().copied())).unwrap_or(usize::MAX);
        count.saturating_mul(self.data_type.size().unwrap_or(0))
    }
}

/// The unit of a time type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the units explain themselves")]
pub enum TimeUnit {
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Picosecond,
    Femtosecond,
    Attosecond,
    Generic,
}

impl TimeUnit {
    #[rustfmt::skip]
    const NAMES: [(Self, &str); 14] = [
        (Self::Year, "Y"), (Self::Month, "M"), (Self::Week, "W"), (Self::Day, "D"), (Self::Hour, "h"),
        (Self::Minute, "m"), (Self::Second, "s"), (Self::Millisecond, "ms"), (Self::Microsecond, "us"),
        (Self::Nanosecond, "ns"), (Self::Picosecond, "ps"), (Self::Femtosecond, "fs"), (Self::Attosecond, "as"),
        (Self::Generic, "generic"),
    ];

    /// NumPy's name for it, such as `ns`.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let name = if name == "μs" { "us" } else { name };
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }
}

/// Each plain number type, with its v3 name, NumPy kind and size.
pub(crate) static NUMBERS: [(DataType, &str, char, usize); 14] = [
    (DataType::Bool, "bool", 'b', 1),
    (DataType::Int8, "int8", 'i', 1),
    (DataType::Int16, "int16", 'i', 2),
    (DataType::Int32, "int32", 'i', 4),
    (DataType::Int64, "int64", 'i', 8),
    (DataType::UInt8, "uint8", 'u', 1),
    (DataType::UInt16, "uint16", 'u', 2),
    (DataType::UInt32, "uint32", 'u', 4),
    (DataType::UInt64, "uint64", 'u', 8),
    (DataType::Float16, "float16", 'f', 2),
    (DataType::Float32, "float32", 'f', 4),
    (DataType::Float64, "float64", 'f', 8),
    (DataType::Complex64, "complex64", 'c', 8),
    (DataType::Complex128, "complex128", 'c', 16),
];

impl DataType {
    /// Bytes in one element; `None` if their lengths vary.
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::String | Self::Bytes => None,
            Self::Raw(size)
            | Self::RawBytes(size)
            | Self::NullTerminatedBytes(size)
            | Self::FixedUtf32(size) => Some(*size),
            Self::DateTime { .. } | Self::TimeDelta { .. } => Some(8),
            Self::Struct(fields) => Some(fields.iter().map(Field::size).fold(0, usize::saturating_add)),
            _ => self.number().map(|entry| entry.3),
        }
    }

    /// NumPy's letter for the kind of type: one of `b i u f c M m S U V`, `T` for text and `O` for bytes
    /// of any length.
    pub fn kind(&self) -> char {
        match self {
            Self::String => 'T',
            Self::Bytes => 'O',
            Self::NullTerminatedBytes(_) => 'S',
            Self::FixedUtf32(_) => 'U',
            Self::DateTime { .. } => 'M',
            Self::TimeDelta { .. } => 'm',
            _ => self.number().map_or('V', |entry| entry.2),
        }
    }

    /// The offset and width of each number within an element whose byte order matters.
    #[doc(hidden)]
    pub fn swap_units(&self) -> Vec<(usize, usize)> {
        if let Self::Struct(fields) = self {
            return record_units(fields.iter().map(|field| (field, field.data_type.swap_units())));
        }
        let size = self.size().unwrap_or(0);
        let width = match self.kind() {
            'i' | 'u' | 'f' | 'M' | 'm' => size,
            'c' => size / 2,
            'U' => 4,
            _ => 1,
        };
        (0..size).step_by(width).filter(|_| width > 1).map(|offset| (offset, width)).collect()
    }

    fn number(&self) -> Option<&'static (DataType, &'static str, char, usize)> {
        NUMBERS.iter().find(|entry| entry.0 == *self)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        self.check(0).map(|()| self)
    }

    fn check(&self, depth: usize) -> Result<()> {
        if let Self::Struct(fields) = self {
            if depth == MAX_NESTING {
                return Err(Error::Limit(format!("records are nested more than {MAX_NESTING} deep")));
            }
            let mut names = std::collections::HashSet::new();
            for field in fields {
                field.data_type.check(depth + 1)?;
                if field.data_type.size().is_none() {
                    return Err(invalid!("the record field {:?} must have a fixed size", field.name));
                }
                // NumPy writes padding as fields without a name.
                if !names.insert(&field.name) && !field.name.is_empty() {
                    return Err(invalid!("the record has two fields named {:?}", field.name));
                }
            }
        }
        match self.size() {
            Some(0) => Err(invalid!("the data type has a size of 0 bytes")),
            Some(size) if size > MAX_ITEM_BYTES => {
                Err(Error::Limit(format!("an element of {size} bytes passes the limit of {MAX_ITEM_BYTES}")))
            }
            Some(size) if self.kind() == 'U' && size % 4 != 0 => {
                Err(invalid!("UTF-32 text takes 4 bytes a character, so it can't have {size} bytes"))
            }
            _ => Ok(()),
        }
    }

    /// Reads a v3 `data_type` member.
    ///
    /// # Errors
    /// If it is malformed or unknown.
    pub fn from_json(value: &Value) -> Result<Self> {
        let (name, configuration) = json::borrowed_extension(value, "`data_type`")?;
        if let Some(entry) = NUMBERS.iter().find(|entry| entry.1 == name) {
            return Ok(entry.0.clone());
        }
        let malformed =
            || invalid!("the configuration of the data type is not valid: {}", json::quote(value));
        let length = || {
            let length = configuration["length_bytes"].as_u64();
            length.and_then(|length| usize::try_from(length).ok()).ok_or_else(malformed)
        };
        let time = || time_from_json(configuration).ok_or_else(malformed);
        match name {
            "string" => Self::String,
            "bytes" | "variable_length_bytes" => Self::Bytes,
            "fixed_length_utf32" => Self::FixedUtf32(length()?),
            "null_terminated_bytes" => Self::NullTerminatedBytes(length()?),
            "raw_bytes" => Self::RawBytes(length()?),
            "numpy.datetime64" => time().map(|(unit, scale)| Self::DateTime { unit, scale })?,
            "numpy.timedelta64" => time().map(|(unit, scale)| Self::TimeDelta { unit, scale })?,
            "struct" | "structured" => {
                let field = |field: &Value| {
                    let name =
                        field.get("name").or(field.get(0)).and_then(Value::as_str).ok_or_else(malformed)?;
                    let data_type = field.get("data_type").or(field.get(1)).ok_or_else(malformed)?;
                    Ok(Field::new(name, Self::from_json(data_type)?))
                };
                let fields = configuration.get("fields").and_then(Value::as_array).ok_or_else(malformed)?;
                Self::Struct(fields.iter().map(field).collect::<Result<_>>()?)
            }
            _ => match name.strip_prefix('r').and_then(|bits| bits.parse::<usize>().ok()) {
                Some(bits) if bits % 8 == 0 => Self::Raw(bits / 8),
                _ => return Err(unsupported!("the data type {name:?} is not supported")),
            },
        }
        .checked()
    }

    /// The v3 `data_type` member, in the forms that zarr-python reads.
    pub fn to_json(&self) -> Value {
        let named = |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
        let time =
            |name, unit: &TimeUnit, scale| named(name, json!({"unit": unit.name(), "scale_factor": scale}));
        match self {
            Self::Bytes => json!("variable_length_bytes"),
            Self::FixedUtf32(size) => named("fixed_length_utf32", json!({"length_bytes": size})),
            Self::NullTerminatedBytes(size) => named("null_terminated_bytes", json!({"length_bytes": size})),
            Self::RawBytes(size) => named("raw_bytes", json!({"length_bytes": size})),
            Self::DateTime { unit, scale } => time("numpy.datetime64", unit, scale),
            Self::TimeDelta { unit, scale } => time("numpy.timedelta64", unit, scale),
            Self::Struct(fields) => {
                let field =
                    |field: &Field| json!({"name": field.name, "data_type": field.data_type.to_json()});
                named("struct", json!({"fields": fields.iter().map(field).collect::<Value>()}))
            }
            _ => json!(self.to_string()),
        }
    }
}

/// Lays the units of each field's type out over a whole record.
pub(crate) fn record_units<'a>(
    fields: impl Iterator<Item = (&'a Field, Vec<(usize, usize)>)>,
) -> Vec<(usize, usize)> {
    let (mut all, mut start) = (Vec::new(), 0);
    for (field, units) in fields {
        for at in (start..start + field.size()).step_by(field.data_type.size().unwrap_or(1).max(1)) {
            all.extend(units.iter().map(|&(offset, width)| (at + offset, width)));
        }
        start += field.size();
    }
    all
}

fn time_from_json(configuration: &Value) -> Option<(TimeUnit, u32)> {
    let scale = configuration.get("scale_factor").map_or(Some(1), Value::as_u64)?;
    let unit = TimeUnit::from_name(configuration.get("unit")?.as_str()?)?;
    Some((unit, u32::try_from(scale).ok().filter(|&scale| scale > 0)?))
}

/// A short name for people: `float32`, `datetime64[ns]`, `U7`.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scaled = |unit: &TimeUnit, scale: u32| match scale {
            1 => unit.name().to_owned(),
            _ => format!("{scale}{}", unit.name()),
        };
        match self {
            Self::Raw(size) => write!(f, "r{}", size.saturating_mul(8)),
            Self::RawBytes(size) | Self::NullTerminatedBytes(size) => write!(f, "{}{size}", self.kind()),
            Self::FixedUtf32(size) => write!(f, "U{}", size / 4),
            Self::String => f.write_str("string"),
            Self::Bytes => f.write_str("bytes"),
            Self::DateTime { unit, scale } => write!(f, "datetime64[{}]", scaled(unit, *scale)),
            Self::TimeDelta { unit, scale } => write!(f, "timedelta64[{}]", scaled(unit, *scale)),
            Self::Struct(fields) => {
                let field = |field: &Field| {
                    let shape =
                        if field.shape.is_empty() { String::new() } else { format!("{:?}", field.shape) };
                    format!("{}: {}{shape}", field.name.escape_debug(), field.data_type)
                };
                write!(f, "struct({})", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
            _ => f.write_str(self.number().map_or("", |entry| entry.1)),
        }
    }
}
