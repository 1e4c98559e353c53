//! Large Zarr arrays: ask about their chunks, read and write them, rechunk them within a memory limit, and keep
//! versions of them. This crate is all of zgrid under one name.
//!
//! - It re-exports the crates below, and adds only what needs several of them, such as [`Location`].
//! - Every call blocks and works in parallel inside. None needs a runtime, and all may be called from one.
//! - Bad input gives an error that names the place and the cause. Only an absent chunk reads as the fill value.
//! - It knows nothing of terminals or Python.
//!
//! | Module | Crate | Holds |
//! |---|---|---|
//! | [`meta`] | `zarr-meta` | Metadata, data types, grids and every question about them. No I/O |
//! | [`dataset`] | `zarr-dataset` | What arrays mean together: coordinates, CF time, masks and packing. No I/O |
//! | [`codecs`] | `zarr-codecs` | Compression and sharding, as functions over bytes |
//! | [`array`](mod@array) | `zarr-array` | Stores, groups and arrays |
//! | [`repo`] | `zarr-manifest` | The versioned repository, with import and export |
//! | [`rechunk`] | `rechunk` | The planner and its engine |
//!
//! The feature `all` turns on every codec and kind of store. `cloud`, `zip`, `object-store` and `ndarray` each turn on
//! a part. `icechunk` reads and imports Icechunk repositories, and `icechunk-write` also commits to them.
//!
//! # Write, ask and read
//!
//! Every question about a [`ChunkLayout`] has an answer, on regular and rectilinear grids, with or without shards.
//!
//! ```
//! use std::sync::Arc;
//! use grid_introspect::{Array, CodecSpec, DataType, Run, Selection, store::MemoryStore};
//!
//! // Three months of daily values at ten stations, a shard for each month.
//! let rain = Array::builder([90, 10], DataType::Float32)
//!     .dimension_names(["day", "station"])
//!     .chunks([1, 5])
//!     .shard_edges([vec![31, 28, 31], vec![10]])
//!     .codecs([CodecSpec::zstd(3)])
//!     .create(Arc::new(MemoryStore::new()), "rain")?;
//! rain.write((31, ..), &[2.5f32; 10])?;
//! assert_eq!(rain.read::<f32>((30..33, 0))?, [0.0, 2.5, 0.0]);
//! assert_eq!(rain.read::<f32>(Selection::all().along("day", 31))?, [2.5; 10]);
//!
//! let layout = rain.layout();
//! assert!(layout.is_sharded() && !layout.is_regular());
//! assert_eq!(layout.chunks(), Some(vec![1, 5]));
//! assert_eq!(layout.write_chunk_sizes()[0], [Run::new(31, 1), Run::new(28, 1), Run::new(31, 1)]);
//!
//! // Two processes may write a month each. A cut in mid-February would lose one's data.
//! assert!(layout.check_writes([[0..31, 0..10], [31..59, 0..10]])?.is_safe());
//! let halves = layout.check_writes([[0..45, 0..10], [45..90, 0..10]])?;
//! assert!(!halves.is_safe());
//! assert_eq!((halves.cuts()[0].below, halves.cuts()[0].above), (31, 59));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Rechunk
//!
//! A [`Location`] is a path or a URL, as the command takes it. A [`Rechunk`] between two is planned when it is made,
//! so its cost is known before anything is written.
//!
//! ```
//! use grid_introspect::rechunk::{ChunkSpec, Options};
//! use grid_introspect::{Array, DataType, Location, Rechunk};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path().display();
//! let [maps, series] = ["maps", "series"].map(|name| Location::new(format!("{folder}/{name}.zarr")));
//! let place = maps.resolve()?;
//! let source = Array::builder([24, 16, 32], DataType::Int32).dimension_names(["time", "lat", "lon"]);
//! let source = source.chunks([1, 16, 32]).create(place.store, &place.path)?;
//! source.write(.., &(1..=24 * 16 * 32).collect::<Vec<i32>>())?;
//!
//! let chunks: ChunkSpec = "time=-1,lat=8,lon=8".parse()?;
//! let job = Rechunk::new(&maps, &series, Options::default().chunks(chunks).max_mem(64 << 20))?;
//! let plan = job.job().plan();
//! assert_eq!((plan.source_reads(), plan.target_writes()), (24, 8));
//! assert!(plan.peak_bytes() <= 64 << 20);
//! job.run()?;
//!
//! let target = series.open()?.into_array()?;
//! assert_eq!(target.layout().chunks(), Some(vec![24, 8, 8]));
//! assert_eq!(target.read::<i32>((.., 3, 5))?, source.read::<i32>((.., 3, 5))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Keep versions, and move chunks
//!
//! A [`Session`](repo::Session) of a [`Repository`](repo::Repository) is a store like any other. A shift
//! rewrites no chunk and no reference to one, so a rolling window costs only its new data.
//!
//! ```
//! use std::sync::Arc;
//! use grid_introspect::repo::{Repository, Session};
//! use grid_introspect::{Array, DataType, store::MemoryStore};
//!
//! let repo = Repository::create(Arc::new(MemoryStore::new()))?;
//! let session = repo.writable_session("main")?;
//! let week = Array::builder([7], DataType::Int32).chunks([1]).create(session.store(), "week")?;
//! week.write(.., &[1, 2, 3, 4, 5, 6, 7])?;
//! let sunday = session.commit("Add a week")?;
//!
//! session.shift_array("week", &[-1])?;
//! week.write(6, &[8])?;
//! session.commit("Roll by a day")?;
//!
//! let read = |session: Session| Array::open(session.store(), "week")?.read::<i32>(..);
//! assert_eq!(read(repo.readonly_session("main")?)?, [2, 3, 4, 5, 6, 7, 8]);
//! assert_eq!(read(repo.readonly_session(sunday)?)?, [1, 2, 3, 4, 5, 6, 7]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod finding;
mod history;
#[doc(hidden)]
pub mod icechunk;
mod journal;
mod location;
mod place;
mod rechunking;
pub mod repo;
mod source;
mod stored;

pub use error::{Error, Result};
pub use location::Location;
pub use place::Place;
pub use rechunk;
pub use rechunk::source::OverlapRule;
pub use rechunking::Rechunk;
#[doc(hidden)]
pub use source::Source;
pub use stored::StoredSize;
pub use zarr_array::{Array, ArrayBuilder, Group, Index, Node, Selection, store, verify};
pub use zarr_meta::{
    Alignment, ArrayMetadata, Attributes, ChunkCoord, ChunkGrid, ChunkLayout, CodecSpec, Collision, Cut,
    DataType, ElementCoord, FillValue, GridAxis, GridKind, GroupMetadata, NodeMetadata, Region, Run,
    ZarrFormat,
};
pub use {zarr_array as array, zarr_codecs as codecs, zarr_dataset as dataset, zarr_meta as meta};
