//! What was asked for: the chunks and options as a user gives them, and the spec of each array that follows.

#[cfg(feature = "engine")]
mod aimed;
#[cfg(feature = "engine")]
mod array;
mod auto;
mod chunks;
mod guess;
#[cfg(feature = "engine")]
mod images;
#[cfg(feature = "engine")]
mod labels;
mod layout;
#[cfg(feature = "engine")]
mod levels;
#[cfg(feature = "engine")]
mod meaning;
#[cfg(feature = "engine")]
mod nodes;
#[cfg(feature = "engine")]
mod options;
mod parse;
#[cfg(feature = "engine")]
mod picks;
#[cfg(feature = "engine")]
mod pyramid;
#[cfg(feature = "engine")]
mod result;
#[cfg(feature = "engine")]
mod sel;
#[cfg(feature = "engine")]
mod shaping;
#[cfg(feature = "engine")]
mod steps;
#[cfg(feature = "engine")]
mod tail;
#[cfg(test)]
mod tests;
#[cfg(feature = "engine")]
mod values;
#[cfg(feature = "engine")]
mod variants;

pub use chunks::{AxisChunks, ChunkSpec};
pub use guess::guess_chunk_shape;
#[cfg(feature = "engine")]
pub use pyramid::{Factors, Levels};
#[cfg(feature = "engine")]
pub use {
    aimed::Aimed,
    options::{IfExists, Options, OtherFiles},
    sel::Sel,
};
#[cfg(feature = "engine")]
pub(crate) use {
    array::{ArraySpec, LevelOf, Nodes},
    nodes::Spec,
    tail::Tail,
};
