//! Zarr stores, groups and arrays.

#[doc(hidden)]
pub mod driver;
mod error;
pub mod store;

pub use error::{Error, Result};
