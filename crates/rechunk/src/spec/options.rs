//! What a job is asked to do.

use std::sync::Arc;

use zarr_array::Selection;
use zarr_array::store::Store;
use zarr_meta::{CodecSpec, ZarrFormat};

use super::ChunkSpec;
use super::pyramid::PyramidOptions;
use super::shaping::Shaping;
use crate::plan::DEFAULT_MAX_MEM;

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
}
