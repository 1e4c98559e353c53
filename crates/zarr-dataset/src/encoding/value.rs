//! What one element means, and the plain numbers under it.

use std::cmp::Ordering;
use std::fmt;

use half::f16;
use zarr_meta::DataType;

use crate::Time;
use crate::time::format_duration;

/// What a stored element stands for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A masked element, a NaN, or "not a time".
    Missing,
    /// A whole number, or a boolean.
    Integer(i128),
    /// A float or an unpacked number. It is never NaN.
    Float(f64),
    /// A date.
    Time(Time),
    /// A length of time, in nanoseconds.
    Duration(i128),
    /// Text, without its padding.
    Text(String),
    /// The stored bytes of anything else, such as a record.
    Bytes(Vec<u8>),
}

impl Value {
    /// The order of two numbers, times, durations or texts; `None` if they are of different kinds, or missing.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) | (Self::Duration(a), Self::Duration(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            // Past 2^53 the integer rounds, so a tie is settled among integers.
            (Self::Integer(a), Self::Float(b)) => {
                Some((*a as f64).partial_cmp(b)?.then(a.cmp(&(*b as i128))))
            }
            (Self::Float(_), Self::Integer(_)) => other.compare(self).map(Ordering::reverse),
            (Self::Time(a), Self::Time(b)) => Some(a.cmp(&b.in_calendar(a.calendar())?)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => (a == b).then_some(Ordering::Equal),
            _ => None,
        }
    }

    /// A number as a float, which may round it.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("a missing value"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Time(time) => write!(f, "{time}"),
            Self::Duration(length) => f.write_str(&format_duration(*length)),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
        }
    }
}

/// A stored number, before any mask, packing or unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    fn as_integer(self) -> Option<i128> {
        match self {
            Self::Integer(number) => Some(number),
            Self::Float(number) => (number.fract() == 0.0).then_some(number as i128),
        }
    }
}

/// How a real number lies in an element's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}

impl Storage {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        let size = data_type.size()?;
        match data_type.kind() {
            'i' | 'M' | 'm' => Some(Self::Signed(size)),
            'u' | 'b' => Some(Self::Unsigned(size)),
            'f' => Some(Self::Float(size)),
            _ => None,
        }
    }

    pub(super) fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Float(size)) = self;
        size
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// `item` has [`size`](Self::size) bytes.
    pub(super) fn read(self, item: &[u8]) -> Number {
        let bits = item.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::Unsigned(_) => Number::Integer(bits.into()),
            Self::Signed(size) => {
                let unused = 64 - 8 * size;
                Number::Integer(((bits as i64) << unused >> unused).into())
            }
            Self::Float(2) => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Self::Float(4) => Number::Float(f32::from_bits(bits as u32).into()),
            Self::Float(_) => Number::Float(f64::from_bits(bits)),
        }
    }

    /// The nearest float, or just this integer; `None` if the type has no such integer.
    pub(super) fn write(self, number: Number) -> Option<Vec<u8>> {
        Some(match self {
            Self::Float(2) => f16::from_f64(number.as_f64()).to_le_bytes().into(),
            Self::Float(4) => (number.as_f64() as f32).to_le_bytes().into(),
            Self::Float(_) => number.as_f64().to_le_bytes().into(),
            Self::Signed(size) | Self::Unsigned(size) => {
                let integer = number.as_integer()?;
                let item = integer.to_le_bytes()[..size].to_vec();
                (self.read(&item) == Number::Integer(integer)).then_some(item)?
            }
        })
    }
}
