//! Copying one object between stores, in bounded memory.

use std::ops::Range;

use super::{ByteRange, PutMode, Store, StoreError, StoreErrorKind};

/// The most of one object that is held at a time.
const PIECE: u64 = 8 << 20;

/// The copies worth having in flight from one store to another.
#[doc(hidden)]
pub fn copies_in_flight(source: &dyn Store, target: &dyn Store) -> usize {
    source.profile().requests_of(PIECE).max(target.profile().requests_of(PIECE))
}

/// Copies an object, or a part of it, and gives the length; `None` if there is no such object.
#[doc(hidden)]
pub fn copy_object(
    source: &dyn Store,
    from: &str,
    part: Option<Range<u64>>,
    target: &dyn Store,
    to: &str,
) -> Result<Option<u64>, StoreError> {
    copy_checked_object((source, from), part, (target, to), |_| Ok(()))
}

/// As [`copy_object`]. What is small enough to be held whole is first shown to `check`.
#[doc(hidden)]
pub fn copy_checked_object<E: From<StoreError>>(
    (source, from): (&dyn Store, &str),
    part: Option<Range<u64>>,
    (target, to): (&dyn Store, &str),
    check: impl FnOnce(&[u8]) -> Result<(), E>,
) -> Result<Option<u64>, E> {
    let (reader, mut piece, wanted) = (source.reader(from)?, Vec::new(), part.clone().unwrap_or(0..u64::MAX));
    let span = |start: u64| ByteRange::Span(start..wanted.end.min(start.saturating_add(PIECE)));
    let Some(size) = reader.read(span(wanted.start), &mut piece)? else { return Ok(None) };
    let Range { start: first, end } = part.unwrap_or(0..size);
    if piece.len() as u64 == end - first {
        check(&piece)?;
        target.put(to, &piece, PutMode::Unpublished)?;
        return Ok(Some(end - first));
    }
    let mut writer = target.writer(to, PutMode::Unpublished)?;
    for start in (first..end).step_by(PIECE as usize) {
        if start > first {
            piece.clear();
            reader.read(span(start), &mut piece)?;
        }
        if piece.len() as u64 != PIECE.min(end - start) {
            let problem = "is cut short or gone; if something is writing to it, stop that and copy again";
            return Err(StoreError::new(StoreErrorKind::Changed, source.describe(from), problem).into());
        }
        writer.append(&piece)?;
    }
    writer.finish()?;
    Ok(Some(end - first))
}
