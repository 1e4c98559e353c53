//! The rules for keys, which every store applies alike.

use super::{StoreError, StoreErrorKind, StoreResult};

/// Refuses a key that could name something outside its store.
pub(super) fn check_key(key: &str, store: impl FnOnce() -> String) -> StoreResult<()> {
    // Windows reads a backslash as a separator, and a colon as a drive or a stream.
    let reserved = |byte: u8| byte == 0 || (cfg!(windows) && matches!(byte, b'\\' | b':'));
    if key.as_bytes().split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b"." | b".."))
        || key.bytes().any(reserved)
    {
        let message = format!("{key:?} is not a valid key; use names joined by `/`, none empty, `.` or `..`");
        return Err(StoreError::new(StoreErrorKind::Invalid, store(), message));
    }
    Ok(())
}

/// As [`check_key`], but `""` names the whole store.
pub(super) fn check_prefix(prefix: &str, store: impl FnOnce() -> String) -> StoreResult<()> {
    if prefix.is_empty() { Ok(()) } else { check_key(prefix, store) }
}

/// The text that every key under `prefix` starts with.
pub(super) fn stem(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { format!("{prefix}/") }
}

/// Makes room in `out` for `len` more bytes, where the length came from outside.
pub(super) fn reserve(out: &mut Vec<u8>, len: u64, place: impl FnOnce() -> String) -> StoreResult<usize> {
    usize::try_from(len).ok().filter(|&len| out.try_reserve_exact(len).is_ok()).ok_or_else(|| {
        StoreError::new(StoreErrorKind::TooLarge, place(), format!("{len} bytes don't fit in memory"))
    })
}

/// The failure of a write through a [fenced](super::Store::fenced) view that has been shut out.
pub(super) const FENCED_OUT: &str = "another run has taken this place over, finished it or removed it";

pub(super) fn already_exists(place: String) -> StoreError {
    StoreError::new(StoreErrorKind::AlreadyExists, place, "already exists")
}
