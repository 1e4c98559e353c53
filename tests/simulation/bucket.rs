//! A bucket as one process sees it, request by request, under zgrid's own remote store.

use std::fmt;
use std::sync::Arc;

use futures::executor::block_on;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use grid_introspect::store::object_store::memory::InMemory;
use grid_introspect::store::object_store::path::Path;
use grid_introspect::store::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::medium::Medium;
use crate::world::{Fate, Process};

#[derive(Clone)]
pub(crate) struct Bucket {
    pub(crate) medium: Arc<Medium>,
    pub(crate) process: Process,
}

fn failure() -> Error {
    Error::Generic { store: "bucket", source: "simulated failure".into() }
}

impl Bucket {
    fn objects(&self) -> &InMemory {
        self.medium.bucket.as_ref().unwrap()
    }

    fn call<T>(&self, what: &str, key: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let request = self.process.request(what, key);
        match request.fate {
            Fate::Done => call(),
            Fate::Refused => Err(failure()),
            Fate::ReplyLost => call().and(Err(failure())),
        }
    }

    fn is_shut_out(&self) -> bool {
        let fence = self.medium.past().fences.get(&self.process.id).cloned();
        fence.is_some_and(|fence| block_on(self.objects().head(&fence.into())).is_err())
    }

    fn change<T>(&self, what: &str, path: &Path, change: impl Future<Output = Result<T>>) -> Result<T> {
        let key = path.as_ref();
        self.call(what, key, || {
            let is_late = self.is_shut_out();
            let outcome = block_on(change)?;
            if key.ends_with("/fence") && what == "puts" {
                self.medium.past().fences.insert(self.process.id, key.to_owned());
            } else if is_late && !key.starts_with("__zgrid-job") {
                self.medium.past().unnoticed.insert(key.to_owned());
            }
            self.medium.changed(key);
            Ok(outcome)
        })
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bucket")
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bucket")
    }
}

#[async_trait::async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.change("puts", path, self.objects().put_opts(path, payload, options))
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(failure())
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call("reads", path.as_ref(), || block_on(self.objects().get_opts(path, options)))
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = self.clone();
        paths
            .map(move |path| {
                path.and_then(|path| {
                    bucket.change("deletes", &path, bucket.objects().delete(&path)).map(|()| path)
                })
            })
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let key = prefix.map_or("", Path::as_ref);
        let listed = self.call("lists", key, || {
            if !self.is_shut_out() && self.medium.past().fences.contains_key(&self.process.id) {
                self.medium.listed(key);
            }
            block_on(self.objects().list(prefix).try_collect::<Vec<_>>())
        });
        match listed {
            Ok(objects) => stream::iter(objects.into_iter().map(Ok)).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call("lists the folder", prefix.map_or("", Path::as_ref), || {
            block_on(self.objects().list_with_delimiter(prefix))
        })
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(failure())
    }
}
