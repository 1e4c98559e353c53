//! Copying a hierarchy object by object, without decoding: the way into and out of a repository. It is not a stable API.

mod hierarchy;
mod keys;

pub use hierarchy::{export, import};
pub use keys::CopyReport;
pub(crate) use keys::copy_keys;
