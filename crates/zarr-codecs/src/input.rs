//! What a codec is built for.

use zarr_meta::{DataType, FillValue};

/// What reaches a codec from the ones before it. A filter leaves here what it gives.
pub(crate) struct Input {
    pub(crate) data_type: DataType,
    /// The fill value, in that type.
    pub(crate) fill: FillValue,
    /// Whether it comes after the serializer, where numbers have a stored byte order.
    pub(crate) is_serialized: bool,
    pub(crate) is_big_endian: bool,
    /// Whether it is still the little-endian elements, one after another.
    pub(crate) is_plain: bool,
}

impl Input {
    pub(crate) fn new(data_type: &DataType, fill: &FillValue) -> Self {
        Self {
            data_type: data_type.clone(),
            fill: fill.clone(),
            is_serialized: false,
            is_big_endian: false,
            is_plain: false,
        }
    }
}
