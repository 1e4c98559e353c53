//! Rust types that stand for the elements of an array.

use std::borrow::Cow;

use zarr_meta::DataType;

/// A type whose values can be written to an array: every [`Element`], and `&str` and `&[u8]`.
pub trait ToElement: sealed::Write {}

/// A type that elements can be read as. Numbers are never converted, so the type must be the array's own.
///
/// | Rust | Zarr |
/// |---|---|
/// | `bool`, `i8`…`i64`, `u8`…`u64`, [`f16`](half::f16), `f32`, `f64` | the same |
/// | `i64` | also times, as counts of their unit |
/// | `[f32; 2]`, `[f64; 2]`; `Complex32` and `Complex64` with the feature `ndarray` | complex numbers |
/// | `String` | text of any length or a fixed one; bytes that are UTF-8 |
/// | `Vec<u8>` | bytes of any length or a fixed one; records, packed and little-endian |
pub trait Element: ToElement + sealed::Read {}

pub(crate) mod sealed {
    use super::{Cow, DataType};

    pub trait Write: Sized {
        /// The data type that holds exactly this Rust type.
        const OWN: DataType;

        fn fits(data_type: &DataType) -> bool {
            *data_type == Self::OWN
        }

        /// One element of a type that it fits, without any padding.
        fn item(&self, data_type: &DataType) -> Cow<'_, [u8]>;

        /// The elements as they lie in memory, if that is how arrays hold them.
        fn packed(_values: &[Self]) -> Option<&[u8]> {
            None
        }
    }

    pub trait Read: Write {
        /// Whether any bytes are a valid value, so that chunks can be decoded straight into a slice.
        const PLAIN: bool = false;

        /// `None` if the bytes are not valid text.
        fn from_item(item: &[u8], data_type: &DataType) -> Option<Self>;

        /// For a plain type, `None` only if memory runs out.
        fn zeroed(_count: usize) -> Option<Vec<Self>> {
            None
        }

        /// Empty unless the type is plain.
        fn packed_mut(_values: &mut [Self]) -> &mut [u8] {
            &mut []
        }
    }
}

macro_rules! plain {
    ($($rust:ty: $own:ident $(| $other:ident)*,)*) => {$(
        impl ToElement for $rust {}
        impl Element for $rust {}
        impl sealed::Write for $rust {
            const OWN: DataType = DataType::$own;

            fn fits(data_type: &DataType) -> bool {
                matches!(data_type, DataType::$own $(| DataType::$other { .. })*)
            }
            fn item(&self, _: &DataType) -> Cow<'_, [u8]> {
                bytemuck::bytes_of(self).into()
            }
            fn packed(values: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice(values))
            }
        }
        impl sealed::Read for $rust {
            const PLAIN: bool = true;

            fn from_item(item: &[u8], _: &DataType) -> Option<Self> {
                bytemuck::try_pod_read_unaligned(item).ok()
            }
            fn zeroed(count: usize) -> Option<Vec<Self>> {
                crate::allocate::zeroed(count)
            }
            fn packed_mut(values: &mut [Self]) -> &mut [u8] {
                bytemuck::cast_slice_mut(values)
            }
        }
    )*};
}

plain! {
    i8: Int8, i16: Int16, i32: Int32, i64: Int64 | DateTime | TimeDelta,
    u8: UInt8, u16: UInt16, u32: UInt32, u64: UInt64,
    half::f16: Float16, f32: Float32, f64: Float64,
    [f32; 2]: Complex64, [f64; 2]: Complex128,
}
#[cfg(feature = "ndarray")]
plain! { num_complex::Complex32: Complex64, num_complex::Complex64: Complex128, }

impl ToElement for bool {}
impl Element for bool {}
impl sealed::Write for bool {
    const OWN: DataType = DataType::Bool;

    fn item(&self, _: &DataType) -> Cow<'_, [u8]> {
        bytemuck::bytes_of(self).into()
    }
    fn packed(values: &[Self]) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(values))
    }
}
impl sealed::Read for bool {
    fn from_item(item: &[u8], _: &DataType) -> Option<Self> {
        Some(item != [0])
    }
}

macro_rules! text {
    ($($rust:ty),*) => {$(
        impl ToElement for $rust {}
        impl sealed::Write for $rust {
            const OWN: DataType = DataType::String;

            fn fits(data_type: &DataType) -> bool {
                matches!(data_type.kind(), 'T' | 'U' | 'S' | 'O')
            }
            fn item(&self, data_type: &DataType) -> Cow<'_, [u8]> {
                match data_type {
                    DataType::FixedUtf32(_) => self.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
                    _ => self.as_bytes().into(),
                }
            }
        }
    )*};
}
text!(String, &str);

impl Element for String {}
impl sealed::Read for String {
    fn from_item(item: &[u8], data_type: &DataType) -> Option<Self> {
        let DataType::FixedUtf32(_) = data_type else {
            return Self::from_utf8(Vec::from_item(item, data_type)?).ok();
        };
        let letters = item.as_chunks().0.iter().map(|&letter| char::from_u32(u32::from_le_bytes(letter)));
        let mut text = letters.collect::<Option<Self>>()?;
        text.truncate(text.trim_end_matches('\0').len());
        Some(text)
    }
}

macro_rules! bytes {
    ($($rust:ty),*) => {$(
        impl ToElement for $rust {}
        impl sealed::Write for $rust {
            const OWN: DataType = DataType::Bytes;

            fn fits(data_type: &DataType) -> bool {
                matches!(data_type.kind(), 'S' | 'O' | 'V')
            }
            fn item(&self, _: &DataType) -> Cow<'_, [u8]> {
                self[..].into()
            }
        }
    )*};
}
bytes!(Vec<u8>, &[u8]);

impl Element for Vec<u8> {}
impl sealed::Read for Vec<u8> {
    fn from_item(item: &[u8], data_type: &DataType) -> Option<Self> {
        let is_padded = matches!(data_type, DataType::NullTerminatedBytes(_));
        let padding = item.iter().rev().take_while(|&&byte| is_padded && byte == 0).count();
        Some(item[..item.len() - padding].into())
    }
}

/// The Rust type to suggest for an array.
pub(crate) fn rust_type(data_type: &DataType) -> String {
    let bits = 8 * data_type.size().unwrap_or(0);
    match data_type.kind() {
        'b' => "bool".into(),
        kind @ ('i' | 'u' | 'f') => format!("{kind}{bits}"),
        'c' => format!("[f{}; 2]", bits / 2),
        'M' | 'm' => "i64".into(),
        'T' | 'U' => "String".into(),
        _ => "Vec<u8>".into(),
    }
}
