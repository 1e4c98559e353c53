//! Zarr arrays and groups as sources.

mod array;
mod checked;
mod listing;
mod origin;
mod reader;

pub use array::{ZarrSource, decode_cost};
pub use listing::stamp;
