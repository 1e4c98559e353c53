//! The interface of a serializer that needs the chunk's shape: sharding, and zfp.

use std::any::Any;
use std::fmt::Debug;

use crate::{Context, Result};

/// A step from the elements of a chunk to bytes.
pub(crate) trait ShapedCodec: Any + Debug + Send + Sync {
    /// Refuses a shape that it can't take.
    fn accepts(&self, shape: &[u64]) -> Result<()>;

    /// The most that `encode` appends; `None` for strings.
    fn max_len(&self, shape: &[u64]) -> Option<u64>;

    /// The most working memory that it takes, beside its input and output.
    fn memory(&self, shape: &[u64], is_encoding: bool) -> u64;

    /// Whether decoding gives back every bit.
    fn is_lossless(&self) -> bool;

    /// Checks what can be checked without decoding.
    fn check(&self, encoded: &[u8], shape: &[u64]) -> Result<()>;

    /// Decodes into all of `out`.
    fn decode(
        &self,
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()>;

    /// Appends the encoding to `out`.
    fn encode(
        &self,
        elements: &[u8],
        heap: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()>;
}
