//! Reading one node, or the nodes on the way to one chunk.

use std::sync::Arc;

use crate::Result;
use crate::error::corrupt;
use crate::node::{Edge, Node};
use crate::objects::{Objects, Value};
use crate::space::Point;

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
