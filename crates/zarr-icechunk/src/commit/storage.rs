//! One of our stores as the `icechunk` crate's storage, so that a commit has our settings, credentials and retries.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{ControlFlow, Range};
use std::pin::Pin;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use icechunk::storage::{
    DeleteObjectsResult, GetModifiedResult, ListInfo, Storage, StorageContext, StorageError,
    StorageErrorKind, StorageInfo, StorageResult, VersionInfo, VersionedUpdateResult,
};
use zarr_array::store::{ByteRange, LockMode, PutMode, Store, StoreErrorKind, StoreResult};

use crate::files::MAX_FILE_BYTES;

const WHOLE: ByteRange = ByteRange::Whole { limit: MAX_FILE_BYTES };
/// Starts the version of an object in a store that has no ETags. A digest of its bytes follows.
const DIGEST: &str = "digest:";

#[derive(Debug)]
pub(super) struct StoreStorage(Arc<dyn Store>);

impl StoreStorage {
    pub(super) fn new(store: &Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self(Arc::clone(store)))
    }

    /// Calls the store, which blocks, about one key.
    async fn call<T: Send + 'static>(
        &self,
        key: &str,
        call: impl FnOnce(&dyn Store, &str) -> StoreResult<T> + Send + 'static,
    ) -> StorageResult<T> {
        let (store, key) = (Arc::clone(&self.0), key.to_owned());
        let outcome = tokio::task::spawn_blocking(move || call(&*store, &key)).await;
        outcome.map_err(store_error)?.map_err(store_error)
    }

    async fn fetch(&self, key: &str, range: ByteRange) -> StorageResult<(Vec<u8>, String)> {
        self.call(key, |store, key| read(store, key, range)).await?.ok_or_else(not_found)
    }
}

fn store_error(error: impl std::error::Error + Send + Sync + 'static) -> StorageError {
    StorageError::capture(StorageErrorKind::ObjectStore(Box::new(error)))
}

fn not_found() -> StorageError {
    StorageError::capture(StorageErrorKind::ObjectNotFound)
}

/// An object's bytes and their version.
fn read(store: &dyn Store, key: &str, range: ByteRange) -> StoreResult<Option<(Vec<u8>, String)>> {
    let (reader, mut bytes) = (store.reader(key)?, Vec::new());
    if reader.read(range, &mut bytes)?.is_none() {
        return Ok(None);
    }
    let version = reader.info().and_then(|info| info.tag).unwrap_or_else(|| digest(&bytes));
    Ok(Some((bytes, version)))
}

fn digest(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("{DIGEST}{:x}", hasher.finish())
}

/// Writes the file that publishes a commit, if it has the version `expected` or, with `None`, is absent. Gives whether
/// it did.
fn publish(store: &dyn Store, key: &str, bytes: &[u8], expected: Option<&str>) -> StoreResult<bool> {
    // What the file refers to must survive a power cut before it does.
    store.sync()?;
    let outcome = match expected {
        None => store.put(key, bytes, PutMode::Create),
        Some(tag) if !tag.starts_with(DIGEST) => store.put_if_match(key, bytes, tag),
        Some(version) => {
            // A disk has no conditional write. The lock orders zgrid's commits, though Icechunk itself takes none.
            let _turn = store.lock("", "commit", LockMode::Wait)?;
            if read(store, key, WHOLE)?.is_none_or(|(_, found)| found != version) {
                return Ok(false);
            }
            store.put(key, bytes, PutMode::Replace)
        }
    };
    if let Err(error) = outcome {
        // The write may have landed while its reply was lost.
        let has_landed =
            read(store, key, WHOLE).is_ok_and(|found| found.is_some_and(|(found, _)| found == bytes));
        match error.kind() {
            _ if has_landed => {}
            StoreErrorKind::Changed | StoreErrorKind::AlreadyExists => return Ok(false),
            _ => return Err(error),
        }
    }
    store.sync().map(|()| true)
}

/// The version given back is never an ETag, so Icechunk's next conditional read fetches the object again.
fn updated(bytes: &[u8]) -> VersionedUpdateResult {
    VersionedUpdateResult::Updated { new_version: VersionInfo::from_etag_only(digest(bytes)) }
}

impl icechunk_types::sealed::Sealed for StoreStorage {}

impl fmt::Display for StoreStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.describe(""))
    }
}

/// The trait asks for this, so that a session can be sent to another process. Ours never is.
impl serde::Serialize for StoreStorage {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("a zgrid store can't be serialized"))
    }
}

impl<'de> serde::Deserialize<'de> for StoreStorage {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("a zgrid store can't be deserialized"))
    }
}

#[async_trait]
#[typetag::serde(name = "zgrid")]
impl Storage for StoreStorage {
    fn storage_info(&self) -> StorageInfo {
        StorageInfo { backend_type: "zgrid", fields: vec![("place", self.to_string())] }
    }

    async fn can_write(&self) -> StorageResult<bool> {
        Ok(self.0.is_writable())
    }

    async fn get_object_range(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        range: Option<&Range<u64>>,
    ) -> StorageResult<(Pin<Box<dyn Stream<Item = StorageResult<Bytes>> + Send>>, VersionInfo)> {
        let (bytes, version) = self.fetch(path, range.cloned().map_or(WHOLE, ByteRange::Span)).await?;
        Ok((stream::iter([Ok(Bytes::from(bytes))]).boxed(), VersionInfo::from_etag_only(version)))
    }

    async fn get_object_conditional(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        _: Option<&VersionInfo>,
    ) -> StorageResult<GetModifiedResult> {
        let (bytes, version) = self.fetch(path, WHOLE).await?;
        let data = Box::pin(std::io::Cursor::new(bytes));
        Ok(GetModifiedResult::Modified { data, new_version: VersionInfo::from_etag_only(version) })
    }

    async fn put_object(
        &self,
        _: &StorageContext<'_>,
        path: &str,
        bytes: Bytes,
        _content_type: Option<&str>,
        _metadata: Vec<(String, String)>,
        previous: Option<&VersionInfo>,
    ) -> StorageResult<VersionedUpdateResult> {
        let previous = previous.cloned();
        self.call(path, move |store, key| {
            let is_written = match previous {
                None => store.put(key, &bytes, PutMode::Replace).map(|()| true)?,
                Some(version) => publish(store, key, &bytes, version.etag().map(String::as_str))?,
            };
            Ok(if is_written { updated(&bytes) } else { VersionedUpdateResult::NotOnLatestVersion })
        })
        .await
    }

    async fn copy_object(
        &self,
        ctx: &StorageContext<'_>,
        from: &str,
        to: &str,
        _content_type: Option<&str>,
        version: &VersionInfo,
    ) -> StorageResult<VersionedUpdateResult> {
        let (bytes, found) = self.fetch(from, WHOLE).await?;
        if version.etag().is_some_and(|expected| *expected != found) {
            return Ok(VersionedUpdateResult::NotOnLatestVersion);
        }
        self.put_object(ctx, to, bytes.into(), None, Vec::new(), None).await
    }

    async fn list_objects<'a>(
        &'a self,
        _: &StorageContext<'_>,
        prefix: &str,
    ) -> StorageResult<BoxStream<'a, StorageResult<ListInfo<String>>>> {
        let list = |store: &dyn Store, prefix: &str| {
            let mut found = Vec::new();
            store.list_info(prefix, &mut |key, info| {
                let id = key[prefix.len()..].trim_start_matches('/').to_owned();
                let created_at = info.modified.unwrap_or_else(SystemTime::now).into();
                found.push(ListInfo { id, created_at, size_bytes: info.size });
                ControlFlow::Continue(())
            })?;
            Ok(found)
        };
        Ok(stream::iter(self.call(prefix.trim_matches('/'), list).await?).map(Ok).boxed())
    }

    async fn delete_batch(
        &self,
        _: &StorageContext<'_>,
        _prefix: &str,
        _batch: Vec<(String, u64)>,
    ) -> StorageResult<DeleteObjectsResult> {
        Err(StorageError::capture(StorageErrorKind::Other("a commit deletes nothing".to_owned())))
    }

    async fn get_object_last_modified(
        &self,
        _: &StorageContext<'_>,
        path: &str,
    ) -> StorageResult<DateTime<Utc>> {
        let info = self.call(path, |store, key| store.stat(key)).await?.ok_or_else(not_found)?;
        Ok(info.modified.unwrap_or_else(SystemTime::now).into())
    }
}
