//! Any [`ObjectStore`], as a blocking [`Store`].

mod failure;
mod part;
mod put;
mod read;
mod runtime;
mod site;
mod upload;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures::future::{BoxFuture, try_join};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};

pub(super) use self::failure::{Cause, Failure, Tries, within};
#[cfg(feature = "cloud")]
pub(super) use self::failure::{Patience, chain};
pub(super) use self::read::{Pinned, Reply, Source};
pub(super) use self::runtime::PerProcess;
#[cfg(feature = "cloud")]
pub(super) use self::runtime::block_on;
pub(super) use self::site::Site;
use self::upload::Upload;
use super::key::{check_key, check_prefix, stem};
use super::{
    ByteRange, DirListing, ObjectInfo, ObjectReader, ObjectWriter, Profile, PutMode, Store, StoreResult,
    join_key,
};

/// Keys taken from a listing at a time: one page of the cloud stores.
const LIST_PAGE: usize = 1000;

/// The open connections to a store.
pub(super) struct Client {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) abort_uploads: Option<AbortUploads>,
}

/// Abandons every unfinished upload under a path.
pub(super) type AbortUploads = Box<dyn Fn(Path) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>;

type Connect = Arc<dyn Fn() -> Result<Client, Failure> + Send + Sync>;

/// A store that goes through an [`ObjectStore`]. [`open`](super::open) makes one for a cloud URL.
///
/// Calls block, and may come from any thread, also from inside a tokio runtime.
///
/// ```
/// use std::sync::Arc;
/// use zarr_array::store::object_store::memory::InMemory;
/// use zarr_array::store::{PutMode, RemoteStore, Store, StoreExt};
///
/// let store = RemoteStore::new(Arc::new(InMemory::new()));
/// store.put("a/b", b"bytes", PutMode::Create)?;
/// assert_eq!(store.keys("a")?, ["a/b"]);
/// # Ok::<(), zarr_array::store::StoreError>(())
/// ```
#[derive(Clone)]
pub struct RemoteStore {
    site: Site,
    /// Where this store's keys start in the client's.
    root: String,
    client: Arc<PerProcess<Client>>,
    connect: Connect,
    keeps_metadata: bool,
    /// In a fenced view, the object that must exist for anything to be replaced or deleted.
    fence: Option<Path>,
    /// Set once the server has refused a conditional write as unknown to it.
    lacks_conditions: Arc<AtomicBool>,
}

impl RemoteStore {
    /// Wraps `objects`, whose own settings decide how failed requests are retried.
    ///
    /// Its futures run on a runtime of this crate's, so it should share no idle connections with a runtime
    /// that the caller blocks. In a forked child, every call fails at once.
    pub fn new(objects: Arc<dyn ObjectStore>) -> Self {
        let site = Site::new(
            objects.to_string(),
            format!("object-store://{:p}", Arc::as_ptr(&objects).cast::<()>()),
        );
        let client = Arc::new(PerProcess::new());
        let _ = client.get_or_try_init(|| Ok::<_, ()>(Client { objects, abort_uploads: None }));
        let forked = || Err(Failure::new(Cause::Lasting, "the store was made before a fork; make it again"));
        Self {
            site,
            root: String::new(),
            client,
            connect: Arc::new(forked),
            keeps_metadata: false,
            fence: None,
            lacks_conditions: Arc::default(),
        }
    }

    /// The keys under `root` in a cloud's bucket, which `connect` reaches afresh for each process.
    #[cfg(feature = "cloud")]
    pub(super) fn cloud(site: Site, root: &str, connect: Connect) -> StoreResult<Self> {
        check_prefix(root, || site.describe(""))?;
        let store = Self {
            site,
            root: root.to_owned(),
            client: Arc::new(PerProcess::new()),
            connect,
            keeps_metadata: true,
            fence: None,
            lacks_conditions: Arc::default(),
        };
        let opened = store.client().map(drop);
        opened.map_err(|failure| {
            store.site.error("open", "", failure.with_kind(super::StoreErrorKind::Invalid))
        })?;
        Ok(store)
    }

    fn client(&self) -> Result<&Client, Failure> {
        self.client.get_or_try_init(&*self.connect)
    }

    /// `Path::from` would percent-encode the key, and other readers would miss it.
    fn locate(&self, key: &str) -> Result<Path, Failure> {
        Path::parse(join_key(&self.root, key))
            .map_err(|_| Failure::invalid("a key can't hold control characters"))
    }

    fn path(&self, key: &str) -> StoreResult<Path> {
        check_key(key, || self.describe(""))?;
        self.folder(key)
    }

    fn folder(&self, prefix: &str) -> StoreResult<Path> {
        check_prefix(prefix, || self.describe(""))?;
        self.locate(prefix).map_err(|failure| self.site.error("use this name", prefix, failure))
    }

    async fn head(&self, path: &Path) -> Result<Option<ObjectMeta>, Failure> {
        present(self.client()?.objects.head(path).await)
    }

    async fn abort_uploads(&self, folder: Path) -> Result<(), Failure> {
        match &self.client()?.abort_uploads {
            Some(abort) => abort(folder).await,
            None => Ok(()),
        }
    }
}

fn present<T>(result: object_store::Result<T>) -> Result<Option<T>, Failure> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn info(meta: &ObjectMeta) -> ObjectInfo {
    let tag = meta.e_tag.as_deref().map(bare_tag);
    ObjectInfo { tag, ..ObjectInfo::new(meta.size, Some(meta.last_modified.into())) }
}

/// An ETag as listings and replies agree on it: some put it in quotes, and some don't.
fn bare_tag(tag: &str) -> String {
    tag.trim_start_matches("W/").trim_matches('"').to_owned()
}

fn version(meta: &ObjectMeta) -> String {
    meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_string())
}

impl Source for RemoteStore {
    fn site(&self) -> &Site {
        &self.site
    }

    async fn get(&self, key: &str, range: Option<GetRange>) -> Result<Option<Reply>, Failure> {
        let path = self.locate(key)?;
        let get = async |range: Option<GetRange>| {
            let options = GetOptions::new().with_range(range).with_extensions(Streamed::extensions());
            let found = present(self.client()?.objects.get_opts(&path, options).await)?;
            Ok::<_, Failure>(found.map(|found| Reply {
                size: Some(found.meta.size),
                start: found.range.start,
                version: version(&found.meta),
                body: found.into_stream().err_into().boxed(),
            }))
        };
        let (failure, range) = match (get(range.clone()).await, range) {
            (Err(failure), Some(range)) if failure.cause == Cause::Unknown => (failure, range),
            (outcome, _) => return outcome,
        };
        // object_store refuses a range that starts past the end, and on Azure any suffix.
        let Some(meta) = self.head(&path).await? else { return Ok(None) };
        match (range.as_range(meta.size), range) {
            (Ok(span), GetRange::Suffix(_)) if !span.is_empty() => get(Some(span.into())).await,
            (Ok(span), _) if !span.is_empty() => Err(failure),
            _ => {
                let body = stream::empty().boxed();
                Ok(Some(Reply { size: Some(meta.size), start: 0, version: version(&meta), body }))
            }
        }
    }
}

/// Marks a request whose caller reads the body as it arrives, and asks again if it breaks off.
#[derive(Clone)]
pub(super) struct Streamed;

impl Streamed {
    pub(super) fn extensions() -> object_store::Extensions {
        let mut extensions = object_store::Extensions::new();
        extensions.insert(Self);
        extensions
    }
}

impl fmt::Debug for RemoteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteStore").field(&self.site).finish()
    }
}

impl Store for RemoteStore {
    fn describe(&self, key: &str) -> String {
        self.site.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        Pinned::new(self, key)?.read(range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Pinned::new(self, key)?))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        let path = self.path(key)?;
        let found = self.site.run("read", key, async { Ok(self.head(&path).await) })?;
        match found {
            Ok(found) => Ok(found.as_ref().map(info)),
            // The reply to a HEAD has no body to say why, so a refusal may be of the credentials.
            Err(failure) if failure.cause == Cause::Forbidden => {
                let size = self.read(key, ByteRange::Span(0..1), &mut Vec::new())?;
                Ok(size.map(|size| ObjectInfo::new(size, None)))
            }
            Err(failure) => Err(self.site.error("read", key, failure)),
        }
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.put_tagged(key, bytes, mode).map(drop)
    }

    fn put_tagged(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<Option<String>> {
        if bytes.len() <= self.site.part_size || mode == PutMode::Create {
            let path = self.path(key)?;
            return self.site.run("write", key, self.put_whole(&path, bytes.to_vec().into(), mode));
        }
        let mut upload = self.writer(key, mode)?;
        upload.append(bytes)?;
        upload.finish_tagged()
    }

    fn put_if_match(&self, key: &str, bytes: &[u8], tag: &str) -> StoreResult<()> {
        self.site.run("write", key, self.replace_tagged(&self.path(key)?, bytes.to_vec().into(), tag))
    }

    fn fenced(&self, fence: &str) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { fence: Some(self.locate(fence).ok()?), ..self.clone() }))
    }

    fn writer<'a>(&'a self, key: &str, mode: PutMode) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        Ok(Box::new(Upload::new(self, key, mode)?))
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        let path = self.path(key)?;
        self.site.run("delete", key, async {
            self.check_fence().await?;
            present(self.client()?.objects.delete(&path).await).map(drop)
        })
    }

    fn delete_prefix(&self, prefix: &str) -> StoreResult<()> {
        let folder = self.folder(prefix)?;
        let delete_objects = async {
            let objects = &self.client()?.objects;
            // A console's marker for the folder, `a/`, is listed under the name of the object `a`.
            let marker = folder.clone();
            let paths = objects.list(Some(&folder)).map_ok(|meta| meta.location);
            let mut deleted = objects
                .delete_stream(paths.try_filter(move |path| std::future::ready(*path != marker)).boxed());
            while let Some(outcome) = deleted.next().await {
                present(outcome)?;
            }
            Ok(())
        };
        self.site.run("delete", prefix, async {
            self.check_fence().await?;
            try_join(delete_objects, self.abort_uploads(folder.clone())).await.map(drop)
        })
    }

    fn discard_unfinished(&self, prefix: &str) -> StoreResult<()> {
        let folder = self.folder(prefix)?;
        self.site.run("clean up", prefix, self.abort_uploads(folder))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        self.list_info(prefix, &mut |key, _| visit(key))
    }

    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        let (folder, root) = (self.folder(prefix)?, stem(&self.root));
        let listing = async { Ok(self.client()?.objects.list(Some(&folder)).ready_chunks(LIST_PAGE)) };
        let mut pages = self.site.run("list", prefix, listing)?;
        let mut offer = |meta: &ObjectMeta| {
            let key = meta.location.as_ref().strip_prefix(&root).filter(|_| meta.location != folder);
            key.is_some_and(|key| visit(key, info(meta)).is_break())
        };
        // Consoles and mounted buckets mark a folder with an empty object, `a/`, which is listed as `a`. Only
        // the next key tells it from a file.
        let mut empty: Option<ObjectMeta> = None;
        // Visited between waits, so that the visitor may use the store.
        while let Some(page) = self.site.run("list", prefix, async { Ok(pages.next().await) })? {
            for meta in page {
                let meta = meta.map_err(|error| self.site.error("list", prefix, error.into()))?;
                let file = empty.take().filter(|before| !meta.location.prefix_matches(&before.location));
                if file.is_some_and(|file| offer(&file)) || meta.size > 0 && offer(&meta) {
                    return Ok(());
                }
                empty = Some(meta).filter(|meta| meta.size == 0);
            }
        }
        empty.inspect(|last| _ = offer(last));
        Ok(())
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        let folder = self.folder(prefix)?;
        let listing = async { Ok(self.client()?.objects.list_with_delimiter(Some(&folder)).await?) };
        let found = self.site.run("list", prefix, listing)?;
        let names = |paths: Vec<Path>| {
            let below = paths.iter().filter(|&path| *path != folder);
            let mut names: Vec<_> = below.filter_map(Path::filename).map(str::to_owned).collect();
            names.sort();
            names
        };
        let objects = names(found.objects.into_iter().map(|meta| meta.location).collect());
        Ok(DirListing { objects, folders: names(found.common_prefixes) })
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&self.site.canonical, key))
    }

    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        let name = self.root.rsplit('/').next().filter(|name| !name.is_empty())?;
        let mut parent = Self { fence: None, ..self.clone() };
        for text in [&mut parent.root, &mut parent.site.shown, &mut parent.site.canonical] {
            text.truncate(text.len().saturating_sub(name.len() + 1));
        }
        Some((Arc::new(parent), name.to_owned()))
    }

    fn profile(&self) -> Profile {
        self.site.profile()
    }
}
