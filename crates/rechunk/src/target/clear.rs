//! Taking an old node away, and putting a new one in its place. Metadata goes first and comes last, so that
//! nothing ever opens with chunks missing.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_array::documents::{JOB_FOLDER, JOB_RECORD};
use zarr_array::driver::Pipeline;
use zarr_array::store::{Store, join_key};
use zarr_meta::NodeMetadata;

use super::owner::Owner;
use crate::Result;

/// A flat array may have millions of objects in one folder, too many to name at once.
const AT_ONCE: usize = 1 << 16;

/// Calls `take` on each key under `folder` that `picks` by its relative key, those nearest to the folder first,
/// until none is left. `take` must remove it from there.
fn take_objects(
    store: &dyn Store,
    folder: &str,
    picks: impl Fn(&str) -> bool,
    take: impl Fn(&str) -> Result<()> + Sync,
) -> Result<()> {
    loop {
        let mut keys = Vec::new();
        store.list(folder, &mut |key| {
            let below = key[folder.len()..].trim_start_matches('/');
            keys.extend(picks(below).then(|| below.to_owned()));
            if keys.len() < AT_ONCE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        keys.sort_by_key(|key| key.matches('/').count());
        Pipeline::for_store(store).run(keys.iter(), |key, _| take(key))?;
        if keys.len() < AT_ONCE {
            return Ok(());
        }
    }
}

impl Owner {
    /// Makes the node at `path` stop opening.
    fn close_node(&self, path: &str) -> Result<()> {
        for name in ["zarr.json", ".zmetadata", ".zgroup", ".zarray"] {
            self.fenced.delete(&join_key(path, name))?;
        }
        Ok(self.store.sync()?)
    }

    /// Takes away all at `path` but the job's own files and the objects named in `kept`. Where the store can
    /// rename, they only move into this run's fence, which is quick, and go when that does.
    pub(super) fn set_aside(&self, path: &str, kept: &[&str]) -> Result<()> {
        let (store, count) = (&*self.store, AtomicU64::new(0));
        let is_doomed =
            |name: &str| name != JOB_RECORD && !name.starts_with(JOB_FOLDER) && !kept.contains(&name);
        let is_loose = |key: &str| !key.contains('/') && is_doomed(key);
        let folders =
            || Ok::<_, crate::Error>(store.list_folders(path)?.into_iter().filter(|name| is_doomed(name)));
        self.close_node(path)?;
        if store.can_rename() {
            let bin = format!("old-{:016x}", super::record::new_id());
            let move_away = |name: &str| {
                let place = self.fence_key(&format!("{bin}-{}", count.fetch_add(1, Ordering::Relaxed)));
                if store.rename(&join_key(path, name), &place)? { Ok(()) } else { self.check() }
            };
            folders()?.try_for_each(|name| move_away(&name))?;
            return take_objects(store, path, is_loose, move_away);
        }
        let delete = |key: &str| Ok(self.fenced.delete(&join_key(path, key))?);
        let is_document = |key: &str| {
            !key.starts_with(JOB_FOLDER)
                && NodeMetadata::DOCUMENTS.contains(&key.rsplit('/').next().unwrap_or(key))
        };
        take_objects(store, path, is_document, delete)?;
        store.sync()?;
        take_objects(store, path, is_loose, delete)?;
        for name in folders()? {
            self.fenced.delete_prefix(&join_key(path, &name))?;
        }
        // An unfinished upload makes no folder.
        self.check()?;
        Ok(store.discard_unfinished(path)?)
    }

    /// Deletes what [`set_aside`](Self::set_aside) has moved, to make room.
    pub(super) fn empty_bin(&self) -> Result<()> {
        let (fence, is_old) = (self.fence_key(""), |name: &str| name.starts_with("old-"));
        if self.store.can_rename() {
            for name in self.store.list_folders(&fence)?.iter().filter(|name| is_old(name)) {
                self.store.delete_prefix(&join_key(&fence, name))?;
            }
            take_objects(&*self.store, &fence, is_old, |key| {
                Ok(self.store.delete(&join_key(&fence, key))?)
            })?;
        }
        Ok(())
    }

    /// Moves all that is in the folder `from` to the folder `to`. It can be repeated after a kill.
    pub(super) fn move_in(&self, from: &str, to: &str) -> Result<()> {
        let store = &*self.store;
        let move_one = |name: &str| {
            if store.rename(&join_key(from, name), &join_key(to, name))? { Ok(()) } else { self.check() }
        };
        store.list_folders(from)?.iter().try_for_each(|name| move_one(name))?;
        take_objects(store, from, |key| !key.contains('/'), move_one)?;
        Ok(store.sync()?)
    }
}
