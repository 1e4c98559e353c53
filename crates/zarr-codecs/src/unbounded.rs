//! Decoding data whose length no metadata gives: chunks of strings.
//!
//! The room given grows only as the data proves to need it, so a false length in a header costs little. Before
//! each step the strings so far must make sense, so neither does a decompression bomb.

use crate::codecs::vlen::{Outlook, Vlen};
use crate::context::{extend, grow, out_of_memory};
use crate::error::{check_len, limit};
use crate::{Codec, Context, Error, Result};

/// Decodes onto the end of `out`. `strings` is their number, unless another codec still hides them.
pub(crate) fn decode(
    codec: &dyn Codec,
    encoded: &[u8],
    strings: Option<usize>,
    out: &mut Vec<u8>,
    cx: &mut Context,
) -> Result<()> {
    let (start, stated) = (out.len(), codec.inspect(encoded)?);
    let most = stated.unwrap_or(cx.limit());
    if most > cx.limit() {
        return Err(over_limit(cx));
    }
    let ratio = if stated.is_some() { 64 } else { 8 };
    let mut room = (encoded.len() as u64).saturating_mul(ratio).saturating_add(4096).min(most);
    loop {
        let held = (out.len() - start) as u64;
        make_room(out, room - held, cx.limit() - held)?;
        grow(out, room - held)?;
        if let Some(len) = codec.decode(encoded, &mut out[start..], cx)? {
            out.truncate(start + len);
            return Ok(());
        }
        let settled = &out[start..][..codec.settled_len(encoded, room as usize)];
        let outlook = strings.map_or(Ok(Outlook::UNKNOWN), |count| Vlen::outlook(settled, count))?;
        if room == most || outlook.least > most {
            return if stated.is_some() { check_len(None, most) } else { Err(over_limit(cx)) };
        }
        // Each try decodes from the start, so room must grow by a factor. Too much would only hold zeros.
        let likely = stated.unwrap_or(outlook.likely.saturating_add(outlook.likely / 8));
        room = likely.clamp(room.saturating_add(room / 2), room.saturating_mul(4)).min(most);
    }
}

/// Appends bytes that need no decoding.
pub(crate) fn copy(bytes: &[u8], out: &mut Vec<u8>, cx: &Context) -> Result<()> {
    match bytes.len() as u64 > cx.limit() {
        true => Err(over_limit(cx)),
        false => make_room(out, bytes.len() as u64, cx.limit()).and_then(|()| extend(out, bytes)),
    }
}

/// Grows a heap by at least an eighth, so that many appends take linear time, but never past the limit.
fn make_room(heap: &mut Vec<u8>, more: u64, limit: u64) -> Result<()> {
    if ((heap.capacity() - heap.len()) as u64) < more {
        let more = more.max(heap.len() as u64 / 8).min(limit);
        let reserved = heap.try_reserve_exact(usize::try_from(more).unwrap_or(usize::MAX));
        reserved.map_err(|_| out_of_memory(more))?;
    }
    Ok(())
}

fn over_limit(cx: &Context) -> Error {
    limit!("its strings take more than the {} bytes left for them; allow more memory", cx.limit())
}
