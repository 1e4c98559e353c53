//! Versioned repositories: all of `zarr-manifest`, and the ways in and out of one.

mod copy;

#[cfg(feature = "icechunk")]
pub use zarr_icechunk::{IcechunkOptions, IcechunkReport};
pub use zarr_manifest::*;

pub use self::copy::{CopyReport, check_apart, export, import};
pub(crate) use self::copy::{copy_error, refusal};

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

/// Copies every branch and tag of the Icechunk repository in `store`, with their histories, into a new
/// repository. Chunks are not decoded, and the source is only read.
///
/// # Errors
/// If `target` has commits or refs of its own, the source is damaged, or a virtual chunk is not allowed or
/// has changed. The import can then be run again.
#[cfg(feature = "icechunk")]
pub fn import_icechunk(
    store: std::sync::Arc<dyn zarr_array::store::Store>,
    target: &Repository,
    options: &IcechunkOptions,
) -> crate::Result<IcechunkReport> {
    check_apart(&*store, "", &**target.store())?;
    zarr_icechunk::import(store, target, options).map_err(|error| match error {
        Error::Store(error) => error.into(),
        Error::Array(error) => error.into(),
        error => error.into(),
    })
}
