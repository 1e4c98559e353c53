//! The built-in codecs, and the table of their names.

mod blosc;
pub(crate) mod bytes;
#[cfg(feature = "bz2")]
mod bz2;
pub(crate) mod checksum;
pub(crate) mod deflate;
mod filters;
mod lz4;
#[cfg(feature = "lzma")]
mod lzma;
mod matching;
pub(crate) mod vlen;
pub(crate) mod zstd;

use zarr_meta::{DataType, FillValue};

use crate::error::{limit, unsupported};
use crate::settings::Settings;
use crate::{Codec, Error, Result};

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

type Constructor = fn(Settings<'_>, &mut Input) -> Result<Box<dyn Codec>>;

pub(crate) fn constructor(name: &str) -> Option<Constructor> {
    Some(match id(name) {
        "zstd" => zstd::create,
        "gzip" | "zlib" => deflate::create,
        "blosc" => blosc::create,
        "lz4" => lz4::create,
        #[cfg(feature = "bz2")]
        "bz2" => bz2::create,
        #[cfg(feature = "lzma")]
        "lzma" => lzma::create,
        "astype" => filters::astype,
        "bitround" => filters::bitround,
        "delta" => filters::delta,
        "fixedscaleoffset" => filters::fixed_scale_offset,
        "quantize" => filters::quantize,
        "shuffle" => filters::shuffle,
        // Plain `packbits` is another codec, with the bits in the other order.
        "packbits" if name != "packbits" => filters::packbits,
        _ => return None,
    })
}

fn id(name: &str) -> &str {
    name.strip_prefix("numcodecs.").unwrap_or(name)
}

pub(crate) fn is_built_in(name: &str) -> bool {
    let id = id(name);
    constructor(name).is_some()
        || checksum::Kind::named(id).is_some()
        || is_serializer(id)
        || id == "transpose"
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

fn check_input_len(codec: &str, len: u64, most: u64) -> Result<()> {
    match len <= most {
        true => Ok(()),
        false => Err(limit!(
            "a chunk takes {len} bytes, but {codec} holds at most {most}; use smaller chunks, or zstd"
        )),
    }
}
