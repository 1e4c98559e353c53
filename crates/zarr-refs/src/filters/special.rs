//! The filters that no Zarr codec matches, as one codec that only decodes.

use std::sync::Once;

use hdf5_reader::filters::{nbit, scaleoffset, szip};
use zarr_codecs::{Codec, Context, EncodedLen, Error, Result};
use zarr_meta::CodecSpec;
use zarr_meta::json::json;

use super::{BITSHUFFLE, LZ4, LZF, NBIT, SCALE_OFFSET, SHUFFLE, SZIP, bitshuffle, lz4, lzf};

const NAME: &str = "zgrid.hdf5_filter";

#[derive(Debug)]
struct Special {
    id: u16,
    settings: Vec<u32>,
}

pub(super) fn spec(id: u16, settings: &[u32]) -> CodecSpec {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        // The name can be taken only by another version of this crate, whose codec does the same.
        let _ = zarr_codecs::register(NAME, |spec, _| {
            let member = |name: &str| spec.configuration.get(name).cloned().unwrap_or_default();
            let read =
                || Ok((serde_json::from_value(member("id"))?, serde_json::from_value(member("settings"))?));
            let (id, settings) =
                read().map_err(|error: serde_json::Error| Error::Invalid(error.to_string()))?;
            Ok(Box::new(Special { id, settings }))
        });
    });
    CodecSpec::new(NAME, json!({"id": id, "settings": settings}))
}

impl Codec for Special {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        match self.id {
            SHUFFLE => EncodedLen::Exactly(decoded_len),
            _ => EncodedLen::AtMost(decoded_len.saturating_add(decoded_len / 16 + 64)),
        }
    }

    fn encode(&self, _: &[u8], _: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        Err(Error::Unsupported("HDF5's filters can only be read; choose another codec".into()))
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        let damaged = |name: &str| Error::Corrupt(format!("its {name} data can't be decoded"));
        let decode = match self.id {
            SHUFFLE => {
                return Ok(unshuffle(self.settings.first().map_or(1, |&size| size as usize), encoded, out));
            }
            LZF => return lzf::decode(encoded, out).map(Some).ok_or_else(|| damaged("lzf")),
            LZ4 => return lz4::decode(encoded, out).map(Some).ok_or_else(|| damaged("lz4")),
            BITSHUFFLE => {
                let len = bitshuffle::decode(&self.settings, encoded, out, cx);
                return len.map(Some).ok_or_else(|| damaged("bitshuffle"));
            }
            SZIP => szip::decompress_with_limit,
            NBIT => nbit::decompress_with_limit,
            SCALE_OFFSET => scaleoffset::decompress_with_limit,
            id => return Err(Error::Unsupported(format!("HDF5's filter {id} is not supported"))),
        };
        let plain =
            decode(encoded, &self.settings, out.len()).map_err(|error| Error::Corrupt(error.to_string()))?;
        Ok(out.get_mut(..plain.len()).map(|out| {
            out.copy_from_slice(&plain);
            plain.len()
        }))
    }

    fn decode_memory(&self, decoded_len: u64) -> u64 {
        match self.id {
            SHUFFLE | LZF | LZ4 => 0,
            _ => decoded_len.saturating_mul(2),
        }
    }
}

/// Bytes after the last whole element stay as they are.
fn unshuffle(size: usize, encoded: &[u8], out: &mut [u8]) -> Option<usize> {
    let (out, size) = (out.get_mut(..encoded.len())?, size.max(1));
    let count = encoded.len() / size;
    for (byte, plane) in encoded[..count * size].chunks(count.max(1)).enumerate() {
        for (element, &value) in out.chunks_exact_mut(size).zip(plane) {
            element[byte] = value;
        }
    }
    out[count * size..].copy_from_slice(&encoded[count * size..]);
    Some(encoded.len())
}
