//! From the errors of the crates to the exceptions of `zgrid.errors`.

use grid_introspect::array::SelectionError;
use grid_introspect::store::{StoreError, StoreErrorKind};
use grid_introspect::{array, codecs, meta, rechunk, repo};
use pyo3::prelude::*;

use crate::callback::Raised;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// An exception to be. Making one needs no GIL.
#[derive(Debug)]
pub(crate) enum Failure {
    Raised(PyErr),
    Named { class: &'static str, message: String, detail: Detail },
}

/// What an exception takes after its message.
#[derive(Debug)]
pub(crate) enum Detail {
    None,
    Needed(u64),
    Conflicts(Vec<(String, String)>),
    Parents(String, String),
}

impl Failure {
    pub(crate) fn new(class: &'static str, message: impl ToString) -> Self {
        Self::Named { class, message: message.to_string(), detail: Detail::None }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new("InvalidError", message)
    }
}

/// The crates' cures name options as the command spells them.
const SPELLINGS: &[(&str, &str)] = &[
    ("`zgrid repo init`", "zgrid.Repository.create()"),
    (" --max-mem", " max_mem"),
    (" --max-scratch 0", " max_scratch=0"),
    (" --max-scratch", " max_scratch"),
    (" --scratch", " scratch="),
    (" --overwrite", " overwrite=True"),
    (" --update", " update=True"),
    (" --resume", " resume=True"),
    (" --append", " append="),
    (" --chunks auto", " chunks=\"auto\""),
    (" --shards auto", " shards=\"auto\""),
    (" --chunks", " chunks="),
    (" --shards", " shards="),
    (" --select", " select="),
    (" --sel", " sel="),
    (" --transpose", " transpose="),
    (" --unpack", " unpack=True"),
    (" --astype", " astype="),
    (" --keepbits", " keepbits="),
    (" --coords whole", " coords=\"whole\""),
    (" --codec", " codec="),
    (" --drop-vars ", " drop_vars="),
    (" --drop-vars", " drop_vars="),
    (" --vars", " vars="),
    (" --concat ", " concat="),
    (" --concat", " concat="),
    (" --overlap first", " overlap=\"first\""),
    (" --overlap last", " overlap=\"last\""),
    (" --overlap", " overlap="),
    (" --allow-prefix ", " allow_prefix="),
    (" --zarr-format 2", " zarr_format=2"),
    (" --zarr-format", " zarr_format"),
];

/// A message with Python's names for the options, and safe for a terminal whatever names a store has.
pub(crate) fn for_python(message: &str) -> String {
    let message = Vec::from_iter(message.split('\n').map(meta::text::escape)).join("\n");
    SPELLINGS.iter().fold(message, |message, (flag, name)| message.replace(flag, name))
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let (class, message, detail) = match failure {
            Failure::Raised(error) => return error,
            Failure::Named { class, message, detail } => (class, message, detail),
        };
        let message = for_python(&message);
        let made = Python::attach(|py| {
            let class = py.import("zgrid.errors")?.getattr(class)?;
            let exception = match detail {
                Detail::None => class.call1((message,)),
                Detail::Needed(bytes) => class.call1((message, bytes)),
                Detail::Conflicts(conflicts) => class.call1((message, conflicts)),
                Detail::Parents(expected, actual) => class.call1((message, expected, actual)),
            };
            exception.map(Self::from_value)
        });
        made.unwrap_or_else(|error| error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

fn store_class(error: &StoreError) -> &'static str {
    match error.kind() {
        StoreErrorKind::AlreadyExists => "AlreadyExistsError",
        StoreErrorKind::ReadOnly => "ReadOnlyError",
        StoreErrorKind::Unsupported => "UnsupportedError",
        StoreErrorKind::Invalid => "InvalidError",
        StoreErrorKind::Corrupt | StoreErrorKind::TooShort => "CorruptError",
        _ => "StorageError",
    }
}

fn meta_class(error: &meta::Error) -> &'static str {
    if matches!(error, meta::Error::Unsupported(_)) { "UnsupportedError" } else { "InvalidError" }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Raised::behind(&error).map_or_else(|| Self::new(store_class(&error), error), Self::Raised)
    }
}

impl From<meta::Error> for Failure {
    fn from(error: meta::Error) -> Self {
        Self::new(meta_class(&error), error)
    }
}

impl From<SelectionError> for Failure {
    fn from(error: SelectionError) -> Self {
        Self::new("SelectionError", error)
    }
}

impl From<array::Error> for Failure {
    fn from(error: array::Error) -> Self {
        use array::Error as E;
        if let E::Store(cause) = error {
            return cause.into();
        }
        let class = match &error {
            E::Metadata { cause, .. } => meta_class(cause),
            E::Codec { cause: codecs::Error::Unsupported { .. }, .. } => "UnsupportedError",
            E::Codec { cause: codecs::Error::Invalid { .. }, .. } => "InvalidError",
            E::Codec { cause: codecs::Error::Limit { .. }, .. } | E::OutOfMemory { .. } => "MemoryLimitError",
            E::Codec { .. } | E::Corrupt { .. } => "CorruptError",
            E::NotFound { .. } => "NotFoundError",
            E::Unfinished { .. } => "UnfinishedError",
            E::AlreadyExists { .. } => "AlreadyExistsError",
            E::Selection { .. } => "SelectionError",
            E::NotAnArray { .. } | E::NotAGroup { .. } | E::Mismatch { .. } => "InvalidError",
            _ => "ZgridError",
        };
        Self::new(class, error)
    }
}

impl From<rechunk::Error> for Failure {
    fn from(error: rechunk::Error) -> Self {
        use rechunk::Error as E;
        let message = error.to_string();
        let (class, detail) = match error {
            E::Array(cause) => return cause.into(),
            E::Metadata(cause) => return cause.into(),
            E::Source(cause) => match Raised::behind(&*cause) {
                Some(exception) => return exception.into(),
                None => ("ZgridError", Detail::None),
            },
            E::Invalid(_) => ("InvalidError", Detail::None),
            E::TooLittleMemory { needed, .. } => ("MemoryLimitError", Detail::Needed(needed)),
            E::OutOfMemory(_) => ("MemoryLimitError", Detail::None),
            E::TargetExists { .. } => ("AlreadyExistsError", Detail::None),
            E::Incomplete(_) => ("UnfinishedError", Detail::None),
            _ => ("ZgridError", Detail::None),
        };
        Self::Named { class, message, detail }
    }
}

impl From<repo::Error> for Failure {
    fn from(error: repo::Error) -> Self {
        use repo::Error as E;
        let message = error.to_string();
        let (class, detail) = match error {
            E::Store(cause) => return cause.into(),
            E::Array(cause) => return cause.into(),
            E::NotFound(_) => ("NotFoundError", Detail::None),
            E::AlreadyExists(_) => ("AlreadyExistsError", Detail::None),
            E::Invalid(_) => ("InvalidError", Detail::None),
            E::Unsupported(_) => ("UnsupportedError", Detail::None),
            E::Expired(_) => ("ExpiredError", Detail::None),
            E::ReadOnly => ("ReadOnlyError", Detail::None),
            E::NoChanges => ("NoChangesError", Detail::None),
            E::InDoubt(_) => ("InDoubtError", Detail::None),
            E::BranchMoved { expected, found, .. } => {
                ("BranchMovedError", Detail::Parents(expected.to_string(), found.to_string()))
            }
            E::Conflict(conflicts) => {
                let pairs = conflicts.iter().map(|one| (format!("/{}", one.path), one.to_string()));
                ("RebaseFailedError", Detail::Conflicts(pairs.collect()))
            }
            _ => ("ZgridError", Detail::None),
        };
        Self::Named { class, message, detail }
    }
}

impl From<grid_introspect::Error> for Failure {
    fn from(error: grid_introspect::Error) -> Self {
        use grid_introspect::Error as E;
        match error {
            E::Metadata(cause) => cause.into(),
            E::Store(cause) => cause.into(),
            E::Array(cause) => cause.into(),
            E::Rechunk(cause) => cause.into(),
            E::Repository(cause) => cause.into(),
            other => Self::invalid(other),
        }
    }
}
