//! Without the feature `icechunk`, a repository is recognised and refused, so no store is a session of one.

use std::collections::BTreeSet;
use std::sync::Arc;

use rechunk::source::{Dataset, History};
use zarr_array::Node;
use zarr_array::store::{Store, StoreOptions};

use super::version::{Access, LogEntry, Version};
use crate::repo::refusal;
use crate::{Error, Result};

fn unsupported(store: &dyn Store) -> Error {
    refusal(format!(
        "{} is an Icechunk repository; build zgrid with the `icechunk` feature",
        store.describe("")
    ))
}

pub(crate) fn open(
    home: Arc<dyn Store>,
    _: Access,
    _reference: &str,
    _prefixes: &[String],
    _: &StoreOptions,
) -> Result<Arc<dyn Store>> {
    Err(unsupported(&*home))
}

/// Always `None`.
pub fn version_of(_: &dyn Store) -> Option<Version> {
    None
}

/// Always fails.
pub fn commit(store: &dyn Store, _message: &str) -> Result<Option<String>> {
    Err(unsupported(store))
}

/// Always fails.
pub fn log(store: &dyn Store, _limit: usize) -> Result<Vec<LogEntry>> {
    Err(unsupported(store))
}

pub(super) fn reserve(_: &dyn Store, _max_mem: u64, _arrays: &BTreeSet<String>) {}

pub(crate) fn history(_: &Node, _: &Dataset) -> Option<Arc<dyn History>> {
    None
}
