//! Choosing some of a source's variables.

use std::collections::BTreeSet;

use glob::{MatchOptions, Pattern};
use zarr_array::documents::ancestors;
use zarr_array::store::join_key;
use zarr_meta::text;

use super::dataset::{Dataset, SourceNode};
use crate::{Error, Result};

/// Which variables to take, by paths or globs. The default takes all. Naming a group names all that is in it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Variables {
    /// Only these, with their coordinates, bounds and grid mappings; all if there is none.
    pub keep: Vec<String>,
    /// But never these.
    pub drop: Vec<String>,
}

/// The paths that a choice leaves.
pub(super) struct Chosen {
    pub(super) paths: BTreeSet<String>,
    /// What was to be dropped, but is not there.
    pub(super) unmatched: Vec<String>,
}

impl Variables {
    /// Whether it takes every variable.
    pub fn is_all(&self) -> bool {
        self.keep.is_empty() && self.drop.is_empty()
    }

    /// The same choice within the node at `path`, as seen from the root.
    pub(super) fn within(&self, path: &str) -> Self {
        let below =
            |names: &[String]| names.iter().map(|name| join_key(path, name.trim_matches('/'))).collect();
        let keep =
            if self.keep.is_empty() && !path.is_empty() { vec![path.to_owned()] } else { below(&self.keep) };
        Self { keep, drop: below(&self.drop) }
    }

    /// Chooses among `paths`, which are those of all groups and variables. `readable` has the variables that can be
    /// read.
    pub(super) fn choose(
        &self,
        paths: &BTreeSet<&str>,
        readable: &zarr_dataset::Dataset<'_>,
        place: &str,
    ) -> Result<Chosen> {
        let mut kept = if self.keep.is_empty() { paths.clone() } else { BTreeSet::new() };
        for name in &self.keep {
            let found = matching(name, paths);
            if found.is_empty() {
                return Err(Error::Invalid(format!(
                    "{place} has no variable {name:?}; {}",
                    suggestion(name, paths)
                )));
            }
            kept.extend(found);
        }
        let (mut dropped, mut unmatched) = (BTreeSet::new(), Vec::new());
        for name in &self.drop {
            match matching(name, paths) {
                found if found.is_empty() => unmatched.push(name.clone()),
                found => dropped.extend(found),
            }
        }
        let has_variable = |paths: &BTreeSet<&str>| paths.iter().any(|path| readable.group(path).is_none());
        let had_variable = has_variable(&kept);
        kept.retain(|path| !dropped.contains(path));
        if had_variable && !has_variable(&kept) {
            return Err(Error::Invalid(format!(
                "{place}: --drop-vars {:?} leaves no variable; drop fewer, or choose others",
                self.drop.join(",")
            )));
        }
        if !self.keep.is_empty() {
            let companions: Vec<_> = kept.iter().flat_map(|path| readable.companions(path)).collect();
            kept.extend(companions.into_iter().filter(|path| !dropped.contains(path)));
        }
        let groups = kept.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let paths = kept.iter().copied().chain(groups).chain([""]).map(str::to_owned).collect();
        Ok(Chosen { paths, unmatched })
    }
}

impl Dataset {
    /// Leaves only the chosen variables, and the groups above them.
    ///
    /// # Errors
    /// If a variable to keep is not there, or the source is one array.
    pub fn keep(mut self, variables: &Variables) -> Result<Self> {
        if variables.is_all() {
            return Ok(self);
        }
        let place = self.origin.describe("");
        let (mut arrays, mut groups) = (Vec::new(), Vec::new());
        for (path, node) in &self.nodes {
            match node {
                Ok(SourceNode::Array(_)) if path.is_empty() => return Err(not_a_group(&place)),
                Ok(SourceNode::Array(array)) => arrays.push((path.as_str(), array.metadata())),
                Ok(SourceNode::Group(group)) => groups.push((path.as_str(), group.attributes())),
                Err(_) => {}
            }
        }
        let readable = zarr_dataset::Dataset::new(arrays).with_groups(groups);
        let chosen = variables.choose(&self.nodes.keys().map(String::as_str).collect(), &readable, &place)?;
        self.warnings.extend(chosen.unmatched.iter().map(|name| nothing_to_drop(&place, name)));
        self.nodes.retain(|path, _| chosen.paths.contains(path));
        self.list_only_what_is_left();
        // A summary would still list what is left out.
        for node in self.nodes.values_mut() {
            if let Ok(SourceNode::Group(group)) = node
                && group.is_consolidated()
            {
                group.consolidate([]);
            }
        }
        Ok(self)
    }

    /// Makes OME-Zarr's plates, wells and images list just the nodes that there are.
    fn list_only_what_is_left(&mut self) {
        let arrays = self.nodes.iter().filter(|(_, node)| !matches!(node, Ok(SourceNode::Group(_))));
        let holders = arrays.flat_map(|(path, _)| ancestors(path).map(|(above, _)| above).chain([&**path]));
        let filled: BTreeSet<String> = holders.map(str::to_owned).collect();
        for (path, node) in &mut self.nodes {
            if let Ok(SourceNode::Group(group)) = node {
                zarr_dataset::ome::list_only(path, group.attributes_mut(), |path| filled.contains(path));
            }
        }
    }
}

pub(super) fn not_a_group(place: &str) -> Error {
    Error::Invalid(format!(
        "{place} is one array, with no variables to choose from; leave out --vars and --drop-vars"
    ))
}

pub(super) fn nothing_to_drop(place: &str, name: &str) -> String {
    format!("{place} has no variable {name:?} to drop; check its spelling")
}

/// The paths that a name means, and those below them. A path that exists wins over a glob.
pub(crate) fn matching<'a>(name: &str, paths: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let name = name.trim_matches('/');
    let pattern = Pattern::new(name).ok().filter(|_| !paths.contains(name));
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_named =
        |path: &str| pattern.as_ref().map_or(path == name, |pattern| pattern.matches_with(path, options));
    let is_meant =
        |path: &&str| is_named(path) || path.match_indices('/').any(|(end, _)| is_named(&path[..end]));
    paths.iter().copied().filter(|path| !path.is_empty()).filter(is_meant).collect()
}

pub(crate) fn suggestion(name: &str, paths: &BTreeSet<&str>) -> String {
    const SHOWN: usize = 8;
    let known = || paths.iter().copied().filter(|path| !path.is_empty());
    let in_a_group = known().find(|path| path.rsplit('/').next() == Some(name));
    if let Some(similar) = in_a_group.or_else(|| text::closest(name, known())) {
        return format!("did you mean {similar:?}?");
    }
    let first: Vec<_> = known().take(SHOWN).map(|path| format!("{path:?}")).collect();
    match known().count() {
        0 => "it has none at all".to_owned(),
        count => format!("it has {}{}", first.join(", "), if count > SHOWN { " and more" } else { "" }),
    }
}
