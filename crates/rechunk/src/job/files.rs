//! What a target gets beside its chunks and its metadata.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use zarr_array::documents::{Census, Files, KeyKind, OME_XML, SOURCE_NOTE, has_ome_xml};
use zarr_array::driver::Pipeline;
use zarr_array::store::{PutMode, Store, StoreExt, join_key};
use zarr_array::{Node, store};
use zarr_meta::json::{self, Value, json};
use zarr_meta::{NodeMetadata, Region};

use crate::copy::copy_keys;
use crate::source::{History, Origin};
use crate::spec::{ArraySpec, OtherFiles, Spec};
use crate::target::Claim;
use crate::{Error, Result};

const MAX_NOTE_BYTES: u64 = 1 << 20;

/// The note of an array that is copied from a repository, which names the snapshot; or with `None`, says that it is
/// being changed. It is not in the attributes, which stay equal to the source's, nor in a group, whose readers warn
/// of stray objects.
pub(crate) fn note_for(history: &dyn History, array: &ArraySpec, snapshot: Option<String>) -> Value {
    let selection = Some(&array.selection).filter(|selection| selection.shape() != array.original.shape());
    let mut note = json!({
        "zgrid_source": 1,
        "path": join_key(history.root(), &array.path),
        "selection": selection.map(Region::to_string),
        "snapshot": snapshot,
    });
    if let Some(steps) = array.steps.identity() {
        note["steps"] = steps.into();
        // A release that knows no steps must not take this for a plain copy, and patch it.
        note["selection"] = format!("{} with steps", array.selection).into();
    }
    note
}

/// The note of the array at `path`. One that can't be understood is null.
pub(crate) fn read_note(store: &dyn Store, path: &str) -> Result<Option<Value>> {
    let text = store.get(&join_key(path, SOURCE_NOTE), MAX_NOTE_BYTES)?;
    Ok(text.map(|text| json::parse(&text).unwrap_or_default()))
}

/// What to do about a note that is there already, just as it would be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EqualNote {
    /// In a repository, writing it again would be a commit of nothing.
    Leave,
    /// The run that wrote it may not have lived to sync it, and a sync covers only what this run has written.
    WriteAgain,
}

/// Stores notes by the paths of their arrays.
pub(crate) fn write_notes(
    store: &dyn Store,
    notes: impl Iterator<Item = (String, Value)> + Send,
    equal: EqualNote,
) -> Result<()> {
    Pipeline::for_store(store).run(notes, |(path, note), _| {
        if equal == EqualNote::WriteAgain || read_note(store, &path)?.as_ref() != Some(&note) {
            store.put(&join_key(&path, SOURCE_NOTE), json::print(&note).as_bytes(), PutMode::Replace)?;
        }
        Ok(())
    })
}

/// What to tell the user of the source's other files.
pub(super) fn warning(files: &Files, choice: OtherFiles) -> Result<Option<String>> {
    if let Some(place) = files.unreadable.as_ref().filter(|_| choice != OtherFiles::Skip) {
        return Err(Error::Invalid(format!(
            "{place}: this is listed but can't be read, like a link whose target is missing, and may stand for \
             an array; restore it, or leave it out with --other-files skip"
        )));
    }
    let summary = files.summary().filter(|_| choice == OtherFiles::Warn);
    Ok(summary.map(|files| format!("left out {files}; choose with --other-files copy or --other-files skip")))
}

pub(super) fn copy_ome_xml(origin: &dyn Origin, spec: &Spec, claim: &dyn Claim) -> Result<()> {
    let Some((source, root)) = origin.folder() else { return Ok(()) };
    for (below, _) in spec.nodes.iter().filter(|(_, node)| has_ome_xml(node.attributes())) {
        let key = join_key(below, OME_XML);
        store::copy_object(&*source, &join_key(&root, &key), None, &**claim.store(), &claim.key(&key))?;
    }
    Ok(())
}

/// Copies the files that are no part of a node, but for those within nodes that the job leaves out.
pub(super) fn copy_other_files(origin: &dyn Origin, spec: &Spec, claim: &dyn Claim) -> Result<()> {
    let Some((source, root)) = origin.folder() else { return Ok(()) };
    let others = Others::of(&Node::open(source.clone(), &root)?, origin, spec)?;
    let destination = |key: &str, _: &_| Ok(others.has(key)?.then(|| claim.key(key)));
    copy_keys((&*source, &root), &**claim.store(), &|_, _| Ok(()), destination).map(drop)
}

/// Whether a finished target has those files, each in its size.
pub(super) fn has_other_files(
    origin: &dyn Origin,
    spec: &Spec,
    store: &dyn Store,
    path: &str,
) -> Result<bool> {
    let Some((source, root)) = origin.folder() else { return Ok(true) };
    let (others, mut has_all) = (Others::of(&Node::open(source.clone(), &root)?, origin, spec)?, Ok(true));
    let is_in_place = |key: &str, size| -> Result<bool> {
        Ok(!others.has(key)? || store.stat(&join_key(path, key))?.is_some_and(|found| found.size == size))
    };
    source.list_info(&root, &mut |key, info| {
        has_all = is_in_place(key[root.len()..].trim_start_matches('/'), info.size);
        if matches!(has_all, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    has_all
}

/// Tells which keys of a source are other files to copy.
struct Others<'a> {
    census: Census,
    origin: &'a dyn Origin,
    targets: BTreeMap<&'a str, &'a NodeMetadata>,
}

impl<'a> Others<'a> {
    fn of(root: &Node, origin: &'a dyn Origin, spec: &'a Spec) -> Result<Self> {
        let targets = spec.nodes.iter().map(|(path, node)| (path.as_str(), node)).collect();
        Ok(Self { census: Census::take(root)?, origin, targets })
    }

    fn has(&self, key: &str) -> Result<bool> {
        let (holder, kind) = self.census.kind_of(key);
        if kind != KeyKind::Other || self.census.is_unfinished(key) {
            return Ok(false);
        }
        if let Some(NodeMetadata::Array(array)) = self.targets.get(holder)
            && KeyKind::of(Some(array), key[holder.len()..].trim_start_matches('/')) != KeyKind::Other
        {
            let place = self.origin.describe(key);
            return Err(Error::Invalid(format!(
                "{place}: the copy would take this file for a chunk; rename it, or use --other-files skip"
            )));
        }
        Ok(self.targets.contains_key(holder))
    }
}
