//! Changes the chunks of Zarr arrays within a hard memory limit, by a plan that can be seen first.
//!
//! - A [`Plan`] is a value, made without I/O. Its counts are exact for a fresh run on a dense array, and
//!   upper bounds otherwise. More memory never gives a costlier plan.
//! - A run holds at most the plan's [`peak_bytes`](Plan::peak_bytes), which is within the limit.
//! - A target doesn't open until it is complete and synced. A run that was stopped can be resumed.
//! - A run succeeds only if it still owns its target, finds there what it wrote, and finds its source unchanged.
//! - Versions, terminals and clusters are left to callers. Without the default feature `engine`, so is I/O.
//!
//! ```
//! use rechunk::{Plan, Strategy};
//! use zarr_meta::{ChunkGrid, Region};
//!
//! let shape = [720, 721, 1440];
//! let maps = ChunkGrid::regular(&shape, &[1, 721, 1440])?.into();
//! let series = ChunkGrid::regular(&shape, &[720, 16, 32])?.into();
//! let plan = Plan::for_layouts(&maps, &Region::whole(&shape), &series, 4, 256 << 20, u64::MAX)?;
//! assert_eq!((plan.strategy(), plan.source_reads()), (Strategy::TwoPass, 720));
//! assert!(plan.peak_bytes() <= 256 << 20);
//! # Ok::<(), rechunk::Error>(())
//! ```

#[cfg(feature = "engine")]
mod append;
mod compat;
#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod copy;
#[cfg(feature = "engine")]
mod digest;
mod error;
#[cfg(feature = "engine")]
mod exec;
#[cfg(feature = "engine")]
mod job;
#[cfg(feature = "engine")]
mod meter;
mod plan;
#[cfg(feature = "engine")]
mod scratch;
#[cfg(feature = "engine")]
#[doc(hidden)]
pub mod source;
mod spec;
#[cfg(feature = "engine")]
mod target;
#[cfg(feature = "engine")]
mod update;

pub use compat::rechunkit as planning;
pub use error::{Error, Result};
#[cfg(feature = "engine")]
pub use job::{Job, Part, Progress, Report, Ticket};
pub use plan::{Appended, DEFAULT_MAX_MEM, Plan, Step, Strategy};
#[cfg(feature = "engine")]
pub use source::Downsample;
#[cfg(feature = "engine")]
pub use spec::{Aimed, Factors, IfExists, Levels, Options, OtherFiles, Sel};
pub use spec::{AxisChunks, ChunkSpec};
#[cfg(feature = "engine")]
#[doc(hidden)]
pub use target::{Journal, Restored, Saved};
