//! All of zgrid in one crate.
//!
//! - It adds only what needs several of the crates below it, such as [`Location`].
//! - It knows nothing of terminals or Python.

mod error;
mod location;
mod rechunking;
pub mod repo;
mod stored;
mod updating;

pub use error::{Error, Result};
pub use location::{Location, Place};
pub use rechunk;
pub use rechunking::Rechunk;
pub use stored::StoredSize;
pub use zarr_array::{Array, ArrayBuilder, Group, Index, Node, Selection, store, verify};
pub use zarr_meta::{
    Alignment, ArrayMetadata, Attributes, ChunkCoord, ChunkGrid, ChunkLayout, CodecSpec, Collision, Cut,
    DataType, ElementCoord, FillValue, GridAxis, GridKind, GroupMetadata, NodeMetadata, Region, Run,
    ZarrFormat,
};
pub use {zarr_array as array, zarr_codecs as codecs, zarr_meta as meta};
