//! Icechunk repositories, of formats 1 and 2, as Zarr stores.
//!
//! - A session reads one snapshot. It loads a manifest when a chunk in it is first asked for.
//! - Only a chunk that no manifest holds reads as fill. A missing or changed object is an error.
//! - A virtual chunk is followed only under a prefix that the user has allowed.
//! - Nobody sees a write before its commit. Manifests, snapshots and refs are written by the `icechunk` crate alone.
//!
//! Apart from [`import`], its items serve `grid-introspect`, whose `Location` and `Rechunk` are the way to use it.

#[cfg(feature = "write")]
mod commit;
mod diff;
mod files;
mod import;
mod manifests;
mod node;
mod payloads;
mod repository;
mod session;

#[doc(hidden)]
pub use diff::{ArrayChange, Diff};
pub use import::{IcechunkOptions, IcechunkReport, import};
#[doc(hidden)]
pub use repository::{Commit, Repository};
#[doc(hidden)]
pub use session::Session;
