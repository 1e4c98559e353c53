//! Nodes, and the groups that hold them.

mod ancestors;
mod create;
pub mod documents;
mod group;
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
