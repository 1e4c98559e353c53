//! One filter or compressor of a `.zarray`, as numcodecs, GDAL and netCDF-C spell it.
//!
//! Every spelling is read into one [`CodecSpec`], and only numcodecs' is written.

use crate::codec::SHUFFLES;
use crate::error::{invalid, unsupported};
use crate::json::{self, Attributes, Value, json};
use crate::{CodecSpec, Result};

pub(crate) fn from_json(value: &Value) -> Result<CodecSpec> {
    let mut members = json::object(value.clone(), "a filter or compressor")?;
    let id = members.shift_remove("id").ok_or_else(|| invalid!("a compressor or filter has no `id`"))?;
    let id = id.as_str().ok_or_else(|| invalid!("a codec's `id` must be text, not {}", json::quote(&id)))?;
    // The settings of any other codec are its own affair: "1" may be meant as text.
    if WRITTEN_BY_C_LIBRARIES.contains(&id) {
        for (name, setting) in &mut members {
            if let Some(plain) = plain_setting(name, setting) {
                *setting = plain;
            }
        }
    }
    // v3 requires the members that numcodecs has defaults for, and allows no others.
    let get = |name: &str, default: Value| {
        members.get(name).filter(|value| !value.is_null()).cloned().unwrap_or(default)
    };
    match id {
        "zstd" => {
            let checksum = get("checksum", json!(false));
            return Ok(CodecSpec::new(id, json!({"level": get("level", json!(0)), "checksum": checksum})));
        }
        "gzip" => {
            let level = get("level", json!(1));
            return Ok(CodecSpec::new(id, json!({"level": if level == -1 { json!(6) } else { level }})));
        }
        "blosc" => {
            let shuffle = get("shuffle", json!(1));
            let named = shuffle.as_u64().and_then(|number| SHUFFLES.get(usize::try_from(number).ok()?));
            let configuration = json!({
                "cname": get("cname", json!("lz4")),
                "clevel": get("clevel", json!(5)),
                "shuffle": named.map_or(shuffle.clone(), |name| json!(name)),
                "blocksize": get("blocksize", json!(0)),
            });
            return Ok(CodecSpec::new(id, configuration));
        }
        "crc32c" if get("location", json!("end")) == "end" => return Ok(CodecSpec::crc32c()),
        "vlen-utf8" | "vlen-bytes" => return Ok(CodecSpec::new(id, Value::Null)),
        // netCDF-C writes 0 for the size of an element, which is what a missing member means in v3. In v2
        // a missing one is numcodecs' default.
        "shuffle" => match get("elementsize", json!(4)) {
            size if size == 0 => drop(members.shift_remove("elementsize")),
            size => drop(members.insert("elementsize".into(), size)),
        },
        // numcodecs refuses these two members of GDAL's. An xz stream names its own filters.
        "lzma" => drop(members.shift_remove("delta")),
        "lz4" if get("header", json!(true)) == true => drop(members.shift_remove("header")),
        _ => {}
    }
    Ok(CodecSpec::new(format!("numcodecs.{id}"), members.into()))
}

const WRITTEN_BY_C_LIBRARIES: [&str; 8] = ["blosc", "bz2", "gzip", "lz4", "lzma", "shuffle", "zlib", "zstd"];

/// What numcodecs would have written, where it differs. netCDF-C quotes its numbers, and GDAL stores its
/// creation options as they were typed.
fn plain_setting(name: &str, setting: &Value) -> Option<Value> {
    let word = setting.as_str().map(str::to_ascii_uppercase);
    let number = setting.as_i64().or_else(|| setting.as_str()?.parse().ok());
    Some(match (name, word.as_deref(), number) {
        ("checksum" | "header", Some("YES" | "ON" | "TRUE"), _) | ("checksum" | "header", _, Some(1)) => {
            json!(true)
        }
        ("checksum" | "header", Some("NO" | "OFF" | "FALSE"), _) | ("checksum" | "header", _, Some(0)) => {
            json!(false)
        }
        ("shuffle", Some("NONE"), _) => json!(0),
        ("shuffle", Some("BYTE"), _) => json!(1),
        ("shuffle", Some("BIT"), _) => json!(2),
        // netCDF-C prints a negative level as an unsigned number.
        ("level", _, Some(level)) if let Ok(level) = u32::try_from(level) => json!(level.cast_signed()),
        _ => json!(number?),
    })
}

pub(crate) fn to_json(codec: &CodecSpec) -> Result<Value> {
    if codec.is_v3_only() {
        return Err(unsupported!("Zarr v2 has no codec {:?}; use another codec, or Zarr v3", codec.name));
    }
    let mut members = Attributes::from_iter([("id".into(), json!(codec.id()))]);
    members.extend(codec.configuration.clone());
    if codec.id() == "blosc" {
        members.shift_remove("typesize");
        let is_chosen = |name: &&str| codec.get("shuffle").is_some_and(|value| value == name);
        if let Some(number) = SHUFFLES.iter().position(is_chosen) {
            members.insert("shuffle".into(), json!(number));
        }
    }
    // In v3 a size of 0 shuffles nothing, but here it would mean the size of an element.
    if codec.id() == "shuffle" && codec.get("elementsize").is_some_and(|size| *size == 0) {
        members.insert("elementsize".into(), json!(1));
    }
    // Older numcodecs and TensorStore refuse the member.
    if codec.id() == "zstd" && codec.get("checksum").is_some_and(|checksum| *checksum == false) {
        members.shift_remove("checksum");
    }
    Ok(members.into())
}
