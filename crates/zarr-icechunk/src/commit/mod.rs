//! Writable sessions, and their commit through the `icechunk` crate.

mod conflicts;
mod replay;
mod storage;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use icechunk::asset_manager::AssetManager;
use icechunk::config::{CompressionConfig, ManifestConfig, RepoUpdateRetryConfig};
use icechunk::conflicts::Conflict;
use icechunk::session::{SessionError, SessionErrorKind};
use icechunk::storage::Settings;
use icechunk::virtual_chunks::VirtualChunkResolver;
use icechunk::{RepositoryConfig, Storage};
use icechunk_format::format_constants::SpecVersionBin;
use icechunk_format::repo_info::RepoAvailability;
use icechunk_format::snapshot::Snapshot;
use serde::Deserialize;
use zarr_array::store::{Store, StoreError, StoreErrorKind, StoreExt, StoreOptions, StoreResult};

use self::conflicts::KeepsHierarchy;
use self::storage::StoreStorage;
use crate::node::{Nodes, Tree};
use crate::repository::RefKind;
use crate::session::Branch;
use crate::{Repository, Session};

/// How often a commit starts again because another has come first.
const REBASES: u16 = 100;

/// The repository's settings that bear on a commit. The `icechunk` crate can't parse them all: without its own
/// stores, it refuses the virtual chunk containers that name one.
#[derive(Debug, Default, Deserialize)]
struct CommitConfig {
    inline_chunk_threshold_bytes: Option<u16>,
    compression: Option<CompressionConfig>,
    manifest: Option<ManifestConfig>,
    repo_update_retries: Option<RepoUpdateRetryConfig>,
    num_updates_per_repo_info_file: Option<u16>,
}

impl From<CommitConfig> for RepositoryConfig {
    fn from(config: CommitConfig) -> Self {
        Self {
            inline_chunk_threshold_bytes: config.inline_chunk_threshold_bytes,
            compression: config.compression,
            manifest: config.manifest,
            repo_update_retries: config.repo_update_retries,
            num_updates_per_repo_info_file: config.num_updates_per_repo_info_file,
            ..Self::default()
        }
    }
}

impl Session {
    /// Starts changes to a branch. `prefixes` and `options` are as for [`open`](Self::open).
    pub fn writable(
        repository: Repository,
        branch: &str,
        prefixes: &[String],
        options: &StoreOptions,
    ) -> StoreResult<Self> {
        let tip =
            repository.lookup(RefKind::Branch, branch)?.ok_or_else(|| repository.lacks("branch", branch))?;
        let read_only =
            |message| StoreError::new(StoreErrorKind::ReadOnly, repository.store.describe(""), message);
        if !repository.store.is_writable() {
            return Err(read_only("the store is read-only; write to another location".to_owned()));
        }
        if let Some(info) = &repository.info {
            let status = repository.ask(|| info.status())?;
            if status.availability != RepoAvailability::Online {
                return Err(read_only(status.error_msg()));
            }
        }
        let config = repository.config::<CommitConfig>()?.into();
        let base = Tree::load(&repository, &tip)?;
        Ok(Self::new(repository, base, prefixes, options).on_branch(branch, &config))
    }

    /// Starts the branch `main` of a new repository in an empty store. The first write to that store makes it.
    pub fn create(store: Arc<dyn Store>) -> StoreResult<Self> {
        if store.has_keys("")? {
            let message = "it is neither empty nor an Icechunk repository; choose a new place";
            return Err(StoreError::new(StoreErrorKind::AlreadyExists, store.describe(""), message));
        }
        let base = Tree { id: Snapshot::INITIAL_SNAPSHOT_ID, time: SystemTime::now(), nodes: Nodes::new() };
        let session = Self::new(Repository { store, info: None }, base, &[], &StoreOptions::default());
        let mut session = session.on_branch("main", &RepositoryConfig::default());
        if let Some(branch) = &mut session.branch {
            branch.create = Mutex::new(Some(create_repository));
        }
        Ok(session)
    }

    fn on_branch(mut self, name: &str, config: &RepositoryConfig) -> Self {
        self.branch = Some(Branch {
            name: name.to_owned(),
            inline_limit: config.inline_chunk_threshold_bytes().into(),
            inline_bytes: AtomicU64::new(0),
            create: Mutex::new(None),
        });
        self
    }

    /// Commits all of the changes or none, and gives the new snapshot's id; `None` if nothing has changed. Commits
    /// that others have made meanwhile stay, unless they conflict: that is [`StoreErrorKind::Changed`].
    pub fn commit(&self, message: &str) -> StoreResult<Option<String>> {
        let branch = self.writable_branch("")?;
        let store = self.home(branch)?;
        let repository = Repository::open(Arc::clone(store))?;
        let config = RepositoryConfig::from(repository.config::<CommitConfig>()?);
        let format = if repository.info.is_some() { SpecVersionBin::V2 } else { SpecVersionBin::V1 };
        run(&**store, || async {
            let mut theirs = self.icechunk_session(config, format, &branch.name);
            let metadata = replay::apply(self, &mut theirs).await?;
            if !theirs.has_uncommitted_changes() && metadata.is_empty() {
                return Ok(None);
            }
            let commit = theirs.commit(message).properties(metadata).allow_empty(true);
            let id = commit.rebase(&KeepsHierarchy, REBASES).execute().await;
            Ok(Some(id.map_err(|error| failure(&**store, error))?.to_string()))
        })
    }

    /// What `icechunk::Repository::writable_session` makes, but at this session's snapshot.
    fn icechunk_session(
        &self,
        config: RepositoryConfig,
        format: SpecVersionBin,
        branch: &str,
    ) -> icechunk::session::Session {
        let storage: Arc<dyn Storage + Send + Sync> = StoreStorage::new(&self.repository.store);
        let assets = AssetManager::new_with_config(
            Arc::clone(&storage),
            Settings::default(),
            format,
            config.caching(),
            config.compression().level(),
            config.max_concurrent_requests(),
            config.max_concurrent_decodes(),
        );
        let no_containers =
            VirtualChunkResolver::new([].into_iter(), Default::default(), Settings::default());
        icechunk::session::Session::create_writable_session(
            config,
            Settings::default(),
            storage,
            Arc::new(assets),
            Arc::new(no_containers),
            Some(branch.to_owned()),
            self.base.id.clone(),
            Default::default(),
        )
    }
}

/// Every repository starts at the same snapshot, so one that another job has made meanwhile serves as well.
fn create_repository(store: &Arc<dyn Store>) -> StoreResult<()> {
    let made = run(&**store, || async {
        let made =
            icechunk::Repository::create(StoreStorage::new(store)).check_clean_root(false).execute().await;
        made.map(drop).map_err(|error| {
            let message = format!("can't make an Icechunk repository: {}", error.kind);
            StoreError::new(StoreErrorKind::Io, store.describe(""), message)
        })
    });
    match made {
        Err(error) if Repository::open(Arc::clone(store))?.info.is_none() => Err(error),
        _ => Ok(()),
    }
}

/// Runs a future on a thread and a runtime of its own, as the caller may be inside another runtime.
fn run<T: Send, F: Future<Output = StoreResult<T>>>(
    store: &dyn Store,
    task: impl FnOnce() -> F + Send,
) -> StoreResult<T> {
    // Icechunk's futures are deep, and a thread's usual 2 MiB are too few for them in a debug build.
    const STACK_BYTES: usize = 16 << 20;
    let failed = |message: String| StoreError::new(StoreErrorKind::Io, store.describe(""), message);
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.map_err(|error| failed(error.to_string()))?.block_on(task())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let outcome = thread.map_err(|error| failed(error.to_string()))?.join();
        outcome
            .map_err(|_| failed("the icechunk library failed; check that Icechunk can write there".into()))?
    })
}

fn failure(store: &dyn Store, error: SessionError) -> StoreError {
    const CURE: &str = "nothing was committed, so run the job again";
    let (kind, message) = match error.kind {
        SessionErrorKind::RebaseFailed { snapshot, conflicts } => {
            let place =
                conflicts.iter().find_map(path_of).map_or(String::new(), |path| format!(" at {path:?}"));
            (
                StoreErrorKind::Changed,
                format!("the job conflicts{place} with the new commit {snapshot}; {CURE}"),
            )
        }
        SessionErrorKind::Conflict { .. } => {
            (StoreErrorKind::Changed, format!("other commits kept coming first; {CURE}"))
        }
        other => {
            let causes =
                std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source());
            let own = causes.filter_map(|cause| cause.downcast_ref::<StoreError>()).next();
            (own.map_or(StoreErrorKind::Io, StoreError::kind), format!("the commit failed: {other}"))
        }
    };
    StoreError::new(kind, store.describe(""), message)
}

fn path_of(conflict: &Conflict) -> Option<&str> {
    match conflict {
        Conflict::NewNodeConflictsWithExistingNode(path)
        | Conflict::NewNodeInInvalidGroup(path)
        | Conflict::ZarrMetadataDoubleUpdate(path)
        | Conflict::ZarrMetadataUpdateOfDeletedArray(path)
        | Conflict::ZarrMetadataUpdateOfDeletedGroup(path)
        | Conflict::ChunkDoubleUpdate { path, .. }
        | Conflict::ChunksUpdatedInDeletedArray { path, .. }
        | Conflict::ChunksUpdatedInUpdatedArray { path, .. }
        | Conflict::DeleteOfUpdatedArray { path, .. }
        | Conflict::DeleteOfUpdatedGroup { path, .. } => Some(path.as_str()),
        Conflict::MoveOperationCannotBeRebased => None,
    }
}
