//! `shuffle` and numcodecs' `packbits`, which move bytes and bits without reading them as numbers.

use zarr_meta::DataType;

use super::number::room_for;
use crate::context::append;
use crate::error::{corrupt, invalid, whole_elements};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

#[derive(Debug)]
struct Shuffle {
    size: usize,
}

pub(crate) fn shuffle(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let default = input.data_type.size().unwrap_or(4) as i64;
    let size =
        settings.integer("elementsize", Some(default), 0..=zarr_meta::limits::MAX_ITEM_BYTES as i64)?;
    Ok(Box::new(Shuffle { size: size.max(1) as usize }))
}

impl Codec for Shuffle {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::Exactly(decoded_len)
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        whole_elements(decoded_len, self.size)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        crate::shuffle::shuffle(self.size, decoded, append(out, decoded.len())?, decoded.len() / self.size);
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let Some(out) = room_for(encoded, self.size, self.size, out)? else { return Ok(None) };
        let count = encoded.len() / self.size;
        crate::shuffle::unshuffle(self.size, &|byte| &encoded[byte * count..], out);
        Ok(Some(encoded.len()))
    }
}

/// The number of padding bits, then 8 bools to a byte, the first in the highest bit.
#[derive(Debug)]
struct PackBits;

pub(crate) fn packbits(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    match input.data_type == DataType::Bool && input.is_serialized {
        true => Ok(Box::new(PackBits)),
        false => {
            Err(invalid!("the codec {:?} takes only bools, and must be the last filter", settings.0.name))
        }
    }
}

impl Codec for PackBits {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::Exactly(1 + decoded_len.div_ceil(8))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let out = append(out, 1 + decoded.len().div_ceil(8))?;
        out[0] = (decoded.len().wrapping_neg() % 8) as u8;
        for (byte, bools) in out[1..].iter_mut().zip(decoded.chunks(8)) {
            *byte = bools.iter().enumerate().map(|(at, &flag)| u8::from(flag != 0) << (7 - at)).sum();
        }
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let len = match *encoded {
            [padding @ 0..8, ref packed @ ..] => packed.len().saturating_mul(8).checked_sub(padding.into()),
            _ => None,
        };
        let len = len.ok_or_else(|| corrupt!("its packbits header is damaged"))?;
        let Some(out) = out.get_mut(..len) else { return Ok(None) };
        for (bools, byte) in out.chunks_mut(8).zip(&encoded[1..]) {
            bools.iter_mut().enumerate().for_each(|(at, flag)| *flag = byte >> (7 - at) & 1);
        }
        Ok(Some(len))
    }
}
