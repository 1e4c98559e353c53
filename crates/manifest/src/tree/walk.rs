//! Visiting the chunks of one tree, or the places where two trees differ.

use std::cmp::Ordering;

use super::{Bounds, Edge, Point, load};
use crate::objects::{Objects, Value};
use crate::{Result, parallel};

/// Sibling nodes that a walk of one tree fetches together from a slow store.
const READ_AHEAD: usize = 16;

#[derive(PartialEq)]
enum Item {
    Chunk(Point, Value),
    /// Its clip is the effective one: within all those above it.
    Edge(Edge),
}

impl Item {
    /// Items are taken by their first point, and the taller before the lower.
    fn turn(&self) -> (&Point, i32) {
        match self {
            Self::Chunk(point, _) => (point, 1),
            Self::Edge(edge) => (&edge.first, -i32::from(edge.height)),
        }
    }
}

/// The chunks under an edge that lie in a window, in Z-order. It loads no node that is clipped out.
pub(crate) struct Walk<'a> {
    objects: &'a Objects,
    /// The next item is the last.
    stack: Vec<Item>,
    opened: usize,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(objects: &'a Objects, root: Option<&Edge>, window: &Bounds) -> Self {
        let stack = root.and_then(|root| root.clipped(window)).map(Item::Edge).into_iter().collect();
        Self { objects, stack, opened: 0 }
    }

    fn open(&mut self, edge: &Edge) -> Result<()> {
        let node = load(self.objects, edge)?;
        let chunks = node.chunks.iter().rev().filter(|(point, _)| edge.clip.contains(point));
        self.stack.extend(chunks.map(|(point, value)| Item::Chunk(point.clone(), value.clone())));
        self.stack
            .extend(node.edges.iter().rev().filter_map(|below| below.clipped(&edge.clip)).map(Item::Edge));
        Ok(())
    }

    /// Takes the next item: a chunk is returned, and an edge is replaced by what it leads to.
    fn step(&mut self) -> Result<Option<(Point, Value)>> {
        match self.stack.pop() {
            Some(Item::Chunk(point, value)) => Ok(Some((point, value))),
            Some(Item::Edge(edge)) => self.open(&edge).map(|()| None),
            None => Ok(None),
        }
    }

    fn read_ahead(&mut self) -> Result<()> {
        self.opened += 1;
        if self.opened.is_multiple_of(READ_AHEAD) && self.objects.store.profile().requests > 1 {
            let next = self.stack.iter().rev().take(READ_AHEAD);
            parallel::map(&*self.objects.store, next, |item| match item {
                Item::Edge(edge) => load(self.objects, edge).map(drop),
                Item::Chunk(..) => Ok(()),
            })?;
        }
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<(Point, Value)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let ready = if matches!(self.stack.last()?, Item::Edge(_)) { self.read_ahead() } else { Ok(()) };
            if let Some(outcome) = ready.and_then(|()| self.step()).transpose() {
                return Some(outcome);
            }
        }
    }
}

/// Calls `visit` once with each point that holds something else in one walk than in the other. Subtrees
/// that the two share are not loaded.
pub(crate) fn differences(mut old: Walk, mut new: Walk, mut visit: impl FnMut(Point)) -> Result<()> {
    loop {
        let order = match (old.stack.last(), new.stack.last()) {
            (None, None) => return Ok(()),
            (a, b) if a == b => {
                old.stack.pop();
                new.stack.pop();
                continue;
            }
            (Some(a), Some(b)) => a.turn().cmp(&b.turn()),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
        };
        let from_old = if order.is_le() { old.step()? } else { None };
        let from_new = if order.is_ge() { new.step()? } else { None };
        if let Some((point, _)) = from_old.or(from_new) {
            visit(point);
        }
    }
}
