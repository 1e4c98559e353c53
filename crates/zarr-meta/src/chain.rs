//! Lists of codecs: what they leave out, the order that v3 wants, and the codecs inside shards.

use crate::error::invalid;
use crate::json::{self, Value, json};
use crate::limits::MAX_NESTING;
use crate::{CodecSpec, DataType, Endian, Error, Result};

/// Adds the serializer, if the chain has none.
pub(crate) fn with_serializer(mut codecs: Vec<CodecSpec>, data_type: &DataType) -> Vec<CodecSpec> {
    if !codecs.iter().any(CodecSpec::is_serializer) {
        let last_on_elements =
            codecs.iter().rposition(|codec| codec.is_filter() || codec.name == "transpose");
        let serializer = match data_type {
            DataType::String => CodecSpec::new("vlen-utf8", Value::Null),
            DataType::Bytes => CodecSpec::new("vlen-bytes", Value::Null),
            _ => CodecSpec::bytes(Endian::Little),
        };
        codecs.insert(last_on_elements.map_or(0, |at| at + 1), serializer);
    }
    codecs
}

/// Spells each codec as other readers insist: with the size of the elements where it is needed, and without
/// the names of v3's drafts. The stored bytes stay the same.
pub(crate) fn respelled(mut codecs: Vec<CodecSpec>, data_type: &DataType, rank: usize) -> Vec<CodecSpec> {
    let mut item_size = data_type.size().unwrap_or(1);
    for codec in &mut codecs {
        item_size = codec.stored_type().and_then(|stored| stored.0.size()).unwrap_or(item_size);
        match codec.name.as_str() {
            "endian" => codec.name = "bytes".into(),
            "transpose" if let Ok(order) = codec.order(rank) => *codec = CodecSpec::transpose(order),
            "blosc" if codec.get("typesize").is_none() => {
                // Blosc itself treats a wider element as single bytes.
                let type_size = if item_size > 255 { 1 } else { item_size };
                codec.configuration.insert("typesize".into(), json!(type_size));
            }
            "numcodecs.shuffle" if codec.get("elementsize").is_none() && data_type.size().is_some() => {
                codec.configuration.insert("elementsize".into(), json!(item_size));
            }
            _ => {}
        }
    }
    codecs
}

/// The chain in the form that zarr-python runs in v3. The stored bytes stay the same.
pub(crate) fn arranged_for_v3(codecs: Vec<CodecSpec>) -> Vec<CodecSpec> {
    let mut arranged: Vec<CodecSpec> = Vec::new();
    for mut codec in codecs {
        let follows_bytes = arranged.last().is_some_and(is_little_endian_bytes);
        if follows_bytes && codec.compresses_numbers() {
            arranged.pop();
            arranged.push(codec);
        } else if follows_bytes && codec.name == "numcodecs.packbits" {
            arranged.insert(arranged.len() - 1, codec);
        } else if let Some(cast) = take_cast_from_quantize(&mut codec) {
            arranged.extend([codec, cast]);
        } else {
            arranged.push(codec);
        }
    }
    arranged
}

fn is_little_endian_bytes(codec: &CodecSpec) -> bool {
    codec.name == "bytes" && codec.get("endian").is_none_or(|endian| endian == "little")
}

/// In v3 zarr-python ignores the `astype` of `quantize`, so the cast has to be a codec of its own.
fn take_cast_from_quantize(codec: &mut CodecSpec) -> Option<CodecSpec> {
    let (plain, stored) = (codec.get("dtype")?.clone(), codec.get("astype")?.clone());
    let parsed = |name: &Value| Some(DataType::from_numpy(name.as_str()?).ok()?.0);
    if codec.name != "numcodecs.quantize" || parsed(&plain) == parsed(&stored) {
        return None;
    }
    codec.configuration.insert("astype".into(), plain.clone());
    Some(CodecSpec::new("numcodecs.astype", json!({"encode_dtype": stored, "decode_dtype": plain})))
}

/// For a sharded chain, the inner chunk shape in the array's axis order.
pub(crate) fn inner_chunk_shape(codecs: &[CodecSpec], rank: usize) -> Result<Option<Vec<u64>>> {
    let Some(at) = codecs.iter().position(CodecSpec::is_sharding) else { return Ok(None) };
    let mut shape = json::integers(codecs[at].get("chunk_shape").unwrap_or(&Value::Null), "chunk_shape")?;
    if shape.len() != rank {
        return Err(invalid!("the inner chunk shape {shape:?} must have one entry for each of {rank} axes"));
    }
    for transpose in codecs[..at].iter().rev().filter(|codec| codec.name == "transpose") {
        for (axis, edge) in transpose.order(rank)?.into_iter().zip(shape.clone()) {
            shape[axis] = edge;
        }
    }
    Ok(Some(shape))
}

/// The chain with every level of sharding replaced by the codecs inside it.
pub(crate) fn without_sharding(codecs: &[CodecSpec]) -> Result<Vec<CodecSpec>> {
    let mut flat = codecs.to_vec();
    for _ in 0..=MAX_NESTING {
        let Some(at) = flat.iter().position(CodecSpec::is_sharding) else { return Ok(flat) };
        flat.splice(at..=at, inner_codecs(&flat[at])?);
    }
    Err(Error::Limit(format!("shards are nested more than {MAX_NESTING} deep")))
}

pub(crate) fn inner_codecs(sharding: &CodecSpec) -> Result<Vec<CodecSpec>> {
    CodecSpec::list_from_json(sharding.get("codecs").unwrap_or(&Value::Null))
}
