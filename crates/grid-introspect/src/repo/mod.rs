//! Versioned repositories: all of `zarr-manifest`, and the ways in and out of one.

mod copy;
#[cfg(feature = "icechunk")]
mod icechunk;

use zarr_array::store::{ByteRange, Store};
pub use zarr_manifest::*;

use self::copy::refusal;
pub use self::copy::{CopyReport, check_apart, export, import};
#[cfg(feature = "icechunk")]
pub use self::icechunk::{IcechunkOptions, IcechunkReport, import_icechunk};

/// [`Session::roll_in`], with this crate's errors.
///
/// # Errors
/// As that.
pub fn roll_in(session: &Session, roll: &Roll, new: &zarr_array::Group) -> crate::Result<RollReport> {
    session.roll_in(roll, new).map_err(|error| match error {
        Error::Array(error) => error.into(),
        error => error.into(),
    })
}

/// Whether an Icechunk repository, of format 1 or 2, lies at the root of `store`.
///
/// # Errors
/// If the store fails.
#[doc(hidden)]
pub fn is_icechunk(store: &dyn Store) -> crate::Result<bool> {
    let mut start = Vec::new();
    store.read("repo", ByteRange::Span(0..12), &mut start)?;
    Ok(start == "ICE🧊CHUNK".as_bytes() || store.stat("refs/branch.main/ref.json")?.is_some())
}

/// For a place that has failed to open: says so if that is because it is Icechunk's.
#[doc(hidden)]
pub fn check_not_icechunk(store: &dyn Store) -> crate::Result<()> {
    match is_icechunk(store) {
        Ok(true) => Err(refusal(format!(
            "{} is an Icechunk repository; copy it into one of zgrid's with `zgrid repo import`",
            store.describe("")
        ))),
        _ => Ok(()),
    }
}
