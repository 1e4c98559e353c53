//! Zarr v3 and v2 metadata, data types, fill values and chunk grids. No I/O, and no codecs.
//!
//! - A value of any type here is valid: constructors and parsers check, so questions never fail.
//! - A grid keeps its declaration. A chunk of 100 on a length of 5 stays 100, and a rectilinear grid
//!   stays rectilinear even when its edges are equal.
//! - Nothing is expanded per chunk: 10¹² chunks cost what 10 do.
//! - An element in memory is little-endian and packed, whatever its stored byte order.
//!
//! ```
//! use zarr_meta::{ChunkGrid, ChunkLayout, Run};
//!
//! let layout = ChunkLayout::sharded(ChunkGrid::regular(&[100], &[60])?, &[10])?;
//! assert!(layout.is_sharded() && layout.is_regular());
//! assert_eq!(layout.shards(), Some(vec![60]));
//! assert_eq!(layout.write_chunk_sizes(), [[Run::new(60, 1), Run::new(40, 1)]]);
//! # Ok::<(), zarr_meta::Error>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("elements are held little-endian and viewed as native numbers");

mod alignment;
mod array;
mod axis;
mod chain;
mod codec;
mod convert;
mod data_type;
mod error;
mod fill;
mod grid;
pub mod json;
mod key;
mod layout;
pub mod limits;
mod nczarr;
mod node;
mod numpy;
mod ome;
mod overlap;
mod readers;
mod region;
mod reshape;
mod shared;
#[doc(hidden)]
pub mod text;
mod v2;
mod v2_codec;
mod v2_members;
mod v3;
mod weight;

pub use alignment::{Alignment, Collision, Cut};
pub use array::{ArrayMetadata, ZarrFormat};
pub use axis::{GridAxis, Run};
pub use codec::{CodecSpec, IndexLocation};
pub use data_type::{DataType, Field, TimeUnit};
pub use error::{Error, Result};
pub use fill::FillValue;
pub use grid::{ChunkGrid, GridKind};
pub use json::Attributes;
pub use key::ChunkKeyEncoding;
pub use layout::ChunkLayout;
#[doc(hidden)]
pub use node::check_node_name;
pub use node::{GroupMetadata, NodeMetadata};
pub use numpy::Endian;
#[doc(hidden)]
pub use ome::adapt_ome;
#[doc(hidden)]
pub use readers::reader_warnings;
#[doc(hidden)]
pub use region::product;
pub use region::{ChunkCoord, ElementCoord, Region};
#[doc(hidden)]
pub use reshape::permuted;
