//! A source whose values Python gives block by block.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use grid_introspect::array::driver::{ComputePermit, EncodedChunks};
use grid_introspect::codecs::Handle;
use grid_introspect::meta::{GridAxis, Run};
use grid_introspect::rechunk::source::{
    ArraySource, Dataset, DecodedBox, ElementForm, Fetched, Opening, Origin, ReadCosts, SourceGrid,
    SourceIdentity, SourceNode, SourceReader, Values, Visit,
};
use grid_introspect::rechunk::{Error, Result};
use grid_introspect::store::{Store, join_key};
use grid_introspect::{ArrayMetadata, ChunkGrid, Node, Place, Region};
use pyo3::prelude::*;

use crate::array::Input;
use crate::callback::call;
use crate::convert;

/// Nanoseconds for each byte. Nothing is known of the source, so it counts as an ordinary compressed one.
const BYTE_COST: f64 = 1.5;

/// The package's `Blocks`.
#[derive(FromPyObject)]
pub(crate) struct Blocks {
    /// For each axis, runs of an edge and a count.
    runs: Vec<Vec<(u64, u64)>>,
    /// What Python holds for each element of a block while it makes it.
    element_bytes: u64,
    read: Py<PyAny>,
}

/// A name for messages, and the blocks of each array by its path.
#[derive(FromPyObject)]
pub(crate) struct Sliced(String, HashMap<String, Blocks>);

impl Sliced {
    /// The nodes at `outline`, which holds only metadata, with these values.
    pub(crate) fn into_dataset(self, outline: &Place) -> Result<Dataset> {
        let Self(name, mut all_blocks) = self;
        let mut dataset = Dataset::of_node(&Node::open(outline.store.clone(), &outline.path)?)?;
        dataset.origin = Arc::new(PythonOrigin(join_key(&name, &outline.path)));
        for (path, node) in &mut dataset.nodes {
            if let ("", Ok(SourceNode::Group(root))) = (path.as_str(), &mut *node) {
                // As with `to_zarr`, a plain copy gets a summary.
                root.consolidate([]);
            }
            let Ok(SourceNode::Array(array)) = node else { continue };
            let (metadata, place) = (array.metadata().clone(), dataset.origin.describe(path));
            let blocks = all_blocks.remove(&join_key(&outline.path, path));
            let blocks = blocks.ok_or_else(|| Error::Invalid(format!("{place} has no values; rename it")))?;
            let axis = |(&length, runs): (&u64, &Vec<(u64, u64)>)| match runs[..] {
                [(edge, _)] => GridAxis::uniform(length, edge),
                _ => GridAxis::listed(length, runs.iter().map(|&(edge, count)| Run::new(edge, count))),
            };
            let axes = metadata.shape().iter().zip(&blocks.runs).map(axis);
            let grid = ChunkGrid::from_axes(axes.collect::<std::result::Result<Vec<_>, _>>()?)?;
            let (element_bytes, read) = (blocks.element_bytes, Arc::new(blocks.read));
            *array = Arc::new(PythonArray { metadata, place, grid, element_bytes, read });
        }
        Ok(dataset)
    }
}

#[derive(Debug)]
struct PythonOrigin(String);

impl Origin for PythonOrigin {
    fn describe(&self, path: &str) -> String {
        join_key(&self.0, path)
    }

    /// Only the caller can know whether two runs have the same values, so the package always names a version.
    fn identity(&self, named_version: Option<&str>) -> Result<SourceIdentity> {
        let version = named_version.ok_or_else(|| Error::Invalid(format!("{} needs a version", self.0)))?;
        Ok(SourceIdentity { place: self.0.clone(), version: Some(version.to_owned()) })
    }

    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    fn places(&self) -> Vec<(Arc<dyn Store>, String)> {
        Vec::new()
    }
}

#[derive(Debug, Clone)]
struct PythonArray {
    metadata: ArrayMetadata,
    place: String,
    grid: ChunkGrid,
    element_bytes: u64,
    read: Arc<Py<PyAny>>,
}

impl ArraySource for PythonArray {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.place.clone()
    }

    fn grid(&self) -> SourceGrid {
        SourceGrid::whole(self.grid.clone())
    }

    fn costs(&self) -> ReadCosts {
        let chunk_bytes =
            self.grid.max_chunk_shape().into_iter().fold(self.element_bytes, u64::saturating_mul);
        ReadCosts { chunk_bytes, byte_cost: BYTE_COST, ..ReadCosts::default() }
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        Ok(Box::new(Reader { array: self.clone(), opening: opening.clone() }))
    }
}

struct Reader {
    array: PythonArray,
    opening: Opening,
}

impl Reader {
    /// Asks Python for a box, and gives the bytes that it had.
    fn visit_block(&self, region: &Region, visit: &mut Visit<'_>) -> Result<u64> {
        let Self { array, opening } = self;
        opening.check_stop()?;
        let block = call(|py| array.read.bind(py).call1((convert::sides(region),))?.extract::<Input>());
        let block = block.map_err(|raised| Error::Source(Box::new(raised)))?;
        let (mut handles, mut heap) = (Vec::new(), Vec::new());
        let elements = match &block {
            Input::Packed(memory) => memory.bytes(),
            Input::Items(items) => {
                let length: u64 = items.iter().map(|item| item.len() as u64).sum();
                if opening.chunk_limit.is_some_and(|limit| length > limit) {
                    return Err(opening.too_long(&array.place));
                }
                handles.extend(items.iter().flat_map(|item| Handle::push(&mut heap, item)));
                &handles[..]
            }
        };
        // The engine copies by these sizes without looking again.
        let form = ElementForm::of(&array.metadata);
        if form.is_variable != matches!(block, Input::Items(_))
            || elements.len() as u128 != region.element_count() * form.size() as u128
        {
            return Err(Error::Invalid(format!(
                "{}: block {region} doesn't have the array's type",
                array.place
            )));
        }
        let (shape, start) = (region.shape(), vec![0; region.len()]);
        let values = Values { elements, heap: &heap, shape: &shape, start: &start };
        visit(&DecodedBox { region, values: Some(values) })?;
        Ok((elements.len() + heap.len()) as u64)
    }
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        _: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let region: Region = region.iter().cloned().collect();
        let chunks = self.array.grid.chunk_ranges(&region).iter().map(|side| side.end - side.start).product();
        // The permit keeps Python's work to `threads` blocks at a time.
        Ok(Fetched { chunks, bytes: permit.compute(|_| self.visit_block(&region, visit))? })
    }

    /// The version that the origin was given stands for all values.
    fn version(&self, _: &[Range<u64>]) -> u64 {
        0
    }
}
