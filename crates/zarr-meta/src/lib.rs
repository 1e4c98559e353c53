//! Zarr metadata.
