//! `bitround`: keeps the leading bits of each number, rounding ties to even. Decoding changes nothing.

use super::number::{Block, Number, Types, WORKING_MEMORY, room_for};
use crate::codecs::bytes::swap_all;
use crate::context::extend;
use crate::error::invalid;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

#[derive(Debug)]
struct BitRound {
    /// Both are the type of one number: half of a complex one.
    types: Types,
    keep: u32,
}

pub(crate) fn bitround(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let (data_type, is_big_endian) = (&input.data_type, input.is_big_endian);
    let number = match data_type.kind() {
        'c' => data_type.size().map(|size| Number { kind: 'f', size: size / 2, is_big_endian }),
        _ => Number::of(data_type, is_big_endian).filter(|number| number.kind != 'b'),
    };
    let plain = number
        .ok_or_else(|| invalid!("the codec {:?} can't take elements of type {data_type}", settings.0.name))?;
    let keep = settings.integer("keepbits", None, 0..=u32::MAX.into())? as u32;
    Ok(Box::new(BitRound { types: Types { plain, stored: plain }, keep }))
}

/// Rounds away the low `dropped` bits, which must be at least 1.
macro_rules! round {
    ($bits:expr, $dropped:expr) => {
        ($bits + (($bits >> $dropped & 1) + (1 << ($dropped - 1)) - 1)) >> $dropped << $dropped
    };
}

impl BitRound {
    /// Bits that a number may have, after the implicit one of a float.
    fn precision(&self) -> u32 {
        match (self.types.plain.is_float(), self.types.plain.size) {
            (true, 2) => 10,
            (true, 4) => 23,
            (true, _) => 52,
            (false, size) => 8 * size as u32,
        }
    }

    fn round_floats(&self, bytes: &mut [u8]) {
        let (precision, dropped) = (self.precision(), self.precision() - self.keep);
        macro_rules! floats {
            ($type:ty) => {
                for number in bytes.as_chunks_mut().0 {
                    let bits = <$type>::from_le_bytes(*number);
                    // Rounding could turn a NaN into a number.
                    let is_nan = bits << 1 >> 1 > <$type>::MAX >> 1 >> precision << precision;
                    *number = if is_nan { bits } else { round!(bits, dropped) }.to_le_bytes();
                }
            };
        }
        match self.types.plain.size {
            2 => floats!(u16),
            4 => floats!(u32),
            _ => floats!(u64),
        }
    }

    fn round_integer(&self, value: i128) -> i128 {
        let magnitude = value.abs();
        let Some(dropped @ 1..) = (i128::BITS - magnitude.leading_zeros()).checked_sub(self.keep) else {
            return value;
        };
        let nearest = round!(magnitude, dropped) * value.signum();
        if self.types.plain.range().contains(&nearest) {
            nearest
        } else {
            (magnitude >> dropped << dropped) * value.signum()
        }
    }
}

impl Codec for BitRound {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::Exactly(decoded_len)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let (number, start) = (self.types.plain, out.len());
        if !number.is_float() {
            let round =
                |block: Block| block.into_integers().into_iter().map(|x| self.round_integer(x)).collect();
            return self.types.encode(decoded, out, |block, _| Ok(Block::Integers(round(block))));
        }
        self.types.accepts(decoded.len() as u64)?;
        extend(out, decoded)?;
        if !self.is_lossless() {
            let swap = |bytes: &mut [u8]| number.is_big_endian.then(|| swap_all(bytes, number.size));
            swap(&mut out[start..]);
            self.round_floats(&mut out[start..]);
            swap(&mut out[start..]);
        }
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        Ok(room_for(encoded, 1, 1, out)?.map(|out| out.copy_from_slice(encoded)).map(|()| encoded.len()))
    }

    fn is_lossless(&self) -> bool {
        self.keep >= self.precision()
    }

    fn encode_memory(&self, _: u64) -> u64 {
        WORKING_MEMORY
    }
}
