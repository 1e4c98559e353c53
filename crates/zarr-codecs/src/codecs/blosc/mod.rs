//! `blosc`: the Blosc 1 container. A chunk is cut into blocks; each is shuffled, split into a stream for
//! each byte of an element, and compressed.
//!
//! Block sizes and splits follow c-blosc 1.21, so sizes match other writers'. c-blosc itself isn't used
//! because it allocates on every call, and picks its shuffles when it is compiled.

mod blosclz;
mod compressor;
mod config;
mod decode;
mod encode;
mod header;

use crate::context::SLICE_SLACK;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};
pub(crate) use compressor::Compressor;
pub(crate) use config::Blosc;
use config::USUAL_BLOCK;
pub(crate) use decode::Frame;
pub(crate) use header::{Header, Shuffle};

pub(crate) fn create(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let item_size = input.data_type.size().unwrap_or(1) as i64;
    let type_size = settings.integer("typesize", Some(item_size), 0..=i64::MAX)?;
    // Blosc treats a wider element as single bytes.
    let type_size = u8::try_from(type_size).unwrap_or(1).max(1);
    let names = [("noshuffle", Shuffle::None), ("shuffle", Shuffle::Bytes), ("bitshuffle", Shuffle::Bits)];
    // numcodecs gives a number, where -1 goes by the type.
    let shuffle = match settings.get("shuffle").and_then(|shuffle| shuffle.as_i64()) {
        Some(-1) if type_size == 1 => Shuffle::Bits,
        Some(number @ -1..=2) => names[number.unsigned_abs() as usize].1,
        _ => settings.choice("shuffle", Shuffle::Bytes, &names)?,
    };
    let compressor = settings.choice("cname", Compressor::Lz4, &Compressor::NAMES)?;
    compressor.check_built()?;
    Ok(Box::new(Blosc {
        compressor,
        level: settings.integer("clevel", Some(5), 0..=9)? as u8,
        shuffle,
        type_size,
        block_size: settings.integer("blocksize", Some(0), 0..=u32::MAX.into())? as usize,
    }))
}

impl Codec for Blosc {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::AtMost(decoded_len.saturating_add(Header::LEN as u64))
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        crate::error::check_input_len("blosc", decoded_len, Header::MAX_PLAIN_LEN as u64)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        encode::encode(self, decoded, out, cx)
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        let frame = Frame::whole(encoded)?;
        match out.get_mut(..frame.header.plain_len) {
            Some(out) => frame.decode(0, out, cx).map(|()| Some(out.len())),
            None => {
                let settled = self.settled_len(encoded, out.len());
                frame.check().and_then(|()| frame.decode(0, &mut out[..settled], cx)).map(|()| None)
            }
        }
    }

    fn settled_len(&self, encoded: &[u8], room: usize) -> usize {
        Frame::whole(encoded).map_or(0, |frame| room - room % frame.header.block_size.max(1))
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        let frame = Frame::whole(encoded)?;
        frame.check().map(|()| Some(frame.header.plain_len as u64))
    }

    fn decode_memory(&self, decoded_len: u64) -> u64 {
        // Each chunk names its own block size and compressor, whatever the metadata says.
        let block =
            if decoded_len == u64::MAX { self.block_size.max(USUAL_BLOCK) as u64 } else { decoded_len };
        block + SLICE_SLACK + Compressor::decode_memory()
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        let len = decoded_len.min(Header::MAX_PLAIN_LEN as u64) as usize;
        // Rounding a block to whole elements can make a smaller chunk's block the larger.
        let block = len.min(self.block_size(len).max(1 << 16) + 255) as u64;
        block + SLICE_SLACK + self.compressor.encode_memory(self.level, block)
    }
}
