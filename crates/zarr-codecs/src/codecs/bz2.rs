//! numcodecs' `bz2`: one or more bzip2 streams.

use bzip2::{Action, Compress, Compression, Decompress, Status};

use crate::context::reserve;
use crate::error::{corrupt, limit};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

#[derive(Debug)]
struct Bz2 {
    /// The block size, in units of 100,000 bytes.
    level: u32,
}

pub(crate) fn create(settings: Settings<'_>, _: &mut Input) -> Result<Box<dyn Codec>> {
    Ok(Box::new(Bz2 { level: settings.integer("level", Some(1), 1..=9)? as u32 }))
}

impl Codec for Bz2 {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // The bound in bzip2's manual.
        EncodedLen::AtMost(decoded_len.saturating_add(decoded_len / 100 + 600))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        reserve(out, self.encoded_len(decoded.len() as u64).bound())?;
        let mut stream = Compress::new(Compression::new(self.level), 0);
        loop {
            // The library takes less than 4 GiB a call.
            let rest = &decoded[stream.total_in() as usize..];
            let action = if u32::try_from(rest.len()).is_ok() { Action::Finish } else { Action::Run };
            match stream.compress_vec(rest, out, action) {
                Ok(Status::StreamEnd) => return Ok(()),
                Ok(_) if out.len() < out.capacity() => {}
                _ => return Err(limit!("bz2 passed its own bound on the size")),
            }
        }
    }

    fn decode(&self, mut encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (mut stream, mut end) = (Decompress::new(false), 0);
        loop {
            let before = (stream.total_in(), stream.total_out());
            let status = stream.decompress(encoded, &mut out[end..]);
            let (read, written) = (stream.total_in() - before.0, stream.total_out() - before.1);
            (encoded, end) = (&encoded[read as usize..], end + written as usize);
            match status {
                // Python too ignores what follows, unless it is another stream.
                Ok(Status::StreamEnd) if !encoded.starts_with(b"BZh") => return Ok(Some(end)),
                Ok(Status::StreamEnd) => stream = Decompress::new(false),
                Ok(Status::MemNeeded) => return Err(crate::context::out_of_memory(self.decode_memory(0))),
                Ok(_) if read + written > 0 => {}
                Ok(_) if end == out.len() && !encoded.is_empty() => return Ok(None),
                _ => return Err(corrupt!("its bz2 data is damaged or cut short")),
            }
        }
    }

    fn settled_len(&self, _: &[u8], room: usize) -> usize {
        room
    }

    fn decode_memory(&self, _: u64) -> u64 {
        // A stream names its own block size, so this is the manual's figure for the largest, twice over for
        // the state of the next stream.
        2 * 100_000 + 4 * 900_000
    }

    fn encode_memory(&self, _: u64) -> u64 {
        400_000 + 8 * 100_000 * u64::from(self.level)
    }
}
