//! Regular and rectilinear chunk grids.

use std::ops::Range;

use crate::error::{invalid, unsupported};
use crate::json::{self, Value, json};
use crate::limits::MAX_RANK;
use crate::region::product;
use crate::{ChunkCoord, ElementCoord, Error, GridAxis, Region, Result, Run};

/// How a grid is declared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GridKind {
    /// One chunk shape.
    Regular,
    /// Edges for each axis.
    Rectilinear,
}

/// An array's shape, and how it is cut into chunks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ChunkGrid {
    kind: GridKind,
    shape: Vec<u64>,
    axes: Vec<GridAxis>,
}

impl ChunkGrid {
    /// A regular grid.
    ///
    /// # Errors
    /// If the ranks differ, an edge is 0, or a [limit](crate::limits) is passed.
    pub fn regular(shape: &[u64], chunk_shape: &[u64]) -> Result<Self> {
        check_ranks("the chunk shape", chunk_shape.len(), shape)?;
        let axes = shape.iter().zip(chunk_shape).map(|(&length, &edge)| GridAxis::uniform(length, edge));
        Self::new(GridKind::Regular, axes.collect::<Result<_>>()?)
    }

    /// A rectilinear grid. It stays rectilinear even if a regular one could describe it.
    ///
    /// # Errors
    /// If there are more than [`MAX_RANK`] axes.
    pub fn rectilinear(axes: impl IntoIterator<Item = GridAxis>) -> Result<Self> {
        Self::new(GridKind::Rectilinear, axes.into_iter().collect())
    }

    /// A regular grid if an edge repeats on every axis, else a rectilinear one.
    ///
    /// # Errors
    /// If there are more than [`MAX_RANK`] axes.
    pub fn from_axes(axes: impl IntoIterator<Item = GridAxis>) -> Result<Self> {
        let axes: Vec<_> = axes.into_iter().collect();
        let is_regular = axes.iter().all(|axis| axis.uniform_edge().is_some());
        Self::new(if is_regular { GridKind::Regular } else { GridKind::Rectilinear }, axes)
    }

    pub(crate) fn new(kind: GridKind, axes: Vec<GridAxis>) -> Result<Self> {
        if axes.len() > MAX_RANK {
            return Err(Error::Limit(format!("{} axes pass the limit of {MAX_RANK}", axes.len())));
        }
        Ok(Self { kind, shape: axes.iter().map(GridAxis::length).collect(), axes })
    }

    /// How it is declared.
    pub fn kind(&self) -> GridKind {
        self.kind
    }

    /// The array's shape.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Its axes.
    pub fn axes(&self) -> &[GridAxis] {
        &self.axes
    }

    /// The declared shape of every chunk of a regular grid; `None` for a rectilinear one.
    pub fn chunk_shape(&self) -> Option<Vec<u64>> {
        (self.kind == GridKind::Regular).then(|| self.max_chunk_shape())
    }

    /// The longest declared edge on each axis.
    pub fn max_chunk_shape(&self) -> Vec<u64> {
        self.axes.iter().map(GridAxis::max_edge).collect()
    }

    /// The number of chunks along each axis.
    pub fn chunk_counts(&self) -> Vec<u64> {
        self.axes.iter().map(GridAxis::chunk_count).collect()
    }

    /// The number of chunks, saturating.
    pub fn chunk_count(&self) -> u128 {
        product(self.chunk_counts())
    }

    /// The chunk that holds an element; `None` outside the array.
    pub fn chunk_of(&self, element: &ElementCoord) -> Option<ChunkCoord> {
        self.per_axis(element, GridAxis::chunk_of)
    }

    /// The elements of the array in a chunk; `None` outside the grid.
    pub fn chunk_region(&self, chunk: &ChunkCoord) -> Option<Region> {
        self.per_axis(chunk, GridAxis::span)
    }

    /// The elements that a chunk is stored with, overhang included; `None` if it isn't declared.
    pub fn declared_chunk_region(&self, chunk: &ChunkCoord) -> Option<Region> {
        self.per_axis(chunk, GridAxis::declared_span)
    }

    /// On each axis, the indices of the chunks that overlap `region`.
    pub fn chunk_ranges(&self, region: &Region) -> Vec<Range<u64>> {
        self.axes.iter().zip(region.iter()).map(|(axis, side)| axis.chunks_in(side.clone())).collect()
    }

    /// The chunks that overlap `region`, in C order.
    pub fn chunks_in(&self, region: &Region) -> impl Iterator<Item = ChunkCoord> + Send + use<> {
        ChunkCoord::walk(self.chunk_ranges(region))
    }

    fn per_axis<T, C: FromIterator<T>>(
        &self,
        at: &[u64],
        ask: impl Fn(&GridAxis, u64) -> Option<T>,
    ) -> Option<C> {
        if at.len() != self.axes.len() {
            return None;
        }
        self.axes.iter().zip(at).map(|(axis, &index)| ask(axis, index)).collect()
    }

    pub(crate) fn from_json(value: &Value, shape: &[u64], inner: Option<&[u64]>) -> Result<Self> {
        let (name, mut configuration) = json::extension(value, "`chunk_grid`")?;
        let listed = |edges: &[Value]| {
            check_ranks("`chunk_shapes`", edges.len(), shape)?;
            let axes = shape.iter().zip(edges).map(|(&length, edges)| axis_from_json(length, edges));
            Self::new(GridKind::Rectilinear, axes.collect::<Result<_>>()?)
        };
        match name.as_str() {
            "regular" => match json::take(&mut configuration, "chunk_shape")? {
                // zarr-python 3.2 gave this name to grids with some regular axes, and still reads it.
                Value::Array(edges)
                    if edges.iter().any(Value::is_array) && edges.iter().any(Value::is_u64) =>
                {
                    listed(&edges)
                }
                edges => Self::regular_from_json(shape, edges, "chunk_shape", inner),
            },
            "rectilinear" => {
                let kind = json::take(&mut configuration, "kind")?;
                if kind != "inline" {
                    return Err(unsupported!(
                        "rectilinear grids of kind {} are not supported",
                        json::quote(&kind)
                    ));
                }
                let edges = json::take(&mut configuration, "chunk_shapes")?;
                listed(edges.as_array().ok_or_else(|| invalid!("`chunk_shapes` must be a list"))?)
            }
            _ => Err(unsupported!(
                "the chunk grid {name:?} is not supported; zgrid reads regular and rectilinear"
            )),
        }
    }

    /// Reads the edges in `member`. `inner` is the shape of the chunks in a shard, if there are shards.
    ///
    /// Older zarr-python stored an edge of 0 or `false` for an empty axis, and `true` for 1. An empty axis
    /// gets the least edge that it can have, as in zarr-python. On any other, 0 is refused.
    pub(crate) fn regular_from_json(
        shape: &[u64],
        mut edges: Value,
        member: &str,
        inner: Option<&[u64]>,
    ) -> Result<Self> {
        for (axis, edge) in edges.as_array_mut().into_iter().flatten().enumerate() {
            if *edge == true {
                *edge = json!(1);
            } else if (*edge == 0 || *edge == false) && shape.get(axis) == Some(&0) {
                *edge = json!(inner.and_then(|inner| inner.get(axis)).unwrap_or(&1));
            }
        }
        Self::regular(shape, &json::integers(&edges, member)?)
    }

    pub(crate) fn to_json(&self) -> Value {
        if let Some(shape) = self.chunk_shape() {
            return json!({"name": "regular", "configuration": {"chunk_shape": shape}});
        }
        let run = |run: Run| if run.count == 1 { json!(run.edge) } else { json!([run.edge, run.count]) };
        let axis = |axis: &GridAxis| match axis.uniform_edge() {
            Some(edge) => json!(edge),
            None => axis.declared_sizes().into_iter().map(run).collect(),
        };
        let edges: Value = self.axes.iter().map(axis).collect();
        json!({"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": edges}})
    }
}

fn axis_from_json(length: u64, edges: &Value) -> Result<GridAxis> {
    if let Some(edge) = edges.as_u64() {
        return GridAxis::uniform(length, edge);
    }
    // zarr-python has stored edges such as 4.0.
    let is_whole = |edge: &f64| edge.fract() == 0.0 && (1.0..1e15).contains(edge);
    let whole = |edge: &Value| edge.as_u64().or(edge.as_f64().filter(is_whole).map(|edge| edge as u64));
    let run = |item: &Value| match item.as_array().map(Vec::as_slice) {
        Some([edge, count]) => Some(Run::new(whole(edge)?, count.as_u64()?)),
        _ => Some(Run::new(whole(item)?, 1)),
    };
    let runs = edges.as_array().and_then(|items| items.iter().map(run).collect::<Option<Vec<_>>>());
    let problem =
        || invalid!("{} is not an edge, or a list of edges and [edge, count] pairs", json::quote(edges));
    GridAxis::listed(length, runs.ok_or_else(problem)?)
}

pub(crate) fn check_ranks(what: &str, rank: usize, shape: &[u64]) -> Result<()> {
    if rank == shape.len() {
        return Ok(());
    }
    Err(invalid!("{what} has {rank} entries, but the array has {} axes; give one for each", shape.len()))
}
