//! A node's store, and its path there.

use std::sync::Arc;

use zarr_array::store::Store;
use zarr_manifest::Session;

/// An opened [`Location`](crate::Location). There need not be a node there yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Place {
    /// The store that holds the node.
    pub store: Arc<dyn Store>,
    /// The node's path in that store; empty for its root.
    pub path: String,
    /// In a repository, the session that the store is. What is written to it lasts once that commits.
    pub session: Option<Session>,
}

impl Place {
    /// A path in any store.
    pub fn new(store: Arc<dyn Store>, path: &str) -> Self {
        Self { store, path: path.trim_matches('/').to_owned(), session: None }
    }

    /// A path in a session.
    pub fn in_session(session: Session, path: &str) -> Self {
        let plain = Self::new(session.store(), path);
        Self { session: Some(session), ..plain }
    }
}
