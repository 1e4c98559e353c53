//! All of zgrid in one crate.
//!
//! - It adds only what needs several of the crates below it, such as [`Location`].
//! - It knows nothing of terminals or Python.

mod error;
mod location;

pub use error::{Error, Result};
pub use location::{Location, Place};
pub use rechunk;
pub use zarr_array::store;
pub use zarr_meta::{
    Alignment, ArrayMetadata, Attributes, ChunkCoord, ChunkGrid, ChunkLayout, CodecSpec, Collision, Cut,
    DataType, ElementCoord, FillValue, GridAxis, GridKind, GroupMetadata, NodeMetadata, Region, Run,
    ZarrFormat,
};
pub use {zarr_array as array, zarr_meta as meta};
