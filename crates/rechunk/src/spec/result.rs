//! The target that a spec describes, as a source.

use std::collections::BTreeMap;
use std::sync::Arc;

use zarr_meta::NodeMetadata;

use super::Spec;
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
}
