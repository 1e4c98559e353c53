//! The keys of a session. A group's members are known from the snapshot, and only chunks need manifests.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use icechunk_format::manifest::ChunkPayload;
use zarr_array::driver::lock;
use zarr_array::store::{DirListing, StoreResult, join_key};

use super::{Entry, Session};
use crate::files::damaged;
use crate::node::{DOCUMENT, coordinate, is_within};

/// The rest of a key or path that is `prefix` or lies under it.
pub(super) fn below<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = key.strip_prefix(prefix)?;
    if prefix.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

impl Session {
    /// The node at `prefix` and those under it.
    pub(super) fn entries_under(&self, prefix: &str) -> Vec<(String, Entry)> {
        let entries = lock(&self.entries);
        let near = entries.range(prefix.to_owned()..).take_while(|(path, _)| path.starts_with(prefix));
        let under = near.filter(|(path, _)| below(path, prefix).is_some());
        under.map(|(path, entry)| (path.clone(), entry.clone())).collect()
    }

    /// Calls `visit` with each key under `prefix` and its size. It may call the session.
    pub(super) fn visit(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, u64) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        if let Some((array, rest)) = self.array_over(prefix).filter(|_| !prefix.is_empty()) {
            let path = prefix[..prefix.len() - rest.len()].trim_end_matches('/');
            let mut inside = |key: &str, size| match below(key, prefix) {
                Some("") | None => ControlFlow::Continue(()),
                Some(_) => visit(key, size),
            };
            return self.visit_chunks(path, &array, &mut inside).map(drop);
        }
        for (path, entry) in self.entries_under(prefix) {
            if visit(&join_key(&path, DOCUMENT), entry.node.document.len() as u64).is_break()
                || entry.node.is_array && self.visit_chunks(&path, &entry, visit)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn visit_chunks(
        &self,
        path: &str,
        array: &Entry,
        visit: &mut dyn FnMut(&str, u64) -> ControlFlow<()>,
    ) -> StoreResult<ControlFlow<()>> {
        let Some(metadata) = &array.node.metadata else {
            return Err(damaged(self, &join_key(path, DOCUMENT), "it describes no array that zgrid knows"));
        };
        let mut visit = |index: &[u32], size| {
            visit(&join_key(path, &metadata.key_encoding().key(&coordinate(index))), size)
        };
        let size_of = |(index, payload): (&Vec<u32>, &Option<ChunkPayload>)| {
            Some((index.clone(), payload.as_ref()?.length()))
        };
        let written: Vec<_> = lock(&array.edits).chunks.iter().filter_map(size_of).collect();
        if written.iter().try_for_each(|(index, size)| visit(index, *size)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let counts = array.node.counts();
        self.manifests.visit(&array.node, |index, payload| {
            let is_shown = is_within(index, &counts) && lock(&array.edits).keeps(index);
            if is_shown { visit(index, payload.length()) } else { ControlFlow::Continue(()) }
        })
    }

    pub(super) fn names(&self, prefix: &str) -> StoreResult<DirListing> {
        let (mut objects, mut folders) = (BTreeSet::new(), BTreeSet::new());
        let mut note = |key: &str, _| {
            let rest = below(key, prefix).unwrap_or(key);
            match rest.split_once('/') {
                Some((folder, _)) => folders.insert(folder.to_owned()),
                None => objects.insert(rest.to_owned()),
            };
            ControlFlow::Continue(())
        };
        if self.array_over(&join_key(prefix, DOCUMENT)).is_some() {
            self.visit(prefix, &mut note)?;
        } else {
            for (path, _) in self.entries_under(prefix) {
                _ = note(&join_key(&path, DOCUMENT), 0);
            }
        }
        let mut listing = DirListing::default();
        (listing.objects, listing.folders) = (objects.into_iter().collect(), folders.into_iter().collect());
        Ok(listing)
    }
}
