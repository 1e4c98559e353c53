//! Reaching the bytes of a chunk: in its manifest, in the repository's `chunks/`, or in a file elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use icechunk_format::manifest::{Checksum, ChunkPayload, VirtualChunkLocation};
use serde::Deserialize;
use zarr_array::store::{
    self, ByteRange, ObjectInfo, Profile, StoreError, StoreErrorKind, StoreOptions, StoreResult,
};
use zarr_refs::References;

use crate::Repository;
use crate::files::damaged;

#[derive(Debug, Default, Deserialize)]
struct Config {
    virtual_chunk_containers: Option<BTreeMap<String, Container>>,
}

/// A place that `vcc://NAME/` stands for. Its store's settings are not used: those come from the user.
#[derive(Debug, Deserialize)]
struct Container {
    name: Option<String>,
    url_prefix: String,
}

#[derive(Debug)]
pub(crate) struct Payloads {
    repository: Repository,
    references: References,
    config: OnceLock<Config>,
    /// That of the store with the longest wait: a repository on a disk may refer to a bucket.
    pub(crate) profile: Profile,
}

impl Payloads {
    pub(crate) fn new(repository: Repository, prefixes: &[String], options: &StoreOptions) -> Self {
        let mut profile = repository.store.profile();
        // Opening contacts nothing. A prefix that can't be opened fails when a chunk leads there.
        for other in prefixes.iter().filter_map(|prefix| store::open(prefix, options).ok()) {
            if other.profile().requests > profile.requests {
                profile = other.profile();
            }
        }
        let references = References::new(prefixes, options.clone());
        Self { repository, references, config: OnceLock::new(), profile }
    }

    /// Appends `span` of the chunk at `key`, in the snapshot that was written at `time`.
    pub(crate) fn read(
        &self,
        key: &str,
        payload: &ChunkPayload,
        time: SystemTime,
        span: Range<u64>,
        out: &mut Vec<u8>,
    ) -> StoreResult<()> {
        let home = &self.repository.store;
        let (store, object, offset, checksum) = match payload {
            ChunkPayload::Inline(bytes) => {
                out.extend_from_slice(&bytes[span.start as usize..span.end as usize]);
                return Ok(());
            }
            ChunkPayload::Ref(chunk) => {
                (Arc::clone(home), format!("chunks/{}", chunk.id), chunk.offset, None)
            }
            ChunkPayload::Virtual(chunk) => {
                let url = self.url_of(key, &chunk.location)?;
                let (store, object) =
                    self.references.follow_encoded(&url).map_err(|error| match error.kind() {
                        StoreErrorKind::Denied => {
                            StoreError::new(error.kind(), home.describe(key), error.message())
                        }
                        _ => error,
                    })?;
                (store, object, chunk.offset, chunk.checksum.as_ref())
            }
            _ => return Err(damaged(&**home, key, "its chunk is of an unknown kind")),
        };
        if span.is_empty() {
            return Ok(());
        }
        let fault = |problem: &str, cure: &str| {
            let message = format!("it {problem}, and the chunk {} lies in it; {cure}", home.describe(key));
            Err(StoreError::new(StoreErrorKind::Corrupt, store.describe(&object), message))
        };
        let (reader, before) = (store.reader(&object)?, out.len());
        let range = ByteRange::Span(offset.saturating_add(span.start)..offset.saturating_add(span.end));
        if reader.read(range, out)?.is_none() {
            return fault("is missing", "restore it");
        }
        if let Some(checksum) = checksum {
            let info = match reader.info() {
                Some(info) => Some(info),
                None => store.stat(&object)?,
            };
            if !info.is_some_and(|info| is_unchanged(&info, checksum, time)) {
                return fault(
                    "may have changed since it was referred to",
                    "restore it, or set the chunk again",
                );
            }
        }
        if (out.len() - before) as u64 != span.end - span.start {
            return fault("is cut short", "restore it");
        }
        Ok(())
    }

    /// The absolute URL of the object. As in Icechunk, a query or a fragment is no part of it.
    fn url_of(&self, key: &str, location: &VirtualChunkLocation) -> StoreResult<String> {
        let mut url = location.url().to_owned();
        if let Some((name, path)) = location.parse_vcc() {
            let config = match self.config.get() {
                Some(config) => config,
                None => {
                    let config = self.repository.config()?;
                    self.config.get_or_init(|| config)
                }
            };
            let mut containers = config.virtual_chunk_containers.iter().flat_map(BTreeMap::values);
            let Some(container) = containers.find(|container| container.name.as_deref() == Some(name)) else {
                let message = format!(
                    "it refers to {url:?}, but the repository's saved configuration has no virtual chunk container \
                     named {name:?}; add one in Icechunk, and call save_config"
                );
                return Err(StoreError::new(
                    StoreErrorKind::Invalid,
                    self.repository.store.describe(key),
                    message,
                ));
            };
            url =
                format!("{}/{path}", container.url_prefix.strip_suffix('/').unwrap_or(&container.url_prefix));
        }
        url.truncate(url.find(['?', '#']).unwrap_or(url.len()));
        Ok(url)
    }
}

fn is_unchanged(object: &ObjectInfo, checksum: &Checksum, committed: SystemTime) -> bool {
    const SECOND: Duration = Duration::from_secs(1);
    let is_no_later = |time: SystemTime| object.modified.is_some_and(|modified| modified < time + SECOND);
    match checksum {
        Checksum::LastModified(seconds) => is_no_later(UNIX_EPOCH + SECOND * seconds.0),
        Checksum::ETag(recorded) => {
            let recorded = bare(&recorded.0);
            match (&object.tag, file_tag(recorded)) {
                (Some(tag), _) => bare(tag) == recorded,
                (None, Some((micros, size))) => {
                    let age = object.modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
                    object.size == size && age.is_some_and(|age| age.as_micros() == u128::from(micros))
                }
                (None, None) => is_no_later(committed),
            }
        }
    }
}

fn bare(tag: &str) -> &str {
    tag.trim_start_matches("W/").trim_matches('"')
}

/// The time and size in the ETag that Icechunk gives a file on a disk: `inode-microseconds-size`, in hexadecimal.
fn file_tag(tag: &str) -> Option<(u64, u64)> {
    let parts = tag.split('-').map(|part| u64::from_str_radix(part, 16).ok()).collect::<Option<Vec<_>>>()?;
    let [_, micros, size] = parts[..] else { return None };
    Some((micros, size))
}
