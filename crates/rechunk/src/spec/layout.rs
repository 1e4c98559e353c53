//! Applying a [`ChunkSpec`] to an array, or to all the arrays of a group.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use zarr_meta::{ArrayMetadata, ChunkGrid, ChunkLayout, GridAxis, Region, text};

use super::auto::{Chunking, choose_auto_edges};
use super::chunks::{AxisChunks, ChunkSpec, Form};
use super::guess::guess_chunk_shape;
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

/// What was asked of the chunks, or of the shards.
#[derive(Default)]
pub(super) struct Asked<'a> {
    pub(super) general: Option<&'a ChunkSpec>,
    /// The paths that each is aimed at. `None` is for no shards.
    pub(super) aimed: Vec<(BTreeSet<&'a str>, Option<&'a ChunkSpec>)>,
}

/// All that was asked of the layouts.
#[derive(Default)]
pub(super) struct Wishes<'a> {
    pub(super) chunks: Asked<'a>,
    pub(super) shards: Asked<'a>,
    /// What `auto` chunks aim at.
    pub(super) chunk_bytes: Option<u64>,
    /// The arrays that are to be one chunk, unless something is aimed at them.
    pub(super) whole: BTreeSet<&'a str>,
    /// The dimension that appends will lengthen.
    pub(super) growing: Option<&'a str>,
}

impl<'a> Wishes<'a> {
    fn for_all(chunks: Option<&'a ChunkSpec>, shards: Option<&'a ChunkSpec>) -> Self {
        let [chunks, shards] = [chunks, shards].map(|general| Asked { general, aimed: Vec::new() });
        Self { chunks, shards, ..Self::default() }
    }
}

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
    Ok(layouts(&[("", source, region)], &Wishes::for_all(chunks, shards), false)?.remove(0))
}

#[cfg(test)]
pub(crate) fn target_layouts(
    arrays: &[Member<'_>],
    chunks: Option<&ChunkSpec>,
    shards: Option<&ChunkSpec>,
    growing: Option<&str>,
) -> Result<Vec<ChunkLayout>> {
    layouts(arrays, &Wishes { growing, ..Wishes::for_all(chunks, shards) }, true)
}

/// The layouts of copies of some arrays, in order.
///
/// In a group one request serves arrays of many shapes. So chunks are clipped to small arrays, and a positional
/// request reaches the arrays of other ranks through the dimension names that they share.
pub(super) fn layouts<'a>(
    arrays: &[Member<'a>],
    wishes: &Wishes<'a>,
    in_group: bool,
) -> Result<Vec<ChunkLayout>> {
    let (chunks, shards) = (
        Requests::new(&wishes.chunks, "chunks", arrays, in_group)?,
        Requests::new(&wishes.shards, "shards", arrays, in_group)?,
    );
    let placed = |path: &str, error: Error| match in_group {
        true => Error::Invalid(format!("array {path:?}: {error}")),
        false => error,
    };
    let (mut cuts, mut chunkings) = (Vec::new(), Vec::new());
    for &(path, source, region) in arrays {
        let all = |axis: &'static AxisChunks| Cut { axes: vec![axis; region.len()], auto_bytes: None };
        let is_whole = wishes.whole.contains(path) && !chunks.is_aimed_at(path) && !shards.is_aimed_at(path);
        let chunks = if is_whole {
            all(&AxisChunks::Whole)
        } else {
            chunks.cut(path, source).unwrap_or(all(&AxisChunks::Keep))
        };
        let target = Target { source, region, in_group, growing: wishes.growing };
        let axes = target.each_axis(&chunks.axes, |i, asked| match is_whole && target.grows(i) {
            true => target.chunk_axis(i, &AxisChunks::Edge(target.length(i).max(GROWN_LENGTH))),
            false => target.chunk_axis(i, asked),
        });
        let room = |i: usize| target.length(i).max(if target.grows(i) { GROWN_LENGTH } else { 0 });
        chunkings.push(Chunking {
            names: source.dimension_names(),
            axes: axes.map_err(|error| placed(path, error))?,
            is_auto: chunks.axes.iter().map(|axis| **axis == AxisChunks::Auto).collect(),
            lengths: (0..region.len()).map(room).collect(),
            item: target.item_bytes(),
            bytes: chunks.auto_bytes.or(wishes.chunk_bytes).unwrap_or(AUTO_CHUNK_BYTES),
        });
        cuts.push((path, target, chunks, shards.cut(path, source).filter(|_| !is_whole)));
    }
    choose_auto_edges(&mut chunkings)?;
    let layout = |((path, target, chunks, shards), chunking): (
        (_, Target<'_>, Cut<'_>, Option<Cut<'_>>),
        Chunking<'_>,
    )| {
        target.layout(&chunks.axes, chunking.axes, shards).map_err(|error| placed(path, error))
    };
    cuts.into_iter().zip(chunkings).map(layout).collect()
}

/// What is asked of each axis of one array.
struct Cut<'a> {
    axes: Vec<&'a AxisChunks>,
    auto_bytes: Option<u64>,
}

/// The request for all arrays, and those for some.
struct Requests<'a> {
    general: Option<Request<'a>>,
    aimed: Vec<(BTreeSet<&'a str>, Option<Request<'a>>)>,
}

impl<'a> Requests<'a> {
    fn new(asked: &Asked<'a>, what: &str, arrays: &[Member<'a>], in_group: bool) -> Result<Self> {
        let general = asked.general.map(|spec| Request::new(spec, what, arrays, in_group)).transpose()?;
        let mut aimed = Vec::new();
        for (paths, spec) in &asked.aimed {
            let some = Vec::from_iter(arrays.iter().copied().filter(|array| paths.contains(array.0)));
            let what = format!("{what} for {:?}", paths.first().copied().unwrap_or_default());
            aimed.push((
                paths.clone(),
                spec.map(|spec| Request::new(spec, &what, &some, some.len() > 1)).transpose()?,
            ));
        }
        Ok(Self { general, aimed })
    }

    fn is_aimed_at(&self, path: &str) -> bool {
        self.aimed.iter().any(|(paths, _)| paths.contains(path))
    }

    /// A request that is aimed at the array changes only the dimensions that it names.
    fn cut(&self, path: &str, array: &ArrayMetadata) -> Option<Cut<'a>> {
        let alone =
            |request: &Request<'a>| Cut { axes: request.axes(array), auto_bytes: request.auto_bytes() };
        let mut cut = self.general.as_ref().map(alone);
        for (_, request) in self.aimed.iter().filter(|(paths, _)| paths.contains(path)) {
            match (&mut cut, request) {
                (Some(cut), Some(Request { form: Form::Named(_), by_name })) if !by_name.is_empty() => {
                    for (axis, name) in cut.axes.iter_mut().zip(array.dimension_names()) {
                        *axis = name.and_then(|name| by_name.get(name).copied()).unwrap_or(*axis);
                    }
                }
                _ => cut = request.as_ref().map(alone),
            }
        }
        cut
    }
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
    fn item_bytes(&self) -> u64 {
        self.source.data_type().size().unwrap_or(VARIABLE_ITEM_BYTES) as u64
    }

    /// From what was asked of the chunks, and the axes that came of it.
    fn layout(
        &self,
        asked: &[&AxisChunks],
        axes: Vec<GridAxis>,
        shards: Option<Cut<'_>>,
    ) -> Result<ChunkLayout> {
        let layout = self.source.layout();
        let is_kept = |asked: &[&AxisChunks]| asked.iter().all(|axis| **axis == AxisChunks::Keep);
        // Shards of one chunk would gain nothing for the arrays of a group that the request doesn't mention.
        let wanted = |asked: &[&AxisChunks]| {
            !asked.is_empty() && (!self.in_group || layout.is_sharded() || !is_kept(asked))
        };
        let Some(shards) = shards.filter(|shards| wanted(&shards.axes)) else {
            let stays_rectilinear = is_kept(asked) && layout.chunks().is_none();
            let grid = if stays_rectilinear { ChunkGrid::rectilinear } else { ChunkGrid::from_axes };
            return Ok(grid(axes)?.into());
        };
        let inner = self.each_axis(asked, |i, _| {
            axes[i].uniform_edge().ok_or_else(|| {
                let cure = "give it one chunk edge, and list the edges of the shards instead";
                Error::Invalid(format!("the chunks in a shard can't have listed edges; {cure}"))
            })
        })?;
        let outer = shards.axes;
        let mut axes = self.each_axis(&outer, |i, outer| self.shard_axis(i, outer, inner[i]))?;
        self.guess(&mut axes, &outer, &inner, shards.auto_bytes.unwrap_or(AUTO_SHARD_BYTES))?;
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
                // xarray lists the edges of a regular grid too, and by default opens no other kind.
                listed if self.clips(i) && is_regular(&listed) => {
                    GridAxis::uniform(length, listed.sizes()[0].edge)?
                }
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
        let smallest = axes.iter().map(GridAxis::max_edge).fold(self.item_bytes(), u64::saturating_mul);
        let counts: Vec<_> = free.iter().map(|&i| axes[i].chunk_count()).collect();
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

/// Whether all edges are equal, but for a shorter last one.
fn is_regular(axis: &GridAxis) -> bool {
    match axis.sizes()[..] {
        [_] => true,
        [most, last] => last.count == 1 && last.edge < most.edge,
        _ => false,
    }
}

/// An edge that is not a multiple of `chunk`.
fn misfit(axis: &GridAxis, chunk: u64) -> Option<u64> {
    let mut edges = axis.uniform_edge().into_iter().chain(axis.declared_sizes().into_iter().map(|r| r.edge));
    edges.find(|edge| edge % chunk != 0)
}
