//! Turning the difference between two Icechunk snapshots into writes to a session. Each chunk is copied once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use icechunk_format::manifest::ChunkPayload;
use zarr_array::driver::{Pipeline, Worker, lock};
use zarr_array::store::{PutMode, Store, StoreOptions, copies_in_flight, join_key};
use zarr_manifest::{Result, Session, StoredValue};
use zarr_meta::{ArrayMetadata, json};

use crate::Repository;
use crate::diff::changed_chunks;
use crate::manifests::Manifests;
use crate::node::{DOCUMENT, Index, Node, Nodes, coordinate};
use crate::payloads::Payloads;

/// A larger chunk is copied in pieces.
const PIECE_BYTES: u64 = 4 << 20;

pub(super) struct Replay {
    store: Arc<dyn Store>,
    payloads: Payloads,
    copied: Mutex<BTreeMap<ChunkPayload, StoredValue>>,
}

impl Replay {
    pub(super) fn new(source: &Repository, prefixes: &[String], storage: &StoreOptions) -> Self {
        Self {
            store: Arc::clone(&source.store),
            payloads: Payloads::new(source.clone(), prefixes, storage),
            copied: Mutex::default(),
        }
    }

    /// The chunks that were copied, and their bytes.
    pub(super) fn totals(&self) -> (u64, u64) {
        let copied = lock(&self.copied);
        (copied.len() as u64, copied.keys().map(ChunkPayload::length).sum())
    }

    /// `time` is that of the snapshot `after`.
    pub(super) fn apply(
        &self,
        session: &Session,
        before: &Nodes,
        after: &Nodes,
        time: SystemTime,
    ) -> Result<()> {
        let kept = |path: &str| {
            let old: &Node = before.get(path)?;
            after.get(path).is_some_and(|new| new.id == old.id).then_some(old)
        };
        for path in before.keys().filter(|path| kept(path).is_none()) {
            session.delete(&join_key(path, DOCUMENT))?;
        }
        for (path, new) in after {
            let (key, mut old) = (join_key(path, DOCUMENT), kept(path));
            if old.is_some_and(|old| old.document == new.document && old.manifests == new.manifests) {
                continue;
            }
            // Icechunk lets a document change what the stored chunks mean. Here that makes another array.
            if session.put(&key, &new.document, PutMode::Replace).is_err() {
                session.delete(&key)?;
                session.put(&key, &new.document, PutMode::Replace)?;
                old = None;
            }
            if new.is_array {
                self.apply_chunks(session, path, old, new, time)?;
            }
        }
        Ok(())
    }

    fn apply_chunks(
        &self,
        session: &Session,
        path: &str,
        old: Option<&Node>,
        new: &Node,
        time: SystemTime,
    ) -> Result<()> {
        let parse = |node: &Node| {
            let parsed = json::parse(&node.document).and_then(ArrayMetadata::from_v3_json);
            parsed.map_err(|cause| zarr_array::Error::metadata(self.store.describe(path), cause))
        };
        let (metadata, old_metadata) = (parse(new)?, parse(old.unwrap_or(new))?);
        let (grid, old_grid) = (metadata.layout().write_grid(), old_metadata.layout().write_grid());
        let manifests = Manifests::for_comparing(Arc::clone(&self.store));
        let mut changes = BTreeMap::new();
        changed_chunks(&manifests, old, new, |index, payload| _ = changes.insert(index, payload))?;
        // A grow has blanked the overhang that it shows. Icechunk shows what is there, so that goes back in.
        for split in new.manifests.iter().filter(|_| grid != old_grid) {
            for chunk in manifests.chunks(new, split)? {
                let (index, payload) = chunk?;
                if grid.chunk_region(&coordinate(&index)) != old_grid.chunk_region(&coordinate(&index)) {
                    changes.insert(index, Some(payload));
                }
            }
        }
        changes.retain(|index, _| grid.chunk_region(&coordinate(index)).is_some());
        let change = |(index, payload): (&Index, &Option<ChunkPayload>), _: &mut Worker| {
            let key = join_key(path, &metadata.key_encoding().key(&coordinate(index)));
            match payload {
                Some(payload) => self.copy(session, &key, payload, time),
                None => Ok(session.delete(&key)?),
            }
        };
        let workers = 1 + copies_in_flight(&*self.store, session);
        Pipeline::new(workers, workers).run(changes.iter(), change)
    }

    fn copy(&self, session: &Session, key: &str, payload: &ChunkPayload, time: SystemTime) -> Result<()> {
        if let Some(known) = { lock(&self.copied).get(payload).cloned() } {
            return session.link(key, &known);
        }
        let (length, mut piece) = (payload.length(), Vec::new());
        if length <= PIECE_BYTES {
            self.payloads.read(key, payload, time, 0..length, &mut piece)?;
            session.put(key, &piece, PutMode::Replace)?;
        } else {
            let mut writer = session.writer(key, PutMode::Replace)?;
            for start in (0..length).step_by(PIECE_BYTES as usize) {
                piece.clear();
                self.payloads.read(key, payload, time, start..length.min(start + PIECE_BYTES), &mut piece)?;
                writer.append(&piece)?;
            }
            writer.finish()?;
        }
        let stored = session.stored_value(key)?;
        lock(&self.copied).extend(stored.map(|stored| (payload.clone(), stored)));
        Ok(())
    }
}
