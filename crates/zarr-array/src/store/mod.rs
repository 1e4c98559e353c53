//! Places that hold objects under keys.
//!
//! - A key is text in `/`-separated segments, none empty, `.` or `..`. A prefix is a key, or `""` for
//!   the whole store, and matches whole segments: `a` holds `a/x` but not `aa/x`.
//! - Absence is `None`, and a failure is an error. Neither is ever reported as the other.
//! - Every call blocks, and may come from many threads at once.

#[cfg(feature = "cloud")]
mod cloud;
mod copy;
mod error;
mod interface;
mod key;
mod local;
mod lock;
mod memory;
mod open;
mod options;
#[cfg(feature = "object-store")]
mod remote;
mod sending;
mod view;
#[cfg(feature = "zip")]
mod zip;

pub use copy::{copies_in_flight, copy_checked_object, copy_object};
pub use error::{StoreError, StoreErrorKind};
#[doc(hidden)]
pub use interface::Advice;
pub use interface::{
    ByteRange, DirListing, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode, Store, StoreExt,
    StoreResult, join_key,
};
pub use local::LocalStore;
#[doc(hidden)]
pub use lock::{Lock, LockMode};
pub use memory::MemoryStore;
#[cfg(feature = "object-store")]
#[doc(no_inline)]
pub use object_store;
pub use open::open;
pub use options::StoreOptions;
#[cfg(feature = "object-store")]
pub use remote::RemoteStore;
#[doc(hidden)]
pub use sending::Sending;
pub use view::{Prefixed, ReadOnly};
#[cfg(feature = "zip")]
pub use zip::ZipStore;
