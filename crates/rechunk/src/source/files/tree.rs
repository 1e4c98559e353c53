//! The nodes of one file, or of a join.

use std::collections::BTreeMap;
use std::sync::Arc;

use zarr_array::store::join_key;

use super::origin::FileOrigin;
use crate::Result;
use crate::source::array::ArraySource;
use crate::source::dataset::SourceNode;

/// What the files hold, by path from their root.
pub(super) struct Tree {
    pub(super) nodes: BTreeMap<String, Result<SourceNode>>,
    pub(super) warnings: Vec<String>,
    pub(super) origin: FileOrigin,
}

impl Tree {
    /// The coordinate of each dimension of the variable at `path`, from its group or the nearest above.
    pub(super) fn coordinates_of(&self, path: &str) -> BTreeMap<String, Arc<dyn ArraySource>> {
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
