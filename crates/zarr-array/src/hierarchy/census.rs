//! Everything under a node, for those who must account for all of it: a copy, and a check of one.

use std::collections::BTreeMap;

use zarr_meta::{Attributes, GroupMetadata, NodeMetadata};

use super::Node;
use super::ancestors::ancestors;
use super::keys::{Files, KeyKind};
use super::walk::{Reach, find};
use crate::store::join_key;
use crate::{Error, Result, locks};

/// Where bioformats2raw keeps the microscope's metadata. OME-Zarr counts it as part of the image.
pub const OME_XML: &str = "OME/METADATA.ome.xml";

/// Whether a group with these attributes may have an [`OME_XML`].
pub fn has_ome_xml(attributes: &Attributes) -> bool {
    const MARK: &str = "bioformats2raw.layout";
    attributes.contains_key(MARK) || attributes.get("ome").is_some_and(|ome| ome.get(MARK).is_some())
}

/// A node and what lies below it, but for the objects inside its arrays. Paths count from that node.
#[derive(Debug)]
pub struct Census {
    /// Each node's metadata, or what is wrong with it. A folder that has a node below it and no document of its
    /// own, as TensorStore leaves them, counts as a group.
    pub nodes: BTreeMap<String, Result<NodeMetadata>>,
    /// The documents of the groups.
    pub documents: u64,
    /// The files outside arrays that are no part of a node.
    pub other_files: Files,
    /// The targets of unfinished jobs.
    pub unfinished: Vec<String>,
}

impl Census {
    /// Walks the hierarchy.
    ///
    /// # Errors
    /// If it can't be listed and has no consolidated metadata, or is too deep.
    pub fn take(root: &Node) -> Result<Self> {
        let (metadata, other_files) = (root.metadata(), Files::default());
        let implied = GroupMetadata::new(metadata.format());
        let nodes = BTreeMap::from([(String::new(), Ok(metadata))]);
        let mut census = Self { nodes, documents: 0, other_files, unfinished: Vec::new() };
        let Node::Group(group) = root else { return Ok(census) };
        let walked = find(group, Reach::Everything)?;
        for (path, node) in walked.nodes {
            if matches!(node, Err(Error::Unfinished { .. })) {
                census.unfinished.push(path);
                continue;
            }
            for (folder, _) in ancestors(&path) {
                if !census.nodes.contains_key(folder) {
                    census.nodes.insert(folder.to_owned(), Ok(implied.clone().into()));
                }
            }
            census.nodes.insert(path, node);
        }
        census.unfinished.sort();
        for key in walked.files {
            match census.kind_of(&key).1 {
                KeyKind::Document => census.documents += 1,
                KeyKind::Other => census.other_files.note(&**root.store(), &join_key(root.path(), &key)),
                _ => {}
            }
        }
        Ok(census)
    }

    /// The path of the innermost node that holds a key, and what the key is to that node.
    pub fn kind_of<'a>(&self, key: &'a str) -> (&'a str, KeyKind) {
        let holder = ancestors(key).find_map(|(path, rest)| Some((path, self.nodes.get(path)?, rest)));
        match holder {
            Some((path, Ok(NodeMetadata::Array(array)), rest)) => (path, KeyKind::of(Some(array), rest)),
            Some((path, ..)) if self.is_ome_xml(key) => (path, KeyKind::Document),
            Some((path, _, rest)) => (path, KeyKind::of(None, rest)),
            None => ("", KeyKind::Other),
        }
    }

    /// Whether a key lies in the target of an unfinished job.
    pub fn is_unfinished(&self, key: &str) -> bool {
        self.unfinished.iter().any(|job| key.strip_prefix(job).is_some_and(|rest| rest.starts_with('/')))
    }

    fn is_ome_xml(&self, key: &str) -> bool {
        let image = key.strip_suffix(OME_XML).and_then(|path| self.nodes.get(path.trim_end_matches('/')));
        matches!(image, Some(Ok(image)) if has_ome_xml(image.attributes()))
    }

    /// The nodes as handles, and an error for each unfinished job.
    pub(crate) fn into_nodes(self, root: &Node) -> Vec<(String, Result<Node>)> {
        let (store, epoch) = (root.store(), locks::epoch());
        let mut nodes = vec![(String::new(), Ok(root.clone()))];
        for (below, metadata) in self.nodes.into_iter().skip(1) {
            let path = join_key(root.path(), &below);
            nodes.push((below, metadata.map(|metadata| Node::new(store.clone(), path, metadata, epoch))));
        }
        for below in self.unfinished {
            let place = store.describe(&join_key(root.path(), &below));
            nodes.push((below, Err(Error::Unfinished { place })));
        }
        nodes.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
        nodes
    }
}
