//! Moving and deleting arrays and groups.

use zarr_array::store::join_key;

use super::Session;
use crate::catalog::Catalog;
use crate::error::invalid;
use crate::path::{relative, split, under};
use crate::{Error, Result};

impl Catalog {
    fn has_node(&self, path: &str) -> bool {
        ["zarr.json", ".zgroup", ".zarray"].iter().any(|name| self.files.contains_key(&join_key(path, name)))
    }

    fn check_node(&self, path: &str) -> Result<()> {
        if self.has_node(path) {
            Ok(())
        } else {
            Err(Error::NotFound(format!("there is no array or group at {path:?}")))
        }
    }
}

impl Session {
    /// Gives an array, or a group with all below it, another path. No chunk is touched.
    ///
    /// # Errors
    /// If there is no node at `from`, `to` is taken or lies inside it, or the parent of `to` is not a group.
    pub fn move_node(&self, from: &str, to: &str) -> Result<()> {
        let (from, to, mut state) = (from.trim_matches('/'), to.trim_matches('/'), self.writing()?);
        let (catalog, parent) = (&state.catalog, split(to).0);
        catalog.check_node(from)?;
        if relative(to, from).is_some() {
            return Err(invalid!(
                "{from:?} can't be moved to {to:?}, which lies inside it; choose a path outside"
            ));
        }
        if catalog.files.contains_key(to) || under(&catalog.files, to).next().is_some() {
            return Err(Error::AlreadyExists(format!(
                "{to:?} is taken; delete it first, or choose another path"
            )));
        }
        self.check_key(to)?;
        zarr_meta::check_node_name(split(to).1).map_err(|cause| invalid!("{cause}"))?;
        if let Some(array) = catalog.array_over(to) {
            return Err(invalid!("{to:?} lies inside the array {array:?}; choose a path in a group"));
        }
        if !parent.is_empty() && !catalog.has_node(parent) {
            return Err(Error::NotFound(format!(
                "there is no group {parent:?} to move {from:?} into; create it first"
            )));
        }
        let moved = state.catalog.remove(from);
        let renamed = |key: String| [to, &key[from.len()..]].concat();
        state.catalog.files.extend(moved.files.into_iter().map(|(key, value)| (renamed(key), value)));
        state.catalog.arrays.extend(moved.arrays.into_iter().map(|(path, array)| (renamed(path), array)));
        state.changes.claim(from);
        state.changes.claim(to);
        Ok(())
    }

    /// Deletes an array, or a group with all below it.
    ///
    /// # Errors
    /// If there is no node at `path`.
    pub fn delete_node(&self, path: &str) -> Result<()> {
        let path = path.trim_matches('/');
        self.state().catalog.check_node(path)?;
        self.remove_all(path)
    }
}
