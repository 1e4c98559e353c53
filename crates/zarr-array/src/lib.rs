//! Zarr v3 and v2 stores, groups and arrays, on regular and rectilinear grids, with or without shards.
//!
//! - Only an absent chunk reads as the fill value. A failed request or a damaged chunk is an error.
//! - A call that is refused for its arguments has changed nothing.
//! - Each chunk or shard is replaced whole. Within a process, writes to the same one take turns.
//! - A value that a resize has cut off never shows again, and consolidated metadata follows every change.
//! - Every call blocks, works in parallel inside, and may come from any thread, runtime or pool.
//!
//! Start at [`Array`], [`Group`] and [`store`]. Versions and rechunking belong to other crates.

mod allocate;
mod array;
#[doc(hidden)]
pub mod driver;
mod element;
mod engine;
mod error;
mod hierarchy;
mod locks;
mod selection;
pub mod store;
mod system;
mod values;
pub mod verify;
mod workers;

pub use array::{Array, ArrayBuilder, Order};
pub use element::{Element, ToElement};
pub use engine::Progress;
pub use error::{Error, Result};
pub use half::f16;
#[doc(hidden)]
pub use hierarchy::tools as documents;
pub use hierarchy::{Group, Node};
pub use selection::{Index, Selected, Selection, SelectionError};
pub use values::{Raw, Values};
pub use zarr_codecs as codecs;
pub use zarr_meta::{
    self as meta, ArrayMetadata, Attributes, ChunkKeyEncoding, CodecSpec, DataType, GroupMetadata,
    IndexLocation, NodeMetadata, Region, ZarrFormat,
};
#[cfg(feature = "ndarray")]
pub use {ndarray, num_complex};
