//! From a codec's name to the code that runs it.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use zarr_meta::{CodecSpec, DataType, FillValue};

use crate::codecs::{blosc, checksum, deflate, filters, lz4, pcodec, zfp, zstd};
use crate::error::{invalid, left_out, unsupported};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Error, Result};

type Factory = dyn Fn(&CodecSpec, &DataType) -> Result<Box<dyn Codec>> + Send + Sync;

static REGISTERED: RwLock<BTreeMap<String, Arc<Factory>>> = RwLock::new(BTreeMap::new());

/// Built-in codecs that a program may register its own code for, as programs written without them do.
const REPLACEABLE: [&str; 5] = ["cast_value", "pcodec", "scale_offset", "zfp", "zfpy"];

/// Adds a codec for the whole process. `name` also answers for `numcodecs.<name>` and for the v2 `id`.
/// `factory` gets the configuration, and the type of the elements at that point in the chain.
///
/// ```
/// use zarr_codecs::{Chain, Codec, Context, EncodedLen, Result};
/// use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType, json::json};
///
/// #[derive(Debug)]
/// struct Invert;
///
/// impl Codec for Invert {
///     fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
///         EncodedLen::Exactly(decoded_len)
///     }
///
///     fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
///         out.extend(decoded.iter().map(|byte| !byte));
///         Ok(())
///     }
///
///     fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
///         let Some(out) = out.get_mut(..encoded.len()) else { return Ok(None) };
///         out.iter_mut().zip(encoded).for_each(|(plain, byte)| *plain = !byte);
///         Ok(Some(encoded.len()))
///     }
/// }
///
/// zarr_codecs::register("example.invert", |_, _| Ok(Box::new(Invert)))?;
/// let array = ArrayMetadata::new(ChunkGrid::regular(&[2], &[2])?, DataType::UInt8)?
///     .with_codecs(vec![CodecSpec::new("example.invert", json!({}))])?;
/// let mut stored = Vec::new();
/// Chain::for_array(&array)?.encode(&[0, 1], &[], &[2], &mut stored, &mut Context::default())?;
/// assert_eq!(stored, [255, 254]);
/// # Ok::<(), zarr_codecs::Error>(())
/// ```
///
/// # Errors
/// If the name is taken, by a codec of this build or by an earlier call. Only `pcodec`, `zfpy`, `zfp`,
/// `scale_offset` and `cast_value` give way to a registered codec.
pub fn register(
    name: &str,
    factory: impl Fn(&CodecSpec, &DataType) -> Result<Box<dyn Codec>> + Send + Sync + 'static,
) -> Result<()> {
    let id = name.strip_prefix("numcodecs.").unwrap_or(name);
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    if is_built_in(name) && !REPLACEABLE.contains(&id) || registered.contains_key(id) {
        return Err(invalid!("there is already a codec named {name:?}; choose another name"));
    }
    registered.insert(id.into(), Arc::new(factory));
    Ok(())
}

pub(crate) fn create(spec: &CodecSpec, input: &mut Input) -> Result<Box<dyn Codec>> {
    if let Some(factory) = registered(spec) {
        let codec = factory(spec, &input.data_type)?;
        if let Some(data_type) = codec.encoded_type() {
            *input = Input { fill: FillValue::default_for(&data_type), data_type, ..*input };
        }
        return Ok(codec);
    }
    let create = constructor(&spec.name).ok_or_else(|| unknown(&spec.name))?;
    create(Settings(spec), input)
}

pub(crate) fn is_known(spec: &CodecSpec) -> bool {
    is_built_in(&spec.name) || registered(spec).is_some()
}

fn registered(spec: &CodecSpec) -> Option<Arc<Factory>> {
    let is_shadowed = is_built_in(&spec.name) && !REPLACEABLE.contains(&spec.id());
    let all = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    all.get(spec.id()).filter(|_| !is_shadowed).cloned()
}

/// Whether a program has registered its own code in place of a built-in codec.
pub(crate) fn is_replaced(spec: &CodecSpec) -> bool {
    registered(spec).is_some()
}

pub(crate) fn unknown(name: &str) -> Error {
    match feature_of(id(name)) {
        Some(feature) => left_out(name, feature),
        None => unsupported!(
            "the codec {name:?} is not supported; write the array again with another codec, or add it with \
             zarr_codecs::register"
        ),
    }
}

type Constructor = fn(Settings<'_>, &mut Input) -> Result<Box<dyn Codec>>;

fn constructor(name: &str) -> Option<Constructor> {
    Some(match id(name) {
        "zstd" => zstd::create,
        "gzip" | "zlib" => deflate::create,
        "blosc" => blosc::create,
        "lz4" => lz4::create,
        #[cfg(feature = "bz2")]
        "bz2" => crate::codecs::bz2::create,
        #[cfg(feature = "lzma")]
        "lzma" => crate::codecs::lzma::create,
        "pcodec" => pcodec::create,
        "zfpy" => zfp::create,
        "scale_offset" => filters::scale_offset,
        "cast_value" => filters::cast_value,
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
        || matches!(id, "transpose" | "zfp")
}

pub(crate) fn is_serializer(id: &str) -> bool {
    matches!(id, "bytes" | "endian" | "vlen-utf8" | "vlen-bytes" | "sharding_indexed")
}

/// The cargo feature that brings a codec.
fn feature_of(id: &str) -> Option<&'static str> {
    ["bz2", "lzma"].into_iter().find(|feature| *feature == id)
}
