//! `delta`: the first value, then differences.
//!
//! Where numcodecs would store something that decodes to other numbers, encoding fails instead.

use super::number::{Block, Number, Types, WORKING_MEMORY, room_for};
use crate::context::append;
use crate::error::invalid;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

#[derive(Debug)]
struct Delta(Types);

pub(crate) fn delta(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let types = Types::new(settings, ["dtype", "astype"], input)?;
    match types.plain.kind == 'b' || types.stored.kind == 'b' {
        true => Err(invalid!("the codec {:?} can't take bools", settings.0.name)),
        false => Ok(Box::new(Delta(types))),
    }
}

/// Runs `$body` with `$type` as the unsigned integer of `$size` bytes.
macro_rules! with_unsigned {
    ($size:expr, $type:ident, $body:expr) => {
        with_unsigned!($size, $type, $body, 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    ($size:expr, $type:ident, $body:expr, $($case:pat => $unsigned:ty),*) => {
        match $size {
            $($case => {
                type $type = $unsigned;
                $body
            })*
        }
    };
}

impl Delta {
    /// The usual case, which needs no conversion.
    fn is_plain_wrapping(&self) -> bool {
        let Types { plain, stored } = self.0;
        plain == stored && !plain.is_float() && !plain.is_big_endian
    }

    /// The type in which NumPy sums, if it is a float: the narrowest that holds both types.
    fn float_sum(&self) -> Option<Number> {
        let size = |number: Number| if number.is_float() { number.size } else { (2 * number.size).min(8) };
        let Types { plain, stored } = self.0;
        (plain.is_float() || stored.is_float())
            .then(|| Number { size: size(plain).max(size(stored)), ..Number::F64 })
    }

    fn integer_differences(&self, mut values: Vec<i128>, previous: &mut i128) -> Result<Block> {
        let Types { plain, stored } = self.0;
        for value in &mut values {
            let difference = plain.wrap(*value - std::mem::replace(previous, *value));
            if !stored.is_float() && plain.wrap(stored.wrap(difference)) != difference {
                return Err(invalid!(
                    "the delta filter can't store a step of {difference}, to {value}, as {stored}; use a wider `astype`, \
                     or no filter"
                ));
            }
            *value = difference;
        }
        Ok(Block::Integers(values))
    }

    fn float_differences(&self, mut values: Vec<f64>, previous: &mut f64) -> Result<Block> {
        for value in &mut values {
            if !previous.is_finite() && !value.is_nan() {
                return Err(invalid!(
                    "the delta filter would lose every value after a {previous}; use no filter"
                ));
            }
            *value = self.0.plain.round(*value - std::mem::replace(previous, *value));
        }
        Ok(Block::Floats(values))
    }
}

impl Codec for Delta {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        self.0.encoded_len(decoded_len)
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        self.0.accepts(decoded_len)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        if self.is_plain_wrapping() {
            self.accepts(decoded.len() as u64)?;
            let out = append(out, decoded.len())?;
            with_unsigned!(self.0.plain.size, T, {
                let mut previous: T = 0;
                for (to, from) in out.as_chunks_mut().0.iter_mut().zip(decoded.as_chunks().0) {
                    let value = T::from_le_bytes(*from);
                    (*to, previous) = (value.wrapping_sub(previous).to_le_bytes(), value);
                }
            });
            return Ok(());
        }
        let mut previous = (0, 0.0);
        self.0.encode(decoded, out, |block, _| match block {
            Block::Integers(values) => self.integer_differences(values, &mut previous.0),
            Block::Floats(values) => self.float_differences(values, &mut previous.1),
        })
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let size = self.0.plain.size;
        if self.is_plain_wrapping() {
            let Some(out) = room_for(encoded, size, size, out)? else { return Ok(None) };
            with_unsigned!(size, T, {
                let mut sum: T = 0;
                for (to, from) in out.as_chunks_mut().0.iter_mut().zip(encoded.as_chunks().0) {
                    sum = sum.wrapping_add(T::from_le_bytes(*from));
                    *to = sum.to_le_bytes();
                }
            });
            return Ok(Some(out.len()));
        }
        // Adding to -0.0 changes no value, not even the sign of a zero.
        let (mut integer_sum, mut float_sum) = (0i128, -0.0);
        self.0.decode(encoded, out, |block| match self.float_sum() {
            Some(sum_type) => {
                let mut values = block.into_floats();
                for value in &mut values {
                    float_sum = sum_type.round(float_sum + *value);
                    *value = float_sum;
                }
                Block::Floats(values)
            }
            None => {
                let mut values = block.into_integers();
                for value in &mut values {
                    integer_sum = integer_sum.wrapping_add(*value);
                    *value = integer_sum;
                }
                Block::Integers(values)
            }
        })
    }

    fn is_lossless(&self) -> bool {
        self.float_sum().is_none()
    }

    fn decode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }

    fn encode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }
}
