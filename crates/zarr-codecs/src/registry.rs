//! From a codec's name to the code that runs it.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use zarr_meta::{CodecSpec, DataType, FillValue};

use crate::codecs;
use crate::error::{invalid, unsupported};
use crate::{Codec, Result};

type Factory = dyn Fn(&CodecSpec, &DataType) -> Result<Box<dyn Codec>> + Send + Sync;

static REGISTERED: RwLock<BTreeMap<String, Arc<Factory>>> = RwLock::new(BTreeMap::new());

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
/// If the name is taken, by a codec of this build or by an earlier call.
pub fn register(
    name: &str,
    factory: impl Fn(&CodecSpec, &DataType) -> Result<Box<dyn Codec>> + Send + Sync + 'static,
) -> Result<()> {
    let id = name.strip_prefix("numcodecs.").unwrap_or(name);
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    if codecs::is_built_in(name) || registered.contains_key(id) {
        return Err(invalid!("there is already a codec named {name:?}; choose another name"));
    }
    registered.insert(id.into(), Arc::new(factory));
    Ok(())
}

pub(crate) fn create(spec: &CodecSpec, input: &mut codecs::Input) -> Result<Box<dyn Codec>> {
    if let Some(create) = codecs::constructor(&spec.name) {
        return create(crate::settings::Settings(spec), input);
    }
    let factory = REGISTERED.read().unwrap_or_else(PoisonError::into_inner).get(spec.id()).cloned();
    match (factory, codecs::feature_of(spec.id())) {
        (Some(factory), _) => factory(spec, &input.data_type).inspect(|codec| {
            if let Some(data_type) = codec.encoded_type() {
                *input = codecs::Input { fill: FillValue::default_for(&data_type), data_type, ..*input };
            }
        }),
        (None, Some(feature)) => Err(codecs::left_out(&spec.name, feature)),
        (None, None) => Err(unsupported!(
            "the codec {:?} is not supported; write the array again with another codec, or add it with \
             zarr_codecs::register",
            spec.name
        )),
    }
}
