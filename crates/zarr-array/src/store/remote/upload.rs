//! Writing an object in parts, with one part in memory unless more are allowed.

use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, GetResult, MultipartUpload, PutMultipartOptions};
use tokio::task::JoinSet;
use zarr_meta::text;

use super::part::Part;
use super::put::Tag;
use super::{Cause, Failure, RemoteStore, bare_tag};
use crate::store::{ObjectWriter, PutMode, StoreResult};

/// The most parts that S3 and GCS join into one object.
const MAX_PARTS: usize = 10_000;

/// Parts are of one size, as Cloudflare R2 demands. An object that fits in one part takes one request.
pub(super) struct Upload<'a> {
    store: &'a RemoteStore,
    key: String,
    path: Path,
    mode: PutMode,
    /// All of an object that is created, as object_store can't make an upload in parts conditional.
    whole: Vec<u8>,
    buffer: Part,
    parts_sent: usize,
    parts: Option<Box<dyn MultipartUpload>>,
    /// Parts on their way, and how many may still be when `append` returns.
    sending: JoinSet<object_store::Result<()>>,
    ahead: usize,
    /// Stored with the object, to recognise it if the reply to the last request is lost.
    mark: String,
    failed: bool,
}

impl<'a> Upload<'a> {
    pub(super) fn new(store: &'a RemoteStore, key: &str, mode: PutMode) -> StoreResult<Self> {
        let (key, path, mark) = (key.to_owned(), store.path(key)?, format!("{:032x}", fastrand::u128(..)));
        Ok(Self {
            store,
            key,
            path,
            mode,
            whole: Vec::new(),
            buffer: Part::default(),
            parts_sent: 0,
            parts: None,
            sending: JoinSet::new(),
            ahead: 0,
            mark,
            failed: false,
        })
    }

    fn mark_name() -> Attribute {
        Attribute::Metadata("zgridupload".into())
    }

    fn check(&self) -> Result<(), Failure> {
        if self.failed { Err(Failure::new(Cause::Lasting, "an earlier piece failed")) } else { Ok(()) }
    }

    async fn send_part(&mut self) -> Result<(), Failure> {
        self.check()?;
        self.failed = true;
        if self.parts_sent == MAX_PARTS {
            let size = text::bytes((self.store.site.part_size * MAX_PARTS) as u64);
            return Err(Failure::invalid(format!("it passes {size}; raise the storage option part_size")));
        }
        let parts = match &mut self.parts {
            Some(parts) => parts,
            empty => {
                let mut attributes = Attributes::new();
                if self.store.keeps_metadata {
                    attributes.insert(Self::mark_name(), self.mark.clone().into());
                }
                let options = PutMultipartOptions::from(attributes);
                empty.insert(self.store.client()?.objects.put_multipart_opts(&self.path, options).await?)
            }
        };
        let part = parts.put_part(std::mem::take(&mut self.buffer).into());
        if self.ahead == 0 {
            // The caller signs it, which spares the runtime's few threads.
            part.await?;
        } else {
            self.sending.spawn(part);
        }
        while self.sending.len() > self.ahead
            && let Some(sent) = self.sending.join_next().await
        {
            sent.map_err(object_store::Error::from)??;
        }
        self.parts_sent += 1;
        self.failed = false;
        Ok(())
    }

    async fn complete(&mut self) -> Result<Tag, Failure> {
        self.check()?;
        if self.parts.is_some() {
            self.ahead = 0;
            self.send_part().await?;
        }
        let Some(parts) = &mut self.parts else {
            let payload = match self.mode {
                PutMode::Create => std::mem::take(&mut self.whole).into(),
                _ => std::mem::take(&mut self.buffer).into(),
            };
            return self.store.put_whole(&self.path, payload, self.mode).await;
        };
        // object_store can't make this request conditional.
        self.store.check_fence().await?;
        let tag = match parts.complete().await {
            Ok(put) => put.e_tag,
            // A repeat of a request that had succeeded finds no such upload.
            Err(error) => {
                let options = GetOptions::new().with_head(true);
                let found = self.store.client()?.objects.get_opts(&self.path, options).await;
                let is_ours = |found: &GetResult| {
                    found.attributes.get(&Self::mark_name()).is_some_and(|mark| **mark == self.mark)
                };
                found.ok().filter(is_ours).ok_or(error)?.meta.e_tag
            }
        };
        self.parts = None;
        Ok(tag.as_deref().map(bare_tag))
    }
}

impl ObjectWriter for Upload<'_> {
    fn append(&mut self, mut bytes: &[u8]) -> StoreResult<()> {
        let (site, key) = (&self.store.site, self.key.clone());
        if self.mode == PutMode::Create {
            self.whole.extend_from_slice(bytes);
            return Ok(());
        }
        while !bytes.is_empty() {
            if self.buffer.len() == site.part_size {
                site.run("write", &key, self.send_part())?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(site.part_size - self.buffer.len()));
            let pushed = self.buffer.push(now, site.part_size).inspect_err(|_| self.failed = true);
            pushed.map_err(|failure| site.error("write", &key, failure))?;
            bytes = later;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> StoreResult<()> {
        self.finish_tagged().map(drop)
    }

    fn finish_tagged(mut self: Box<Self>) -> StoreResult<Tag> {
        let (site, key) = (&self.store.site, self.key.clone());
        site.run("write", &key, self.complete())
    }

    fn allow(&mut self, bytes: u64) {
        self.ahead = (bytes / self.store.site.part_size as u64) as usize;
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            // The store may be down, so this waits only a little. `delete_prefix` clears what stays.
            let patience = self.store.site.patience.stall / 6;
            let _ = self.store.site.run("abandon", &self.key, async {
                self.sending.shutdown().await;
                super::within(patience, parts.abort()).await
            });
        }
    }
}
