//! Zarr codecs and sharding, as synchronous functions over buffers that the caller owns. No I/O, and no
//! threads.
//!
//! - Decoded elements are in C order, little-endian and packed. Text and bytes of any length are
//!   [`Handle`]s into a heap.
//! - Bad bytes give an error, never a panic, and a chunk must decode to exactly its size.
//! - Nothing is allocated on a header's word alone. A [`Context`] holds at most
//!   [`Chain::decode_memory`] plus [`Chain::encode_memory`], and reuses it from call to call.
//! - Vector kernels are chosen at run time, so one binary runs on any processor of its architecture.
//!
//! ```
//! use zarr_codecs::{Chain, Context};
//! use zarr_meta::{CodecSpec, DataType, Endian, FillValue};
//!
//! let codecs = [CodecSpec::bytes(Endian::Little), CodecSpec::zstd(3)];
//! let chain = Chain::new(&codecs, &DataType::UInt8, &FillValue::default_for(&DataType::UInt8), 2)?;
//! let (mut cx, mut stored, mut back) = (Context::default(), Vec::new(), [0; 6]);
//! chain.encode(&[1, 2, 3, 4, 5, 6], &[], &[2, 3], &mut stored, &mut cx)?;
//! chain.decode(&stored, &[2, 3], &mut back, &mut Vec::new(), &mut cx)?;
//! assert_eq!(back, [1, 2, 3, 4, 5, 6]);
//! # Ok::<(), zarr_codecs::Error>(())
//! ```

mod aligned;
mod assemble;
mod chain;
mod codec;
mod codecs;
mod context;
mod error;
mod handle;
mod input;
mod opaque;
mod partial;
mod registry;
mod settings;
mod shape;
mod shaped;
mod shard;
mod shard_index;
mod shuffle;
mod stages;
#[doc(hidden)]
pub mod strided;
mod unbounded;
mod vector;

pub use chain::Chain;
pub use codec::{Codec, EncodedLen};
#[doc(hidden)]
pub use codecs::bytes::swap_all;
pub use context::Context;
pub use error::{Error, Result};
pub use handle::Handle;
pub use registry::register;
pub use shard::Sharding;
pub use shard_index::{MAX_SHARD_CHUNKS, ShardIndex};
