//! The nodes of a tree, and the edges between them.

use crate::space::{Bounds, Point};
use crate::value::Value;
use crate::wire::{Decoded, Decoder, Encoder, ensure};

/// Items in a node that a reader accepts. Writers stay far below it, and may change their minds.
const MAX_ITEMS: u64 = 1 << 16;
const MAX_HEIGHT: u64 = 32;

/// The way to a node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    /// Levels below the node: 0 for a leaf.
    pub(crate) height: u8,
    /// No point below is less than this.
    pub(crate) first: Point,
    /// Whatever lies below and outside this box doesn't exist.
    pub(crate) clip: Bounds,
    pub(crate) node: Value,
}

impl Edge {
    /// The same edge, showing only what is also in `clip`; `None` if that is surely nothing.
    pub(crate) fn clipped(&self, clip: &Bounds) -> Option<Self> {
        Some(Self { clip: self.clip.intersect(clip)?, ..self.clone() })
    }

    pub(crate) fn encode(&self, to: &mut Encoder) {
        to.uint(self.height.into());
        self.first.encode(to);
        self.clip.encode(to);
        self.node.encode(to);
    }

    pub(crate) fn decode(from: &mut Decoder, rank: usize) -> Decoded<Self> {
        let height = from.uint()?;
        ensure(height <= MAX_HEIGHT, "a tree is too tall")?;
        let (first, clip) = (Point::decode(from, rank)?, Bounds::decode(from, rank)?);
        Ok(Self { height: height as u8, first, clip, node: Value::decode(from)? })
    }
}

/// A node. Its items are in Z-order, and only the list for its height has any.
#[derive(Debug, Default)]
pub(crate) struct Node {
    pub(crate) chunks: Vec<(Point, Value)>,
    pub(crate) edges: Vec<Edge>,
}

impl Node {
    pub(crate) fn len(&self) -> usize {
        self.chunks.len() + self.edges.len()
    }

    pub(crate) fn point(&self, item: usize) -> &Point {
        self.chunks.get(item).map_or_else(|| &self.edges[item].first, |(point, _)| point)
    }

    pub(crate) fn memory(&self) -> usize {
        let chunks = self.chunks.iter().map(|(point, value)| chunk_memory(point, Some(value)));
        let edge = |edge: &Edge| size_of::<Edge>() + edge.node.heap_bytes() + 3 * size_of_val(&*edge.first);
        chunks.chain(self.edges.iter().map(edge)).sum()
    }

    /// Whether it is the kind of node that `edge` promises.
    pub(crate) fn fits(&self, edge: &Edge) -> bool {
        let height = self.edges.first().map_or(0, |below| below.height + 1);
        height == edge.height && *self.point(0) == edge.first
    }

    pub(crate) fn encode(&self) -> Encoder {
        let mut to = Encoder::default();
        to.uint(self.point(0).len() as u64);
        to.list(&self.chunks, |to, (point, value)| {
            point.encode(to);
            value.encode(to);
        });
        to.list(&self.edges, |to, edge| edge.encode(to));
        to
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let rank = from.rank()?;
        let chunk = |from: &mut Decoder| Ok((Point::decode(from, rank)?, Value::decode(from)?));
        let mut node = Self {
            chunks: from.list_of_at_most(MAX_ITEMS, chunk)?,
            edges: from.list_of_at_most(MAX_ITEMS, |from| Edge::decode(from, rank))?,
        };
        node.chunks.shrink_to_fit();
        node.edges.shrink_to_fit();
        ensure(node.chunks.is_empty() != node.edges.is_empty(), "a node is neither a leaf nor a branch")?;
        ensure(node.edges.windows(2).all(|two| two[0].height == two[1].height), "a tree is not level")?;
        ensure((1..node.len()).all(|item| node.point(item - 1) < node.point(item)), "a node is not sorted")?;
        Ok(node)
    }
}

/// Memory that one chunk takes in a list.
pub(crate) fn chunk_memory(point: &Point, value: Option<&Value>) -> usize {
    let spilled = if point.len() > 4 { size_of_val(&**point) * 2 } else { 0 };
    size_of::<(Point, Value)>() + spilled + value.map_or(0, Value::heap_bytes)
}
