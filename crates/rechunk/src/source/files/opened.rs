//! One file's header, with only the chosen variables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zarr_array::store::{StoreError, StoreResult};
use zarr_meta::{Attributes, GroupMetadata, ZarrFormat};
use zarr_refs::{File, Variable};

use super::array::FileArray;
use super::origin::{FileOrigin, Stamp};
use super::piece::Piece;
use super::request::Files;
use super::tree::Tree;
use crate::source::dataset::SourceNode;
use crate::source::variables::nothing_to_drop;
use crate::{Error, Result};

pub(super) struct Opened {
    pub(super) place: String,
    pub(super) stamp: Stamp,
    pub(super) groups: BTreeMap<String, Attributes>,
    pub(super) variables: BTreeMap<String, Variable>,
    unreadable: BTreeMap<String, StoreError>,
    pub(super) warnings: Vec<String>,
    /// What was to be dropped, but is not in this file.
    pub(super) unmatched: Vec<String>,
    /// Emptied, but it keeps the pages that were read.
    _file: File,
}

impl Opened {
    /// Opens the file that was named in place `nth`.
    pub(super) fn open(files: &Files, nth: usize) -> Result<Self> {
        let (store, key) = &files.places[nth];
        // Taken first, so that a change during the opening counts as one.
        let stamp = Stamp::take(store, key)?;
        let mut file = File::open(Arc::clone(store), key, &files.references)?;
        let mut opened_variables = BTreeMap::new();
        let mut unreadable = BTreeMap::new();
        for (path, variable) in file.variables.drain(..) {
            match variable {
                Ok(variable) => _ = opened_variables.insert(path, variable),
                Err(error) => _ = unreadable.insert(path, error),
            }
        }
        let (groups, warnings) = (file.groups.drain(..).collect(), std::mem::take(&mut file.warnings));
        let mut opened = Self {
            place: store.describe(key),
            stamp,
            groups,
            variables: opened_variables,
            unreadable,
            warnings: Vec::new(),
            unmatched: Vec::new(),
            _file: file,
        };
        opened.choose(files)?;
        for (path, warning) in warnings {
            if opened.groups.contains_key(&path)
                || opened.variables.contains_key(&path)
                || files.variables.is_all()
            {
                let place = zarr_array::store::join_key(&opened.place, &path);
                opened.warnings.push(format!("{place}: {warning}"));
            }
        }
        Ok(opened)
    }

    fn choose(&mut self, files: &Files) -> Result<()> {
        let variables = files.variables.within(&files.inside);
        if variables.is_all() {
            return Ok(());
        }
        let paths = self.groups.keys().chain(self.variables.keys()).chain(self.unreadable.keys());
        let chosen = variables.choose(&paths.map(String::as_str).collect(), &self.dataset(), &self.place)?;
        self.hand_down_units(&chosen.paths, files.concat.as_deref());
        self.groups.retain(|path, _| chosen.paths.contains(path));
        self.variables.retain(|path, _| chosen.paths.contains(path));
        self.unreadable.retain(|path, _| chosen.paths.contains(path));
        self.unmatched = chosen.unmatched;
        Ok(())
    }

    /// Bounds of times, or along the join, get the units and calendar of a coordinate that is not `kept`. Their numbers
    /// would mean nothing without.
    fn hand_down_units(&mut self, kept: &BTreeSet<String>, joined: Option<&str>) {
        let (dataset, mut inherited) = (self.dataset(), Vec::new());
        for (path, coordinate) in dataset.arrays().filter(|(path, _)| !kept.contains(*path)) {
            let Some(bounds) = dataset.bounds(path) else { continue };
            let is_joined = joined.is_some() && coordinate.dimension_names().contains(&joined);
            if is_joined || zarr_dataset::Encoding::of(coordinate).is_time() {
                for key in ["units", "calendar"] {
                    let value = coordinate.attributes().get(key);
                    inherited.extend(value.map(|value| (bounds.to_owned(), key, value.clone())));
                }
            }
        }
        for (bounds, key, value) in inherited {
            if let Some(variable) = self.variables.get_mut(&bounds) {
                variable.metadata.attributes_mut().entry(key).or_insert(value);
            }
        }
    }

    /// How its variables refer to each other.
    pub(super) fn dataset(&self) -> zarr_dataset::Dataset<'_> {
        let arrays = self.variables.iter().map(|(path, variable)| (path.as_str(), &variable.metadata));
        zarr_dataset::Dataset::new(arrays)
            .with_groups(self.groups.iter().map(|(path, group)| (path.as_str(), group)))
    }

    /// Fails if a chosen variable can't be read.
    pub(super) fn whole(mut self) -> StoreResult<Self> {
        match self.unreadable.pop_first() {
            Some((path, error)) => Err(with_cure(&path, &error)),
            None => Ok(self),
        }
    }

    pub(super) fn dimensions(&self) -> BTreeSet<&str> {
        self.variables.values().flat_map(|variable| variable.metadata.dimension_names()).flatten().collect()
    }

    pub(super) fn check_dimension(&self, dimension: &str) -> Result<()> {
        let known = self.dimensions();
        if known.contains(dimension) {
            return Ok(());
        }
        if self.variables.get(dimension).is_some_and(|variable| variable.metadata.shape().is_empty()) {
            return Err(no_new_dimension(&self.place, dimension));
        }
        let (place, known) = (&self.place, Vec::from_iter(known));
        Err(Error::Invalid(format!(
            "{place} has no dimension {dimension:?} to join along; give --concat one of {known:?}"
        )))
    }

    /// The file as a source by itself.
    pub(super) fn into_tree(self, files: &Files) -> Tree {
        let mut origin = FileOrigin::new(files, vec![self.stamp]);
        let mut nodes = group_nodes(self.groups);
        for (path, Variable { metadata, contents, .. }) in self.variables {
            origin.add_references(&contents);
            let array =
                FileArray::new(origin.describe_in_file(&path), metadata, None, vec![Piece::whole(contents)]);
            nodes.insert(path, array.map(|array| SourceNode::Array(Arc::new(array))));
        }
        for (path, error) in self.unreadable {
            let error = if path == files.inside { error } else { with_cure(&path, &error) };
            nodes.insert(path, Err(error.into()));
        }
        let mut warnings = self.warnings;
        warnings.extend(self.unmatched.iter().map(|name| nothing_to_drop(&self.place, name)));
        Tree { nodes, warnings, origin }
    }
}

pub(super) fn group_nodes(groups: BTreeMap<String, Attributes>) -> BTreeMap<String, Result<SourceNode>> {
    let node = |(path, attributes)| {
        let mut group = GroupMetadata::new(ZarrFormat::V3);
        *group.attributes_mut() = attributes;
        (path, Ok(SourceNode::Group(group)))
    };
    groups.into_iter().map(node).collect()
}

pub(super) fn no_new_dimension(place: &str, path: &str) -> Error {
    Error::Invalid(format!(
        "{place}: {path:?} is a single value and no dimension, and a join can't make a new dimension; give each file \
         that dimension first, as with xarray's expand_dims"
    ))
}

fn with_cure(path: &str, error: &StoreError) -> StoreError {
    let joint = if error.message().contains("; ") { ", or" } else { ";" };
    let message = format!("{}{joint} leave it out with --drop-vars {path:?}", error.message());
    StoreError::new(error.kind(), error.place(), message)
}
