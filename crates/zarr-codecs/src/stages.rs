//! The codecs that follow the serializer, run as one step from bytes to bytes.
//!
//! Lengths here are `None` where the data is of variable length, and nothing bounds it in advance.

use crate::codecs::checksum::Checksum;
use crate::context::{KEPT_UNBOUNDED, SLICE_SLACK, extend};
use crate::error::{check_len, corrupt};
use crate::{Codec, Context, EncodedLen, Result, unbounded};

#[derive(Debug)]
pub(crate) enum Stage {
    Checksum(Checksum),
    Codec(Box<dyn Codec>),
}

pub(crate) type Len = Option<EncodedLen>;

impl Stage {
    fn encoded_len(&self, decoded: Len) -> Len {
        let encoded = match self {
            Self::Checksum(_) => EncodedLen::Exactly(decoded?.bound().saturating_add(Checksum::LEN)),
            Self::Codec(codec) => codec.encoded_len(decoded?.bound()),
        };
        Some(if decoded?.exact().is_some() { encoded } else { EncodedLen::AtMost(encoded.bound()) })
    }

    pub(crate) fn codec(&self) -> Option<&dyn Codec> {
        if let Self::Codec(codec) = self { Some(&**codec) } else { None }
    }
}

pub(crate) fn encoded_len(stages: &[Stage], plain: Len) -> Len {
    stages.iter().fold(plain, |len, stage| stage.encoded_len(len))
}

/// Each codec with the length of its input, and the stages before it.
pub(crate) fn codecs(stages: &[Stage], plain: Len) -> impl Iterator<Item = (&dyn Codec, Len, &[Stage])> {
    let with_input =
        move |at: usize| Some((stages[at].codec()?, encoded_len(&stages[..at], plain), &stages[..at]));
    (0..stages.len()).filter_map(with_input)
}

/// The longest input that a codec may have had. Other writers' compressors have looser bounds than ours,
/// and their shards may have gaps.
fn longest(len: EncodedLen) -> u64 {
    len.exact().unwrap_or(len.bound().saturating_add(len.bound() / 4 + 4096))
}

/// What a buffer for `len` bytes holds between calls.
pub(crate) fn buffer_memory(len: Len) -> u64 {
    len.map_or(KEPT_UNBOUNDED, |len| longest(len).saturating_add(SLICE_SLACK))
}

/// The bytes that go into the stages: at hand, or still to be made.
pub(crate) enum Plain<'a> {
    Ready(&'a [u8]),
    Append(&'a dyn Fn(&mut Vec<u8>, &mut Context) -> Result<()>),
}

pub(crate) fn encode(
    stages: &[Stage],
    plain: &Plain,
    len: Len,
    out: &mut Vec<u8>,
    cx: &mut Context,
) -> Result<()> {
    match (stages.split_last(), plain) {
        (None, Plain::Ready(bytes)) => extend(out, bytes),
        (None, Plain::Append(append)) => append(out, cx),
        (Some((Stage::Checksum(checksum), before)), _) => {
            let start = out.len();
            encode(before, plain, len, out, cx)?;
            checksum.add(out, start)
        }
        (Some((Stage::Codec(codec), [])), Plain::Ready(bytes)) => codec.encode(bytes, out, cx),
        (Some((Stage::Codec(codec), before)), _) => {
            cx.with_vector(encoded_len(before, len).map(EncodedLen::bound), |between, cx| {
                encode(before, plain, len, between, cx)?;
                codec.encode(between, out, cx)
            })
        }
    }
}

/// Decodes into all of `out`.
pub(crate) fn decode_exact(stages: &[Stage], encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<()> {
    let len = Some(EncodedLen::Exactly(out.len() as u64));
    match stages.split_first() {
        Some((Stage::Codec(first), rest)) => {
            unwrap(rest, first_len(stages, len), encoded, cx, &mut |bytes, cx| {
                decode_all(&**first, bytes, out, cx)
            })
        }
        _ => unwrap(stages, len, encoded, cx, &mut |bytes, _| {
            check_len(Some(bytes.len() as u64), out.len() as u64).map(|()| out.copy_from_slice(bytes))
        }),
    }
}

/// Decodes a chunk of `count` strings onto the end of `heap`, within the context's limit.
pub(crate) fn decode_onto(
    stages: &[Stage],
    encoded: &[u8],
    count: usize,
    heap: &mut Vec<u8>,
    cx: &mut Context,
) -> Result<()> {
    match stages.split_first() {
        Some((Stage::Codec(first), rest)) => unwrap(rest, None, encoded, cx, &mut |bytes, cx| {
            unbounded::decode(&**first, bytes, Some(count), heap, cx)
        }),
        _ => unwrap(stages, None, encoded, cx, &mut |bytes, cx| unbounded::copy(bytes, heap, cx)),
    }
}

fn first_len(stages: &[Stage], plain: Len) -> Len {
    encoded_len(&stages[..1], plain)
}

/// Undoes `stages`, and hands the result to `then`. It is borrowed from `encoded` where they allow it.
pub(crate) fn unwrap(
    stages: &[Stage],
    plain: Len,
    encoded: &[u8],
    cx: &mut Context,
    then: &mut dyn FnMut(&[u8], &mut Context) -> Result<()>,
) -> Result<()> {
    match stages.split_last() {
        None => then(encoded, cx),
        Some((Stage::Checksum(checksum), before)) => {
            unwrap(before, plain, checksum.strip(encoded)?, cx, then)
        }
        Some((Stage::Codec(codec), before)) => match encoded_len(before, plain) {
            Some(len) => cx.with_slice(longest(len), |between, cx| {
                let used = match len {
                    EncodedLen::Exactly(_) => {
                        decode_all(&**codec, encoded, between, cx).map(|()| between.len())?
                    }
                    EncodedLen::AtMost(_) => codec.decode(encoded, between, cx)?.ok_or_else(|| {
                        corrupt!("it decodes to over {} bytes, more than a chunk can take", between.len())
                    })?,
                };
                unwrap(before, plain, &between[..used], cx, then)
            }),
            None => cx.with_vector(None, |between, cx| {
                unbounded::decode(&**codec, encoded, None, between, cx)?;
                spending(cx, between.len(), |cx| unwrap(before, plain, between, cx, then))
            }),
        },
    }
}

/// Runs `work` with the limit lowered by bytes that are already taken.
pub(crate) fn spending<T>(cx: &mut Context, taken: usize, work: impl FnOnce(&mut Context) -> T) -> T {
    let limit = cx.limit();
    cx.set_limit(limit.saturating_sub(taken as u64));
    let result = work(cx);
    cx.set_limit(limit);
    result
}

pub(crate) fn decode_all(codec: &dyn Codec, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<()> {
    check_len(codec.decode(encoded, out, cx)?.map(|len| len as u64), out.len() as u64)
}

/// Checks the length, the outer checksums and the framing under them. Returns the plain bytes if no codec
/// hides them.
pub(crate) fn check<'a>(stages: &[Stage], plain: Len, mut encoded: &'a [u8]) -> Result<Option<&'a [u8]>> {
    let exact_len = |stages| encoded_len(stages, plain).and_then(EncodedLen::exact);
    if let Some(expected) = exact_len(stages) {
        check_len(Some(encoded.len() as u64), expected)?;
    }
    for (at, stage) in stages.iter().enumerate().rev() {
        match stage {
            Stage::Checksum(checksum) => encoded = checksum.strip(encoded)?,
            // No compressor makes nothing of a chunk, but a write that was cut off does.
            Stage::Codec(_) if encoded.is_empty() && exact_len(&stages[..=at]).is_none() => {
                return Err(corrupt!("it is empty; it was cut short"));
            }
            Stage::Codec(codec) => {
                if let Some((stated, expected)) = codec.inspect(encoded)?.zip(exact_len(&stages[..at])) {
                    check_len(Some(stated), expected)?;
                }
                return Ok(None);
            }
        }
    }
    Ok(Some(encoded))
}
