//! Versioned repositories: all of `zarr-manifest`, and the ways in and out of one.

mod copy;
mod feed;

pub use zarr_manifest::*;

pub use self::copy::{Copied, check_apart, export, import};
pub use self::feed::roll_in;

fn refusal(message: String) -> crate::Error {
    Error::Invalid(message).into()
}
