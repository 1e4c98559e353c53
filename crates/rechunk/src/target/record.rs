//! The job record: the first object written to a plain target. It never changes, and names the job's folder.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use zarr_array::documents::{JOB_FOLDER, JOB_RECORD};
use zarr_array::store::{Store, StoreExt, join_key};
use zarr_meta::json;
use zarr_meta::limits::MAX_DOCUMENT_BYTES;

use crate::digest::digest;
use crate::plan::{Geometry, Method};
use crate::source::SourceIdentity;
use crate::spec::{ArraySpec, Nodes};
use crate::{Error, Result};

const VERSION: u64 = 2;

/// What makes two runs the same job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    source: String,
    /// Digests of the source's version, of each array's selection and metadata, and of the target's documents.
    pub(super) source_version: Option<u64>,
    arrays: u64,
    target: u64,
}

impl Identity {
    pub(crate) fn new(source: SourceIdentity, arrays: &[ArraySpec], nodes: &Nodes) -> Self {
        let described = |array: &ArraySpec| {
            let original = json::print_line(&array.original.to_json());
            [array.path.clone(), array.selection.to_string(), original]
                .into_iter()
                .chain(array.steps.identity())
        };
        let mut documents = BTreeMap::new();
        for (path, node) in nodes {
            documents.extend(
                node.documents().into_iter().map(|(name, text)| (join_key(path, name), digest([text]))),
            );
        }
        Self::of_parts(source, digest(arrays.iter().flat_map(described)), documents)
    }

    fn of_parts(source: SourceIdentity, arrays: u64, documents: BTreeMap<String, u64>) -> Self {
        let target = digest(documents.into_iter().map(|(key, text)| format!("{key} {text}")));
        Self {
            source: source.place,
            source_version: source.version.map(|version| digest([version])),
            arrays,
            target,
        }
    }

    /// Whether this is a job on another version of the source that `ours` reads.
    pub(crate) fn is_older_version_of(&self, ours: &Self) -> bool {
        self.source == ours.source && self.source_version != ours.source_version
    }

    /// How the job that is recorded differs from `ours`, if it does.
    pub(crate) fn difference(&self, ours: &Self) -> Option<String> {
        Some(if self.source != ours.source {
            format!("it reads {}", self.source)
        } else if self.source_version != ours.source_version {
            "the source has been rewritten since".into()
        } else if self.arrays != ours.arrays {
            "its selection, its changes to the values, or the source's metadata, was another".into()
        } else if self.target != ours.target {
            "it writes other chunks, codecs or attributes".into()
        } else {
            return None;
        })
    }
}

/// The command that a job serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Rechunk,
    Update,
    Append,
    Export,
}

/// Where an append puts its source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AppendNote {
    /// A digest of the source's place, version and selection.
    pub(crate) source: u64,
    /// The index in the target of its first step.
    pub(crate) first: u64,
}

/// What becomes of whatever was at the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Old {
    /// There must be nothing.
    Absent,
    /// It is deleted before the job writes.
    Cleared,
    /// It stays while the job writes in its own folder, and the two change places at the end.
    Kept,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    zgrid_job: u64,
    pub(crate) id: u64,
    pub(crate) purpose: Purpose,
    pub(super) old: Old,
    /// The local folder that holds the scratch's own, if that isn't in the target.
    pub(super) scratch_parent: Option<String>,
    /// For each array, in order.
    pub(crate) geometries: Vec<Option<Geometry>>,
    pub(crate) identity: Identity,
    /// In the ticket of a target without markers, the version of each array's source when the job started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_versions: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) append: Option<AppendNote>,
}

/// A record of version 1, which held in full what is now a digest.
#[derive(Deserialize)]
struct Record1 {
    id: u64,
    clearing: bool,
    scratch_parent: Option<String>,
    geometries: Vec<Option<Geometry>>,
    identity: Identity1,
}

#[derive(Deserialize)]
struct Identity1 {
    source: String,
    source_version: Option<String>,
    arrays: BTreeMap<String, (String, String)>,
    target: BTreeMap<String, String>,
}

impl From<Record1> for Record {
    fn from(Record1 { id, clearing, scratch_parent, geometries, identity }: Record1) -> Self {
        let source = SourceIdentity { place: identity.source, version: identity.source_version };
        let arrays = digest(
            identity.arrays.iter().flat_map(|(path, (selection, metadata))| [path, selection, metadata]),
        );
        let documents = identity.target.into_iter().map(|(key, text)| (key, digest([text]))).collect();
        Self {
            zgrid_job: 1,
            id,
            purpose: Purpose::Rechunk,
            old: if clearing { Old::Cleared } else { Old::Absent },
            scratch_parent,
            geometries,
            identity: Identity::of_parts(source, arrays, documents),
            source_versions: Vec::new(),
            append: None,
        }
    }
}

/// A number that no other job or run has.
pub(super) fn new_id() -> u64 {
    // The hasher's keys alone won't do, as a forked process shares them with its parent.
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

impl Record {
    pub(crate) fn new(purpose: Purpose, identity: Identity, geometries: Vec<Option<Geometry>>) -> Self {
        let (id, old, source_versions) = (new_id(), Old::Absent, Vec::new());
        Self {
            zgrid_job: VERSION,
            id,
            purpose,
            old,
            scratch_parent: None,
            geometries,
            identity,
            source_versions,
            append: None,
        }
    }

    /// Whether the job makes a target where there was nothing.
    pub(crate) fn makes_new_target(&self) -> bool {
        self.purpose == Purpose::Rechunk && self.old == Old::Absent
    }

    pub(crate) fn is_version_1(&self) -> bool {
        self.zgrid_job == 1
    }

    pub(super) fn uses_scratch(&self) -> bool {
        self.geometries.iter().flatten().any(|geometry| matches!(geometry.method, Method::TwoPass { .. }))
    }

    /// The name of the job's folder in the target.
    pub(super) fn folder(&self) -> String {
        if self.is_version_1() { JOB_FOLDER.to_owned() } else { format!("{JOB_FOLDER}-{:016x}", self.id) }
    }

    /// Reads the text of a ticket.
    pub(crate) fn from_ticket(text: &str, place: String) -> Result<Self> {
        serde_json::from_str(text).or_else(|_| Self::parse(text.as_bytes(), place))
    }

    fn parse(text: &[u8], place: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            zgrid_job: u64,
        }
        let parsed = match serde_json::from_slice::<Header>(text).map(|header| header.zgrid_job) {
            Ok(1) => serde_json::from_slice::<Record1>(text).map(Self::from),
            Ok(VERSION) | Err(_) => serde_json::from_slice(text),
            Ok(version) => {
                let message =
                    format!("this job was started by a newer zgrid (record version {version}); use that one");
                return Err(Error::TargetExists { place, message });
            }
        };
        parsed.map_err(|cause| {
            let message = format!("the job's record is damaged ({cause}); start again with --overwrite");
            Error::TargetExists { place, message }
        })
    }

    pub(crate) fn to_text(&self) -> String {
        // Only a map with keys that are not text could fail, and a record has none.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn read(store: &dyn Store, path: &str) -> Result<Option<Self>> {
        // Version 1 holds every document of the source and of the target, as escaped text.
        let text = store.get(&join_key(path, JOB_RECORD), 8 * MAX_DOCUMENT_BYTES)?;
        text.map(|text| Self::parse(&text, store.describe(path))).transpose()
    }
}
