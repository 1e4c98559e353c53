//! A versioned repository for Zarr: snapshots, branches and tags, and chunk moves in constant time.
//!
//! - A stored object never changes, and every byte that is read has passed a checksum. An object that is
//!   missing or damaged is an error, never the fill value.
//! - Every change to a branch, a tag or the collection horizon creates the next entry of one log, once all
//!   that it refers to is stored. Create-if-absent is all that a store must offer.
//! - A shift moves an array's origin and narrows one box. It touches no chunk reference.
//! - A value that has left an array never shows again, and a write never lands on another place than the
//!   one that its writer saw.
//! - A [`Session`] is a [`Store`](zarr_array::store::Store), so whatever works on a store works on it.
//!
//! ```
//! use std::sync::Arc;
//! use zarr_array::{Array, DataType, store::MemoryStore};
//! use zarr_manifest::Repository;
//!
//! let repo = Repository::create(Arc::new(MemoryStore::new()))?;
//! let session = repo.writable_session("main")?;
//! let days = Array::builder([6], DataType::Int32).chunks([2]).create(session.store(), "days")?;
//! days.write(.., &[1, 2, 3, 4, 5, 6])?;
//! let before = session.commit("Add six days")?;
//!
//! assert_eq!(session.shift_array("days", &[-1])?, [-2]);
//! days.write(4.., &[7, 8])?;
//! session.commit("Roll by two days")?;
//!
//! let read = |store| Array::open(store, "days")?.read::<i32>(..);
//! assert_eq!(read(repo.readonly_session("main")?.store())?, [3, 4, 5, 6, 7, 8]);
//! assert_eq!(read(repo.readonly_session(before)?.store())?, [1, 2, 3, 4, 5, 6]);
//! # Ok::<(), zarr_manifest::Error>(())
//! ```

mod boxes;
mod catalog;
mod changes;
mod conflict;
mod diff;
mod error;
mod gc;
mod history;
mod id;
mod log;
mod manifest;
mod node;
mod node_cache;
mod objects;
mod parallel;
mod path;
mod reach;
mod refs;
mod repository;
mod resolve;
mod session;
mod snapshot;
mod space;
mod tree;
mod value;
mod verify;
mod version;
mod wire;

use zarr_array::driver::lock;

pub use conflict::{Conflict, ConflictKind};
pub use diff::{ArrayChange, ArrayDiff, Diff};
pub use error::{Error, Result};
pub use gc::{GcOptions, GcReport};
pub use history::Ancestry;
pub use id::SnapshotId;
pub use repository::{MAIN_BRANCH, Repository};
pub use session::{CommitOptions, Roll, RollReport, Session};
#[doc(hidden)]
pub use session::{SavedJob, StoredValue};
pub use snapshot::SnapshotInfo;
pub use verify::VerifyReport;
#[doc(hidden)]
pub use verify::fuzz_parsers;
pub use version::Version;
