//! Changes the chunks of Zarr arrays within a hard memory limit, by a plan that can be seen first.

mod error;
pub mod planning;
mod spec;

pub use error::{Error, Result};
pub use spec::{AxisChunks, ChunkSpec};
