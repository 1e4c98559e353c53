//! Opening a location as a source of any kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use rechunk::source::{Dataset, Files, OverlapRule, References, SourceNode, Variables};
use zarr_array::store::join_key;
use zarr_array::{Array, Node};
use zarr_manifest::Session;

use crate::finding::{Finder, Found};
use crate::history::Snapshots;
use crate::location::Choices;
use crate::{Error, Location, Result};

/// An opened source. It is not a stable API.
#[doc(hidden)]
#[derive(Debug)]
pub enum Source {
    /// An array or a group, with its session if it is in a repository, and the variables to take.
    Zarr(Node, Option<Session>, Variables),
    /// netCDF, HDF5 or kerchunk files.
    Files(Dataset),
}

impl Source {
    /// The node, if the source is all of one.
    pub fn whole_node(&self) -> Option<&Node> {
        match self {
            Self::Zarr(node, _, variables) if variables.is_all() => Some(node),
            _ => None,
        }
    }

    pub(crate) fn session(&self) -> Option<&Session> {
        match self {
            Self::Zarr(_, session, _) => session.as_ref(),
            Self::Files(_) => None,
        }
    }

    /// If it is one variable of some files, the coordinates that can be read beside it, by their dimensions.
    pub fn coordinates(&self) -> BTreeMap<String, Array> {
        let Self::Files(Dataset { origin, .. }) = self else { return BTreeMap::new() };
        let as_array = |(dimension, source)| {
            let nodes = BTreeMap::from([(String::new(), Ok(SourceNode::Array(source)))]);
            let dataset = Dataset { nodes, origin: Arc::clone(origin), history: None, warnings: Vec::new() };
            Some((dimension, dataset.into_node().ok()?.into_array().ok()?))
        };
        origin.coordinates().into_iter().filter_map(as_array).collect()
    }

    /// Its groups and chosen arrays.
    ///
    /// # Errors
    /// If it can't be listed, or lacks a variable to keep.
    pub fn into_dataset(self) -> Result<Dataset> {
        match self {
            Self::Zarr(node, session, variables) => {
                let mut dataset = Dataset::of_node(&node)?.keep(&variables)?;
                dataset.history = crate::icechunk::history(&node, &dataset);
                // With changes that aren't committed, a session is of no snapshot.
                if let Some(session) = session.filter(|session| !session.has_uncommitted_changes()) {
                    dataset.history = Some(Arc::new(Snapshots { session, root: node.path().to_owned() }));
                }
                Ok(dataset)
            }
            Self::Files(dataset) => Ok(dataset),
        }
    }

    /// The source as a node to read, and what the user should know of it.
    ///
    /// # Errors
    /// As [`into_dataset`](Self::into_dataset).
    pub fn into_node(self) -> Result<(Node, Vec<String>)> {
        if let Some(node) = self.whole_node() {
            return Ok((node.clone(), Vec::new()));
        }
        let mut dataset = self.into_dataset()?;
        let warnings = std::mem::take(&mut dataset.warnings);
        Ok((dataset.into_node()?, warnings))
    }
}

fn texts(items: impl IntoIterator<Item = impl Into<String>>) -> impl Iterator<Item = String> {
    items.into_iter().map(Into::into)
}

impl Location {
    /// Adds more netCDF, HDF5 or kerchunk files, or globs of them. All are joined along one dimension, in the order
    /// of its coordinate.
    #[must_use]
    pub fn with_files(mut self, files: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.more_files.extend(texts(files));
        self
    }

    /// Reads only these variables, by path or glob, with their coordinates, bounds and grid mappings.
    #[must_use]
    pub fn with_vars(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.variables.keep.extend(texts(names));
        self
    }

    /// Leaves these variables out, by path or glob.
    #[must_use]
    pub fn with_drop_vars(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.variables.drop.extend(texts(names));
        self
    }

    /// Names the dimension to join files along. By default it is the one along which they differ.
    #[must_use]
    pub fn with_concat(mut self, dimension: impl Into<String>) -> Self {
        self.choices.concat = Some(dimension.into());
        self
    }

    /// Says which file gives a step that several hold. By default that is an error.
    #[must_use]
    pub fn with_overlap(mut self, overlap: OverlapRule) -> Self {
        self.choices.overlap = Some(overlap);
        self
    }

    /// Follows references, Icechunk's virtual chunks and external links that lead under these folders or URLs.
    #[must_use]
    pub fn with_allowed_prefixes(mut self, prefixes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.choices.allowed_prefixes.extend(texts(prefixes));
        self
    }

    /// Opens whatever is there.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    #[doc(hidden)]
    pub fn open_source(&self) -> Result<Source> {
        self.open_source_with("", || self.open_in_session())
    }

    /// As [`open_source`](Self::open_source), at the path `below` it, for a caller that opens Zarr in its own way.
    ///
    /// # Errors
    /// As `open_source`.
    #[doc(hidden)]
    pub fn open_source_with(
        &self,
        below: &str,
        open_zarr: impl FnOnce() -> Result<(Node, Option<Session>)>,
    ) -> Result<Source> {
        let (text, mut finder) = (self.as_str(), Finder::new(self.options()));
        if !self.choices.more_files.is_empty() {
            let listed = self.find_listed(&mut finder)?;
            return self.open_files(listed, below);
        }
        if let Some(found) = finder.by_name(text) {
            return self.open_files(found, below);
        }
        let mut failure = match open_zarr() {
            Ok(_) if self.choices.concat.is_some() || self.choices.overlap.is_some() => {
                return Err(invalid(
                    "the source is Zarr, and only files are joined; leave out --concat and --overlap",
                ));
            }
            Ok((node, session)) => return Ok(Source::Zarr(node, session, self.choices.variables.clone())),
            Err(
                failure @ (Error::Array(zarr_array::Error::NotFound { .. }) | Error::NotVersioned { .. }),
            ) => failure,
            Err(failure) => return Err(failure),
        };
        if let Some(found) = finder.by_looking(text) {
            return self.open_files(found, below);
        }
        if let Some(found) = finder.by_glob(text)? {
            return self.open_files(found, below);
        }
        if let Error::Array(zarr_array::Error::NotFound { hint, .. }) = &mut failure {
            *hint = finder.hint(text).or(hint.take());
        }
        Err(failure)
    }

    /// The path or URL of the file that this location is, or the first that it matches, and its format.
    /// `is_suspect` asks a server even if the name isn't a file's.
    #[doc(hidden)]
    pub fn file_format(&self, is_suspect: bool) -> Option<(String, &'static str)> {
        Finder::new(self.options()).format_at(self.as_str(), is_suspect)
    }

    /// Refuses a target that is a file of arrays: `zgrid rechunk *.nc` has lost its last word.
    ///
    /// # Errors
    /// If it is one.
    #[doc(hidden)]
    pub fn check_target_of(&self, source: &Self) -> Result<()> {
        match self.file_format(!source.choices.more_files.is_empty()) {
            Some((place, format)) => Err(invalid(format!(
                "{place} is a {format} file, and can't be the target; if it is a source, name the target after it"
            ))),
            None => match Finder::new(self.options()).glob_of_files(self.as_str()) {
                Some(place) => Err(invalid(format!(
                    "{place} is a glob, and can't be the target; if it is a source, check it and name the target after it"
                ))),
                None => Ok(()),
            },
        }
    }

    fn find_listed(&self, finder: &mut Finder<'_>) -> Result<Found> {
        let mut all = finder.listed(self.as_str())?;
        for text in &self.choices.more_files {
            let Found { files, inside, globs } = finder.listed(text)?;
            if inside != all.inside {
                let place = join_key(&files[0].0.describe(&files[0].1), &inside);
                return Err(invalid(format!(
                    "{place} names another part of its file than the first source does; name the same in all"
                )));
            }
            all.files.extend(files);
            all.globs.extend(globs);
        }
        Ok(all)
    }

    fn open_files(&self, Found { files: places, inside, globs }: Found, below: &str) -> Result<Source> {
        if let Some(reference) = self.reference() {
            return Err(Error::NotVersioned {
                place: places[0].0.describe(&places[0].1),
                reference: reference.into(),
            });
        }
        let Choices { variables, concat, overlap, allowed_prefixes, .. } = self.choices.clone();
        let references = References::new(allowed_prefixes, self.options().clone());
        let files =
            Files { places, globs, inside: join_key(&inside, below), variables, concat, overlap, references };
        Ok(Source::Files(Dataset::of_files(&files)?))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    rechunk::Error::Invalid(message.into()).into()
}
