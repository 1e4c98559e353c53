//! Zarr stores, groups and arrays.

pub mod store;
