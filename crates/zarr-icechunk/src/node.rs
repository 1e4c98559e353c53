//! The groups and arrays of a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use icechunk_format::manifest::ManifestRef;
use icechunk_format::snapshot::{ManifestFileInfo, NodeData, NodeSnapshot};
use icechunk_format::{IcechunkResult, NodeId, SnapshotId};
use zarr_array::store::StoreResult;
use zarr_meta::{ArrayMetadata, json};

use crate::Repository;

pub(crate) const DOCUMENT: &str = "zarr.json";

/// A chunk's place in its array's grid.
pub(crate) type Index = Vec<u32>;

/// By path, without outer slashes.
pub(crate) type Nodes = BTreeMap<String, Arc<Node>>;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// It stays the same from one snapshot to the next. A node that a session has made has one of its own until the
    /// commit.
    pub(crate) id: NodeId,
    pub(crate) document: Bytes,
    pub(crate) is_array: bool,
    /// `None` for a group, and for an array whose document can't be parsed. Opening that one says why.
    pub(crate) metadata: Option<ArrayMetadata>,
    pub(crate) manifests: Vec<Split>,
}

/// The part of an array's grid that one manifest holds.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Split {
    pub(crate) manifest: ManifestRef,
    /// The memory that the manifest is expected to take.
    pub(crate) bytes: u64,
}

impl Node {
    /// The number of stored objects along each axis.
    pub(crate) fn counts(&self) -> Vec<u64> {
        self.metadata.as_ref().map_or_else(Vec::new, |array| array.layout().write_grid().chunk_counts())
    }

    /// The chunk of a key below the array. A shrink may leave chunks outside the grid, which no key names.
    pub(crate) fn index_of(&self, key: &str) -> Option<Index> {
        let array = self.metadata.as_ref()?;
        let chunk = array.key_encoding().parse(key, array.shape().len())?;
        let index = chunk.iter().map(|&at| u32::try_from(at).ok()).collect::<Option<Index>>()?;
        is_within(&index, &self.counts()).then_some(index)
    }
}

pub(crate) fn is_within(index: &[u32], counts: &[u64]) -> bool {
    index.len() == counts.len() && index.iter().zip(counts).all(|(&at, &count)| u64::from(at) < count)
}

pub(crate) fn coordinate(index: &[u32]) -> zarr_meta::ChunkCoord {
    index.iter().copied().map(u64::from).collect()
}

/// One snapshot.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) id: SnapshotId,
    pub(crate) time: SystemTime,
    pub(crate) nodes: Nodes,
}

impl Tree {
    pub(crate) fn load(repository: &Repository, id: &SnapshotId) -> StoreResult<Self> {
        repository.snapshot(id, |snapshot| {
            let sizes =
                snapshot.manifest_files().map(|file| file.map(|file| (file.id.clone(), memory_of(&file))));
            let sizes: HashMap<_, _> = sizes.collect::<IcechunkResult<_>>()?;
            let mut nodes = Nodes::new();
            for node in snapshot.iter() {
                let NodeSnapshot { id, path, user_data, node_data } = node?;
                let (is_array, manifests) = match node_data {
                    NodeData::Array { manifests, .. } => (true, manifests),
                    NodeData::Group => (false, Vec::new()),
                };
                let split = |manifest: ManifestRef| Split {
                    bytes: sizes.get(&manifest.object_id).copied().unwrap_or(0),
                    manifest,
                };
                let parse = || json::parse(&user_data).and_then(ArrayMetadata::from_v3_json).ok();
                let metadata = if is_array { parse() } else { None };
                let manifests = manifests.into_iter().map(split).collect();
                let node = Node { id, document: user_data, is_array, metadata, manifests };
                nodes.insert(path.as_str().trim_matches('/').to_owned(), Arc::new(node));
            }
            Ok(Self { id: id.clone(), time: snapshot.flushed_at()?.into(), nodes })
        })
    }
}

/// A snapshot gives only a manifest's compressed size. A reference unpacks to some 60 bytes, or twice that with a
/// URL; the compressed size stands for inline chunks.
fn memory_of(file: &ManifestFileInfo) -> u64 {
    const REFERENCE_BYTES: u64 = 96;
    (u64::from(file.num_chunk_refs) * REFERENCE_BYTES).saturating_add(file.size_bytes)
}
