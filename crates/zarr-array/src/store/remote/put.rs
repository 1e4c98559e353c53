//! Writing an object in one request, with or without a condition on what is there.

use std::sync::atomic::Ordering;

use futures::future::try_join;
use object_store::path::Path;
use object_store::{ObjectMeta, PutPayload, UpdateVersion};

use super::{Cause, Failure, RemoteStore, Tries, bare_tag};
use crate::store::key::FENCED_OUT;
use crate::store::{PutMode, StoreErrorKind};

/// The tag of an object that was written, if the store gave one.
pub(super) type Tag = Option<String>;

type Condition = object_store::PutMode;

/// The condition that just this is there: one version of an object, or none.
fn expecting(found: Option<ObjectMeta>) -> Condition {
    found.map_or(Condition::Create, |meta| {
        Condition::Update(UpdateVersion { e_tag: meta.e_tag, version: meta.version })
    })
}

fn collision() -> Failure {
    Failure::new(Cause::Passing, "it collides with another write of this key")
}

impl RemoteStore {
    pub(super) async fn put_whole(
        &self,
        path: &Path,
        payload: PutPayload,
        mode: PutMode,
    ) -> Result<Tag, Failure> {
        if mode == PutMode::Create {
            return self.create(path, payload).await;
        }
        if self.fence.is_some() && !self.lacks_conditions.load(Ordering::Relaxed) {
            match self.put_fenced(path, payload.clone(), mode).await {
                Err(failure) if failure.kind == StoreErrorKind::Unsupported => {
                    self.lacks_conditions.store(true, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        if mode == PutMode::Replace {
            self.check_fence().await?;
        }
        self.put_if(path, payload, Condition::Overwrite).await?.ok_or_else(collision)
    }

    /// `None` if the condition doesn't hold.
    async fn put_if(
        &self,
        path: &Path,
        payload: PutPayload,
        condition: Condition,
    ) -> Result<Option<Tag>, Failure> {
        use object_store::Error::{AlreadyExists, Precondition};
        match self.client()?.objects.put_opts(path, payload, condition.into()).await {
            Ok(put) => Ok(Some(put.e_tag.as_deref().map(bare_tag))),
            Err(AlreadyExists { .. } | Precondition { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn create(&self, path: &Path, payload: PutPayload) -> Result<Tag, Failure> {
        let mut tries = Tries::new(self.site.patience);
        loop {
            if let Some(tag) = self.put_if(path, payload.clone(), Condition::Create).await? {
                return Ok(tag);
            }
            // object_store reports S3's 409 alike, which means only that two requests overlapped.
            if self.head(path).await?.is_some() {
                let failure = Failure::new(Cause::Lasting, "already exists");
                return Err(failure.with_kind(StoreErrorKind::AlreadyExists));
            }
            tries.after(collision()).await?;
        }
    }

    /// Replaces only a version that was there while the fence was. So a run that has been shut out can't undo
    /// the work of the next, however late its request arrives.
    async fn put_fenced(&self, path: &Path, payload: PutPayload, mode: PutMode) -> Result<Tag, Failure> {
        if mode == PutMode::Unpublished {
            match self.put_if(path, payload.clone(), Condition::Create).await {
                Ok(Some(tag)) => return Ok(tag),
                Err(failure) if failure.kind != StoreErrorKind::Io => return Err(failure),
                // A server that has the object may hang up on a large body, and its refusal is then lost.
                Ok(None) | Err(_) => {}
            }
        }
        let mut tries = Tries::new(self.site.patience);
        loop {
            let (found, ()) = try_join(self.head(path), self.check_fence()).await?;
            if found.is_some() {
                // The fence may have been looked at before that version was written.
                self.check_fence().await?;
            }
            if let Some(tag) = self.put_if(path, payload.clone(), expecting(found)).await? {
                return Ok(tag);
            }
            tries.after(collision()).await?;
        }
    }

    /// Google's condition is a generation, which only a look at the object gives.
    pub(super) async fn replace_tagged(
        &self,
        path: &Path,
        payload: PutPayload,
        tag: &str,
    ) -> Result<(), Failure> {
        let found = self.head(path).await?;
        self.check_fence().await?;
        let is_expected =
            found.as_ref().and_then(|meta| meta.e_tag.as_deref()).is_some_and(|found| bare_tag(found) == tag);
        if is_expected && self.put_if(path, payload, expecting(found)).await?.is_some() {
            return Ok(());
        }
        Err(Failure::new(Cause::Lasting, "another has changed it meanwhile")
            .with_kind(StoreErrorKind::Changed))
    }

    pub(super) async fn check_fence(&self) -> Result<(), Failure> {
        match &self.fence {
            Some(fence) if self.head(fence).await?.is_none() => {
                Err(Failure::new(Cause::Lasting, FENCED_OUT).with_kind(StoreErrorKind::Changed))
            }
            _ => Ok(()),
        }
    }
}
