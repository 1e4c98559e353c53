//! One array's chunks: its tree, where the array lies in that, and the edits not yet in it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use zarr_array::store::join_key;
use zarr_meta::{ArrayMetadata, ChunkCoord, ChunkGrid, NodeMetadata, ZarrFormat, json};

use crate::Result;
use crate::error::invalid;
use crate::id::Id;
use crate::objects::{Objects, Value};
use crate::tree::{self, Bounds, Edge, Point, Walk};
use crate::wire::{Decoded, Decoder, Encoder};

/// No chunk outside the array's grid is ever in view, in the tree or among the edits.
#[derive(Debug, Clone)]
pub(crate) struct Manifest {
    /// Stays through writes, shifts and resizes: for as long as a value means the same elements.
    pub(crate) id: Id,
    pub(crate) format: ZarrFormat,
    /// The point of the array's first chunk.
    pub(crate) origin: Point,
    /// The elements that all shifts so far add up to, wrapping.
    pub(crate) moved: Point,
    pub(crate) root: Option<Edge>,
    edits: BTreeMap<Point, Option<Value>>,
    edit_bytes: usize,
    /// Parsed on first use.
    pub(crate) metadata: OnceLock<Arc<ArrayMetadata>>,
}

/// The version of Zarr in which a document of this name describes an array.
pub(crate) fn document_format(name: &str) -> Option<ZarrFormat> {
    [ZarrFormat::V3, ZarrFormat::V2].into_iter().find(|&format| document_name(format) == name)
}

pub(crate) fn document_name(format: ZarrFormat) -> &'static str {
    if format == ZarrFormat::V2 { ".zarray" } else { "zarr.json" }
}

pub(crate) fn parse_array(format: ZarrFormat, document: &[u8]) -> zarr_meta::Result<Option<ArrayMetadata>> {
    let document = json::parse(document)?;
    let node = match format {
        ZarrFormat::V2 => NodeMetadata::from_v2_json(true, document, None)?,
        _ => NodeMetadata::from_v3_json(document)?,
    };
    Ok(if let NodeMetadata::Array(array) = node { Some(array) } else { None })
}

impl Manifest {
    pub(crate) fn new(metadata: Arc<ArrayMetadata>) -> Result<Self> {
        let zero: Point = metadata.shape().iter().map(|_| 0).collect();
        Ok(Self {
            id: Id::random()?,
            format: metadata.format(),
            origin: zero.clone(),
            moved: zero,
            root: None,
            edits: BTreeMap::new(),
            edit_bytes: 0,
            metadata: metadata.into(),
        })
    }

    pub(crate) fn document_key(&self, path: &str) -> String {
        join_key(path, document_name(self.format))
    }

    /// The point of a chunk of the grid.
    pub(crate) fn point(&self, chunk: &[u64]) -> Point {
        self.origin.iter().zip(chunk).map(|(origin, &index)| origin.wrapping_add_unsigned(index)).collect()
    }

    /// The chunk at a point that is in view.
    pub(crate) fn chunk(&self, point: &Point) -> ChunkCoord {
        point.iter().zip(self.origin.iter()).map(|(at, &origin)| at.abs_diff(origin)).collect()
    }

    /// The points of the grid's chunks; `None` if it has none.
    pub(crate) fn bounds(&self, grid: &ChunkGrid) -> Option<Bounds> {
        let last: Option<Vec<_>> = grid.axes().iter().map(|axis| axis.chunk_count().checked_sub(1)).collect();
        Bounds::new(self.origin.clone(), self.point(&last?))
    }

    /// Whether the tree has the grid's axes, and shows nothing outside it.
    pub(crate) fn fits(&self, grid: &ChunkGrid) -> bool {
        let is_inside = |root: &Edge| self.bounds(grid).is_some_and(|all| all.encloses(&root.clip));
        grid.shape().len() == self.origin.len() && self.root.as_ref().is_none_or(is_inside)
    }

    pub(crate) fn everywhere(&self) -> Bounds {
        Bounds::everything(self.origin.len())
    }

    /// The edit at a point, if there is one.
    pub(crate) fn edit(&self, point: &Point) -> Option<Option<Value>> {
        self.edits.get(point).cloned()
    }

    pub(crate) fn get(&self, objects: &Objects, point: &Point) -> Result<Option<Value>> {
        match (self.edit(point), &self.root) {
            (None, Some(root)) => tree::get(objects, root, point),
            (edit, _) => Ok(edit.flatten()),
        }
    }

    /// The chunks in a window, in no set order.
    pub(crate) fn chunks<'a>(
        &'a self,
        objects: &'a Objects,
        window: &'a Bounds,
    ) -> impl Iterator<Item = Result<(Point, Value)>> + 'a {
        // In Z-order, a box lies between its two corners.
        let edited = self.edits.range(&window.low..=&window.high).filter(|(point, _)| window.contains(point));
        let stored = Walk::new(objects, self.root.as_ref(), window);
        (edited.filter_map(|(point, value)| Some(Ok((point.clone(), value.clone()?)))))
            .chain(stored.filter(|chunk| !matches!(chunk, Ok((point, _)) if self.edits.contains_key(point))))
    }

    pub(crate) fn has_chunk_in(&self, objects: &Objects, window: Option<Bounds>) -> Result<bool> {
        let first = window.and_then(|window| self.chunks(objects, &window).next());
        Ok(first.transpose()?.is_some())
    }

    pub(crate) fn set(&mut self, point: Point, value: Option<Value>) {
        if value.is_none() && !self.root.as_ref().is_some_and(|root| root.clip.contains(&point)) {
            self.edits.remove(&point);
            return;
        }
        // Map nodes are half full at worst. Replaced edits stay counted, which only brings a spill forward.
        self.edit_bytes += 2 * tree::chunk_memory(&point, value.as_ref());
        self.edits.insert(point, value);
    }

    /// As [`set`](Self::set), spilling once the edits take more than `budget`.
    pub(crate) fn set_within(
        &mut self,
        objects: &Objects,
        budget: usize,
        point: Point,
        value: Option<Value>,
    ) -> Result<()> {
        self.set(point, value);
        if self.edit_bytes > budget { self.spill(objects) } else { Ok(()) }
    }

    /// Deletes the chunks in a window, one by one.
    pub(crate) fn clear(&mut self, objects: &Objects, budget: usize, window: &Bounds) -> Result<()> {
        let edited = self.edits.range(&window.low..=&window.high).map(|(point, _)| point);
        let edited: Vec<_> = edited.filter(|point| window.contains(point)).cloned().collect();
        edited.into_iter().for_each(|point| self.set(point, None));
        Walk::new(objects, self.root.as_ref(), window)
            .try_for_each(|chunk| self.set_within(objects, budget, chunk?.0, None))
    }

    pub(crate) fn edit_bytes(&self) -> usize {
        self.edit_bytes
    }

    /// Moves the edits into the tree. A failure leaves them where they are.
    pub(crate) fn spill(&mut self, objects: &Objects) -> Result<()> {
        let edits: Vec<_> = self.edits.iter().map(|(point, value)| (point, value.as_ref())).collect();
        self.root = tree::rewrite(objects, self.root.as_ref(), &edits)?;
        (self.edits, self.edit_bytes) = Default::default();
        Ok(())
    }

    /// Drops all that lies outside `kept`.
    pub(crate) fn clip(&mut self, kept: Option<&Bounds>) {
        self.root = self.root.as_ref().zip(kept).and_then(|(root, kept)| root.clipped(kept));
        self.edits.retain(|point, _| kept.is_some_and(|kept| kept.contains(point)));
    }

    /// Gives the array another grid, with each chunk `offsets` further on in it.
    pub(crate) fn relocate(&mut self, metadata: Arc<ArrayMetadata>, offsets: &[i64]) -> Result<()> {
        let grid = metadata.layout().write_grid();
        let origin = self.origin.iter().zip(offsets).zip(grid.axes()).map(|((origin, &offset), axis)| {
            origin
                .checked_sub(offset)
                .filter(|origin| origin.checked_add_unsigned(axis.chunk_count()).is_some())
        });
        self.origin = origin.collect::<Option<_>>().ok_or_else(|| {
            invalid!(
                "the array would reach more than 2^63 chunks from where it began; copy it to a new array"
            )
        })?;
        self.clip(self.bounds(grid).as_ref());
        self.metadata = metadata.into();
        Ok(())
    }

    /// The edits must have been spilled.
    pub(crate) fn encode(&self, to: &mut Encoder) {
        to.id(self.id);
        to.uint(self.origin.len() as u64);
        self.origin.encode(to);
        self.moved.encode(to);
        to.option(self.root.as_ref(), |to, root| root.encode(to));
        to.no_extras();
    }

    pub(crate) fn decode(from: &mut Decoder, format: ZarrFormat) -> Decoded<Self> {
        let (id, rank) = (from.id()?, from.rank()?);
        let manifest = Self {
            id,
            format,
            origin: Point::decode(from, rank)?,
            moved: Point::decode(from, rank)?,
            root: from.option(|from| Edge::decode(from, rank))?,
            edits: BTreeMap::new(),
            edit_bytes: 0,
            metadata: OnceLock::new(),
        };
        from.skip_extras().map(|()| manifest)
    }
}
