//! The files that a user names, and what to take from them.

use std::fmt::Debug;
use std::sync::Arc;

use zarr_array::store::{Store, StoreResult};
use zarr_refs::References;

use crate::source::variables::Variables;
use crate::{Error, Result};

/// Which file gives a step that several of them hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OverlapRule {
    /// The one that starts first. Of those that start together, the one that was named first.
    First,
    /// The one that starts last, or was named last.
    Last,
}

impl std::str::FromStr for OverlapRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_ascii_lowercase() {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(Error::Invalid(format!("{text:?} picks no file of an overlap; write first or last"))),
        }
    }
}

/// A file's store and key.
pub type FilePlace = (Arc<dyn Store>, String);

/// A glob that some files were found by.
pub trait Glob: Debug + Send + Sync {
    /// The place of a file that it matches now, and didn't then.
    ///
    /// # Errors
    /// If a folder can't be listed.
    fn newcomer(&self) -> StoreResult<Option<String>>;
}

/// Some files, and what to take from them.
#[derive(Debug)]
pub struct Files {
    /// In the order in which they were named. There is at least one.
    pub places: Vec<FilePlace>,
    /// The globs among their names.
    pub globs: Vec<Arc<dyn Glob>>,
    /// The path of the group or variable in each that is the source; empty for all of it.
    pub inside: String,
    /// The variables to take from there.
    pub variables: Variables,
    /// The dimension to join along; by default the one along which the files differ.
    pub concat: Option<String>,
    /// Without it, files that overlap are an error.
    pub overlap: Option<OverlapRule>,
    /// Where their references may lead.
    pub references: References,
}
