//! Commit records. They outlive their trees, so history can always be walked.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use zarr_array::store::{PutMode, Store, StoreExt};
use zarr_meta::{Attributes, json};

use crate::objects::Value;
use crate::wire::{self, Decoded, Decoder, Encoder, Fault, MAX_BYTES, ensure};
use crate::{Result, SnapshotId};

pub(crate) const FOLDER: &str = "commits";
pub(crate) const KIND: u8 = b'C';

/// What a commit says about itself.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// Its name.
    pub id: SnapshotId,
    /// The snapshot that it was made from; `None` for the first of a repository.
    pub parent: Option<SnapshotId>,
    /// When it was made, by its writer's clock.
    pub time: SystemTime,
    /// Its writer's message.
    pub message: String,
    /// Its writer's own entries.
    pub metadata: Attributes,
    /// Whether it has expired, and can no longer be read.
    pub is_expired: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub(crate) id: SnapshotId,
    pub(crate) parent: Option<SnapshotId>,
    /// The newest log entry that its writer had seen.
    pub(crate) seen: u64,
    /// Microseconds since 1970.
    pub(crate) time: i64,
    pub(crate) message: String,
    pub(crate) metadata: Attributes,
    pub(crate) catalog: Value,
    pub(crate) changes: Value,
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    let clamped = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -clamped(before.duration()), clamped)
}

pub(crate) fn key(id: SnapshotId) -> String {
    format!("{FOLDER}/{id}")
}

impl Snapshot {
    pub(crate) fn find(store: &dyn Store, id: SnapshotId) -> Result<Option<Self>> {
        let Some(bytes) = store.get(&key(id), MAX_BYTES)? else { return Ok(None) };
        let decoded = wire::record(&bytes, KIND, |from| {
            let snapshot = Self::decode(from)?;
            ensure(snapshot.id == id, "it is another snapshot's record").map(|()| snapshot)
        });
        decoded.map(Some).map_err(|fault| fault.at(store.describe(&key(id))))
    }

    /// A snapshot that a ref or another snapshot names.
    pub(crate) fn load(store: &dyn Store, id: SnapshotId) -> Result<Self> {
        let missing = || crate::error::corrupt(store.describe(&key(id)), "is missing from the history");
        Self::find(store, id)?.ok_or_else(missing)
    }

    pub(crate) fn save(&self, store: &dyn Store) -> Result<()> {
        let mut to = Encoder::record(KIND);
        to.id(self.id.0);
        to.option(self.parent, |to, parent| to.id(parent.0));
        to.uint(self.seen);
        to.int(self.time);
        to.text(&self.message);
        to.text(&json::print_line(&self.metadata.clone().into()));
        self.catalog.encode(&mut to);
        self.changes.encode(&mut to);
        to.no_extras();
        let bytes = to.into_record()?;
        // Metadata that is nested too deeply to parse must not become a commit that nobody can open.
        wire::record(&bytes, KIND, Self::decode)
            .map_err(|_| crate::error::invalid!("the commit's metadata is nested too deeply; flatten it"))?;
        Ok(store.put(&key(self.id), &bytes, PutMode::Replace)?)
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let snapshot = Self {
            id: SnapshotId(from.id()?),
            parent: from.option(Decoder::id)?.map(SnapshotId),
            seen: from.uint()?,
            time: from.int()?,
            message: from.text()?,
            metadata: match json::parse(from.bytes()?) {
                Ok(json::Value::Object(entries)) => entries,
                _ => return Err(Fault::Malformed("its metadata is not a JSON object")),
            },
            catalog: Value::decode(from)?,
            changes: Value::decode(from)?,
        };
        from.skip_extras().map(|()| snapshot)
    }

    pub(crate) fn into_info(self, is_expired: bool) -> SnapshotInfo {
        let Self { id, parent, time, message, metadata, .. } = self;
        let span = Duration::from_micros(time.unsigned_abs());
        let time = if time < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) };
        SnapshotInfo { id, parent, time: time.unwrap_or(UNIX_EPOCH), message, metadata, is_expired }
    }
}
