//! From what a user types to a store, and a path within it.

use std::fmt;
use std::sync::Arc;

use zarr_array::Node;
use zarr_array::store::{self, Store, StoreOptions};

use crate::{Error, Result};

/// Where an array or a group is: a path, a `.zip`, or an `s3://`, `gs://`, `az://` or `http(s)://` URL, with
/// the settings of its store and, in a repository, a version.
///
/// It is a plain value: nothing is contacted until it is opened.
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    text: String,
    options: StoreOptions,
    reference: Option<String>,
}

/// An opened [`Location`]. There need not be a node there yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Place {
    /// The store that holds the node.
    pub store: Arc<dyn Store>,
    /// The node's path in that store; empty for its root.
    pub path: String,
}

impl Location {
    /// A location with no settings, at a repository's `main` branch if it is in one.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), options: StoreOptions::default(), reference: None }
    }

    /// Sets one storage option, such as `endpoint` or `region`.
    #[must_use]
    pub fn with_option(mut self, key: &str, value: impl Into<String>) -> Self {
        self.options.set(key, value);
        self
    }

    /// Replaces all the storage options.
    #[must_use]
    pub fn with_options(mut self, options: StoreOptions) -> Self {
        self.options = options;
        self
    }

    /// Names a branch, a tag or a snapshot.
    #[must_use]
    pub fn with_ref(mut self, reference: impl Into<String>) -> Self {
        self.reference = Some(reference.into());
        self
    }

    /// The path or URL as it was given. A URL may hold credentials: for messages, use [`Store::describe`].
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The storage options.
    pub fn options(&self) -> &StoreOptions {
        &self.options
    }

    /// The branch, tag or snapshot, if one was named.
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    /// Finds the store, and the node's path in it.
    ///
    /// # Errors
    /// If the location or an option is not valid, or the ref doesn't exist.
    pub fn resolve(&self) -> Result<Place> {
        let store = store::open(&self.text, &self.options)?;
        match &self.reference {
            Some(name) => Err(Error::NotVersioned { place: store.describe(""), reference: name.clone() }),
            None => Ok(Place { store, path: String::new() }),
        }
    }

    /// Opens the array or the group that is there.
    ///
    /// # Errors
    /// As [`resolve`](Self::resolve) and [`Node::open`].
    pub fn open(&self) -> Result<Node> {
        let Place { store, path, .. } = self.resolve()?;
        Ok(Node::open(store, &path)?)
    }
}

impl<T: Into<String>> From<T> for Location {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// Leaves out the parts of a URL that may hold credentials, and the options' values.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.split_once("://").map_or(self.text.clone(), |(scheme, rest)| {
            let rest = rest.split(['?', '#']).next().unwrap_or_default();
            let user = rest.split('/').next().and_then(|authority| authority.rfind('@'));
            format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
        });
        f.debug_tuple("Location").field(&text).field(&self.options).field(&self.reference).finish()
    }
}
