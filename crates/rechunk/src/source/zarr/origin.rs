//! A Zarr node, with all that is below it, as a dataset.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use zarr_array::Node;
use zarr_array::documents::Census;
use zarr_array::driver::{Pipeline, lock};
use zarr_array::store::{Store, join_key};
use zarr_meta::{NodeMetadata, ZarrFormat};

use super::array::ZarrSource;
use crate::digest::digest;
use crate::source::array::Inventory;
use crate::source::dataset::{Dataset, Origin, SourceIdentity, SourceNode};
use crate::{Error, Result};

impl Dataset {
    /// A Zarr array or group. Folders that hold nodes but have no document of their own count as groups.
    ///
    /// # Errors
    /// If the hierarchy can't be listed.
    pub fn of_node(root: &Node) -> Result<Self> {
        let (store, census) = (root.store(), Census::take(root)?);
        let origin = Self::origin_of(root, &census);
        let mut nodes = BTreeMap::new();
        for (below, metadata) in census.nodes {
            let path = join_key(root.path(), &below);
            let node = match metadata {
                Ok(NodeMetadata::Group(mut group)) => {
                    // A repository holds no summaries, and readers of a plain copy want one.
                    if below.is_empty() && store.is_versioned() {
                        group.consolidate([]);
                    }
                    Ok(SourceNode::Group(group))
                }
                Ok(NodeMetadata::Array(array)) => ZarrSource::new(store.clone(), &path, array)
                    .map(|source| SourceNode::Array(Arc::new(source))),
                Err(error) => Err(error.into()),
            };
            nodes.insert(below, node);
        }
        let unfinished = census.unfinished.iter().map(|below| {
            format!(
                "{} is the target of an unfinished job, and is left out; finish or remove it",
                origin.describe(below)
            )
        });
        let warnings = unfinished.collect();
        Ok(Self { nodes, origin, history: None, warnings })
    }

    pub(crate) fn origin_of(root: &Node, census: &Census) -> Arc<dyn Origin> {
        let mut arrays = Vec::new();
        for (below, node) in &census.nodes {
            let Ok(NodeMetadata::Array(array)) = node else { continue };
            let path = join_key(root.path(), below);
            let document = if array.format() == ZarrFormat::V2 { ".zarray" } else { "zarr.json" };
            let first_chunk = array.key_encoding().key(&vec![0; array.shape().len()].into());
            let chunk_folder = first_chunk.split_once('/').map(|(folder, _)| join_key(&path, folder));
            arrays.push(ArrayPlace { path, document, chunk_folder });
        }
        let (documents, other_files) = (census.documents, census.other_files.clone());
        let inventory = Inventory { documents, other_files, ..Inventory::default() };
        let (store, path) = (root.store().clone(), root.path().to_owned());
        let metadata_bytes = census.nodes.values().flatten().map(NodeMetadata::memory_bytes).sum();
        Arc::new(ZarrOrigin { store, path, digests: digests(census), metadata_bytes, arrays, inventory })
    }
}

#[derive(Debug)]
struct ZarrOrigin {
    store: Arc<dyn Store>,
    path: String,
    digests: BTreeMap<String, u64>,
    metadata_bytes: u64,
    arrays: Vec<ArrayPlace>,
    inventory: Inventory,
}

#[derive(Debug)]
struct ArrayPlace {
    path: String,
    document: &'static str,
    /// The first folder of its chunks, which a link may lead elsewhere.
    chunk_folder: Option<String>,
}

/// Of each node's metadata. A summary is left out, since a job may write into the group that it reads from.
fn digests(census: &Census) -> BTreeMap<String, u64> {
    let of = |node: &zarr_array::Result<NodeMetadata>| {
        let documents = match node {
            Ok(NodeMetadata::Group(group)) => {
                NodeMetadata::from(group.clone().into_format(group.format())).documents()
            }
            Ok(array) => array.documents(),
            Err(_) => Vec::new(),
        };
        digest(documents.iter().map(|(_, text)| text))
    };
    census.nodes.iter().map(|(path, node)| (path.clone(), of(node))).collect()
}

impl ZarrOrigin {
    /// When the metadata of each array was written, in nanoseconds.
    fn metadata_times(&self) -> Result<String> {
        let times = Mutex::new(vec![String::new(); self.arrays.len()]);
        Pipeline::for_store(&*self.store).run(self.arrays.iter().enumerate(), |(nth, array), _| {
            let written =
                self.store.stat(&join_key(&array.path, array.document))?.and_then(|info| info.modified);
            let age = written.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
            lock(&times)[nth] = age.as_nanos().to_string();
            Ok::<_, Error>(())
        })?;
        Ok(lock(&times).join(" "))
    }
}

impl Origin for ZarrOrigin {
    fn describe(&self, path: &str) -> String {
        self.store.describe(&join_key(&self.path, path))
    }

    fn identity(&self, named_version: Option<&str>) -> Result<SourceIdentity> {
        let own_place = || self.store.canonical(&self.path).unwrap_or_else(|| self.describe(""));
        let (place, version) = match (self.store.is_versioned(), named_version) {
            // A session is a place of its own, but all those of one snapshot hold the same.
            (true, Some(snapshot)) => (format!("/{} in a repository", self.path), Some(snapshot.to_owned())),
            (true, None) => (own_place(), None),
            (false, Some(version)) => (own_place(), Some(version.to_owned())),
            (false, None) => (own_place(), Some(self.metadata_times()?)),
        };
        Ok(SourceIdentity { place, version })
    }

    fn check_unchanged(&self) -> Result<()> {
        // A snapshot can't change. A writable session may be the job's own target.
        if self.store.is_versioned() {
            return Ok(());
        }
        let now = match Node::open(self.store.clone(), &self.path) {
            Err(zarr_array::Error::NotFound { .. } | zarr_array::Error::Unfinished { .. }) => BTreeMap::new(),
            root => digests(&Census::take(&root?)?),
        };
        let mut paths = self.digests.keys().chain(now.keys());
        let Some(path) = paths.find(|&path| self.digests.get(path) != now.get(path)) else { return Ok(()) };
        let how = match (self.digests.contains_key(path), now.contains_key(path)) {
            (true, true) => "its metadata has changed",
            (true, false) => "it has gone",
            _ => "it has appeared",
        };
        Err(Error::source_changed(self.describe(path), how))
    }

    /// Links may lead any array of a group elsewhere, so each is a place.
    fn places(&self) -> Vec<(Arc<dyn Store>, String)> {
        let arrays =
            self.arrays.iter().flat_map(|array| [&array.path].into_iter().chain(&array.chunk_folder));
        [&self.path].into_iter().chain(arrays).map(|path| (self.store.clone(), path.clone())).collect()
    }

    fn metadata_bytes(&self) -> u64 {
        self.metadata_bytes
    }

    fn inventory(&self) -> Inventory {
        self.inventory.clone()
    }

    fn folder(&self) -> Option<(Arc<dyn Store>, String)> {
        Some((self.store.clone(), self.path.clone()))
    }
}
