//! Making and opening repositories.

use std::sync::Arc;
use std::time::SystemTime;

use zarr_array::store::{ByteRange, PutMode, Store, StoreError, StoreErrorKind};

use crate::catalog::Catalog;
use crate::changes::Changes;
use crate::id::Id;
use crate::log::{self, Head, Log, Ref, RefKind};
use crate::objects::Objects;
use crate::snapshot::{self, Snapshot};
use crate::{Error, Result, SnapshotId, wire};

/// The branch that every repository has.
pub const MAIN_BRANCH: &str = "main";

/// A versioned Zarr hierarchy in a store. Clones are cheap, and any number of processes may use one
/// repository at once.
#[derive(Debug, Clone)]
pub struct Repository {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) log: Arc<Log>,
}

impl Repository {
    fn at(store: Arc<dyn Store>) -> Self {
        Self { log: Arc::new(Log::new(Arc::clone(&store))), store }
    }

    /// Whether a repository lies at the root of `store`. It takes one request.
    ///
    /// # Errors
    /// If the store fails.
    pub fn exists(store: &dyn Store) -> Result<bool> {
        let mut start = Vec::new();
        store.read(&log::key(0), ByteRange::Span(0..8), &mut start)?;
        Ok(wire::is_record(&start))
    }

    /// Makes a repository whose branch `main` is at an empty snapshot.
    ///
    /// # Errors
    /// [`Error::AlreadyExists`] if there is one, and [`Error::Invalid`] if the store holds anything else.
    /// A store that lets a create replace an object is refused.
    pub fn create(store: Arc<dyn Store>) -> Result<Self> {
        let place = store.describe("");
        let taken = || Error::AlreadyExists(format!("there is a repository at {place} already; open it"));
        if Self::exists(&*store)? {
            return Err(taken());
        }
        // A create that failed leaves only a commit record. Anything else may be a repository in part.
        let listing = store.list_dir("")?;
        for name in listing.objects.iter().chain(&listing.folders).filter(|&name| name != snapshot::FOLDER) {
            if name != log::FOLDER || !store.list_dir(name)?.objects.is_empty() {
                return Err(if Self::exists(&*store)? {
                    taken()
                } else {
                    Error::Invalid(format!(
                        "{place} holds {name:?}, and a repository needs an empty place; choose one, and import into it"
                    ))
                });
            }
        }
        let objects = Objects::new(Arc::clone(&store), 0);
        let first = Snapshot {
            id: SnapshotId(Id::random()?),
            parent: None,
            seen: 0,
            time: snapshot::micros(SystemTime::now()),
            message: "Create the repository".to_owned(),
            metadata: zarr_meta::Attributes::new(),
            catalog: Catalog::default().save(&objects)?,
            changes: objects.put_block(&Changes::default().encode())?,
        };
        objects.flush()?;
        first.save(&*store)?;
        check_creates(&*store, &snapshot::key(first.id))?;
        store.sync()?;
        let (repository, mut head) = (Self::at(store), Head::default());
        head.set_ref(MAIN_BRANCH, Some(Ref { kind: RefKind::Branch, snapshot: first.id }));
        repository.log.publish(head)?.ok_or_else(taken)?;
        Ok(repository)
    }

    /// Opens the repository at the root of `store`.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is none, and [`Error::Unsupported`] if it needs a newer zgrid.
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let repository = Self::at(store);
        repository.log.head()?;
        Ok(repository)
    }

    /// Opens a repository, or makes it. Many processes may do so at once.
    ///
    /// # Errors
    /// As [`open`](Self::open) and [`create`](Self::create).
    pub fn open_or_create(store: Arc<dyn Store>) -> Result<Self> {
        match Self::create(Arc::clone(&store)) {
            Err(Error::AlreadyExists(_)) => Self::open(store),
            other => other,
        }
    }

    /// The store that holds it.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// A reader of objects, for work that writes none.
    pub(crate) fn objects(&self) -> Objects {
        Objects::new(Arc::clone(&self.store), 0)
    }
}

/// Some S3-compatible servers ignore `If-None-Match`. Of two commits at once, one would be lost there unnoticed.
fn check_creates(store: &dyn Store, taken: &str) -> Result<()> {
    let message = "this store overwrites where it should refuse, so commits could be lost; use one that honours \
                   conditional writes";
    match store.put(taken, b"not a record", PutMode::Create) {
        Err(error) if error.kind() == StoreErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error.into()),
        Ok(()) => Err(StoreError::new(StoreErrorKind::Unsupported, store.describe(""), message).into()),
    }
}
