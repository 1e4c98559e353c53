//! Nodes, and the groups that hold them.

mod ancestors;
mod census;
mod create;
pub(crate) mod documents;
mod group;
mod keys;
mod missing;
mod node;
mod parents;
mod rewrite;
mod summary;
mod walk;

pub(crate) use create::create;
pub use group::Group;
pub use node::Node;
pub(crate) use node::{clean_path, load};
pub(crate) use parents::inherited_format;

/// For tools that decide for themselves when a node appears, and that account for every key. It is not a stable API.
pub mod tools {
    pub use super::ancestors::ancestors;
    pub use super::census::{Census, OME_XML, has_ome_xml};
    pub use super::documents::{JOB_RECORD, format_at, read, remove, write};
    pub use super::keys::{ArrayKeys, Files, JOB_FOLDER, KeyKind, SOURCE_NOTE};
    pub use super::parents::Parents;
    pub use super::summary::Summaries;
}
