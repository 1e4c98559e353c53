//! Reading Icechunk's refs, snapshots and manifests.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::sync::Arc;
use std::time::SystemTime;

use icechunk_format::format_constants::{
    CompressionAlgorithmBin, ICECHUNK_FILE_HEADER_LEN, SpecVersionBin, parse_file_header,
};
use icechunk_format::manifest::{ChunkPayload, Manifest, ManifestRef};
use icechunk_format::repo_info::RepoInfo;
use icechunk_format::snapshot::{NodeSnapshot, Snapshot, SnapshotInfo};
use icechunk_format::{IcechunkFormatError, IcechunkResult, NodeId, SnapshotId};
use zarr_array::store::{Store, StoreError, StoreErrorKind, StoreExt};
use zarr_meta::{Attributes, ChunkCoord, json};

use crate::{Error, Result};

/// FlatBuffers can't be larger.
const MAX_FILE_BYTES: u64 = 1 << 31;

/// A snapshot's nodes, by path without outer slashes.
pub(super) type Nodes = BTreeMap<String, NodeSnapshot>;

pub(super) struct Commit {
    pub(super) id: SnapshotId,
    pub(super) parent: Option<SnapshotId>,
    pub(super) time: SystemTime,
    pub(super) message: String,
    pub(super) metadata: Attributes,
}

impl From<SnapshotInfo> for Commit {
    fn from(info: SnapshotInfo) -> Self {
        let SnapshotInfo { id, parent_id, flushed_at, message, metadata, .. } = info;
        Self {
            id,
            parent: parent_id,
            time: flushed_at.into(),
            message,
            metadata: metadata.into_iter().collect(),
        }
    }
}

pub(super) struct Source {
    pub(super) store: Arc<dyn Store>,
    pub(super) branches: BTreeMap<String, SnapshotId>,
    pub(super) tags: BTreeMap<String, SnapshotId>,
    /// All that a branch or a tag leads to.
    pub(super) commits: BTreeMap<SnapshotId, Commit>,
}

impl Source {
    pub(super) fn open(store: Arc<dyn Store>) -> Result<Self> {
        let (branches, tags, commits) = Default::default();
        let mut source = Self { store, branches, tags, commits };
        // Format 2 keeps all refs and parents in one file; format 1 has a file for each.
        let is_format_2 = source.store.stat("repo")?.is_some();
        let mut listed = if is_format_2 {
            source.read_repo_file()?
        } else {
            source.read_refs().map(|()| BTreeMap::new())?
        };
        let mut next: Vec<_> = source.branches.values().chain(source.tags.values()).cloned().collect();
        while let Some(id) = next.pop() {
            if source.commits.contains_key(&id) {
                continue;
            }
            let commit = match listed.remove(&id) {
                Some(commit) => commit,
                None => source.snapshot(&id, SnapshotInfo::from_snapshot_file)?.into(),
            };
            next.extend(commit.parent.clone());
            source.commits.insert(id, commit);
        }
        Ok(source)
    }

    fn read_repo_file(&mut self) -> Result<BTreeMap<SnapshotId, Commit>> {
        let (branches, tags, commits) = self.read("repo", |_, bytes| {
            let info = RepoInfo::from_buffer(bytes)?;
            let owned = |(name, id): (&str, SnapshotId)| (name.to_owned(), id);
            let commits = info.all_snapshots()?.map(|info| info.map(|info| (info.id.clone(), info.into())));
            Ok((
                info.branches()?.map(owned).collect(),
                info.tags()?.map(owned).collect(),
                commits.collect::<IcechunkResult<_>>()?,
            ))
        })?;
        (self.branches, self.tags) = (branches, tags);
        Ok(commits)
    }

    fn read_refs(&mut self) -> Result<()> {
        let keys = self.store.keys("refs")?;
        for key in keys.iter().filter(|key| keys.binary_search(&format!("{key}.deleted")).is_err()) {
            let name = key.strip_prefix("refs/").and_then(|key| key.strip_suffix("/ref.json"));
            let Some((kind, name)) = name.and_then(|name| name.split_once('.')) else { continue };
            let document =
                json::parse(&self.store.get(key, 1 << 20)?.unwrap_or_default()).unwrap_or_default();
            let id = document["snapshot"].as_str().and_then(|id| SnapshotId::try_from(id).ok());
            let id = id.ok_or_else(|| self.damaged(key, "it names no snapshot"))?;
            let refs = if kind == "tag" { &mut self.tags } else { &mut self.branches };
            refs.insert(name.to_owned(), id);
        }
        Ok(())
    }

    pub(super) fn damaged(&self, key: &str, problem: impl Display) -> Error {
        let message = format!("can't be read as Icechunk: {problem}; check that Icechunk itself can read it");
        StoreError::new(StoreErrorKind::Corrupt, self.store.describe(key), message).into()
    }

    /// Parses a file. The library trusts the indices inside one, so its panics count as damage too.
    fn read<T>(
        &self,
        key: &str,
        parse: impl FnOnce(SpecVersionBin, Vec<u8>) -> IcechunkResult<T>,
    ) -> Result<T> {
        let stored =
            self.store.get(key, MAX_FILE_BYTES)?.ok_or_else(|| self.damaged(key, "it is missing"))?;
        let refused = |error: IcechunkFormatError| self.damaged(key, error.kind);
        let (header, mut bytes) = (parse_file_header(&stored).map_err(refused)?, Vec::new());
        let mut body = &stored[ICECHUNK_FILE_HEADER_LEN..];
        match header.compression {
            CompressionAlgorithmBin::None => body.read_to_end(&mut bytes),
            CompressionAlgorithmBin::Zstd => zstd::Decoder::new(body)
                .and_then(|decoder| decoder.take(MAX_FILE_BYTES).read_to_end(&mut bytes)),
        }
        .map_err(|error| self.damaged(key, error))?;
        let parsed =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(header.spec_version, bytes)));
        parsed.map_err(|_| self.damaged(key, "it is malformed"))?.map_err(refused)
    }

    fn snapshot<T>(&self, id: &SnapshotId, ask: impl FnOnce(&Snapshot) -> IcechunkResult<T>) -> Result<T> {
        self.read(&format!("snapshots/{id}"), |version, bytes| ask(&Snapshot::from_buffer(version, bytes)?))
    }

    pub(super) fn nodes(&self, id: &SnapshotId) -> Result<Nodes> {
        let by_path = |node: NodeSnapshot| (node.path.to_string().trim_matches('/').to_owned(), node);
        self.snapshot(id, |snapshot| snapshot.iter().map(|node| node.map(by_path)).collect())
    }

    /// The chunks of one array in a manifest. It may hold others, outside the extents, that no longer count.
    pub(super) fn chunks(
        &self,
        array: &NodeId,
        manifest: &ManifestRef,
    ) -> Result<Vec<(ChunkCoord, ChunkPayload)>> {
        self.read(&format!("manifests/{}", manifest.object_id), |_, bytes| {
            let chunks = Arc::new(Manifest::from_buffer(bytes)?).iter(array.clone())?;
            let inside = chunks
                .filter(|chunk| chunk.as_ref().map_or(true, |(at, _)| manifest.extents.contains(&at.0)));
            inside
                .map(|chunk| chunk.map(|(at, payload)| (at.0.into_iter().map(u64::from).collect(), payload)))
                .collect()
        })
    }
}
