//! The questions about a chunk grid.

use grid_introspect::meta::json;
use grid_introspect::rechunk::ChunkSpec;
use grid_introspect::{ArrayMetadata, ChunkGrid, ChunkLayout, DataType, GridAxis, NodeMetadata, Region, Run};
use pyo3::prelude::*;

use crate::convert::{self, PerAxis, Sides};
use crate::error::{Failure, Result};

#[pyclass(frozen, eq, module = "zgrid._native")]
#[derive(PartialEq)]
pub(crate) struct Layout(pub(crate) ChunkLayout);

impl Layout {
    fn grid(&self, of_writes: bool) -> &ChunkGrid {
        if of_writes { self.0.write_grid() } else { self.0.read_grid() }
    }
}

#[pymethods]
impl Layout {
    #[new]
    fn new(shape: Vec<u64>, chunks: PerAxis<String>, shards: Option<PerAxis<String>>) -> Result<Self> {
        let unchunked =
            ArrayMetadata::new(ChunkGrid::regular(&shape, &vec![1; shape.len()])?, DataType::UInt8)?;
        let (chunks, shards) = (chunks.chunks()?, shards.map(PerAxis::chunks).transpose()?);
        Ok(Self(ChunkSpec::layout_for(&unchunked, &Region::whole(&shape), Some(&chunks), shards.as_ref())?))
    }

    /// From the text of an array's `zarr.json`.
    #[staticmethod]
    fn from_metadata(document: &str) -> Result<Self> {
        match NodeMetadata::from_v3_json(json::parse(document.as_bytes())?)? {
            NodeMetadata::Array(array) => Ok(Self(array.layout().clone())),
            NodeMetadata::Group(_) => Err(Failure::invalid("a group has no chunks; name one of its arrays")),
        }
    }

    fn shape(&self) -> Vec<u64> {
        self.0.shape().to_vec()
    }

    fn is_regular(&self) -> bool {
        self.0.is_regular()
    }

    fn is_sharded(&self) -> bool {
        self.0.is_sharded()
    }

    fn chunks(&self) -> Option<Vec<u64>> {
        self.0.chunks()
    }

    fn shards(&self) -> Option<Vec<u64>> {
        self.0.shards()
    }

    fn counts(&self, of_writes: bool) -> Vec<u64> {
        self.grid(of_writes).chunk_counts()
    }

    /// For each axis, pairs of an edge and a count.
    fn runs(&self, of_writes: bool, declared: bool) -> Vec<Vec<(u64, u64)>> {
        let sizes = if declared { GridAxis::declared_sizes } else { GridAxis::sizes };
        let pairs = |runs: Vec<Run>| runs.iter().map(|run| (run.edge, run.count)).collect();
        self.grid(of_writes).axes().iter().map(sizes).map(pairs).collect()
    }

    /// The chunk of each of these indices along an axis.
    fn chunks_of(&self, of_writes: bool, axis: usize, elements: Vec<u64>) -> Option<Vec<u64>> {
        let axis = self.grid(of_writes).axes().get(axis)?;
        elements.into_iter().map(|element| axis.chunk_of(element)).collect()
    }

    fn chunk_region(&self, of_writes: bool, chunk: Vec<u64>) -> Option<Sides> {
        self.grid(of_writes).chunk_region(&chunk.into()).map(|region| convert::sides(&region))
    }

    /// The first pairs of regions that touch the same stored object.
    fn collisions(&self, py: Python<'_>, regions: Vec<Sides>, most: usize) -> Result<Vec<(usize, usize)>> {
        py.detach(|| {
            let alignment = self.0.check_writes(regions.into_iter().map(convert::region))?;
            Ok(alignment.collisions().take(most).map(|collision| collision.regions).collect())
        })
    }

    /// Whether one writer for each chunk of `writers` would have its stored objects to itself.
    fn suits(&self, writers: &Self) -> Result<bool> {
        Ok(self.0.misaligned_cuts(writers.0.write_grid())?.next().is_none())
    }
}
