//! Listing keys, and deleting all under a prefix.

use std::collections::BTreeSet;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use zarr_array::store::{DirListing, join_key};
use zarr_meta::ArrayMetadata;

use super::{Session, State};
use crate::Result;
use crate::manifest::Manifest;
use crate::objects::Objects;
use crate::path::{relative, stem, under};
use crate::tree::Bounds;

/// The chunks of one array whose keys lie under a prefix.
struct Chunks {
    path: String,
    manifest: Arc<Manifest>,
    metadata: Arc<ArrayMetadata>,
    window: Bounds,
}

impl Chunks {
    fn visit(
        &self,
        objects: &Objects,
        mut visit: impl FnMut(&str, u64) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut key = stem(&self.path);
        let stem_len = key.len();
        for chunk in self.manifest.chunks(objects, &self.window) {
            let (point, value) = chunk?;
            key.truncate(stem_len);
            self.metadata.key_encoding().push_key(&self.manifest.chunk(&point), &mut key);
            if visit(&key, value.len()).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl State {
    /// The chunks of the array at `path` that lie under `folder`, which is relative to it.
    fn chunks_under(&self, objects: &Objects, path: &str, folder: &str) -> Result<Option<Chunks>> {
        let (manifest, metadata) = (self.catalog.manifest(path)?, self.catalog.metadata(objects, path)?);
        let (grid, rank) = (metadata.layout().write_grid(), metadata.shape().len());
        let mut window = manifest.bounds(grid);
        if !folder.is_empty() {
            // A folder that holds chunks is a chunk's key with its last indices missing.
            let first = (1..=rank).find_map(|free| {
                let chunk = metadata.key_encoding().parse(&[folder, &"/0".repeat(free)].concat(), rank)?;
                grid.chunk_region(&chunk).map(|_| (manifest.point(&chunk), rank - free))
            });
            let Some((first, fixed)) = first else { return Ok(None) };
            window = (0..fixed).fold(window, |window, axis| window?.slab(axis, first[axis], first[axis]));
        }
        let (path, manifest, metadata) = (path.to_owned(), Arc::clone(manifest), Arc::clone(metadata));
        Ok(window.map(|window| Chunks { path, manifest, metadata, window }))
    }

    /// The chunks under `prefix`, if that is an array or a folder inside one.
    fn chunks_inside(&self, objects: &Objects, prefix: &str) -> Result<Option<Chunks>> {
        let Some(path) = self.catalog.array_over(prefix) else { return Ok(None) };
        self.chunks_under(objects, path, relative(prefix, path).unwrap_or_default())
    }
}

impl Session {
    fn check_prefix(&self, prefix: &str) -> Result<()> {
        if prefix.is_empty() { Ok(()) } else { self.check_key(prefix) }
    }

    /// Visits keys and sizes with no lock held, so that the visitor may use the session.
    pub(super) fn visit(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, u64) -> ControlFlow<()>,
    ) -> Result<()> {
        self.check_prefix(prefix)?;
        let (objects, state) = (self.objects(), self.state());
        let files: Vec<_> =
            under(&state.catalog.files, prefix).map(|(key, value)| (key.clone(), value.len())).collect();
        let mut arrays = Vec::from_iter(state.chunks_inside(objects, prefix)?);
        for (path, _) in under(&state.catalog.arrays, prefix).filter(|(path, _)| *path != prefix) {
            arrays.extend(state.chunks_under(objects, path, "")?);
        }
        drop(state);
        let mut flow = files.iter().try_for_each(|(key, size)| visit(key, *size));
        for chunks in &arrays {
            flow = if flow.is_break() { break } else { chunks.visit(objects, &mut *visit)? };
        }
        Ok(())
    }

    pub(super) fn names(&self, prefix: &str) -> Result<DirListing> {
        self.check_prefix(prefix)?;
        let (state, stem) = (self.state(), stem(prefix));
        let (mut objects, mut folders) = (BTreeSet::new(), BTreeSet::new());
        let mut add = |key: &str| match key[stem.len()..].split_once('/') {
            Some((folder, _)) => {
                folders.insert(folder.to_owned());
                Some(join_key(prefix, folder))
            }
            None => {
                objects.insert(key[stem.len()..].to_owned());
                None
            }
        };
        let mut from = Bound::Included(stem.clone());
        while let Some((key, _)) = state
            .catalog
            .files
            .range((from, Bound::Unbounded))
            .next()
            .filter(|(key, _)| key.starts_with(&stem))
        {
            // `0` follows `/`, so this skips the rest of a folder.
            from =
                add(key).map_or_else(|| Bound::Excluded(key.clone()), |folder| Bound::Included(folder + "0"));
        }
        let chunks = state.chunks_inside(self.objects(), prefix)?;
        drop(state);
        if let Some(chunks) = chunks {
            let only_folder = join_key(&chunks.path, "c");
            let _ = chunks.visit(self.objects(), |key, _| match add(key) {
                Some(folder) if folder == only_folder => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            })?;
        }
        let mut listing = DirListing::default();
        (listing.objects, listing.folders) = (Vec::from_iter(objects), Vec::from_iter(folders));
        Ok(listing)
    }

    pub(super) fn remove_all(&self, prefix: &str) -> Result<()> {
        self.check_prefix(prefix)?;
        let (objects, mut state) = (self.objects(), self.writing()?);
        let owner = state.catalog.array_over(prefix).filter(|&path| path != prefix);
        if let Some(Chunks { path, mut manifest, window, .. }) =
            owner.map(|_| state.chunks_inside(objects, prefix)).transpose()?.flatten()
        {
            let edited = Arc::make_mut(&mut manifest);
            if edited.root.as_ref().is_some_and(|root| window.encloses(&root.clip)) {
                edited.root = None;
            }
            edited.clear(objects, state.edit_budget(), &window)?;
            state.edit_bytes += edited.edit_bytes();
            state.catalog.arrays.insert(path, manifest);
        }
        state.catalog.remove(prefix);
        state.changes.claim(owner.unwrap_or(prefix));
        Ok(())
    }
}
