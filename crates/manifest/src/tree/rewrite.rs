//! Applying edits: copy the paths that lead to them, and push the clips down those paths.

use std::cmp::Reverse;

use super::{Bounds, Edge, Node, Point, load};
use crate::objects::{Objects, Value};
use crate::{Result, parallel};

/// Chunks in a leaf. Every edit copies a leaf, so leaves are small: about 2 KiB stored. Unit tests use
/// tiny nodes, to get tall trees.
const LEAF_ITEMS: usize = if cfg!(test) { 4 } else { 256 };
/// Edges in a branch. Two levels of them reach ten million chunks.
const BRANCH_ITEMS: usize = if cfg!(test) { 4 } else { 512 };
/// Nodes that are fetched together, and the most whose items are pooled before they are cut anew.
const BATCH: usize = 16;

/// A chunk's new value, or `None` to delete it.
pub(crate) type Edit<'a> = (&'a Point, Option<&'a Value>);

/// The tree under `root` after `edits`, which are in Z-order.
pub(crate) fn rewrite(objects: &Objects, root: Option<&Edge>, edits: &[Edit]) -> Result<Option<Edge>> {
    let mut top = match root {
        _ if edits.is_empty() => return Ok(root.cloned()),
        Some(root) => edited(objects, root, &*load(objects, root)?, edits)?,
        None => edited_leaf(std::iter::empty(), edits),
    };
    // A root with one edge is left out, so the tree gets lower as well as taller.
    while !top.chunks.is_empty() || top.edges.len() > 1 {
        let mut edges = Vec::new();
        write(objects, top, &mut edges)?;
        top = Node { edges, ..Node::default() };
    }
    Ok(top.edges.pop())
}

/// The items that `edge` shows of its node, after `edits`. There may be none, or too many for one node.
fn edited(objects: &Objects, edge: &Edge, node: &Node, mut edits: &[Edit]) -> Result<Node> {
    let shown: Vec<Edge> = node.edges.iter().filter_map(|below| below.clipped(&edge.clip)).collect();
    if shown.is_empty() {
        let kept = node.chunks.iter().filter(|(point, _)| edge.clip.contains(point));
        return raised(objects, edited_leaf(kept, edits), edge.height);
    }
    let mut shares = Vec::with_capacity(shown.len());
    for (at, below) in shown.iter().enumerate() {
        let end = shown.get(at + 1).map(|next| edits.partition_point(|(point, _)| **point < next.first));
        let (share, rest) = edits.split_at(end.unwrap_or(edits.len()));
        edits = rest;
        let matters = share.iter().any(|(point, value)| value.is_some() || below.clip.contains(point));
        shares.push((below, if matters { share } else { &[] }));
    }
    let mut edges = Vec::new();
    for batch in shares.chunks(BATCH) {
        let touched = batch.iter().filter(|(_, share)| !share.is_empty());
        let mut nodes =
            parallel::map(&*objects.store, touched, |(below, _)| load(objects, below))?.into_iter();
        // Neighbours that both change are pooled, which also merges nodes that deletes have thinned.
        let mut pool = Node::default();
        for &(below, share) in batch {
            if let Some(node) = if share.is_empty() { None } else { nodes.next() } {
                let items = edited(objects, below, &node, share)?;
                pool.chunks.extend(items.chunks);
                pool.edges.extend(items.edges);
            } else {
                write(objects, std::mem::take(&mut pool), &mut edges)?;
                edges.push(below.clone());
            }
        }
        write(objects, pool, &mut edges)?;
    }
    Ok(Node { edges, ..Node::default() })
}

fn edited_leaf<'a>(old: impl Iterator<Item = &'a (Point, Value)>, edits: &[Edit]) -> Node {
    let (mut old, mut chunks) = (old.peekable(), Vec::new());
    for &(point, value) in edits {
        chunks.extend(std::iter::from_fn(|| old.next_if(|(other, _)| other < point)).cloned());
        old.next_if(|(other, _)| other == point);
        chunks.extend(value.map(|value| (point.clone(), value.clone())));
    }
    chunks.extend(old.cloned());
    Node { chunks, ..Node::default() }
}

/// The items of a node `height` levels above these chunks.
fn raised(objects: &Objects, mut items: Node, height: u8) -> Result<Node> {
    for _ in 0..height {
        let mut edges = Vec::new();
        write(objects, items, &mut edges)?;
        items = Node { edges, ..Node::default() };
    }
    Ok(items)
}

/// Stores items in as many nodes as they need, and appends the edges to those.
fn write(objects: &Objects, mut items: Node, out: &mut Vec<Edge>) -> Result<()> {
    let len = items.len();
    if len > if items.edges.is_empty() { LEAF_ITEMS } else { BRANCH_ITEMS } {
        // The coarsest boundary of the Z-curve near the middle leaves two compact halves.
        let coarseness = |&at: &usize| {
            items.point(at - 1).divergence(items.point(at)).map(|(bit, axis)| (bit, Reverse(axis)))
        };
        let cut = (len / 4..=len - len / 4).max_by_key(coarseness).unwrap_or(len / 2);
        let right = Node {
            chunks: items.chunks.split_off(cut.min(items.chunks.len())),
            edges: items.edges.split_off(cut.min(items.edges.len())),
        };
        write(objects, items, out)?;
        return write(objects, right, out);
    }
    let clip = items.chunks.split_first().map(|((first, _), rest)| {
        let mut clip = Bounds::point(first);
        rest.iter().for_each(|(point, _)| clip.cover(point, point));
        clip
    });
    if let Some(clip) = clip.or_else(|| Bounds::hull(items.edges.iter().map(|edge| &edge.clip))) {
        let height = items.edges.first().map_or(0, |edge| edge.height + 1);
        let (first, node) = (items.point(0).clone(), objects.put_block(&items.encode())?);
        out.push(Edge { height, first, clip, node });
    }
    Ok(())
}
