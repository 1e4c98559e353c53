//! BloscLZ, a form of FastLZ. Each instruction starts with a byte `lll ddddd`:
//!
//! - `lll` = 0: `ddddd + 1` literal bytes follow. The first and the last instruction are of this kind.
//! - Otherwise a match of `lll + 2` bytes. If `lll` is 7, bytes follow that add to the length, up to the
//!   first below 255. Then a byte completes `ddddd` to a distance less one. If that has all bits set, a
//!   big-endian `u16` follows that adds to it.

use crate::codecs::matching::{common_prefix, repeat};

const NEAR: usize = 8191;
const FARTHEST: usize = NEAR + 65534;
const HASH_BITS: u32 = 15;
pub(super) const TABLE_BYTES: u64 = 4 << HASH_BITS;

/// `None` if the data is damaged, or doesn't fill `out` exactly.
pub(super) fn decompress(mut stored: &[u8], out: &mut [u8]) -> Option<()> {
    // The top bits of the first byte are a version.
    let (mut control, mut end) = (usize::from(stored.split_off_first()? & 31), 0usize);
    loop {
        if control < 32 {
            let len = control + 1;
            match (stored.first_chunk::<32>(), out[end..].first_chunk_mut()) {
                (Some(from), Some(to)) => *to = *from,
                _ => out[end..].get_mut(..len)?.copy_from_slice(stored.get(..len)?),
            }
            (stored, end) = (&stored[len..], end + len);
        } else {
            let mut next = || stored.split_off_first().map(|&byte| usize::from(byte));
            let mut len = (control >> 5) + 2;
            let mut has_more = len == 9;
            while has_more {
                let more = next()?;
                (len, has_more) = (len.checked_add(more)?, more == 255);
            }
            let mut distance = (control & 31) << 8 | next()?;
            if distance == NEAR {
                distance += next()? << 8 | next()?;
            }
            match end.checked_sub(distance + 1) {
                Some(from) if len <= 16 && distance >= 16 && out.len() - end >= 16 => {
                    out.copy_within(from..from + 16, end)
                }
                _ => repeat(out, end, distance + 1, len)?,
            }
            end += len;
        }
        match stored.split_off_first() {
            Some(&byte) => control = byte.into(),
            None => return (end == out.len()).then_some(()),
        }
    }
}

/// `None` if the result doesn't fit.
pub(super) fn compress(plain: &[u8], out: &mut [u8]) -> Option<usize> {
    let bits = (plain.len().max(256).ilog2() + 2).min(HASH_BITS);
    let (mut table, mut writer) = (vec![0u32; 1 << bits], Writer { out, len: 0 });
    let word = |at: usize| u32::from_le_bytes(plain[at..].first_chunk().copied().unwrap_or_default());
    let mut remember = |at: usize| {
        let slot = &mut table[(word(at).wrapping_mul(2_654_435_761) >> (32 - bits)) as usize];
        std::mem::replace(slot, at as u32) as usize
    };
    let (mut at, mut literals) = (1, 0);
    while at + 12 < plain.len() {
        let earlier = remember(at);
        let distance = at - earlier;
        let mut len = 0;
        if word(earlier) == word(at) && (1..FARTHEST).contains(&distance) {
            len = common_prefix(&plain[earlier..], &plain[at..plain.len() - 1]);
        }
        // Below these lengths a match saves nothing, or prevents a better one.
        if len < if distance <= NEAR { 5 } else { 8 } {
            at += 1;
            continue;
        }
        while at > literals && at > distance && plain[at - 1] == plain[at - 1 - distance] {
            (at, len) = (at - 1, len + 1);
        }
        writer.literals(&plain[literals..at])?;
        writer.repeat(len, distance - 1)?;
        at += len;
        literals = at;
        remember(at - 2);
        remember(at - 1);
    }
    writer.literals(&plain[literals..])?;
    Some(writer.len)
}

struct Writer<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl Writer<'_> {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.out.get_mut(self.len..self.len + bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    fn literals(&mut self, bytes: &[u8]) -> Option<()> {
        bytes.chunks(32).try_for_each(|run| {
            let version = if self.len == 0 { 1 << 5 } else { 0 };
            self.put(&[version | (run.len() - 1) as u8])?;
            self.put(run)
        })
    }

    fn repeat(&mut self, len: usize, distance: usize) -> Option<()> {
        let [high, low] = (distance.min(NEAR) as u16).to_be_bytes();
        self.put(&[((len - 2).min(7) as u8) << 5 | high])?;
        if let Some(more) = len.checked_sub(9) {
            (0..more / 255).try_for_each(|_| self.put(&[255]))?;
            self.put(&[(more % 255) as u8])?;
        }
        self.put(&[low])?;
        distance.checked_sub(NEAR).map_or(Some(()), |far| self.put(&(far as u16).to_be_bytes()))
    }
}
