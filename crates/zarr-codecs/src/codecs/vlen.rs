//! `vlen-utf8` and `vlen-bytes`: a count, then a length and the bytes of each element.

use crate::context::reserve;
use crate::error::{corrupt, invalid, limit};
use crate::{Handle, Result};

#[derive(Debug)]
pub(crate) struct Vlen {
    pub(crate) is_text: bool,
}

/// What the start of a chunk tells of its length.
pub(crate) struct Outlook {
    pub(crate) least: u64,
    /// If the strings to come are like those so far.
    pub(crate) likely: u64,
}

impl Outlook {
    pub(crate) const UNKNOWN: Self = Self { least: 0, likely: u64::MAX };
}

impl Vlen {
    pub(crate) fn accepts(count: u64) -> Result<u32> {
        u32::try_from(count).map_err(|_| {
            limit!("a chunk of {count} strings passes the format's limit of {}; use smaller chunks", u32::MAX)
        })
    }

    pub(crate) fn encode(&self, handles: &[u8], heap: &[u8], fill: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let handles = handles.as_chunks::<{ Handle::SIZE }>().0;
        let values = handles.iter().enumerate().map(|(at, handle)| {
            Handle::resolve(handle, heap, fill)
                .ok_or_else(|| invalid!("element {at} points outside its heap"))
        });
        let total = values
            .clone()
            .try_fold(4u64, |total, value| value.map(|value| total.saturating_add(4 + value.len() as u64)))?;
        reserve(out, total)?;
        out.extend_from_slice(&Vlen::accepts(handles.len() as u64)?.to_le_bytes());
        for (at, value) in values.enumerate() {
            let value = value?;
            let len = u32::try_from(value.len()).map_err(|_| {
                limit!("element {at} has {} bytes, and the format's limit is {}", value.len(), u32::MAX)
            })?;
            if !self.is_valid(value) {
                return Err(invalid!("element {at} is not UTF-8; store it in an array of bytes"));
            }
            out.extend_from_slice(&len.to_le_bytes());
            out.extend_from_slice(value);
        }
        Ok(())
    }

    /// Points `handles` at the values in `heap[start..]`, which holds the encoded chunk. They stay where
    /// they are, with their lengths between them.
    pub(crate) fn index(&self, heap: &[u8], start: usize, handles: &mut [u8]) -> Result<()> {
        let handles = handles.as_chunks_mut::<{ Handle::SIZE }>().0;
        self.for_each_value(&heap[start..], handles.len(), |at, offset, len| {
            handles[at] = Handle::at((start + offset) as u64, len as u64);
        })
    }

    /// Checks that `encoded` is `count` values, and nothing else.
    pub(crate) fn check(&self, encoded: &[u8], count: usize) -> Result<()> {
        self.for_each_value(encoded, count, |_, _, _| {})
    }

    /// Visits the index, the offset and the length of each value.
    fn for_each_value(
        &self,
        encoded: &[u8],
        count: usize,
        mut visit: impl FnMut(usize, usize, usize),
    ) -> Result<()> {
        let mut rest = encoded;
        let stated = take_number(&mut rest).ok_or_else(|| corrupt!("it is too short to hold strings"))?;
        check_count(stated, count)?;
        for at in 0..count {
            let value = take_number(&mut rest).and_then(|len| rest.split_off(..len));
            let value = value.ok_or_else(|| corrupt!("it is cut short in string {at} of {count}"))?;
            if !self.is_valid(value) {
                return Err(corrupt!("string {at} is not UTF-8"));
            }
            visit(at, encoded.len() - rest.len() - value.len(), value.len());
        }
        if rest.is_empty() { Ok(()) } else { Err(corrupt!("{} bytes follow its last string", rest.len())) }
    }

    /// Follows the lengths in the first bytes of a chunk of `count` strings, which has more bytes than these.
    pub(crate) fn outlook(start: &[u8], count: usize) -> Result<Outlook> {
        let number = |at: u64| take_number(&mut start.get(usize::try_from(at).ok()?..)?);
        let Some(found) = number(0) else { return Ok(Outlook::UNKNOWN) };
        check_count(found, count)?;
        let (mut end, mut seen, count) = (4, 0, count as u64);
        while let Some(len) = number(end).filter(|_| seen < count) {
            (end, seen) = (end + 4 + len as u64, seen + 1);
        }
        if seen == count && end <= start.len() as u64 {
            return Err(corrupt!("more bytes follow its last string"));
        }
        let least = end + 4 * (count - seen);
        Ok(Outlook { least, likely: end.div_ceil(seen.max(1)).saturating_mul(count) })
    }

    fn is_valid(&self, value: &[u8]) -> bool {
        !self.is_text || value.is_ascii() || str::from_utf8(value).is_ok()
    }
}

fn check_count(found: usize, expected: usize) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(corrupt!("it holds {found} strings, but a chunk has {expected}"))
    }
}

fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let (number, tail) = rest.split_first_chunk()?;
    *rest = tail;
    Some(u32::from_le_bytes(*number) as usize)
}
