//! A stand-in for codecs that this build doesn't have, so that their chunks can be moved undecoded.

use crate::{Codec, Context, EncodedLen, Error, Result};

/// Gives this error in place of any work.
#[derive(Debug)]
pub(crate) struct Opaque(pub(crate) Error);

impl Codec for Opaque {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // Nothing is known, so this is a guess that leaves room for a container's headers and for noise.
        EncodedLen::AtMost(decoded_len.saturating_mul(2).saturating_add(64 << 10))
    }

    fn encode(&self, _: &[u8], _: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        Err(self.0.clone())
    }

    fn decode(&self, _: &[u8], _: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        Err(self.0.clone())
    }
}
