//! The target that a spec describes, as a source.

use std::collections::BTreeMap;
use std::sync::Arc;

use zarr_array::Node;
use zarr_codecs::Chain;
use zarr_meta::NodeMetadata;

use super::{Options, Spec};
use crate::Result;
use crate::source::{Dataset, Origin, SourceNode};

impl Spec {
    /// The values that the target is to have.
    pub(crate) fn values(&self, origin: &Arc<dyn Origin>) -> Dataset {
        let mut nodes = BTreeMap::new();
        for (path, node) in &self.nodes {
            if let NodeMetadata::Group(group) = node {
                nodes.insert(path.clone(), Ok(SourceNode::Group(group.clone())));
            }
        }
        let arrays = self.arrays.iter();
        nodes.extend(arrays.map(|array| (array.path.clone(), Ok(SourceNode::Array(array.source.clone())))));
        Dataset { nodes, origin: origin.clone(), history: None, warnings: Vec::new() }
    }

    /// A read-only node with the values that the target will read as, after any lossy codecs that were asked for.
    pub(crate) fn to_node(&self, origin: &Arc<dyn Origin>) -> Result<Node> {
        let mut lossy = BTreeMap::new();
        for array in self.arrays.iter().filter(|array| !array.checks_values && !array.keeps_chunks) {
            if Chain::for_array(&array.target).is_ok_and(|chain| !chain.is_lossless() && !chain.is_variable())
            {
                lossy.insert(array.path.as_str(), &array.target);
            }
        }
        self.values(origin).into_node_through(&lossy)
    }
}

impl Dataset {
    /// A read-only node with the values of a copy that is made with these options, and what the user should know.
    ///
    /// # Errors
    /// If the options don't suit the source.
    pub fn into_shaped_node(self, options: &Options) -> Result<(Node, Vec<String>)> {
        let Self { nodes, origin, mut warnings, .. } = self;
        warnings
            .extend(origin.inventory().other_files.summary().map(|files| format!("not checked: {files}")));
        Ok((Spec::resolve(nodes, &*origin, options, false)?.to_node(&origin)?, warnings))
    }
}
