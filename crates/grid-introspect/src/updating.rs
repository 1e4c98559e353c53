//! Bringing a rechunked copy up to date from the difference between two snapshots of its source.
//!
//! Each array that is copied from a repository keeps a note of the snapshot, beside its chunks. That is not in
//! its attributes, which stay equal to the source's, nor in a group, whose readers warn of stray objects.

use std::collections::HashMap;

use rechunk::{Job, Member};
use zarr_array::store::{PutMode, StoreExt, join_key};
use zarr_array::{Array, Node, documents};
use zarr_manifest::{ArrayChange, ArrayDiff, Diff, Session};
use zarr_meta::json::{self, Value, json};
use zarr_meta::{ArrayMetadata, Region};

use crate::{Error, Place, Result};

const NOTE: &str = "zgrid-source.json";
const MAX_NOTE_BYTES: u64 = 1 << 20;

/// A copy, and the snapshot that it is to be of.
pub(crate) struct Replica<'a> {
    pub(crate) job: &'a Job,
    pub(crate) source: &'a Session,
    pub(crate) target: &'a Place,
}

impl Replica<'_> {
    /// Notes that each array is of the source's snapshot; or, while it is being changed, of none.
    pub(crate) fn write_notes(&self, is_current: bool) -> Result<()> {
        let snapshot = is_current.then(|| self.source.snapshot_id().to_string());
        for member in self.job.members() {
            let mut note = identity(&member);
            note["snapshot"] = json!(snapshot);
            self.target.store.put(
                &join_key(member.target, NOTE),
                json::print(&note).as_bytes(),
                PutMode::Replace,
            )?;
        }
        Ok(self.target.store.sync()?)
    }

    fn note(&self, path: &str) -> Result<Option<Value>> {
        Ok(self
            .target
            .store
            .get(&join_key(path, NOTE), MAX_NOTE_BYTES)?
            .map(|text| json::parse(&text).unwrap_or_default()))
    }

    /// Whether there is anything to update. An error if what is there isn't a copy from a repository.
    pub(crate) fn exists(&self) -> Result<bool> {
        let (store, path) = (&*self.target.store, self.target.path.as_str());
        let arrays = self.stored_arrays()?;
        let mut paths =
            self.job.members().map(|member| member.target).chain(arrays.iter().map(String::as_str));
        if paths.find_map(|path| self.note(path).transpose()).transpose()?.is_some() {
            return Ok(true);
        }
        if arrays.is_empty() { Ok(false) } else { Err(Error::NotACopy { place: store.describe(path) }) }
    }

    fn stored_arrays(&self) -> Result<Vec<String>> {
        let Place { store, path, .. } = self.target;
        let nodes = match documents::format_at(&**store, path)?
            .map(|_| Node::open(store.clone(), path))
            .transpose()?
        {
            Some(Node::Group(group)) => group.descendants()?.into_iter().map(|(_, node)| node).collect(),
            other => Vec::from_iter(other),
        };
        Ok(nodes
            .iter()
            .filter(|node| matches!(node, Node::Array(_)))
            .map(|node| node.path().to_owned())
            .collect())
    }

    /// Moves and resizes the arrays that can be kept, and gives the boxes of each that are left to rewrite.
    pub(crate) fn prepare(&self) -> Result<Vec<Option<Vec<Region>>>> {
        let (store, mut diffs, mut kept) =
            (&self.target.store, HashMap::<String, Option<Diff>>::new(), Vec::new());
        for member in self.job.members() {
            let (note, array) = (self.note(member.target)?, documents::format_at(&**store, member.target)?);
            if note.is_none() && array.is_some() {
                return Err(Error::NotACopy { place: store.describe(member.target) });
            }
            let mut note = note.filter(|note| array.is_some() && note.is_object()).unwrap_or(json!({}));
            let snapshot = note.as_object_mut().and_then(|members| members.shift_remove("snapshot"));
            let snapshot = snapshot.as_ref().and_then(Value::as_str).filter(|_| note == identity(&member));
            if let Some(snapshot) = snapshot.filter(|snapshot| !diffs.contains_key(*snapshot)) {
                diffs.insert(snapshot.to_owned(), self.since(snapshot)?);
            }
            let diff = snapshot.and_then(|snapshot| diffs[snapshot].as_ref());
            kept.push(diff.map(|diff| diff.arrays.iter().find(|array| array.path == member.source).cloned()));
        }
        // From here on a plain copy is of no one snapshot, so an update that is stopped rewrites it all.
        self.write_notes(false)?;
        for path in self.stored_arrays()? {
            if self.job.members().all(|member| member.target != path) && self.note(&path)?.is_some() {
                documents::Summaries::above(store, &path)?.update(None)?;
                documents::remove(&**store, &path)?;
            }
        }
        let follow = |(member, diff): (Member<'_>, Option<Option<ArrayDiff>>)| {
            diff.map_or(Ok(None), |diff| self.follow(&member, diff))
        };
        self.job.members().zip(kept).map(follow).collect()
    }

    /// `None` if that snapshot has expired, or was another repository's.
    fn since(&self, snapshot: &str) -> Result<Option<Diff>> {
        match self.source.repository().diff(snapshot, self.source.snapshot_id()) {
            Err(zarr_manifest::Error::NotFound(_) | zarr_manifest::Error::Expired(_)) => Ok(None),
            diff => Ok(Some(diff?)),
        }
    }

    fn follow(&self, member: &Member<'_>, diff: Option<ArrayDiff>) -> Result<Option<Vec<Region>>> {
        let (array, wanted) = (Array::open(self.target.store.clone(), member.target)?, member.metadata);
        let old = array.metadata();
        if !same_but_for_shape(&old, wanted) {
            return Ok(None);
        }
        let Some(diff) = diff else { return Ok((old.shape() == wanted.shape()).then(Vec::new)) };
        let is_shifted = diff.shift.iter().any(|&elements| elements != 0);
        if diff.change != ArrayChange::Edited {
            return Ok(None);
        } else if let Some(selection) = member.selection {
            let within = |region: &Region| {
                let part = region.intersect(selection)?;
                Some(
                    part.iter()
                        .zip(selection.iter())
                        .map(|(side, all)| side.start - all.start..side.end - all.start)
                        .collect(),
                )
            };
            return Ok((!is_shifted && old.shape() == wanted.shape())
                .then(|| diff.regions.iter().filter_map(within).collect()));
        } else if diff.old_shape.as_deref() != Some(old.shape())
            || (wanted.has_null_fill() && (is_shifted || old.shape() != wanted.shape()))
        {
            // Without a fill value, the places that a move leaves empty would need chunks too.
            return Ok(None);
        }
        if is_shifted {
            let axes = wanted.layout().write_grid().axes().iter().zip(&diff.shift);
            let objects = axes.map(|(axis, &elements)| match axis.uniform_edge().map(u64::cast_signed) {
                Some(edge) if elements % edge == 0 => Some(elements / edge),
                _ => (elements == 0).then_some(0),
            });
            let (Some(session), Some(objects)) = (&self.target.session, objects.collect::<Option<Vec<_>>>())
            else {
                return Ok(None);
            };
            array.resize(
                old.shape().iter().zip(wanted.shape()).map(|(&old, &new)| old.max(new)).collect::<Vec<_>>(),
            )?;
            session.shift_array(member.target, &objects)?;
            array.refresh()?;
        }
        array.resize(wanted.shape())?;
        Ok(Some(diff.regions))
    }
}

/// What a note must say for its snapshot to count.
fn identity(member: &Member<'_>) -> Value {
    json!({"zgrid_source": 1, "path": member.source, "selection": member.selection.map(Region::to_string)})
}

fn same_but_for_shape(old: &ArrayMetadata, new: &ArrayMetadata) -> bool {
    let bare = |array: &ArrayMetadata| {
        let mut array = array.clone().with_shape(new.shape()).ok()?;
        array.attributes_mut().clear();
        Some(array.to_json())
    };
    bare(old).is_some_and(|old| Some(old) == bare(new))
}
