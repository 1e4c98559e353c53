//! Applying a [`ChunkSpec`] to an array, or to all the arrays of a group.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use zarr_meta::{ArrayMetadata, ChunkGrid, ChunkLayout, GridAxis, Region, text};

use super::guess::guess_chunk_shape;
use super::{AxisChunks, ChunkSpec, Form};
use crate::{Error, Result};

/// rechunkit's default: large enough to amortise a request, and small enough for a core's cache.
const AUTO_CHUNK_BYTES: u64 = 1 << 21;
/// Few objects, each still cheap to write again.
const AUTO_SHARD_BYTES: u64 = 1 << 28;
/// The length that `auto` plans for on an axis that appends will lengthen: some years of days, or weeks of hours.
const GROWN_LENGTH: u64 = 1024;
/// A guess at one element of text: a short label and its length.
const VARIABLE_ITEM_BYTES: usize = 32;

/// An array of a group: its path, its metadata, and the part of it that the target holds.
type Member<'a> = (&'a str, &'a ArrayMetadata, &'a Region);

impl ChunkSpec {
    /// The grid that it means for an array, without shards.
    ///
    /// # Errors
    /// If it has another rank, names a dimension that the array lacks, or lists too few edges.
    pub fn grid_for(&self, array: &ArrayMetadata) -> Result<ChunkGrid> {
        let layout = target_layout(array, &Region::whole(array.shape()), Some(self), None)?;
        Ok(layout.write_grid().clone())
    }

    /// The layout that a rechunk gives to a copy of `region` of one array.
    ///
    /// # Errors
    /// If `chunks` or `shards` doesn't suit the array.
    #[doc(hidden)]
    pub fn layout_for(
        source: &ArrayMetadata,
        region: &Region,
        chunks: Option<&Self>,
        shards: Option<&Self>,
    ) -> Result<ChunkLayout> {
        target_layout(source, region, chunks, shards)
    }
}

/// The layout of a copy of `region` of one array. It gets exactly what is asked for, or an error.
pub(crate) fn target_layout(
    source: &ArrayMetadata,
    region: &Region,
    chunks: Option<&ChunkSpec>,
    shards: Option<&ChunkSpec>,
) -> Result<ChunkLayout> {
    Ok(layouts(&[("", source, region)], chunks, shards, false, None)?.remove(0))
}

/// The layouts of copies of a group's arrays, in order.
///
/// One request serves arrays of many shapes. So chunks are clipped to small arrays, and a positional
/// request reaches the arrays of other ranks through the dimension names that they share.
#[cfg(any(feature = "engine", test))]
pub(crate) fn target_layouts(
    arrays: &[Member<'_>],
    chunks: Option<&ChunkSpec>,
    shards: Option<&ChunkSpec>,
    growing: Option<&str>,
) -> Result<Vec<ChunkLayout>> {
    layouts(arrays, chunks, shards, true, growing)
}

fn layouts(
    arrays: &[Member<'_>],
    chunks: Option<&ChunkSpec>,
    shards: Option<&ChunkSpec>,
    in_group: bool,
    growing: Option<&str>,
) -> Result<Vec<ChunkLayout>> {
    let keep = ChunkSpec(Form::Named(Vec::new()));
    let chunks = Request::new(chunks.unwrap_or(&keep), "chunks", arrays, in_group)?;
    let shards = shards.map(|spec| Request::new(spec, "shards", arrays, in_group)).transpose()?;
    let layout = |&(path, source, region): &Member<'_>| {
        Target { source, region, in_group, growing }.layout(&chunks, shards.as_ref()).map_err(|error| {
            match in_group {
                true => Error::Invalid(format!("array {path:?}: {error}")),
                false => error,
            }
        })
    };
    arrays.iter().map(layout).collect()
}

/// A specification that has been checked against the arrays that it is for.
struct Request<'a> {
    form: &'a Form,
    by_name: BTreeMap<&'a str, &'a AxisChunks>,
}

impl<'a> Request<'a> {
    fn new(spec: &'a ChunkSpec, what: &str, arrays: &[Member<'a>], in_group: bool) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        let problem = |problem: String| Err(Error::Invalid(format!("the {what} {problem}")));
        match &spec.0 {
            Form::Auto(_) => {}
            Form::Named(axes) => {
                let known = arrays.iter().flat_map(|array| array.1.dimension_names()).flatten().collect();
                for (name, axis) in axes {
                    if by_name.insert(name.as_str(), axis).is_some() {
                        return problem(format!("name the dimension {name:?} twice; give it once"));
                    }
                    if let Some(cure) = cure_for_unknown(name, &known) {
                        let lack = if in_group { "no array has" } else { "the array doesn't have" };
                        return problem(format!("name the dimension {name:?}, which {lack}; {cure}"));
                    }
                }
            }
            Form::Positional(axes) => {
                let ranks: BTreeSet<_> = arrays.iter().map(|array| array.1.shape().len()).collect();
                if let Some(highest) = ranks.last().filter(|_| !ranks.contains(&axes.len())) {
                    let (rank, array) = (axes.len(), if in_group { "largest array" } else { "array" });
                    return problem(format!(
                        "are for {rank}-dimensional arrays, but the {array} is {highest}-dimensional; give an \
                         entry for each axis, separated by commas, or name the dimensions as in time=720"
                    ));
                }
                // Where arrays order their dimensions differently, the largest one speaks for the group.
                let mut fitting: Vec<_> = arrays.iter().filter(|array| array.2.len() == axes.len()).collect();
                fitting.sort_by_key(|array| array.2.element_count());
                for (_, array, _) in fitting {
                    let named = array.dimension_names().into_iter().zip(axes);
                    by_name.extend(named.filter_map(|(name, axis)| Some((name?, axis))));
                }
            }
        }
        Ok(Self { form: &spec.0, by_name })
    }

    fn axes(&self, array: &ArrayMetadata) -> Vec<&'a AxisChunks> {
        let named = |name: Option<&str>| self.by_name.get(name?).copied();
        match self.form {
            Form::Auto(_) => vec![&AxisChunks::Auto; array.shape().len()],
            Form::Positional(axes) if axes.len() == array.shape().len() => axes.iter().collect(),
            _ => array.dimension_names().into_iter().map(|n| named(n).unwrap_or(&AxisChunks::Keep)).collect(),
        }
    }

    fn auto_bytes(&self) -> Option<u64> {
        if let Form::Auto(bytes) = self.form { *bytes } else { None }
    }
}

fn cure_for_unknown(name: &str, known: &BTreeSet<&str>) -> Option<String> {
    Some(match text::closest(name, known.iter().copied()) {
        _ if known.contains(name) => return None,
        Some(meant) => format!("did you mean {meant:?}?"),
        None if known.is_empty() => "no axis has a name, so give an edge for each, as in 720,16,32".into(),
        None => format!("the dimensions are {:?}", known.iter().take(20).collect::<Vec<_>>()),
    })
}

struct Target<'a> {
    source: &'a ArrayMetadata,
    region: &'a Region,
    in_group: bool,
    /// The dimension that appends will lengthen.
    growing: Option<&'a str>,
}

impl Target<'_> {
    fn layout(&self, chunks: &Request<'_>, shards: Option<&Request<'_>>) -> Result<ChunkLayout> {
        let (layout, asked) = (self.source.layout(), chunks.axes(self.source));
        let mut axes = self.each_axis(&asked, |i, asked| self.chunk_axis(i, asked))?;
        self.guess(
            &mut axes,
            &asked,
            &vec![1; asked.len()],
            chunks.auto_bytes().unwrap_or(AUTO_CHUNK_BYTES),
        )?;
        let is_kept = |asked: &[&AxisChunks]| asked.iter().all(|axis| **axis == AxisChunks::Keep);
        // Shards of one chunk would gain nothing for the arrays of a group that the request doesn't mention.
        let wanted = |asked: &[&AxisChunks]| {
            !asked.is_empty() && (!self.in_group || layout.is_sharded() || !is_kept(asked))
        };
        let Some(shards) = shards.filter(|shards| wanted(&shards.axes(self.source))) else {
            let stays_rectilinear = is_kept(&asked) && layout.chunks().is_none();
            let grid = if stays_rectilinear { ChunkGrid::rectilinear } else { ChunkGrid::from_axes };
            return Ok(grid(axes)?.into());
        };
        let inner = self.each_axis(&asked, |i, _| {
            axes[i].uniform_edge().ok_or_else(|| {
                let cure = "give it one chunk edge, and list the edges of the shards instead";
                Error::Invalid(format!("the chunks in a shard can't have listed edges; {cure}"))
            })
        })?;
        let outer = shards.axes(self.source);
        let mut axes = self.each_axis(&outer, |i, outer| self.shard_axis(i, outer, inner[i]))?;
        self.guess(&mut axes, &outer, &inner, shards.auto_bytes().unwrap_or(AUTO_SHARD_BYTES))?;
        Ok(ChunkLayout::sharded(ChunkGrid::from_axes(axes)?, &inner)?)
    }

    fn each_axis<T>(
        &self,
        asked: &[&AxisChunks],
        make: impl Fn(usize, &AxisChunks) -> Result<T>,
    ) -> Result<Vec<T>> {
        let placed = |i: usize, error: Error| match self.source.dimension_names()[i] {
            Some(name) => Error::Invalid(format!("on the axis {name:?}, {error}")),
            None => Error::Invalid(format!("on axis {i}, {error}")),
        };
        asked.iter().enumerate().map(|(i, asked)| make(i, asked).map_err(|error| placed(i, error))).collect()
    }

    fn length(&self, i: usize) -> u64 {
        self.region[i].end.saturating_sub(self.region[i].start)
    }

    /// An axis that is empty or growing is waiting for appends, so it takes what is asked for.
    fn clips(&self, i: usize) -> bool {
        self.in_group && self.length(i) > 0 && !self.grows(i)
    }

    fn grows(&self, i: usize) -> bool {
        self.growing.is_some() && self.source.dimension_names()[i] == self.growing
    }

    fn chunk_axis(&self, i: usize, asked: &AxisChunks) -> Result<GridAxis> {
        let length = self.length(i);
        Ok(match *asked {
            AxisChunks::Keep => kept(&self.source.layout().read_grid().axes()[i], &self.region[i])?,
            AxisChunks::Whole => GridAxis::uniform(length, length.max(1))?,
            AxisChunks::Auto => GridAxis::uniform(length, 1)?,
            AxisChunks::Edge(edge) if self.clips(i) => GridAxis::uniform(length, edge.min(length))?,
            AxisChunks::Edge(edge) => GridAxis::uniform(length, edge)?,
            AxisChunks::Edges(ref runs) => match GridAxis::listed(length, runs.iter().copied())? {
                listed if self.clips(i) => GridAxis::listed(length, listed.sizes())?,
                listed => listed,
            },
        })
    }

    fn shard_axis(&self, i: usize, asked: &AxisChunks, chunk: u64) -> Result<GridAxis> {
        let (length, layout) = (self.length(i), self.source.layout());
        let whole = length.max(1).next_multiple_of(chunk);
        let axis = match *asked {
            AxisChunks::Keep if layout.is_sharded() => {
                let shards = kept(&layout.write_grid().axes()[i], &self.region[i])?;
                if misfit(&shards, chunk).is_none() { shards } else { GridAxis::uniform(length, chunk)? }
            }
            AxisChunks::Keep | AxisChunks::Auto => GridAxis::uniform(length, chunk)?,
            AxisChunks::Whole => GridAxis::uniform(length, whole)?,
            AxisChunks::Edge(edge) if self.clips(i) && edge >= length => GridAxis::uniform(length, whole)?,
            // A coordinate that is stored as one chunk needn't stop the group from being sharded.
            AxisChunks::Edge(1..) if self.clips(i) && chunk >= length => GridAxis::uniform(length, whole)?,
            AxisChunks::Edge(edge) => GridAxis::uniform(length, edge)?,
            AxisChunks::Edges(ref runs) => match GridAxis::listed(length, runs.iter().copied())? {
                _ if self.clips(i) && chunk >= length => GridAxis::uniform(length, whole)?,
                listed => listed,
            },
        };
        let Some(edge) = misfit(&axis, chunk) else { return Ok(axis) };
        let above = edge.next_multiple_of(chunk);
        let nearest = if above > chunk { format!("{} or {above}", above - chunk) } else { above.to_string() };
        Err(Error::Invalid(format!(
            "the shard edge {edge} is not a multiple of the chunk edge {chunk}; use {nearest}"
        )))
    }

    /// Widens the `auto` axes, which hold one `unit` each, as far as `bytes` allow.
    fn guess(&self, axes: &mut [GridAxis], asked: &[&AxisChunks], unit: &[u64], bytes: u64) -> Result<()> {
        let free: Vec<_> = (0..axes.len()).filter(|&i| *asked[i] == AxisChunks::Auto).collect();
        let item = self.source.data_type().size().unwrap_or(VARIABLE_ITEM_BYTES) as u64;
        let smallest = axes.iter().map(GridAxis::max_edge).fold(item, u64::saturating_mul);
        let least = |i: usize| if self.grows(i) { GROWN_LENGTH.div_ceil(unit[i]) } else { 0 };
        let counts: Vec<_> = free.iter().map(|&i| axes[i].chunk_count().max(least(i))).collect();
        for (&i, count) in free.iter().zip(guess_chunk_shape(&counts, smallest, bytes)) {
            axes[i] = GridAxis::uniform(self.length(i), count * unit[i])?;
        }
        Ok(())
    }
}

/// The source's cuts on the selected part of an axis. A repeating edge starts afresh.
fn kept(axis: &GridAxis, selected: &Range<u64>) -> Result<GridAxis> {
    let length = selected.end.saturating_sub(selected.start);
    Ok(match axis.uniform_edge() {
        Some(edge) => GridAxis::uniform(length, edge)?,
        None if length == axis.length() => axis.clone(),
        None if length == 0 => GridAxis::uniform(0, axis.max_edge())?,
        None => GridAxis::listed(length, axis.sizes_in(selected.clone()))?,
    })
}

/// An edge that is not a multiple of `chunk`.
fn misfit(axis: &GridAxis, chunk: u64) -> Option<u64> {
    let mut edges = axis.uniform_edge().into_iter().chain(axis.declared_sizes().into_iter().map(|r| r.edge));
    edges.find(|edge| edge % chunk != 0)
}
