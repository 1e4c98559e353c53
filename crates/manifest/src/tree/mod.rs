//! The copy-on-write tree that maps an array's chunks to their values.
//!
//! It is a B-tree over points in Z-order, so it is balanced whatever is written or dropped, and each node
//! covers a compact part of the grid whichever axis time lies on. Every edge carries a clip box. A chunk
//! exists only if it is inside the clip of every edge above it, so narrowing the root's clip drops any
//! number of chunks without touching a node.

mod lookup;
mod rewrite;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use self::lookup::{get, load};
pub(crate) use self::rewrite::rewrite;
pub(crate) use self::walk::{Walk, differences};
pub(crate) use crate::node::{Edge, Node, chunk_memory};
pub(crate) use crate::space::{Bounds, Point};
