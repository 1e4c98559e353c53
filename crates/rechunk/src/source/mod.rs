//! Where a job's values come from. It is not a stable API.
//!
//! A [`Dataset`] is a tree of groups and of arrays, and each array is an [`ArraySource`]. Nothing outside this
//! module asks what kind of source it has. A new format implements the trait, and a step that shapes values on
//! their way wraps another source, as [`Selected`] does.

mod array;
mod as_store;
mod axis_order;
mod converted;
mod dataset;
mod elementwise;
mod files;
mod history;
mod padded;
mod pick;
mod pyramid;
mod select;
mod split;
mod strips;
mod transpose;
mod variables;
mod zarr;

pub(crate) use array::reserve;
pub use array::{
    ArraySource, DecodedBox, ElementForm, Fetched, Inventory, Opening, RawChunks, ReadCosts, SourceGrid,
    SourceReader, Values, Visit, sized,
};
pub use axis_order::AxisOrder;
pub(crate) use axis_order::as_laid;
pub(crate) use converted::Converted;
pub use dataset::{Dataset, Origin, SourceIdentity, SourceNode};
pub(crate) use elementwise::Elementwise;
pub use files::{FilePlace, Files, Glob, OverlapRule, References, format_of};
pub use history::{ArrayChanges, Changes, History, Since};
pub(crate) use padded::Padded;
pub(crate) use pick::Picked;
pub use pyramid::Downsample;
pub(crate) use pyramid::{Caching, MAX_BLOCK, Pyramid};
pub use select::Selected;
pub(crate) use split::{Extent, Overlap, Splitter};
pub(crate) use transpose::Transposed;
pub use variables::Variables;
pub(crate) use variables::{matching, suggestion};
pub use zarr::{ZarrSource, decode_cost, stamp};

pub use crate::digest::digest;
pub use crate::plan::{ChunkSet, Slabs};
