//! `astype`, `fixedscaleoffset` and `quantize`: each value mapped by itself, and stored in another type.
//!
//! NumPy wraps a value that an integer type can't hold. Here that is an error, except for the fill value,
//! which pads border chunks whether it fits or not.

use super::number::{Block, Number, Types, WORKING_MEMORY};
use crate::error::invalid;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

#[derive(Debug)]
struct Scale {
    types: Types,
    map: Map,
    /// The fill value as it reaches the filter.
    fill: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Map {
    Cast,
    /// With both as integers too, if they were written so.
    Linear {
        offset: f64,
        scale: f64,
        integers: Option<(i64, i64)>,
    },
    Quantize {
        scale: f64,
    },
}

pub(crate) fn astype(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    Ok(Box::new(Scale::new(settings, ["decode_dtype", "encode_dtype"], Map::Cast, input)?))
}

pub(crate) fn fixed_scale_offset(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let float = |member| settings.get(member).and_then(|value| value.as_f64());
    let integer = |member| settings.get(member).and_then(|value| value.as_i64());
    let map = Map::Linear {
        offset: float("offset").ok_or_else(|| settings.wrong("offset", "a number"))?,
        scale: float("scale")
            .filter(|&scale| scale != 0.0)
            .ok_or_else(|| settings.wrong("scale", "a number other than 0"))?,
        integers: integer("offset").zip(integer("scale")),
    };
    Ok(Box::new(Scale::new(settings, ["dtype", "astype"], map, input)?))
}

pub(crate) fn quantize(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let bits = (settings.integer("digits", None, -300..=300)? as f64 * std::f64::consts::LOG2_10).ceil();
    let filter =
        Scale::new(settings, ["dtype", "astype"], Map::Quantize { scale: 2f64.powi(bits as i32) }, input)?;
    match filter.types.plain.is_float() && filter.types.stored.is_float() {
        true => Ok(Box::new(filter)),
        false => Err(invalid!("the codec {:?} takes and stores only floats", settings.0.name)),
    }
}

impl Scale {
    fn new(settings: Settings<'_>, members: [&str; 2], map: Map, input: &mut Input) -> Result<Self> {
        let mut fill = input.fill.as_bytes().to_vec();
        if input.is_big_endian {
            fill.reverse();
        }
        Ok(Self { types: Types::new(settings, members, input)?, map, fill })
    }

    fn forward(&self, block: Block) -> Block {
        let plain = self.types.plain;
        match (self.map, block) {
            (Map::Cast, block) => block,
            (Map::Linear { integers: Some((offset, scale)), .. }, Block::Integers(values)) => {
                Block::Integers(
                    values.iter().map(|x| (x - i128::from(offset)).saturating_mul(scale.into())).collect(),
                )
            }
            (Map::Linear { offset, scale, .. }, block) => {
                let ty = arithmetic(plain);
                let (offset, scale) = (ty.round(offset), ty.round(scale));
                map(block, |x| ty.round(ty.round(x - offset) * scale).round_ties_even())
            }
            // A value too large to scale has no digits to lose.
            (Map::Quantize { scale }, block) => map(block, |x| match plain.round(x * scale) {
                scaled if scaled.is_finite() => plain.round(scaled.round_ties_even() / scale),
                _ => x,
            }),
        }
    }

    fn fit(&self, block: Block, bytes: &[u8]) -> Result<Block> {
        let Types { plain, stored } = self.types;
        if !matches!(stored.kind, 'i' | 'u') {
            return Ok(block);
        }
        let (values, range) = (block.into_integers(), stored.range());
        let misfit = |(value, element): &(&i128, &[u8])| !range.contains(value) && **element != *self.fill;
        match values.iter().zip(bytes.chunks_exact(plain.size)).find(misfit) {
            Some((_, element)) => Err(invalid!(
                "a filter stores values as {stored}, which can't hold {}; use a wider type, or no filter",
                plain.read(element).into_floats()[0]
            )),
            None => Ok(Block::Integers(values)),
        }
    }
}

/// The type in which NumPy combines an array with a Python float.
fn arithmetic(number: Number) -> Number {
    if number.is_float() { number } else { Number::F64 }
}

fn map(block: Block, step: impl Fn(f64) -> f64) -> Block {
    Block::Floats(block.into_floats().into_iter().map(step).collect())
}

impl Codec for Scale {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        self.types.encoded_len(decoded_len)
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        self.types.accepts(decoded_len)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        self.types.encode(decoded, out, |block, bytes| self.fit(self.forward(block), bytes))
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        self.types.decode(encoded, out, |block| {
            let Map::Linear { offset, scale, .. } = self.map else { return block };
            let ty = arithmetic(self.types.stored);
            let (offset, scale) = (ty.round(offset), ty.round(scale));
            map(block, |y| ty.round(ty.round(y / scale) + offset))
        })
    }

    fn is_lossless(&self) -> bool {
        let Types { plain, stored } = self.types;
        // Floats go through `f64`, which changes a signalling NaN.
        let holds_all =
            || stored.range().start <= plain.range().start && plain.range().end <= stored.range().end;
        matches!(self.map, Map::Cast) && !plain.is_float() && matches!(stored.kind, 'i' | 'u') && holds_all()
    }

    fn decode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }

    fn encode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }
}
