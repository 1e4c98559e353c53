//! What lets a job in a repository's session outlive its process.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use super::{Marker, Record};
use crate::Result;

/// Keeps a session's uncommitted changes durably, with a note, until they are committed. It is not a stable API.
pub trait Journal: Debug + Send + Sync {
    /// What was last saved for this target, if anything.
    fn load(&self) -> Result<Option<Saved>>;

    /// Saves every write that has ended, and the note, in one step.
    fn save(&self, note: &str) -> Result<()>;

    /// Deletes what was saved.
    fn clear(&self) -> Result<()>;
}

/// One save of a [`Journal`].
pub struct Saved {
    /// The note.
    pub note: String,
    /// Puts the changes that were saved with it into the session.
    pub restore: Box<dyn FnOnce() -> Result<Restored>>,
}

/// What became of saved changes.
#[derive(Debug)]
pub enum Restored {
    /// The session has them.
    Whole,
    /// A commit since has changed what they change.
    Conflict,
    /// They can't be committed any more, for this reason.
    Lost(String),
}

/// The job and its markers. One object holds them with the changes, so the two always agree.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    record: String,
    markers: Vec<String>,
}

impl Note {
    pub(super) fn text(record: &Record, markers: &[Marker]) -> String {
        let note = Self { record: record.to_text(), markers: markers.iter().map(Marker::name).collect() };
        serde_json::json!(note).to_string()
    }

    pub(super) fn parse(text: &str, place: String) -> Result<(Record, Vec<Marker>)> {
        // A note that can't be read is reported as a damaged record.
        let note = serde_json::from_str(text).unwrap_or(Self { record: String::new(), markers: Vec::new() });
        let markers = note.markers.iter().filter_map(|name| Marker::parse(name, None)).collect();
        Ok((Record::from_ticket(&note.record, place)?, markers))
    }
}
