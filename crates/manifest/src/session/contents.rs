//! A session's arrays and those of new data, as the check that one fits the other reads them.

use std::collections::BTreeMap;
use std::sync::Arc;

use zarr_array::store::StoreErrorKind;
use zarr_array::{Array, Group, Node};
use zarr_dataset::fit::{Contents, Elements, Fit};
use zarr_dataset::{Dataset, Role};
use zarr_meta::{ArrayMetadata, GroupMetadata, Region};

use super::Session;
use crate::path::within;
use crate::{Error, Result};

/// The arrays below a group, by their paths from it.
pub(super) struct Arrays {
    arrays: BTreeMap<String, (Array, Arc<ArrayMetadata>)>,
    top: Option<Arc<GroupMetadata>>,
    describe: fn(&Array) -> String,
}

impl Arrays {
    pub(super) fn of_session(session: &Session, group: &str) -> Result<Self> {
        let paths: Vec<_> =
            within(&session.state().catalog.arrays, group).map(|(path, _)| path.clone()).collect();
        // Arrays may lie below a path that has no group's document.
        let top = Group::open(session.store(), group).ok().map(|group| group.metadata());
        let mut stored =
            Self { arrays: BTreeMap::new(), top, describe: |array| format!("{:?}", array.path()) };
        for path in paths {
            stored.add(path[group.len()..].trim_start_matches('/'), Array::open(session.store(), &path)?);
        }
        Ok(stored)
    }

    /// The arrays of `new`. One that can't be opened is an error only if the check needs it.
    pub(super) fn of_group(new: &Group, stored: &Self, dimension: &str) -> Result<Self> {
        let describe = |array: &Array| array.store().describe(array.path());
        let mut added = Self { arrays: BTreeMap::new(), top: Some(new.metadata()), describe };
        let dataset = stored.dataset();
        let is_needed = |path: &str| {
            let moves =
                dataset.array(path).is_some_and(|array| array.dimension_names().contains(&Some(dimension)));
            moves || dataset.role(path) != Role::Data
        };
        let nodes = match new.walk() {
            // A web server may give no list, so it is asked for each array by name.
            Err(zarr_array::Error::Store(error)) if error.kind() == StoreErrorKind::Unsupported => {
                let needed = stored.arrays.keys().filter(|path| is_needed(path));
                needed.map(|path| (path.clone(), new.node(path))).collect()
            }
            nodes => nodes?,
        };
        for (path, node) in nodes {
            match node {
                Ok(Node::Array(array)) => added.add(&path, array),
                Ok(Node::Group(_)) | Err(zarr_array::Error::NotFound { .. }) => {}
                Err(error) if is_needed(&path) => return Err(error.into()),
                Err(_) => {}
            }
        }
        // A list may be out of date, or leave out an array below a folder that is no group.
        for (path, array) in dataset.arrays() {
            if !added.arrays.contains_key(path)
                && array.dimension_names().contains(&Some(dimension))
                && let Ok(array) = new.array(path)
            {
                added.add(path, array);
            }
        }
        Ok(added)
    }

    fn add(&mut self, path: &str, array: Array) {
        let metadata = array.metadata();
        self.arrays.insert(path.to_owned(), (array, metadata));
    }

    pub(super) fn array(&self, path: &str) -> Result<&Array> {
        let found = self.arrays.get(path).map(|(array, _)| array);
        found.ok_or_else(|| Error::NotFound(format!("there is no array {path:?}")))
    }

    /// The length of a dimension in the first array that has it.
    pub(super) fn length(&self, dimension: &str) -> Option<u64> {
        self.arrays.values().find_map(|(_, array)| {
            let axis = array.dimension_names().iter().position(|&name| name == Some(dimension))?;
            Some(array.shape()[axis])
        })
    }
}

impl Contents for Arrays {
    type Error = Error;

    fn dataset(&self) -> Dataset<'_> {
        let arrays = self.arrays.iter().map(|(path, (_, metadata))| (path.as_str(), &**metadata));
        Dataset::new(arrays).with_groups(self.top.iter().map(|top| ("", top.attributes())))
    }

    fn describe(&self, path: &str) -> String {
        self.array(path).map_or_else(|_| format!("{path:?}"), self.describe)
    }

    fn read(&self, path: &str, region: Region) -> Result<Elements> {
        let values = self.array(path)?.read_raw(region)?;
        Ok(match values.as_packed() {
            Some(packed) => Elements::Packed(packed.to_vec()),
            None => Elements::Items(values.iter().map(<[u8]>::to_vec).collect()),
        })
    }
}

impl Session {
    /// Checks `length` steps that the caller will roll in or append at the end of a dimension, and gives the
    /// warnings. `new` holds only their coordinates and times; messages call its arrays `the new 'name'`.
    ///
    /// # Errors
    /// As [`roll_in`](Self::roll_in).
    #[doc(hidden)]
    pub fn check_fit(
        &self,
        group: &str,
        dimension: &str,
        new: &Group,
        length: u64,
        is_roll: bool,
    ) -> Result<Vec<String>> {
        let mut stored = Arrays::of_session(self, group.trim_matches('/'))?;
        let mut added = Arrays::of_group(new, &stored, dimension)?;
        added.describe = |array| format!("the new '{}'", array.path());
        stored.arrays.retain(|path, _| !path.contains('/'));
        let before = stored.length(dimension).unwrap_or(0);
        let kept = if is_roll { length.min(before)..before } else { 0..before };
        let fit = Fit { dimension, kept, is_before: false, length, is_partial: true, noun: "repository" };
        let fitted = fit.check(&stored, &added)?;
        for (path, conversion) in fitted.arrays.iter().filter(|(_, conversion)| conversion.counts_time()) {
            for block in added.array(path)?.read_raw_blocks(.., 64 << 20)? {
                block?.iter().try_for_each(|item| conversion.convert(item).map(drop))?;
            }
        }
        Ok(fitted.warnings)
    }
}
