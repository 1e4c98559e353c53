//! The built-in codecs, and the table of their names.

pub(crate) mod bytes;
pub(crate) mod checksum;
pub(crate) mod deflate;
pub(crate) mod vlen;
pub(crate) mod zstd;

use zarr_meta::{DataType, FillValue};

use crate::error::unsupported;
use crate::settings::Settings;
use crate::{Codec, Error, Result};

/// What reaches a codec from the ones before it.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) data_type: DataType,
    /// Whether it comes after the serializer, where numbers have a stored byte order.
    pub(crate) is_serialized: bool,
}

impl Input {
    pub(crate) fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), is_serialized: false }
    }
}

pub(crate) fn cast_fill(fill: &FillValue, from: &DataType, to: &DataType) -> FillValue {
    if from == to { fill.clone() } else { FillValue::default_for(to) }
}

type Constructor = fn(Settings<'_>, &Input) -> Result<Box<dyn Codec>>;

pub(crate) fn constructor(id: &str) -> Option<Constructor> {
    Some(match id {
        "zstd" => zstd::create,
        "gzip" | "zlib" => deflate::create,
        _ => return None,
    })
}

pub(crate) fn is_built_in(id: &str) -> bool {
    constructor(id).is_some() || checksum::Kind::named(id).is_some() || is_serializer(id) || id == "transpose"
}

pub(crate) fn is_serializer(id: &str) -> bool {
    matches!(id, "bytes" | "endian" | "vlen-utf8" | "vlen-bytes" | "sharding_indexed")
}

/// The cargo feature that brings a codec.
pub(crate) fn feature_of(id: &str) -> Option<&'static str> {
    ["bz2", "lzma"].into_iter().find(|feature| *feature == id)
}

pub(crate) fn left_out(name: &str, feature: &str) -> Error {
    unsupported!(
        "the codec {name:?} is not in this build; turn on the cargo feature `{feature}` or `all-codecs`"
    )
}
