//! Copying the objects of a listing.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_array::driver::Pipeline;
use zarr_array::store::{ObjectInfo, Store, copies_in_flight, copy_checked_object, join_key};

use crate::{Error, Result};

/// Keys that are listed ahead of their copies.
const AHEAD: usize = 4096;

/// What an import or an export copied.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyReport {
    /// Arrays.
    pub arrays: u64,
    /// Chunks, shards and other files, apart from metadata.
    pub objects: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// Looks at an object, by its key in the source, before it is stored.
pub(crate) type Check<'a> = dyn Fn(&str, &[u8]) -> Result<()> + Sync + 'a;

/// Copies objects from one store to another, and counts them.
pub(super) struct Copier<'a> {
    source: &'a dyn Store,
    target: &'a dyn Store,
    check: &'a Check<'a>,
    pipeline: Pipeline,
    objects: AtomicU64,
    bytes: AtomicU64,
}

impl<'a> Copier<'a> {
    pub(super) fn new(source: &'a dyn Store, target: &'a dyn Store, check: &'a Check<'a>) -> Self {
        let workers = Pipeline::default_threads() + copies_in_flight(source, target);
        Self {
            source,
            target,
            check,
            pipeline: Pipeline::new(workers, workers),
            objects: 0.into(),
            bytes: 0.into(),
        }
    }

    /// Copies each first key to the second. With `are_listed`, one that is absent is an error.
    pub(super) fn copy(
        &self,
        keys: impl Iterator<Item = (String, String)> + Send,
        are_listed: bool,
    ) -> Result<()> {
        self.pipeline.run(keys, |(from, to), _| {
            let check = |bytes: &[u8]| (self.check)(&from, bytes);
            match copy_checked_object((self.source, &from), None, (self.target, &to), check)? {
                Some(size) => {
                    self.objects.fetch_add(1, Ordering::Relaxed);
                    self.bytes.fetch_add(size, Ordering::Relaxed);
                }
                None if are_listed => {
                    return Err(Error::source_changed(self.source.describe(&from), "it has gone"));
                }
                None => {}
            }
            Ok(())
        })
    }

    pub(super) fn report(&self) -> CopyReport {
        CopyReport {
            arrays: 0,
            objects: self.objects.load(Ordering::Relaxed),
            bytes: self.bytes.load(Ordering::Relaxed),
        }
    }
}

/// Lists a folder, and copies each object to the key that `destination` gives for its relative key, if any.
pub(crate) fn copy_keys(
    (source, root): (&dyn Store, &str),
    target: &dyn Store,
    check: &Check<'_>,
    mut destination: impl FnMut(&str, &ObjectInfo) -> Result<Option<String>>,
) -> Result<CopyReport> {
    let (copier, mut waiting, mut outcome) = (Copier::new(source, target, check), Vec::new(), Ok(()));
    source.list_info(root, &mut |key, info| {
        let below = key[root.len()..].trim_start_matches('/');
        outcome = destination(below, &info).and_then(|to| {
            waiting.extend(to.map(|to| (join_key(root, below), to)));
            if waiting.len() == AHEAD { copier.copy(waiting.drain(..), true) } else { Ok(()) }
        });
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome?;
    copier.copy(waiting.into_iter(), true)?;
    Ok(copier.report())
}
