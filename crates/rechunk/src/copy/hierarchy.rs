//! A copy of a node with every file below it, which accounts for its source and owns its target as a job does.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use zarr_array::Node;
use zarr_array::documents::{self, ArrayKeys, Census, KeyKind, Parents, SOURCE_NOTE};
use zarr_array::driver::StoredArray;
use zarr_array::store::{ObjectInfo, Store, StoreErrorKind, StoreExt, join_key};
use zarr_meta::{NodeMetadata, Region};

use super::keys::{Copier, CopyReport, copy_keys};
use crate::digest::digest;
use crate::scratch::ScratchPlace;
use crate::source::{Dataset, SourceIdentity, stamp};
use crate::spec::{IfExists, Nodes};
use crate::target::{self, Claim, ClaimRequest, Claimed, Identity, Purpose, Record, Role};
use crate::{Error, Result};

/// Copies a node to `path` in a session, where nothing may be yet.
///
/// # Errors
/// If the source can't be read or changes meanwhile, or a store fails.
pub fn import(source: &Node, session: &Arc<dyn Store>, path: &str) -> Result<CopyReport> {
    let source = Source::open(source)?;
    Parents::check(session, path, source.root.metadata().format())?.create()?;
    for (below, node) in &source.nodes {
        documents::write(&**session, &join_key(path, below), node)?;
    }
    Ok(source.copy(&**session, |key| join_key(path, key))?.0)
}

/// Copies a node to the root of a plain store. A group gets consolidated metadata.
///
/// # Errors
/// As [`import`], and if the target holds anything but an export that was stopped.
pub fn export(source: &Node, store: Arc<dyn Store>) -> Result<CopyReport> {
    let source = Source::open(source)?;
    let mut nodes = source.nodes.clone();
    if let Some(((_, NodeMetadata::Group(root)), members)) = nodes.split_first_mut()
        && !store.is_versioned()
    {
        root.consolidate(members.iter().map(|(path, node)| (path.as_str(), node)));
    }
    let target = target::at(store.clone(), "", ScratchPlace::new(None, &*store, ""));
    let is_stopped_export =
        matches!(target.unfinished(), Ok(Some(record)) if record.purpose == Purpose::Export);
    if !is_stopped_export && store.has_keys("")? && !holds_only_job_folders(&*store)? {
        return Err(Error::Invalid(format!("{} is not empty; export to a new place", store.describe(""))));
    }
    let identity = SourceIdentity { place: source.root.store().describe(source.root.path()), version: None };
    let record = Record::new(Purpose::Export, Identity::new(identity, &[], &nodes), Vec::new());
    let request = ClaimRequest {
        record: &|| Ok(record.clone()),
        role: Role::Whole,
        if_exists: if is_stopped_export { IfExists::Overwrite } else { IfExists::Refuse },
        ticket: None,
        nodes: &nodes,
        can_stage: store.can_rename(),
    };
    let Claimed::Owned(claim) = target.claim(&request)? else {
        return Err(Error::Invalid(format!("{} is not empty; export to a new place", store.describe(""))));
    };
    store.expect_sync();
    match source.copy_checked(&*claim) {
        Ok(report) => claim.publish(&nodes).map(|()| report),
        Err(error) => Err(target::give_up(claim, error)),
    }
}

fn holds_only_job_folders(store: &dyn Store) -> Result<bool> {
    let mut is_job_folder = true;
    store.list("", &mut |key| {
        is_job_folder = key.starts_with(documents::JOB_FOLDER);
        if is_job_folder { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(is_job_folder)
}

struct Source<'a> {
    root: &'a Node,
    census: Census,
    /// Without summaries, as they would go stale.
    nodes: Nodes,
    /// The arrays whose chunks are checked on the way, by path.
    checked: BTreeMap<String, StoredArray>,
}

impl<'a> Source<'a> {
    fn open(root: &'a Node) -> Result<Self> {
        let (mut census, mut nodes) = (Census::take(root)?, Nodes::new());
        for (path, node) in std::mem::take(&mut census.nodes) {
            let node = match node? {
                NodeMetadata::Group(group) => group.clone().into_format(group.format()).into(),
                array => array,
            };
            census.nodes.insert(path.clone(), Ok(node.clone()));
            nodes.push((path, node));
        }
        // A repository has checksums of its own, and gives back whatever was stored in it.
        let arrays = nodes.iter().filter(|_| !root.store().is_versioned()).filter_map(|(path, node)| {
            let NodeMetadata::Array(array) = node else { return None };
            let stored = StoredArray::undecoded(root.store().clone(), &join_key(root.path(), path), array);
            Some((path.clone(), stored.ok()?))
        });
        let checked = arrays.collect();
        Ok(Self { root, census, nodes, checked })
    }

    /// If the key is that of a chunk or a shard, checks what needs no decoding.
    fn check(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let below = key[self.root.path().len()..].trim_start_matches('/');
        let Some(stored) = self.checked.get(self.census.kind_of(below).0) else { return Ok(()) };
        let Some(object) = stored.parse_key(key) else { return Ok(()) };
        let checked = stored.chain().check_chunk(bytes, &stored.object_shape(&object));
        checked.map_err(|cause| Error::Invalid(format!("{}: {cause}", stored.store().describe(key))))
    }

    /// Whether a key is neither a node's document, nor a chunk that a shrink left outside its array, nor litter.
    fn is_content(&self, key: &str) -> bool {
        let name = key.rsplit('/').next().unwrap_or(key);
        match self.census.kind_of(key).1 {
            KeyKind::Document => !NodeMetadata::DOCUMENTS.contains(&name),
            KeyKind::Litter => name == SOURCE_NOTE && !key.starts_with(documents::JOB_FOLDER),
            KeyKind::Outside => false,
            KeyKind::Chunk(_) | KeyKind::Other => !self.census.is_unfinished(key),
        }
    }

    /// A sum over the content of a folder, of what `describe` tells of each object.
    fn sum_content(
        &self,
        store: &dyn Store,
        root: &str,
        describe: impl Fn(&ObjectInfo) -> u64,
    ) -> Result<u64> {
        let mut sum = 0_u64;
        store.list_info(root, &mut |key, info| {
            let below = key[root.len()..].trim_start_matches('/');
            if self.is_content(below) {
                sum = sum.wrapping_add(term(below, describe(&info)));
            }
            ControlFlow::Continue(())
        })?;
        Ok(sum)
    }

    /// Copies the content to the keys that `place` gives. Also gives a sum over its keys, if they were listed.
    fn copy(
        &self,
        target: &dyn Store,
        place: impl Fn(&str) -> String + Sync,
    ) -> Result<(CopyReport, Option<u64>)> {
        let (store, root) = (&**self.root.store(), self.root.path());
        let origin = Dataset::origin_of(self.root, &self.census);
        let (mut arrays, mut version, mut keys) = (BTreeMap::new(), 0_u64, 0_u64);
        let copied = copy_keys((store, root), target, &|key, bytes| self.check(key, bytes), |key, info| {
            if let Some((path, Ok(NodeMetadata::Array(array)))) =
                self.census.nodes.get_key_value(self.census.kind_of(key).0)
            {
                let found =
                    arrays.entry(path).or_insert_with(|| ArrayKeys::new(store, &join_key(root, path), array));
                found.note(&join_key(root, key), info.size);
            }
            if !self.is_content(key) {
                return Ok(None);
            }
            (version, keys) = (version.wrapping_add(term(key, stamp(info))), keys.wrapping_add(term(key, 0)));
            Ok(Some(place(key)))
        });
        let (mut report, keys) = match copied {
            Err(Error::Array(zarr_array::Error::Store(error)))
                if error.kind() == StoreErrorKind::Unsupported && version == 0 =>
            {
                (self.copy_unlisted(target, place)?, None)
            }
            copied => (copied?, Some(keys)),
        };
        arrays.into_values().try_for_each(|array| array.finish().map(drop))?;
        origin.check_unchanged()?;
        if keys.is_some() && !store.is_versioned() && self.sum_content(store, root, stamp)? != version {
            return Err(Error::source_changed(store.describe(root), "its files have changed"));
        }
        report.arrays =
            self.nodes.iter().filter(|(_, node)| matches!(node, NodeMetadata::Array(_))).count() as u64;
        Ok((report, keys))
    }

    /// Asks for every chunk that the metadata names.
    fn copy_unlisted(&self, target: &dyn Store, place: impl Fn(&str) -> String + Sync) -> Result<CopyReport> {
        let check = |key: &str, bytes: &[u8]| self.check(key, bytes);
        let copier = Copier::new(&**self.root.store(), target, &check);
        for (path, node) in &self.nodes {
            let NodeMetadata::Array(array) = node else { continue };
            let chunks = array.layout().write_grid().chunks_in(&Region::whole(array.shape()));
            let keys = chunks.map(|chunk| join_key(path, &array.key_encoding().key(&chunk)));
            copier.copy(keys.map(|key| (join_key(self.root.path(), &key), place(&key))), false)?;
        }
        Ok(copier.report())
    }

    /// Copies into a claimed target, and checks that it then has just those keys.
    fn copy_checked(&self, claim: &dyn Claim) -> Result<CopyReport> {
        let (target, root) = (&**claim.store(), claim.key(""));
        let (report, keys) = self.copy(target, |key| claim.key(key))?;
        target.sync()?;
        if keys.is_some() && Some(self.sum_content(target, &root, |_| 0)?) != keys {
            let message =
                "something has added or removed files there during the copy; stop that, and run again".into();
            return Err(Error::TargetLost { place: target.describe(""), message });
        }
        Ok(report)
    }
}

fn term(key: &str, value: u64) -> u64 {
    digest([key.as_bytes(), &value.to_le_bytes()])
}
