//! Codecs as metadata names them. Running them is the job of `zarr-codecs`.

use std::fmt;

use crate::error::invalid;
use crate::json::{self, Attributes, Value, json};
use crate::{DataType, Endian, Error, Result};

/// A codec's v3 name and configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodecSpec {
    /// Such as `zstd`, or `numcodecs.delta`.
    pub name: String,
    /// Its settings; empty if it has none.
    pub configuration: Attributes,
}

/// Where a shard keeps its index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum IndexLocation {
    /// Before the chunks.
    Start,
    /// After the chunks.
    #[default]
    End,
}

const SHARDING: &str = "sharding_indexed";
pub(crate) const SHUFFLES: [&str; 3] = ["noshuffle", "shuffle", "bitshuffle"];

impl CodecSpec {
    /// Any codec. A configuration that is not an object counts as none.
    pub fn new(name: impl Into<String>, configuration: Value) -> Self {
        Self { name: name.into(), configuration: json::object(configuration, "").unwrap_or_default() }
    }

    /// Elements in C order, with this byte order.
    pub fn bytes(endian: Endian) -> Self {
        Self::new("bytes", json!({"endian": if endian == Endian::Big { "big" } else { "little" }}))
    }

    /// Stored axis `i` is axis `order[i]` of the array.
    pub fn transpose(order: impl IntoIterator<Item = usize>) -> Self {
        Self::new("transpose", json!({"order": order.into_iter().collect::<Vec<_>>()}))
    }

    /// Zstandard.
    pub fn zstd(level: i32) -> Self {
        Self::new("zstd", json!({"level": level, "checksum": false}))
    }

    /// Gzip.
    pub fn gzip(level: u32) -> Self {
        Self::new("gzip", json!({"level": level}))
    }

    /// Blosc with a compressor such as `lz4`, and `noshuffle`, `shuffle` or `bitshuffle`. The array that
    /// takes it supplies the `typesize`.
    pub fn blosc(compressor: &str, level: u32, shuffle: &str) -> Self {
        Self::new("blosc", json!({"cname": compressor, "clevel": level, "shuffle": shuffle, "blocksize": 0}))
    }

    /// A CRC-32C checksum.
    pub fn crc32c() -> Self {
        Self::new("crc32c", Value::Null)
    }

    /// Shards of chunks of `chunk_shape`, each encoded by `codecs`, with a checksummed index.
    pub fn sharding(chunk_shape: &[u64], codecs: &[Self], index: IndexLocation) -> Self {
        let configuration = json!({
            "chunk_shape": chunk_shape,
            "codecs": list_to_json(codecs),
            "index_codecs": list_to_json(&[Self::bytes(Endian::Little), Self::crc32c()]),
            "index_location": if index == IndexLocation::Start { "start" } else { "end" },
        });
        Self::new(SHARDING, configuration)
    }

    /// Reads one entry of a v3 `codecs` list.
    ///
    /// # Errors
    /// If it has no name.
    pub fn from_json(value: &Value) -> Result<Self> {
        json::extension(value, "a codec").map(|(name, configuration)| Self { name, configuration })
    }

    /// Reads a v3 `codecs` list.
    ///
    /// # Errors
    /// If it is no list of codecs.
    pub fn list_from_json(value: &Value) -> Result<Vec<Self>> {
        let items = value
            .as_array()
            .ok_or_else(|| invalid!("`codecs` must be a list, not {}", json::quote(value)))?;
        items.iter().map(Self::from_json).collect()
    }

    /// One entry of a v3 `codecs` list.
    pub fn to_json(&self) -> Value {
        // zarr-python wants a configuration on every numcodecs entry, even an empty one.
        match self.configuration.is_empty() && !self.name.starts_with("numcodecs.") {
            true => json!({"name": self.name}),
            false => json!({"name": self.name, "configuration": self.configuration}),
        }
    }

    /// The name without the `numcodecs.` prefix, which is the codec's `id` in v2.
    pub fn id(&self) -> &str {
        self.name.strip_prefix("numcodecs.").unwrap_or(&self.name)
    }

    /// Reads a chain as people type it: `none`, `zstd:3`, `gzip`, `blosc:lz4:5:shuffle`, `zstd:9+crc32c`,
    /// or JSON for one codec or a list, as either version of Zarr spells it.
    ///
    /// # Errors
    /// If a name or a setting is unknown.
    pub fn parse_chain(text: &str) -> Result<Vec<Self>> {
        let of_json = |codec: &Value| {
            if codec.get("id").is_some() { crate::v2_codec::from_json(codec) } else { Self::from_json(codec) }
        };
        match text.trim() {
            text if text.starts_with(['[', '{']) => match json::parse(text.as_bytes())? {
                Value::Array(codecs) => codecs.iter().map(of_json).collect(),
                codec => Ok(vec![of_json(&codec)?]),
            },
            text if text.eq_ignore_ascii_case("none") => Ok(Vec::new()),
            text => text.split(['+', ',']).map(str::parse).collect(),
        }
    }

    pub(crate) fn get(&self, member: &str) -> Option<&Value> {
        self.configuration.get(member).filter(|value| !value.is_null())
    }

    pub(crate) fn is_sharding(&self) -> bool {
        self.name == SHARDING
    }

    /// Whether it turns elements into bytes.
    pub(crate) fn is_serializer(&self) -> bool {
        matches!(self.id(), "bytes" | "endian" | "vlen-utf8" | "vlen-bytes" | SHARDING)
            || self.compresses_numbers()
    }

    /// Whether it is a compressor that takes elements. That makes it the serializer in v3, while in v2 it
    /// follows `bytes` like any compressor.
    pub(crate) fn compresses_numbers(&self) -> bool {
        matches!(self.id(), "pcodec" | "zfpy" | "zfp")
    }

    /// Whether it is an extension of v3 that has no v2 `id`. numcodecs' `packbits` is another codec.
    pub(crate) fn is_v3_only(&self) -> bool {
        matches!(self.name.as_str(), "scale_offset" | "cast_value" | "zfp" | "packbits")
    }

    /// Whether it turns numbers into other numbers.
    pub(crate) fn is_filter(&self) -> bool {
        matches!(self.id(), "delta" | "fixedscaleoffset" | "quantize" | "bitround" | "astype")
            || matches!(self.name.as_str(), "scale_offset" | "cast_value")
    }

    /// For a filter, the NumPy type that it stores, if it names one.
    pub(crate) fn stored_type(&self) -> Option<(DataType, Endian)> {
        let members = ["encode_dtype", "astype", "dtype", "data_type"];
        let text = members.iter().find_map(|member| self.get(member))?.as_str()?;
        DataType::from_numpy(text).ok().filter(|_| self.is_filter())
    }

    /// For `transpose`, its permutation.
    #[doc(hidden)]
    pub fn order(&self, rank: usize) -> Result<Vec<usize>> {
        let value = self.get("order").unwrap_or(&Value::Null);
        let order: Vec<usize> = match value.as_str() {
            // Written before the specification was final.
            Some("C") => (0..rank).collect(),
            Some("F") => (0..rank).rev().collect(),
            _ => json::integers(value, "order")?.into_iter().map(|axis| axis as usize).collect(),
        };
        match order.len() == rank && (0..rank).all(|axis| order.contains(&axis)) {
            true => Ok(order),
            false => {
                Err(invalid!("the transpose order {} must name each of {rank} axes once", json::quote(value)))
            }
        }
    }
}

pub(crate) fn list_to_json(codecs: &[CodecSpec]) -> Value {
    codecs.iter().map(CodecSpec::to_json).collect()
}

/// Reads one codec as people type it: `zstd:3`, `gzip`, `blosc:zstd:5:bitshuffle`, `crc32c`.
impl std::str::FromStr for CodecSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let words: Vec<&str> = lower.split([':', '=']).map(str::trim).collect();
        let level = |word: Option<&&str>, default: i32, range: std::ops::RangeInclusive<i32>| match word {
            None => Ok(default),
            Some(word) => word.parse().ok().filter(|level| range.contains(level)).ok_or_else(|| {
                invalid!(
                    "in the codec {text:?}, {word:?} is not a level from {} to {}",
                    range.start(),
                    range.end()
                )
            }),
        };
        let numcodec = |id: &str, configuration| Self::new(format!("numcodecs.{id}"), configuration);
        Ok(match words[..] {
            ["zstd"] | ["zstd", _] => Self::zstd(level(words.get(1), 3, -131_072..=22)?),
            ["gzip"] | ["gzip", _] => Self::gzip(level(words.get(1), 5, 0..=9)?.unsigned_abs()),
            ["zlib"] | ["zlib", _] => numcodec("zlib", json!({"level": level(words.get(1), 5, 0..=9)?})),
            ["bz2"] | ["bz2", _] => numcodec("bz2", json!({"level": level(words.get(1), 5, 1..=9)?})),
            ["lz4"] => numcodec("lz4", json!({"acceleration": 1})),
            ["pcodec"] | ["pcodec", _] => {
                numcodec("pcodec", json!({"level": level(words.get(1), 8, 0..=12)?}))
            }
            ["crc32c"] => Self::crc32c(),
            ["blosc", ref settings @ ..] => {
                let (mut compressor, mut clevel, mut shuffle) = ("lz4", 5, "shuffle");
                for word in settings {
                    match *word {
                        "lz4" | "lz4hc" | "blosclz" | "zstd" | "zlib" | "snappy" => compressor = word,
                        _ if SHUFFLES.contains(word) => shuffle = word,
                        _ => clevel = level(Some(word), 5, 0..=9)?.unsigned_abs(),
                    }
                }
                Self::blosc(compressor, clevel, shuffle)
            }
            _ => {
                return Err(invalid!(
                    "{text:?} is not a codec; use none, zstd[:LEVEL], gzip[:LEVEL], zlib[:LEVEL], bz2[:LEVEL], lz4, \
                     pcodec[:LEVEL], blosc[:lz4|zstd|…][:LEVEL][:shuffle|bitshuffle|noshuffle] or crc32c, joined by +"
                ));
            }
        })
    }
}

/// The name and the settings that matter, on one line: `zstd(level=3)`.
impl fmt::Display for CodecSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let setting = |(key, value): (&String, &Value)| {
            let plain = value.as_str().map(|text| text.escape_debug().to_string());
            format!("{}={}", key.escape_debug(), plain.unwrap_or_else(|| json::quote(value)))
        };
        let is_set = |(_, value): &(&String, &Value)| !value.is_null() && **value != false;
        let settings: Vec<_> = self.configuration.iter().filter(is_set).map(setting).collect();
        write!(f, "{}", self.name.escape_debug())?;
        if settings.is_empty() { Ok(()) } else { write!(f, "({})", settings.join(", ")) }
    }
}
