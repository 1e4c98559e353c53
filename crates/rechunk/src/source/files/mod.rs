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
mod piece;
mod request;
mod summary;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use zarr_refs::{References, format_of};

use self::opened::Opened;
pub use self::request::{FilePlace, Files, Glob, OverlapRule};
use super::dataset::{Dataset, SourceNode};
use super::variables::not_a_group;
use crate::{Error, Result};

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
