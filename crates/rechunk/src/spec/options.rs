//! What a job is asked to do.

use std::sync::Arc;

use zarr_array::Selection;
use zarr_array::store::Store;
use zarr_meta::{CodecSpec, DataType, ZarrFormat};

use super::pyramid::{Factors, Levels, PyramidOptions};
use super::{Aimed, ChunkSpec, Sel};
use crate::plan::DEFAULT_MAX_MEM;
use crate::source::Downsample;

/// What to do when something is already at the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfExists {
    /// Fail, and change nothing.
    #[default]
    Refuse,
    /// Replace it, if it is a Zarr node or an unfinished job. A folder of other files is never replaced.
    Overwrite,
    /// Go on with it, if it is this same job.
    Resume,
}

/// What to do with files in the source that are no part of a Zarr node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OtherFiles {
    /// Leave them out, with a warning.
    #[default]
    Warn,
    /// Leave them out.
    Skip,
    /// Copy them as they are.
    Copy,
}

impl std::str::FromStr for OtherFiles {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        match text {
            "warn" => Ok(Self::Warn),
            "skip" => Ok(Self::Skip),
            "copy" => Ok(Self::Copy),
            _ => Err(crate::Error::Invalid(format!(
                "{text:?} is no choice for other files; give copy, skip or warn"
            ))),
        }
    }
}

/// The settings of a [`Job`](crate::Job). By default it copies the source to unsharded Zarr v3.
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    pub(crate) chunks: Option<ChunkSpec>,
    pub(crate) shards: Option<ChunkSpec>,
    pub(crate) codecs: Option<Vec<CodecSpec>>,
    pub(crate) format: ZarrFormat,
    pub(crate) selection: Selection,
    pub(super) shaping: Shaping,
    pub(crate) pyramid: PyramidOptions,
    pub(crate) max_mem: u64,
    pub(crate) max_scratch: u64,
    pub(crate) threads: Option<usize>,
    pub(crate) scratch: Option<Arc<dyn Store>>,
    pub(crate) if_exists: IfExists,
    pub(crate) append: Option<String>,
    pub(crate) other_files: OtherFiles,
    pub(crate) source_version: Option<String>,
}

/// The options that change values and axes, or that differ between variables.
#[derive(Debug, Clone, Default)]
pub(crate) struct Shaping {
    pub(super) sel: Sel,
    pub(super) transpose: Vec<String>,
    pub(super) unpack: bool,
    pub(super) astype: Vec<Aimed<DataType>>,
    pub(super) keepbits: Vec<Aimed<u32>>,
    /// Only those that name variables.
    pub(super) chunks: Vec<Aimed<ChunkSpec>>,
    pub(super) shards: Vec<Aimed<Option<ChunkSpec>>>,
    pub(super) codecs: Vec<Aimed<Vec<CodecSpec>>>,
    pub(super) chunk_size: Option<u64>,
    pub(super) whole_coords: Option<bool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            chunks: None,
            shards: None,
            codecs: None,
            format: ZarrFormat::V3,
            selection: Selection::all(),
            shaping: Shaping::default(),
            pyramid: PyramidOptions::default(),
            max_mem: DEFAULT_MAX_MEM,
            max_scratch: u64::MAX,
            threads: None,
            scratch: None,
            if_exists: IfExists::Refuse,
            append: None,
            other_files: OtherFiles::Warn,
            source_version: None,
        }
    }
}

impl Options {
    /// The target's chunks; the inner ones, with [`shards`](Self::shards).
    pub fn chunks(self, chunks: impl Into<ChunkSpec>) -> Self {
        Self { chunks: Some(chunks.into()), ..self }
    }

    /// The target's shards.
    pub fn shards(self, shards: impl Into<ChunkSpec>) -> Self {
        Self { shards: Some(shards.into()), ..self }
    }

    /// Replaces the source's filters, compressors and checksums.
    pub fn codecs(self, codecs: impl IntoIterator<Item = CodecSpec>) -> Self {
        Self { codecs: Some(codecs.into_iter().collect()), ..self }
    }

    /// The target's version of Zarr.
    pub fn format(self, format: ZarrFormat) -> Self {
        Self { format, ..self }
    }

    /// Copies only a box of the source; in a group, given by dimension names. No axis is dropped.
    pub fn select(self, selection: impl Into<Selection>) -> Self {
        Self { selection: selection.into(), ..self }
    }

    /// The hard limit, in bytes, on all memory that grows with the job. While a job runs, glibc is set to give
    /// freed buffers of 1 MiB or more straight back to the system, in the whole process.
    pub fn max_mem(self, max_mem: u64) -> Self {
        Self { max_mem, ..self }
    }

    /// The memory limit and the chosen scratch, for a caller that sets up the stores around a job.
    #[doc(hidden)]
    pub fn resources(&self) -> (u64, Option<&Arc<dyn Store>>) {
        (self.max_mem, self.scratch.as_ref())
    }

    /// The most bytes to keep in scratch; 0 forbids it. Nine tenths of the free disk are a limit too. By default it
    /// is that, or half on the target's own disk.
    pub fn max_scratch(self, max_scratch: u64) -> Self {
        Self { max_scratch, ..self }
    }

    /// The most threads that compute; by default one for each processor.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads.max(1)), ..self }
    }

    /// Where two passes keep their scratch, in a folder of their own. By default that is inside a local
    /// target, and otherwise in the system's temporary folder.
    pub fn scratch(self, scratch: Arc<dyn Store>) -> Self {
        Self { scratch: Some(scratch), ..self }
    }

    /// What to do when something is already at the target.
    pub fn if_exists(self, if_exists: IfExists) -> Self {
        Self { if_exists, ..self }
    }

    /// Adds the source to the end of the target along a dimension. The target keeps its layout and its metadata; if
    /// it is missing, it is made. Steps that it has already are compared, so a stopped append can be run again.
    pub fn append(self, dimension: impl Into<String>) -> Self {
        Self { append: Some(dimension.into()), ..self }
    }

    /// What to do with files in the source that are no part of a Zarr node.
    pub fn other_files(self, other_files: OtherFiles) -> Self {
        Self { other_files, ..self }
    }

    /// Names the version of the source, such as a snapshot, so that a job on another is not resumed.
    pub fn source_version(self, version: impl Into<String>) -> Self {
        Self { source_version: Some(version.into()), ..self }
    }

    /// Copies only what has these labels. It adds to earlier calls, and to [`select`](Self::select).
    pub fn sel(mut self, sel: Sel) -> Self {
        self.shaping.sel.0.extend(sel.0);
        self
    }

    /// Puts these dimensions first. The others follow in their order, or take the place of a `...`. Axes without
    /// names go by their numbers. Chunks that are given by position are in the new order.
    pub fn transpose(mut self, dimensions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.shaping.transpose = dimensions.into_iter().map(Into::into).collect();
        self
    }

    /// Applies `scale_factor`, `add_offset` and the masks, as xarray does when it reads.
    pub fn unpack(mut self, unpack: bool) -> Self {
        self.shaping.unpack = unpack;
        self
    }

    /// Gives data variables another type, after any unpacking. A value that doesn't fit is an error.
    pub fn astype(mut self, data_type: impl Into<Aimed<DataType>>) -> Self {
        self.shaping.astype.push(data_type.into());
        self
    }

    /// Rounds floating-point data variables to so many bits of mantissa, after any change of type.
    pub fn keepbits(mut self, bits: impl Into<Aimed<u32>>) -> Self {
        self.shaping.keepbits.push(bits.into());
        self
    }

    /// As [`chunks`](Self::chunks), for some variables. Dimensions that it doesn't name are cut as for the others.
    pub fn chunks_for(mut self, chunks: Aimed<ChunkSpec>) -> Self {
        match chunks.for_all() {
            Some(_) => self.chunks = Some(chunks.value),
            None => self.shaping.chunks.push(chunks),
        }
        self
    }

    /// As [`shards`](Self::shards), for some variables; `None` gives them no shards.
    pub fn shards_for(mut self, shards: Aimed<Option<ChunkSpec>>) -> Self {
        match shards.for_all() {
            Some(_) => self.shards = shards.value,
            None => self.shaping.shards.push(shards),
        }
        self
    }

    /// As [`codecs`](Self::codecs), for some variables.
    pub fn codecs_for(mut self, codecs: Aimed<Vec<CodecSpec>>) -> Self {
        match codecs.for_all() {
            Some(_) => self.codecs = Some(codecs.value),
            None => self.shaping.codecs.push(codecs),
        }
        self
    }

    /// The most bytes in a chunk with `auto` edges, before compression. If no chunks are given, all edges are `auto`.
    pub fn chunk_size(mut self, bytes: u64) -> Self {
        self.shaping.chunk_size = Some(bytes);
        self
    }

    /// Whether each coordinate of one dimension, and its bounds, is one chunk. By default it is with a
    /// [`chunk_size`](Self::chunk_size), and is otherwise cut like the data.
    pub fn whole_coords(mut self, is_whole: bool) -> Self {
        self.shaping.whole_coords = Some(is_whole);
        self
    }

    /// Builds the levels of each OME-Zarr image from its finest, in place of those that it has. An array with named
    /// axes becomes an image.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use rechunk::{Downsample, Job, Options};
    /// use zarr_array::{Array, DataType, Node, store::MemoryStore};
    ///
    /// let builder = Array::builder([2, 3], DataType::UInt8).dimension_names(["y", "x"]);
    /// let plane = builder.create(Arc::new(MemoryStore::new()), "")?;
    /// plane.write::<u8>(.., &[1, 5, 2, 4, 3, 6])?;
    ///
    /// let image = Arc::new(MemoryStore::new());
    /// let options = Options::default().levels(2).downsample(Downsample::Max);
    /// Job::new(&Node::Array(plane), image.clone(), "", options)?.run()?;
    /// assert_eq!(Array::open(image, "1")?.read::<u8>(..)?, [5, 6]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn levels(mut self, levels: impl Into<Levels>) -> Self {
        self.pyramid.levels = Some(levels.into());
        self
    }

    /// How [`levels`](Self::levels) are computed; by default with the mean. Labels take the mode, unless this is
    /// [`Nearest`](Downsample::Nearest) or the source is the labels themselves.
    pub fn downsample(mut self, method: Downsample) -> Self {
        self.pyramid.method = Some(method);
        self
    }

    /// The factors between [`levels`](Self::levels). By default axes of space are halved, and a coarser one waits
    /// until the others have caught up.
    pub fn factors(mut self, factors: Factors) -> Self {
        self.pyramid.factors = Some(factors);
        self
    }
}
