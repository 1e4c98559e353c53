//! netCDF, HDF5 and kerchunk files as sources: one file, or many that are joined along a dimension.

mod array;
mod attributes;
mod conversion;
mod dimension;
mod grid;
mod join;
mod opened;
mod order;
mod origin;
mod summary;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use zarr_array::store::{Store, StoreResult, join_key};
pub use zarr_refs::{References, format_of};

use self::opened::Opened;
use self::origin::FileOrigin;
use super::array::ArraySource;
use super::dataset::{Dataset, SourceNode};
use super::variables::{Variables, not_a_group};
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

/// What the files hold, by path from their root.
struct Tree {
    nodes: BTreeMap<String, Result<SourceNode>>,
    warnings: Vec<String>,
    origin: FileOrigin,
}

impl Tree {
    /// The coordinate of each dimension of the variable at `path`, from its group or the nearest above.
    fn coordinates_of(&self, path: &str) -> BTreeMap<String, Arc<dyn ArraySource>> {
        let array = |path: &str| match self.nodes.get(path) {
            Some(Ok(SourceNode::Array(array))) => Some(Arc::clone(array)),
            _ => None,
        };
        let Some(variable) = array(path) else { return BTreeMap::new() };
        let groups = || path.rmatch_indices('/').map(|(end, _)| &path[..end]).chain([""]);
        let coordinate =
            |name: &str| Some((name.to_owned(), groups().find_map(|group| array(&join_key(group, name)))?));
        variable.metadata().dimension_names().into_iter().flatten().filter_map(coordinate).collect()
    }
}

impl Dataset {
    /// Reads the header of each file. If there are several, it also reads and compares their coordinates, and the
    /// variables that they must share.
    ///
    /// # Errors
    /// If a file can't be opened, or the files don't make one dataset.
    pub fn of_files(files: &Files) -> Result<Self> {
        let mut first = Opened::open(files, 0)?;
        let mut tree = if files.places.len() == 1 {
            // What holds for a folder of files must hold on the day that it has only one.
            match dimension::of_one(files, &mut first)? {
                Some(dimension) => join::join(files, first.whole()?, &dimension)?,
                None => first.into_tree(files),
            }
        } else {
            let first = first.whole()?;
            let dimension = dimension::of_several(files, &first)?;
            join::join(files, first, &dimension)?
        };
        tree.origin.coordinates = tree.coordinates_of(&files.inside);
        tree.origin.variables =
            tree.nodes.values().filter(|node| matches!(node, Ok(SourceNode::Array(_)))).count();
        let inside = |(path, node): (String, _)| match &*files.inside {
            "" => Some((path, node)),
            root if path == root => Some((String::new(), node)),
            root => Some((path.strip_prefix(root)?.strip_prefix('/')?.to_owned(), node)),
        };
        let mut nodes: BTreeMap<_, _> = tree.nodes.into_iter().filter_map(inside).collect();
        let origin = Arc::new(tree.origin);
        match nodes.get_mut("") {
            // xarray looks for a summary first, and warns if there is none.
            Some(Ok(SourceNode::Group(root))) => root.consolidate([]),
            Some(Ok(SourceNode::Array(array))) if !files.variables.is_all() => {
                return Err(not_a_group(&array.describe()));
            }
            Some(_) => {}
            None => {
                return Err(Error::Invalid(format!(
                    "{} has no node {:?}; check the path",
                    origin.name, files.inside
                )));
            }
        }
        Ok(Self { nodes, origin, history: None, warnings: tree.warnings })
    }
}
