//! What v3's `scale_offset` and `cast_value` share: each number is mapped by itself in both directions, and one
//! that has no image is an error.

use std::fmt::{self, Debug};

use zarr_meta::json::Value;
use zarr_meta::{DataType, FillValue};

use super::number::{Block, Number, Types, WORKING_MEMORY};
use crate::error::{corrupt, invalid};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

/// A number of any type, exactly.
#[derive(Debug, Clone, Copy)]
pub(super) enum Scalar {
    Integer(i128),
    Float(f64),
}

impl Scalar {
    /// Reads a number that is spelled like a fill value of this type.
    pub(super) fn from_json(value: &Value, data_type: &DataType) -> Option<Self> {
        let element = FillValue::from_json(value, data_type).ok()?;
        Some(match Number::of(data_type, false)?.read(element.as_bytes()) {
            Block::Integers(values) => Self::Integer(values[0]),
            Block::Floats(values) => Self::Float(values[0]),
        })
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(x) => write!(f, "{x}"),
            Self::Float(x) => write!(f, "{x:?}"),
        }
    }
}

/// Each direction gives a value of the type on the other side, or `None` if it has none.
pub(super) trait Mapping: Debug + Send + Sync + 'static {
    fn encode(&self, value: Scalar) -> Option<Scalar>;
    fn decode(&self, value: Scalar) -> Option<Scalar>;
    fn is_lossless(&self) -> bool;
}

#[derive(Debug)]
struct Elementwise<M> {
    name: String,
    types: Types,
    mapping: M,
}

/// The integer or float type that these codecs can take.
pub(super) fn real_number(settings: Settings<'_>, data_type: &DataType) -> Result<Number> {
    let number = Number::of(data_type, false).filter(|_| "iuf".contains(data_type.kind()));
    number.ok_or_else(|| settings.not_for_type(data_type))
}

/// The codec that runs `mapping`. The stored type, and the fill value as it is stored, are left in `input`.
pub(super) fn create(
    settings: Settings<'_>,
    input: &mut Input,
    stored_type: DataType,
    mapping: impl Mapping,
) -> Result<Box<dyn Codec>> {
    let name = settings.0.name.clone();
    if input.is_serialized {
        return Err(invalid!("the codec {name:?} works on elements, but comes after they became bytes"));
    }
    let types = Types {
        plain: real_number(settings, &input.data_type)?,
        stored: real_number(settings, &stored_type)?,
    };
    let (codec, mut fill) = (Elementwise { name, types, mapping }, Vec::new());
    codec
        .encode(input.fill.as_bytes(), &mut fill, &mut Context::default())
        .map_err(|cause| invalid!("the fill value can't be stored: {cause}"))?;
    input.fill = FillValue::from_bytes(fill, &stored_type)?;
    input.data_type = stored_type;
    Ok(Box::new(codec))
}

/// Maps a block into numbers of the type `to`, or gives the first value that has no image.
fn map(block: Block, to: Number, step: impl Fn(Scalar) -> Option<Scalar>) -> Result<Block, Scalar> {
    let (mut integers, mut floats) = (Vec::new(), Vec::new());
    let mut push = |value| {
        match step(value).ok_or(value)? {
            Scalar::Integer(x) => integers.push(x),
            Scalar::Float(x) => floats.push(x),
        }
        Ok(())
    };
    match block {
        Block::Integers(values) => values.into_iter().map(Scalar::Integer).try_for_each(&mut push)?,
        Block::Floats(values) => values.into_iter().map(Scalar::Float).try_for_each(&mut push)?,
    }
    Ok(if to.is_float() { Block::Floats(floats) } else { Block::Integers(integers) })
}

impl<M: Mapping> Codec for Elementwise<M> {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        self.types.encoded_len(decoded_len)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let (name, stored) = (&self.name, self.types.stored);
        self.types.encode(decoded, out, |block, _| {
            map(block, stored, |value| self.mapping.encode(value)).map_err(|value| {
                invalid!("{name} can't store {value} as {stored}; change its settings, or use another codec")
            })
        })
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (name, plain) = (&self.name, self.types.plain);
        self.types.try_decode(encoded, out, |block| {
            map(block, plain, |value| self.mapping.decode(value))
                .map_err(|value| corrupt!("it holds {value}, which {name} can't decode as {plain}"))
        })
    }

    fn is_lossless(&self) -> bool {
        self.mapping.is_lossless()
    }

    fn decode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }

    fn encode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }
}
