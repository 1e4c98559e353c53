//! Copying the bytes of Icechunk's chunks, each once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use icechunk_format::manifest::{Checksum, ChunkPayload, VirtualChunkRef};
use rechunk::source::References;
use zarr_array::driver::lock;
use zarr_array::store::{PutMode, Store, StoreErrorKind, copy_object};
use zarr_manifest::{Session, StoredValue};

use super::IcechunkOptions;
use super::source::Source;
use crate::Result;
use crate::repo::refusal;

pub(super) struct Fetcher<'a> {
    pub(super) source: &'a Source,
    copied: Mutex<BTreeMap<ChunkPayload, StoredValue>>,
    references: References,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(source: &'a Source, options: &'a IcechunkOptions) -> Self {
        let references = References::new(&options.allowed_prefixes, options.storage.clone());
        Self { source, copied: Mutex::default(), references }
    }

    /// The chunks that were copied, and their bytes.
    pub(super) fn totals(&self) -> (u64, u64) {
        let copied = lock(&self.copied);
        (copied.len() as u64, copied.keys().map(ChunkPayload::length).sum())
    }

    /// Sets a key to a chunk of the commit that was made at `time`.
    pub(super) fn copy(
        &self,
        session: &Session,
        key: &str,
        payload: &ChunkPayload,
        time: SystemTime,
    ) -> Result<()> {
        if let Some(known) = { lock(&self.copied).get(payload).cloned() } {
            return Ok(session.link(key, &known)?);
        }
        let copy = |store: &dyn Store, from: &str, offset: u64| {
            let span = offset..offset.saturating_add(payload.length());
            copy_object(store, from, Some(span), session, key)?.map(drop).ok_or_else(|| {
                refusal(format!(
                    "{} is missing, and chunk {key} lies in it; restore it",
                    store.describe(from)
                ))
            })
        };
        match payload {
            ChunkPayload::Inline(bytes) => session.put(key, bytes, PutMode::Replace)?,
            ChunkPayload::Ref(chunk) => {
                copy(&*self.source.store, &format!("chunks/{}", chunk.id), chunk.offset)?
            }
            ChunkPayload::Virtual(chunk) => {
                let (store, from) = self.reach(chunk.location.url())?;
                copy(&*store, &from, chunk.offset)?;
                check_unchanged(&*store, &from, chunk, time)?;
            }
            _ => return Err(self.source.damaged(key, "its chunk is of an unknown kind")),
        }
        let stored = session.stored_value(key)?;
        lock(&self.copied).extend(stored.map(|stored| (payload.clone(), stored)));
        Ok(())
    }

    fn reach(&self, url: &str) -> Result<(Arc<dyn Store>, String)> {
        self.references.follow_encoded(url).map_err(|error| match error.kind() {
            StoreErrorKind::Denied => {
                refusal(error.message().replacen("it refers to", "a virtual chunk lies at", 1))
            }
            _ => error.into(),
        })
    }
}

/// Stores don't give an ETag, so an object that had one must be no newer than the commit.
fn check_unchanged(
    store: &dyn Store,
    key: &str,
    chunk: &VirtualChunkRef,
    committed: SystemTime,
) -> Result<()> {
    let latest = match &chunk.checksum {
        None => return Ok(()),
        Some(Checksum::LastModified(seconds)) => UNIX_EPOCH + Duration::from_secs(u64::from(seconds.0) + 1),
        Some(Checksum::ETag(_)) => committed + Duration::from_secs(1),
    };
    match store.stat(key)?.and_then(|info| info.modified) {
        Some(modified) if modified < latest => Ok(()),
        _ => Err(refusal(format!(
            "{} may have changed since a virtual chunk was set to it; restore it, or set the chunk again",
            store.describe(key)
        ))),
    }
}
