//! The copy-on-write tree that maps an array's chunks to their values.
//!
//! It is a B-tree over points in Z-order, so it is balanced whatever is written or dropped, and each node
//! covers a compact part of the grid whichever axis time lies on. Every edge carries a clip box. A chunk
//! exists only if it is inside the clip of every edge above it, so narrowing the root's clip drops any
//! number of chunks without touching a node.

mod cache;
mod node;
mod rewrite;
mod space;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

pub(crate) use self::cache::NodeCache;
pub(crate) use self::node::{Edge, Node};
pub(crate) use self::rewrite::rewrite;
pub(crate) use self::space::{Bounds, Point};
pub(crate) use self::walk::{Walk, differences};
use crate::Result;
use crate::error::corrupt;
use crate::objects::{Objects, Value};

pub(crate) fn load(objects: &Objects, edge: &Edge) -> Result<Arc<Node>> {
    let node = objects.nodes.get(&edge.node, || objects.get_block(&edge.node, Node::decode))?;
    if !node.fits(edge) {
        return Err(corrupt(objects.describe(&edge.node), "holds a node that doesn't match its parent"));
    }
    Ok(node)
}

pub(crate) fn get(objects: &Objects, edge: &Edge, point: &Point) -> Result<Option<Value>> {
    if !edge.clip.contains(point) {
        return Ok(None);
    }
    let node = load(objects, edge)?;
    match node.edges.partition_point(|edge| edge.first <= *point).checked_sub(1) {
        Some(below) => get(objects, &node.edges[below], point),
        None => {
            let found = node.chunks.binary_search_by(|(other, _)| other.cmp(point));
            Ok(found.ok().map(|at| node.chunks[at].1.clone()))
        }
    }
}

/// Memory that one chunk takes in a list.
pub(crate) fn chunk_memory(point: &Point, value: Option<&Value>) -> usize {
    let spilled = if point.len() > 4 { size_of_val(&**point) * 2 } else { 0 };
    size_of::<(Point, Value)>() + spilled + value.map_or(0, Value::heap_bytes)
}
