//! Reading the notes of a copy, to learn what an update must do to each array. It writes nothing.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use zarr_array::store::{StoreExt, join_key};
use zarr_array::{Node, documents};
use zarr_meta::NodeMetadata;
use zarr_meta::json::Value;

use super::follow::{NO_HISTORY, OTHER_STEPS, Patch, Reason};
use crate::job::{Job, files};
use crate::source::{ArrayChanges, History, Since};
use crate::spec::ArraySpec;
use crate::{Error, Result};

/// What an update does to one array.
pub(super) enum Step {
    Add,
    Patch(Patch),
    Rewrite(Reason),
}

/// Paths count from the copy's root.
pub(super) struct Survey {
    /// For each array of the job.
    pub(super) steps: Vec<Step>,
    /// What the source is known to have lost. The user may have added other nodes, which stay.
    pub(super) lost_arrays: Vec<String>,
    /// Copies of the source's arrays that the job no longer makes.
    pub(super) stale_arrays: Vec<String>,
    /// The deepest first.
    pub(super) lost_groups: Vec<String>,
}

/// A job's target, as a copy of an earlier snapshot.
pub(super) struct Copy<'a> {
    pub(super) job: &'a Job,
    pub(super) history: &'a dyn History,
}

/// What has happened since each snapshot that a note names.
type Known = HashMap<String, Rc<Since>>;

impl Copy<'_> {
    fn at(&self, below: &str) -> String {
        join_key(&self.job.path, below)
    }

    fn note(&self, below: &str) -> Result<Option<Value>> {
        files::read_note(&*self.job.store, &self.at(below))
    }

    fn not_a_copy(&self, below: &str) -> Error {
        Error::NotACopy(self.job.store.describe(&self.at(below)))
    }

    /// Whether there is anything to update. An error if what is there isn't a copy of this source.
    pub(super) fn exists(&self) -> Result<bool> {
        for array in &self.job.spec.arrays {
            if self.note(&array.path)?.is_some() {
                return Ok(true);
            }
        }
        // A stopped update may have just moved the only array away.
        if self.job.target.unfinished()?.is_some() {
            return Ok(true);
        }
        let stored = self.stored_arrays()?;
        for below in &stored {
            if self.note(below)?.is_some_and(|note| note["path"] == join_key(self.history.root(), below)) {
                return Ok(true);
            }
        }
        if stored.is_empty() { Ok(false) } else { Err(self.not_a_copy("")) }
    }

    fn stored_arrays(&self) -> Result<Vec<String>> {
        let Job { store, path, .. } = self.job;
        if documents::format_at(&**store, path)?.is_none() {
            return Ok(Vec::new());
        }
        let Node::Group(group) = Node::open(store.clone(), path)? else { return Ok(vec![String::new()]) };
        let arrays = group.descendants()?.into_iter().filter(|(_, node)| matches!(node, Node::Array(_)));
        Ok(arrays.map(|(below, _)| below).collect())
    }

    pub(super) fn survey(&self) -> Result<Survey> {
        let (arrays, mut known) = (&self.job.spec.arrays, Known::new());
        let steps = arrays.iter().map(|array| self.step(array, &mut known)).collect::<Result<_>>()?;
        let (mut lost_arrays, mut stale_arrays) = (Vec::new(), Vec::new());
        for below in self.stored_arrays()? {
            if arrays.binary_search_by(|array| array.path.cmp(&below)).is_err()
                && let Some(note) = self.note(&below)?
                && let Since::Known(changes) = &*self.since(&note, &mut known)?
            {
                match note["path"].as_str().and_then(|path| changes.arrays.get(path)) {
                    Some(ArrayChanges::Removed) => lost_arrays.push(below),
                    _ if note["path"] == join_key(self.history.root(), &below) => stale_arrays.push(below),
                    _ => {}
                }
            }
        }
        let mut lost_groups = BTreeSet::new();
        for since in known.values() {
            let Since::Known(changes) = &**since else { continue };
            let below = changes.removed_groups.iter().filter_map(|path| match self.history.root() {
                "" => Some(path.as_str()),
                root => path.strip_prefix(root)?.strip_prefix('/'),
            });
            lost_groups.extend(below.map(str::to_owned));
        }
        Ok(Survey { steps, lost_arrays, stale_arrays, lost_groups: lost_groups.into_iter().rev().collect() })
    }

    fn step(&self, array: &ArraySpec, known: &mut Known) -> Result<Step> {
        let (store, path) = (&*self.job.store, self.at(&array.path));
        let Some(note) = self.note(&array.path)? else {
            return if store.has_keys(&path)? { Err(self.not_a_copy(&array.path)) } else { Ok(Step::Add) };
        };
        // A power cut can leave a note empty.
        if note.is_null() {
            return Ok(Step::Rewrite(NO_HISTORY));
        }
        let (ours, since) = (files::note_for(self.history, array, None), self.since(&note, known)?);
        if note["path"] != ours["path"] || matches!(*since, Since::Foreign) {
            return Err(self.not_a_copy(&array.path));
        }
        let (Since::Known(changes), Some(NodeMetadata::Array(old))) =
            (&*since, documents::read(store, &path)?)
        else {
            return Ok(Step::Rewrite(NO_HISTORY));
        };
        if note["steps"] != ours["steps"] {
            return Ok(Step::Rewrite(OTHER_STEPS));
        }
        if note["selection"] != ours["selection"] {
            return Ok(Step::Rewrite(NO_HISTORY));
        }
        let changes = changes.arrays.get(&join_key(self.history.root(), &array.path));
        Ok(Patch::following(changes, &old, array, store.is_versioned())
            .map_or_else(Step::Rewrite, Step::Patch))
    }

    fn since(&self, note: &Value, known: &mut Known) -> Result<Rc<Since>> {
        let Some(snapshot) = note["snapshot"].as_str() else { return Ok(Rc::new(Since::Unknown)) };
        if !known.contains_key(snapshot) {
            known.insert(snapshot.to_owned(), Rc::new(self.history.since(snapshot)?));
        }
        Ok(known[snapshot].clone())
    }

    /// Those of these paths, the deepest first, that are groups and hold nothing but each other.
    pub(super) fn bare_groups(&self, paths: &[String]) -> Result<Vec<String>> {
        let mut bare = BTreeSet::new();
        for below in paths {
            let (store, path) = (&*self.job.store, self.at(below));
            let found = store.list_dir(&path)?;
            if found.folders.iter().all(|name| bare.contains(&join_key(below, name)))
                && found.objects.iter().all(|name| NodeMetadata::DOCUMENTS.contains(&name.as_str()))
                && matches!(documents::read(store, &path)?, Some(NodeMetadata::Group(_)))
            {
                bare.insert(below.clone());
            }
        }
        Ok(bare.into_iter().rev().collect())
    }
}
