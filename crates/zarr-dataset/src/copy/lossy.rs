//! Which arrays a lossy codec may touch.

use zarr_meta::json::Value as Json;
use zarr_meta::{ArrayMetadata, CodecSpec, DataType};

use crate::{Encoding, Role, Value};

/// Why an array is stored without the lossy codecs that were asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spared {
    /// It is a coordinate, bounds, a grid mapping, or holds times. Nobody means to round those.
    NotData,
    /// The codec rounds floats, and these are packed numbers, counts, flags or text.
    NotFloat,
    /// The codec would turn its mask or fill value into data, or data into that.
    Mask,
    /// The codec has no NaN, which marks its missing values.
    Nan,
}

/// The codecs for one array of a copy: `asked`, or if they would do it harm, their lossless part and the reason.
///
/// `role` is `None` for an array that is copied by itself. The codecs were then chosen for that very array, and
/// only a mask stands against them.
pub fn without_harm(
    array: &ArrayMetadata,
    role: Option<Role>,
    asked: &[CodecSpec],
) -> (Vec<CodecSpec>, Option<Spared>) {
    let lossy = Vec::from_iter(asked.iter().filter(|codec| is_lossy(codec, array.data_type())));
    let Some(reason) = harm(array, role, &lossy) else { return (asked.to_vec(), None) };
    // A filter takes the type that the one before it gives, so they all go together.
    let keep = |codec: &CodecSpec| match codec.id() {
        "zfp" | "zfpy" => Some(CodecSpec::zstd(3)),
        "bitround" | "quantize" | "fixedscaleoffset" | "astype" | "delta" | "scale_offset" | "cast_value" => {
            None
        }
        _ => Some(codec.clone()),
    };
    (asked.iter().filter_map(keep).collect(), Some(reason))
}

fn harm(array: &ArrayMetadata, role: Option<Role>, lossy: &[&CodecSpec]) -> Option<Spared> {
    if lossy.is_empty() {
        return None;
    }
    let encoding = Encoding::of(array);
    let is_float = matches!(array.data_type().kind(), 'f' | 'c');
    // Rounding bits keeps a zero, and makes none.
    let is_harmed = |item: &[u8]| {
        item.iter().any(|&byte| byte != 0) || lossy.iter().any(|codec| codec.id() != "bitround")
    };
    let is_masked = encoding.masks().any(is_harmed);
    let Some(role) = role else { return is_masked.then_some(Spared::Mask) };

    let fill = array.fill_value().as_bytes();
    let fill_is_nan =
        Encoding::new(array.data_type().clone(), &Default::default()).decode(fill) == Ok(Value::Missing);
    let has_marker = !fill_is_nan && array.data_type().kind() != 'c' && fill.iter().any(|&byte| byte != 0);
    if role != Role::Data || encoding.is_time() || encoding.is_duration() {
        Some(Spared::NotData)
    } else if !is_float
        && (encoding.packing().is_some() || lossy.iter().any(|codec| !takes(codec, array.data_type())))
    {
        Some(Spared::NotFloat)
    } else if is_masked || has_marker {
        Some(Spared::Mask)
    } else if (fill_is_nan || array.attributes().contains_key("_FillValue"))
        && lossy.iter().any(|codec| loses_nan(codec))
    {
        Some(Spared::Nan)
    } else {
        None
    }
}

/// The type that a codec's setting names.
fn named_type(codec: &CodecSpec, settings: &[&str]) -> Option<DataType> {
    settings.iter().find_map(|setting| codec.configuration.get(*setting)?.as_str())?.parse().ok()
}

fn stored_type(codec: &CodecSpec) -> Option<DataType> {
    named_type(codec, &["encode_dtype", "astype", "dtype"])
}

/// Whether a codec says that it is meant for this type.
fn takes(codec: &CodecSpec, data_type: &DataType) -> bool {
    named_type(codec, &["decode_dtype", "dtype"]).as_ref() == Some(data_type)
}

fn is_lossy(codec: &CodecSpec, data_type: &DataType) -> bool {
    let setting = |name: &str| codec.configuration.get(name).unwrap_or(&Json::Null);
    match codec.id() {
        "bitround" | "quantize" | "fixedscaleoffset" | "astype" | "scale_offset" | "cast_value" => true,
        // Differences of integers add up again, and those of floats don't.
        "delta" => stored_type(codec).unwrap_or_else(|| data_type.clone()).kind() == 'f',
        "zfp" => setting("mode") != "reversible",
        "zfpy" => ["tolerance", "rate", "precision"]
            .iter()
            .any(|name| setting(name).as_f64().is_some_and(|value| value >= 0.0)),
        _ => false,
    }
}

/// `cast_value` maps a NaN as it is told, or fails.
fn loses_nan(codec: &CodecSpec) -> bool {
    matches!(codec.id(), "zfp" | "zfpy" | "delta")
        || stored_type(codec).is_some_and(|stored| stored.kind() != 'f')
}
