//! Chunks and shards together: every question about how an array is laid out.

use crate::error::invalid;
use crate::grid::check_ranks;
use crate::{ChunkGrid, GridKind, Result, Run};

/// How an array is cut into the chunks that are read, and the objects that are written.
///
/// Without shards the two grids are the same. With shards, the write grid is that of the shards, regular
/// or rectilinear, and the read grid is that of the inner chunks, which is always regular. Every question
/// has an answer in all four configurations, and an array made from a layout has the very same declaration.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ChunkLayout {
    write: ChunkGrid,
    inner: Option<ChunkGrid>,
}

impl From<ChunkGrid> for ChunkLayout {
    fn from(grid: ChunkGrid) -> Self {
        Self::unsharded(grid)
    }
}

impl ChunkLayout {
    /// Each chunk is an object of its own.
    pub fn unsharded(chunks: ChunkGrid) -> Self {
        Self { write: chunks, inner: None }
    }

    /// Shards on a grid, each holding chunks of one shape.
    ///
    /// # Errors
    /// If `chunk_shape` doesn't divide every shard.
    pub fn sharded(shards: ChunkGrid, chunk_shape: &[u64]) -> Result<Self> {
        let inner = ChunkGrid::regular(shards.shape(), chunk_shape)?;
        for (i, (axis, &chunk)) in shards.axes().iter().zip(chunk_shape).enumerate() {
            if let Some(edge) = axis.edges().find(|edge| edge % chunk != 0) {
                return Err(invalid!(
                    "on axis {i} the shard edge {edge} is not a multiple of the chunk edge {chunk}; {} would be",
                    edge.next_multiple_of(chunk)
                ));
            }
        }
        Ok(Self { write: shards, inner: Some(inner) })
    }

    /// The array's shape.
    pub fn shape(&self) -> &[u64] {
        self.write.shape()
    }

    /// How the stored objects' grid is declared.
    pub fn kind(&self) -> GridKind {
        self.write.kind()
    }

    /// Whether the stored objects lie on a regular grid.
    pub fn is_regular(&self) -> bool {
        self.kind() == GridKind::Regular
    }

    /// Whether objects are shards, even of one chunk each.
    pub fn is_sharded(&self) -> bool {
        self.inner.is_some()
    }

    /// The grid of the smallest pieces that can be read: inner chunks, if there are shards.
    pub fn read_grid(&self) -> &ChunkGrid {
        self.inner.as_ref().unwrap_or(&self.write)
    }

    /// The grid of the stored objects: shards, if there are any.
    pub fn write_grid(&self) -> &ChunkGrid {
        &self.write
    }

    /// The declared chunk shape; the inner one under shards of either kind. `None` for an unsharded
    /// rectilinear grid, which has no single shape.
    pub fn chunks(&self) -> Option<Vec<u64>> {
        self.read_grid().chunk_shape()
    }

    /// The declared shard shape. `None` without shards, or if they are rectilinear.
    pub fn shards(&self) -> Option<Vec<u64>> {
        self.write.chunk_shape().filter(|_| self.is_sharded())
    }

    /// For each axis, the chunk sizes clipped to the array.
    pub fn read_chunk_sizes(&self) -> Vec<Vec<Run>> {
        self.read_grid().axes().iter().map(|axis| axis.sizes()).collect()
    }

    /// For each axis, the object sizes clipped to the array.
    pub fn write_chunk_sizes(&self) -> Vec<Vec<Run>> {
        self.write.axes().iter().map(|axis| axis.sizes()).collect()
    }

    /// For each axis, the chunk sizes as declared.
    pub fn declared_read_chunk_sizes(&self) -> Vec<Vec<Run>> {
        self.read_grid().axes().iter().map(|axis| axis.declared_sizes()).collect()
    }

    /// For each axis, the object sizes as declared.
    pub fn declared_write_chunk_sizes(&self) -> Vec<Vec<Run>> {
        self.write.axes().iter().map(|axis| axis.declared_sizes()).collect()
    }

    /// The same declaration on another shape. Listed edges are all kept; where they fall short they gain
    /// one edge for the gap, rounded up to whole inner chunks.
    ///
    /// # Errors
    /// If the rank differs, or a length passes its [limit](crate::limits).
    pub fn resized(&self, shape: &[u64]) -> Result<Self> {
        check_ranks("the new shape", shape.len(), self.shape())?;
        let inner = self.inner.as_ref().map(ChunkGrid::max_chunk_shape);
        let axes = self.write.axes().iter().enumerate();
        let axes = axes.map(|(i, axis)| axis.resized(shape[i], inner.as_ref().map_or(1, |inner| inner[i])));
        Self::new(ChunkGrid::new(self.kind(), axes.collect::<Result<_>>()?)?, inner.as_deref())
    }

    pub(crate) fn new(write: ChunkGrid, inner: Option<&[u64]>) -> Result<Self> {
        match inner {
            Some(inner) => Self::sharded(write, inner),
            None => Ok(Self::unsharded(write)),
        }
    }
}
